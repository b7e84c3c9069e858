"""Pairs whose code is alike in ways that the rest of the class's is not. It changes no score."""

import keyword
import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from functools import lru_cache
from itertools import chain
from typing import Literal, NamedTuple

import numpy as np

from cnngrader.classroom.model import ClassRecord, Pair
from cnngrader.runs import text_digest
from cnngrader.submissions.names import is_module
from cnngrader.submissions.reader import Submission
from cnngrader.submissions.script import Line, logical_lines

RUN = 8  # tokens in a row
LEAST_RUNS = 100  # fewer can be alike by chance, as short right answers are
LEAST_SHARE = 0.7
# A run that more students than this have is the ordinary way to write it.
RARE_STUDENTS, RARE_SHARE = 4, 0.05
MAX_CHARACTERS = 100_000
_TOKEN = re.compile(r'\.\s*[^\W\d]\w*|\d[\d.]*|\w+(?=\()\(|\w+|"+|\S')


# A line that both submissions have is "common" if much of the class has it too.
Likeness = Literal["own", "common", "unusual"]


class Listing(NamedTuple):
    """A code cell or a helper module."""

    title: str
    lines: list[tuple[str, Likeness]]


class Similarity:
    def __init__(self, record: ClassRecord) -> None:
        self._given = _lines(source for kind, source in record.starter if kind == "code")
        self._given_lines = set(self._given)
        self._answers = {each.answer for each in record.criteria.values() if each.answer}
        self._common = {*record.common_lines}
        self._texts: dict[str, str] = {}
        self._uses: Counter[str] = Counter()  # of each line, by how many students
        self._identical: dict[str, list[str]] = defaultdict(list)

    def add(self, submission: Submission) -> None:
        own = [*filter(self._is_own, _lines(_sources(submission).values()))]
        self._uses.update({*map(_disguised_line, own)})
        if (text := _disguised(own)).count(" ") >= LEAST_RUNS:
            self._texts[submission.id] = text
            if any(cell.kind == "markdown" for cell in submission.cells):
                self._identical[text_digest(submission)].append(submission.id)

    def is_untouched(self, submission: Submission) -> bool:
        return bool(self._given) and {*_lines(_sources(submission).values())} == self._given_lines

    def _is_own(self, line: str) -> bool:
        return line not in self._given_lines and line.partition("=")[0].strip() not in self._answers

    def shared(self, one: Submission, other: Submission) -> list[Listing]:
        """The cells and modules of `one` that have code in common with `other`."""
        theirs = [token for _, _, tokens in self._tokens(other) for token in tokens]
        runs = {*_runs(theirs)} - {*_runs(_disguised(self._given).split())}
        lines = self._tokens(one)
        ours = _runs([token for _, _, tokens in lines for token in tokens])
        covered = {at + step for at, run in enumerate(ours) if run in runs for step in range(RUN)}
        found: dict[str, list[tuple[str, Likeness]]] = defaultdict(list)
        start = 0
        for title, text, tokens in lines:
            alike = sum(at in covered for at in range(start, start + len(tokens)))
            start += len(tokens)
            kind: Likeness = "common" if " ".join(tokens) in self._common else "unusual"
            found[title].append((text, kind if alike > len(tokens) / 2 else "own"))
        listings = [Listing(*each) for each in found.items()]
        # Two copies to the letter may have nothing unusual in them.
        return _having("unusual", listings) or _having("common", listings)

    def common_lines(self, class_size: int) -> list[str]:
        return sorted(line for line, uses in self._uses.items() if uses > _rare(class_size))

    def _tokens(self, submission: Submission) -> list[tuple[str, str, list[str]]]:
        """Each line's place, its text and the tokens that are compared."""
        return [
            (title, line.text, _disguised_line(code).split() if self._is_own(code) else [])
            for title, source in _sources(submission).items()
            for line in logical_lines(source)
            for code in [_compared(line)]
        ]

    def pairs(self, class_size: int) -> list[Pair]:
        """The most alike first."""
        ids = sorted(self._texts)
        if len(ids) < 2:
            return []
        from scipy.sparse import csr_array  # slow to import

        given = {*_runs(_disguised(self._given).split())}  # the starter's, under other names
        each = [[*map(hash, {*_runs(self._texts[id].split())} - given)] for id in ids]
        rows = np.repeat(range(len(ids)), [*map(len, each)])
        _, columns, uses = np.unique(
            np.fromiter(chain(*each), int), return_inverse=True, return_counts=True
        )
        rare = uses[columns] <= _rare(class_size)
        places = rows[rare], columns[rare]
        runs = csr_array((np.ones(rare.sum()), places), shape=(len(ids), len(uses)))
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


def _rare(class_size: int) -> float:
    return max(RARE_STUDENTS, RARE_SHARE * class_size)


def _having(kind: Likeness, listings: list[Listing]) -> list[Listing]:
    return [listing for listing in listings if any(each == kind for _, each in listing.lines)]


def _sources(submission: Submission) -> dict[str, str]:
    """The code cells and helper modules by title, up to MAX_CHARACTERS in all."""
    cells = [cell.source for cell in submission.cells if cell.kind == "code"]
    sources = {f"code cell {number}": source for number, source in enumerate(cells, 1)}
    for name, content in sorted(submission.files.items()):
        if is_module(name):
            sources[name] = content[:MAX_CHARACTERS].decode(errors="replace")
    left = MAX_CHARACTERS
    for title, source in sources.items():
        sources[title], left = source[:left], max(left - len(source), 0)
    return sources


def _lines(sources: Iterable[str]) -> list[str]:
    return [*filter(None, map(_compared, logical_lines("\n".join(sources))))]


def _compared(line: Line) -> str:
    """Without comments, the contents of strings, or imports."""
    code = " ".join(line.outline.split())
    return "" if code.startswith(("import ", "from ", '"', "!")) else code


def _runs(tokens: list[str]) -> list[tuple[str, ...]]:
    return [tuple(tokens[at : at + RUN]) for at in range(len(tokens) - RUN + 1)]


def _disguised(lines: Iterable[str]) -> str:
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
