"""Turns a cell into top-level statements that can succeed or fail one by one."""

import ast
import copy
import re
import tokenize
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import takewhile
from types import FunctionType
from typing import Any, NamedTuple

MAX_SYNTAX_ERRORS = 20
_BARE_INSTALL = re.compile(r"^(?=(pip3?|conda|apt-get) +(install|uninstall) )", re.M)
_WRAPPER = re.compile(r"get_ipython\(\)\.run_(cell|line)_magic\('(time|capture)'")
_MAIN_GUARDS = {"__name__ == '__main__'", "'__main__' == __name__"}
_STARTS_STATEMENT = re.compile(r"(?!(else|elif|except|finally)\b)[^\s#)\]}]")
# Methods whose failure leaves their object half made.
_CHANGES = {"add", "append", "extend", "insert", "pop", "adapt"}
_SKIPPED_TOKENS = {tokenize.NL, tokenize.COMMENT, tokenize.INDENT, tokenize.DEDENT}


class Call(NamedTuple):
    name: str
    is_method: bool
    owner: str  # the name before the dot, if there is one


@dataclass
class Statement:
    """What it calls is read from its tokens, so that one with a syntax error is understood too."""

    line: int
    source: str
    code: ast.stmt | SyntaxError

    @property
    def assigns(self) -> set[str]:
        """The variables that it binds."""
        if not isinstance(self.code, SyntaxError):
            return {name for node in _in_scope(self.code) if (name := _bound_by(node))}
        for start in [self._words, *(_words(line) for line in self.source.split("\n")[1:])]:
            if start[:1] in (["def"], ["class"]):
                return set(start[1:2])
            targets = list(takewhile(lambda word: word.isidentifier() or word in ",()", start))
            if start[len(targets) :][:1] in (["="], ["+="], ["-="], ["*="], ["/="]):
                is_keyword_argument = targets.count("(") > targets.count(")")
                return set() if is_keyword_argument else set(filter(str.isidentifier, targets))
        return set()

    @cached_property
    def calls(self) -> list[Call]:
        words = ["", "", *self._words]
        return [
            Call(name, dot == ".", owner if dot == "." and owner.isidentifier() else "")
            for owner, dot, name, bracket in zip(
                words, words[1:], words[2:], words[3:], strict=False
            )
            if bracket == "(" and name.isidentifier() and dot not in ("def", "class")
        ]

    @property
    def changes(self) -> set[str]:
        """The variables whose objects it builds up, as `model.add(...)` does."""
        if isinstance(self.code, ast.FunctionDef | ast.ClassDef):
            return set()
        return {call.owner for call in self.calls if call.name in _CHANGES and call.owner}

    @property
    def functions(self) -> set[str]:
        """The plain functions that it calls."""
        return {call.func.id for call in self._call_nodes() if isinstance(call.func, ast.Name)}

    @property
    def passes(self) -> set[str]:
        """The variables that it passes to a call."""
        given = (part for call in self._call_nodes() for part in (*call.args, *call.keywords))
        return {node.id for part in given for node in ast.walk(part) if isinstance(node, ast.Name)}

    def calls_any(self, names: Collection[str]) -> bool:
        return any(call.name in names for call in self.calls)

    def reaches_any(self, names: Collection[str], namespace: dict[str, Any]) -> bool:
        """Whether it calls one of these methods, itself or through the student's functions."""
        direct = (call.name for call in self.calls if call.is_method)
        return not self._reached(namespace).union(direct).isdisjoint(names)

    def mentions(self, namespace: dict[str, Any]) -> set[str]:
        """Every name in it, and in the student's functions that it calls."""
        return self._reached(namespace).union(filter(str.isidentifier, self._words))

    def _reached(self, namespace: dict[str, Any]) -> set[str]:
        reached: set[str] = set()
        pending = list(self.functions)
        while pending:
            function = namespace.get(pending.pop())
            function = getattr(function, "__dict__", {}).get("__wrapped__", function)
            if isinstance(function, FunctionType) and function.__globals__ is namespace:
                pending += set(function.__code__.co_names) - reached
                reached |= set(function.__code__.co_names)
        return reached

    @cached_property
    def _words(self) -> list[str]:
        return _words(self.source)

    def _call_nodes(self) -> list[ast.Call]:
        nodes = [] if isinstance(self.code, SyntaxError) else _in_scope(self.code)
        return [node for node in nodes if isinstance(node, ast.Call)]


def _words(source: str) -> list[str]:
    """Its tokens, as far as they can be read."""
    words = []
    with suppress(SyntaxError, tokenize.TokenError, ValueError):
        lines = (f"{line.strip()}\n" for line in source.split("\n"))
        for token in tokenize.generate_tokens(lines.__next__):
            if token.type not in _SKIPPED_TOKENS and token.string:
                words.append(token.string)
    return words


def parse_cell(source: str, translate: Callable[[str], str], offset: int = 0) -> list[Statement]:
    """`translate` turns IPython's `!` and `%` lines into Python."""
    lines = _BARE_INSTALL.sub("!", source).split("\n")
    blank = next((at for at, line in enumerate(lines) if line.strip()), 0)
    lines, offset = lines[blank:], offset + blank
    try:
        lines = translate("\n".join(lines)).split("\n")
    except Exception:  # IPython's tokenizer gives up on some broken cells
        lines = [re.sub(r"^(\s*)[!%].*", r"\1pass", line) for line in lines]
    tree, broken = _parse_around_errors(lines)
    for statement in broken:
        statement.line += offset
        if isinstance(error := statement.code, SyntaxError):
            error.lineno = (error.lineno or 1) + offset
            error.msg = re.sub(r"(?<=line )\d+", lambda at: str(int(at[0]) + offset), error.msg)
    statements = [*broken, *_flatten(tree.body, lines, translate, offset)]
    return sorted(statements, key=lambda statement: statement.line)


def _parse_around_errors(lines: list[str]) -> tuple[ast.Module, list[Statement]]:
    """Blank out each statement that does not parse, so that its neighbours still run."""
    broken: list[Statement] = []
    while isinstance(outcome := _parse(lines), SyntaxError):
        at = min(max(outcome.lineno or 1, 1), len(lines)) - 1
        starts = [index for index, line in enumerate(lines) if _STARTS_STATEMENT.match(line)]
        earlier = [index for index in reversed(starts) if index <= at][:50]
        first = next((i for i in earlier if isinstance(_parse(lines[:i]), ast.Module)), 0)
        last = next((index for index in starts if index > at), len(lines))
        if len(broken) >= MAX_SYNTAX_ERRORS or not any(lines[first:last]):
            first, last = 0, len(lines)
        broken.append(Statement(first + 1, "\n".join(lines[first:last]).strip(), outcome))
        lines[first:last] = [""] * (last - first)
    return outcome, broken


def _parse(lines: list[str]) -> ast.Module | SyntaxError:
    try:
        return ast.parse("\n".join(lines))
    except SyntaxError as error:
        return error
    except (ValueError, RecursionError, MemoryError) as error:
        return SyntaxError(str(error))


def _flatten(
    nodes: list[ast.stmt], lines: list[str], translate: Callable[[str], str], offset: int
) -> Iterator[Statement]:
    for node in nodes:
        source = "\n".join(lines[node.lineno - 1 : node.end_lineno]).strip()
        match node:
            case ast.If(test=ast.Compare() as test) if ast.unparse(test) in _MAIN_GUARDS:
                yield from _flatten(node.body, lines, translate, offset)
            case ast.Expr(ast.Call(args=[*before, ast.Constant(str(body))])) if _WRAPPER.match(
                source
            ):
                yield from parse_cell(body, translate, offset + node.lineno + len(before) - 2)
            case ast.Import(names=[_, _, *_]) | ast.ImportFrom(names=[_, _, *_]):
                # One missing name does not take the others with it.
                ast.increment_lineno(node, offset)
                for name in node.names:
                    single = copy.copy(node)
                    single.names = [name]
                    yield Statement(node.lineno, source, single)
            case _:
                ast.increment_lineno(node, offset)
                yield Statement(node.lineno, source, node)


def _in_scope(node: ast.AST) -> Iterator[ast.AST]:
    yield node
    if not isinstance(node, ast.FunctionDef | ast.ClassDef | ast.Lambda | ast.comprehension):
        for child in ast.iter_child_nodes(node):
            yield from _in_scope(child)


def _bound_by(node: ast.AST) -> str | None:
    match node:
        case ast.Name(id=name, ctx=ast.Store()) | ast.FunctionDef(name) | ast.ClassDef(name):
            return name
        case ast.alias(name, asname):
            return asname or name.partition(".")[0]
    return None
