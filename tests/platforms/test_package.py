"""What a package carries, and what it never does."""

import io
import os
import shutil
import sys
from zipfile import ZipFile

import numpy as np
import pytest
from hatchling.builders.wheel import WheelBuilder
from PIL import Image

from cnngrader.authoring.loader import load_assignment
from cnngrader.cli import main
from cnngrader.datasets import store, weights
from cnngrader.platforms.bundle import write_wheel
from cnngrader.platforms.job import PlatformJob
from tests.helpers.entry_points import ROOT, assignment, notebook
from tests.helpers.platforms import CHECKS, QUIZ, package, quiz, run

PLATFORMS = ["github", "classroom50", "gradescope"]
ANSWER = "the answer that no student may see"


def contents(path):
    """Every file by name, those inside zips and wheels too."""
    paths = path.rglob("*") if path.is_dir() else [path]
    pending = [(str(file.relative_to(path)), file.read_bytes()) for file in paths if file.is_file()]
    files = {}
    while pending:
        name, content = pending.pop()
        files[name] = content
        if content.startswith(b"PK\x03\x04"):
            archive = ZipFile(io.BytesIO(content))
            pending += [(f"{name}/{inner}", archive.read(inner)) for inner in archive.namelist()]
    return files


@pytest.mark.parametrize("platform", PLATFORMS)
def test_no_solution_goes_along(tmp_path, platform, capsys):
    parent = quiz(
        tmp_path / "parent", f"# {ANSWER}\n[criteria.old]\ntitle = {ANSWER!r}\ncheck = 'x'"
    )
    child = assignment(tmp_path / "child", 'extends = "../parent"\ncriteria.old.remove = true')
    (parent / "starter.ipynb").unlink()
    for path in (child / "solution.ipynb", parent / "worked.ipynb", parent / "key.py"):
        notebook(path, f"# {ANSWER}")
    marked = f"# BEGIN SOLUTION\nq1 = {ANSWER!r}\n# END SOLUTION"
    notebook(tmp_path / "solutions" / "child.ipynb", marked)

    files = contents(package(child, platform, tmp_path / "out"))
    assert any(name.endswith("child/starter.ipynb") for name in files)
    assert any(name.endswith("cnngrader/pipeline.py") for name in files)
    assert not [name for name, content in files.items() if ANSWER.encode() in content]
    assert not [name for name in files if "solution.ipynb" in name or "solutions" in name]
    assert "solution.ipynb, key.py, worked.ipynb" in capsys.readouterr().out


def test_a_chain_of_assignments_arrives_whole(tmp_path):
    parent = assignment(tmp_path / "far" / "away", 'extends = "shapes"' + QUIZ)
    (parent / "checks.py").write_text(CHECKS)
    (parent / "word.txt").write_text("kernel")
    child = assignment(tmp_path / "shapes", f"extends = {str(parent)!r}\ncriteria.own.points = 1")
    notebook(child / "starter.ipynb", "q1 = ...")
    before = load_assignment(child)
    out = package(child, "classroom50", tmp_path / "out", "--quick", "--time-limit=50")
    shutil.rmtree(tmp_path / "far")
    shutil.rmtree(child)

    order = PlatformJob.read(out / "bundle")
    after = load_assignment(order.assignment)
    varying = {"folders": True, "criteria": {"__all__": {"check"}}}
    assert after.model_dump(exclude=varying) == before.model_dump(exclude=varying)
    assert (order.mode, order.time_limit) == ("quick", 50)
    assert after.file("word.txt").read_text() == "kernel"


def with_own_images(tmp_path, name):
    random = np.random.default_rng(0)
    for index in range(24):
        path = tmp_path / "photos" / f"class-{index % 2}" / f"{index}.png"
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(random.integers(0, 256, (16, 16, 3), np.uint8)).save(path)
    folder = quiz(tmp_path / "quiz")
    assignment(folder, f"dataset = {name!r}\nweights = [{name!r}]" + QUIZ + "hidden = true")
    with ZipFile(tmp_path / "base.keras", "w") as base:
        base.writestr("config.json", "{}")
    weights.add(name, tmp_path / "base.keras", (-1, 1))
    return folder, store.add(name, tmp_path / "photos")


def test_own_images_and_weights_arrive_whole_and_are_called_public(tmp_path, capsys, monkeypatch):
    monkeypatch.setenv("CNNGRADER_HOME", str(tmp_path / "ours"))
    folder, ours = with_own_images(tmp_path, "packaged-birds")
    bundle = package(folder, "classroom50", tmp_path / "out") / "bundle"
    said = capsys.readouterr().out
    assert "hidden criteria" in said
    assert "sealed images of packaged-birds with their labels" in said
    assert "No score will be recorded, because own " in said

    fetch = sys.executable, "-Im", "cnngrader.platforms", "fetch", f"--bundle={bundle}"
    assert run(*fetch, cwd=tmp_path, CNNGRADER_HOME=tmp_path / "theirs").returncode == 0
    monkeypatch.setenv("CNNGRADER_HOME", str(tmp_path / "theirs"))
    assert contents(store.find("packaged-birds").folder) == contents(ours.folder)
    carried = weights.find("packaged-birds")["base.keras"]
    assert carried.read_bytes() == (tmp_path / "base.keras").read_bytes()


def test_a_bundle_too_large_for_classroom50_is_refused(tmp_path, capsys):
    folder = quiz(tmp_path / "quiz")
    (folder / "word.txt").write_bytes(os.urandom(10 * 2**20))
    assert main(["package", str(folder), "--for=classroom50", f"--out={tmp_path / 'out'}"]) == 2
    assert "at most 10" in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("platform", PLATFORMS)
def test_the_patterns_seed_goes_only_where_it_stays_secret(tmp_path, platform, private_home):
    files = contents(package("overfitting-mini", platform, tmp_path / "out"))
    seed = (private_home / "secret" / "seed").read_bytes()
    assert (seed in files.values()) == (platform == "gradescope")


def test_the_wheel_has_what_one_built_from_the_checkout_has(tmp_path):
    ours = ZipFile(write_wheel(tmp_path))
    theirs = ZipFile(next(WheelBuilder(str(ROOT)).build(directory=str(tmp_path / "built"))))
    assert set(ours.namelist()) == set(theirs.namelist())
    (name,) = [name for name in ours.namelist() if name.endswith("entry_points.txt")]
    assert ours.read(name).split() == theirs.read(name).split()


def test_it_installs_from_where_the_instructor_says(tmp_path):
    folder, address = quiz(tmp_path / "quiz"), "git+https://example.org/course/grader@v1"
    assignment(folder, f'install_from = "{address}"\npackages = ["yaml"]' + QUIZ)
    bundle = package(folder, "classroom50", tmp_path / "address") / "bundle"
    first, *pins = (bundle / "requirements.txt").read_text().splitlines()
    assert first == address
    assert pins[-1].lower().startswith("pyyaml==")
    assert not list(bundle.glob("*.whl"))

    wheel = write_wheel(tmp_path)
    bundle = package(folder, "classroom50", tmp_path / "file", f"--install-from={wheel}") / "bundle"
    assert (bundle / (bundle / "requirements.txt").read_text().split()[0]).read_bytes() == (
        wheel.read_bytes()
    )


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("shapes --for=github --install-from=cnngrader", "never a package name"),
        ("shapes --for=github --install-from=../absent.whl", "cannot install from"),
        ("shapes --for=github --runs-on=a]b", "labels with commas"),
        ("shapes --for=github --action-repo=grader", "OWNER/REPO@REF"),
        ("shapes --for=gradescope --reporter", "only with --for github"),
        ("shapes --for=gradescope --time-limit=0", "above zero"),
        ("shapes --for=gradescope --submitted-model", "official test split"),
        ("shapes --for=github --out=.", "already exists"),
        ("peeking --for=gradescope", "may be a solution"),
        ("marked --for=github", "still holds a marked solution"),
    ],
)
def test_a_mistake_is_refused_and_leaves_nothing(tmp_path, monkeypatch, capsys, words, message):
    notebook(quiz(tmp_path / "peeking") / "solution.ipynb", "q1 = 1")
    (tmp_path / "peeking" / "checks.py").write_text(CHECKS.replace("word.txt", "solution.ipynb"))
    notebook(quiz(tmp_path / "marked") / "starter.ipynb", "# BEGIN SOLUTION\n1\n# END SOLUTION")
    monkeypatch.chdir(tmp_path)
    assert main(["package", *words.split()]) == 2
    assert message in capsys.readouterr().err
    assert sorted(path.name for path in tmp_path.iterdir()) == ["marked", "peeking"]


def test_a_tensorflow_that_the_platform_cannot_install_is_named(tmp_path, monkeypatch, capsys):
    installed = {"tensorflow": "2.20.0", "keras": "3.13.2", "numpy": "2.1.3"}
    monkeypatch.setattr("cnngrader.platforms.bundle.version", installed.get)
    assert main(["package", "shapes", "--for", "github", "--out", str(tmp_path / "out")]) == 0
    assert "your TensorFlow, 2.20.0, which" in " ".join("".join(capsys.readouterr()).split())
