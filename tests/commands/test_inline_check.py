"""`cnngrader.check` in a real kernel: the grader's verdicts, and open criteria for the rest."""

import html
import re
import subprocess
import sys

import nbformat
import pytest
from nbclient import NotebookClient

from tests.helpers.browser import chromium
from tests.helpers.entry_points import assignment, grade_all, notebook

RUBRIC = """
extends = "overfitting-mini"
criteria.loss = {title = "Loss", points = 5, check = "output-fits-loss"}
criteria.brief = {title = "Brief", points = 5, check = "trains-briefly"}
criteria.small = {title = "Small", points = 5, check = "is-small"}
criteria.why = {title = "Why", points = 5, check = "mentions-dropout"}
"""
CHECKS = """
def trains_briefly(work):
    return sum(fit.epochs_asked for fit in work.evidence.fits) < 5
def is_small(work):
    return work.network.parameters < 10_000
def mentions_dropout(work):
    return any("dropout" in cell.source for cell in work.evidence.cells)
"""
ANSWERS = """
q1, q2 = (26, 26, 32), (44, 60, 16)
tries = 0
def conv_output_shape(height, width, channels, filters, kernel_size, strides, padding):
    global tries
    tries += 1
    print("case", height)
    return ((height - kernel_size) // strides + 1, (width - kernel_size) // strides + 1, filters)
"""
CHECK = "cnngrader.check('own')"
CELLS = {
    "answers": ANSWERS,
    "shapes": "import cnngrader, sys\ncnngrader.check('shapes')",
    "light": "print(tries, 'keras' in sys.modules)",
    "misspelt": "cnngrader.check('shaeps')",
    "nothing": CHECK,
    "build": """
        import random, keras, numpy as np
        from keras import layers

        def build(*middle, first=[keras.Input((32, 32, 3))]):
            return keras.Sequential([*first, layers.Conv2D(2, 3, 4, activation="relu"), *middle,
                                     layers.Flatten(), layers.Dense(10)])
        def flipped():
            while True:
                yield np.random.rand(4, 32, 32, 3)[:, :, ::-1], np.arange(4)

        spare = None
        model = build(layers.Conv2D(2, 3, activation="relu"))
        model.compile("sgd", "sparse_categorical_crossentropy", run_eagerly=True)
        model.fit(flipped(), steps_per_epoch=1, epochs=2, verbose=0)
        spare = build()
    """,
    "generator": CHECK,
    "unbuilt": f"final_model = build(layers.Dropout(0.5), first=[])\n{CHECK}",
    "still-unbuilt": "print(final_model.built)",
    "subclass": """
        class Net(keras.Model):
            def __init__(self):
                super().__init__()
                self.parts = [layers.Conv2D(2, 3), layers.BatchNormalization(), layers.Dropout(0.5),
                              layers.Conv2D(2, 3), layers.Flatten(), layers.Dense(10)]
            def call(self, x, training=False):
                random.random(), np.random.rand()
                for part in self.parts:
                    x = part(x, training=training)
                return x

        final_model = Net()
        final_model(np.ones((1, 12, 12, 3)))

        def state():
            return repr([[v.numpy().tolist() for v in final_model.variables], [*vars(final_model)],
                         random.getstate(), np.random.get_state()[1:],
                         sorted({name for name in globals() if name[0] != "_"} - {"before"})])
        before = state()
    """,
    "subclassed": CHECK,
    "unchanged": "print(state() == before)",
}


@pytest.fixture(scope="module")
def outputs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("inline")
    (assignment(folder / "own", RUBRIC) / "checks.py").write_text(CHECKS)
    book = nbformat.read(notebook(folder / "n.ipynb", *CELLS.values()), 4)
    NotebookClient(book, timeout=300, resources={"metadata": {"path": folder}}).execute()
    return {name: cell.outputs for name, cell in zip(CELLS, book.cells, strict=True)}


def frame(outputs):
    (shown,) = [output for output in outputs if output.output_type != "stream"]
    return shown.data["text/html"]


def statuses(outputs):
    found = re.findall(r'criterion (\w+)" id="criterion-([\w-]+)', html.unescape(frame(outputs)))
    return {id: status for status, id in found}


def test_answers_get_the_graders_own_feedback_and_grading_ignores_the_call(outputs, tmp_path):
    cells = [ANSWERS, "from cnngrader import check\ncheck('shapes')"]
    graded = grade_all(tmp_path, "shapes", {"ada": cells})["ada"]
    assert not graded["errors"]
    assert statuses(outputs["shapes"]) == graded.statuses
    assert {"passed", "partial", "failed"} == set(graded.statuses.values())
    section = re.compile(r'<section id="criteria">.*?</section>', re.S)
    inline = html.unescape(frame(outputs["shapes"]))
    assert section.search(inline)[0] == section.search(graded.report)[0]


def test_questions_load_no_keras_and_leave_variables_and_output_alone(outputs):
    assert outputs["light"][0].text == "0 False\n"
    assert len(outputs["shapes"]) == 1


def test_a_misspelt_name_gets_one_line(outputs):
    (output,) = outputs["misspelt"]
    assert "Did you mean 'shapes'?" in output.text


def test_what_needs_a_watched_run_is_open(outputs):
    assert statuses(outputs["generator"]) == {
        **dict.fromkeys(["convolutions", "keras-only", "small"], "passed"),
        "loss": "failed",
        **dict.fromkeys(["regularized", "training-data", "brief", "why"], "ungraded"),
        **dict.fromkeys(["accuracy", "training-accuracy"], "ungraded"),
    }
    assert "Not a final grade" in frame(outputs["generator"])


def test_a_model_out_of_sight_is_not_failed(outputs):
    assert set(statuses(outputs["nothing"]).values()) == {"ungraded"}


def test_an_unbuilt_final_model_is_judged_but_not_built(outputs):
    found = statuses(outputs["unbuilt"])
    assert (found["convolutions"], found["regularized"]) == ("failed", "passed")
    assert outputs["still-unbuilt"][0].text == "False\n"


def test_running_a_subclassed_model_changes_no_state(outputs):
    assert statuses(outputs["subclassed"])["convolutions"] == "passed"
    assert "No activation between layers" in frame(outputs["subclassed"])
    assert outputs["unchanged"][0].text == "True\n"


def test_the_report_fits_its_frame_and_does_not_restyle_the_page(outputs, tmp_path):
    style = "[...getComputedStyle(document.body)].map(p => getComputedStyle(document.body).getPropertyValue(p)).join()"  # noqa: E501
    inner = "document.querySelector('iframe').contentWindow"
    page = tmp_path / "page.html"
    page.write_text("<!doctype html><body style='height:100px;overflow:hidden'>")
    with chromium() as browser:
        browser.open(page)
        before = browser.evaluate(style)
        # As a notebook adds an output.
        browser.driver.execute_async_script(
            "document.body.innerHTML = arguments[0];"
            "document.querySelector('iframe').addEventListener('load', () =>"
            " requestAnimationFrame(() => requestAnimationFrame(arguments[1])))",
            frame(outputs["generator"]),
        )
        assert browser.evaluate(style) == before
        assert browser.evaluate(f"{inner}.document.documentElement.scrollHeight") > 1000
        assert (
            browser.evaluate(f"{inner}.document.documentElement.scrollHeight - {inner}.innerHeight")
            == 0
        )
        link = browser.evaluate(f"{inner}.document.querySelector('nav a').href")
        assert link == "about:srcdoc#criteria"


def test_importing_cnngrader_loads_nothing_else():
    code = "import sys, cnngrader; cnngrader.check; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert [name for name in loaded if name.startswith(("cnngrader.", "pydantic", "numpy"))] == []
