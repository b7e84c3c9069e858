import os
import random
import stat
import zipfile

import pytest

from cnngrader.common import archives
from cnngrader.submissions import files as limits
from cnngrader.submissions.files import Unreadable
from cnngrader.submissions.reader import read_submission
from tests.helpers import entry_points
from tests.helpers.folders import bomb, notebook, patched, write, zipped


@pytest.fixture(params=["folder", "zip", "zip in a zip"])
def packed(tmp_path, request):
    def pack(files):
        if request.param == "folder":
            return write(tmp_path / "ada", files)
        if request.param == "zip in a zip":
            files = {"work.zip": zipped(files), "report.pdf": b"%PDF-"}
        return write(tmp_path, {"ada.zip": zipped(files)}) / "ada.zip"

    return pack


def test_helpers_come_along_and_clutter_does_not(packed):
    helpers = {
        "util.py": b"",
        "data/é 1.png": b"1",
        "hw.keras": b"2",
        "data.zip": zipped({"a": ""}),
    }
    clutter = [".ipynb_checkpoints/hw-checkpoint.ipynb", "__MACOSX/a.ipynb", "._hw.ipynb", ".git/x"]
    clutter += ["tf/pyvenv.cfg", "tf/bin/a.py", "__pycache__/a.pyc", "hw.py", "hw.html"]
    clutter += ["out/ada/result.json", "out/ada/feedback.md", "../outside.txt"]
    files = {"hw.ipynb": notebook(), **helpers, **dict.fromkeys(clutter, notebook("old"))}
    files = {os.path.normpath(f"project/{name}"): content for name, content in files.items()}
    submission = read_submission(packed(files))
    assert (submission.id, submission.file_name, submission.files) == ("ada", "hw.ipynb", helpers)


@pytest.mark.parametrize(
    ("main", "files"),
    [
        ("hw.ipynb", {"hw.ipynb": "a", "main.py": "b"}),
        ("run.py", {"run.py": "from net import a", "net.py": "import os, u as v", "u.py": "b"}),
        ("run.py", {"run.py": "from pkg import net", "pkg/net.py": "a", "pkg/__init__.py": ""}),
        (
            "hw.py",
            dict(zip(["hw.py", "conftest.py", "setup.py", "test_a.py"], "abcd", strict=True)),
        ),
        ("hw.py", {"hw.py": "a", "tests/check.py": "import hw"}),
        ("hw.ipynb", {"hw.ipynb": "%run tools.ipynb", "tools.ipynb": "b"}),
        ("hw.ipynb", {"hw.ipynb": "same", "hw (1).ipynb": "same"}),
        ("My_First_CNN.ipynb", {"My_First_CNN.ipynb": "a", "main.ipynb": "b"}),
        ("submission.ipynb", {"submission.ipynb": "a", "domain.ipynb": "b"}),
    ],
)
def test_the_main_file(packed, main, files):
    files = {n: notebook(code) if n.endswith("nb") else code.encode() for n, code in files.items()}
    assert read_submission(packed(files), prefer="first-cnn").file_name == main


@pytest.mark.parametrize(
    ("cause", "files"),
    [
        (r"cnn \(1\).ipynb.*cnn.ipynb", {"cnn.ipynb": notebook(), "cnn (1).ipynb": notebook("b")}),
        ("a.ipynb.*b.ipynb", {"a.ipynb": notebook(), "b.ipynb": notebook()[:-5]}),
        ("a.py.*b.py", {"a.py": b"# import b\n'import b'", "b.py": b"x"}),
        ("no notebook", {"conftest.py": b"x", "notes.txt": b"x"}),
        (r"hw\.pdf", {"hw.pdf": b"%PDF-"}),
        ("32 deep", {"a/" * 40 + "hw.ipynb": notebook()}),
    ],
)
def test_no_way_to_choose(packed, cause, files):
    with pytest.raises(Unreadable, match=cause):
        read_submission(packed(files), prefer="cnn")


def test_a_modules_zip_of_data_stays_closed(packed):
    data = zipped({"1.png": ""})
    assert read_submission(packed({"hw.py": b"x", "data.zip": data})).files == {"data.zip": data}


def test_links_and_pipes_are_left_out(tmp_path):
    write(tmp_path, {"ada/hw.ipynb": notebook("import link, far"), "secret/key.py": b"x"})
    (tmp_path / "ada/link.py").symlink_to(tmp_path / "secret/key.py")
    (tmp_path / "ada/far").symlink_to(tmp_path / "secret")
    os.mkfifo(tmp_path / "ada/pipe.keras")
    assert read_submission(tmp_path / "ada").files == {}
    assert read_submission(tmp_path / "ada/hw.ipynb", neighbours=True).files == {}


def test_paths_in_a_zip_stay_inside(tmp_path):
    link = zipfile.ZipInfo("link")
    link.external_attr = stat.S_IFLNK << 16
    files = {"hw.ipynb": notebook(), "../../a": "", "/b": "", "c\\d": "", "E:/f": "", link: "/"}
    write(tmp_path, {"ada.zip": zipped(files)})
    assert set(read_submission(tmp_path / "ada.zip").files) == {"a", "b", "c/d", "E_/f"}


def test_a_name_zipped_by_macos(tmp_path):
    data = zipped({"Zoe__.ipynb": notebook()}).replace(b"Zoe__", "Zoe\u0308".encode())
    assert read_submission(write(tmp_path, {"a.zip": data}) / "a.zip").file_name == "Zoë.ipynb"


def nested(depth):
    return zipped({"a.zip": nested(depth - 1)} if depth else {"hw.ipynb": notebook()})


BAD_ZIPS = {
    "100 times its size": bomb(),
    "nested more than 3": nested(4),
    "cut off": nested(0)[:-30],
    "protected by a password": patched(nested(0), 8, b"\x01"),
    "unusual method": zipped({"hw.ipynb": notebook()}, zipfile.ZIP_BZIP2),
    "different files of this name": zipped({"hw.ipynb": notebook(), "./hw.ipynb": notebook("b")}),
    "CRC": patched(nested(0), 24, b"\x05"),
}


@pytest.mark.parametrize("cause", BAD_ZIPS)
def test_a_bad_zip(tmp_path, cause):
    with pytest.raises(Unreadable, match=cause):
        read_submission(write(tmp_path, {"ada.zip": BAD_ZIPS[cause]}) / "ada.zip")


def test_a_zip_damaged_anywhere_is_right_or_refused(tmp_path):
    good, chance, refused = nested(1), random.Random(0), 0
    for position in range(len(good)):
        data = bytearray(good)
        data[position] ^= chance.randrange(1, 256)
        try:
            submission = read_submission(write(tmp_path, {"a.zip": data}) / "a.zip")
        except Unreadable:
            refused += 1
        else:
            assert submission.cells[0].source == "x = 1"
    assert 0 < refused < len(good)


def test_limits_on_the_whole(tmp_path, monkeypatch):
    write(tmp_path, {"hw.ipynb": notebook(), "data.bin": b"", "a.zip": nested(0)})
    os.truncate(tmp_path / "data.bin", limits.MAX_TOTAL_BYTES)
    with pytest.raises(Unreadable, match=r"data\.bin.*1,000 MB"):
        read_submission(tmp_path)
    monkeypatch.setattr(limits, "MAX_FILES", 1)
    with pytest.raises(Unreadable, match="more than 1 files"):
        read_submission(tmp_path)
    monkeypatch.setattr(archives, "MAX_ZIP_INDEX_BYTES", 30)
    with pytest.raises(Unreadable, match="too many files"):
        read_submission(tmp_path / "a.zip")


def test_neighbours_are_only_what_is_imported(tmp_path):
    needed = {"tools.py": b"from pkg.net import x", "pkg/__init__.py": b"", "ada.keras": b""}
    needed |= {"pkg/net.py": b"import tools; import deep", "deep.py": b""}
    others = dict.fromkeys(
        ["bob.ipynb", "bob.py", "bob.keras", "pkg/cy.ipynb", "keras/a.png"], b"x"
    )
    code = "!pip install x\nimport keras\nif True:\n    import tools as bob\n# import bob"
    path = write(tmp_path, {"ada.ipynb": notebook(code), **needed, **others}) / "ada.ipynb"
    assert read_submission(path).files == {}
    assert read_submission(path, neighbours=True).files == needed
    (tmp_path / "ada.keras").unlink()
    assert "bob.keras" in read_submission(path, neighbours=True).files
    (tmp_path / "cy.keras").touch()
    assert "bob.keras" not in read_submission(path, neighbours=True).files


@pytest.mark.parametrize(
    ("given", "files", "graded"),
    [
        ("q1 = ...", {"hw.ipynb": "q1 = ...", "answers.py": "q1 = 1"}, "answers.py"),
        ("q1 = ...", {"hw.ipynb": "q1 = 1", "notes.py": "q1 = 2"}, "hw.ipynb"),
        ("import model", {"hw.ipynb": "import model", "model.py": "q1 = 1"}, "hw.ipynb"),
        ("import cnngrader", {"hw.ipynb": "import cnngrader\nq1 = 1", "a.py": "b = 2"}, "hw.ipynb"),
        ("q1 = ...", {"hw.ipynb": "import submission", "submission.py": "q1 = 1"}, "hw.ipynb"),
        ("q1 = ...", {"hw.ipynb": "q1 = ...\nprint(1)", "submission.py": "q1 = 1"}, None),
    ],
)
def test_an_untouched_starter_does_not_hide_a_module(tmp_path, given, files, graded):
    starter = write(tmp_path, {"starter.ipynb": notebook(given)}) / "starter.ipynb"
    folder = write(
        tmp_path / "ada",
        {
            name: code.encode() if name.endswith(".py") else notebook(code)
            for name, code in files.items()
        },
    )
    if graded:
        assert read_submission(folder, starter=starter).file_name == graded
    else:
        with pytest.raises(Unreadable, match=r"`hw\.ipynb`, `submission\.py`"):
            read_submission(folder, starter=starter)


def test_a_module_does_not_displace_a_starter_with_written_answers(tmp_path):
    starter = entry_points.notebook(tmp_path / "starter.ipynb", "q1 = ...")
    entry_points.notebook(
        tmp_path / "ada" / "hw.ipynb", "q1 = ...", entry_points.Markdown("My answer.")
    )
    write(tmp_path / "ada", {"plots.py": b"x = 1"})
    with pytest.raises(Unreadable, match="several files"):
        read_submission(tmp_path / "ada", starter=starter)
