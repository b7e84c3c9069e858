"""The folder that every package carries: the grader, the assignment and its own data."""

import ast
import shutil
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from importlib.metadata import PackageNotFoundError, packages_distributions, version
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory

import tomli_w
from hatchling.builders.wheel import WheelBuilder
from packaging.version import Version

from cnngrader.authoring.handout import store_starters
from cnngrader.authoring.loader import load_assignment
from cnngrader.authoring.recordings import copy_recordings, require_recordings
from cnngrader.authoring.rubric_files import read_rubric_files
from cnngrader.authoring.starter import find_solution, starters_for
from cnngrader.common.errors import UserError
from cnngrader.common.places import (
    CHECKS_FILE,
    PACKAGE,
    RECORDINGS,
    RUBRIC_FILE,
    SHIPPED,
    STARTER,
    STARTERS,
    home,
)
from cnngrader.datasets import store, weights
from cnngrader.datasets.catalogue import SOURCES
from cnngrader.datasets.generated import GENERATED
from cnngrader.platforms.job import HOME, PlatformJob, blank_result
from cnngrader.records.evidence import Mode
from cnngrader.records.rubric import Assignment
from cnngrader.sandbox.config import prepare, require_fitting_mode

BUNDLE = "bundle"
TEMPLATES = Path(__file__).with_name("templates")
PINNED = ["keras", "numpy", "tensorflow"]  # so that a release in mid-term changes nobody's grade
OLDEST_TENSORFLOW = Version("2.22")  # that has a build for the platforms' Python

# Holds `_FILES`: a checkout's top folder, or the package itself when installed from a wheel.
TOP = SHIPPED.parent
_FILES = ("action.yml", "pyproject.toml")


@dataclass(frozen=True)
class Bundle:
    assignment: Assignment
    mode: Mode
    time_limit: float | None

    @property
    def seconds(self) -> float:
        return self.time_limit or self.assignment.limits.seconds

    @property
    def has_own_data(self) -> bool:
        return self.assignment.dataset not in (None, *GENERATED, *SOURCES)

    @cached_property
    def starters(self) -> list[tuple[Assignment, str]]:
        if not any(part.starter or find_solution(part) for part in self.assignment.parts):
            return []
        for part, starter in (starters := starters_for(self.assignment)):
            if "BEGIN SOLUTION" in starter:
                raise UserError(f"{part.starter} still holds a marked solution.")
        return starters

    def check(self) -> None:
        """Refuse a mode or time limit that the platform would, without downloading anything."""
        require_recordings(self.assignment)
        require_fitting_mode(self.assignment, self.mode)
        source = SOURCES.get(self.assignment.dataset or "")
        local = None if source else self.assignment.dataset
        has_test_split = source and len(source.sizes) > 1
        prepare(
            self.assignment.model_copy(update={"dataset": local, "weights": []}),
            "full" if has_test_split else self.mode,
            confine=False,
            time_limit=self.time_limit,
        )

    def write(self, parent: Path, *, with_secret: bool = False) -> Path:
        """`with_secret` adds the seed of sealed images and trials' secret cases: it is private."""
        folder = parent / BUNDLE
        folder.mkdir(parents=True)
        own = self._write_assignments(folder / "assignments")
        copy_recordings(self.assignment, self.assignment.criteria, own, with_secret=with_secret)
        load_assignment(own)  # fails here, not on the platform, if checks.py lacks a file
        name = own.relative_to(folder).as_posix()
        PlatformJob(assignment=name, mode=self.mode, time_limit=self.time_limit).write(folder)
        extra = ["torch", "torchvision"] if "torch" in self.assignment.frameworks else []
        extra += ["lightning"] if extra and find_spec("lightning") else []
        lines = [self._grader(folder), *_pins([*extra, *self.assignment.packages])]
        (folder / "requirements.txt").write_text("\n".join(lines) + "\n", "utf-8")
        for path in [*self._data(with_secret), *self._own_weights()]:
            _copy(path, folder / HOME / path.relative_to(home()))
        return folder

    def left_out(self) -> list[str]:
        """What lies in the assignment's folders but is not carried."""
        return [
            entry.name
            for folder in self.assignment.folders
            for entry in sorted(set(folder.iterdir()) - set(_code_and_its_files(folder)))
            if entry.name not in (RUBRIC_FILE, STARTER, STARTERS, RECORDINGS, "__pycache__")
            and entry.name[0] != "."
        ]

    def time_warning(self, seconds: int) -> str:
        return (
            f"The platform leaves a notebook about {seconds} seconds, not {self.seconds:g}. One "
            "that needs more is left open. To make a shorter limit the rule, give --time-limit."
        )

    def _write_assignments(self, root: Path) -> Path:
        """The merged rubric, so that no comment and nothing overridden or removed goes along.

        The folders that it extends keep only their code.
        """
        folders = self.assignment.folders
        rubric = read_rubric_files(folders[0]).merged
        rubric["criteria"] = {
            row.id: rubric["criteria"][row.id] for row in self.assignment.criteria
        }
        places = [f"{depth}/{source.name}" for depth, source in enumerate(folders)]
        for depth, source in enumerate(folders):
            (target := root / places[depth]).mkdir(parents=True)
            link = {"extends": f"../../{places[depth + 1]}"} if source != folders[-1] else {}
            (target / RUBRIC_FILE).write_text(
                tomli_w.dumps(link if depth else link | rubric), "utf-8"
            )
            for path in _code_and_its_files(source):
                _copy(path, target / path.name)
        store_starters(self.starters, root / places[0])
        return root / places[0]

    def _grader(self, folder: Path) -> str:
        source = self.assignment.install_from
        if source is None:
            return f"./{write_wheel(folder).name}"
        if "://" in source and not source.startswith(("file:", "git+file:")):
            return source
        if not source.endswith(".whl") or not Path(source).is_file():
            raise UserError(
                f"A platform cannot install from {source}. Give --install-from an https:// or "
                "git+https:// address, or the path of a wheel on this machine."
            )
        return f"./{Path(shutil.copy(source, folder)).name}"

    def _own_weights(self) -> Iterator[Path]:
        for name in set(self.assignment.weights) - weights.BASES.keys():
            weights.fetch(name)
            yield from (path.parent for path in weights.find(name).values() if path)

    def _data(self, with_secret: bool) -> list[Path]:
        name = self.assignment.dataset
        if name and self.has_own_data:
            copy = store.fetch(name).folder
            return [copy, copy.with_name("current")]
        if name in GENERATED and with_secret:
            store.fetch(name)
            return [home() / "secret"]
        return []


def _pins(packages: list[str]) -> Iterator[str]:
    """`packages` are import names. Only an installed copy tells which project each belongs to."""
    providers = packages_distributions() if packages else {}
    if absent := [name for name in packages if name not in providers]:
        raise UserError(
            f"The assignment allows `{absent[0]}`. Install it beside cnngrader first, so that the "
            "platform can install the same."
        )
    for project in dict.fromkeys([*PINNED, *(p for name in packages for p in providers[name])]):
        with suppress(PackageNotFoundError):
            yield f"{project}=={version(project).partition('+')[0]}"


def _code_and_its_files(folder: Path) -> list[Path]:
    """checks.py, and the files and folders beside it whose names it holds in quotes."""
    if not (code := folder / CHECKS_FILE).is_file():
        return []
    named = {
        node.value.removeprefix("./").partition("/")[0]
        for node in ast.walk(ast.parse(code.read_bytes()))
        if isinstance(node, ast.Constant) and isinstance(node.value, str)
    }
    files = [
        entry
        for entry in folder.iterdir()
        if entry.name in named - {RUBRIC_FILE, STARTER, RECORDINGS}
    ]
    for path in [*files, *(inner for entry in files for inner in entry.rglob("*"))]:
        if "solution" in path.name.lower() or path.suffix.lower() == ".ipynb":
            raise UserError(
                f"{code} seems to use {path}, which may be a solution and so is never packaged. "
                "Keep what the check needs in a file of another name and kind."
            )
    return [code, *files]


def _copy(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    if source.is_dir():
        shutil.copytree(source, target, copy_function=shutil.copyfile, dirs_exist_ok=True)
    else:
        shutil.copyfile(source, target)


def write_wheel(folder: Path) -> Path:
    """A wheel of the running cnngrader, built from a temporary copy laid out as a checkout."""
    with TemporaryDirectory() as name:
        checkout = Path(name)
        for tree in (PACKAGE, SHIPPED):
            shutil.copytree(
                tree, checkout / tree.name, ignore=_left_out, copy_function=shutil.copyfile
            )
        for file in _FILES:
            shutil.copyfile(TOP / file, checkout / file)
        (checkout / "README.md").touch()
        return Path(next(iter(WheelBuilder(name).build(directory=str(folder)))))


def _left_out(_: str, names: list[str]) -> list[str]:
    return [
        name
        for name in names
        if name in ("__pycache__", SHIPPED.name, *_FILES)
        or name.startswith(".")
        or (name.endswith(".ipynb") and name != STARTER)  # any other may be a solution
    ]


def cautions(bundle: Bundle, platform: str, *, has_own_runner: bool) -> Iterator[str]:
    """What an instructor should know about a package before using it."""
    assignment = bundle.assignment
    if assignment.gpu and bundle.mode == "full" and not has_own_runner:
        runner = "" if platform == "gradescope" else ", a self-hosted GPU runner"
        yield (
            "This assignment needs a GPU and hosted machines have none, so its accuracy would stay "
            f"open. Use --quick, --submitted-model{runner} or a -mini assignment."
        )
    if find_spec("tensorflow") and Version(version("tensorflow")) < OLDEST_TENSORFLOW:
        yield (
            f"This package asks for your TensorFlow, {version('tensorflow')}, which the platform's "
            "Python 3.14 cannot install. Run `pip install -U tensorflow`, and package it again."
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
    if any(row.is_recorded for row in assignment.criteria):
        yield (
            "Trials are graded there on their public cases, whose results students can read. The "
            "secret cases stay here, for `cnngrader grade`."
        )
    if assignment.dataset in GENERATED:
        yield "The seed of your sealed images is not in it, so each runner draws its own."
    rows = blank_result(assignment, bundle.mode).criteria
    if apart := [row.id for row in rows if row.hidden or row.reason == "manual"]:
        yield (
            f"No score will be recorded, because {', '.join(apart)} cannot be shown or judged "
            "there. For a score on the rest, extend the assignment with `remove = true` on these."
        )
