"""Records what trials return on the solution, and says where one could not grade fairly."""

import secrets
from collections.abc import Iterator
from contextlib import closing, suppress
from dataclasses import replace
from importlib.util import find_spec
from itertools import islice
from pathlib import Path

import numpy as np

from cnngrader.authoring import recordings
from cnngrader.common.files import write_atomically
from cnngrader.common.phrases import counted, some_of
from cnngrader.common.places import RECORDINGS
from cnngrader.common.remarks import Remark
from cnngrader.grading.blame import TORCH_PACKAGES, USUAL_PACKAGES
from cnngrader.records.messages import KernelFiles
from cnngrader.records.rubric import Criterion
from cnngrader.records.trials import (
    DOUBT,
    WRONG_VERSIONS,
    GradedTrial,
    Recorded,
    Recording,
    Trial,
    WrongVersion,
    WrongVersions,
)
from cnngrader.records.values import Opaque, Value, leaves, pack
from cnngrader.sandbox.causes import changer
from cnngrader.sandbox.comparing import Comparison, close, mismatch
from cnngrader.sandbox.config import RunConfig
from cnngrader.sandbox.runner import Sandbox
from cnngrader.sandbox.running import run
from cnngrader.sandbox.trials import Outcome, TrialRunner
from cnngrader.submissions.frameworks import framework_of
from cnngrader.submissions.reader import Submission

LARGE_BYTES = 20 * 10**6
FORBIDDEN_ELSEWHERE = {*USUAL_PACKAGES, *TORCH_PACKAGES, "jax", "numba"}  # even if not installed


class _Refused(Exception):
    """What is wrong with a trial, and what to do about it."""


def record(
    path: Path, solution: Submission, config: RunConfig, sandbox: Sandbox
) -> Iterator[Remark]:
    """Write a public and a secret recording for each trial that is fit to grade with."""
    assignment = config.assignment
    # The probe takes out of the notebook only what the rubric's trials want.
    rows = [
        row.model_copy(update={"trial": GradedTrial(recordings.trial_of(row, 0))})
        for row in assignment.criteria
        if row.is_recorded
    ]
    others = [row for row in assignment.criteria if not row.is_recorded]
    assignment = assignment.model_copy(update={"criteria": [*others, *rows]})
    config = replace(config, assignment=assignment, mode="quick")
    with sandbox.scratch() as scratch:
        seen = run(solution, config, sandbox, scratch, None, None, fatal=[], old_layout=False).seen
        recorder = _Recorder(path, solution, config, TrialRunner(config, sandbox, scratch, None))
        with suppress(FileNotFoundError):
            listed = (KernelFiles(scratch).folder / WRONG_VERSIONS).read_bytes()
            recorder.wrong = WrongVersions.model_validate_json(listed).versions
        for error in seen.errors[:1]:
            recorder.failure = f" Code cell {error.cell} fails: {error.kind}: {error.message[:200]}"
        try:
            yield from recorder.record(rows, set(seen.answers))
        except _Refused as why:
            yield Remark("problem", f"criteria.{recorder.row}", *why.args)
            return
    for number, version in enumerate(recorder.wrong):
        if number not in recorder.told_apart:
            text = f"No trial tells this wrong version of `{version.of}` from the solution: "
            fix = f"It must run in a trial that takes `{version.of}`, on cases where it matters."
            yield Remark("warning", "solution", text + version.explanation, fix)


class _Recorder:
    def __init__(
        self, path: Path, solution: Submission, config: RunConfig, runner: TrialRunner
    ) -> None:
        self._folder, self._runner = config.assignment.folders[0], runner
        self._solution = recordings.solution_fingerprint(path)
        self._framework = framework_of(solution, config.assignment.frameworks)
        self.wrong: list[WrongVersion] = []
        self.told_apart: set[int] = set()
        self.row = ""  # the id of the one in hand
        self.failure = ""  # the solution's first error

    def record(self, rows: list[Criterion], defined: set[str]) -> Iterator[Remark]:
        for row in rows:
            self._require_runnable(row, defined)
        seeds = {row.id: [recordings.PUBLIC_SEED, self._secret_seed(row)] for row in rows}
        # All in one child, which starts a framework only once.
        trials = [
            each for row in rows for seed in seeds[row.id] for each in self._variants(row, seed)
        ]
        with closing(self._runner.outcomes(trials)) as outcomes:
            for row in rows:
                self.row = row.id
                made = [self._recording(row, seed, outcomes) for seed in seeds[row.id]]
                yield from self._keep(row, dict(zip((True, False), made, strict=True)))

    def _require_runnable(self, row: Criterion, defined: set[str]) -> None:
        self.row = row.id
        if not self._runner.can_run(trial := recordings.trial_of(row, 0)):
            name = next((name for name in trial.names if name not in defined), trial.names[0])
            fix = "A trial's arguments are the notebook's objects, `rng` and `case`."
            raise _Refused(f"The solution does not define `{name}`.{self.failure}", fix)
        for package in {name.partition(".")[0] for name in trial.forbid} - FORBIDDEN_ELSEWHERE:
            if not find_spec(package):
                fix = "Begin each name with its package's own, as in `numpy.convolve`."
                raise _Refused(f"It forbids something in `{package}`, which is no package.", fix)

    def _variants(self, row: Criterion, seed: int) -> list[Trial]:
        """As students will meet it, then with other randomness, then with each wrong version."""
        trial = recordings.trial_of(row, seed)
        lax = trial.model_copy(update={"forbid": [], "seconds": None})
        wrong = [at for at, version in enumerate(self.wrong) if version.of in trial.names]
        return [
            trial.model_copy(update={"vets_forbidden": True}),
            lax.model_copy(update={"noise": 1}),
            *(lax.model_copy(update={"wrong_version": at}) for at in wrong),
        ]

    def _keep(
        self, row: Criterion, made: dict[bool, tuple[bytes, list[Outcome]]]
    ) -> Iterator[Remark]:
        for public, (data, _) in made.items():
            file = recordings.recording_path(self._folder, row, public=public)
            if not file.is_file() or file.read_bytes() != data:
                write_atomically(file, data)
        size = sum(len(data) for data, _ in made.values())
        outcomes = [outcome for _, outcomes in made.values() for outcome in outcomes]
        text = f"Recorded {counted(len(outcomes) // 2, 'secret case')}, and as many public ones."
        if row.options["seconds"]:
            text += f" The slowest takes {_slowest(outcomes):.2g} seconds."
        yield Remark("ok", f"criteria.{row.id}", text)
        for text, fix in _weaknesses(row, [value for _, value in outcomes], size):
            yield Remark("warning", f"criteria.{row.id}", text, fix)

    def _secret_seed(self, row: Criterion) -> int:
        """Drawn once, so that recording again gives the class the same cases."""
        with suppress(OSError, ValueError):
            stored = recordings.recording_path(self._folder, row, public=False).read_bytes()
            return Recording.read(stored).header.seed
        return secrets.randbits(62) + 1

    def _recording(
        self, row: Criterion, seed: int, outcomes: Iterator[Outcome]
    ) -> tuple[bytes, list[Outcome]]:
        variants, tolerance = self._variants(row, seed), recordings.tolerance_of(row)
        trial = variants[0]
        right, again, *others = (list(islice(outcomes, len(trial.cases))) for _ in variants)
        _require_sound(trial, right)
        values = [[value for _, value in right]]

        def differs(outcomes: list[Outcome]) -> list[Value]:
            pairs = zip(outcomes, values[0], strict=True)
            return [found for (_, found), value in pairs if mismatch(found, value, tolerance)]

        if differs(again):
            raise _Refused(
                "The solution's result depends on random numbers that do not come from `rng`, so "
                "a right answer could be marked wrong.",
                "Run a layer with `cnngrader.forward(layer, x, rng)`, which sets its weights, and "
                "pass `rng` to a function that needs randomness.",
            )
        explanations = []
        for variant, mistaken in zip(variants[2:], others, strict=True):
            assert variant.wrong_version is not None
            if any(value is not None for value in differs(mistaken)):
                self.told_apart.add(variant.wrong_version)
                explanations.append(self.wrong[variant.wrong_version].explanation)
                values.append([value for _, value in mistaken])
        header = Recorded(
            is_public=seed == recordings.PUBLIC_SEED,
            seed=seed,
            trial=recordings.trial_fingerprint(trial),
            solution=self._solution,
            generator=recordings.generator_fingerprint(),
            framework=self._framework,
            changed=sorted({changer(change) for case, _ in right for change in case.changed}),
            explanations=explanations,
        )
        header.free = Comparison(Recording(header, values, ""), tolerance).free()
        return pack(header, [*values]), right


def _slowest(outcomes: list[Outcome]) -> float:
    return max(case.seconds or 0 for case, _ in outcomes)


def _require_sound(trial: Trial, outcomes: list[Outcome]) -> None:
    if trial.seconds and DOUBT * (slowest := _slowest(outcomes)) > trial.seconds:
        raise _Refused(
            f"The solution takes at least {slowest:.2g} seconds for a case, which leaves a slower "
            "machine too little room.",
            f"Set `seconds` to {DOUBT} times that or more, or make the cases smaller.",
        )
    for number, (case, value) in enumerate(outcomes):
        where = f"In case {number} on the solution,"
        if case.doubt or case.raised:
            failure = case.doubt or f"it fails with `{case.raised}` {case.place}".strip()
            raise _Refused(f"{where} {failure}.")
        if case.forbidden:
            raise _Refused(
                f"{where} {some_of(case.forbidden)} is called, which the trial forbids.",
                "Calls by the trial itself, and from inside libraries, count too.",
            )
        if all(leaf is None for leaf in leaves(value)):
            raise _Refused(f"{where} it returns nothing.", "Return the values to compare.")
        for leaf in leaves(value):
            if isinstance(leaf, Opaque):
                raise _Refused(
                    f"{where} it returns {leaf.description}, which cannot be compared.",
                    "Return numbers, arrays, tensors or text, or tuples and dictionaries of them.",
                )
            if isinstance(leaf, np.ndarray) and np.isnan(leaf).any():
                raise _Refused(f"{where} it returns NaN, which no answer would equal.")


def _weaknesses(row: Criterion, values: list[Value], size: int) -> Iterator[tuple[str, str]]:
    tolerance = recordings.tolerance_of(row)
    arrays = [leaf for leaf in leaves(values) if isinstance(leaf, np.ndarray)]
    if arrays and all(close(np.zeros_like(each), each, tolerance).all() for each in arrays):
        yield "Zeros would pass.", "Return larger values, or set a smaller `atol`."
    elif not any(mismatch(value, values[0], tolerance) for value in values):
        fix = "Draw its inputs from `rng`."
        yield "Every case gives the same result, which students can read in the handout.", fix
    if size > LARGE_BYTES:
        text = f"Its recordings in {RECORDINGS}/ take {size / 10**6:.0f} MB."
        yield text, "Return a part of each array, such as `out[0, ::4, ::4]`, or set fewer `cases`."
