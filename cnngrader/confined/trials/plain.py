"""Copies what a student's code gives or is given, as plain arrays or as a few words."""

import sys
from typing import Any

import numpy as np

from cnngrader.confined.exporting import clip
from cnngrader.records.values import MAX_NUMBERS, NUMERIC, Opaque, Value, leaves

MAX_DEPTH = 8
SCALARS = (int, float, complex, np.number, np.bool_)


def to_value(result: Any) -> Value:
    value = _value(result, MAX_DEPTH)
    if sum(getattr(leaf, "size", 1) for leaf in leaves(value)) > MAX_NUMBERS:
        return Opaque(f"more than {MAX_NUMBERS:,} numbers")
    return value


def _value(thing: Any, depth: int) -> Value:
    if thing is None or thing is ...:
        return None
    if isinstance(thing, str):
        return clip(thing, 2_000)
    if depth and isinstance(thing, dict):
        return {clip(key): _value(item, depth - 1) for key, item in thing.items()}
    if type(thing).__name__ == "TensorShape":
        thing = list(thing)
    is_nest = isinstance(thing, list | tuple | range)
    if (not is_nest or _holds_only_numbers(thing, depth)) and (
        array := as_array(thing)
    ) is not None:
        return array
    if isinstance(thing, np.ndarray):  # of text or of objects
        return _value(thing.tolist(), depth)
    if depth and is_nest:
        return [_value(item, depth - 1) for item in thing]
    return Opaque(f"a `{clip(type(thing).__name__, 60)}`")


def _holds_only_numbers(nest: Any, depth: int) -> bool:
    if isinstance(nest, list | tuple | range):
        return depth > 0 and all(_holds_only_numbers(item, depth - 1) for item in nest)
    return isinstance(nest, SCALARS)


def as_array(thing: Any) -> np.ndarray | None:
    """A copy of its numbers, if it is an array, a tensor of any framework, or numbers."""
    try:
        if (torch := sys.modules.get("torch")) and isinstance(thing, torch.Tensor):
            thing = thing.detach().cpu().resolve_conj()
            thing = (thing.float() if thing.dtype == torch.bfloat16 else thing).numpy()
        elif not isinstance(thing, (*SCALARS, list, tuple, range)) and not _has_array(thing):
            return None
        array = np.asarray(thing)
    except Exception:  # a ragged list, or a tensor that is only a symbol
        return None
    if array.dtype.name == "bfloat16":
        return array.astype("float32")
    return array.copy() if array.dtype.kind in NUMERIC else None


def _has_array(thing: Any) -> bool:
    return hasattr(type(thing), "__array__") or hasattr(type(thing), "__array_interface__")


def in_words(thing: Any) -> str:
    """An argument, as feedback shows it."""
    if thing is None or isinstance(thing, (*SCALARS, str)):
        thing = thing.item() if isinstance(thing, np.generic) else thing
        return f"{thing:.4g}" if isinstance(thing, float) else clip(repr(thing), 40)
    if isinstance(thing, list | tuple) and len(thing) <= 8 and _holds_only_numbers(thing, 1):
        items = ", ".join(map(in_words, thing))
        return f"[{items}]" if isinstance(thing, list) else f"({items}{',' * (len(thing) == 1)})"
    if _has_array(thing) and (shape := getattr(thing, "shape", None)) is not None:
        if isinstance(thing, np.ndarray) and thing.ndim == 1 and 0 < thing.size <= 4:
            return in_words(thing.tolist())
        return f"<{' x '.join(map(str, shape)) or 'scalar'} array>"
    return f"<{clip(type(thing).__name__, 40)}>"
