"""docs/rubric.md is complete, and following docs/authors.md leads from `new` to a graded class."""

import ast
import inspect
import re
import shlex
import shutil
from pathlib import Path
from typing import get_args

import numpy as np
import pytest
from PIL import Image
from pydantic import BaseModel

from cnngrader.authoring.loader import load_assignment
from cnngrader.authoring.starter import starter_for
from cnngrader.cli import main
from cnngrader.datasets import store
from cnngrader.grading.registry import built_in_checks, known_findings
from cnngrader.records.evidence import Layer, Role
from cnngrader.records.rubric import Assignment, Criterion, TrialOptions
from cnngrader.submissions.frameworks import framework_of
from cnngrader.submissions.reader import read_submission
from tests.helpers.entry_points import ROOT, Graded, assignment, notebook

GUIDE, PAGE = ((ROOT / f"docs/{name}.md").read_text("utf-8") for name in ("authors", "rubric"))


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("CNNGRADER_HOME", str(tmp_path / "home"))


def example(language, holding=""):
    return next(
        each for each in re.findall(rf"```{language}\n(.*?)```", GUIDE, re.S) if holding in each
    )


def row(name):
    return "".join(re.findall(rf"^\| (?:`\w+`, )*`{name}`.*", PAGE, re.M))


def draw_photos(folder, count):
    random = np.random.default_rng(list(folder.name.encode()))
    for channel, name in enumerate(["robin", "parrot", "jay"]):
        (folder / name).mkdir(parents=True)
        for number in range(count):
            pixels = random.integers(0, 130, (40, 48, 3), "uint8")
            pixels[..., channel] += 100
            Image.fromarray(pixels).save(folder / name / f"{number}.png")


def test_every_check_and_option_is_on_the_page():
    for name, check in built_in_checks().items():
        assert row(name), name
        assert (f"`{name}` *" in row(name)) == ("architecture_rule" in vars(check)), name
        for option in list(inspect.signature(check).parameters)[1:]:
            assert f"`{option}`" in row(name), (name, option)


def test_every_field_is_on_the_page():
    fields = Assignment.model_fields | Criterion.model_fields | TrialOptions.model_fields
    for name, field in fields.items():
        assert row(name) or name in (
            "folders",
            "part",
            "id",
            "options",
            "trial",
            "unrecorded",
            "metric",
        ), name
        if isinstance(field.default, BaseModel):
            assert all(f"`{inner}`" in row(name) for inner in type(field.default).model_fields)


def test_the_first_commands_lead_to_a_graded_class(capsys):
    draw_photos(Path("photos"), 30)
    *preparing, grading = (shlex.split(line)[1:] for line in example("sh").splitlines())
    for command in preparing:
        assert main(command) == 0, capsys.readouterr()
    assert "warning" not in capsys.readouterr().out
    Path("submissions").mkdir()
    shutil.copy("solutions/birds.ipynb", "submissions/ada.ipynb")
    shutil.copy("handout/birds.ipynb", "submissions/bo.ipynb")
    notebook(Path("submissions/cy.ipynb"), "raise ValueError")
    assert main(grading) == 0
    results = [Graded(Path("feedback", id)) for id in ("ada", "bo", "cy")]
    assert [(each["status"], each["score"]) for each in results] == [
        ("graded", 100),
        ("graded", 10),
        ("graded", 0),
    ]
    assert not results[1]["errors"]  # the starter's own two cells are harmless in the sandbox
    assert len(list(Path("handout/data/birds").glob("*/*"))) == 90 - store.find("birds").sealed_size
    assert load_assignment("handout/birds").max_score == 100
    assert "GlobalMax" not in "".join(file.read_text() for file in Path("handout").rglob("*.ipynb"))


def test_the_trial_on_the_page_is_a_whole_assignment(capsys):
    rubric, checks = example("toml", "Pooling"), example("python", "def pooling")
    assert len((rubric + checks).splitlines()) < 30
    (assignment(Path("pooling"), rubric) / "checks.py").write_text(checks)
    solution = example("python", "def average_pool"), example("python", "def corners")
    notebook(Path("solutions/pooling.ipynb"), *solution)
    assert main(["validate", "pooling"]) == main(["starter", "pooling", "--handout=out"]) == 0
    assert "warning" not in capsys.readouterr().out
    assert main(["check", "out/pooling", "solutions/pooling.ipynb"]) == 0
    notebook(Path("ada.ipynb"), "def average_pool(x, n): return x[::n, ::n]")
    assert main(["check", "out/pooling", "ada.ipynb"]) == 1
    assert "one corner" in Graded(Path("cnn-feedback/ada")).criteria["pool"]["message"]


@pytest.mark.parametrize("framework", ["keras", "torch"])
@pytest.mark.parametrize(
    ("start", "check"),
    [
        ("--trials", "block"),
        ("--dataset=mnist", "accuracy"),
        ("--dataset=scenes", "metric"),
        ("--dataset=dots", "metric"),
    ],
)
def test_each_kind_of_assignment_has_a_template(framework, start, check):
    rng = np.random.default_rng(0)
    np.savez("dots", x_train=rng.integers(0, 255, (40, 9, 8), "uint8"), y_train=rng.random((40, 2)))
    store.add("dots", "dots.npz")
    assert main(["new", "own", start, f"--framework={framework}"]) == 0
    own, solution = load_assignment("own"), read_submission(Path("solutions/own.ipynb"))
    assert (own.max_score, len(own.rows_using(check))) == (100, 1)
    assert [framework_of(solution, own.frameworks)] == own.frameworks == [framework]
    ast.parse("\n".join(cell.source for cell in solution.cells if cell.kind == "code"))


def test_a_set_with_parts_is_loaded_by_its_training_folder():
    for part in ("train", "test"):
        draw_photos(Path("photos", part), 4)
    store.add("birds", "photos")
    assert main(["new", "birds", "--dataset=birds"]) == 0
    assert main(["starter", "birds", "--handout=out"]) == 0
    assert "data/birds/train" in Path("out/birds.ipynb").read_text()
    assert len(list(Path("out/data/birds/train").glob("*/*"))) == 12


def test_the_extension_on_the_page_has_a_starter():
    assert "80%" in starter_for(
        load_assignment(assignment(Path("week3"), example("toml", "extends")))
    )


def test_a_scaffolded_extension_follows_its_own_figures():
    assert main(["new", "week3", "--extends=overfitting"]) == 0
    file = Path("week3/assignment.toml")
    file.write_text(file.read_text().replace("# target = 0.85", "target = 0.77"))
    starter = starter_for(load_assignment("week3"))
    assert ("77%" in starter, "85%" in starter, "=week3 " in starter) == (True, False, True)


def test_extending_ones_own_assignment_keeps_its_checks():
    assert main(["new", "course/base", "--trials"]) == 0
    assert main(["new", "private/exam", "--extends=course/base"]) == 0
    (small,) = load_assignment("private/exam").rows_using("overlap")
    assert inspect.getfile(small.check).endswith("base/checks.py")
    assert Path("private/solutions/exam.ipynb").exists()


@pytest.mark.parametrize("arguments", ["shapes", "taken", "a --dataset=birds", "a --extends=b"])
def test_a_refused_scaffold_writes_nothing(arguments):
    notebook(Path("solutions/taken.ipynb"), "mine = 1")
    assert main(["new", *arguments.split()]) == 2
    assert [str(path) for path in Path().rglob("*")] == ["solutions", "solutions/taken.ipynb"]


def test_every_finding_is_on_its_page():
    listed = re.findall(r"^\| `([\w-]+)`", (ROOT / "docs/findings.md").read_text("utf-8"), re.M)
    assert sorted(listed) == sorted(known_findings())


def test_every_role_and_field_of_a_layer_is_on_the_page():
    for name in [*get_args(Role), *Layer.model_fields]:
        assert f"`{name}`" in PAGE, name


def test_a_copied_solution_sends_students_to_its_own_rubric():
    assignment(Path("week3"), 'extends = "shapes"\ntitle = "Week 3"')
    Path("solutions").mkdir()
    shutil.copy(ROOT / "solutions/shapes.ipynb", "solutions/week3.ipynb")
    starter = starter_for(load_assignment("week3"))
    assert "--cnn-assignment=week3 week3.ipynb" in starter
    assert "# Week 3" in starter
