"""Lays a network out as rows, from the image down."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import groupby

from cnngrader.records.evidence import FrameworkName, Layer, Network, Shape

MAX_UNFOLDED = 40  # layers of one nested model that the student wrote
MAX_ROWS = 70
UNREMARKABLE = [("dilation_rate", (1, 1)), ("scale", True), ("offset", 0)]
# Evidence names every setting as Keras does.
IN_TORCH = {
    "filters": "out_channels",
    "units": "out_features",
    "pool_size": "kernel_size",
    "strides": "stride",
    "dilation_rate": "dilation",
    "rate": "p",
}


@dataclass
class Row:
    kind: str
    shape: Shape
    role: str
    name: str = ""
    details: list[str] = field(default_factory=list)
    inside: str = ""
    parameters: int = 0
    frozen: bool = False
    active: bool = True
    sources: list[int] = field(default_factory=list)  # earlier rows

    @property
    def title(self) -> str:
        """What other rows call it. PyTorch only numbers the layers of a `Sequential`."""
        return self.name if self.name[:1].isalpha() else f"{self.kind} {self.name}".rstrip()

    @property
    def size(self) -> str:
        return "\N{MULTIPLICATION SIGN}".join("?" if n is None else str(n) for n in self.shape)

    @property
    def block(self) -> tuple[int, int, int]:
        """The width, height and depth of the little box that stands for the output."""
        *sides, channels = [n or 1 for n in self.shape] or [1]
        width = min(round(1 + 2.6 * math.log2(channels)), 32)
        if not sides:
            return width + 2, 4, 0
        height = min(round(2 + 3.6 * math.sqrt(sides[0])), 24)
        return width, height, max(height // 3, 2)


def rows(network: Network, framework: FrameworkName = "keras") -> list[Row]:
    drawn = [Row("Input", network.input_shape, "input")]
    row_of: list[int] = []
    for group in _groups(network.layers):
        row = _layer_row(group[0], framework) if len(group) == 1 else _folded_row(group)
        sources = {row_of[n] for layer in group for n in layer.inputs if n < len(row_of)}
        if not all(layer.inputs for layer in group):
            sources.add(0)
        row.sources = sorted(sources)
        if len(group) == 1:
            row.details += _unnamed(group[0], [drawn[source].shape for source in row.sources])
        row_of += [len(drawn)] * len(group)
        drawn.append(row)
    return drawn


def _groups(layers: list[Layer]) -> list[list[Layer]]:
    """Consecutive layers that share a row: a pretrained base, or what is too long to read."""
    # A base's layers without weights may not say that they are pretrained.
    spans: dict[tuple[str, str], list[int]] = {}
    for index, layer in enumerate(layers):
        if layer.pretrained:
            spans.setdefault((layer.inside, layer.pretrained), []).append(index)
    base = {i: key for key, span in spans.items() for i in range(span[0], span[-1] + 1)}
    groups = []
    for (inside, in_base), run in groupby(
        enumerate(layers), lambda item: (item[1].inside, not item[1].inside and base.get(item[0]))
    ):
        members = [layer for _, layer in run]
        long = inside and len(members) > MAX_UNFOLDED
        folded = in_base or long or any(layer.pretrained for layer in members)
        groups += [members] if folded else [[layer] for layer in members]
    if len(groups) >= MAX_ROWS:
        groups[30:-15] = [[layer for group in groups[30:-15] for layer in group]]
    return groups


def _layer_row(layer: Layer, framework: FrameworkName) -> Row:
    return Row(
        layer.kind,
        layer.output_shape,
        layer.role,
        name=layer.name,
        details=list(_details(layer, framework)),
        inside=""
        if layer.name.startswith(tuple(layer.inside + sign for sign in "./"))
        else layer.inside,
        parameters=layer.parameters,
        frozen=bool(layer.parameters and not layer.trainable_parameters),
        active=layer.active,
    )


def _details(layer: Layer, framework: FrameworkName) -> Iterator[str]:
    for name, value in layer.settings.items():
        shown = tuple(value) if isinstance(value, list) else value
        if (name, shown) in UNREMARKABLE:
            continue
        if framework == "torch":
            shown = (
                round(1 - shown, 4) if name == "momentum" and isinstance(shown, float) else shown
            )
            name = IN_TORCH.get(name, name)
        yield f"{name}={shown}"[:60].replace(" ", "\N{NO-BREAK SPACE}")
    if (
        layer.activation not in ("linear", layer.kind.lower())
        and "activation" not in layer.settings
    ):
        yield layer.activation
    if layer.weight_penalty:
        yield "weight penalty"


def _unnamed(layer: Layer, given: list[Shape]) -> list[str]:
    """What its shapes tell of an operation in a student's own code."""
    shape = layer.output_shape
    if layer.kind == "Merge" and given:
        return ["element by element" if shape in given else "concatenation"]
    is_map = len(given) == 1 and len(given[0]) == len(shape) == 3
    if layer.kind == "Operation" and is_map and (shape[0] or 0) >= 2 * (given[0][0] or math.inf):
        return ["upsampling"]
    return []


def _folded_row(layers: list[Layer]) -> Row:
    weights = next((layer.pretrained for layer in layers if layer.pretrained), None)
    convolutions = sum(layer.role == "convolution" for layer in layers)
    parameters = sum(layer.parameters for layer in layers)
    trainable = sum(layer.trainable_parameters for layer in layers)
    holder = layers[0].inside if all(layer.inside == layers[0].inside for layer in layers) else ""
    details = [f"{len(layers):,} layers ({convolutions:,} convolutional)"]
    if weights:
        details.append(f"weights: {weights}")
    if 0 < trainable < parameters:
        details.append(f"{trainable:,} parameters trainable")
    return Row(
        "Pretrained base" if weights else "Nested model" if holder else "More layers",
        layers[-1].output_shape,
        "folded",
        name=holder,
        details=details,
        parameters=parameters,
        frozen=bool(parameters and not trainable),
    )
