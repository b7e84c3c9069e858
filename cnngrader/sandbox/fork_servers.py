"""The warm fork servers: one for each framework, and one for notebooks that use none."""

import threading
from collections.abc import Sequence
from pathlib import Path
from typing import Self

from cnngrader.common.places import SHIPPED
from cnngrader.records.evidence import FrameworkName
from cnngrader.records.rubric import Assignment
from cnngrader.sandbox.gpus import wake_driver
from cnngrader.sandbox.runner import Sandbox

LIGHT = ["cnngrader.confined.notebook.session", "cnngrader.confined.trials.running"]


def preload(framework: FrameworkName | None) -> list[str]:
    own = [f"cnngrader.confined.{framework}.framework", "cnngrader.confined.measure.examiner"]
    return [*LIGHT, *own] if framework else LIGHT


class ForkServers:
    """`hidden` paths stay unreadable even where they lie inside the Python installation."""

    def __init__(
        self,
        assignment: Assignment,
        *,
        confine: bool,
        hidden: Sequence[Path] = (),
        guest: bool = False,
    ) -> None:
        self._confine, self._guest = confine, guest
        self._hidden = [*hidden, *assignment.folders, SHIPPED]
        self._sandboxes: dict[str | None, Sandbox] = {}
        self._lock = threading.Lock()
        if assignment.has_model:
            self.sandbox(assignment.frameworks[0])  # it loads while the grader gets ready

    def sandbox(self, framework: FrameworkName | None) -> Sandbox:
        with self._lock:
            if framework not in self._sandboxes:
                self._sandboxes[framework] = Sandbox(
                    preload=preload(framework),
                    confine=self._confine,
                    hidden=self._hidden,
                    guest=self._guest,
                )
                if framework:
                    wake_driver()
            return self._sandboxes[framework]

    def close(self) -> None:
        for sandbox in self._sandboxes.values():
            sandbox.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
