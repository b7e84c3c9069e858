"""Grades in the tests' own process, for tests that look at the evidence too."""

from typing import NamedTuple

from cnngrader.authoring.loader import load_assignment
from cnngrader.grading.score import score
from cnngrader.pipeline import collect, read
from cnngrader.records.evidence import Evidence
from cnngrader.records.result import Result
from cnngrader.sandbox.config import prepare
from cnngrader.sandbox.fork_servers import ForkServers
from tests.helpers.entry_points import notebook
from tests.helpers.sandboxes import CAN_CONFINE


class Collected(NamedTuple):
    evidence: Evidence
    result: Result

    @property
    def criteria(self):
        return {criterion.id: criterion for criterion in self.result.criteria}

    @property
    def findings(self):
        return {finding.id for finding in self.result.findings}

    @property
    def network(self):
        return self.result.exhibits.models[-1].network


class Grader:
    """Grades each submission when it is first asked for, all with one fork server."""

    def __init__(self, folder, name, submissions):
        self._folder, self._submissions, self._graded = folder, submissions, {}
        self._assignment = load_assignment(name)
        self._fork_servers = ForkServers(self._assignment, confine=CAN_CONFINE)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._fork_servers.close()

    def __call__(self, id, mode="full", time_limit=60):
        if (id, mode) not in self._graded:
            path = self._submissions[id]
            if isinstance(path, list):
                path = notebook(self._folder / f"{id}.ipynb", *path)
            config = prepare(self._assignment, mode, confine=CAN_CONFINE, time_limit=time_limit)
            evidence = collect(read(path, self._assignment), config, self._fork_servers)
            faults = [evidence.trouble, *evidence.faults, *evidence.unsaved]
            assert not any(faults), (faults, evidence.logs)
            self._graded[id, mode] = Collected(evidence, score(self._assignment, evidence, id))
        return self._graded[id, mode]
