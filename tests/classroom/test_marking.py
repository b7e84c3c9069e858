"""Marks, rubric items, clashes and undo, through the app's own forms."""

import shutil

import pytest

from tests.helpers.classes import RIGHT, RUBRIC, Marker, app_for, cnngrader, table

UNSURE = """
from cnngrader import Ungraded

def unsure(work, *, variable: str):
    raise Ungraded("review", "A person must see this.")
"""


@pytest.fixture
def app(three):
    with app_for(three) as made:
        yield made


@pytest.fixture
def marker(app):
    return Marker(app, "First")


def scores(app, class_):
    app.publish()
    return list(class_.scores.values())


def test_the_report_follows_a_mark_before_the_reply(marker, three):
    marker.answer("bo").save(number="7,5", text="Say <b>why</b>.")
    assert "<b>13.5</b> of 20 points" in three.report("bo")
    assert "Say &lt;b&gt;why" in three.report("bo")
    assert "Saved by First" in marker.text(".panel")
    assert "1 of 3 marked" in marker.text("#progress")


@pytest.mark.parametrize("typed", ["11", "-1", "nan", "seven"])
def test_a_bad_number_is_refused_and_the_mark_stays(marker, typed):
    marker.answer("bo").save(number="4").save(number=typed)
    assert typed in marker.text(".problem")
    assert marker.text("#points") == "4 of 10"


def test_changing_an_item_rescores_everyone_who_has_it(app, marker, three):
    marker.answer("ada").add_item("No formula", "2").add_item("Vague", "3").tick(1, 2)
    marker.answer("bo").tick(1, adjustment="-0.5")
    marker.answer("cy").save(number="8")
    assert scores(app, three) == ["15", "13.5", "18"]
    marker.submit("#change-items form", size="1", text="No sum")
    assert scores(app, three) == ["16", "14.5", "18"]
    assert "No sum (-1)" in three.report("bo")
    assert "No sum" in marker.open(marker.home).text("#lessons")

    marker.answer("cy").press("Delete")
    assert scores(app, three) == ["17", "", "18"]  # unmarked again, and not full points
    marker.press("undo my last")
    assert scores(app, three) == ["16", "14.5", "18"]


def test_items_that_give_points_count_up_from_zero_and_stay_within_the_question(marker):
    marker.answer("ada").add_item("Blank", "0").add_item("Kernel", "4", "give").add_item(
        "All", "+9"
    )
    marker.add_item("Too long", "5")
    points = [marker.tick(*items).text("#points") for items in ([2], [2, 3], [4], [])]
    assert points == ["4 of 10", "10 of 10", "0 of 10", "? of 10"]


def test_markers_are_not_handed_the_same_answer(app, marker):
    other, third, fourth = (Marker(app, name) for name in ("Second", "Third", "Fourth"))
    assert [m.follow("Mark").text("#student") for m in (marker, other, third)] == [
        "ada",
        "bo",
        "cy",
    ]
    assert "Also marking: First, Second, Third" in fourth.follow("Mark").text()
    assert fourth.follow("bo").text("#holder") == "Second has this answer open."
    other.follow("Next unmarked")
    assert marker.save(number="1").follow("Next unmarked").text("#student") == "bo"


@pytest.mark.parametrize(("kept", "score"), [(0, "17"), (1, "13")])
def test_a_clash_keeps_both_values_until_one_is_chosen(app, marker, three, kept, score):
    other = Marker(app, "Second").answer("ada")
    marker.answer("ada").save(number="7", text="Good.")
    other.save(number="3")
    assert "7 of 10, “Good.” First" in other.text(".clash")
    assert "3 of 10 Second" in other.text(".clash")
    assert scores(app, three)[0] == "17"
    marker.follow("Queue").follow("Mark it").press("Keep", kept)
    assert (scores(app, three)[0], marker.text(".clash")) == (score, "")
    assert "changed again" in other.press("Keep", 1 - kept).text(".problem")
    assert scores(app, three)[0] == score


def test_clearing_a_mark_or_changing_an_item_unseen_is_a_clash_too(app, marker):
    marker.answer("ada").add_item("Vague", "3").save(number="5")
    other, third = (Marker(app, name).answer("ada") for name in ("Second", "Third"))
    marker.save(number="6").submit("#change-items form", size="1")
    assert "nothing Second" in other.save(number="").text(".clash")
    assert other.press("Keep", 1).text("#points") == "? of 10"
    assert "Vague (-1) First" in third.submit("#change-items form", size="2").text(".clash")


def test_a_request_that_was_overtaken_changes_nothing(marker):
    form = marker.answer("ada").page.select_one("#form-why")
    for sequence, number in ((2, "9"), (1, "1")):
        fields = {**marker.fields(form), "page": "p", "sequence": sequence, "number": number}
        marker.client.post(form["action"], data=fields, headers={"Origin": "http://localhost"})
    assert marker.answer("ada").text("#points") == "9 of 10"


def test_undo_goes_back_step_by_step_but_never_over_someone_else(app, marker):
    marker.answer("ada").save(number="5").save(number="7").save(number="5")
    marker.answer("bo").save(number="1")
    steps = [marker.press("undo my last").text("#student, #points") for _ in range(3)]
    assert steps == ["bo ? of 10", "ada 7 of 10", "ada 5 of 10"]
    Marker(app, "Second").answer("ada").save(number="2")
    assert "changed again" in marker.press("undo my last").text(".problem")
    assert "Second" in marker.follow("History").text(".history li:first-child")
    assert marker.press("Undo").answer("ada").text("#points") == "5 of 10"


def test_overrides_totals_lateness_and_extensions_are_tagged(app, marker, three):
    marker.answer("bo", "Pooling").save("pooling", number="3").answer("bo").save(number="10")
    marker.student("bo").save(":days-late", number="3").save(":extension", number="1")
    marker.student("cy").save("total", number="12", text="By agreement.")
    assert scores(app, three) == ["", "15", "12"]
    assert marker.follow("Students").text("#students .tag") == (
        "override 3 days late: -4 extension: 1 day total set by hand"
    )
    assert "By agreement." in three.report("cy")


def test_anonymous_mode_shows_no_name_on_any_page(three):
    for name in ("ada", "bo", "cy"):
        (three.inbox / f"{name}.ipynb").unlink()
    three.hand_in("zorro", RIGHT, "It must fit.")
    (three.inbox / "xavier.ipynb").touch()
    three.grade()
    with app_for(three) as app:
        named = Marker(app, "First").answer("zorro").save(number="3")
        assert "xavier.ipynb" in named.follow("Queue").text()
        marker = Marker(app, "Second", anonymous=True)
        seen, waiting = set(), {marker.home}
        while waiting:
            seen.add(address := waiting.pop())
            page = marker.open(address).page
            assert "zorro" not in str(page), address
            assert "xavier" not in str(page), address
            links = {link["href"] for link in page.select("a[href^='/']:not([download])")}
            waiting |= {link for link in links if "?" not in link} - seen
    assert len(seen) > 30


def test_the_queue_gives_the_reason_and_the_cell(three):
    three.hand_in("di", "import os\nos._exit(3)", "Oh.")
    (three.inbox / "ed.ipynb").write_text("%PDF-1")
    three.grade()
    with app_for(three) as app:
        marker = Marker(app, "First").follow("Queue")
        assert "is a PDF" in marker.text(".card")
        assert "code cell 1" in marker.text(".card .label")
        assert "os._exit(3)" in marker.text(".card pre")
        assert "ended Python with exit code 3" in marker.text(".card:has(pre)")
        assert "came after the class was first graded" in marker.text(".card")
        marker.press("Dismiss", 1)
        three.grade()
        assert "os._exit(3)" not in marker.follow("Queue").text()


@pytest.mark.parametrize(
    ("button", "expected"),
    [("Rescale", ["26", "24", "10"]), ("Keep the same", ["28", "15", "10"])],
)
def test_new_points_set_marks_aside_and_offer_to_rescale(app, marker, three, button, expected):
    marker.answer("ada").add_item("Vague", "2").tick(1)
    marker.answer("bo").save(number="9").answer("cy").save(number="0")
    three.set_rubric(RUBRIC + three.more.replace("points = 10", "points = 20"))
    assert "sets aside 2 marks" in three.grade().text
    marker.answer("bo").save(text="A comment confirms nothing.")
    assert scores(app, three) == ["", "", "10"]
    marker.open(marker.home).press(button)
    assert scores(app, three) == expected


def test_points_above_the_new_most_can_be_confirmed_in_no_way(app, marker, three):
    three.mark("ada,why,9")
    three.grade()
    three.set_rubric(RUBRIC + three.more.replace("points = 10", "points = 5"))
    three.mark("ada,why,9,A new comment.")
    assert three.grade().status == 0
    assert "more than the 5" in marker.answer("ada").save(confirm="yes").text(".problem")
    assert "Kept 0 marks" in marker.press("Keep the same").text()
    assert scores(app, three)[0] == ""


def test_an_open_criterion_and_missing_work_are_settled_from_the_queue(three):
    (three.assignment / "checks.py").write_text(UNSURE)
    unsure = '[criteria.style]\ntitle = "Style"\npoints = 2\ncheck = "unsure"\nvariable = "q2"\n'
    three.set_rubric(RUBRIC + unsure)
    (roster := three.folder / "roster.csv").write_text("id\nada\nbo\ncy\ndi\ned")
    three.grade("--roster", roster)
    with app_for(three) as app:
        marker = Marker(app, "First").follow("Queue")
        assert "Style: A person must see this. code cell 1 q1 =" in marker.text(".card")
        marker.submit(".decision", number="5").press("Give all the missing")
        marker.follow("Mark it").save("style", number="2")
        assert scores(app, three) == ["12", "", "", "5", "0"]


def test_the_command_can_rescale_too(marker, three):
    marker.answer("bo").save(number="9")
    three.set_rubric(RUBRIC + three.more.replace("points = 10", "points = 5"))
    assert "Rescaled 1 mark" in three.grade("--rescale").text
    assert three.scores["bo"] == "10.5"


def test_a_changed_row_that_contradicts_a_later_mark_stops_with_both(marker, three):
    three.mark("ada,why,5", "bo,why,5")
    three.grade()
    marker.answer("ada").save(number="8")
    three.mark("ada,why,5,Fine.", "bo,why,6")
    assert three.grade().status == 0
    assert (three.scores["ada"], three.scores["bo"]) == ("18", "12")
    three.mark("ada,why,6,Fine.", "bo,why,7")
    for stopped in (three.grade(), cnngrader("export", three.out)):
        assert stopped.status == 2
        assert "row 2: it gives ada 6 of 10" in stopped.text
        assert "8 of 10" in stopped.text
    assert marker.answer("bo").text("#points") == "6 of 10"
    three.mark()
    assert "Cleared, since their rows are gone from it: bo." in three.grade().text
    assert (three.scores["ada"], three.scores["bo"]) == ("18", "")


def test_marks_written_out_can_be_read_into_a_fresh_folder(
    app, marker, three, graded_once, tmp_path
):
    marker.answer("ada").add_item("Vague", "2").tick(1, text="=Two\nlines")
    marker.answer("bo").save(number="9").student("bo").save(":days-late", number="1.5")
    marker.student("cy").save(":extension", number="excused").save("total", number="4")
    before = scores(app, three)
    assert cnngrader("export", three.out).status == 0
    assert table(three.out / "marks.csv")[0]["comment"] == "'=Two\nlines"
    for class_ in (three, graded_once.copy_to(tmp_path / "fresh")):
        shutil.copy(three.out / "marks.csv", class_.manual)
        assert ("Took" in class_.grade().text) == (class_ is not three)
        assert list(class_.scores.values()) == before == ["18", "11", "4"]
