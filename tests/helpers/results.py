"""Results of every kind, shared by the report tests. Each must render in every format."""

import base64
import io
import math
import random

from PIL import Image
from pydantic import BaseModel

from cnngrader.records.evidence import Cell, Layer, Mistake, Network, Output, Picture
from cnngrader.records.result import (
    CriterionResult,
    Curves,
    Exhibits,
    FailedStatement,
    Finding,
    Metrics,
    ModelSummary,
    Result,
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
            ),
        ],
        device="NVIDIA T4",
        data="official archive",
        seconds=754,
        exhibits=Exhibits(
            network=network(
                layer("flip", "RandomFlip", "augmentation", [32, 32, 3], inside="augment"),
                layer("conv2d", "Conv2D", "convolution", [32, 32, 32], 896, **convolution),
                layer("norm", "BatchNormalization", "batch-normalization", [32, 32, 32], 128),
                layer("conv2d_1", "Conv2D", "convolution", [32, 32, 32], 9248, **convolution),
                layer("add", "Add", "other", [32, 32, 32], inputs=[1, 3]),
                layer("max_pooling2d", "MaxPooling2D", "pooling", [8, 8, 32]),
                layer("flatten", "Flatten", "flatten", [2048]),
                layer("dense", "Dense", "dense", [256], 524544, activation="relu"),
                layer("dropout", "Dropout", "dropout", [256], active=False, settings={"rate": 0}),
                layer("dense_1", "Dense", "dense", [10], 2570, activation="softmax"),
            ),
            curves=[Curves(label="`model` (code cell 1)", history=history(30))],
            accuracy_target=0.85,
            training_ceiling=0.92,
            classes=CIFAR,
            confusion=confusion(10),
            mistakes=[Mistake(png=png(), actual=n, predicted=9 - n) for n in range(8)],
            augmentation=[Picture(png=png(192), caption="An image, then five variants")],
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
                    source="plt.plot(history.history['acc'])",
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
            curves=[
                Curves(label="One epoch", history=history(1)),
                Curves(label="Diverged", history=losses),
                Curves(label="Long", history=history(2500)),
            ],
            accuracy_target=0.85,
            confusion=confusion(100),
        ),
    )


SAMPLES = {
    "graded": graded,
    "quick": quick,
    "extreme": extreme,
    "two-classes": lambda: bare(exhibits=Exhibits(classes=["cat", "dog"], confusion=confusion(2))),
    "trouble": lambda: bare(status="incomplete", message="The grader failed."),
    "unreadable": lambda: bare(status="unreadable", message="`hw3.ipynb` is a PDF."),
}


def saturated(value, text):
    """A copy with `text` in every field that is free text."""
    if isinstance(value, BaseModel):
        fields = type(value).model_fields.items()
        free = {name for name, field in fields if "Literal" not in str(field.annotation)}
        free -= {"history", "png"}  # keyed by Keras' names, and validated as base64
        if isinstance(value, Metrics):  # an instructor names one, but its value is a number
            return value.model_copy(update={"others": {text: 1.0}})
        return value.model_copy(update={n: saturated(getattr(value, n), text) for n in free})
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
