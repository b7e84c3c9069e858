"""Findings that can be read off the network and the code, trained or not."""

from cnngrader.diagnoses.registry import Advice, Harm, diagnosis
from cnngrader.facts.errors import old_keras_replacement
from cnngrader.facts.work import Work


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
        or (layer.role == "other" and layer.kind not in ("Add", "Concatenate", "ZeroPadding2D"))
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
    found = [
        (error, line) for error in work.evidence.errors if (line := old_keras_replacement(error))
    ]
    if not found:
        return None
    lines = dict.fromkeys(
        f"in code cell {error.cell}, `{line.replace('`', '')}`" for error, line in found[:5]
    )
    return Advice(
        "Some of your code is from a tutorial for Keras 2, and no longer runs in Keras 3.",
        f"code cell {found[0][0].cell}",
        f"Write instead: {'; '.join(lines)}.",
    )
