"""What an instructor should know about a package before using it."""

from collections.abc import Iterator

from cnngrader.common.places import CHECKS_FILE
from cnngrader.platforms.bundle import Bundle
from cnngrader.platforms.runner import before_running


def cautions(bundle: Bundle, platform: str, *, has_own_runner: bool) -> Iterator[str]:
    assignment = bundle.assignment
    if assignment.gpu and bundle.mode == "full" and not has_own_runner:
        runner = "" if platform == "gradescope" else ", a self-hosted GPU runner"
        yield (
            "This assignment needs a GPU and hosted machines have none, so its accuracy would stay "
            f"open. Use --quick, --submitted-model{runner} or a -mini assignment."
        )
    if left_out := bundle.left_out():
        yield f"Left out, as checks.py does not name them: {', '.join(left_out)}."
    if platform == "gradescope":
        return
    exposed = ["the whole rubric"]
    if any(row.is_secret for row in assignment.criteria):
        exposed.append("its hidden criteria and withheld values")
    if assignment.file(CHECKS_FILE):
        exposed.append("checks.py and the files it names")
    if bundle.has_own_data:
        exposed.append(f"the sealed images of {assignment.dataset} with their labels")
    readers = "Anyone with its address" if platform == "classroom50" else "Students"
    yield f"NOT SECRET. {readers} can read this package: {'; '.join(exposed)}."
    if assignment.dataset == "patterns":
        yield "The seed of your sealed patterns is not in it, so each runner draws its own."
    rows = before_running(assignment, bundle.mode).criteria
    if apart := [row.id for row in rows if row.hidden or row.reason == "manual"]:
        yield (
            f"No score will be recorded, because {', '.join(apart)} cannot be shown or judged "
            "there. For a score on the rest, extend the assignment with `remove = true` on these."
        )
