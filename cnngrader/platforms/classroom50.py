"""Classroom 50's autograder folder, and the files that its runner reads."""

import json
import math
import os
import shutil
import tarfile
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

from cnngrader.common.errors import UserError
from cnngrader.common.files import write_atomically
from cnngrader.platforms import github
from cnngrader.platforms.bundle import TEMPLATES, Bundle
from cnngrader.platforms.job import all_passed, grader_failed, public_view
from cnngrader.records.result import CriterionResult, Result
from cnngrader.reports import wording
from cnngrader.reports.html import render_html

REPORT = "cnn-report.html"
MAX_BUNDLE = 10 * 2**20
USUAL_SECONDS = 480  # what its 15 minutes leave for a notebook, after installing and examining


def report(result: Result, checkout: Path) -> int:
    """Always exits 0, or the runner drops these files. A student's link is never followed."""
    shown = public_view(result)
    github.log(shown)
    with suppress(IsADirectoryError):
        write_atomically(checkout / REPORT, render_html(shown))
    write_atomically(checkout / "release-body.md", github.markdown(shown))
    write_atomically(checkout / "result.json", json.dumps(_identity() | scores(shown), indent=2))
    # With "error" there is no release, so the gradebook keeps the last real score.
    status = "error" if grader_failed(shown) else "success" if all_passed(shown) else "failure"
    github.set_outputs({"status": status, "summary": github.headline(shown)})
    return 0


def scores(shown: Result) -> dict[str, Any]:
    """Whole numbers only. What is not final is 0/0: Classroom 50's "submitted, not graded"."""
    if wording.standing(shown).final:
        scale = next(
            (n for n in (1, 10) if all(_is_whole(n * row.max_score) for row in shown.criteria)), 100
        )
        tests = [_test(row, row.title or row.id, scale) for row in shown.criteria]
    else:
        tests = [
            {"test-name": github.headline(shown), "passed": False, "score": 0, "max-score": 0},
            *(_test(row, f"{row.title} ({wording.marks(row)})", 0) for row in shown.criteria),
        ]
    return {key: sum(test[key] for test in tests) for key in ("score", "max-score")} | {
        "tests": tests
    }


def _test(row: CriterionResult, name: str, scale: int) -> dict[str, Any]:
    most, passed = round(row.max_score * scale), row.status == "passed"
    # Rounding must not turn a near miss into full marks.
    points = most if passed else max(0, min(math.floor(row.score * scale + 0.5), most - 1))
    return {"test-name": name, "passed": passed, "score": points, "max-score": most}


def _is_whole(number: float) -> bool:
    return math.isclose(number, round(number))


def _identity() -> dict[str, str]:
    variables = {
        "classroom": "CLASSROOM",
        "assignment": "ASSIGNMENT",
        "assignment_type": "ASSIGNMENT_TYPE",
        "owner": "OWNER",
        "submission": "SUBMISSION_TAG",
        "commit": "COMMIT_URL",
        "release": "RELEASE_URL",
        "review": "REVIEW_URL",
    }
    return {
        "schema": "classroom50/result/v1",
        **{key: os.environ[variable] for key, variable in variables.items()},
        "datetime": datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ"),
    }


def package(bundle: Bundle, out: Path) -> Iterator[str]:
    """Write the autograder's folder. Yields what to do next."""
    bundle.write(out)
    shutil.copyfile(TEMPLATES / "autograder.py", out / "autograder.py")
    with TemporaryFile() as file:
        with tarfile.open(fileobj=file, mode="w:gz", compresslevel=6) as archive:
            archive.add(out, bundle.assignment.name)
        if (size := file.tell()) > MAX_BUNDLE:
            raise UserError(
                f"This would be {size / 2**20:.1f} MiB, and Classroom 50 takes at most 10. Use a "
                "smaller or a built-in data set, or another platform."
            )
    yield "Commit its contents as CLASSROOM/autograders/ASSIGNMENT/ in your classroom50 repository."
    yield f"Add {REPORT} to the assignment's submission release files (`release_assets`)."
    if bundle.seconds > USUAL_SECONDS and bundle.mode == "full":
        yield bundle.time_warning(USUAL_SECONDS)
