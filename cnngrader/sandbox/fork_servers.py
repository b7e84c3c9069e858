"""The warm fork servers: one with Keras imported, and one for notebooks that have no use for it."""

import re
import threading
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Self

from cnngrader.common.places import SHIPPED
from cnngrader.records.rubric import Assignment
from cnngrader.sandbox.gpus import wake_driver
from cnngrader.sandbox.runner import Sandbox

LIGHT = ["cnngrader.confined.notebook.session", "cnngrader.confined.measure.answers"]
WITH_KERAS = [
    *LIGHT,
    "cnngrader.confined.keras.framework",
    "cnngrader.confined.measure.examiner",
]
_IMPORTS_KERAS = re.compile(r"^\s*(import|from) .*\b(keras|tensorflow)\b", re.M)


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
        self._has_model = assignment.has_model
        self._confine, self._guest = confine, guest
        self._hidden = [*hidden, *assignment.folders, SHIPPED]
        self._sandboxes: dict[bool, Sandbox] = {}
        self._lock = threading.Lock()
        if self._has_model:
            self.sandbox(keras=True)  # TensorFlow loads while the grader gets ready

    def needs_keras(self, cells: Iterable[str]) -> bool:
        return self._has_model or any(map(_IMPORTS_KERAS.search, cells))

    def sandbox(self, *, keras: bool) -> Sandbox:
        with self._lock:
            if keras not in self._sandboxes:
                preload = WITH_KERAS if keras else LIGHT
                self._sandboxes[keras] = Sandbox(
                    preload=preload, confine=self._confine, hidden=self._hidden, guest=self._guest
                )
                if keras:
                    wake_driver()
            return self._sandboxes[keras]

    def close(self) -> None:
        for sandbox in self._sandboxes.values():
            sandbox.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
