"""GitHub Actions: the template repository, and a job's log, annotations, summary and outputs."""

import base64
import json
import math
import os
import re
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from cnngrader.authoring.handout import write_handout
from cnngrader.authoring.scaffold import render_file
from cnngrader.common.errors import UserError
from cnngrader.common.text import log_safe, one_line
from cnngrader.pipeline import publish
from cnngrader.platforms.bundle import TEMPLATES, TOP, Bundle
from cnngrader.platforms.job import all_passed, grader_failed, public_view
from cnngrader.records.result import CriterionResult, Result
from cnngrader.reports import errors, wording
from cnngrader.reports.markdown import render_markdown
from cnngrader.reports.terminal import criterion_text, render_text

LOCAL_ACTION = ".github/cnngrader"
# Characters, for all rows together: the reporter gets them in one variable of at most 128 KiB.
REPORTER_TEXT = 12_000
SPARE_MINUTES = 20  # to install, download and examine

MAX_ANNOTATIONS = 9  # of each kind; a step may have ten
MAX_MARKDOWN = 120_000  # characters: a release takes 125,000, and a job summary 1 MiB


def report(result: Result, out: Path) -> int:
    """The step's exit status."""
    shown = public_view(result)
    final = wording.standing(shown).final
    folder = publish(shown, out)
    log(shown)
    append("GITHUB_STEP_SUMMARY", markdown(shown))
    for_reporter = json.dumps(reporter_result(shown), ensure_ascii=False).encode()
    set_outputs(
        {
            "status": shown.status,
            "score": f"{shown.score:g}" if final else "",
            "max-score": f"{shown.max_score:g}" if final else "",
            "feedback": str(folder),
            "result": base64.b64encode(for_reporter).decode(),
        }
    )
    return int(not all_passed(shown))


def reporter_result(shown: Result) -> dict[str, Any]:
    """For GitHub Classroom's reporter, which records no points when `max_score` is 0."""
    final = wording.standing(shown).final
    room = REPORTER_TEXT // (len(shown.criteria) + 1)
    tests = [_reporter_test(row, room, final) for row in shown.criteria]
    if not final:
        message = log_safe(one_line(f"{headline(shown)}. {shown.message}")[:1000])
        tests.insert(0, {"name": "Standing", "status": "error", "score": 0, "message": message})
    return {
        "version": 1,
        "status": "error" if grader_failed(shown) else "pass" if all_passed(shown) else "fail",
        "max_score": shown.max_score if final else 0,
        "tests": tests,
    }


def _reporter_test(row: CriterionResult, room: int, final: bool) -> dict[str, Any]:
    """The reporter prints `message` only for an error, and `test_code` for any row."""
    name = log_safe(one_line(f"{row.title[:100]} ({wording.marks(row)})"))
    text = criterion_text(row)[:room]
    test = {"name": name, "score": row.score if final else 0, "line_no": 0}
    if row.status == "ungraded":
        return test | {"status": "error", "message": f"Not judged: {name}. {text}"}
    if row.status == "passed":
        return test | {"status": "pass"}
    if row.status == "blocked":  # the reporter has no such status
        test["name"] = f"Blocked: {name}"
    return test | {"status": "fail", "test_code": text}


def package(
    bundle: Bundle, out: Path, *, action_repo: str | None, runs_on: str | None, reporter: bool
) -> Iterator[str]:
    """Write the students' template, and the action in it or beside it. Yields what to do next."""
    if action_repo and not re.fullmatch(r"[\w.-]+/[\w./-]+@[\w./-]+", action_repo):
        raise UserError("Write --action-repo as OWNER/REPO@REF, such as my-course/grader@main.")
    labels = [label.strip() for label in (runs_on or "ubuntu-latest").split(",")]
    if not all(re.fullmatch(r"[\w.-]+", label) for label in labels):
        raise UserError("Write --runs-on as labels with commas between, such as self-hosted,gpu.")
    template = out / "template"
    if bundle.starters:
        write_handout(bundle.assignment, bundle.starters, template)
    action = out / "grader" if action_repo else template / LOCAL_ACTION
    bundle.write(action)
    shutil.copyfile(TOP / "action.yml", action / "action.yml")
    # Git must neither change a byte of the bundle nor leave any of it out.
    (action / ".gitattributes").write_text("* -text\n")
    (action / ".gitignore").write_text("!*\n")
    (template / ".github" / "workflows").mkdir(parents=True)
    (template / ".github" / "workflows" / "cnngrader.yml").write_text(
        render_file(
            TEMPLATES / "workflow.yml",
            action=action_repo or f"./{LOCAL_ACTION}",
            labels=labels,
            minutes=math.ceil(bundle.seconds / 60) + SPARE_MINUTES,
            quick=bundle.mode == "quick",
            reporter=reporter,
        )
    )
    yield "Push the folder template/ as the repository that students start from."
    if action_repo:
        yield (
            f"Push the folder grader/ as {action_repo}. If that repository is private, open it to "
            "your organization under Settings > Actions > General > Access."
        )
    else:
        yield (
            f"The rubric is in {LOCAL_ACTION} in each student's repository. With --action-repo it "
            "stays in one of yours, where you can also correct it later."
        )
    yield (
        "A student can edit their workflow. For credit, grade the collected repositories with "
        "`cnngrader grade`."
    )


def headline(result: Result) -> str:
    standing = wording.standing(result)
    return f"{standing.label}: {standing.headline}"


def log(result: Result) -> None:
    print(render_text(result, width=100, colour=False))
    standing = wording.standing(result)
    detail = f"{standing.headline}. {standing.detail} {result.message}"
    _annotate("notice" if standing.final else "warning", standing.label, one_line(detail))
    failures, _ = errors.up_front(result)
    for failure in failures:
        _annotate("error", failure.title, f"{failure.error.summary}\n{failure.cost_in_full}")
    missed = [row for row in result.criteria if row.status in ("failed", "partial")]
    for row in [row for row in missed if not row.error][: MAX_ANNOTATIONS - len(failures)]:
        _annotate("error", f"{row.title} ({wording.marks(row)})", criterion_text(row))
    for finding in result.findings[:MAX_ANNOTATIONS]:
        _annotate("warning", finding.title, f"{finding.message}\n{finding.advice}")


def markdown(result: Result) -> str:
    text = render_markdown(result)
    if len(text) > MAX_MARKDOWN:  # at a line's end, so that no code span is cut open
        return text[:MAX_MARKDOWN].rpartition("\n")[0] + "\n\nThe rest is in the HTML report.\n"
    return text


def set_outputs(outputs: dict[str, str]) -> None:
    append("GITHUB_OUTPUT", "".join(f"{name}={one_line(text)}\n" for name, text in outputs.items()))


def append(variable: str, text: str) -> None:
    with Path(os.environ[variable]).open("a", encoding="utf-8", errors="replace") as file:
        file.write(text)


def _annotate(kind: str, title: str, message: str) -> None:
    title = _escaped(one_line(title)).replace(":", "%3A").replace(",", "%2C")
    print(f"::{kind} title={title}::{_escaped(message.strip()[:4000])}")


def _escaped(text: str) -> str:
    return log_safe(text).replace("%", "%25").replace("\n", "%0A")
