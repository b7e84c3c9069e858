"""A network's properties, not its list of layers. Only what acts on the output counts."""

from typing import Literal

from pydantic import NonNegativeInt, PositiveInt

from cnngrader.common.phrases import counted, some_of
from cnngrader.grading.registry import Advice, Harm, Verdict, architecture_rule, finding
from cnngrader.grading.work import Work
from cnngrader.records.evidence import Layer, Network, Role, Shape

LayerKind = Literal["batch-normalization", "pooling", "dropout", "scaling"]
# The roles that count as each kind, and its name in a sentence.
KINDS: dict[LayerKind, tuple[tuple[Role, ...], str]] = {
    "batch-normalization": (("batch-normalization",), "batch normalization"),
    "pooling": (("pooling", "global-pooling"), "pooling"),
    "dropout": (("dropout",), "dropout"),
    "scaling": (("scaling",), "scaling of its inputs"),
}


def names(layers: list[Layer]) -> str:
    return some_of(f"`{layer.name}`" for layer in layers)


def shape_text(shape: Shape) -> str:
    return " x ".join("any" if side is None else str(side) for side in shape)


@architecture_rule
def convolutions(
    work: Work, *, exactly: NonNegativeInt | None = None, at_least: NonNegativeInt = 1
) -> Verdict:
    layers = work.network.having("convolution")
    wanted = at_least if exactly is None else exactly
    met = len(layers) >= at_least if exactly is None else len(layers) == exactly
    nested = [layer for layer in layers if layer.inside]
    repeated = len({layer.name for layer in layers}) < len(layers)
    message = f"Your model applies {counted(len(layers), 'convolution')}."
    if not met and nested:
        message += f" That includes {len(nested)} inside `{nested[0].inside}`."
    if not met and repeated:
        message += " A layer that is applied twice counts twice."
    return Verdict(
        met,
        message,
        expected=f"{'at least' if exactly is None else 'exactly'} {counted(wanted, 'convolution')}",
        found=names(layers) or "none",
        next_step=f"Add {counted(wanted - len(layers), f'{work.wording.convolution} layer')}."
        if len(layers) < wanted
        else f"Keep {wanted} of the convolutions, and give them more filters instead.",
    )


@architecture_rule
def has_layer(work: Work, *, kind: LayerKind) -> Verdict:
    (roles, noun), advice = KINDS[kind], work.wording.add_layer[kind]
    layers = work.network.having(*roles)
    idle = [layer for layer in work.network.layers if layer.role in roles and not layer.active]
    message = (
        f"Your model has {noun}."
        if layers
        else f"Your model has no {noun} on the way to its output."
    )
    if idle and not layers:
        message = (
            f"{names(idle)} changes nothing with those settings, so it does not count as {noun}."
        )
    return Verdict(
        bool(layers), message, expected=noun, found=names(layers) or "none", next_step=advice
    )


@architecture_rule
def input_shape(work: Work, *, shape: list[int]) -> Verdict:
    found = work.network.input_shape
    met = len(found) == len(shape) and all(
        side in (None, wanted) for side, wanted in zip(found, shape, strict=True)
    )
    return Verdict(
        met,
        f"Your model takes inputs of {shape_text(found)}.",
        expected=shape_text(list(shape)),
        found=shape_text(found),
        next_step=f"Start the model with {work.wording.input_of.format(shape=tuple(shape))}.",
    )


@architecture_rule
def blocks(work: Work, *, at_least: PositiveInt) -> Verdict:
    """Convolutions whose feature maps are then shrunk, by pooling or by their own stride."""
    network = work.network
    pooled = _convolutions_before(network, network.having("pooling", "global-pooling"))
    found = [
        layer
        for layer in network.having("convolution")
        if layer in pooled or layer.settings.get("strides", 1) not in (1, [1, 1])
    ]
    return Verdict(
        len(found) >= at_least,
        f"Your model has {counted(len(found), 'block')} of convolution and pooling.",
        expected=f"at least {counted(at_least, 'block')}",
        found=names(found) or "none",
        next_step=work.wording.block,
    )


@architecture_rule
def normalized_convolutions(work: Work, *, at_least: PositiveInt) -> Verdict:
    network = work.network
    found = _convolutions_before(network, network.having("batch-normalization"))
    return Verdict(
        min(1, len(found) / at_least),
        f"Batch normalization follows {counted(len(found), 'convolution')} in your model.",
        expected=f"at least {counted(at_least, 'convolution')}, each with batch normalization",
        found=names(found) or "none",
        next_step=work.wording.normalized_block,
    )


def _convolutions_before(network: Network, ends: list[Layer]) -> list[Layer]:
    """The nearest convolution behind each of these layers."""
    nearest: list[int | None] = []
    for at, layer in enumerate(network.layers):
        behind = [found for source in layer.inputs if (found := nearest[source]) is not None]
        if layer.role in ("convolution", "dense"):
            nearest.append(at if layer.role == "convolution" else None)
        else:
            nearest.append(max(behind, default=None))
    reached = {at for at, layer in zip(nearest, network.layers, strict=True) if layer in ends}
    return [layer for at, layer in enumerate(network.layers) if at in reached]


@finding("No activation between layers", harm=Harm.BROKEN_TRAINING)
def no_nonlinearity(work: Work) -> Advice | None:
    layers, wording = work.network.layers, work.wording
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
        f"Give each hidden {wording.convolution} and {wording.dense} layer {wording.relu}.",
    )
