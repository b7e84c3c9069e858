"""The layers that a pencil-and-paper question is about, as a rubric row writes them."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from cnngrader.records.rubric import Table

Size = Annotated[int, Field(gt=0, strict=True)]
# As in Keras, 3 stands for [3, 3].
Pair = Annotated[tuple[Size, Size], BeforeValidator(lambda n: (n, n) if isinstance(n, int) else n)]
Padding = Literal["valid", "same"]


class Conv(Table):
    kind: Literal["conv"] = "conv"
    filters: Size
    kernel: Pair
    strides: Pair = (1, 1)
    padding: Padding = "valid"
    bias: bool = True


class Pool(Table):
    kind: Literal["max-pool", "average-pool"]
    size: Pair = (2, 2)
    strides: Pair | None = None  # the window's size, unless given
    padding: Padding = "valid"


class Dense(Table):
    kind: Literal["dense"] = "dense"
    units: Size
    bias: bool = True


class Plain(Table):
    kind: Literal["flatten", "global-pool", "batch-normalization", "dropout"]


Layer = Annotated[Conv | Pool | Dense | Plain, Field(discriminator="kind")]
