"""Findings that can be read off the network and the code, trained or not."""

from cnngrader.common.phrases import counted
from cnngrader.grading.diagnoses.data import nested_dataset_folder
from cnngrader.grading.diagnoses.registry import Advice, Harm, diagnosis
from cnngrader.grading.errors import old_keras_replacement
from cnngrader.grading.work import Work
from cnngrader.records.keras2 import IDIOMS

MOST_LINES = 12


@diagnosis("Softmax together with `from_logits=True`")
def softmax_with_logits(work: Work) -> Advice | None:
    if work.network.output_activation == "softmax" and work.compilation.from_logits:
        return Advice(
            "Your last layer applies softmax, and your loss is told to expect raw scores. Keras "
            "works round this for you, so it costs nothing here.",
            work.model.label,
            "Keep one of the two: the softmax, or `from_logits=True`.",
        )
    return None


@diagnosis("No activation between layers", harm=Harm.BROKEN_TRAINING)
def no_nonlinearity(work: Work) -> Advice | None:
    layers = work.network.layers
    weighted = [at for at, layer in enumerate(layers) if layer.role in ("convolution", "dense")]
    if len(weighted) < 2 or work.model.examination.own_code:
        return None
    hidden = layers[weighted[0] : weighted[-1]]
    # An operation that we do not know may well be an activation.
    if any(
        layer.activation != "linear"
        or (layer.role == "other" and layer.variant not in ("merge", "padding"))
        for layer in hidden
    ):
        return None
    return Advice(
        "None of your hidden layers has an activation. Linear layers in a row can do no more "
        "than a single one, however many there are.",
        f"layer `{hidden[0].name}`",
        "Give each hidden `Conv2D` and `Dense` layer `activation='relu'`.",
    )


@diagnosis("Code written for Keras 2")
def old_keras_api(work: Work) -> Advice | None:
    evidence = work.evidence
    ran = [
        (idiom.cell, known.instead.format(*idiom.values, "", ""))
        for idiom in evidence.old_idioms
        if (known := IDIOMS.get(idiom.name))
    ]
    failed = [
        (each.cell, line) for each in evidence.errors if (line := old_keras_replacement(each))
    ]
    if not (found := [*failed, *ran]):
        return None
    lines = dict.fromkeys(f"in code cell {cell}, `{line.replace('`', '')}`" for cell, line in found)
    message = "Some of your code is written for Keras 2, and no longer works in Keras 3 or Colab."
    return Advice(
        message if failed else f"{message} It was run with its old meaning here.",
        f"code cell {found[0][0]}",
        f"Write instead: {'; '.join(list(lines)[:MOST_LINES])}.",
    )


@diagnosis("Too few outputs", harm=Harm.MISREAD_DATA)
def too_few_outputs(work: Work) -> Advice | None:
    data, shape = work.evidence.data, work.network.output_shape
    if not data or len(shape) != 1 or max(shape[0] or 0, 2) >= len(data.classes):
        return None
    if nested_dataset_folder(work):  # which is why
        return None
    return Advice(
        f"Your model has {counted(shape[0] or 0, 'output')}, which cannot cover the "
        f"{len(data.classes)} classes that it is scored on.",
        work.model.label,
        f"Keep the data set's own labels, and end with `Dense({len(data.classes)})`.",
    )
