"""Keeps track of a notebook's models, and saves each one whenever it has changed."""

from dataclasses import dataclass, field
from typing import Any

from cnngrader.confined.exporting import clip
from cnngrader.confined.framework import Framework
from cnngrader.confined.notebook.journal import Journal
from cnngrader.confined.notebook.parsing import Statement
from cnngrader.confined.notebook.weights import Fingerprint, WeightWatch, fingerprint
from cnngrader.records.evidence import MAX_MODELS, Model
from cnngrader.records.messages import KernelFiles


@dataclass(eq=False)
class Watched:
    model: Any
    record: Model
    files: KernelFiles
    prints: list[Fingerprint] | None = None  # its kernels when last looked at
    usual_shape: tuple[int, ...] | None = None  # of the served images, if they all have one
    input_shape: list[int] | None = None  # of the images that it was trained on
    pretrained: dict[str, str] = field(default_factory=dict)  # layer name: allowed weights
    switch: str | None = None  # an argument of the student's own that sets its training mode
    saved_as: object = None


class ModelWatch:
    def __init__(self, journal: Journal, namespace: dict[str, Any], framework: Framework) -> None:
        self.weights = WeightWatch(journal, framework.kernels)
        self.framework = framework
        self.watched: list[Watched] = []
        self._journal = journal
        self._namespace = namespace
        self._serials = 0

    def of(self, model: Any) -> Watched:
        if found := next((watched for watched in self.watched if watched.model is model), None):
            return found
        if len(self.watched) == MAX_MODELS:
            held = {id(value) for value in self._namespace.values()}
            self._drop(min(self.watched, key=lambda watched: id(watched.model) in held))
        self._serials += 1
        fits = len(self._journal.seen.fits)
        record = Model(serial=self._serials, cell=self._journal.cell, fits_before=fits)
        served, shape = self._journal.served, None
        if served and served.kind == "arrays":
            shape = served.images.thumbnails.shape[1:]
        self.watched.append(Watched(model, record, self._journal.files, usual_shape=shape))
        self._journal.seen.models.append(record)
        return self.watched[-1]

    def position(self, model: Any) -> int:
        return self.watched.index(self.of(model))

    def survey(self) -> None:
        """Find the models in the notebook's variables, and save those that have changed."""
        names: dict[int, list[str]] = {}
        for name, value in list(self._namespace.items()):
            if not name.startswith("_") and self.framework.is_model(value):
                names.setdefault(id(value), []).append(clip(name))
                self.of(value)
        for watched in self.watched:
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
            state = self.framework.outline(model), trained, watched.prints
            if state != watched.saved_as:
                self.framework.save(watched, with_weights=trained)
                watched.saved_as = state

    def _trace_weights(self, watched: Watched) -> None:
        kernels = self.framework.kernels(watched.model)
        earlier, prints = watched.prints, [fingerprint(kernel.values) for kernel in kernels]
        watched.prints = prints
        if not prints or prints == earlier:
            return
        weights, record = self.weights, watched.record
        record.fits = weights.fits_behind(prints) if weights.has_trained_head(prints) else []
        changed = earlier and len(earlier) == len(prints) and set(prints) - set(earlier)
        record.outside_weights = bool(weights.outside.intersection(prints)) or not all(
            map(weights.is_known, changed or [])
        )
        for kernel, mark in zip(kernels, prints, strict=True):
            # A frozen kernel that was assigned by hand stays foreign through any later fit.
            if changed and mark in changed and not kernel.trainable:
                weights.arrive(mark)
            if mark in weights.pretrained:
                watched.pretrained[kernel.layer] = weights.pretrained[mark]

    def drop_half_built(self, statement: Statement, spoiled: dict[str, Any]) -> None:
        """A model that a failed statement was still building is nobody's work."""
        for watched in list(self.watched):
            lost = {name for name, value in spoiled.items() if value is watched.model}
            # A whole model whose variable failed to be replaced is still one that they wrote.
            if lost - (statement.assigns - statement.changes) and not watched.record.fits:
                self._drop(watched)

    def after_statement(self) -> None:
        """A long cell may crash before its end, and what was compiled by then keeps its credit."""
        for watched in self.watched:
            if watched.saved_as is None:
                self.save(watched)

    def _drop(self, watched: Watched) -> None:
        seen, gone = self._journal.seen, self.watched.index(watched)
        del self.watched[gone], seen.models[gone]
        seen.roles = {name: at - (at > gone) for name, at in seen.roles.items() if at != gone}
        seen.evaluations = [use for use in seen.evaluations if use.model != gone]
        for use in seen.evaluations:
            use.model -= use.model > gone
        for path in self._journal.files.folder.glob(f"model-{watched.record.serial}[.-]*"):
            path.unlink()
