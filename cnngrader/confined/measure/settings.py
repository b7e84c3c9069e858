"""An augmenter's settings, as a student would have written them."""

import inspect
import math
from collections.abc import Mapping
from typing import Any

from pydantic import JsonValue

from cnngrader.confined.exporting import clip

TELLING = {"mode", "p"}  # even at their defaults: a plain `RandomFlip()` also flips vertically
UNTELLING = {"name", "seed", "dtype", "data_format", "inplace", "antialias", "trainable"}
MOST = 12


def chosen_settings(augmenter: object, values: Mapping[str, Any]) -> dict[str, JsonValue]:
    """Those of its constructor's arguments whose `values` are plain, and not the default."""
    settings = {}
    for name, argument in inspect.signature(type(augmenter).__init__).parameters.items():
        value = plain(values.get(name))
        is_chosen = name in TELLING or (name not in UNTELLING and value != plain(argument.default))
        if value is not None and is_chosen:
            settings[name] = value
    return dict(list(settings.items())[:MOST])


def spelled(kind: str, settings: Mapping[str, JsonValue]) -> str:
    values = {name: tuple(it) if isinstance(it, list) else it for name, it in settings.items()}
    return clip(f"{kind}({', '.join(f'{name}={value!r}' for name, value in values.items())})")


def plain(value: Any) -> JsonValue:
    """A number, a word or a few numbers. None for anything else."""
    if isinstance(value, tuple | list):
        items = [plain(item) if isinstance(item, int | float) else None for item in value[:4]]
        return None if None in items else items
    if isinstance(value, float):
        return float(f"{value:.4g}") if math.isfinite(value) else None
    return clip(value, 30) if isinstance(value, str) else value if isinstance(value, int) else None
