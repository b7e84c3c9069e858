"""Tries a student's function on cases that never enter the kernel."""

import pickle
from collections.abc import Callable
from pathlib import Path
from typing import Any

from cnngrader.confined.notebook import colab  # noqa: F401  (rewritten code calls what it defines)
from cnngrader.confined.notebook.answers import to_answer
from cnngrader.confined.notebook.journal import clip
from cnngrader.records.evidence import Call
from cnngrader.records.task import Reply, read_task, send


def try_function(scratch: Path) -> None:
    task = read_task(scratch)
    send(Reply(), scratch)
    try:
        function = pickle.loads(task.files.function(task.function).read_bytes())
    except Exception:
        return
    calls = []
    for case in task.cases:
        calls.append(try_case(function, case))
        send(Reply(calls=calls), scratch)  # the next case may never return


def try_case(function: Callable[..., Any], case: dict[str, Any]) -> Call:
    try:
        return Call(arguments=case, returned=to_answer(function(*case.values())))
    except BaseException as error:
        return Call(arguments=case, raised=clip(f"{type(error).__name__}: {error}"))
