"""The ordinary ways in which people and Windows reshape a good notebook never change its score."""

import json
import zipfile

import nbformat
import pytest
from nbformat import v4

from tests.helpers.entry_points import ROOT, Graded, run

GOOD = (ROOT / "solutions" / "shapes.ipynb").read_text("utf-8")
CODE = [cell.source for cell in nbformat.reads(GOOD, 4).cells if cell.cell_type == "code"]


def edited(change):
    notebook = json.loads(GOOD)
    change(notebook)
    return json.dumps(notebook)


def from_colab(notebook):
    notebook["nbformat_minor"] = 0
    notebook["metadata"] = {"kernelspec": {"name": "conda-env-dl-py"}, "widgets": {"a": {}}}
    for cell in notebook["cells"]:
        del cell["id"]


SAME = {
    "mark.ipynb": "\ufeff" + GOOD,
    "windows.ipynb": GOOD.replace("\n", "\r\n").replace("\\n", "\\r\\n"),
    "Zoë's homework (1).ipynb": GOOD,
    "SHOUTING.IPYNB": GOOD,
    "mailed.ipynb.json": GOOD,
    "colab.ipynb": edited(from_colab),
    "same-ids.ipynb": edited(lambda notebook: [cell.update(id="a") for cell in notebook["cells"]]),
    "old.ipynb": nbformat.writes(nbformat.reads(GOOD, 4), version=3),
    "export.py": "!pip install -q keras\n" + "\n\n".join(CODE),
    "nbconvert.py": "".join(f"# In[ ]:\n\n\n{source}\n\n\n" for source in CODE),
    "notepad.py": "\ufeff" + "\n\n".join(CODE).replace("\n", "\r\n"),
}
UNREADABLE = {
    "cut.ipynb": (GOOD[:2000], "cut off"),
    "empty.ipynb": ("", "empty"),
    "printed.ipynb": ("%PDF-1.7\n", "PDF"),
    "page.ipynb": ("<!DOCTYPE html>\n<html><body></body></html>", "HTML"),
    "pointer.ipynb": ("version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 9\n", "LFS"),
    "r.ipynb": (
        nbformat.writes(
            v4.new_notebook(
                cells=[
                    v4.new_code_cell("library(keras)\nmodel <- keras_model_sequential() |> f()")
                ],
                metadata={"kernelspec": {"name": "ir", "display_name": "R", "language": "R"}},
            )
        ),
        " R",
    ),
}


@pytest.fixture(scope="module")
def graded(tmp_path_factory):
    folder = tmp_path_factory.mktemp("reshaping")
    files = SAME | {name: text for name, (text, _) in UNREADABLE.items()}
    for name, text in files.items():
        (folder / name).write_bytes(text.encode())
    with zipfile.ZipFile(folder / "zipped.zip", "w") as archive:
        archive.writestr("hw/work.ipynb", GOOD)
        archive.writestr("hw/.ipynb_checkpoints/work-checkpoint.ipynb", GOOD[:9])
        archive.writestr("__MACOSX/hw/._work.ipynb", "\0")
    done = run("cnngrader", "grade", "shapes", *files, "zipped.zip", "--out", "out", cwd=folder)
    assert (done.returncode, "Traceback" in done.stderr) == (0, False)
    return [Graded(path.parent) for path in folder.glob("out/*/result.json")]


def test_every_form_earns_the_same(graded):
    scores = {result["file_name"]: result["score"] for result in graded if result["criteria"]}
    assert scores == dict.fromkeys([*SAME, "work.ipynb"], 100)


@pytest.mark.parametrize("name", UNREADABLE)
def test_what_is_no_notebook_is_unreadable_with_its_cause(graded, name):
    (result,) = [result for result in graded if result["id"] == name.removesuffix(".ipynb")]
    assert result["status"] == "unreadable"
    assert UNREADABLE[name][1] in result["message"]
