"""Tries a student's function on cases that never enter the kernel."""

import pickle
from pathlib import Path

from cnngrader.evidence import Call
from cnngrader.examiner.task import Reply, read_task, send
from cnngrader.probe.answers import to_answer
from cnngrader.probe.journal import clip


def try_function(scratch: Path) -> None:
    task = read_task(scratch)
    send(Reply(), scratch)
    try:
        function = pickle.loads(task.files.function(task.function).read_bytes())
    except Exception:
        return
    calls = []
    for case in task.cases:
        try:
            calls.append(Call(arguments=case, returned=to_answer(function(*case.values()))))
        except BaseException as error:
            calls.append(Call(arguments=case, raised=clip(f"{type(error).__name__}: {error}")))
        send(Reply(calls=calls), scratch)  # the next case may never return
