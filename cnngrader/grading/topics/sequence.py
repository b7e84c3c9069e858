"""Whether a network is a given sequence of layers, however those were spelled."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import Field, model_validator

from cnngrader.grading.blame import Ungraded
from cnngrader.grading.registry import Verdict, architecture_rule
from cnngrader.grading.topics.questions.formulas import Padding, Pair, Size
from cnngrader.grading.topics.structure import IMAGE, setting, shape_of
from cnngrader.grading.work import Work
from cnngrader.records.evidence import Layer, Network, Shape
from cnngrader.records.rubric import Table

Activation = Literal["relu", "leaky-relu", "elu", "gelu", "silu", "tanh", "sigmoid", "softmax"]
Extra = Literal["batch-normalization", "dropout"]
Kind = Literal["conv", "max-pool", "average-pool", "global-pool", "flatten", "dense"]
FIELDS = {
    "conv": {"filters", "kernel", "strides", "padding"},
    **dict.fromkeys(["max-pool", "average-pool"], frozenset({"size", "strides"})),
    "dense": {"units"},
    "dropout": {"rate"},
}
# With these at the end a model needs one loss, and without them another.
OUTPUT_ACTIVATIONS = {"softmax", "log-softmax", "sigmoid"}
UNKNOWN = "an operation of your own"


class Asked(Table):
    """A field that is left out may be anything."""

    kind: Kind | Extra | Activation
    filters: Size | None = None
    kernel: Pair | None = None
    size: Pair | None = None
    strides: Pair | None = None
    padding: Padding | None = None
    units: Size | None = None
    rate: float | None = Field(default=None, gt=0, lt=1)

    @model_validator(mode="after")
    def _fits_its_kind(self) -> Self:
        for name in sorted(self.model_fields_set - {"kind", *FIELDS.get(self.kind, ())}):
            raise ValueError(f"`{self.kind}` has no `{name}`")
        return self


@dataclass(frozen=True)
class Step:
    """A layer, with its activation as a step of its own."""

    kinds: tuple[str, ...]  # all that it counts as, or may be; the first names it
    fields: dict[str, Any] = field(default_factory=dict)  # None for what could not be seen
    name: str = ""
    is_activation: bool = False
    is_sure: bool = True  # of its kind

    def text(self, like: "Step | None" = None) -> str:
        """With the fields that `like` has, if it is of the same kind."""
        wanted = like.fields if like and like.kinds[0] in self.kinds else self.fields
        shown = [f"{name} {_text(self.fields[name])}" for name in wanted if self.fields.get(name)]
        return self.kinds[0] + (f" ({', '.join(shown)})" if shown else "")

    def meets(self, asked: "Step") -> bool:
        return asked.kinds[0] in self.kinds and all(
            (found := self.fields.get(name)) is None
            or (value in found if isinstance(found, list) else value == found)
            for name, value in asked.fields.items()
        )


def _text(value: Any) -> str:
    if isinstance(value, list):  # the names that fit a padding
        return " or ".join(value)
    return " x ".join(map(str, value)) if isinstance(value, tuple) else str(value)


@architecture_rule
def layer_sequence(
    work: Work,
    *,
    layers: Annotated[list[Asked], Field(min_length=1)],
    extras: tuple[Extra, ...] = (),
) -> Verdict:
    """`extras` may stand anywhere. So may activations, unless the sequence names a hidden one."""
    asked = _in_order([_asked(layer) for layer in layers if layer.kind != "flatten"])
    with_activations = any(step.is_activation for step in asked)
    asked = [step for step in asked if step.kinds[0] not in extras]
    found = [
        step
        for step in _steps(work.network)
        if step.kinds[0] not in extras and (with_activations or not step.is_activation)
    ]
    known = _in_order([step for step in found if step.kinds[0] != UNKNOWN])
    pairs = _matched(asked, known)
    is_met = len(pairs) == len(asked) == len(known)
    unsure = [step for step in found if step.kinds[0] == UNKNOWN or not step.is_sure]
    unsure += [
        known[theirs]
        for ours, theirs in pairs
        if any(known[theirs].fields.get(name) is None for name in asked[ours].fields)
    ]
    if unsure:
        message = f"We cannot tell exactly what `{unsure[0].name}` does, so a person will look."
        raise Ungraded("review", message)
    if is_met:
        return Verdict(1, "Your model has the layers that were asked for, in that order.")
    at = next((at for at, pair in enumerate(pairs) if pair != (at, at)), len(pairs))
    ours, theirs = asked[at] if asked[at:] else None, known[at] if known[at:] else None
    place = f"after `{known[at - 1].name}`" if at else "at its start"
    return Verdict(
        len(pairs) / max(len(asked), len(known)),
        f"Your model has {len(pairs)} of the {len(asked)} steps that were asked for"
        f"{f', among {len(known)} in all' if len(known) > len(asked) else ''}. It first differs "
        f"{place}.",
        expected=ours.text() if ours else "nothing more",
        found=f"{theirs.text(ours)}, in `{theirs.name}`" if theirs else "nothing more",
        next_step=f"Compare your layers with the task's, from the one {place} on.",
    )


def _asked(layer: Asked) -> Step:
    fields = layer.model_dump(exclude={"kind"}, exclude_none=True)
    return Step((layer.kind,), fields, is_activation=layer.kind in get_args(Activation))


def _in_order(steps: list[Step]) -> list[Step]:
    """ReLU computes the same before max pooling or dropout as after, so it is put before."""
    ordered: list[Step] = []
    for step in steps:
        at = len(ordered)
        while (
            at and step.kinds[0] == "relu" and ordered[at - 1].kinds[0] in ("max-pool", "dropout")
        ):
            at -= 1
        ordered.insert(at, step)
    return ordered[:-1] if ordered and ordered[-1].kinds[0] in OUTPUT_ACTIVATIONS else ordered


def _matched(asked: list[Step], found: list[Step]) -> list[tuple[int, int]]:
    """The positions of their longest common subsequence."""
    best: list[list[tuple[int, int]]] = [[] for _ in range(len(found) + 1)]
    for ours, wanted in enumerate(asked):
        above, best = best, [[]]
        for theirs, step in enumerate(found):
            paired = [*above[theirs], (ours, theirs)] if step.meets(wanted) else []
            best.append(max(best[-1], above[theirs + 1], paired, key=len))
    return best[-1]


def _steps(network: Network) -> Iterator[Step]:
    """From the first layer with weights on. What comes before it only prepares the images."""
    weighted = (at for at, layer in enumerate(network.layers) if layer.parameters)
    first = next((at for at in weighted if network.layers[at].role != "scaling"), 0)
    for at, layer in enumerate(network.layers):
        is_preparing = at < first and layer.role == "other"
        if layer.active and not is_preparing and (step := _step(network, layer)):
            yield step
        if layer.activation != "linear":
            kind = layer.activation.replace("leakyrelu", "leaky_relu").replace("_", "-")
            yield Step((kind.replace("logsoft", "log-soft"),), name=layer.name, is_activation=True)


def _step(network: Network, layer: Layer) -> Step | None:
    def pair(name: str) -> tuple[int, int] | None:
        height, width = setting(layer, name, 0), setting(layer, name, 1)
        return (height, width) if height and width else None

    kinds: tuple[str, ...] = (layer.role,)
    fields: dict[str, Any] = {}
    is_sure, kind = True, layer.kind.lower()
    if layer.role == "convolution":
        kinds = ("transposed conv" if "transpose" in kind else "conv",)
        fields = {"filters": layer.output_shape[-1], "kernel": pair("kernel_size")}
        fields |= {"strides": pair("strides"), "padding": _paddings(network, layer)}
    elif layer.role == "pooling":
        is_sure = "max" in kind or "av" in kind
        kinds = ("max-pool" if "max" in kind else "average-pool",)
        kinds += ("global-pool",) * (layer.output_shape[:2] == [1, 1])
        fields = {"size": pair("pool_size"), "strides": pair("strides")}
    elif layer.role == "global-pooling":
        kinds = ("global-pool",)
    elif layer.role == "dense":
        fields = {"units": layer.output_shape[-1]}
    elif layer.role == "dropout":
        fields = {"rate": layer.settings.get("rate")}
    elif layer.role == "other" and layer.variant != "padding":
        if kind in ("reshape", "identity", "activation", "cast", "squeeze"):
            return None
        is_own = kind in ("operation", "lambda") or (layer.inside and not layer.variant)
        kinds = (UNKNOWN if is_own else layer.kind,)
    elif layer.role != "batch-normalization":
        return None
    return Step(kinds, fields, layer.name, is_sure=is_sure)


def _paddings(network: Network, layer: Layer) -> list[str] | None:
    """Told by the size of its output, as zeros may have been added by a layer before it."""
    if (given := _unpadded(network, layer)) is None or len(layer.output_shape) != 3:
        return None
    fitting = {"valid": True, "same": True}
    for axis in (0, 1):
        side, kernel = given[axis], setting(layer, "kernel_size", axis)
        if not (side and kernel and (stride := setting(layer, "strides", axis))):
            declared = layer.settings.get("padding")
            return [declared] if isinstance(declared, str) else None
        span = (kernel - 1) * (setting(layer, "dilation_rate", axis) or 1) + 1
        fitting["valid"] &= layer.output_shape[axis] == (side - span) // stride + 1
        fitting["same"] &= layer.output_shape[axis] == math.ceil(side / stride)
    return [name for name, fits in fitting.items() if fits] or ["of another width"]


def _unpadded(network: Network, layer: Layer) -> Shape | None:
    source = next(iter(layer.inputs), IMAGE)
    if source != IMAGE and network.layers[source].variant == "padding":
        return _unpadded(network, network.layers[source])
    return shape if len(shape := shape_of(network, source)) == 3 else None
