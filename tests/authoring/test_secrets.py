"""Hidden criteria and withheld values reach no student, by any route."""

import re
import sys

import pytest

import cnngrader
from cnngrader.authoring.loader import load_assignment
from cnngrader.authoring.starter import starter_for
from cnngrader.cli import main
from cnngrader.common.errors import UserError
from cnngrader.grading.score import score
from cnngrader.pipeline import publish
from cnngrader.records.evidence import Compilation, Data, Evidence, Examination, Fit, Model, Network
from tests.helpers.entry_points import Markdown, assignment, notebook, run

RUBRIC = """
title = "Secrets"
[criteria]
zebra = {title = "Zebra", points = 3, check = "equals", variable = "a", value = "zebra", hidden = true}
zebra-2 = {title = "Zebra", points = 3, check = "equals", variable = "zebra", value = 1, hidden = true}
zebra-3 = {title = "Zebra", points = 3, check = "asserts", variable = "a", value = "zebra", hidden = true}
after = {title = "After", points = 1, check = "output-shape", variable = "b", input = [5, 5, 1], layers = [{kind = "flatten"}], requires = ["zebra"]}
wrong = {title = "Wrong", points = 1, check = "equals", variable = "a", value = "zebra", withhold_expected = true}
right = {title = "Right", points = 1, check = "differs", variable = "a", value = "zebra", withhold_expected = true}
broken = {title = "Broken", points = 1, check = "asserts", variable = "a", value = "zebra", withhold_expected = true}
"""  # noqa: E501
CHECKS = """
from cnngrader import Verdict

def equals(work, variable, value):
    found = work.answer(variable).value
    return Verdict(found == value, f"Not {value}.", str(value), str(found), f"Write {value}.")
def differs(work, variable, value):
    return Verdict(True, f"Not {value}.", f"not {value}")
def asserts(work, variable, value):
    assert work.answer(variable).value == value, f"expected {value}"
"""
REGION = "# BEGIN SOLUTION\na = 'zebra'\n# END SOLUTION"


@pytest.fixture
def secrets(tmp_path):
    (assignment(tmp_path / "own", RUBRIC) / "checks.py").write_text(CHECKS)
    notebook(tmp_path / "solutions/own.ipynb", Markdown("<!-- RUBRIC -->"), REGION)
    return tmp_path / "own"


def everything_in(folder):
    return "\n".join(file.read_text("utf-8") for file in folder.rglob("*.*")).lower()


def test_neither_door_shows_a_secret(secrets, tmp_path):
    ada = notebook(tmp_path / "ada.ipynb", "a, b = 'horse', (25,)")
    done = run(
        "pytest",
        f"--cnn-assignment={secrets}",
        "-v",
        "--junitxml=cnn-feedback/j.xml",
        ada,
        cwd=tmp_path,
    )
    main(["grade", str(secrets), str(ada), f"--out={tmp_path / 'class'}", "--jobs=1"])
    for shown in map(everything_in, [tmp_path / "cnn-feedback", tmp_path / "class/ada"]):
        assert "depends on a hidden criterion" in shown
        assert "horse" in shown
        assert "zebra" not in shown
    assert "Hidden criteria, worth 9 more points" in done.stdout
    assert "zebra" not in done.stdout.lower()


def test_the_inline_check_shows_no_secret(secrets, monkeypatch):
    shown = []
    monkeypatch.setattr("cnngrader.commands.inline.display.display", shown.append)
    for name, value in {"a": "horse", "b": (25,)}.items():
        monkeypatch.setattr(sys.modules["__main__"], name, value, raising=False)
    cnngrader.check(secrets)
    text = f"{shown[0]!r}{shown[0]._repr_html_()}".lower()
    assert "horse" in text
    assert "zebra" not in text


def test_a_handout_has_no_secret_and_still_checks_the_rest(secrets, tmp_path):
    assert main(["starter", str(secrets), f"--handout={tmp_path / 'out'}"]) == 0
    assert "zebra" not in everything_in(tmp_path / "out")
    assert not list(tmp_path.glob("out/**/checks.py"))
    public = load_assignment(tmp_path / "out/own")
    assert public.max_score == load_assignment(secrets).max_score
    assert [row.id for row in public.criteria if row.check.__name__ != "instructor_only"] == [
        "after"
    ]
    assert main(["starter", str(secrets), f"--handout={tmp_path / 'out'}"]) == 2


@pytest.mark.parametrize("is_asked", [False, True])
def test_a_check_of_ones_own_is_handed_out_only_if_asked_and_then_alone(secrets, is_asked):
    row = 'open = {title = "Open", points = 1, check = "differs", variable = "a", value = 1%s}'
    assignment(secrets, RUBRIC + row % (", hand_out = true" * is_asked))
    out = secrets.with_name("out")
    assert main(["starter", str(secrets), f"--handout={out}"]) == 0
    assert re.findall(r"def (\w+)", everything_in(out)) == ["differs"] * is_asked
    assert bool(load_assignment(out / "own").rows_using("differs")) == is_asked


@pytest.mark.parametrize("secret", ["hidden", "withhold_expected"])
@pytest.mark.parametrize("cell", [Markdown("Get 77%."), Markdown("{{ accuracy.target }}"), "# 77%"])
def test_a_starter_that_would_state_a_secret_is_refused(tmp_path, secret, cell):
    changes = f"extends = 'overfitting'\ncriteria.accuracy = {{target = 0.77, {secret} = true}}"
    notebook(tmp_path / "solutions/own.ipynb", REGION, cell)
    with pytest.raises(UserError, match=r"cell 2: the text states `accuracy\.target`"):
        starter_for(load_assignment(assignment(tmp_path / "own", changes)))


@pytest.mark.parametrize("training", [0.6, 0.99])  # underfitting, and overfitting past the ceiling
def test_secret_targets_stay_out_of_findings_advice_and_charts(tmp_path, training):
    def reports(name, extra, target=0.773, ceiling=0.887):
        changes = f"""
            extends = "overfitting-mini"
            name = "own"
            criteria.accuracy = {{target = {target}, floor = 0.65 {extra}}}
            criteria.training-accuracy = {{ceiling = {ceiling} {extra}}}
        """
        rubric = load_assignment(assignment(tmp_path / name, changes))
        result = score(rubric, trained(rubric, training), "ada")
        return everything_in(publish(result, tmp_path / f"{name}-out"))

    assert len(set(re.findall(r"77\.3%|88\.7%", reports("open", "")))) == 2
    for secret in ("hidden", "withhold_expected"):
        extra = f", {secret} = true"
        # With other secret values that earn the same points, not one character differs.
        assert reports(secret, extra) == reports(f"{secret}-2", extra, 0.9, 0.8)


def trained(rubric, training_accuracy):
    compilation = Compilation(loss="sparse_categorical_crossentropy", optimizer="Adam")
    history = {"loss": [2.0, 1.0], "accuracy": [0.3, training_accuracy]}
    network = Network(
        style="sequential",
        input_shape=[32, 32, 3],
        output_shape=[2],
        output_activation="softmax",
        layers=[],
    )
    examination = Examination(
        network=network, training_accuracy=training_accuracy, confusion=[[6, 4], [4, 6]]
    )
    return Evidence(
        mode="full",
        confined=True,
        seconds=1,
        file_name="ada.ipynb",
        wanted=rubric.wanted,
        data=Data(
            name="patterns",
            kind="arrays",
            copy_name="",
            classes=["a", "b"],
            training_size=20,
            test_size=20,
            sealed_size=20,
        ),
        fits=[
            Fit(
                cell=1,
                compilation=compilation,
                training=None,
                epochs_asked=2,
                epoch_steps=[1, 1],
                history=history,
            )
        ],
        models=[Model(cell=1, compilation=compilation, fits=[0], examination=examination)],
    )
