"""An assignment, as its `assignment.toml` describes it."""

import inspect
import re
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, InstanceOf

from cnngrader.common.errors import UserError
from cnngrader.common.places import SHIPPED, starter_name
from cnngrader.records.evidence import FrameworkName, Wanted
from cnngrader.records.limits import Limits
from cnngrader.records.tasks import OwnMetric, own_key
from cnngrader.records.trials import CASE, RNG, GradedTrial

FINAL_MODEL = "final_model"
OWN_CHECKS = "checks"  # the module name that an assignment's checks.py runs under
# Nothing that a shell, or IPython's `%pip`, would expand between double quotes.
_ADDRESS = r"((git\+)?(https|ssh|file)://|\.{0,2}/)[\w.~:/?#@&=+,%-]+"
_WHEEL = r"[\w.+/-]+\.whl"


def pip_source(source: str) -> str:
    """A bare name is refused: pip would fetch whatever a stranger has published under it."""
    if not re.fullmatch(f"{_ADDRESS}|{_WHEEL}", source):
        raise ValueError(
            "must be a git+https:// or https:// address, or the path of a wheel, without spaces; "
            "never a package name"
        )
    return source


def _not_total(id: str) -> str:
    if id.lower() == "total":
        raise ValueError("must not be `total`, which manual scores use for the whole grade")
    return id


class Table(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class TrialOptions(Table):
    cases: int = Field(default=10, ge=1, le=200)
    rtol: float = Field(default=1e-4, ge=0, lt=1)
    atol: float | None = Field(default=None, ge=0)
    partial: bool = True
    forbid: list[Annotated[str, Field(pattern=r"^[A-Za-z_]\w*(\.[A-Za-z_]\w*)*$")]] = Field(
        default=[], max_length=20
    )
    seconds: float | None = Field(default=None, ge=0.01)


def notebook_arguments(trial: Callable[..., Any]) -> list[str]:
    """Those of a trial's arguments that are the notebook's objects."""
    return [
        name
        for name, each in inspect.signature(trial).parameters.items()
        if each.kind is each.POSITIONAL_OR_KEYWORD and each.default is each.empty
        if name not in (RNG, CASE)
    ]


class Criterion(Table):
    id: Annotated[str, AfterValidator(_not_total)] = Field(pattern=r"^[A-Za-z0-9][\w-]*$")
    title: str = Field(min_length=1)
    points: float = Field(ge=0)
    check: Callable[..., Any]  # takes a `Work` and the options, and returns a `Verdict`; or a trial
    options: dict[str, Any]  # the rest of the row: the check's keyword arguments
    model: str | None = None  # the variable that holds the model to judge, in a comparison
    notebook: str | None = Field(default=None, pattern=r"^[A-Za-z0-9][\w-]*$")  # of several
    requires: list[str] = []  # earlier criteria that must not have failed
    hidden: bool = False
    withhold_expected: bool = False
    hand_out: bool = False  # the code of the assignment's own check; that of a trial always is
    # The loader fills these in.
    trial: InstanceOf[GradedTrial] | None = None
    unrecorded: str = ""  # why a trial has nothing to be compared with
    metric: OwnMetric | None = None  # the function in checks.py that a `metric` row names

    @property
    def is_recorded(self) -> bool:
        """Its check is a trial in checks.py, which is compared with the solution."""
        return "is_trial" in vars(self.check)

    @property
    def is_secret(self) -> bool:
        return self.hidden or self.withhold_expected

    @property
    def is_own(self) -> bool:
        """Its check is the assignment's, not a built-in one."""
        return self.check.__module__ == OWN_CHECKS

    @property
    def is_metric(self) -> bool:
        return self.check.__name__ == "metric" and not self.is_own

    @property
    def own_function(self) -> Callable[..., Any] | None:
        """What it uses of checks.py."""
        return self.check if self.is_own else self.metric

    @property
    def is_architecture_rule(self) -> bool:
        return bool(vars(self.check).get("architecture_rule"))

    @property
    def suits_any_model(self) -> bool:
        """Whether it asks the same of every model in a comparison, whichever one it names."""
        test = vars(self.check).get("suits_any_model")
        return bool(test and test(self.options))

    @property
    def answer(self) -> str | None:
        """The variable, function or heading that holds the answer, where the row is a question."""
        if self.is_recorded:
            return notebook_arguments(self.check)[-1]
        return next(filter(None, map(self.options.get, ("variable", "function", "heading"))), None)

    @property
    def roles(self) -> list[str]:
        """The variables that hold the models which it judges."""
        return [name for name in (self.options.get("baseline"), self.model) if name]


class AugmentationBounds(Table):
    """Past these, a changed image is no longer believable for the assignment's data."""

    rotation: float = 45
    shift: float = 0.3
    zoom: float = 0.4
    lighting: float = 0.7
    horizontal_flip: bool = True
    vertical_flip: bool = False
    exempt: list[str] = []  # models that are meant to overdo it
    is_the_subject: bool = False  # so a plain and an augmented model make a comparison


class LatePolicy(Table):
    """What late work loses, in percent of the points possible."""

    percent: float = Field(default=0, ge=0, le=100)  # once, however late
    percent_per_day: float = Field(default=0, ge=0, le=100)  # for each day begun
    max_percent: float = Field(default=100, ge=0, le=100)


class Assignment(Table):
    format: Literal[1] = 1
    name: str = Field(pattern=r"^[^/\\\x00-\x1f]+$")  # it names files
    folders: list[Path]  # its own, then those of the assignments it extends
    title: str = Field(min_length=1)
    summary: str = ""
    frameworks: list[FrameworkName] = Field(default=["keras"], min_length=1)  # those allowed
    dataset: str | None = None
    gpu: bool = False
    install_from: Annotated[str, AfterValidator(pip_source)] | None = None  # where pip gets us
    seed: int = Field(default=0, ge=0, lt=2**31)
    packages: list[str] = []  # allowed imports beyond the usual ones
    weights: list[str] = []  # allowed pretrained weights
    limits: Limits = Limits()
    augmentation: AugmentationBounds = AugmentationBounds()
    late: LatePolicy = LatePolicy()
    criteria: list[Criterion] = Field(min_length=1)
    part: str | None = None  # the notebook that it has been narrowed to; see `parts`

    @property
    def notebooks(self) -> list[str]:
        """Those that a submission must have, if the criteria name any."""
        names = dict.fromkeys(row.notebook for row in self.criteria if row.notebook)
        return [] if self.part else list(names)

    @property
    def parts(self) -> list[Self]:
        """An assignment of one notebook, for each that this one expects."""
        return [self.only(name) for name in self.notebooks] or [self]

    def only(self, notebook: str | None) -> Self:
        if notebook is None:
            return self
        rows = [row for row in self.criteria if row.notebook == notebook]
        return self.model_copy(update={"criteria": rows, "part": notebook})

    @property
    def max_score(self) -> float:
        return sum(criterion.points for criterion in self.criteria)

    @property
    def has_model(self) -> bool:
        """False when the rubric only asks questions, so that no framework need be imported."""
        judged = (row for row in self.criteria if row.check.__name__ != "instructor_only")
        return bool(self.dataset) or not all(row.answer for row in judged)

    @property
    def roles(self) -> list[str]:
        """The variables that a comparison's models must be in."""
        return list(dict.fromkeys(role for row in self.criteria for role in row.roles))

    @property
    def wanted(self) -> Wanted:
        rows = self.criteria
        return Wanted(
            variables=sorted(
                {row.options["variable"] for row in rows if "variable" in row.options}
            ),
            models=sorted({FINAL_MODEL, *self.roles}),
            metrics=sorted({own_key(row.metric) for row in rows if row.metric}),
            trials={row.trial.key: row.trial.trial.names for row in rows if row.trial},
        )

    @property
    def is_shipped(self) -> bool:
        return self.folders[0].parent == SHIPPED

    def installed_from(self, source: str | None) -> Self:
        """With the `--install-from` option applied, if it was given."""
        try:
            return (
                self
                if source is None
                else self.model_copy(update={"install_from": pip_source(source)})
            )
        except ValueError as error:
            raise UserError(f"--install-from {error}.") from None

    def file(self, name: str) -> Path | None:
        """The assignment's own file of that name, or the one it inherits."""
        return next((path for folder in self.folders if (path := folder / name).is_file()), None)

    @property
    def file_name(self) -> str:
        """What students' notebook is called."""
        return f"{self.part or self.name}.ipynb"

    @property
    def starter(self) -> Path | None:
        return self.file(starter_name(self.part))

    def rows_using(self, check: str) -> list[Criterion]:
        return [row for row in self.criteria if row.check.__name__ == check]

    def shown_option(self, check: str, name: str) -> Any:
        """An option of a check, such as the accuracy target, unless students may not see it."""
        rows = (row for row in self.rows_using(check) if not row.is_secret)
        return next((row.options.get(name) for row in rows), None)
