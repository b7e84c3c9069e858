"""What the platforms' scripts run, as `python -I -m cnngrader.platforms STEP`."""

import shutil
import sys
import time
from argparse import ArgumentParser, Namespace
from pathlib import Path

from pydantic import ValidationError

from cnngrader.authoring.loader import load_assignment
from cnngrader.authoring.rubric_files import shipped_names
from cnngrader.common.errors import UserError
from cnngrader.common.places import home
from cnngrader.common.text import log_safe
from cnngrader.datasets import store, weights
from cnngrader.platforms import classroom50, github, gradescope
from cnngrader.platforms.job import HOME, JOB_FILE, PlatformJob, grade


def main() -> int:
    parser = ArgumentParser(prog="cnngrader.platforms")
    parser.add_argument("step", choices=["extra", "fetch", "github", "classroom50", "gradescope"])
    parser.add_argument("--bundle", type=Path, required=True)
    parser.add_argument("--root", type=Path, help="the folder that the platform fills")
    parser.add_argument("--out", type=Path)
    parser.add_argument("--deadline", type=float)
    for name in ("assignment", "mode", "time-limit", "submission"):  # the action's inputs
        parser.add_argument(f"--{name}", default="")
    try:
        return _run(parser.parse_args())
    except (UserError, OSError) as error:
        print(log_safe(f"cnngrader: {error}"), file=sys.stderr)
        return 2


def _run(arguments: Namespace) -> int:
    job, bundle, root = _job(arguments), arguments.bundle, arguments.root
    if arguments.step == "extra":  # that the action has to install
        print("torch" if "torch" in load_assignment(job.assignment).frameworks else "")
        return 0
    if arguments.step == "fetch":
        if (bundle / HOME).is_dir():
            shutil.copytree(bundle / HOME, home(), dirs_exist_ok=True)
        assignment = load_assignment(job.assignment)
        if assignment.dataset:
            store.fetch(assignment.dataset)
        for name in assignment.weights:
            weights.fetch(name)
        return 0
    if arguments.step == "gradescope":
        deadline = time.time() + 60 * gradescope.MAX_MINUTES
        submission = root / "submission"
        result = grade(job, submission, hidden=[root], deadline=deadline, may_use_guest=True)
        return gradescope.report(result, root / "results")
    submission = root / arguments.submission
    if not submission.resolve().is_relative_to(root.resolve()):  # such as a link to our own files
        raise UserError(f"submission: {arguments.submission} leads out of the repository.")
    result = grade(job, submission, hidden=[root, bundle], deadline=arguments.deadline)
    if arguments.step == "classroom50":
        return classroom50.report(result, root)
    return github.report(result, arguments.out)


def _job(arguments: Namespace) -> PlatformJob:
    """The bundle's job, where there is one, with the action's inputs over it."""
    name = arguments.assignment
    if name and name not in shipped_names() and not Path(name).is_absolute():
        raise UserError(
            f"assignment: choose from {', '.join(shipped_names())}. A folder in the student's "
            "repository is never used: for your own, see `cnngrader package`."
        )
    stored = (
        dict(PlatformJob.read(arguments.bundle)) if (arguments.bundle / JOB_FILE).exists() else {}
    )
    given = {"assignment": name, "mode": arguments.mode, "time_limit": arguments.time_limit}
    try:
        return PlatformJob.model_validate(
            stored | {key: text for key, text in given.items() if text}
        )
    except ValidationError as error:
        problem = error.errors()[0]
        raise UserError(f"{str(problem['loc'][0]).replace('_', '-')}: {problem['msg']}.") from None


if __name__ == "__main__":
    sys.exit(main())
