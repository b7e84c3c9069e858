import shutil
from argparse import ArgumentParser, Namespace
from pathlib import Path
from tempfile import TemporaryDirectory

from cnngrader.commands.options import add_assignment, add_install_from, add_run_options
from cnngrader.common.errors import UserError


def add_arguments(parser: ArgumentParser) -> None:
    add_assignment(parser)
    parser.add_argument(
        "--for", dest="platform", required=True, choices=["github", "classroom50", "gradescope"]
    )
    parser.add_argument(
        "--out", type=Path, metavar="PATH", help="default: NAME-PLATFORM, or NAME-gradescope.zip"
    )
    add_run_options(parser)
    add_install_from(parser)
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
    from cnngrader.authoring.loader import load_assignment
    from cnngrader.platforms import classroom50, github, gradescope
    from cnngrader.platforms.bundle import Bundle, cautions

    assignment = load_assignment(arguments.assignment).installed_from(arguments.install_from)
    platform, bundle = arguments.platform, Bundle(assignment, arguments.mode, arguments.time_limit)
    bundle.check()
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
    notes += cautions(bundle, platform, has_own_runner=bool(arguments.runs_on))
    print(f"Wrote {out}.", *notes, sep="\n- ")
    return 0
