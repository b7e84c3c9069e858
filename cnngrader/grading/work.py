"""A submission's evidence as a check reads it.

Asking for something that is not there raises `Missing` or `Ungraded` with the reason, so a check
only has to describe the case where all went well. In `cnngrader.check`, where nothing was watched,
`evidence` and all that builds on it raise `Ungraded`, which leaves the criterion open.
"""

import re
from dataclasses import dataclass, field, replace
from typing import Self

from cnngrader.common.phrases import some_of
from cnngrader.grading import blame
from cnngrader.grading.blame import Missing, Ungraded
from cnngrader.grading.fits import counted_fits, whole_training
from cnngrader.grading.frameworks import KerasWording, wording_for
from cnngrader.grading.tracebacks import error_id, is_quoted_in
from cnngrader.records.evidence import (
    Answer,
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
from cnngrader.records.rubric import FINAL_MODEL, Assignment

NEEDS_A_RUN = (
    "This cannot be judged from here: the grader has to read your saved notebook, watch your "
    "training, or measure your model on sealed images."
)
UNSEEN_TRAINING = "We did not see the training that gave your model its weights."


@dataclass(frozen=True)
class Work:
    assignment: Assignment
    raw_evidence: Evidence  # never raises, so a check that reads it must mind its gaps
    chosen: Model | None = None  # the model being judged
    role: str | None = None  # the variable that should have held it
    findings: list[Finding] = field(default_factory=list)
    undiagnosed: dict[str, str] = field(default_factory=dict)  # finding id: why we could not look

    @property
    def is_inline(self) -> bool:
        return self.raw_evidence.mode == "inline"

    @property
    def evidence(self) -> Evidence:
        self._require_a_run()
        return self.raw_evidence

    @property
    def wording(self) -> KerasWording:
        return wording_for(self.raw_evidence)

    def about(self, role: str) -> Self:
        """The same work, judging the model in that variable."""
        index = self.raw_evidence.roles.get(role)
        chosen = None if index is None else self.raw_evidence.models[index]
        return replace(self, role=role, chosen=chosen)

    def answer(self, variable: str) -> Answer:
        if variable not in self.raw_evidence.answers:
            raise self._undefined(variable)
        return self.raw_evidence.answers[variable]

    @property
    def model(self) -> Model:
        if self.chosen:
            return self.chosen
        if not self.assignment.has_model:
            message = "A check reads the model, but a rubric of questions alone looks for none."
            raise Ungraded("grader", message)
        if self.is_inline:  # one that was built inside a function is out of sight from there
            name = self.role or FINAL_MODEL
            message = f"We found no {self.wording.name} model to judge in `{name}`."
            raise Ungraded("quick", message, f"Build your model, and keep it in `{name}`.")
        if self.role:
            raise self._unfilled(self.role)
        raise self._blame(blame.what_prevented_building(self.evidence)) or Missing(
            "no model", f"Your notebook builds no {self.wording.name} model.", self.wording.build
        )

    @property
    def network(self) -> Network:
        examination = self.model.examination
        if examination.network is None:
            evidence, problem = self.raw_evidence, examination.problem
            open_ = Ungraded("review", problem or "Your model could not be examined.")
            same = (error for error in evidence.errors if is_quoted_in(error, problem or ""))
            open_.error = next((error_id(evidence, error) for error in same), None)
            raise open_
        if self.model.unwatched_training and len(examination.network.input_shape) < 3:
            raise Ungraded(
                "review", "Your model takes no images, so it may be one part of several."
            )
        return examination.network

    @property
    def compilation(self) -> Compilation:
        """The model's loss and optimizer."""
        model, wording = self.model, self.wording
        if model.compilation:
            return model.compilation
        if self.is_inline:
            message = "Your model has no loss. If your own loop has one, only the grader sees it."
            raise Ungraded("quick", message, wording.set_loss)
        self.require_watched_training()
        if model.compile_error is not None:
            raise self.blame_for(self.evidence.errors[model.compile_error])
        # A training loop that failed may have had a loss of its own.
        failed = blame.what_prevented_training(self.evidence, model)
        if any(wording.not_compiled in error.message for error in failed):
            failed = []
        raise self._blame(failed) or Missing("not compiled", wording.no_loss, wording.set_loss)

    @property
    def fit(self) -> Fit:
        """All of the model's training as one fit, with the feeds and settings of its main part."""
        self._require_whole_record()
        self.require_watched_training()
        if fit := whole_training(self.evidence, self.model):
            return fit
        if self.model.outside_weights:
            raise Ungraded("review", UNSEEN_TRAINING)
        raise self._blame(blame.what_prevented_training(self.evidence, self.model)) or Missing(
            "not trained", "Your model is never trained.", self.wording.train
        )

    @property
    def in_loop(self) -> bool:
        """Whether the student's own loop took most of the model's steps."""
        fit = self.raw_evidence.main_fit(self.chosen) if self.chosen else None
        return bool(fit and fit.is_loop)

    @property
    def trainer(self) -> str:
        """What trained the model, for use in a sentence."""
        return "your training loop" if self.in_loop else self.wording.fit

    @property
    def feed(self) -> Feed:
        """What the model mostly trained on."""
        if feed := self.evidence.feed(self.fit.training):
            return feed
        raise Ungraded("review", f"What {self.trainer} was given could not be watched.")

    @property
    def validation_feed(self) -> Feed:
        """What the model's main fit, or else another of its fits, was validated on."""
        fits = counted_fits(self.evidence, self.model)
        for fit in (self.fit, *fits):
            if feed := self.evidence.feed(fit.validation):
                return feed
        if loop := next((fit for fit in fits if fit.is_loop), None):
            # A loop can validate in ways that leave no record.
            message = f"We saw no validation images in {self.wording.locate(loop)}."
            raise Ungraded("review", f"{message} A person will look for them.")
        message = f"{self.wording.fit} is given no validation images."
        raise Missing("no validation", message, self.wording.validate)

    def content(self, feed: Feed) -> Content:
        if feed.content is None:
            raise Ungraded("review", f"What {self.trainer} was given could not be examined.")
        return feed.content

    @property
    def examination(self) -> Examination:
        """Where accuracy comes from. Its fields are None where nothing was measured."""
        self._require_a_run()
        return self.raw_examination

    @property
    def raw_examination(self) -> Examination:
        if self.raw_evidence.mode == "submitted-model":
            return self.raw_evidence.submitted or Examination()
        return self.chosen.examination if self.chosen else Examination()

    @property
    def graded_models(self) -> list[Model]:
        """A comparison's models, or the chosen one."""
        found = [*(self.about(role).chosen for role in self.assignment.roles), self.chosen]
        return list({id(model): model for model in found if model}.values())

    @property
    def graded_fits(self) -> list[tuple[Model, Fit]]:
        """Each fit that shaped a graded model. A side experiment is the student's own business."""
        evidence = self.evidence
        return [(model, fit) for model in self.graded_models for fit in evidence.fits_of(model)]

    def finding(self, id: str) -> Finding | None:
        self._require_whole_record()
        if id in self.undiagnosed:
            self._require_a_run()
            raise Ungraded("grader", f"The grader failed while looking for `{id}`.")
        return next((finding for finding in self.findings if finding.id == id), None)

    def blame_for(self, error: Error) -> Missing | Ungraded:
        return blame.from_error(self.raw_evidence, self.assignment, error)

    def require_watched_training(self) -> None:
        """Leave the criterion open unless every step that trained the model is on record."""
        self._require_a_run()
        if self.model.unwatched_training:
            raise Ungraded("review", UNSEEN_TRAINING)

    def _require_a_run(self) -> None:
        if self.is_inline:
            raise Ungraded("quick", NEEDS_A_RUN)

    def _require_whole_record(self) -> None:
        if fault := blame.probe_fault(self.raw_evidence.faults):
            raise Ungraded("grader", fault)

    def _unfilled(self, role: str) -> Missing | Ungraded:
        """Why a comparison has no model for one of its roles."""
        evidence = self.evidence
        if role not in evidence.wanted.names or any(role in e.spoiled for e in evidence.errors):
            return self._undefined(role)
        lost = [
            error for error in evidence.errors if error.would_train and not error.after_training
        ]
        if cause := self._blame(lost or blame.what_prevented_building(evidence)):
            return cause
        if any(model.unwatched_training for model in evidence.models):
            return Ungraded("review", UNSEEN_TRAINING)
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
        if name not in self.raw_evidence.wanted.names:
            return Ungraded(
                "grader",
                f"A check reads `{name}`, which no criterion asks for. The rubric must name it in "
                "a `variable` or `model` option.",
            )
        errors = [error for error in self.raw_evidence.errors if name in error.spoiled]
        return self._blame(errors[-1:]) or Missing(
            f"undefined {name}",
            f"Your notebook leaves no value in `{name}`.",
            f"Define `{name}` at the top level, with exactly that name.{self._miscased(name)}",
        )

    def _miscased(self, name: str) -> str:
        code = "\n".join(cell.source for cell in self.raw_evidence.cells if cell.kind == "code")
        typed = set(re.findall(rf"(?im)^(?:def )?({re.escape(name)})\s*[=(]", code)) - {name}
        return f" You wrote `{min(typed)}`, and capitals matter." if typed else ""

    def _blame(self, errors: list[Error]) -> Missing | Ungraded | None:
        """The accident that explains a gap, if any. One that is not the student's comes first."""
        evidence = self.raw_evidence
        if errors:
            return min(map(self.blame_for, errors), key=lambda cause: isinstance(cause, Missing))
        if fault := blame.probe_fault([*evidence.faults, *evidence.unsaved]):
            return Ungraded("grader", fault)
        return blame.from_halt(evidence, evidence.halt) if evidence.halt else None
