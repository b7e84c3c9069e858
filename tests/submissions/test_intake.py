import tracemalloc
import zipfile

import pytest

from cnngrader.common.errors import UserError
from cnngrader.submissions.files import Unreadable
from cnngrader.submissions.intake import find_submissions
from cnngrader.submissions.reader import read_submission
from tests.helpers.folders import bomb, notebook, write, zipped

ADA, BOB = notebook("ada"), notebook("bob")


@pytest.fixture
def find(tmp_path):
    return lambda *paths: {e.id: e for e in find_submissions(paths, tmp_path / "workspace")}


@pytest.fixture(params=["folder", "zip", "zipped folder"])
def download(tmp_path, request):
    def pack(files, name="week3"):
        if request.param == "folder":
            return write(tmp_path / name, files)
        if request.param == "zipped folder":
            files = {f"{name}/{path}": content for path, content in files.items()}
            files[f"__MACOSX/{name}/._ada.ipynb"] = b""
        return write(tmp_path, {f"{name}.zip": zipped(files)}) / f"{name}.zip"

    return pack


def code(entries):
    """Each entry's first cell, or None where there is nothing to grade."""

    def first_cell(entry):
        try:
            return None if entry.problem else read_submission(entry.path).cells[0].source
        except Unreadable:
            return None

    return {id: first_cell(entry) for id, entry in entries.items()}


@pytest.mark.parametrize(
    ("files", "others"),
    [
        ({"ada.ipynb": ADA, "bob.py": b"bob", "README.md": b"", "roster.csv": b""}, []),
        ({"ada.ipynb": ADA, "ada.py": b"export", "bob.ipynb": BOB, "cy.pdf": b"%PDF-"}, ["cy"]),
        ({"ada/hw.ipynb": ADA, "ada/u.py": b"u", "bob/src/hw.ipynb": BOB, "cy/": b""}, ["cy"]),
        ({"ada/.git/HEAD": b"", "ada/hw.ipynb": ADA, "bob.zip": zipped({"hw.ipynb": BOB})}, []),
        ({"ada.ipynb": ADA, "bob/hw.ipynb": BOB, "cy.zip": bomb(), "di.zip": b"x"}, ["cy", "di"]),
        ({"ada/a.ipynb": ADA, "bob/a.ipynb": BOB, "cy/a.ipynb": ADA, "cy/b.ipynb": BOB}, ["cy"]),
        ({"section1/ada.ipynb": ADA, "section1/bob.ipynb": BOB, "cy/": b""}, ["cy"]),
    ],
)
def test_a_class(find, download, files, others):
    assert code(find(download(files))) == {"ada": "ada", "bob": "bob", **dict.fromkeys(others)}


@pytest.mark.parametrize(
    "files",
    [
        {"hw.ipynb": ADA, "hw.py": b"export", "report.pdf": b"", "cats/1.png": b""},
        {"hw.ipynb": notebook("import u"), "u.py": b"import net", "net/a.py": b"a"},
        {"hw.ipynb": ADA, "photos.zip": zipped({"1.png": ""}), "model_32_64_best.keras": b""},
        {"notebooks/hw.ipynb": ADA, "src/u.py": b"u", "data/1.png": b""},
    ],
)
def test_one_student(find, download, files):
    entries = find(download(files, "ada"))
    assert list(entries) == ["ada"]
    assert read_submission(entries["ada"].path).file_name == "hw.ipynb"


@pytest.mark.parametrize(
    "files",
    [
        {"ada.ipynb": notebook("import u"), "bob.ipynb": BOB, "u.py": b"u"},
        {"ada.ipynb": ADA, "main.ipynb": BOB, "data/1.png": b""},
        {"am/ada.ipynb": ADA, "am/main.ipynb": BOB, "pm/cy.ipynb": ADA, "pm/di.ipynb": BOB},
    ],
)
def test_doubt_is_never_settled_silently(find, download, files):
    with pytest.raises(UserError, match="a path of its own"):
        find(download(files))


def test_folders_given_one_by_one(find, tmp_path):
    write(tmp_path, {"ada/hw.ipynb": ADA, "bob/main.ipynb": BOB, "bob/old.ipynb": ADA, "cy/": b""})
    folders = [tmp_path / name for name in ("ada", "bob", "cy", "ada")]
    with pytest.raises(UserError, match="`bob` is one student's"):
        find(*folders)
    (tmp_path / "bob/.git").mkdir()
    assert code(find(*folders)) == {"ada": "ada", "bob": "bob", "cy": None}


def test_the_first_of_a_class_keeps_its_id(find, download):
    assert code(find(download({"ada.ipynb": ADA}, "submissions"))) == {"ada": "ada"}
    assert code(find(download({"bob/hw.ipynb": BOB}, "class"))) == {"bob": "bob"}


def test_a_saved_model_stays_with_its_notebook(find, download):
    entries = find(download({"ada.ipynb": ADA, "ada.keras": b"1", "bob.ipynb": BOB}))
    assert [read_submission(e.path).files for e in entries.values()] == [{"ada.keras": b"1"}, {}]


def test_a_link_is_listed_but_not_followed(find, tmp_path):
    folder = write(tmp_path / "week3", {"ada.ipynb": ADA, "bob.ipynb": BOB})
    (folder / "cy.ipynb").symlink_to("ada.ipynb")
    assert "link" in find(folder)["cy"].problem


def test_output_inside_the_class_folder_is_no_student(tmp_path):
    write(tmp_path, {"ada.ipynb": ADA, "bob.ipynb": BOB})
    for _ in range(2):
        assert [e.id for e in find_submissions([tmp_path], tmp_path / "out/w")] == ["ada", "bob"]


CANVAS = {
    "lovelaceada_101_9001_hw-1.ipynb": ADA,
    "lovelaceada_101_9002_tools-2.py": b"t",
    "lovelaceada_101_9003_cat-1.png": b"c",
    "müllerbob_LATE_102_9004_2027_1_work.zip": zipped({"w/hw.ipynb": BOB, "w/tools.py": "b"}),
    "team_1_103_9005_hw.ipynb": ADA,
    "squad_1_LATE_104_9006_hw.ipynb": BOB,
    "cy_105_text.html": b"",
    "di_LATE_106_link.html": b"",
    "ed_107_9007_hw.zip": bomb(),
}


def test_canvas(find, download):
    entries = find(download(CANVAS))
    assert [(e.id, e.name, e.late) for e in entries.values()] == [
        ("canvas-101", "lovelaceada", False),
        ("canvas-102", "müllerbob", True),
        ("canvas-103", "team_1", False),
        ("canvas-104", "squad_1", True),
        ("canvas-105", "cy", False),
        ("canvas-106", "di", True),
        ("canvas-107", "ed", False),
    ]
    assert list(code(entries).values()) == ["ada", "bob", "ada", "bob", None, None, None]
    ada, bob, _, _, cy, di, _ = entries.values()
    assert (ada.lms, ada.lms_id, ada.original_names) == ("canvas", "101", tuple(CANVAS)[:3])
    assert set(read_submission(ada.path).files) == {"tools.py", "cat.png", "cat-1.png"}
    assert read_submission(bob.path).files == {"tools.py": b"b"}
    assert "Only text" in cy.problem
    assert "Only a link" in di.problem


def test_canvas_files_given_one_by_one(find, tmp_path):
    folder = write(tmp_path / "unpacked", CANVAS)
    assert find(*folder.iterdir()) == find(folder)


def test_anonymous_canvas(find, download):
    entries = find(download({"anon_aB3xZ_9001_a.ipynb": ADA, "LATE_anon_Ab3xz_9002_a.ipynb": BOB}))
    found = {(e.lms_id, e.late, code(entries)[id]) for id, e in entries.items()}
    assert found == {("anon_aB3xZ", False, "ada"), ("anon_Ab3xz", True, "bob")}
    assert len({id.lower() for id in entries}) == 2


def test_names_that_only_look_like_canvas(find, download):
    entries = find(download({"hw_2027_01_ada.ipynb": ADA, "hw_2027_01_bob.ipynb": BOB}))
    assert code(entries) == {"hw_2027_01_ada": "ada", "hw_2027_01_bob": "bob"}


def test_a_fresh_download_keeps_ids_and_no_old_files(find, download):
    first = download(CANVAS)
    find(first)
    fresh = download({"kingada_LATE_101_9100_new.ipynb": BOB, "a_100_9101_a.ipynb": ADA}, "fresh")
    assert code(find(fresh)) == {"canvas-100": "ada", "canvas-101": "bob"}
    with pytest.raises(UserError, match="same student"):
        find(first, fresh)


@pytest.mark.parametrize("join", ["/", "_/", "_"], ids=["4.1", "before 4.1", "flat"])
def test_moodle(find, download, join):
    files = {
        f"Ada Lovelace_11_assignsubmission_file{join}hw.ipynb": ADA,
        f"Ada Lovelace_11_assignsubmission_file{join}my_tools.py": b"t",
        f"Ada Lovelace_11_assignsubmission_onlinetext{join}onlinetext.html": b"",
        f"Participant_12_assignsubmission_file{join}w.zip": zipped({"hw.ipynb": BOB}),
        f"Team 2_13_assignsubmission_onlinetext{join}onlinetext.html": b"",
        f"Default group_assignsubmission_file{join}hw.ipynb": ADA,
    }
    entries = find(download(files))
    assert [(e.id, e.name, e.lms_id) for e in entries.values()] == [
        ("moodle-11", "Ada Lovelace", "11"),
        ("moodle-12", "Participant", "12"),
        ("moodle-13", "Team 2", "13"),
        ("moodle-Default group", "Default group", None),
    ]
    assert list(code(entries).values()) == ["ada", "bob", None, "ada"]
    assert read_submission(entries["moodle-11"].path).files == {"my_tools.py": b"t"}
    assert entries["moodle-11"].original_names[0] == next(iter(files)).partition("/")[0]


def test_a_bomb_or_an_escaping_path_spoils_nothing_else(find, tmp_path):
    files = {"../../ada.ipynb": ADA, "bob/../../../hw.ipynb": BOB}
    with zipfile.ZipFile(path := tmp_path / "week3.zip", "w") as archive:
        for name, content in {**files, "cy/hw.ipynb": ADA, "cy/zeros": b"0"}.items():
            archive.writestr(name, content)
        archive.getinfo("cy/zeros").file_size = 10**12
    entries = find(path)
    assert code(entries) == {"ada": "ada", "bob": "bob", "cy": None}
    assert "larger than" in entries["cy"].problem
    assert {path.name for path in tmp_path.iterdir()} == {"week3.zip", "workspace"}


def test_namesakes_never_share_an_id(find, download):
    files = {"ada.ipynb": ADA, "Ada.ipynb": BOB, "ada/hw.ipynb": notebook("cy"), "a:a.py": b"di"}
    files |= {"a?a.py": b"ed", "index.html/hw.py": b"flo", "grades.csv.py": b"gil"}
    entries = find(download(files))
    assert len({id.casefold() for id in entries} - {"index.html", "grades.csv"}) == len(files)
    assert len(set(code(entries).values())) == len(files)
    assert code(find(download(files, "again"))) == code(entries)


def test_a_later_namesake_takes_no_id_away(find, tmp_path):
    write(tmp_path, {"pm/ada.ipynb": ADA, "am/Ada.ipynb": BOB})
    first, second = tmp_path / "pm/ada.ipynb", tmp_path / "am/Ada.ipynb"
    assert code(find(first)) == {"ada": "ada"}
    assert code(find(second, first)) == {"ada": "ada", "am-Ada": "bob"}


def test_the_instructors_mistakes(find, tmp_path):
    write(tmp_path, {"submissions.zip": zipped(CANVAS)[:-40], "submissions/": b""})
    causes = {"submissions.zip": "cut off", "submissions": "no submissions", "x": "does not exist"}
    for name, cause in causes.items():
        with pytest.raises(UserError, match=cause):
            find(tmp_path / name)


def test_unpacking_streams(find, tmp_path):
    inner = zipped({"hw.ipynb": ADA, "data": bytes(20_000_000)}, zipfile.ZIP_STORED)
    write(tmp_path, {"week3.zip": zipped({"ada.zip": inner, "bob.zip": inner})})
    tracemalloc.start()
    entries = find(tmp_path / "week3.zip")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert entries["bob"].path.read_bytes() == inner
    assert peak < len(inner) / 2
