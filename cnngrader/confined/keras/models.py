"""Keeps track of a notebook's models, and saves each one whenever it has changed."""

import traceback
from collections.abc import Callable
from dataclasses import dataclass, field
from types import FunctionType
from typing import Any

import keras

from cnngrader.confined.keras import private
from cnngrader.confined.keras.compiling import describe_compilation
from cnngrader.confined.keras.patching import wrap_method
from cnngrader.confined.keras.saving import save_model
from cnngrader.confined.keras.weights import Fingerprint, WeightWatch, fingerprints, kernels
from cnngrader.confined.notebook.failures import is_students
from cnngrader.confined.notebook.journal import Journal, clip
from cnngrader.confined.notebook.parsing import Statement
from cnngrader.confined.notebook.statements import Consequence
from cnngrader.records.evidence import MAX_MODELS, Model

_MODEL_CODE = {"fit", "fit_generator", "compile", "Sequential", "Model", "Conv2D", "Dense"}


@dataclass(eq=False)
class Watched:
    model: Any
    record: Model
    prints: list[Fingerprint] | None = None  # its kernels when last looked at
    input_shape: list[int] | None = None  # of the images that it was trained on
    pretrained: dict[str, str] = field(default_factory=dict)  # layer name: allowed weights
    saved_as: object = None


class ModelWatch:
    def __init__(self, journal: Journal, namespace: dict[str, Any], weights: WeightWatch) -> None:
        self.weights = weights
        self._journal = journal
        self._namespace = namespace
        self._watched: list[Watched] = []
        self._serials = 0
        wrap_method(keras.Model, "compile", self._compile)

    def of(self, model: Any) -> Watched:
        if found := next((watched for watched in self._watched if watched.model is model), None):
            return found
        if len(self._watched) == MAX_MODELS:
            held = {id(value) for value in self._namespace.values()}
            self._drop(min(self._watched, key=lambda watched: id(watched.model) in held))
        self._serials += 1
        fits = len(self._journal.seen.fits)
        record = Model(serial=self._serials, cell=self._journal.cell, fits_before=fits)
        self._watched.append(Watched(model, record))
        self._journal.seen.models.append(record)
        return self._watched[-1]

    def compiled(self, model: Any) -> Watched:
        """As `of`, but a model whose `compile` failed must not go on under an older one."""
        watched = self.of(model)
        if watched.record.compile_error is not None:
            raise Consequence("the model's `compile` failed", watched.record.compile_error)
        return watched

    def position(self, model: Any) -> int:
        return self._watched.index(self.of(model))

    def survey(self) -> None:
        """Find the models in the notebook's variables, and save those that have changed."""
        names: dict[int, list[str]] = {}
        for name, value in list(self._namespace.items()):
            if isinstance(value, keras.Model) and not name.startswith("_") and can_learn(value):
                names.setdefault(id(value), []).append(clip(name))
                self.of(value)
        for watched in self._watched:
            watched.record.names = names.get(id(watched.model), watched.record.names)[:20]
            self.save(watched)
        self._journal.seen.roles = {
            name: self.position(self._namespace[name])
            for name in self._journal.plan.models
            if name in names.get(id(self._namespace.get(name)), [])
        }

    def save(self, watched: Watched) -> None:
        record, model = watched.record, watched.model
        with self._journal.saving(f"the model of code cell {record.cell}"):
            if self._journal.plan.served:
                self._trace_weights(watched)
            trained = bool(record.fits or record.outside_weights)
            state = [id(layer) for layer in model.layers], model.built, trained, watched.prints
            if state != watched.saved_as:
                details = {"input_shape": watched.input_shape, "pretrained": watched.pretrained}
                save_model(model, record.serial, self._journal, details, weights=trained)
                watched.saved_as = state

    def _trace_weights(self, watched: Watched) -> None:
        earlier, prints = watched.prints, fingerprints(watched.model)
        watched.prints = prints
        if not prints or prints == earlier:
            return
        weights, record = self.weights, watched.record
        # The last kernel tells a trained model from a new head on trained layers.
        record.fits = weights.fits_behind(prints) if prints[-1] in weights.trained else []
        changed = earlier and len(earlier) == len(prints) and set(prints) - set(earlier)
        record.outside_weights = bool(weights.outside.intersection(prints)) or not all(
            map(weights.is_known, changed or [])
        )
        for kernel, mark in zip(kernels(watched.model), prints, strict=True):
            # A frozen kernel that was assigned by hand stays foreign through any later fit.
            if changed and mark in changed and not kernel.trainable:
                weights.arrive(mark)
        if weights.pretrained:
            names = {
                id(k): weights.pretrained.get(p)
                for k, p in zip(kernels(watched.model), prints, strict=True)
            }
            for layer in private.sublayers(watched.model):
                if name := names.get(id(next(iter(kernels(layer)), None))):
                    watched.pretrained[layer.name] = name

    def half_built(self, statement: Statement) -> set[str]:
        """The variables that hold a network which the failed statement was still building."""
        namespace = self._namespace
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

    def after_failure(
        self, statement: Statement, exception: BaseException, error: int, spoiled: dict[str, Any]
    ) -> None:
        """A half-built model is nobody's work, and one whose `compile` failed must not train."""
        record = self._journal.seen.errors[-1]
        for frame, _ in traceback.walk_tb(exception.__traceback__):
            if is_students(frame, str(self._journal.scratch)):
                record.in_model_code |= bool(_MODEL_CODE.intersection(frame.f_code.co_names))
        for watched in list(self._watched):
            lost = {name for name, value in spoiled.items() if value is watched.model}
            # A whole model whose variable failed to be replaced is still one that they wrote.
            if lost - (statement.assigns - statement.changes) and not watched.record.fits:
                self._drop(watched)
        for name in (call.owner for call in statement.calls if call.name == "compile"):
            if isinstance(model := self._namespace.get(name), keras.Model):
                compiled = self.of(model).record
                if compiled.compilation is None or statement.source.startswith(name):
                    compiled.compile_error = error

    def _compile(self, compile: Callable[..., Any], model: Any, *args: Any, **kwargs: Any) -> Any:
        outcome = compile(model, *args, **kwargs)
        with self._journal.watching("a call of `compile`"):
            watched = self.of(model)
            watched.record.compilation = describe_compilation(model)
            watched.record.compile_error = None
        return outcome

    def after_statement(self) -> None:
        """A long cell may crash before its end, and what was compiled by then keeps its credit."""
        for watched in self._watched:
            if watched.saved_as is None:
                self.save(watched)

    def _drop(self, watched: Watched) -> None:
        seen, gone = self._journal.seen, self._watched.index(watched)
        del self._watched[gone], seen.models[gone]
        seen.roles = {name: at - (at > gone) for name, at in seen.roles.items() if at != gone}
        seen.evaluations = [use for use in seen.evaluations if use.model != gone]
        for use in seen.evaluations:
            use.model -= use.model > gone
        for path in self._journal.files.folder.glob(f"model-{watched.record.serial}[.-]*"):
            path.unlink()


def can_learn(model: Any) -> bool:
    """False for a Sequential that only augments or rescales."""
    return any(hasattr(layer, "use_bias") or kernels(layer) for layer in private.sublayers(model))
