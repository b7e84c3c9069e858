"""Notices enough numbers to be trained weights entering a run, from a file or a literal.

Whatever then carries them into a model, be it a callback, an initializer or a penalty, they have
to come in by one of these ways.
"""

import ast
import sys
from contextlib import suppress
from pathlib import Path

from cnngrader.confined.exporting import clip
from cnngrader.confined.notebook.journal import Journal
from cnngrader.confined.notebook.parsing import Statement

# A smaller kernel may be a hand-made edge filter, and cannot carry a trained network.
SMALLEST_SMUGGLED = 1_000
LONGEST_WORD = 300  # no address or path is longer, so a longer run of characters encodes data
CHARACTERS_A_NUMBER = 3
MOST_DEMOS = 30  # more pictures than this are data, which a loader of the student's could hide


class NumberWatch:
    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._folder = journal.scratch / "content"
        self._unread = {
            name: (self._folder / name).stat().st_mtime_ns for name in journal.plan.data_files
        }
        self._modules: set[str] = set()
        self._literals = 0
        self._first: str | None = None

    def first_read(self) -> str | None:
        """Where such numbers first came from, if any have by now."""
        self.look_at_files()
        pictures = [self._folder / name for name in self._journal.plan.pictures]
        if (
            read := sum(file.exists() and file.stat().st_atime > 0 for file in pictures)
        ) > MOST_DEMOS:
            self._first = self._first or f"{read} handed-in pictures"
        for module in list(sys.modules.values()):
            file = str(getattr(module, "__dict__", {}).get("__file__"))
            if file.startswith(str(self._folder)) and file not in self._modules:
                self._modules.add(file)
                with suppress(OSError, SyntaxError, ValueError):
                    self._count(ast.parse(Path(file).read_bytes()), f"`{Path(file).name}`")
        return self._first

    def look_at_files(self) -> None:
        for name, written in list(self._unread.items()):
            with suppress(OSError):
                status = (self._folder / name).stat()
                if status.st_mtime_ns != written:  # the run has put its own checkpoint there
                    del self._unread[name]
                elif status.st_atime:  # the grader left it at zero
                    self._first = self._first or clip(f"the file `{name}`")

    def count_literals(self, statement: Statement) -> None:
        if not isinstance(statement.code, SyntaxError):
            self._count(statement.code, f"code cell {self._journal.cell}")

    def _count(self, code: ast.AST, place: str) -> None:
        nodes = list(ast.walk(code))
        # A string by itself is prose, as in Colab's exports, where it may hold a picture.
        unused = {id(node.value) for node in nodes if isinstance(node, ast.Expr)}
        self._literals += sum(_numbers_in(node) for node in nodes if id(node) not in unused)
        if self._literals >= SMALLEST_SMUGGLED:
            self._first = self._first or clip(f"the numbers written out in {place}")


def _numbers_in(node: ast.AST) -> int:
    match node:
        case ast.List(items) | ast.Tuple(items):
            values = [item.operand if isinstance(item, ast.UnaryOp) else item for item in items]
            numbers = [v.value for v in values if isinstance(v, ast.Constant)]
            # Short rows of whole numbers are shapes and sizes.
            kinds = (int, float) if len(items) > 4 else float
            return sum(isinstance(number, kinds) for number in numbers)
        case ast.Constant(bytes(data)):
            return len(data) // CHARACTERS_A_NUMBER
        case ast.Constant(str(text)) if len(text) > LONGEST_WORD and text.isascii():
            is_prose = (
                sum(map(str.isdigit, text)) < len(text) / 2 and " " in text.strip()[:LONGEST_WORD]
            )
            is_picture = text.startswith(("data:image", "iVBOR", "/9j/"))  # PNG and JPEG in base64
            return 0 if is_prose or is_picture else len(text) // CHARACTERS_A_NUMBER
    return 0
