"""A starter is its solution with the marked regions taken out, and never leaks one."""

from pathlib import Path

import nbformat
import pytest
from nbformat import v4

from cnngrader.assignment.loader import SHIPPED, load_assignment, shipped_names
from cnngrader.assignment.starter import make_starter
from cnngrader.errors import UserError

SOLUTIONS = Path(__file__).parents[1] / "solutions"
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
    return [cell.source for cell in nbformat.reads(text, 4).cells]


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
