"""The HTML report in a real browser."""

import base64
import io
import re

import nbformat
import pytest
from nbformat import v4
from PIL import Image

from cnngrader.grading.illustrations import illustrate
from cnngrader.reports.html import render_html
from cnngrader.submissions.pictures import pasted_in
from cnngrader.submissions.reader import read_submission
from tests.grading import records
from tests.helpers.browser import PHONE, chromium
from tests.helpers.results import SAMPLES, graded, quick, saturated

MARKUP = (
    "\"'></title></style></pre><script>document.title='ran'</script><img id=mine src=a.png>"
    "`<i id=mine>` [a](a.html) ![a](a.png) <a:b> {{ 7 * 191 }} \u202e&#x202e;\x1b[2J"
)


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def show(browser, tmp_path):
    def show(page, **options):
        path = tmp_path / "report.html"
        path.write_text(page if isinstance(page, str) else render_html(page), encoding="utf-8")
        browser.open(path, **options)

    return show


@pytest.mark.parametrize("name", ["graded", "quick", "extreme", "two-models", "masks"])
def test_student_text_in_every_field_stays_text(browser, show, name):
    # With the policy taken out, escaping has to hold alone.
    page = render_html(saturated(SAMPLES[name](), MARKUP))
    show(re.sub(r'<meta http-equiv="Content-Security-Policy"[^>]*>', "", page))
    assert browser.count("script, #mine, a:not([href^='#']), img:not([src^='data:image/'])") == 0
    assert browser.requests() == []
    assert "<script>document.title='ran'</script>" in browser.text("h1")
    assert not re.search("[\u202e\x1b]|1337", browser.text())


def test_the_policy_stops_scripts_and_loads_if_escaping_ever_fails(browser, show, tmp_path):
    (tmp_path / "a.svg").write_text('<svg xmlns="http://www.w3.org/2000/svg" width="9"/>')
    slipped = "<img id=mine src=a.svg><script>document.title='ran'</script></main>"
    show(render_html(quick()).replace("</main>", slipped))
    assert browser.evaluate("document.title") != "ran"
    assert browser.evaluate("document.querySelector('#mine').naturalWidth") == 0
    assert browser.requests() == [(tmp_path / "a.svg").as_uri()]


@pytest.mark.parametrize("name", SAMPLES)
def test_a_phone_needs_no_sideways_scroll_and_no_network(browser, show, name):
    for result in (SAMPLES[name](), saturated(SAMPLES[name](), "W" * 200)):
        show(result, width=PHONE)
        assert browser.sideways_scroll() == 0
        assert browser.requests() == []


WIDTHS = [*range(320, 500, 10), *range(500, 1001, 50)]
# The words that a line break runs through, among those short enough to fit on any screen.
BROKEN_WORDS = """(() => {
    const texts = document.createTreeWalker(document.querySelector("main"), NodeFilter.SHOW_TEXT);
    const broken = [], range = document.createRange();
    for (let text; text = texts.nextNode(); ) {
        if (text.parentElement.closest("pre, code, svg, .matrix")) continue;
        for (const word of text.data.matchAll(/(?<!\\S)[A-Za-z0-9.%]{2,12}(?!\\S)/g)) {
            range.setStart(text, word.index);
            range.setEnd(text, word.index + word[0].length);
            if (range.getClientRects().length > 1) broken.push(word[0]);
        }
    }
    return broken;
})()"""


@pytest.mark.parametrize("name", SAMPLES)
def test_no_width_breaks_a_word_or_needs_sideways_scroll(browser, show, name):
    result = SAMPLES[name]()
    result.metrics.others = {"macro-f1": 0.912}
    show(result)
    for width in WIDTHS if name == "graded" else WIDTHS[::4]:  # all have the same score card
        browser.resize(width)
        assert (width, browser.evaluate(BROKEN_WORDS), browser.sideways_scroll()) == (width, [], 0)


@pytest.mark.parametrize("name", ["graded", "quick", "two-models", "numbers", "masks"])
def test_the_accessibility_checker_finds_nothing(browser, show, name):
    show(SAMPLES[name](), **{"dark": True, "width": PHONE} if name == "two-models" else {})
    assert browser.barriers() == {}


def test_compared_models_stand_side_by_side_where_there_is_room(browser, show):
    tops = """[...document.querySelectorAll(".per-model")].map(
        all => new Set([...all.children].map(each => each.getBoundingClientRect().top)).size)"""
    for options, rows in (({}, 1), ({"width": 673, "media": "print"}, 1), ({"width": PHONE}, 3)):
        show(SAMPLES["three-models"](), **options)
        assert browser.evaluate(tops) == [rows] * 7


def test_a_written_answer_shows_its_maths_and_pasted_pictures(browser, show, tmp_path):
    Image.new("RGB", (9, 7)).save(picture := io.BytesIO(), "PNG")
    encoded = base64.b64encode(picture.getvalue()).decode()
    answer = f"## Conclusion\nIt is $x^2$. ![](data:image/png;base64,{encoded}) ![](attachment:a)"
    cell = v4.new_markdown_cell(answer, attachments={"a": {"image/png": encoded}})
    nbformat.write(v4.new_notebook(cells=[cell, v4.new_code_cell("1")]), tmp_path / "ada.ipynb")
    submission = read_submission(tmp_path / "ada.ipynb")
    assignment = records.rubric(tmp_path, 'written heading = "Conclusion"')
    result = records.result(records.trained(records.fit(), cells=submission.cells), assignment)
    show(illustrate(result, assignment, pasted_in(submission)))
    widths = "[...document.querySelectorAll('blockquote img')].map(i => i.naturalWidth)"
    assert (browser.evaluate(widths), browser.count("blockquote msup")) == ([9, 9], 1)
    assert browser.count("#notebook img") == 2


def test_chart_labels_keep_their_size_on_a_phone(browser, show):
    show(graded(), width=PHONE)
    labels = "[...document.querySelectorAll('.chart text')]"
    assert min(browser.evaluate(f"{labels}.map(e => e.getBoundingClientRect().height)")) >= 12


def test_every_link_has_a_target_and_every_image_loads(browser, show):
    show(graded())
    assert browser.text("#criterion-ceiling a[href='#criterion-regularization']")
    assert browser.evaluate("[...document.links].every(a => document.querySelector(a.hash))")
    assert browser.count("img") > 40
    assert browser.evaluate("[...document.images].every(i => i.naturalWidth)")


def test_dark_mode_is_dark_but_print_is_light_and_hides_nothing(browser, show):
    paper = "getComputedStyle(document.documentElement).backgroundColor"
    show(graded(), dark=True, width=700)
    assert max(map(int, re.findall(r"\d+", browser.evaluate(paper)))) < 50
    browser.evaluate("document.querySelector('details').open = true")  # paper cannot be clicked
    on_screen = browser.text("main").replace(browser.text("nav"), "").split()
    show(graded(), dark=True, width=700, media="print")
    assert browser.evaluate(paper) == "rgb(255, 255, 255)"
    assert browser.text("main").split() == on_screen
    blocks = "[...document.querySelectorAll('pre')]"
    assert browser.evaluate(f"{blocks}.every(e => e.scrollWidth <= e.clientWidth)")
