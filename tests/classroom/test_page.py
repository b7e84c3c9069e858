"""index.html in a real browser."""

import pytest
from selenium.webdriver import Keys

from tests.helpers.browser import PHONE, chromium
from tests.helpers.classes import HALF, RIGHT, WRITTEN, Class
from tests.helpers.sandboxes import eventually

SCRIPT = "<img src=x onerror=document.title='taken'></script>"
HEADER = "id;criterion;points;comment;notes\r\n"
# A native dialog cannot be driven, so this stands in for the one that hands over a file.
PICKER = """window.showOpenFilePicker = async () => [{
  getFile: async () => new Blob([window.disk]),
  createWritable: () => ({write: async blob => { window.disk = await blob.text() }, close() {}}),
}]"""


@pytest.fixture(scope="module")
def class_(tmp_path_factory):
    made = Class(tmp_path_factory.mktemp("page"), WRITTEN)
    made.hand_in("ada #1", RIGHT, SCRIPT)
    made.hand_in("bo", HALF, "The edges are lost.")
    for number in range(50):
        made.hand_in(f"s{number}", RIGHT, "It must fit.")
    made.hand_in("zoë", RIGHT, "Padding.")
    (made.inbox / "empty.ipynb").touch()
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
    yield running
    running.evaluate("localStorage.clear()")


def find(page, selector):
    return page.driver.find_element("css selector", selector)


def field(page, id, name="points"):
    return find(page, f'[data-id="{id}"] [name={name}]')


def listed(page, column=0):
    rows = "[...document.querySelectorAll('#students tbody tr:not([hidden])')]"
    return page.evaluate(f"{rows}.map(row => row.cells[{column}].innerText)")


def save(page):
    page.evaluate("document.getElementById('saved').textContent = ''")
    page.evaluate("document.querySelector('.save button').click()")
    assert eventually(lambda: page.text("#saved"))
    return page.text("#saved")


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
    ) == ["", "", "", "", "1", "1", "", "", "", "1"]
    assert "is empty" in page.text("#attention")
    assert SCRIPT in page.text(".cards")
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


def test_saving_keeps_what_was_put_in_the_file_meanwhile(page):
    page.evaluate(PICKER)
    page.driver.execute_script(
        "window.disk = arguments[0]", f'{HEADER}BO;why;2;;"a;b"\r\ns9;total;1'
    )
    field(page, "ada #1").send_keys("11", Keys.ENTER)
    page.driver.switch_to.active_element.send_keys("4")
    assert "from 0 to 10" in save(page)
    field(page, "ada #1").send_keys(Keys.BACKSPACE, ".5")
    assert "bo (why) has “2”" in save(page)
    assert "BO;why;2" in page.evaluate("window.disk")
    assert save(page).startswith("Saved")
    assert page.evaluate("window.disk").split("\r\n")[1:] == [
        'BO;why;4;;"a;b"',
        "s9;total;1",
        'ada #1;why;"1,5";;',
        "",
    ]


def test_typing_survives_a_reload_and_reaches_the_grades_as_a_download(page, class_, tmp_path):
    field(page, "bo").send_keys("7,5")
    field(page, "bo", "comment").send_keys('=say "which"')
    page.evaluate("document.querySelector('details:last-of-type').open = true")
    field(page, "empty").send_keys("0")
    page.open(class_.out / "index.html")
    where = {"behavior": "allow", "downloadPath": str(tmp_path)}
    page.driver.execute_cdp_cmd("Browser.setDownloadBehavior", where)
    class_.mark("s1,why,10", "s2,total,9", "zoë,why,0", "s3,total,5")
    find(page, "[type=file]").send_keys(str(class_.manual))
    assert eventually((tmp_path / "manual-scores.csv").exists)
    class_.manual.write_bytes((tmp_path / "manual-scores.csv").read_bytes())
    class_.grade()
    assert [class_.scores[id] for id in ("bo", "s3", "empty")] == ["13.5", "5", "0"]
    assert ">=say &#34;which&#34;" in class_.report("bo")
    page.open(class_.out / "index.html")
    assert "Not saved" not in page.text("#saved")
