"""Takes answers out of a notebook as plain values, and its functions and classes as pickles."""

import operator
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from cnngrader.confined.exporting import Pickler, replacing
from cnngrader.confined.measure.answers import to_answer
from cnngrader.confined.notebook.journal import Journal
from cnngrader.confined.trials import objects
from cnngrader.records.evidence import Answer
from cnngrader.records.messages import PREPROCESS
from cnngrader.records.trials import WRONG_VERSIONS, WrongVersions, objects_file


class AnswerWatch:
    def __init__(self, journal: Journal, namespace: dict[str, Any]) -> None:
        self._journal = journal
        self._namespace = namespace
        self._saved: dict[Path, list[Any]] = {}

    def collect(self, *, final: bool = False) -> None:
        answers = self._journal.seen.answers
        self._journal.seen.answers = {
            name: self._follow(answers.get(name), to_answer(self._namespace[name]))
            for name in self._journal.plan.variables
            if name in self._namespace
        }
        folder, scratch = self._journal.files.folder, self._journal.scratch
        for names in self._journal.plan.trials:
            dumps = partial(objects.dumps, names, self._namespace, scratch)
            self._save(objects_file(folder, names), names, dumps, final=final)
        dumps = partial(Pickler.dumps, self._namespace.get(PREPROCESS), scratch)
        self._save(self._journal.files.function(PREPROCESS), [PREPROCESS], dumps, final=final)
        if final and objects.WRONG_VERSIONS:
            listed = WrongVersions(versions=[version for version, _ in objects.WRONG_VERSIONS])
            (folder / WRONG_VERSIONS).write_text(listed.model_dump_json(), "utf-8")

    def _follow(self, before: Answer | None, now: Answer) -> Answer:
        """Keep what earlier cells left in a variable, in case a later one has reused its name."""
        if before and (before.plain, before.value) == (now.plain, now.value):
            return before.model_copy(update={"type_name": now.type_name})
        now.cell, now.overwrote = self._journal.cell, before.overwrote if before else []
        if before and before.cell != now.cell:
            now.overwrote = [*now.overwrote, before.model_copy(update={"overwrote": []})][-5:]
        return now

    def _save(self, path: Path, names: list[str], dumps: Callable[[], bytes], final: bool) -> None:
        if not objects.are_defined(names, self._namespace):
            if self._saved.pop(path, None):
                path.unlink(missing_ok=True)
            return
        now, before = [self._namespace[name] for name in names], self._saved.get(path)
        # Again at the end, for the helpers and constants that were defined after them.
        if final or not before or any(map(operator.is_not, now, before)):
            self._saved[path] = now
            path.write_bytes(b"")  # stays empty if they cannot be pickled
            with self._journal.saving(f"`{'`, `'.join(names)}`"), replacing(path) as draft:
                draft.write_bytes(dumps())
