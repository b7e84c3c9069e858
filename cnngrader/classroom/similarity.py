"""Pairs whose code is alike in ways that the rest of the class's is not. It changes no score."""

import keyword
import re
from collections import defaultdict
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

from cnngrader.classroom.runs import work_digest
from cnngrader.records.rubric import Assignment
from cnngrader.submissions.files import Unreadable
from cnngrader.submissions.names import digest, is_module
from cnngrader.submissions.reader import Submission, read_submission
from cnngrader.submissions.script import logical_lines

RUN = 8  # tokens in a row
LEAST_RUNS = 100  # fewer can be alike by chance, as short right answers are
LEAST_SHARE = 0.7
# A run that more students than this have is the ordinary way to write it.
RARE_STUDENTS, RARE_SHARE = 4, 0.05
MAX_CHARACTERS = 100_000
_TOKEN = re.compile(r'\.\s*[^\W\d]\w*|\d[\d.]*|\w+(?=\()\(|\w+|"+|\S')


class Pair(NamedTuple):
    share: float  # of the unusual code of the one that has less of it
    first: str
    second: str


class Similarity:
    def __init__(self, assignment: Assignment) -> None:
        starter = assignment.starter
        self._given: list[str] = []
        with suppress(Unreadable):  # a starter may be all prose
            self._given = _lines(read_submission(starter)) if starter else []
        self._given_lines = set(self._given)
        self._answers = {*assignment.wanted.variables}
        self._texts: dict[str, str] = {}
        self._untouched: set[str] = set()
        self._identical: dict[str, list[str]] = defaultdict(list)

    def add(self, submission: Submission) -> None:
        lines = _lines(submission)
        if lines and set(lines) == self._given_lines:
            self._untouched.add(submission.id)
        own = [
            line
            for line in lines
            if line not in self._given_lines and line.partition("=")[0].strip() not in self._answers
        ]
        if (text := _disguised(own)).count(" ") >= LEAST_RUNS:
            self._texts[submission.id] = text
            if any(cell.kind == "markdown" for cell in submission.cells):
                self._identical[work_digest(submission)].append(submission.id)

    def is_untouched(self, id: str) -> bool:
        return id in self._untouched

    def digest(self, class_size: int) -> str:
        """Of all that the pairs depend on, so that a regrade can keep them."""
        rules = (RUN, LEAST_RUNS, LEAST_SHARE, RARE_STUDENTS, RARE_SHARE, class_size)
        return digest(repr([rules, self._given, sorted(self._texts.items()), self._copies()]), 32)

    def pairs(self, class_size: int) -> list[Pair]:
        """The most alike first."""
        ids = sorted(self._texts)
        if len(ids) < 2:
            return []
        from sklearn.feature_extraction.text import HashingVectorizer  # slow to import

        runs = HashingVectorizer(
            tokenizer=str.split,
            token_pattern=None,
            ngram_range=(RUN, RUN),
            n_features=2**22,
            binary=True,
            norm=None,
            dtype="float32",
        ).transform([_disguised(self._given), *(self._texts[id] for id in ids)])
        rare = runs.getnnz(axis=0) <= max(RARE_STUDENTS, RARE_SHARE * class_size)
        rare[runs[0].indices] = False  # the starter's, under other names
        runs = runs[1:].multiply(rare).tocsr()
        shared = (runs @ runs.T).tocoo()
        sizes = shared.diagonal()
        kept = (shared.row < shared.col) & (shared.data >= LEAST_RUNS)
        found = [
            Pair(float(count / min(sizes[a], sizes[b])), ids[a], ids[b])
            for a, b, count in zip(
                shared.row[kept], shared.col[kept], shared.data[kept], strict=True
            )
        ]
        alike = {pair[1:]: pair for pair in [*found, *self._copies()] if pair.share >= LEAST_SHARE}
        return sorted(alike.values(), key=lambda pair: (-pair.share, pair))

    def _copies(self) -> list[Pair]:
        """Notebooks that are the same to the letter, prose too, however common their code is."""
        groups = map(sorted, self._identical.values())
        return [Pair(1, first, other) for first, *others in groups for other in others]


def _lines(submission: Submission) -> list[str]:
    """Without comments, the contents of strings, or imports."""
    sources = [cell.source for cell in submission.cells if cell.kind == "code"]
    sources += [
        content[:MAX_CHARACTERS].decode(errors="replace")
        for name, content in sorted(submission.files.items())
        if is_module(name)
    ]
    code = "\n".join(sources)[:MAX_CHARACTERS]
    lines = (" ".join(line.outline.split()) for line in logical_lines(code))
    return [line for line in lines if line and not line.startswith(("import ", "from ", '"', "!"))]


def _disguised(lines: list[str]) -> str:
    return " ".join(map(_disguised_line, lines))


@lru_cache(maxsize=4096)
def _disguised_line(line: str) -> str:
    """The same whatever the variables and functions are called, and however it is laid out."""
    return " ".join(map(_disguised_token, _TOKEN.findall(re.sub(r",\s*(?=[])}])", "", line))))


def _disguised_token(token: str) -> str:
    name = token.removesuffix("(")
    if token[0] == '"':
        return '"'
    if not name.isidentifier():
        return token.replace(" ", "")
    is_class = token != name and name[0].isupper()
    return (name if is_class or keyword.iskeyword(name) else "_") + " (" * (token != name)
