import json
import os
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cnngrader.submissions import files as limits
from cnngrader.submissions.files import Unreadable
from cnngrader.submissions.names import submission_id
from cnngrader.submissions.reader import read_submission

SEEDED = settings(derandomize=True, deadline=None, max_examples=150, database=None)
CELLS = [("markdown", "# Café\nText", None), ("code", "!pip install x\nimport keras", 1)]
CELLS += [("code", "", 2), ("code", "%%time\nprint('é')\n", 3)]


def notebook(cells=CELLS, **fields):
    return {"cells": [{"cell_type": kind, "source": text} for kind, text, *_ in cells], **fields}


def outline(path):
    return [(cell.kind, cell.source, cell.number) for cell in read_submission(path).cells]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("notebooks")


@SEEDED
@given(
    name=st.sampled_from(["hw (1).ipynb", "Zoë.IPYNB", "a.ipynb.json", "a.py", "from drive"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig"]),
    line_end=st.sampled_from(["\n", "\r\n"]),
    as_lines=st.booleans(),
    ascii_only=st.booleans(),
    extras=st.sampled_from([{}, {"id": "same"}, {"outputs": [{"text": "99%"}], "metadata": 3}]),
    metadata=st.sampled_from(
        [None, {"widgets": {}}, {"kernelspec": {"name": "tf"}}, {"kernelspec": {"name": "ir"}}]
    ),
)
def test_reshaping_changes_no_cell(
    folder, name, encoding, line_end, as_lines, ascii_only, extras, metadata
):
    content = notebook(metadata=metadata)
    for cell in content["cells"]:
        source = cell["source"].replace("\n", line_end)
        cell.update(extras, source=source.splitlines(keepends=True) if as_lines else source)
    text = json.dumps(content, indent=1, ensure_ascii=ascii_only).replace("\n", line_end)
    (folder / name).write_bytes(text.encode(encoding))
    assert outline(folder / name) == CELLS
    assert not any(cell.outputs for cell in read_submission(folder / name).cells)


def test_old_nbformat(tmp_path):
    cells = [
        {"cell_type": "heading", "level": 1, "source": ["Title"]},
        {"cell_type": "raw", "source": "skipped"},
        {"cell_type": "code", "input": ["a = 1\n", "b = 2"]},
        {"cell_type": "code", "input": ["c = 3", "d = 4"]},
    ]
    (path := tmp_path / "old.ipynb").write_text(json.dumps({"worksheets": [{"cells": cells}]}))
    assert outline(path) == [
        ("markdown", "# Title", None),
        ("code", "a = 1\nb = 2", 1),
        ("code", "c = 3\nd = 4", 2),
    ]


def test_large_outputs_and_pasted_pictures_are_dropped(tmp_path):
    content = notebook([("markdown", f"![a](data:image/png;base64,{'A' * 6_000_000})"), CELLS[1]])
    content["cells"][1]["outputs"] = [{"data": {"image/png": "A" * 50_000_000}}]
    (path := tmp_path / "big.ipynb").write_text(json.dumps(content))
    assert outline(path) == [("markdown", "![a]()", None), CELLS[1]]


R_NOTEBOOK = notebook([("code", "library(keras)")], metadata={"kernelspec": {"language": "R"}})
UNREADABLE = {
    "is empty": " \r\n",
    "cut off": json.dumps(notebook())[:-20],
    "a PDF": "%PDF-1.7",
    "an HTML page": "\n<!DOCTYPE html><html>",
    "Git LFS": "version https://git-lfs.github.com/spec/v1\noid sha256:4d\n",
    "written in R": json.dumps(R_NOTEBOOK),
    "merge conflict": '{"cells": [\n<<<<<<< HEAD\n',
    "not JSON": "import keras",
    "not a notebook": '{"accuracy": 1}',
    "Cell 1 .* is damaged": '{"cells": [{"cell_type": "code", "source": [1]}]}',
    "no code": json.dumps(notebook(CELLS[:1])),
    "nested": '{"cells":' + "[" * 200_000,
    "digits": '{"cells":' + "1" * 9_000 + "}",
    "10,000 cells": json.dumps(notebook([("code", "1")] * 10_001)),
    "5 MB of code": json.dumps(notebook([("code", "1" * 5_000_001)])),
    "200,000 lines": json.dumps(notebook([("code", "1\n" * 200_001)])),
    "10,000,000 values": "[" + "[]," * 5_000_001,
}


@pytest.mark.parametrize("cause", UNREADABLE)
def test_the_cause_is_named(tmp_path, cause):
    (path := tmp_path / "hw.ipynb").write_text(UNREADABLE[cause])
    with pytest.raises(Unreadable, match=cause):
        read_submission(path)


def test_what_must_not_be_read_is_refused(tmp_path):
    (huge := tmp_path / "huge.ipynb").touch()
    os.truncate(huge, limits.MAX_NOTEBOOK_BYTES + 1)
    os.mkfifo(tmp_path / "pipe.ipynb")
    for name, cause in [("huge", "200 MB"), ("pipe", "ordinary file"), ("gone", "No such file")]:
        with pytest.raises(Unreadable, match=cause):
            read_submission(tmp_path / f"{name}.ipynb")


TEXT = st.text(st.sampled_from("a\0\ud800\r\n é"), max_size=6)
JSON = st.recursive(
    st.none() | st.integers() | TEXT | st.sampled_from(["code", "markdown", "heading"]),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(st.sampled_from(["cells", "worksheets", "kernelspec", "name"]), inner)
    ),
    max_leaves=6,
)
CELL = st.fixed_dictionaries({"cell_type": st.just("code") | JSON, "source": TEXT | JSON})
NOTEBOOKS = st.fixed_dictionaries({"cells": st.lists(CELL, max_size=3), "metadata": JSON}) | JSON
PIECES = [
    "# %%",
    "# In[1]:",
    " [markdown]",
    '"""',
    "'",
    "(",
    ")",
    "\\",
    "\n",
    "\n",
    " ",
    "!x",
    "\0",
]
PIECES += ["# Commented out IPython magic to ensure Python compatibility.", "# coding: hex", "a"]


@settings(SEEDED, max_examples=400)
@given(
    name=st.sampled_from(["a.ipynb", "a.py", "a.zip"]),
    data=st.binary()
    | NOTEBOOKS.map(lambda value: json.dumps(value).encode())
    | st.lists(st.sampled_from(PIECES), min_size=4).map(lambda pieces: "".join(pieces).encode()),
)
def test_any_bytes_are_read_or_refused(folder, name, data):
    (folder / name).write_bytes(data)
    with suppress(Unreadable):
        for cell in read_submission(folder / name).cells:
            assert not {0, ord("\r")} & set(cell.source.encode())


@pytest.mark.parametrize(
    ("name", "id"),
    [
        ("hw (1).ipynb", "hw (1)"),
        ("ada.l.IPYNB.json", "ada.l"),
        ("Zoe\u0308.py", "Zoë"),
        (".ada.py", "ada"),
        ("...ipynb", "submission"),
        ("grades.csv.ipynb", "grades_csv_"),
        ("CON.py", "CON_"),
        ("a\\b:\n\udcff.py", "a_b___"),
        ("é" * 100 + ".py", "é" * 60),
    ],
    ids=ascii,
)
def test_an_id_is_a_safe_folder_name(tmp_path, name, id):
    assert submission_id(tmp_path / name) == id
