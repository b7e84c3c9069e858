"""Has trials run on what a notebook left: in one child, unless the student's code ends it."""

from collections import Counter
from collections.abc import Generator
from itertools import islice
from pathlib import Path

from cnngrader.records.evidence import Case, Evidence, Halt
from cnngrader.records.messages import KernelFiles
from cnngrader.records.trials import REQUEST, Request, Trial, case_file, objects_file
from cnngrader.records.values import MAX_BYTES, Value, unpack
from cnngrader.sandbox.comparing import compared
from cnngrader.sandbox.config import RunConfig
from cnngrader.sandbox.job import Job
from cnngrader.sandbox.runner import Sandbox
from cnngrader.sandbox.scratch import read_file

Outcome = tuple[Case, Value]
MOST_HALTS = 3  # in one trial, after which its other cases are taken to end the same way
# A trial is held to processor time. The clock on the wall only ends one that waits for ever.
PATIENCE = 4


class TrialRunner:
    def __init__(self, config: RunConfig, sandbox: Sandbox, kernel: Path, gpu: str | None) -> None:
        self._config, self._sandbox, self._kernel, self._gpu = config, sandbox, kernel, gpu
        self._handover = KernelFiles(kernel).folder
        self.halts: list[Halt] = []
        self.log = ""

    def can_run(self, trial: Trial) -> bool:
        """Whether the notebook defined all that it takes."""
        return objects_file(self._handover, trial.names).exists()

    def fill_in(self, evidence: Evidence) -> None:
        # Apart, or an error's text could carry a secret trial into the feedback on another.
        for is_secret in (False, True):
            graded = [
                row.trial
                for row in self._config.assignment.criteria
                if row.trial and row.is_secret == is_secret and self.can_run(row.trial.trial)
            ]
            outcomes = self.outcomes([each.trial for each in graded])
            for each in graded:
                own = islice(outcomes, len(each.trial.cases))
                evidence.trials[each.key] = compared(each, own)
            outcomes.close()
        evidence.examiner_halts += self.halts
        if self.log:
            evidence.logs["trials"] = self.log

    def outcomes(self, trials: list[Trial]) -> Generator[Outcome]:
        """Of each case of each trial, in order."""
        todo = [(at, case) for at, trial in enumerate(trials) for case in range(len(trial.cases))]
        halts: Counter[int] = Counter()
        while todo:
            first, skip = todo[0]
            with self._sandbox.scratch() as scratch:
                halt = self._ask(scratch, trials[first:], skip)
                while todo and (outcome := _read(scratch, todo[0][0] - first, todo[0][1])):
                    todo.pop(0)
                    yield outcome
            if not todo:
                return
            at = todo[0][0]
            halts[at] += 1
            is_over = halts[at] == MOST_HALTS or not halt or halt.kind == "time"
            for _ in range(sum(each == at for each, _ in todo) if is_over else 1):
                todo.pop(0)
                yield _ended_by(halt), None

    def _ask(self, scratch: Path, trials: list[Trial], skip: int) -> Halt | None:
        limits = self._config.limits
        request = Request(kernel=self._kernel, seconds=limits.seconds, trials=trials, skip=skip)
        (scratch / REQUEST).write_text(request.model_dump_json(), "utf-8")
        seconds = sum(trial.time_allowed(limits.seconds) for trial in trials)
        # One thread, since those that wait for each other on a busy machine use processor time.
        limits = limits.model_copy(update={"seconds": PATIENCE * seconds, "threads": 1})
        readable = [self._handover, self._kernel / "content"]
        job = Job(
            "cnngrader.confined.trials.running:run_trials", scratch, readable, limits, self._gpu
        )
        execution = self._sandbox.call(job)
        self.log = execution.log or self.log
        self.halts += filter(None, [execution.halt])
        return execution.halt


def _read(scratch: Path, trial: int, case: int) -> Outcome | None:
    try:
        record, value = unpack(read_file(scratch, case_file(trial, case), MAX_BYTES) or b"", Case)
    except ValueError:
        return None
    return record.model_copy(update={"right": []}), value


def _ended_by(halt: Halt | None) -> Case:
    if halt is None:
        return Case(doubt="its examiner gave no valid answer")
    is_doubtful = halt.kind in ("time", "killed")  # as on a machine that is short of either
    return Case(raised=halt.detail, doubt=halt.detail if is_doubtful else None)
