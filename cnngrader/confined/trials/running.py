"""Runs a trial's cases. What they return is compared elsewhere."""

import builtins
import os
import re
import sys
import time
import traceback
from collections.abc import Iterator
from contextlib import nullcontext, suppress
from pathlib import Path
from types import FrameType
from typing import Any

import numpy as np

from cnngrader.confined.exporting import clip, loads, message_of
from cnngrader.confined.measure.answers import to_answer
from cnngrader.confined.notebook import failures
from cnngrader.confined.notebook.randomness import replace_system_entropy
from cnngrader.confined.trials import layers, objects
from cnngrader.confined.trials.calls import CallWatch
from cnngrader.confined.trials.clock import OutOfTime, at_most
from cnngrader.confined.trials.forbidden import Heard, loaded, why_not_watchable
from cnngrader.confined.trials.plain import to_value
from cnngrader.records.evidence import Case
from cnngrader.records.messages import KernelFiles
from cnngrader.records.trials import DOUBT, REQUEST, RNG, Request, Trial, case_file, objects_file
from cnngrader.records.values import Value, leaves, pack

TRIAL_FILE = "<trial>"
TIMINGS = 3  # the fastest counts
LISTENING_SLOWS = 10  # plain Python, by less than this factor


def run_trials(scratch: Path) -> None:
    request = Request.model_validate_json((scratch / REQUEST).read_bytes())
    _imitate_kernel(request.kernel)
    for number, trial in enumerate(request.trials):
        saved = objects_file(KernelFiles(request.kernel).folder, trial.names).read_bytes()
        first = request.skip if number == 0 else 0
        for at, outcome in enumerate(run_cases(trial, saved, request.seconds, first), first):
            (scratch / case_file(number, at)).write_bytes(pack(*outcome))


def _imitate_kernel(kernel: Path) -> None:
    """A function may read a file or import a module that lay beside the notebook."""
    with suppress(OSError):
        for entry in (kernel / "content").iterdir():
            Path(entry.name).symlink_to(entry)
    vars(builtins)["display"] = lambda *_, **__: None
    os.environ["NVIDIA_TF32_OVERRIDE"] = "0"  # or a card would round to three digits
    if torch := sys.modules.get("torch"):
        torch.set_num_threads(1)
    replace_system_entropy()


def run_cases(
    trial: Trial, saved: bytes, seconds: float, first: int = 0
) -> Iterator[tuple[Case, Value]]:
    """One outcome for each case. Where one ends the trial, it stands for the rest too."""
    last: Case | None = None
    try:
        runner = _Runner(trial, saved, trial.time_allowed(seconds))
    except Exception as error:
        last = Case(doubt=clip(error if isinstance(error, _Unfit) else _not_loaded(error), 1_000))
    for given in trial.cases[first:]:
        if last:
            yield last.model_copy(), None
            continue
        case, value = runner.run(given)
        last = case if runner.is_over else None
        yield case, value


def _not_loaded(error: Exception) -> str:
    return f"it could not be set up outside the notebook (`{_summary(error)}`)"


class _Unfit(Exception):
    """The trial is at fault."""


class _Runner:
    def __init__(self, trial: Trial, saved: bytes, seconds: float) -> None:
        self._trial, self._seconds = trial, seconds
        self.is_over = False
        for name in trial.forbid if trial.vets_forbidden else ():
            if why := why_not_watchable(name):
                raise _Unfit(f"`{name}` cannot be forbidden: {why}")
        namespace: dict[str, Any] = {"__name__": "checks"}
        exec(compile(trial.source, TRIAL_FILE, "exec", dont_inherit=True), namespace)
        self._function = namespace[trial.function]
        taken: objects.Taken = loads(saved)
        layers.adopt(taken.precision)
        if trial.wrong_version is not None:
            taken.objects.update([taken.wrong_versions[trial.wrong_version]])
        self._defined = taken.defined
        self._objects = {argument: taken.objects[name] for argument, name in trial.objects.items()}
        self._calls = CallWatch(taken.objects)
        self._deadline = time.process_time() + seconds

    def run(self, given: dict[str, Any]) -> tuple[Case, Value]:
        started, case = time.process_time(), Case()
        try:
            if bound := self._trial.seconds:
                case.seconds = self._timed(given, bound)
                if case.seconds >= DOUBT * bound:
                    self.is_over = True
                    with suppress(Exception, OutOfTime), self._calls.noting_in(case):
                        self._call(given, bound)  # to say what it was given
                    return case, None
            with self._calls.noting_in(case):
                result = self._call(given, self._deadline - time.process_time())
            if self._trial.is_plain:
                case.returned = to_answer(result)
                return case, None
            value = to_value(result)
            case.is_unwritten = self._calls.gave_nothing and any(x is None for x in leaves(value))
            if loaded(self._trial.forbid):
                self._listen(given, case)
            return case, value
        except OutOfTime:
            self.is_over = True
            case.raised = f"it did not finish within {self._seconds:g} seconds"
            if time.process_time() - started < self._seconds / 2:  # slow, but not stuck
                case.doubt = f"its cases take more than {self._seconds:g} seconds in all"
        except KeyboardInterrupt:
            raise  # one press of a notebook's stop button must be enough
        except BaseException as error:
            self._describe(error, case)
        return case, None

    def _call(self, given: dict[str, Any], seconds: float, heard: Heard | None = None) -> Any:
        if RNG in given:
            given = given | {RNG: np.random.default_rng(given[RNG])}
        listening = heard.listening() if heard else nullcontext()
        with layers.seeded(self._trial.noise), at_most(seconds), listening:
            return self._function(**self._objects, **given)

    def _timed(self, given: dict[str, Any], bound: float) -> float:
        """A first call may be slow only because it loads or compiles something."""
        times: list[float] = []
        while len(times) < TIMINGS and min(times, default=bound) >= bound:
            started = time.process_time()
            with suppress(Exception, SystemExit, OutOfTime):  # an error is for the watched call
                self._call(given, DOUBT * bound)
            times.append(time.process_time() - started)
        self._deadline += sum(times)
        return min(times)

    def _listen(self, given: dict[str, Any], case: Case) -> None:
        """In a call of its own: listening is slow, and importing a library runs much of it."""
        started, heard = time.process_time(), Heard()
        self._call(given, LISTENING_SLOWS * self._seconds, heard)
        try:
            case.forbidden = heard.among(self._trial.forbid)
        except Exception as error:  # looking a name up runs the library's code
            case.doubt = f"its calls could not be followed (`{clip(_summary(error))}`)"
        if not heard.is_complete:
            case.doubt = "it replaces Python's profiler, so its calls could not be followed"
        self._deadline += time.process_time() - started

    def _describe(self, error: BaseException, case: Case) -> None:
        case.raised = clip(_summary(error), 1_000)
        case.missing = failures.missing_name(error)
        case.is_unwritten = self._calls.gave_nothing or isinstance(error, NotImplementedError)
        for frame, line in traceback.walk_tb(error.__traceback__):
            case.place = self._place(frame, line) or case.place
        if isinstance(error, NameError) and case.missing in (*self._defined, "get_ipython"):
            case.doubt = f"it needs `{case.missing}`, which could not be taken out of the notebook"
        elif re.search("CUDA|NVIDIA driver", case.raised):
            case.doubt = f"it needs a GPU that works (`{case.raised}`)"
        elif failures.needs_outside(error):
            case.doubt = f"it needs a file that the grader could not give it (`{case.raised}`)"

    def _place(self, frame: FrameType, line: int) -> str | None:
        """None in a library."""
        file = frame.f_code.co_filename
        if file.startswith(failures.CELL_FILE.partition("{")[0]):
            return f"in line {line} of {file.strip('<>')}"
        if frame.f_globals.get("__name__") == "__main__":  # in the student's own session
            return f"in line {line} of the cell that defines `{clip(frame.f_code.co_name)}`"
        if Path(file).parent.name == "content":
            return f"in line {line} of `{clip(Path(file).name)}`"
        if file == TRIAL_FILE and not self._trial.is_plain:
            code = self._trial.source.split("\n")[line - 1].strip().replace("`", "'")
            return f"at `{clip(code)}` in the trial"
        return None


def _summary(error: BaseException) -> str:
    """Keras puts a heading before the reason, and the arguments after it."""
    lines = [line.strip() for line in message_of(error).splitlines() if line.strip()]
    lines = [line for line in lines if not line.startswith("Exception encountered when")]
    return f"{type(error).__name__}: {next(iter(lines), '')}".rstrip(": ").replace("`", "'")
