"""Gradescope's autograder zip, and its results.json."""

import json
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from zipfile import ZIP_DEFLATED, ZipFile, ZipInfo

from cnngrader.common.files import write_atomically
from cnngrader.common.phrases import points
from cnngrader.common.text import log_safe, printable
from cnngrader.grading.registry import for_review
from cnngrader.grading.score import for_student
from cnngrader.platforms.bundle import TEMPLATES, Bundle
from cnngrader.platforms.job import RESERVED_SECONDS, blank_result
from cnngrader.records.result import CriterionResult, Metrics, Result
from cnngrader.records.tasks import METRICS
from cnngrader.reports import wording
from cnngrader.reports.markdown import render_markdown
from cnngrader.reports.terminal import criterion_text, render_text

MAX_MINUTES = 40
UNFINISHED = "it was ended early, perhaps for want of memory. Tell your instructor"


def report(result: Result, out: Path) -> int:
    # Only instructors see what is printed.
    print(render_text(result, width=100, colour=False))
    for note in result.review:
        print(log_safe(f"To review: {note}"))
    write_atomically(out / "results.json", results_json(result))
    return 0


def _leaderboard(metrics: Metrics) -> Iterator[dict[str, object]]:
    if metrics.accuracy is not None:
        yield {"name": "Accuracy (%)", "value": round(100 * metrics.accuracy, 2)}
    for name, value in metrics.others.items():
        if name in METRICS and METRICS[name].is_share:
            yield {"name": f"{METRICS[name].title} (%)", "value": round(100 * value, 2)}
        elif name in METRICS:
            yield {"name": METRICS[name].title, "value": value, "order": "asc"}


def results_json(result: Result) -> str:
    standing = wording.standing(result)
    tests = list(map(_test, result.criteria))
    is_unfinished = any(row.is_open_unasked for row in result.criteria)
    if not standing.final:
        note = printable(f"{standing.headline}. {standing.detail} {result.message}")
        only_written = {row.reason for row in result.criteria} - {None} == {"manual"}
        name = "Written answers to mark" if only_written else standing.label
        # A hidden test keeps students from seeing a total, and a visible one tells them why.
        tests[:0] = [{"name": name, "output": note, "visibility": v} for v in ("hidden", "visible")]
    results = {
        "score": result.score,
        "execution_time": round(result.seconds),
        "output": render_markdown(for_student(result)),
        "output_format": "md",
        "test_output_format": "text",
        "test_name_format": "text",
        "stdout_visibility": "hidden",
        "extra_data": {"status": result.status, "review": result.review},
        "tests": tests,
        "leaderboard": [] if for_review(result.findings) else list(_leaderboard(result.metrics)),
    }
    if is_unfinished:
        # Any number would be published along with the real grades, so none is given. Gradescope
        # then takes the run for a failure of the autograder, which is what it is.
        del results["score"]
        for test in tests:
            test.pop("score", None)
    return json.dumps(results, indent=2, allow_nan=False)


def _test(row: CriterionResult) -> dict[str, Any]:
    answer = f"\n\n{printable(row.written_answer)}" if row.written_answer else ""
    test = {
        "name": row.title or row.id,
        "output": criterion_text(row) + answer,
        "visibility": "hidden" if row.hidden else "visible",
    }
    if row.status == "ungraded":  # with a score, it would show as a failed zero
        return test | {"name": f"Open: {test['name']} ({wording.marks(row)})"}
    if row.status == "blocked":  # Gradescope has no such status
        test["name"] = f"Blocked: {test['name']}"
    status = "passed" if row.status == "passed" else "failed"
    return {**test, "score": row.score, "max_score": row.max_score, "status": status}


def package(bundle: Bundle, out: Path) -> Iterator[str]:
    """Write the zip. Yields what to do next."""
    assignment = bundle.assignment
    with TemporaryDirectory() as draft, ZipFile(out, "w") as archive:
        folder = bundle.write(Path(draft), with_secret=True)
        unfinished = blank_result(assignment, bundle.mode, trouble=UNFINISHED)
        (folder / "unfinished.json").write_text(results_json(unfinished))
        for path in sorted(filter(Path.is_file, folder.rglob("*"))):
            _add_to_zip(archive, path.relative_to(draft).as_posix(), path.read_bytes())
        for name in ("setup.sh", "run_autograder"):
            # Read as text, so that a checkout with Windows line ends gives scripts that run.
            _add_to_zip(archive, name, (TEMPLATES / name).read_text().encode(), 0o755)

    rows = blank_result(assignment, bundle.mode).criteria
    by_hand = sum(row.max_score for row in rows if row.reason == "manual")
    automatic = sum(row.max_score for row in rows) - by_hand
    size = "4.0 CPU, 6.0GB RAM" if assignment.dataset else "2.0 CPU, 3.0GB RAM"
    needed = (bundle.seconds + RESERVED_SECONDS) / 60
    minutes = next((step for step in (10, 20, 30) if step >= needed), MAX_MINUTES)
    yield "Upload it under Configure Autograder, on the Ubuntu 22.04 base image. Keep it private."
    yield (
        f"In the settings, choose {size} (the default is too little for TensorFlow), a timeout of "
        f"{minutes} minutes, and {points(automatic)} autograder points."
    )
    if needed > MAX_MINUTES and bundle.mode == "full":
        yield bundle.time_warning(60 * MAX_MINUTES - RESERVED_SECONDS)
    if by_hand:
        yield f"Enable manual grading, with a question for the other {points(by_hand)} points."
    if assignment.dataset and bundle.mode != "quick":
        yield "Enable the leaderboard if you want students ranked by what was measured."


def _add_to_zip(archive: ZipFile, name: str, content: bytes, mode: int = 0o644) -> None:
    """With no date, so that the same files give the same zip, and with Unix rights anywhere."""
    entry = ZipInfo(name)
    entry.create_system, entry.external_attr = 3, (0o100000 | mode) << 16
    archive.writestr(entry, content, ZIP_DEFLATED)
