"""Follows a notebook's own loops round by round, so that one that trains can be ended gently.

Each loop is rewritten to take its items from `Rounds.follow`. Ending it there is a `break`, so the
code after the loop runs, as it does after a `fit` that was cut short.
"""

import ast
import builtins
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from importlib.machinery import FileFinder, SourceFileLoader
from pathlib import Path
from typing import Any

from cnngrader.confined.exporting import ROUNDS


class LoopRewriter(ast.NodeTransformer):
    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.AST:
        """A generator's loop makes batches, and a compiler would not know our function."""
        names = (ast.unparse(decorator).partition("(")[0] for decorator in node.decorator_list)
        is_compiled = any(name.endswith("jit") for name in names)
        return node if _yields(node) or is_compiled else self.generic_visit(node)

    def visit_For(self, node: ast.For) -> ast.AST:
        self.generic_visit(node)
        node.iter = _followed(node.iter, node)
        return node

    def visit_ListComp(self, node: ast.ListComp) -> ast.AST:
        self.generic_visit(node)
        for loop in node.generators:
            loop.iter = loop.iter if loop.is_async else _followed(loop.iter, node)
        return node

    def visit_While(self, node: ast.While) -> ast.AST:
        self.generic_visit(node)
        if node.orelse:
            return node
        leave = ast.If(ast.UnaryOp(ast.Not(), node.test), [ast.Break()], [])
        forever = ast.parse("__import__('itertools').repeat(())", mode="eval").body
        loop = ast.For(
            ast.Tuple([], ast.Store()), _followed(forever, node), [leave, *node.body], []
        )
        return ast.copy_location(loop, node)


def _yields(node: ast.AST) -> bool:
    own = (part for part in ast.iter_child_nodes(node) if not isinstance(part, ast.FunctionDef))
    return isinstance(node, ast.Yield | ast.YieldFrom) or any(map(_yields, own))


def _followed(items: ast.expr, loop: ast.AST) -> ast.expr:
    may_end_early = any(isinstance(p, ast.Break | ast.Return | ast.While) for p in ast.walk(loop))
    arguments = [items, ast.Constant(may_end_early)]
    return ast.copy_location(ast.Call(ast.Name(ROUNDS, ast.Load()), arguments, []), items)


def rewrite_helper_modules(folder: Path) -> None:
    class Loader(SourceFileLoader):
        def get_code(self, fullname: str) -> Any:
            tree = LoopRewriter().visit(ast.parse(self.get_data(self.path), self.path))
            return compile(ast.fix_missing_locations(tree), self.path, "exec", dont_inherit=True)

    def finder(path: str) -> FileFinder:
        if not Path(path).resolve().is_relative_to(folder) or not Path(path).is_dir():
            raise ImportError(path)
        return FileFinder(path, (Loader, [".py"]))

    sys.path_hooks.insert(0, finder)
    sys.path_importer_cache.pop(str(folder), None)


@dataclass(eq=False)
class Loop:
    """One run of a loop, from its first round to its end."""

    items: Any
    may_end_early: bool
    has_failed: bool = False  # an exception ended it
    # The id of the frame, and the instruction, that left it early: by `break`, or by an exception.
    left_at: tuple[int, int] | None = None
    # A watcher sets these once the loop has done something of interest.
    is_ended: bool = False
    goes_on: Callable[["Loop"], bool] | None = None
    at_end: Callable[["Loop"], None] | None = None

    def has_next_round(self) -> bool:
        """Call this once, at the end of each round."""
        return not self.is_ended and (not self.goes_on or self.goes_on(self))


def length(items: Any) -> int | None:
    try:
        return len(items)
    except Exception:  # a stream without end may raise anything
        return None


class Rounds:
    def __init__(self) -> None:
        self.running: list[Loop] = []  # the outermost first
        self._thread = threading.get_ident()
        vars(builtins)[ROUNDS] = self.follow

    def follow(self, items: Iterable[Any], may_end_early: bool) -> Iterable[Any]:
        if threading.get_ident() != self._thread:
            return items
        return self._rounds(iter(items), Loop(items, may_end_early))

    def _rounds(self, items: Iterator[Any], loop: Loop) -> Iterator[Any]:
        self.begin(loop)
        try:
            for item in items:
                yield item
                if not loop.has_next_round():
                    return
        except BaseException:
            loop.has_failed = not loop.may_end_early
            if frame := sys._getframe().f_back:
                loop.left_at = id(frame), frame.f_lasti
            raise
        finally:
            self.end(loop)

    def begin(self, loop: Loop) -> Loop:
        self.running.append(loop)
        return loop

    def end(self, loop: Loop | None) -> None:
        if loop and loop in self.running:
            self.running.remove(loop)
            if loop.at_end:
                loop.at_end(loop)

    def end_all(self) -> None:
        for loop in self.running[::-1]:
            self.end(loop)
