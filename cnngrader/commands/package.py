import shutil
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

from cnngrader.common.errors import UserError

if TYPE_CHECKING:
    from cnngrader.platforms.bundle import Bundle


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("assignment", metavar="NAME|DIR")
    parser.add_argument(
        "--for", dest="platform", required=True, choices=["github", "classroom50", "gradescope"]
    )
    parser.add_argument(
        "--out", type=Path, metavar="PATH", help="default: NAME-PLATFORM, or NAME-gradescope.zip"
    )
    modes = parser.add_mutually_exclusive_group()
    for mode, meaning in {
        "quick": "cut training short: feedback, but no accuracy and no grade",
        "submitted-model": "measure the .keras file that is handed in with the notebook",
    }.items():
        modes.add_argument(f"--{mode}", dest="mode", action="store_const", const=mode, help=meaning)
    parser.add_argument("--time-limit", type=float, metavar="SECONDS")
    parser.add_argument(
        "--install-from",
        metavar="SOURCE",
        help="an address or wheel to install cnngrader from; default: the assignment's "
        "install_from, or else a wheel of this copy",
    )
    github = parser.add_argument_group("with --for github")
    github.add_argument(
        "--action-repo",
        metavar="OWNER/REPO@REF",
        help="keep the grader and rubric in this repository of yours, not in each student's",
    )
    github.add_argument("--runs-on", metavar="LABELS", help="such as self-hosted,gpu")
    github.add_argument(
        "--reporter", action="store_true", help="send the points to GitHub Classroom's reporter"
    )


def run(arguments: Namespace) -> int:
    from cnngrader.platforms import classroom50, github, gradescope

    platform, bundle = arguments.platform, _bundle(arguments)
    options = {name: getattr(arguments, name) for name in ("action_repo", "runs_on", "reporter")}
    if platform != "github" and any(options.values()):
        raise UserError("--action-repo, --runs-on and --reporter go only with --for github.")
    suffix = ".zip" if platform == "gradescope" else ""
    out = arguments.out or Path(f"{bundle.assignment.name}-{platform}{suffix}")
    if out.exists():
        raise UserError(f"{out} already exists. Remove it, or choose another with --out.")
    with TemporaryDirectory() as folder:  # so that a refusal leaves nothing behind
        draft = Path(folder, "package")
        if platform == "github":
            notes = list(github.package(bundle, draft, **options))
        else:
            module = gradescope if platform == "gradescope" else classroom50
            notes = list(module.package(bundle, draft))
        out.parent.mkdir(parents=True, exist_ok=True)
        shutil.move(draft, out)
    notes += _cautions(bundle, platform, has_own_runner=bool(arguments.runs_on))
    print(f"Wrote {out}.", *notes, sep="\n- ")
    return 0


def _bundle(arguments: Namespace) -> "Bundle":
    from cnngrader.assignment.loader import load_assignment
    from cnngrader.platforms.bundle import Bundle

    assignment = load_assignment(arguments.assignment).installed_from(arguments.install_from)
    bundle = Bundle(assignment, arguments.mode or "full", arguments.time_limit)
    bundle.check()
    return bundle


def _cautions(bundle: "Bundle", platform: str, *, has_own_runner: bool) -> Iterator[str]:
    from cnngrader.platforms.runner import before_running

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
    if assignment.file("checks.py"):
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
