"""What the grader asks of a child, and what comes of it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cnngrader.records.evidence import Halt, Output
from cnngrader.records.limits import Limits

OnProgress = Callable[[dict[str, Any]], None]


class SandboxError(Exception):
    """The sandbox or an entry point failed: our trouble, never the student's."""


@dataclass(frozen=True)
class Job:
    entry: str  # "module:function"
    scratch: Path
    readable: Sequence[Path]
    limits: Limits
    gpu: str | None = None  # CUDA_VISIBLE_DEVICES; None inherits it


@dataclass(frozen=True)
class Execution:
    outputs: list[list[Output]]  # one list a source
    halt: Halt | None
    log: str  # the end of the child's own error stream
