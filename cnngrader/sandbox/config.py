"""Everything that a run depends on besides the submission."""

from collections.abc import Callable
from dataclasses import dataclass, field

from cnngrader.common.errors import UserError
from cnngrader.datasets import store, weights
from cnngrader.datasets.download import Unavailable
from cnngrader.datasets.store import Dataset
from cnngrader.records.evidence import BaseInput, FrameworkName, Mode
from cnngrader.records.limits import Limits
from cnngrader.records.messages import Weights
from cnngrader.records.rubric import Assignment


@dataclass(frozen=True)
class RunConfig:
    assignment: Assignment
    mode: Mode
    limits: Limits
    confine: bool
    dataset: Dataset | None = None
    weights: dict[str, Weights] = field(default_factory=dict)  # by the file name that is asked for
    bases: dict[str, BaseInput] = field(default_factory=dict)
    framework: FrameworkName = "keras"  # of the submission in hand

    @property
    def trains_fully(self) -> bool:
        return self.mode == "full" and not (self.dataset and self.dataset.stand_in)


def prepare(
    assignment: Assignment,
    mode: Mode,
    *,
    confine: bool,
    time_limit: float | None = None,
    announce_stand_in: Callable[[str], None] | None = None,
) -> RunConfig:
    """Fetch what the assignment needs.

    Where the data set cannot be had, generated images stand in for it if `announce_stand_in` is
    given; otherwise that is an error.
    """
    if time_limit is not None and not 0 < time_limit < 10**13:
        raise UserError("The time limit must be a number of seconds above zero.")
    limits = assignment.limits.model_copy(
        update={"seconds": time_limit or assignment.limits.seconds}
    )
    require_fitting_mode(assignment, mode)
    dataset = _dataset(assignment.dataset, announce_stand_in) if assignment.dataset else None
    if mode == "submitted-model" and not (dataset and dataset.official_test_split):
        raise UserError(
            f"{assignment.name} cannot be graded on a submitted model: that needs a data set with "
            "an official test split, or students would have trained on the sealed images."
        )
    allowed = _weights(assignment.weights, announce_stand_in)
    bases = {
        name: BaseInput.model_validate(weights.base(name), from_attributes=True)
        for name in assignment.weights
    }
    return RunConfig(assignment, mode, limits, confine, dataset, allowed, bases)


def require_fitting_mode(assignment: Assignment, mode: Mode) -> None:
    if mode == "submitted-model" and (
        assignment.roles or assignment.rows_using("reported_accuracy")
    ):
        raise UserError(
            f"{assignment.name} compares models or checks reported scores, so one saved model "
            "cannot grade it."
        )


def _weights(names: list[str], announce: Callable[[str], None] | None) -> dict[str, Weights]:
    """Weights that cannot be had leave ungraded only the submissions that ask for them."""
    for name in names:
        try:
            weights.fetch(name)
        except Unavailable as error:
            if announce:
                announce(f"{error} Until then, a model that needs those weights is not graded.")
    return {
        file: Weights(name=name, path=path)
        for name in names
        for file, path in weights.find(name).items()
    }


def _dataset(name: str, announce_stand_in: Callable[[str], None] | None) -> Dataset:
    try:
        return store.fetch(name)
    except Unavailable as error:
        if announce_stand_in is None:
            raise
        dataset = store.stand_in(name)
        announce_stand_in(f"{error} Until then, this is a quick check on generated images.")
        return dataset
