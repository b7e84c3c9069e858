"""Makes a criterion's trial, and finds what it returned on the solution, unless that is stale."""

import inspect
import tokenize
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from pydantic_core import to_jsonable_python

from cnngrader.authoring.excerpts import excerpt
from cnngrader.common.errors import UserError
from cnngrader.common.files import fingerprint, write_atomically
from cnngrader.common.places import RECORDINGS, solution_path
from cnngrader.grading.trials import formula_trial
from cnngrader.records.rubric import Assignment, Criterion, TrialOptions, notebook_arguments
from cnngrader.records.trials import CASE, RNG, GradedTrial, Recording, Tolerance, Trial
from cnngrader.submissions.files import Unreadable
from cnngrader.submissions.names import is_code
from cnngrader.submissions.reader import read_submission

PUBLIC_SEED = 0
MOST_SECONDS = 120  # a limit that is long enough for training must not go to an endless loop


def recording_path(folder: Path, row: Criterion, *, public: bool) -> Path:
    return folder / RECORDINGS / f"{row.id}.{'public' if public else 'secret'}.npz"


def holder(folders: list[Path], row: Criterion) -> Path | None:
    """The nearest folder that has a recording for the row."""
    paths = (recording_path(f, row, public=public) for f in folders for public in (False, True))
    return next((path.parents[1] for path in paths if path.is_file()), None)


def require_recordings(assignment: Assignment) -> None:
    for row in assignment.criteria:
        if row.unrecorded:
            raise UserError(row.unrecorded)


def copy_recordings(
    assignment: Assignment, rows: list[Criterion], target: Path, *, with_secret: bool
) -> None:
    for row in rows:
        if row.is_recorded and (folder := holder(assignment.folders, row)):
            for public in {True, not with_secret}:
                if (file := recording_path(folder, row, public=public)).is_file():
                    write_atomically(recording_path(target, row, public=public), file.read_bytes())


def file_of(function: Callable[..., Any]) -> Path:
    return Path(inspect.getfile(inspect.unwrap(function)))


def source_of(file: Path) -> str:
    with tokenize.open(file) as text:
        return text.read()


def trial_of(row: Criterion, seed: int) -> Trial:
    options, takes = row.options, inspect.signature(row.check).parameters
    own = to_jsonable_python(
        {n: v for n, v in options.items() if n not in TrialOptions.model_fields}
    )

    def arguments(case: int) -> dict[str, Any]:
        usual = {RNG: [seed, case], CASE: case}
        return {**own, **{name: value for name, value in usual.items() if name in takes}}

    return Trial(
        source=excerpt(source_of(file_of(row.check)), [row.check.__name__]),
        function=row.check.__name__,
        objects={name: name for name in notebook_arguments(row.check)},
        cases=[
            arguments(case) for case in range(options["cases"] if {RNG, CASE} & {*takes} else 1)
        ],
        forbid=options["forbid"],
        seconds=options["seconds"],
        most_seconds=None if options["seconds"] else MOST_SECONDS,
    )


def tolerance_of(row: Criterion) -> Tolerance:
    return Tolerance(row.options["rtol"], row.options["atol"])


def trial_fingerprint(trial: Trial) -> str:
    return fingerprint(trial.source, trial.function, trial.cases)


def solution_fingerprint(solution: Path) -> str:
    """Of its code and its helper modules. Prose and outputs may change."""
    try:
        read = read_submission(solution, neighbours=True)
    except Unreadable:
        return ""
    helpers = [text.decode(errors="replace") for name, text in read.files.items() if is_code(name)]
    code = [*(cell.source for cell in read.cells if cell.kind == "code"), *helpers]
    return fingerprint([text.splitlines() for text in code if text.strip()])


@cache
def generator_fingerprint() -> str:
    """NumPy does not promise that a seed gives the same numbers in its next version."""
    rng = np.random.default_rng([PUBLIC_SEED, 0])
    draws: list[Any] = [
        rng.normal(size=5),
        rng.random(5),
        rng.uniform(size=5),
        rng.integers(9, size=5),
    ]
    draws += [rng.choice(9, 5), rng.choice(9, 5, replace=False), rng.permutation(9)]
    draws += [rng.standard_normal(5, "float32"), rng.binomial(9, 0.5, 5), rng.poisson(3, 5)]
    return fingerprint(np.concatenate(draws).round(5).tolist())


def with_trials(rows: list[Criterion], folders: list[Path], *, public: bool) -> list[Criterion]:
    solutions = cache(solution_fingerprint)

    def details(row: Criterion) -> dict[str, Any]:
        if cases := vars(row.check).get("cases"):
            return {"trial": formula_trial(row.options["function"], cases())}
        if not row.is_recorded:
            return {}
        try:
            graded, nearer = _recorded(row, folders, public=public)
            assert graded.recording
            paths = (solution_path(folder, row.notebook) for folder in nearer)
            solution = next(filter(Path.is_file, paths), None)
            if solution and solutions(solution) != graded.recording.header.solution:
                raise _Stale("was recorded before the solution's code changed")
        except _Stale as why:
            advice = "The instructor must run `cnngrader validate`."
            return {"unrecorded": f"The trial `{row.check.__name__}` {why}. {advice}"}
        return {"trial": graded}

    return [row.model_copy(update=details(row)) for row in rows]


class _Stale(Exception):
    pass


def _recorded(
    row: Criterion, folders: list[Path], *, public: bool
) -> tuple[GradedTrial, list[Path]]:
    """Also the folders whose solution it should have been recorded from. A handout has none."""
    if not (folder := holder(folders, row)):
        raise _Stale("has not been recorded from the solution")
    public = public or not recording_path(folder, row, public=False).is_file()
    try:
        recording = Recording.read(recording_path(folder, row, public=public).read_bytes())
    except (OSError, ValueError):
        raise _Stale("has a recording that cannot be read") from None
    trial = trial_of(row, recording.header.seed)
    if trial_fingerprint(trial) != recording.header.trial:
        raise _Stale("has changed since it was recorded")
    if generator_fingerprint() != recording.header.generator:
        raise _Stale("was recorded with a version of NumPy that draws other random numbers")
    nearer = [] if public else folders[: folders.index(folder) + 1]
    return GradedTrial(trial, recording, tolerance_of(row)), nearer
