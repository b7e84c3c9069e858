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


def preload(framework: FrameworkName | None, *, on_torch: bool = False) -> list[str]:
    """`on_torch` is for Keras, with PyTorch as its backend."""
    backend = ["cnngrader.confined.torch.backend"] * on_torch
    own = [f"cnngrader.confined.{framework}.framework", "cnngrader.confined.measure.examiner"]
    return [*LIGHT, *backend, *own] if framework else LIGHT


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
        self._sandboxes: dict[tuple[str | None, bool], Sandbox] = {}
        self._lock = threading.Lock()
        if assignment.has_model:
            self.sandbox(assignment.frameworks[0])  # it loads while the grader gets ready

    def sandbox(self, framework: FrameworkName | None, *, on_torch: bool = False) -> Sandbox:
        with self._lock:
            if (key := (framework, on_torch)) not in self._sandboxes:
                self._sandboxes[key] = Sandbox(
                    preload=preload(framework, on_torch=on_torch),
                    confine=self._confine,
                    hidden=self._hidden,
                    guest=self._guest,
                )
                if framework:
                    wake_driver()
            return self._sandboxes[key]

    def close(self) -> None:
        for sandbox in self._sandboxes.values():
            sandbox.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
