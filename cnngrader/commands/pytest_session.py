"""A pytest session that grades: one item for each criterion of each submission."""

from collections.abc import Generator, Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

import pytest

from cnngrader.authoring.loader import load_assignment
from cnngrader.commands.checking import grade_each, summary
from cnngrader.common.errors import UserError
from cnngrader.common.logs import be_verbose
from cnngrader.records.evidence import Mode
from cnngrader.records.result import CriterionResult, Result


class GradingRun:
    def __init__(self, config: pytest.Config) -> None:
        self.config = config
        self.results: list[tuple[Result, Path]] = []
        try:
            self.assignment = load_assignment(config.option.cnn_assignment)
            self.mode = _mode(config)
            self.paths = _submissions(config)
        except UserError as error:
            raise pytest.UsageError(str(error)) from None
        self.out = config.invocation_params.dir / config.option.cnn_out
        if config.option.verbose > 0:
            be_verbose()
        config.option.tbstyle = "no"  # the table at the end says it all, once
        config.option.reportchars = ""

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection(self, session: pytest.Session) -> bool:
        """Pytest's own collection would import a student's modules, so it is not used."""
        root = self.config.rootpath
        for path in self.paths:
            name = str(path.relative_to(root)) if path.is_relative_to(root) else path.name
            node = SubmissionNode.from_parent(session, name=name, path=path, run=self, nodeid=name)
            session.items += session.genitems(node)
        self.config.hook.pytest_collection_modifyitems(
            session=session, config=self.config, items=session.items
        )
        self.config.hook.pytest_collection_finish(session=session)
        session.testscollected = len(session.items)
        return True

    @pytest.hookimpl(wrapper=True)
    def pytest_runtestloop(self, session: pytest.Session) -> Generator[None, object, object]:
        """Grade first, while pytest is not capturing output, so that progress can be seen."""
        nodes = dict.fromkeys(item.parent for item in session.items)
        if nodes and not self.config.option.collectonly:
            try:
                self._grade([node for node in nodes if isinstance(node, SubmissionNode)])
            except UserError as error:
                raise pytest.UsageError(str(error)) from None
        return (yield)

    def _grade(self, nodes: list["SubmissionNode"]) -> None:
        paths, limit = [node.path for node in nodes], self.config.option.cnn_time_limit
        graded = grade_each(self.assignment, paths, self.mode, limit, self.out)
        for outcome, node in zip(graded, nodes, strict=True):
            node.result = outcome[0]
            self.results.append(outcome)

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        writer = self.config.get_terminal_writer()
        for result, folder in self.results:
            writer.line()
            writer.line(summary(result, folder, width=writer.fullwidth, colour=writer.hasmarkup))


class SubmissionNode(pytest.Collector):
    result: Result

    def __init__(self, *, run: GradingRun, **details: Any) -> None:
        super().__init__(**details)
        self._run = run

    def collect(self) -> Iterator["CriterionItem"]:
        for row in self._run.assignment.criteria:
            if not row.hidden:
                yield CriterionItem.from_parent(self, name=row.id)


class CriterionItem(pytest.Item):
    parent: SubmissionNode

    @cached_property
    def _criterion(self) -> CriterionResult | None:
        return next((row for row in self.parent.result.criteria if row.id == self.name), None)

    def setup(self) -> None:
        """What could not be graded is an error, so that an unfinished grading never looks green."""
        if self.parent.result.status == "unreadable":
            pytest.fail(self.parent.result.message, pytrace=False)
        row = self._criterion
        if row and (row.is_open_unasked or (row.status == "blocked" and row.error)):
            _fail(row)

    def runtest(self) -> None:
        if self._criterion is None:
            pytest.skip("Left out in this mode.")
        if self._criterion.status in ("blocked", "ungraded"):
            pytest.skip(self._criterion.message)
        if self._criterion.status != "passed":
            _fail(self._criterion)

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, self.name


def _fail(criterion: CriterionResult) -> None:
    from cnngrader.reports.terminal import criterion_text

    pytest.fail(criterion_text(criterion), pytrace=False)


def _mode(config: pytest.Config) -> Mode:
    if config.option.cnn_quick and config.option.cnn_submitted_model:
        raise UserError("Choose one of --cnn-quick and --cnn-submitted-model.")
    if config.option.cnn_submitted_model:
        return "submitted-model"
    return "quick" if config.option.cnn_quick else "full"


def _submissions(config: pytest.Config) -> list[Path]:
    from cnngrader.submissions.names import submission_id

    if getattr(config.option, "numprocesses", None):
        raise UserError(
            "Leave out -n. To grade many submissions in parallel, use `cnngrader grade`."
        )
    if not config.option.file_or_dir:
        raise UserError(
            "Name the notebook to grade, as in: pytest --cnn-assignment=NAME submission.ipynb"
        )
    paths: dict[str, Path] = {}
    for name in config.option.file_or_dir:
        path = (config.invocation_params.dir / name).resolve()
        if not path.exists():
            raise UserError(f"There is no file called {name}.")
        if (other := paths.setdefault(submission_id(path).casefold(), path)) != path:
            raise UserError(
                f"{other} and {path} would share one feedback folder. Grade them one at a time."
            )
    return list(paths.values())
