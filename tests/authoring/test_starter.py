"""A starter is its solution with the marked regions taken out, and never leaks one."""

from pathlib import Path
from unittest.mock import Mock, call, patch

import nbformat
import pytest
from IPython.core.inputtransformer2 import TransformerManager
from nbformat import v4

from cnngrader.authoring.loader import load_assignment
from cnngrader.authoring.rubric_files import shipped_names
from cnngrader.authoring.starter import make_starter, starter_for
from cnngrader.cli import main
from cnngrader.common.errors import UserError
from cnngrader.common.places import SHIPPED
from tests.helpers.entry_points import Markdown, assignment, notebook

SOLUTIONS = Path(__file__).parents[2] / "solutions"
REGION = "# BEGIN SOLUTION\nsecret = 1\n# END SOLUTION"
RUBRIC = """
title = "Test"
gpu = true
limits = {seconds = 600, memory_gb = 3}
criteria.a = {title = "Rows | columns", points = 7.5, check = "anything"}
criteria.b = {title = "A secret test", points = 2.5, check = "anything", hidden = true}
"""


@pytest.fixture
def starter(tmp_path):
    (tmp_path / "assignment.toml").write_text(RUBRIC)
    (tmp_path / "checks.py").write_text("def anything(work): ...")

    def make(*cells):
        cells = [v4.new_code_cell(cell) if isinstance(cell, str) else cell for cell in cells]
        nbformat.write(v4.new_notebook(cells=cells), tmp_path / "solution.ipynb")
        return make_starter(tmp_path / "solution.ipynb", load_assignment(tmp_path))

    return make


def sources(text):
    """Without the two cells that every starter gets."""
    cells = nbformat.reads(text, 4).cells
    return [cell.source for cell in cells if not cell.source.startswith("# Feedback ")]


@pytest.mark.parametrize("name", shipped_names())
def test_each_shipped_starter_is_made_from_its_solution(name):
    made = make_starter(SOLUTIONS / f"{name}.ipynb", load_assignment(name))
    assert (SHIPPED / name / "starter.ipynb").read_text("utf-8") == made


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_region_becomes_its_replacement_or_a_todo(starter, newline):
    cell = """def f():
    # BEGIN SOLUTION
    #| if ready:
    #|     x = ...
    #|
    x = secret
    # END SOLUTION
    return x
def g():
    # BEGIN SOLUTION
    return secret
    # END SOLUTION """
    assert sources(starter(cell.replace("\n", newline))) == [
        "def f():\n    if ready:\n        x = ...\n\n    return x\ndef g():\n    ...  # TODO"
    ]


def test_a_written_answer_is_taken_out(starter):
    cell = v4.new_markdown_cell("Why?\n<!-- BEGIN SOLUTION -->\nSecret.\n<!-- END SOLUTION -->")
    assert sources(starter(cell)) == ["Why?\n*Write your answer here.*"]


def test_the_rubric_and_limits_come_from_the_assignment(starter):
    rubric, _ = sources(starter(v4.new_markdown_cell("<!-- RUBRIC -->"), REGION))
    assert r"| Rows \| columns | 7.5 |" in rubric
    assert "| **Total** | **10** |" in rubric
    assert "secret" not in rubric
    assert "within 10 minutes and 3 GB of memory. Training needs a GPU." in rubric


def test_the_starter_is_valid_repeatable_and_without_outputs_or_metadata(starter):
    def run_cell():
        output = v4.new_output("stream", text="secret")
        return v4.new_code_cell(REGION, outputs=[output], metadata={"colab": "secret"})

    text = starter(run_cell())
    nbformat.validate(nbformat.reads(text, 4))
    assert "secret" not in text
    assert text == starter(run_cell())


@pytest.mark.parametrize(
    "cell",
    [
        "# BEGIN SOLUTION\nsecret",
        "secret\n# END SOLUTION",
        f"# BEGIN SOLUTION\n{REGION}",
        "#| x = ...\nsecret",
        "# BEGIN SOLUTION\n#|x = ...\n# END SOLUTION",
        "# BEGIN SOLUTION\n# | x = ...\n# END SOLUTION",
        v4.new_markdown_cell(REGION),
        v4.new_markdown_cell("<!-- BEGIN SOLUTION --> Secret. <!-- END SOLUTION -->"),
        "<!-- RUBRIC -->",
    ],
)
def test_a_misplaced_mark_is_refused(starter, cell):
    with pytest.raises(UserError, match=r"solution\.ipynb: cell 2: "):
        starter(REGION, cell)


@pytest.mark.parametrize(
    "line",
    [
        "# begin solution",
        "#BEGIN SOLUTION",
        "### BEGIN SOLUTION",
        "# BEGIN_SOLUTION",
        "# BEGINSOLUTON",
        "# BEGIN SOLUTOIN",
        "# BEIGN SOLUTION",
        "# EDN SOLUTION",
        "# START SOLUTION",
        "# Solution begins here",
        "# End of the solution",
        "# BEGIN SOLUTION NO PROMPT",
        "begin solution",
        "x = 1  # BEGIN SOLUTION",
        "x = 1  # SOLUTION",
        "<!-- BEGIN SOLUTON -->",
        "<!-- begin solution -->",
        "<!-- rubric -->",
        "<!-- RUBRIK -->",
    ],
)
@pytest.mark.parametrize("new_cell", [v4.new_code_cell, v4.new_markdown_cell])
def test_a_mistyped_mark_is_refused(starter, new_cell, line):
    with pytest.raises(UserError, match=r"cell 2: .* looks like a mark"):
        starter(REGION, new_cell(line))


@pytest.mark.parametrize(
    "line",
    ["## Rubric", "## Solution", "## Your solution", "# The solution", "solution = end", "# End"],
)
def test_ordinary_text_is_not_taken_for_a_mark(starter, line):
    assert sources(starter(REGION, v4.new_markdown_cell(line), line))[1:] == [line, line]


def test_a_solution_with_no_region_is_refused(starter):
    with pytest.raises(UserError, match="the starter would be the solution"):
        starter("secret = 1")


@pytest.mark.parametrize("content", [None, "not a notebook"])
def test_a_missing_or_damaged_solution_is_named(starter, tmp_path, content):
    if content:
        (tmp_path / "other.ipynb").write_text(content)
    with pytest.raises(UserError, match=r"other\.ipynb"):
        make_starter(tmp_path / "other.ipynb", load_assignment(tmp_path))


def test_blanks_are_filled_from_the_rubric_and_a_wrong_one_is_refused(tmp_path):
    folder = assignment(
        tmp_path / "mine", 'extends = "overfitting"\ncriteria.accuracy.target = 0.8'
    )
    prose = "{{ name }}: {{accuracy.target}} with {{ convolutions.exactly }}, $x^{{2}}$"
    solution = notebook(tmp_path / "s.ipynb", Markdown(prose), REGION)
    assert (
        sources(make_starter(solution, load_assignment(folder)))[0] == "mine: 80% with 2, $x^{{2}}$"
    )
    notebook(solution, REGION, Markdown("{{ accuracy.goal }}"))
    with pytest.raises(UserError, match=r"cell 2: `\{\{ accuracy.goal \}\}` names no option"):
        make_starter(solution, load_assignment(folder))


@pytest.mark.parametrize("source", [None, "git+https://example.org/course/cnngrader@v1"])
@pytest.mark.parametrize("installed", [True, False])
def test_the_first_cell_installs_only_what_the_instructor_named(
    tmp_path, capsys, source, installed
):
    options = ["--install-from", source] if source else []
    assert main(["starter", "shapes", "--out", str(tmp_path / "s.ipynb"), *options]) == 0
    capsys.readouterr()
    install, *_, check = (
        cell.source
        for cell in nbformat.read(tmp_path / "s.ipynb", 4).cells
        if cell.cell_type == "code"
    )
    assert check.endswith('cnngrader.check("shapes")')
    shell = Mock()
    code = TransformerManager().transform_cell(install)
    with patch("importlib.util.find_spec", return_value=installed or None):
        exec(code, {"get_ipython": lambda: shell})
    pip = [call("pip", f'install --quiet "{source}"')] if source and not installed else []
    assert shell.run_line_magic.mock_calls == pip
    assert ("Ask your instructor" in capsys.readouterr().out) == (not source and not installed)


@pytest.mark.parametrize(
    "source",
    ["cnngrader", "cnngrader==0.1", "", "-e .", 'https://a.org/"; rm x', "https://a.org/$X"],
)
def test_a_bare_name_or_a_command_is_no_place_to_install_from(tmp_path, capsys, source):
    out = tmp_path / "s.ipynb"
    assert main(["starter", "shapes", "--out", str(out), f"--install-from={source}"]) == 2
    assert "never a package name" in capsys.readouterr().err
    assert not out.exists()


def test_a_students_work_is_not_overwritten(tmp_path):
    (out := tmp_path / "s.ipynb").write_text("my work")
    assert main(["starter", "shapes", "--out", str(out)]) == 2
    assert out.read_text() == "my work"


def test_an_extension_gets_its_own_name_rubric_and_figures(tmp_path):
    changes = """
        extends = "overfitting"
        title = "Week 3"
        limits.seconds = 240
        criteria.accuracy = {target = 0.8, points = 40}
        criteria.keras-only.remove = true
    """
    text = starter_for(load_assignment(assignment(tmp_path / "week3", changes)))
    for own in ("# Week 3", "80%", "**108**", "4 minutes", "=week3 ", r"check(\"week3\")"):
        assert own in text
    assert "Built with Keras alone: not marked." in text
    for inherited in ("85%", "=overfitting", r"check(\"overfitting", "{{"):
        assert inherited not in text
    assert text.count("find_spec(") == 1


def test_a_figure_that_stood_for_two_fields_cannot_stand_for_them_once_they_differ(tmp_path):
    same = assignment(tmp_path / "same", 'extends = "overfitting"\ncriteria.accuracy.floor = 0.12')
    (same / "starter.ipynb").write_text(starter_for(load_assignment(same)))
    apart = assignment(tmp_path / "apart", 'extends = "../same"\ncriteria.accuracy.floor = 0.4')
    with pytest.raises(UserError, match="which now differ"):
        starter_for(load_assignment(apart))


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ('dataset = "patterns"', "another `dataset`"),
        ("criteria.convolutions.exactly = 3", "`criteria.convolutions.exactly`"),
        ("criteria.accuracy.withhold_expected = true", "states 85%"),
        (
            'criteria.x = {title = "X", points = 1, check = "reported-accuracy", variable = "own"}',
            "never asks for `own`",
        ),
    ],
)
def test_an_extension_that_would_make_the_text_untrue_says_so(tmp_path, change, reason):
    folder = assignment(tmp_path / "mine", f'extends = "overfitting"\n{change}')
    with pytest.raises(UserError, match="mine cannot use the starter of overfitting") as refusal:
        starter_for(load_assignment(folder))
    assert reason in str(refusal.value)


def test_a_stored_starter_with_an_older_rubric_is_not_handed_out(starter, tmp_path):
    (tmp_path / "starter.ipynb").write_text(
        text := starter(v4.new_markdown_cell("<!-- RUBRIC -->"), REGION)
    )
    assert starter_for(load_assignment(tmp_path)) == text
    (tmp_path / "assignment.toml").write_text(RUBRIC.replace("7.5", "9"))
    with pytest.raises(UserError, match="older rubric"):
        starter_for(load_assignment(tmp_path))
