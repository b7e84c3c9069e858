"""index.html in a real browser."""

import pytest

from tests.helpers.browser import PHONE, chromium
from tests.helpers.classes import HALF, RIGHT, WRITTEN, Class

SCRIPT = "<img src=x onerror=document.title='taken'>"


@pytest.fixture(scope="module")
def class_(tmp_path_factory):
    made = Class(tmp_path_factory.mktemp("page"), WRITTEN)
    made.hand_in("ada #1", RIGHT, "It must fit.")
    (made.inbox / f"{SCRIPT}.ipynb").touch()
    made.hand_in("bo", HALF, "The edges are lost.")
    for number in range(50):
        made.hand_in(f"s{number}", RIGHT, "It must fit.")
    made.hand_in("zoë", RIGHT, "Padding.")
    made.out.mkdir()
    made.mark("s1,why,10", "s2,total,9", "zoë,why,0")
    made.grade()
    return made


@pytest.fixture(scope="module")
def running():
    with chromium() as browser:
        yield browser


@pytest.fixture
def page(running, class_):
    running.open(class_.out / "index.html")
    return running


def find(page, selector):
    return page.driver.find_element("css selector", selector)


def listed(page, column=0):
    rows = "[...document.querySelectorAll('#students tbody tr:not([hidden])')]"
    return page.evaluate(f"{rows}.map(row => row.cells[{column}].innerText)")


def test_the_class_at_a_glance(page, class_):
    assert page.text(".totals").split()[:6] == [
        "3",
        "graded",
        "50",
        "incomplete",
        "1",
        "unreadable",
    ]
    assert "98.1%" in page.text("#criteria")
    assert page.evaluate(
        "[...document.querySelectorAll('.histogram b')].map(b => b.innerText)"
    ) == ["", "", "", "", "", "", "1", "", "", "52"]
    assert "is empty" in page.text("#attention")
    assert "Pooling" in page.text("#lessons")
    assert page.count("form, textarea") == 0
    assert (page.count("img"), page.requests()) == (0, [])
    page.open(class_.out / "index.html", width=PHONE)
    assert page.sideways_scroll() == 0


def test_the_table_sorts_searches_and_links_to_reports(page):
    assert len(listed(page)) == 50
    for first in (["6 so far", "9/20", "10 so far"], ["20/20", "10 so far", "10 so far"]):
        find(page, "#students th:nth-child(3) button").click()
        assert listed(page, 2)[:3] == first
    find(page, '[data-search="lost:pooling;"]').click()
    assert listed(page) == ["bo"]
    for words, found in (("ZOE", "zoë"), ("ada", "ada #1")):
        find(page, "[type=search]").clear()
        find(page, "[type=search]").send_keys(words)
        assert listed(page) == [found]
    find(page, "#students tbody tr:not([hidden]) a").click()
    assert "feedback on ada #1" in page.driver.title


def test_the_accessibility_checker_finds_nothing(page):
    assert page.barriers() == {}
