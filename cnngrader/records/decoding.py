"""How a model's outputs become numbers or masks. One examiner finds it, and the next applies it."""

from typing import Annotated, Literal

from pydantic import Field

from cnngrader.records.evidence import Count, Record

Link = Literal["none", "log", "log1p", "sqrt"]  # what was done to a target before it was scaled


class Column(Record):
    """One of an image's numbers is `output * gain + offset`, with the link then undone."""

    output: Count
    gain: float = 1
    offset: float = 0
    link: Link = "none"


class NumberDecoding(Record):
    columns: Annotated[list[Column], Field(max_length=1000)]


class MaskDecoding(Record):
    classes: Annotated[list[Count], Field(max_length=300)]  # that each channel stands for
    # Where the model has no channel for one class, this is that class's score, and it comes first.
    threshold: float | None = None
    is_cropped: bool = False  # outputs cover the middle of the input, as after unpadded layers
