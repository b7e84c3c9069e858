"""Describes a model's loss, its optimizer and the course of its learning rate."""

import re
from typing import Any

import keras
import numpy as np

from cnngrader.confined.notebook.journal import clip
from cnngrader.records.evidence import Compilation

RATES_TRIED = 40


def describe_compilation(model: Any) -> Compilation:
    loss = model.loss[0] if isinstance(model.loss, list | tuple) and model.loss else model.loss
    try:
        loss = keras.losses.get(loss)
    except (ValueError, TypeError):
        name = clip(loss) if isinstance(loss, str) else "custom"
    else:
        code = type(loss) if isinstance(loss, keras.Loss) else loss
        own = not getattr(code, "__module__", "").startswith("keras")
        name = "custom" if own else re.sub(r"(?<=[a-z])(?=[A-Z])", "_", code.__name__).lower()
    optimizer = _optimizer(model)
    rate, decay = _config(optimizer).get("learning_rate"), getattr(optimizer, "weight_decay", None)
    return Compilation(
        loss="none" if model.loss is None else name,
        from_logits=bool(_config(loss).get("from_logits", getattr(loss, "from_logits", False))),
        optimizer=clip(type(optimizer).__name__),
        learning_rate=rate if isinstance(rate, float) and np.isfinite(rate) else None,
        weight_decay=decay if isinstance(decay, float) and np.isfinite(decay) else 0,
    )


def rate_spent_after(model: Any, steps: int) -> float | None:
    """See `Fit.rate_spent_after`. None for a constant rate, or a schedule of the student's own."""
    settings = _config(_optimizer(model))
    config = settings.get("learning_rate")
    if settings.get("gradient_accumulation_steps"):  # then a step may not be a batch
        return None
    if not isinstance(config, dict) or config.get("module") != "keras.optimizers.schedules":
        return None
    schedule = keras.optimizers.schedules.deserialize(config)
    shares = np.linspace(0, 1, RATES_TRIED + 1)
    rates = np.array([float(schedule(round(share * steps))) for share in shares])
    alive = np.flatnonzero(rates >= rates.max() / 100)
    return float(shares[alive[-1] + 1]) if alive.size and alive[-1] < RATES_TRIED else None


def _optimizer(model: Any) -> Any:
    return getattr(model.optimizer, "inner_optimizer", model.optimizer)


def _config(part: Any) -> dict[str, Any]:
    try:
        return dict(part.get_config())
    except Exception:  # a function, or a student's own schedule, need not have one
        return {}
