"""Every format gives the same verdicts, and none passes an unfinished grading off as a grade."""

import re

import pytest

from cnngrader.reports.html import render_html
from cnngrader.reports.markdown import render_markdown
from cnngrader.reports.terminal import criterion_text, render_text
from cnngrader.reports.wording import standing
from tests.helpers.results import SAMPLES, bare, criterion, graded, quick, renderings


def words(result):
    html, *others = renderings(result)
    return [" ".join(re.sub(r"<[^>]*>|\*\*|`", "", text).split()) for text in (html, *others)]


def test_a_final_grade_comes_with_findings_and_next_steps():
    for report in words(graded()):
        assert "51.5 of 100 points" in report
        assert "31.5 / 50" in report
        assert "Your model is overfitting" in report
        assert "Replace Flatten with GlobalAveragePooling2D" in report
        assert "Not a final grade" not in report


def test_an_incomplete_result_counts_judged_and_open_points():
    for report in words(quick()):
        assert "Not a final grade" in report
        assert "30 earned of the 35 points judged" in report
        assert "65 of the 100 points are still open" in report
        assert "? / 55" in report
        assert "30 of 100" not in report


def test_an_open_criterion_is_never_final_whatever_the_status_says():
    for report in words(quick().model_copy(update={"status": "graded"})):
        assert "Not a final grade" in report


@pytest.mark.parametrize("name", ["trouble", "unreadable"])
def test_no_zero_is_shown_where_nothing_was_judged(name):
    result = SAMPLES[name]()
    for report in words(result):
        assert result.message.replace("`", "") in report
        assert not re.search(r"\b0 (of|earned)", report)


def test_sections_with_nothing_to_show_are_left_out():
    assert "<h2>" not in render_html(bare())
    assert re.findall("^## (.*)", render_markdown(bare()), re.M) == ["How this was run"]


def test_a_criterion_blocked_by_a_hidden_one_links_nowhere():
    result = bare(criteria=[criterion("ceiling", "blocked", 0, 10, blocked_by="secret")])
    assert not any("secret" in report for report in renderings(result))


def test_criterion_text_has_expected_found_and_next_step():
    assert criterion_text(graded().criteria[1]).splitlines() == [
        "Your model scores 71.2% on images that it has not seen.",
        "Expected:  at least 85%",
        "Found:     71.2%",
        "Next step: Add augmentation, such as `RandomFlip`, and train for longer.",
    ]
    assert criterion_text(graded().criteria[0]) == "You have exactly two."


def test_terminal_text_fits_its_width_and_colour_adds_only_colour():
    plain = render_text(graded(), width=48, colour=False)
    coloured = render_text(graded(), width=48, colour=True)
    assert max(map(len, plain.splitlines())) <= 48
    assert coloured != plain == re.sub(r"\x1b\[\d+m", "", coloured)


@pytest.mark.parametrize("name", SAMPLES)
def test_every_format_names_the_assignment_and_the_standing(name):
    result = SAMPLES[name]()
    for report in renderings(result):
        assert "Taming overfitting" in report
        assert standing(result).label in report
