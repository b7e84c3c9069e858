"""Every report says first what failed and what it blocks, and the page links to the faulty line."""

import re

import pytest

from cnngrader.authoring.loader import load_assignment
from cnngrader.records.evidence import Answer, Cell, Error, Evidence
from cnngrader.reports import notebook
from tests.grading.records import result
from tests.helpers.results import renderings

HELPER = '\ndef side(n):\n    """Half\n    of it."""\n    return n.half()'


def failed(cell, traceback, **facts):
    fields = {"line": 1, "statement": "", "kind": "AttributeError", "message": f"cell {cell}"}
    return Error(cell=cell, traceback=traceback, **fields, **facts)


@pytest.fixture(scope="module")
def pages():
    sources = [HELPER, "print(x.shap)", "q1 = side(28)", "q2 = (44, 60, 16)"]
    through = "code cell 3, line 1: q1 = side(28)\ncode cell 1, line 5: return n.half()"
    evidence = Evidence(
        mode="full",
        confined=True,
        wanted={},
        cells=[Cell(kind="code", number=n, source=code) for n, code in enumerate(sources, 1)],
        answers={"q2": Answer(type_name="tuple", value=[44, 60, 16])},
        errors=[
            failed(2, "code cell 2, line 1: print(x.shap)"),
            failed(3, through, spoiled=["q1"]),
        ],
    )
    return renderings(result(evidence, load_assignment("shapes")))


def test_what_failed_comes_before_the_steps_and_before_harmless_errors(pages):
    for page in pages:
        text = re.sub(r"<[^>]+>", "", page.rpartition("</style>")[2])
        order = [
            "What failed",
            "Error in line 5 of code cell 1",
            "It blocks 8 points",
            "What to do",
        ]
        assert (places := list(map(text.index, order))) == sorted(places)
        assert places[1] < text.index("Error in line 1 of code cell 2")


def test_blocked_points_are_shown_as_blocked(pages):
    assert "</i>8 blocked" in pages[0]
    assert "| Blocked | 0 / 8 |" in pages[1]


def test_every_link_lands_and_the_faulty_line_is_numbered_and_marked(pages):
    targets = set(re.findall(r'href="#([^"]+)"', pages[0]))
    assert (
        {"cell-1-line-5", "cell-3-line-1"} <= targets <= set(re.findall(r' id="([^"]+)"', pages[0]))
    )
    [line] = re.findall(r'data-number="5" class="faulty" id="cell-1-line-5">(.*)', pages[0])
    assert line.endswith("n.half()")


def test_a_line_deep_in_a_cell_that_is_too_long_to_show_is_still_there():
    html = notebook.numbered_html("x = 1\n" * 50_000 + "<b>", {50_001: True}, cell=1)
    assert 'id="cell-1-line-50001">&lt;b&gt;' in html
    assert len(html) < 50_000


def test_the_question_is_restated_beside_the_verdict(pages):
    for page in pages:
        assert re.search(r"(?s)Conv2D\(16, 5, padding=.*?\(48,\s+64,\s+3\).*?You answered", page)
