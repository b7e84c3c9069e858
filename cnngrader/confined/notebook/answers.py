"""Takes answers out of a notebook as plain values, and its functions as pickles."""

from typing import Any

from cnngrader.confined.exporting import Pickler, replacing
from cnngrader.confined.measure.answers import to_answer
from cnngrader.confined.notebook.journal import Journal
from cnngrader.records.evidence import Answer


class AnswerWatch:
    def __init__(self, journal: Journal, namespace: dict[str, Any]) -> None:
        self._journal = journal
        self._namespace = namespace
        self._functions: dict[str, Any] = {}

    def collect(self, *, final: bool = False) -> None:
        answers = self._journal.seen.answers
        self._journal.seen.answers = {
            name: self._follow(answers.get(name), to_answer(self._namespace[name]))
            for name in self._journal.plan.variables
            if name in self._namespace
        }
        for name in self._journal.plan.functions:
            function = self._namespace.get(name)
            # Again at the end, for the helpers and constants that were defined after it.
            if final or function is not self._functions.get(name):
                self._functions[name] = function
                self._save(name, function)

    def _follow(self, before: Answer | None, now: Answer) -> Answer:
        """Keep what earlier cells left in a variable, in case a later one has reused its name."""
        if before and (before.plain, before.value) == (now.plain, now.value):
            return before.model_copy(update={"type_name": now.type_name})
        now.cell, now.overwrote = self._journal.cell, before.overwrote if before else []
        if before and before.cell != now.cell:
            now.overwrote = [*now.overwrote, before.model_copy(update={"overwrote": []})][-5:]
        return now

    def _save(self, name: str, function: Any) -> None:
        path = self._journal.files.function(name)
        path.unlink(missing_ok=True)
        if callable(function):
            path.touch()  # stays empty if it cannot be pickled
            with self._journal.saving(f"`{name}`"), replacing(path) as draft:
                draft.write_bytes(Pickler.dumps(function, self._journal.scratch))
