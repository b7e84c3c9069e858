"""Marking in real browsers, against the real server."""

import base64
import io
import json
from urllib.parse import urlsplit

import pytest
from PIL import Image
from selenium.common import WebDriverException
from selenium.webdriver import ActionChains, Keys

from tests.helpers.browser import PHONE, chromium
from tests.helpers.classes import HALF, RIGHT, RUBRIC, served
from tests.helpers.entry_points import Markdown, notebook
from tests.helpers.sandboxes import eventually


class Tab:
    def __init__(self, browser):
        self.browser, self.driver = browser, browser.driver

    def enter(self, link, name):
        self.browser.open(link)
        self.keys(name, Keys.ENTER)
        self.shows("header", name)
        self.home = self.driver.current_url
        self.browser.open(f"{self.home}mark/")
        return self

    def keys(self, *keys):
        ActionChains(self.driver).send_keys(*keys).perform()

    def click(self, selector):
        self.driver.find_element("css selector", selector).click()

    def shows(self, selector, words):
        def is_there():
            try:
                loaded = self.browser.evaluate("document.readyState") == "complete"
                return loaded and words in self.browser.text(selector)
            except WebDriverException:  # between two pages
                return False

        assert eventually(is_there), self.browser.text()

    @property
    def form(self):
        fields = "document.querySelector('.decision').elements"
        return self.browser.evaluate(f"[{fields}.number.value, {fields}.text.value]")


@pytest.fixture(scope="module")
def browser():
    with chromium() as made:
        yield made


@pytest.fixture
def server(three):
    with served(three.out) as made:
        yield made


@pytest.fixture
def tab(browser, server):
    yield Tab(browser).enter(server.link, "First")
    browser.open("about:blank")


def scores_become(class_, *expected):
    assert eventually(lambda: tuple(class_.scores.values()) == expected), class_.scores


def test_a_question_is_marked_from_the_keyboard_and_survives_reload_and_back(tab, three):
    tab.keys("a", "No formula", Keys.TAB, "2", Keys.ENTER)
    tab.shows(".item", "No formula")
    tab.keys("1", "c", "Show the sum.", Keys.ESCAPE, Keys.ENTER)
    tab.shows("#student", "bo")
    assert tab.form == ["", ""]
    tab.keys("p", "6.5", Keys.ESCAPE, "c", "Typed just before a reload")
    tab.driver.refresh()
    assert eventually(lambda: tab.browser.count("textarea") and tab.form[1].endswith("reload"))
    tab.shows("#points", "6.5")
    tab.keys("c", ", and Back")
    tab.driver.back()
    tab.shows("#student", "ada")
    tab.shows("#points", "8")
    assert (tab.form, tab.browser.count(":checked[name=item]")) == (["", "Show the sum."], 1)
    tab.keys("n")
    tab.shows("#student", "cy")
    tab.keys("p", "11", Keys.ENTER)
    tab.shows(".saving", "Not saved. 11 is more than")
    tab.keys("f")
    tab.shows("#progress", "3 of 3")
    scores_become(three, "18", "12.5", "20")
    assert "before a reload, and Back" in three.report("bo")
    tab.keys("z")
    tab.shows("#progress", "2 of 3")


def test_two_markers_get_different_answers_and_settle_a_clash(tab, server, three):
    with chromium() as second:
        other = Tab(second).enter(server.link, "Second")
        other.shows("#student", "bo")
        other.keys(Keys.LEFT)
        other.shows("#holder", "First has this answer open")
        other.keys("c", Keys.ESCAPE, "p")  # in a box, so the page does not reload by itself
        tab.keys("7")
        tab.shows("#points", "7")
        other.keys("3", Keys.ENTER)
        other.shows(".clash", "7 of 10 First")
        other.shows(".clash", "3 of 10 Second")
        other.driver.back()  # backing out takes nothing away from either
    scores_become(three, "17", "", "")
    tab.driver.refresh()
    tab.click(".clash [value=clash]")
    tab.shows("#points", "3")
    scores_become(three, "13", "", "")


def test_a_second_tab_wipes_nothing(tab, three):
    first = tab.driver.current_window_handle
    tab.keys("5", Keys.ESCAPE, "c", "Half a sent")
    address = tab.driver.current_url
    tab.driver.switch_to.new_window("tab")
    tab.browser.open(address)
    tab.keys(Keys.RIGHT)
    tab.shows("#student", "bo")
    tab.keys("9", Keys.ENTER)
    tab.shows("#student", "cy")
    tab.driver.close()
    tab.driver.switch_to.window(first)
    assert tab.form == ["5", "Half a sent"]
    tab.keys("ence.")
    assert eventually(lambda: "Half a sentence." in three.report("ada"))
    scores_become(three, "15", "15", "")


def test_a_regrade_in_mid_marking_moves_no_mark_to_other_students_or_work(tab, three):
    tab.keys("8", Keys.ESCAPE, "c", "For the first.", Keys.ESCAPE, Keys.ENTER)
    tab.shows("#student", "bo")
    tab.keys("c", "For the second.")
    three.hand_in("aaron", RIGHT, "I come before them all.")
    three.hand_in("bo", HALF, "A new answer.")
    three.set_rubric(RUBRIC + three.more.replace("points = 10", "points = 20"))
    assert three.grade("--rescale").status == 0
    tab.keys(Keys.ESCAPE, "4")
    tab.shows("#outdated", "has changed")
    tab.shows("#state-why", "was out of 10 points")
    scores_become(three, "", "26", "", "")
    tab.driver.refresh()
    tab.shows("#answer", "A new answer.")
    assert tab.form == ["4", "For the second."]
    tab.keys("y")
    scores_become(three, "", "26", "10", "")
    comments = {id: "For the" in three.report(id) for id in three.scores}
    assert comments == {"aaron": False, "ada": True, "bo": True, "cy": False}


def test_lateness_is_typed_into_the_queue_for_several_students(tab, three):
    for name in ("di_LATE_104_90004_hw", "ed_LATE_105_90005_hw"):
        three.hand_in(name, RIGHT, "Late.")
    three.mark("canvas-104,why,10", "canvas-105,why,10")
    three.grade()
    tab.browser.open(f"{tab.home}queue")
    boxes = tab.driver.find_elements("css selector", '[id$="days-late"] [name=number]')
    for box, days in zip(boxes, "13", strict=True):
        box.send_keys(days)
    tab.shows(".card:last-of-type", "3 days late")
    scores_become(three, "", "", "18", "14", "")


def test_typing_waits_for_a_killed_server_to_come_back(tab, server, three):
    server.kill()
    tab.keys("6", Keys.ENTER)
    tab.shows(".saving", "Not saved")
    first = tab.driver.current_window_handle
    with served(three.out, "--port", urlsplit(server.link).port) as again:
        tab.driver.switch_to.new_window("tab")
        Tab(tab.browser).enter(again.link, "First").driver.close()
        tab.driver.switch_to.window(first)
        tab.shows("#points", "6")
        scores_become(three, "16", "", "")


def picture(width):
    Image.new("RGB", (width, 5)).save(content := io.BytesIO(), "PNG")
    return base64.b64encode(content.getvalue()).decode()


def test_an_answer_shows_maths_tables_and_pictures_and_stays_inert(tab, three):
    script = "<img src=x onerror=document.title='taken'>"
    drawing = base64.b64encode(b"<svg onload='alert(1)'/>").decode()
    answer = (
        f"## Why\n\n$\\frac{{n-k}}{{s}}$ and $\\text{{{script}}} \\href{{javascript:1}}{{x}}$\n\n"
        f"| k | out |\n|---|---|\n| 3 | 26 |\n\n![](data:image/png;base64,{picture(11)})\n"
        f"![a](attachment:image.png) ![b](/elsewhere.png) [c](javascript:1) {script}\n"
        f"![d](data:image/svg+xml;base64,{drawing})"
    )
    before = Markdown("![](attachment:image.png)")
    path = notebook(three.inbox / "ada.ipynb", before, RIGHT, Markdown(answer))
    stored = json.loads(path.read_bytes())
    for at, width in ((0, 7), (2, 13)):
        stored["cells"][at]["attachments"] = {"image.png": {"image/png": picture(width)}}
    path.write_text(json.dumps(stored))
    notebook(
        three.assignment / "starter.ipynb", "q1 = None", Markdown("## Why\n\nExplain $n-k+1$.")
    )
    page, address = tab.browser, tab.driver.current_url
    page.open("about:blank")  # an untouched page would reload itself in the middle of the grading
    three.grade()
    page.open(address)
    assert page.text(".wording .markdown").startswith("Explain")
    assert [page.count(each) for each in (".wording math", "#answer mfrac", "#answer td")] == [
        1,
        1,
        2,
    ]
    widths = "[...document.querySelectorAll('.markdown img')].map(each => each.naturalWidth)"
    assert page.evaluate(widths) == [11, 13, 0]
    assert script in page.text("#answer")
    assert page.count("#answer :is([href], [onerror], [style])") == 0
    assert all(url.startswith(tab.home.rsplit("/", 2)[0]) for url in page.requests())
    assert not any("elsewhere" in url for url in page.requests())
    tab.keys("o")
    tab.shows("main", "Attempt 2")
    assert page.evaluate(widths) == [7, 11, 13, 0]
    for path in ("", "queue", "students", "history", "mark/why/", "mark/", "../export"):
        page.open(tab.home + path, width=PHONE)
        assert page.sideways_scroll() == 0, path


def test_the_accessibility_checker_finds_nothing_on_any_page(tab):
    page = tab.browser
    marking = tab.driver.current_url
    student = f"student/{marking.rpartition('/')[2]}"
    paths = ["", "queue", "students", "history", "pairs", "mark/why/", "../export", "../marker"]
    found = {}
    for path in [marking.removeprefix(tab.home), student, f"{student}/notebook", *paths]:
        page.open(tab.home + path)
        assert "not found" not in page.text("h1").lower()
        found |= {(path, rule): where for rule, where in page.barriers().items()}
    assert found == {}
