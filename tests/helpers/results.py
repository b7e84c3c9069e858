"""Results of every kind, shared by the report tests. Each must render in every format."""

import base64
import io
import math
import random

from PIL import Image
from pydantic import BaseModel

from cnngrader.records.evidence import (
    Augmentation,
    Cell,
    Example,
    FeatureMaps,
    Inside,
    Layer,
    Mistake,
    Network,
    Output,
    Picture,
    Quality,
)
from cnngrader.records.exhibits import Exhibits, ModelExhibits
from cnngrader.records.result import (
    CriterionResult,
    FailedStatement,
    Finding,
    Line,
    Metrics,
    ModelSummary,
    Result,
    SeenScore,
)
from cnngrader.reports.html import render_html
from cnngrader.reports.markdown import render_markdown
from cnngrader.reports.terminal import render_text

CIFAR = ["airplane", "automobile", "bird", "cat", "deer", "dog", "frog", "horse", "ship", "truck"]
CODE = """# Two convolutions, as the task asks
model = keras.Sequential([
    keras.Input((32, 32, 3)),
    layers.Conv2D(32, 3, padding="same", activation="relu"),
    layers.MaxPooling2D(),
])
for layer in model.layers:
    print(f"{layer.name}: {layer.count_params()}")"""


def png(width=32):
    file = io.BytesIO()
    Image.radial_gradient("L").resize((width, 32)).save(file, "PNG")
    return base64.b64encode(file.getvalue()).decode()


def criterion(id, status, score, max_score, **fields):
    fields = {"title": id.capitalize(), "message": f"About {id}.", **fields}
    return CriterionResult(id=id, status=status, score=score, max_score=max_score, **fields)


def layer(name, kind, role, shape, parameters=0, **fields):
    fields = {"parameters": parameters, "trainable_parameters": parameters, **fields}
    return Layer(name=name, kind=kind, role=role, output_shape=shape, **fields)


def network(*layers):
    """Layers that name no inputs follow the one before."""
    for index, each in enumerate(layers[1:]):
        each.inputs = each.inputs or [index]
    return Network(
        style="functional",
        input_shape=[32, 32, 3],
        output_shape=[10],
        output_activation="softmax",
        layers=list(layers),
    )


def history(epochs):
    noise = random.Random(0)
    rise = [1 - math.exp(-4 * (epoch + 1) / epochs) for epoch in range(epochs)]
    return {
        "accuracy": [0.3 + 0.67 * r for r in rise],
        "val_accuracy": [min(0.35 + 0.5 * r, 0.71) + noise.gauss(0, 0.01) for r in rise],
        "loss": [2 - 1.9 * r for r in rise],
        "val_loss": [1.8 - r + 0.7 * r**12 + noise.gauss(0, 0.03) for r in rise],
    }


def confusion(classes):
    noise = random.Random(0)
    return [
        [
            noise.randint(250, 450) if a == b else int(noise.random() ** (classes / 2) * 70)
            for b in range(classes)
        ]
        for a in range(classes)
    ]


def bare(**fields):
    identity = {"assignment": "overfitting", "title": "Taming overfitting", "id": "hw3"}
    return Result(**{**identity, "status": "graded", "score": 0, "max_score": 100, **fields})


def graded():
    convolution = {"activation": "relu", "settings": {"kernel_size": [3, 3], "padding": "same"}}
    return bare(
        file_name="hw3.ipynb",
        score=51.5,
        metrics=Metrics(accuracy=0.712, training_accuracy=0.958),
        next_steps=[
            "Give `Dropout` a rate above 0: try `Dropout(0.4)` before the last `Dense` layer.",
            "Replace `Flatten` with `GlobalAveragePooling2D`, which needs far fewer parameters.",
        ],
        notices=["`!pip install` was skipped: the grader's packages are already installed."],
        criteria=[
            criterion("convolutions", "passed", 20, 20, message="You have exactly two."),
            criterion(
                "accuracy",
                "partial",
                31.5,
                50,
                title="Accuracy on unseen images",
                message="Your model scores 71.2% on images that it has not seen.",
                expected="at least 85%",
                found="71.2%",
                next_step="Add augmentation, such as `RandomFlip`, and train for longer.",
            ),
            criterion("regularization", "failed", 0, 20, message="`Dropout(0)` drops nothing."),
            criterion("ceiling", "blocked", 0, 10, blocked_by="regularization"),
        ],
        findings=[
            Finding(
                id="overfitting",
                title="Your model is overfitting",
                message="Validation loss was lowest at epoch 12, and rose from there.",
                where="code cell 1",
                advice="Stop there with `EarlyStopping(restore_best_weights=True)`.",
            )
        ],
        errors=[
            FailedStatement(
                cell=2,
                statement="plt.plot(history.history['acc'])",
                traceback="code cell 2, line 1\nKeyError: 'acc'",
                lines=[Line(cell=2, number=1, code="plt.plot(history.history['acc'], lw=0.5)")],
                explanation="Keras 3 calls it `accuracy`.",
                consequences=2,
            )
        ],
        models=[
            ModelSummary(label="`baseline` (code cell 1)", graded=False, parameters=30730),
            ModelSummary(
                label="`model` (code cell 1)",
                graded=True,
                why="It is the last model that you trained.",
                parameters=545098,
                accuracy=0.712,
                scores=[SeenScore(title="Validation, epoch 30", value=0.7, why="It is chance.")],
            ),
        ],
        device="NVIDIA T4",
        data="official archive",
        seconds=754,
        exhibits=Exhibits(
            models=[
                ModelExhibits(
                    label="`model` (code cell 1)",
                    network=network(
                        layer("flip", "RandomFlip", "augmentation", [32, 32, 3], inside="augment"),
                        layer("conv2d", "Conv2D", "convolution", [32, 32, 32], 896, **convolution),
                        layer(
                            "norm", "BatchNormalization", "batch-normalization", [32, 32, 32], 128
                        ),
                        layer(
                            "conv2d_1", "Conv2D", "convolution", [32, 32, 32], 9248, **convolution
                        ),
                        layer("add", "Add", "other", [32, 32, 32], inputs=[1, 3]),
                        layer("max_pooling2d", "MaxPooling2D", "pooling", [8, 8, 32]),
                        layer("flatten", "Flatten", "flatten", [2048]),
                        layer("dense", "Dense", "dense", [256], 524544, activation="relu"),
                        layer(
                            "dropout",
                            "Dropout",
                            "dropout",
                            [256],
                            active=False,
                            settings={"rate": 0},
                        ),
                        layer("dense_1", "Dense", "dense", [10], 2570, activation="softmax"),
                    ),
                    history=history(30),
                    accuracy_target=0.85,
                    training_ceiling=0.92,
                    classes=CIFAR,
                    confusion=confusion(10),
                    margin=0.013,
                    mistakes=[
                        Mistake(png=png(), actual=n, predicted=9 - n, veil=png()) for n in range(8)
                    ],
                    inside=Inside(
                        image=png(),
                        actual=3,
                        convolutions=1,
                        filters=[png()] * 16,
                        maps=[FeatureMaps(layer="conv2d", shape=[32, 32, 32], pngs=[png()] * 8)],
                    ),
                    augmentations=[
                        Augmentation(
                            horizontal_flip=True,
                            rotation=18,
                            steps=[
                                "RandomFlip(mode='horizontal')",
                                "RandomRotation(factor=(-0.05, 0.05))",
                            ],
                            previews=[Picture(png=png(192), caption="frog")],
                        )
                    ],
                )
            ],
            cells=[
                Cell(kind="markdown", source="# My network\nIt has **two** convolutions."),
                Cell(
                    kind="code",
                    number=1,
                    source=CODE,
                    outputs=[
                        Output(kind="text", content="conv2d: 896\n" + "=" * 120),
                        Output(kind="image/png", content=png(600)),
                    ],
                ),
                Cell(
                    kind="code",
                    number=2,
                    source="plt.plot(history.history['acc'], lw=0.5)",
                    outputs=[Output(kind="error", content="KeyError: 'acc'")],
                ),
            ],
        ),
    )


def quick():
    return bare(
        status="incomplete",
        mode="quick",
        score=30,
        message="Training was cut short. Run again without `--cnn-quick` for a grade.",
        criteria=[
            criterion("convolutions", "passed", 30, 30),
            criterion("regularization", "failed", 0, 5),
            criterion("accuracy", "ungraded", 0, 55, reason="quick"),
            criterion("essay", "ungraded", 0, 10, reason="manual", written_answer="It memorized."),
        ],
    )


def extreme():
    base = {"inside": "mobilenetv2", "pretrained": "imagenet", "trainable_parameters": 0}
    losses = {"loss": [2.3, 2.1, 1e308, 2.0, None, None], "accuracy": [0.1] * 6}
    return bare(
        score=100,
        exhibits=Exhibits(
            models=[
                ModelExhibits(
                    label="One epoch",
                    network=network(
                        layer("resizing", "Resizing", "scaling", [224, 224, 3]),
                        *[
                            layer(f"b{n}", "Conv2D", "convolution", [7, 7, 1280], 11_000, **base)
                            for n in range(200)
                        ],
                        layer("left", "Conv2D", "convolution", [7, 7, 64], 81984),
                        layer("right", "Conv2D", "convolution", [7, 7, 64], 737344, inputs=[200]),
                        layer("join", "Concatenate", "other", [7, 7, 1408], inputs=[200, 201, 202]),
                        layer("pool", "GlobalAveragePooling2D", "global-pooling", [1408]),
                        layer("dense", "Dense", "dense", [100], 140900),
                    ),
                    history=history(1),
                    accuracy_target=0.85,
                    confusion=confusion(100),
                ),
                ModelExhibits(label="Diverged", history=losses),
                ModelExhibits(label="Long", history=history(2500)),
            ],
        ),
    )


def drawn(**fields):
    """A result with nothing but the figures of one model."""
    return bare(exhibits=Exhibits(models=[ModelExhibits(**fields)]))


def compared(*names):
    result = graded()
    [figures], summary = result.exhibits.models, result.models[-1]
    labels = {f"`{name}`": f"`{name}` (code cell 1)" for name in names}
    result.exhibits.models = [figures.model_copy(update={"label": it}) for it in labels.values()]
    result.exhibits.absent = ["fourth_model"]
    result.models = [summary.model_copy(update={"name": n, "label": labels[n]}) for n in labels]
    return result


def numbers():
    example = {"png": png(), "actual": [3, 4], "predicted": [3.5, 9], "score": 2.75}
    examples = [Example(**example), Example(**example, points=[[0.1, 0.2, 0.3, 2]], is_worst=True)]
    result = drawn(quality=Quality(sealed={"mae": 2.1}, examples=examples[::-1]))
    return result.model_copy(update={"metrics": Metrics(others={"mae": 2.1, "rmse": 3.4})})


def masks():
    """Of a U-Net that is four steps deep."""
    down = [layer(f"down{n}", "Conv2D", "convolution", [32 >> n] * 2 + [8], 80) for n in range(5)]
    up = [
        layer(f"up{n}", "Concatenate", "other", [4 << n] * 2 + [16], inputs=[3 - n, 4 + n])
        for n in range(4)
    ]
    example = Example(png=png(), overlays=[png(), png()], score=0.6)
    quality = Quality(sealed={"mean-iou": 0.7}, class_ious={0: 0.9, 1: 0.5}, examples=[example] * 3)
    return drawn(network=network(*down, *up), classes=["background", "disc"], quality=quality)


SAMPLES = {
    "graded": graded,
    "quick": quick,
    "extreme": extreme,
    "two-classes": lambda: drawn(classes=["cat", "dog"], confusion=confusion(2)),
    "two-models": lambda: compared("baseline_model", "augmented_model"),
    "three-models": lambda: compared("plain_model", "aggressive_model", "moderate_model"),
    "numbers": numbers,
    "masks": masks,
    "trouble": lambda: bare(status="incomplete", message="The grader failed."),
    "unreadable": lambda: bare(status="unreadable", message="`hw3.ipynb` is a PDF."),
}


def saturated(value, text):
    """A copy with `text` in every field that is free text."""
    if isinstance(value, BaseModel):
        fields = type(value).model_fields.items()
        free = {name for name, field in fields if "Literal" not in str(field.annotation)}
        free -= {"history", "sealed", "class_ious"}  # keyed by our own names and numbers
        free -= {"png", "pngs", "veil", "overlays", "image", "filters"}  # validated as base64
        changed = {name: saturated(getattr(value, name), text) for name in free}
        if "others" in free:  # an instructor names a metric, but its value is a number
            changed["others"] = {text: 1.0}
        return value.model_copy(update=changed)
    if isinstance(value, list):
        return [saturated(each, text) for each in value]
    if isinstance(value, dict):
        return {text: text}
    return text if isinstance(value, str) else value


def renderings(result):
    return [
        render_html(result),
        render_markdown(result),
        render_text(result, width=100, colour=False),
    ]
