"""Turns answers into plain values."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from pydantic import JsonValue

from cnngrader.confined.exporting import clip
from cnngrader.records.evidence import Answer

MAX_VALUES = 2_000
MAX_DEPTH = 6


def to_answer(value: Any) -> Answer:
    type_name = clip(type(value).__name__)
    try:
        return Answer(type_name=type_name, value=_plain(value, 0, iter(range(MAX_VALUES))))
    except Exception:
        return Answer(type_name=type_name, plain=False)


def _plain(value: Any, depth: int, allowance: Iterator[int]) -> JsonValue:
    """Only the value is copied, so an object that claims to equal everything gains nothing."""
    next(allowance)
    if value is None or value is ...:
        return None
    if isinstance(value, bool):
        return bool(value)
    if isinstance(value, int) and int.bit_length(value) < 64:
        return int.__int__(value)
    if isinstance(value, float) and math.isfinite(value):
        return float.__float__(value)
    if isinstance(value, str):
        return clip(value, 2_000)
    if depth < MAX_DEPTH:
        if isinstance(value, dict):
            return {clip(key): _plain(item, depth + 1, allowance) for key, item in value.items()}
        if isinstance(value, list | tuple) or type(value).__name__ == "TensorShape":
            return [_plain(item, depth + 1, allowance) for item in value]
        if hasattr(value, "__array__") and math.prod(value.shape) <= MAX_VALUES:
            return _plain(np.asarray(value).tolist(), depth + 1, allowance)
    raise ValueError("not a plain value")
