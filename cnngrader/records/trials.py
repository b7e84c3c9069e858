"""A trial, what it returned on the instructor's solution, and the messages about it."""

import hashlib
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, Field, JsonValue

from cnngrader.common.files import fingerprint
from cnngrader.records.evidence import FrameworkName, Name, Record, Text
from cnngrader.records.values import unpack

RNG, CASE = "rng", "case"  # the arguments of a trial that do not come from the notebook
# Past its bound on time, and up to this many times it, a busy machine could be the cause.
DOUBT = 3


class Trial(BaseModel):
    """All that the child which runs it is told. It holds no expected value."""

    source: str  # the function, and what it needs from its file
    function: str
    objects: dict[str, str]  # for each argument that comes from the notebook, its name there
    cases: list[dict[str, JsonValue]]  # its other arguments, with a seed in place of `rng`
    forbid: list[str] = []
    seconds: float | None = None  # of processor time, for one case
    most_seconds: float | None = None  # for all of them, if less than the notebook's limit
    is_plain: bool = False  # what it returns goes into the evidence, for a formula to judge
    vets_forbidden: bool = False  # refuse a name in `forbid` that could never be heard
    wrong_version: int | None = None  # of the solution's, to stand in for one of the objects
    noise: int = 0  # the seed of all randomness but `rng`

    @property
    def names(self) -> list[str]:
        return list(self.objects.values())

    def time_allowed(self, notebooks: float) -> float:
        return min(notebooks, self.most_seconds or notebooks)


class WrongVersion(Record):
    of: Name
    explanation: Text


class Recorded(BaseModel):
    """The header of a recording."""

    format: Literal[1] = 1
    is_public: bool
    seed: int
    # Fingerprints of what it was made from.
    trial: str
    solution: str
    generator: str
    framework: FrameworkName | None  # that the solution is written for
    changed: list[str]  # the inputs that the solution itself changes in place
    free: list[int] = []  # for each part, the cases that a constant would get right
    explanations: list[str]  # of the wrong versions


@dataclass(frozen=True)
class Recording:
    """What a trial returned in each case: on the solution, and then on each wrong version."""

    header: Recorded
    # Each is a `Value`, which older pydantic could not resolve where a criterion holds this.
    values: list[list[Any]] = field(compare=False, repr=False)
    digest: str

    @classmethod
    def read(cls, data: bytes) -> Self:
        header, values = unpack(data, Recorded)
        return cls(header, values, hashlib.sha256(data).hexdigest())  # type: ignore[arg-type]


@dataclass(frozen=True)
class Tolerance:
    rtol: float
    atol: float | None  # None scales it to the expected values


@dataclass(frozen=True)
class GradedTrial:
    """A trial with what it is judged by, which stays in the grader's process."""

    trial: Trial
    recording: Recording | None = None
    tolerance: Tolerance = Tolerance(0, 0)

    @cached_property
    def key(self) -> str:
        """Names it in the evidence, which serves only as long as all of this is the same."""
        if self.trial.is_plain:
            return fingerprint(self.trial.names[0], [case["given"] for case in self.trial.cases])
        recording = self.recording and self.recording.digest
        return fingerprint(self.trial.model_dump(), recording, vars(self.tolerance))


# Between the grader and the child

REQUEST = "trials.json"
WRONG_VERSIONS = "wrong-versions.json"  # the probe's list of them, beside the objects


class Request(BaseModel):
    kernel: Path  # the kernel's scratch folder
    seconds: float  # of processor time, for each trial
    trials: list[Trial]
    skip: int = 0  # the cases of the first trial that an earlier child dealt with


class WrongVersions(Record):
    versions: Annotated[list[WrongVersion], Field(max_length=100)]


def objects_file(folder: Path, names: list[str]) -> Path:
    return folder / f"objects-{fingerprint(names)}.pickle"


def case_file(trial: int, case: int) -> str:
    return f"case-{trial}-{case}.npz"
