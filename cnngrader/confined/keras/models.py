"""Watches Keras models being built, compiled, saved and given weights."""

import math
import re
import sys
import traceback
from collections.abc import Callable
from contextlib import suppress
from types import FunctionType
from typing import Any

import keras
import numpy as np

from cnngrader.confined.exporting import clip
from cnngrader.confined.framework import Kernel
from cnngrader.confined.keras import private
from cnngrader.confined.notebook.failures import is_students
from cnngrader.confined.notebook.models import Watched
from cnngrader.confined.notebook.numbers import SMALLEST_SMUGGLED
from cnngrader.confined.notebook.parsing import Statement
from cnngrader.confined.notebook.statements import Consequence
from cnngrader.confined.notebook.training import Probe
from cnngrader.confined.notebook.weights import fingerprint
from cnngrader.confined.patching import Exported, wrap_method
from cnngrader.records.evidence import Compilation, Fit

if private.HAS_TENSORFLOW:
    import tensorflow as tf

LOAD_MODEL = Exported(keras.saving.load_model)
MODEL_CODE = {"fit", "fit_generator", "compile", "Sequential", "Model", "Conv2D", "Dense"}
RATES_TRIED = 40


def is_model(value: Any) -> bool:
    return isinstance(value, keras.Model) and any(
        hasattr(layer, "use_bias") or any(len(weight.shape) > 1 for weight in layer.weights)
        for layer in private.sublayers(value)
    )


def kernels(model: Any) -> list[Kernel]:
    owners = {id(w): layer.name for layer in private.sublayers(model) for w in layer.weights}
    return [
        Kernel(np.asarray(keras.ops.convert_to_numpy(weight)), weight.trainable, owners[id(weight)])
        for weight in model.weights
        if len(weight.shape) > 1
    ]


def weights(model: Any) -> list[np.ndarray]:
    return list(model.get_weights())


def outline(model: Any) -> object:
    return [id(layer) for layer in model.layers], model.built


def compiled(probe: Probe, model: Any) -> Watched:
    """A model whose `compile` failed must not go on under an older one."""
    watched = probe.models.of(model)
    if watched.record.compile_error is not None:
        raise Consequence("the model's `compile` failed", watched.record.compile_error)
    return watched


class KerasModelWatch:
    def __init__(self, probe: Probe) -> None:
        self.on_update: Callable[[], bool] = lambda: False  # whether it is a step of a loop
        self._probe, self._weights = probe, probe.models.weights
        self._changed: dict[int, Any] = {}  # kernels given to an optimizer or assigned, by id
        self._schedules: dict[int, tuple[Any, Fit, int]] = {}  # each optimizer, first fit and steps
        wrap_method(keras.Model, "compile", self._compile)
        for name in ("save", "save_weights"):
            wrap_method(keras.Model, name, self._export)
        wrap_method(keras.Layer, "get_weights", self._export)
        wrap_method(keras.Layer, "set_weights", self._import)
        wrap_method(keras.Model, "load_weights", self._import)
        for name in ("assign", "assign_add", "assign_sub"):
            wrap_method(keras.Variable, name, self._assign)
        wrap_method(keras.Optimizer, "stateless_apply", self._step_unseen)
        if private.HAS_TENSORFLOW:
            wrap_method((tf.train.Checkpoint, tf.train.CheckpointManager), "save", self._checkpoint)
            wrap_method(tf.train.Checkpoint, "write", self._checkpoint)
        LOAD_MODEL.wrap(self._load_model)
        probe.runner.after_cell.append(self.mark_unwatched_training)
        probe.runner.half_built = self._half_built
        probe.runner.after_failure.append(self._after_failure)

    def follow_schedule(self, optimizer: Any, record: Fit, images: int) -> None:
        """Count more images towards an optimizer's schedule, which may span several fits."""
        _, first, steps = self._schedules.get(id(optimizer), (optimizer, record, 0))
        steps += images // (record.batch_size or 1)
        self._schedules[id(optimizer)] = optimizer, first, steps
        if first.continues is None and 0 < steps < 2**31:  # or it may have begun before
            first.rate_spent_after = _rate_spent_after(optimizer, steps)

    def changing(self, variables: Any) -> None:
        """Something is about to change these, and may not be seen as a fit."""
        self._changed |= {id(each): each for each in variables if len(each.shape) > 1}

    def mark_unwatched_training(self) -> None:
        for watched in self._probe.models.watched:
            is_changed = any(id(weight) in self._changed for weight in watched.model.weights)
            watched.record.unwatched_training = is_changed and not watched.record.fits

    def _half_built(self, statement: Statement) -> set[str]:
        """The variables that hold a network which the failed statement was still building."""
        namespace = self._probe.namespace
        suspects = statement.assigns
        for name in statement.functions:
            function = namespace.get(name)
            uses = function.__code__.co_names if isinstance(function, FunctionType) else ()
            if "add" in uses:  # a helper that adds layers
                suspects |= {*uses, *statement.passes}
        return {
            name
            for name in suspects
            if (isinstance(value := namespace.get(name), keras.Sequential) and not value.compiled)
            or (isinstance(value, keras.KerasTensor) and name in statement.assigns)
        }

    def _after_failure(
        self, statement: Statement, exception: BaseException, error: int, spoiled: dict[str, Any]
    ) -> None:
        probe = self._probe
        for frame, _ in traceback.walk_tb(exception.__traceback__):
            if is_students(frame, str(probe.journal.scratch)):
                record = probe.journal.seen.errors[-1]
                record.in_model_code |= not MODEL_CODE.isdisjoint(frame.f_code.co_names)
        probe.models.drop_half_built(statement, spoiled)
        for name in (call.owner for call in statement.calls if call.name == "compile"):
            if isinstance(model := probe.namespace.get(name), keras.Model):
                failed = probe.models.of(model).record
                if failed.compilation is None or statement.source.startswith(name):
                    failed.compile_error = error

    def _compile(self, compile: Callable[..., Any], model: Any, *args: Any, **kwargs: Any) -> Any:
        outcome = compile(model, *args, **kwargs)
        with self._probe.journal.watching("a call of `compile`"):
            record = self._probe.models.of(model).record
            record.compilation, record.compile_error = describe_compilation(model), None
        return outcome

    def _assign(self, assign: Callable[..., Any], variable: Any, *args: Any, **kwargs: Any) -> Any:
        """In a fit, a student's code may give a kernel only values that the run has made."""
        outcome, scratch = assign(variable, *args, **kwargs), str(self._probe.journal.scratch)
        if len(variable.shape) > 1 and is_students(sys._getframe(2), scratch):
            if math.prod(variable.shape) >= SMALLEST_SMUGGLED:  # and so no hand-made filter
                self.changing([variable])
            if self._weights.running and not self.on_update():
                with suppress(Exception):  # a traced step has no values to read
                    self._weights.arrive(fingerprint(keras.ops.convert_to_numpy(variable)))
        return outcome

    def _step_unseen(self, apply: Callable[..., Any], optimizer: Any, *a: Any, **k: Any) -> Any:
        self.changing(private.variables_of(optimizer))
        return apply(optimizer, *a, **k)

    def _export(self, export: Callable[..., Any], layer: Any, *args: Any, **kwargs: Any) -> Any:
        exported = export(layer, *args, **kwargs)
        self._weights.exported(layer)
        return exported

    def _checkpoint(self, write: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        if tf.executing_eagerly():
            with self._probe.journal.watching("a checkpoint"):
                self._weights.witness()
        return write(*args, **kwargs)

    def _import(self, load: Callable[..., Any], layer: Any, *args: Any, **kwargs: Any) -> Any:
        outcome = load(layer, *args, **kwargs)
        self._weights.loaded(layer, [*args, *kwargs.values()][0])
        return outcome

    def _load_model(self, load: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        model = load(*args, **kwargs)
        self._weights.loaded(model, [*args, *kwargs.values()][0])
        return model


def describe_compilation(model: Any) -> Compilation:
    loss = model.loss[0] if isinstance(model.loss, list | tuple) and model.loss else model.loss
    own_steps = ("train_step", "compute_loss")  # either may compute a loss that `compile` never saw
    is_own = any(getattr(type(model), name) is not getattr(keras.Model, name) for name in own_steps)
    unnamed = "custom" if is_own else "none"
    name, from_logits = (unnamed, False) if model.loss is None else describe_loss(loss)
    return describe_optimizer(model.optimizer, name, from_logits=from_logits)


def describe_loss(loss: Any) -> tuple[str, bool]:
    """Its name, and whether it takes logits."""
    try:
        loss = keras.losses.get(loss)
    except (ValueError, TypeError):
        name = clip(loss) if isinstance(loss, str) else "custom"
    else:
        code = type(loss) if isinstance(loss, keras.Loss) else loss
        own = not getattr(code, "__module__", "").startswith("keras")
        name = "custom" if own else re.sub(r"(?<=[a-z])(?=[A-Z])", "_", code.__name__).lower()
    return name, bool(_config(loss).get("from_logits", getattr(loss, "from_logits", False)))


def describe_optimizer(optimizer: Any, loss: str, *, from_logits: bool = False) -> Compilation:
    optimizer = getattr(optimizer, "inner_optimizer", optimizer)
    rate, decay = _config(optimizer).get("learning_rate"), getattr(optimizer, "weight_decay", None)
    return Compilation(
        loss=loss,
        from_logits=from_logits,
        optimizer=clip(type(optimizer).__name__),
        learning_rate=rate if isinstance(rate, float) and np.isfinite(rate) else None,
        weight_decay=decay if isinstance(decay, float) and np.isfinite(decay) else 0,
    )


def current_rate(optimizer: Any) -> Any:
    return keras.ops.convert_to_numpy(optimizer.learning_rate)


def _rate_spent_after(optimizer: Any, steps: int) -> float | None:
    """See `Fit.rate_spent_after`. None for a constant rate, or a schedule of the student's own."""
    settings = _config(getattr(optimizer, "inner_optimizer", optimizer))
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


def _config(part: Any) -> dict[str, Any]:
    try:
        return dict(part.get_config())
    except Exception:  # a function, or a student's own schedule, need not have one
        return {}
