"""A submission's evidence as a check reads it.

Asking for something that is not there raises `Missing` or `Ungraded` with the reason, so a check
only has to describe the case where all went well.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Self

from cnngrader.common.phrases import some_of
from cnngrader.grading.blame import (
    Missing,
    Ungraded,
    from_error,
    from_halt,
    probe_fault,
    what_prevented_building,
    what_prevented_training,
)
from cnngrader.records.evidence import (
    Answer,
    Augmentation,
    Call,
    Compilation,
    Content,
    Error,
    Evidence,
    Examination,
    Feed,
    Fit,
    Model,
    Network,
)
from cnngrader.records.result import Finding
from cnngrader.records.rubric import Assignment, Criterion

COLLECTED = "The rubric must name it in a `variable` or `model` option."
NOT_WATCHED = "A check reads the model, but every criterion is a question, so none was looked for."


@dataclass(frozen=True)
class Work:
    assignment: Assignment
    evidence: Evidence
    chosen: Model | None = None  # the model being judged
    role: str | None = None  # the variable that should have held it
    findings: list[Finding] = field(default_factory=list)
    undiagnosed: dict[str, str] = field(default_factory=dict)  # why we failed to look for these

    def about(self, role: str) -> Self:
        """The same work, judging the model in that variable."""
        index = self.evidence.roles.get(role)
        chosen = None if index is None else self.evidence.models[index]
        return replace(self, role=role, chosen=chosen)

    def answer(self, variable: str) -> Answer:
        if variable not in self.evidence.answers:
            raise self._undefined(variable)
        return self.evidence.answers[variable]

    def calls(self, function: str) -> list[Call]:
        if function not in self.evidence.calls:
            raise self._undefined(function)
        if not self.evidence.calls[function]:
            raise Ungraded("review", f"`{function}` could not be taken out of the notebook to try.")
        return self.evidence.calls[function]

    @property
    def model(self) -> Model:
        if self.chosen:
            return self.chosen
        if self.role:
            raise self._unfilled(self.role)
        if not self.assignment.has_model:
            raise Ungraded("grader", NOT_WATCHED)
        raise self._blame(what_prevented_building(self.evidence)) or Missing(
            "no model",
            "Your notebook builds no Keras model.",
            "Build one with `keras.Sequential` or `keras.Model`, and make sure that code is run.",
        )

    @property
    def network(self) -> Network:
        examination = self.model.examination
        if examination.network is None:
            raise Ungraded("review", examination.problem or "Your model could not be examined.")
        return examination.network

    @property
    def compilation(self) -> Compilation:
        if self.model.compilation:
            return self.model.compilation
        if self.model.compile_error is not None:
            error = self.evidence.errors[self.model.compile_error]
            raise from_error(self.evidence, self.assignment, error)
        raise self._blame([]) or Missing(
            "not compiled",
            "Your model is never compiled.",
            "Call `compile` with an optimizer, a loss and `metrics=['accuracy']`.",
        )

    @property
    def fit(self) -> Fit:
        """The model's main fit."""
        self._require_whole_record()
        if fit := self.evidence.main_fit(self.model):
            return fit
        if self.model.outside_weights or self.model.unwatched_training:
            raise Ungraded(
                "review", "We did not see the training that gave your model its weights."
            )
        raise self._blame(what_prevented_training(self.evidence, self.model)) or Missing(
            "not trained", "Your model is never trained.", "Call `fit` on the training images."
        )

    @property
    def feed(self) -> Feed:
        """What the main fit was given to train on."""
        if self.fit.training is None:
            raise Ungraded("review", "What `fit` was given could not be watched.")
        return self.evidence.feeds[self.fit.training]

    @property
    def examination(self) -> Examination:
        """Where accuracy comes from. Empty, rather than raising, when there is none."""
        if self.evidence.mode == "submitted-model":
            return self.evidence.submitted or Examination()
        return self.chosen.examination if self.chosen else Examination()

    @property
    def graded_models(self) -> list[Model]:
        """A comparison's models, or the chosen one."""
        found = [*(self.about(role).chosen for role in self.assignment.roles), self.chosen]
        return list({id(model): model for model in found if model}.values())

    def augmentations(self, model: Model) -> list[Augmentation]:
        """What the model's own layers, and the feed of its main fit, were seen to do."""
        network, fit = model.examination.network, self.evidence.main_fit(model)
        feed = self.evidence.feeds[fit.training] if fit and fit.training is not None else None
        return [effect for part in (feed, network) if part and (effect := part.augmentation)]

    def is_augmented(self, model: Model) -> bool:
        network, fit = model.examination.network, self.evidence.main_fit(model)
        content = self.evidence.content(fit.training) if fit else None
        if self.augmentations(model) or (content and content.altered):
            return True
        return bool(network and network.having("augmentation"))

    def finding(self, id: str) -> Finding | None:
        self._require_whole_record()
        if id in self.undiagnosed:
            raise Ungraded("grader", f"The grader failed while looking for `{id}`.")
        return next((finding for finding in self.findings if finding.id == id), None)

    def lacks(self, row: Criterion) -> str | None:
        """What a row asks for that the evidence, collected for an earlier rubric, does not hold."""
        names = [*row.roles, *map(row.options.get, ("variable", "function"))]
        return next(
            (name for name in names if name and name not in self.evidence.wanted.names), None
        )

    def _require_whole_record(self) -> None:
        if fault := probe_fault(self.evidence):
            raise Ungraded("grader", fault)

    def _unfilled(self, role: str) -> Missing | Ungraded:
        """Why a comparison has no model for one of its roles."""
        evidence = self.evidence
        if role not in evidence.wanted.names or any(role in e.spoiled for e in evidence.errors):
            return self._undefined(role)
        lost = [
            error for error in evidence.errors if error.would_train and not error.after_training
        ]
        if cause := self._blame(lost or what_prevented_building(evidence)):
            return cause
        taken = [evidence.models[at].fits for at in evidence.roles.values()]
        spare = [model.label for model in evidence.models if model.fits and model.fits not in taken]
        if spare:
            return Missing(
                f"undefined {role}",
                f"We cannot tell whether any of {some_of(spare)} is meant as `{role}`.",
                f"Put the model for that part of the comparison in `{role}`.{self._miscased(role)}",
            )
        return Missing(
            f"undefined {role}",
            f"The comparison needs `{role}`, and your notebook trains no model for that part.",
            f"Build and train one more model, and keep it in `{role}`.",
        )

    def _undefined(self, name: str) -> Missing | Ungraded:
        if name not in self.evidence.wanted.names:
            return Ungraded(
                "grader", f"A check reads `{name}`, which no criterion asks for. {COLLECTED}"
            )
        errors = [error for error in self.evidence.errors if name in error.spoiled]
        return self._blame(errors[-1:]) or Missing(
            f"undefined {name}",
            f"Your notebook leaves no value in `{name}`.",
            f"Define `{name}` at the top level, with exactly that name.{self._miscased(name)}",
        )

    def _miscased(self, name: str) -> str:
        cells = [] if self.evidence.mode == "inline" else self.evidence.cells  # it has no text
        code = "\n".join(cell.source for cell in cells if cell.kind == "code")
        typed = set(re.findall(rf"(?im)^(?:def )?({re.escape(name)})\s*[=(]", code)) - {name}
        return f" You wrote `{min(typed)}`, and capitals matter." if typed else ""

    def _blame(self, errors: list[Error]) -> Missing | Ungraded | None:
        # Of several suspects, one that is not the student's fault comes first.
        if suspects := [from_error(self.evidence, self.assignment, each) for each in errors]:
            return min(suspects, key=lambda cause: isinstance(cause, Missing))
        if faults := [*self.evidence.faults, *self.evidence.unsaved]:
            return Ungraded("grader", f"The grader failed while watching this run: `{faults[0]}`.")
        return from_halt(self.evidence.halt, self.evidence) if self.evidence.halt else None


def graded_fits(work: Work) -> Iterator[tuple[Model, Fit]]:
    """The fits that shaped the graded models. A side experiment is the student's own business."""
    for model in work.graded_models:
        for fit in work.evidence.fits_of(model):
            yield model, fit


def at(fit: Fit) -> str:
    return f"the `fit` in code cell {fit.cell}"


def content_of(feed: Feed) -> Content:
    if feed.content is None:
        raise Ungraded("review", "What `fit` was given could not be examined.")
    return feed.content


def validation_feed(work: Work) -> Feed:
    """What the model's main fit, or else another of its fits, was validated on."""
    for fit in (work.fit, *work.evidence.fits_of(work.model)):
        if fit.validation is not None:
            return work.evidence.feeds[fit.validation]
    raise Missing(
        "no validation",
        "`fit` is given no validation images.",
        "Keep some images out of training, and pass them as `validation_data`.",
    )
