"""Runs cells statement by statement, so that an error costs only what depends on it.

What a failed statement should have set is taken out of the namespace. Whatever needed it then
fails too, and is traced to the first error, instead of running on a stale or half-built value.
"""

import __future__

import ast
import asyncio
import inspect
import linecache
import signal
import sys
from collections.abc import Awaitable, Callable, Collection
from functools import partial, wraps
from types import ModuleType
from typing import Any, NamedTuple

from IPython.core.interactiveshell import ExecutionResult, InteractiveShell
from IPython.display import display

from cnngrader.confined.exporting import clip, message_of
from cnngrader.confined.notebook import failures
from cnngrader.confined.notebook.colab import Rewriter
from cnngrader.confined.notebook.journal import Journal, KernelEnded
from cnngrader.confined.notebook.parsing import Statement, parse_cell
from cnngrader.records.evidence import MAX_ERRORS, Error

_UNSET = object()
_DRAWS_IMAGES = {"imshow", "matshow"}
_TAKES_GRADIENTS = {"gradient", "backward"}


class TimeLimit(BaseException):
    """Not an `Exception`, so that `except Exception` in a loop does not swallow it."""


class Consequence(Exception):
    """Raised in place of work that an earlier error has made meaningless."""

    def __init__(self, message: str, error: int) -> None:
        super().__init__(message)
        self.error = error


class Verbs(NamedTuple):
    """The framework's functions and methods that say what a failed statement was for."""

    build: Collection[str] = ()
    train: Collection[str] = ()
    evaluate: Collection[str] = ()
    load_weights: Collection[str] = ()
    use_gpu: Collection[str] = ()
    freeze: Collection[str] = ()
    switch_mode: Collection[str] = ()


class StatementRunner:
    def __init__(self, shell: InteractiveShell, journal: Journal) -> None:
        self.after_failure: list[
            Callable[[Statement, BaseException, int, dict[str, Any]], None]
        ] = []
        self.before_statement: list[Callable[[Statement], None]] = []
        self.after_statement: list[Callable[[], None]] = []
        self.after_cell: list[Callable[[], None]] = []
        self.half_built: Callable[[Statement], set[str]] = lambda statement: set()
        self.verbs = Verbs()
        self._shell = shell
        self._journal = journal
        self.rewriters: list[ast.NodeTransformer] = [Rewriter(journal)]
        self._spoiled: dict[str, int] = {}
        self._failed_star_import: int | None = None
        self._running = False
        self._fits_before = 0  # as the running statement began
        self._future = 0  # compiler flags from `from __future__ import annotations`
        self._ordinary_run = shell.run_cell_async
        # ipykernel reads this signature to learn which options this version of IPython takes.
        vars(shell)["run_cell_async"] = wraps(self._ordinary_run)(partial(self._run_cell))
        if hasattr(signal, "SIGALRM"):
            # Training stops itself at the limit. Anything else is interrupted soon after.
            pause = journal.plan.limits.grace_seconds / 4
            signal.signal(signal.SIGALRM, self._time_is_up)
            signal.setitimer(signal.ITIMER_REAL, min(journal.seconds_left + pause, 10**8), pause)

    async def _run_cell(
        self, source: str, store_history: bool = False, silent: bool = False, **options: Any
    ) -> ExecutionResult:
        if self._running or silent:
            return await self._ordinary_run(source, store_history, silent, **options)
        journal = self._journal
        journal.cell += 1
        file = failures.CELL_FILE.format(journal.cell)
        linecache.cache[file] = (len(source), None, source.splitlines(keepends=True), file)
        with self._shell.builtin_trap:
            statements = parse_cell(source, self._shell.transform_cell)
            for statement in statements:
                is_last = statement is statements[-1]
                show = is_last and not source.rstrip().endswith(";")
                await self._run(statement, file, show, is_last)
                self._checkpoint(self.after_statement)
        self._checkpoint(self.after_cell)
        result = ExecutionResult(None)
        result.execution_count = journal.cell
        return result

    async def _run(self, statement: Statement, file: str, show: bool, is_last: bool) -> None:
        namespace = self._shell.user_ns
        before = {name: namespace.get(name, _UNSET) for name in statement.assigns}
        self._fits_before = len(self._journal.seen.fits)
        self._journal.asked_a_person = 0
        with self._journal.watching("a statement"):
            for look in self.before_statement:
                look(statement)
        try:
            try:
                self._running = True
                number = self._journal.position.statement + 1
                if halt := self._journal.move_to(statement=number, ends_cell=is_last, fit=None):
                    raise KernelEnded(halt)
                await self._execute(statement, file, show)
            finally:
                self._running = False
        except SystemExit as exit:
            if exit.code:
                self._failed(statement, exit, before)
        except BaseException as error:
            self._failed(statement, error, before)

    async def _execute(self, statement: Statement, file: str, show: bool) -> None:
        if isinstance(statement.code, SyntaxError):
            statement.code.filename = file
            raise statement.code
        node = ast.fix_missing_locations(self._rewritten(statement.code))
        namespace, flags = self._shell.user_ns, self._future | ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
        if show and isinstance(node, ast.Expr):
            code = compile(ast.Expression(node.value), file, "eval", flags)
        else:
            code = compile(ast.Module([node], []), file, "exec", flags)
        self._future |= code.co_flags & __future__.annotations.compiler_flag
        value = eval(code, namespace)
        if code.co_flags & inspect.CO_COROUTINE:
            value = await self._within_limit(value)
        if value is not None:
            namespace["_"] = value
            display(value, include=["text/plain", "image/png", "image/jpeg"])

    def _rewritten(self, code: ast.stmt) -> ast.stmt:
        for rewriter in self.rewriters:
            code = rewriter.visit(code)
        return code

    async def _within_limit(self, waiting: Awaitable[Any]) -> Any:
        """While a statement awaits, SIGALRM would raise in the event loop, so time it out here."""
        limit = asyncio.timeout(self._journal.seconds_left)
        try:
            async with limit:
                return await waiting
        except TimeoutError:
            if limit.expired():
                self._time_is_up()
            raise

    def _failed(
        self, statement: Statement, exception: BaseException, before: dict[str, Any]
    ) -> None:
        journal, errors = self._journal, self._journal.seen.errors
        cause = self._cause(exception)
        message = message_of(exception).replace(str(journal.scratch), "")
        trace = failures.student_traceback(exception, str(journal.scratch))
        frames = "\n".join(filter(None, (trace, f"{type(exception).__name__}: {message}")))
        print(clip(frames, 2_000), file=sys.stderr)
        if len(errors) == MAX_ERRORS:
            errors.pop()  # the earliest ones are the causes, and the latest may matter
            self._spoiled = {name: at for name, at in self._spoiled.items() if at < len(errors)}
            cause = cause if cause != len(errors) else None
        index = len(errors) if cause is None else cause
        namespace = self._shell.user_ns
        meant = failures.likely_meant(exception, namespace)
        named = statement.mentions(namespace) | {meant or ""}
        spoiled = self._spoil(statement, before, index)
        errors.append(
            Error(
                cell=journal.cell,
                line=statement.line,
                statement=clip(statement.source, 1_000),
                kind=clip(type(exception).__name__),
                message=message,
                traceback=clip(frames, 3_000),
                spoiled=[clip(name) for name in sorted(spoiled)[:100]],
                caused_by=cause,
                missing=failures.missing_name(exception),
                meant=meant,
                needs_outside=bool(journal.asked_a_person) or failures.needs_outside(exception),
                would_build=statement.calls_any(self.verbs.build),
                would_evaluate=statement.calls_any(self.verbs.evaluate),
                would_load_weights=statement.calls_any(self.verbs.load_weights),
                would_use_gpu=statement.reaches_any(self.verbs.use_gpu, namespace),
                would_draw_images=not named.isdisjoint(_DRAWS_IMAGES),
                would_freeze=not named.isdisjoint(self.verbs.freeze),
                would_switch_mode=not named.isdisjoint(self.verbs.switch_mode),
                would_train=statement.reaches_any(self.verbs.train, namespace),
                only_resembles_training=self._only_resembles_training(named),
                after_training=len(journal.seen.fits) > self._fits_before,
                fits_before=len(journal.seen.fits),
                after_cut=journal.was_cut,
                halt=exception.halt.kind if isinstance(exception, KernelEnded) else None,
            )
        )
        if "*" in statement.assigns:
            self._failed_star_import = index
        with journal.watching("following an error"):
            for react in self.after_failure:
                react(statement, exception, index, spoiled)

    def _only_resembles_training(self, named: set[str]) -> bool:
        """As a saliency map does, or `fit` on one of scikit-learn's estimators."""
        verbs = named.intersection(self.verbs.train)
        kinds = (type(self._shell.user_ns.get(name)) for name in named)
        classes = [
            each for name in named if isinstance(each := self._shell.user_ns.get(name), type)
        ]
        fits_estimator = any(hasattr(kind, "get_params") for kind in (*kinds, *classes))
        steps = verbs - _TAKES_GRADIENTS - ({"fit"} if fits_estimator else set())
        return bool(verbs) and not steps and "apply" not in named

    def _spoil(self, statement: Statement, before: dict[str, Any], error: int) -> dict[str, Any]:
        """Take out what it should have set, and return that."""
        namespace = self._shell.user_ns
        is_import = isinstance(statement.code, ast.Import | ast.ImportFrom)
        spoiled = {
            name for name in statement.changes if not isinstance(namespace.get(name), ModuleType)
        }
        if hasattr(statement.code, "body"):  # a block that got as far as compiling had built it
            spoiled = {name for name in spoiled if not _is_compiled(namespace.get(name))}
        with self._journal.watching("following an error"):
            spoiled |= self.half_built(statement)
        for name, old in before.items():
            value = namespace.get(name, _UNSET)
            # A variable that the statement did set before failing is kept. So is a name that an
            # earlier import gave.
            if value is _UNSET or (value is old and not is_import):
                spoiled.add(name)
        self._spoiled |= dict.fromkeys(spoiled, error)
        return {name: namespace.pop(name, None) for name in spoiled}

    def _cause(self, exception: BaseException) -> int | None:
        if isinstance(exception, Consequence):
            return exception.error
        if isinstance(exception, NameError):
            return self._spoiled.get(
                failures.missing_name(exception) or "", self._failed_star_import
            )
        return None

    def _checkpoint(self, steps: list[Callable[[], None]]) -> None:
        for step in [*steps, self._journal.write]:
            with self._journal.watching("keeping the record"):
                step()

    def _time_is_up(self, *_: object) -> None:
        if self._running and not self._journal.busy:
            raise TimeLimit(f"the limit of {self._journal.plan.limits.seconds:g} seconds ran out")


def _is_compiled(value: Any) -> bool:
    return getattr(value, "__dict__", {}).get("compiled") is True
