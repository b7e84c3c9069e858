"""A self-check does not train again where only the prose has changed."""

import shutil
from pathlib import Path

import pytest

from cnngrader import pipeline
from cnngrader.cli import main
from tests.helpers.entry_points import Graded, Markdown, assignment, notebook

FEEDBACK = Path("cnn-feedback/ada")
RUBRIC = """
format = 1
title = "Twice"
dataset = "patterns"
criteria.layers = { title = "Layers", points = 1, check = "convolutions", exactly = 1 }
criteria.accuracy = { title = "Sealed", points = 1, check = "accuracy", target = 0.9, floor = 0.0 }
"""
TRAINS = """
import cnngrader, keras
(x, y), _ = cnngrader.datasets.load("patterns")
layers = [keras.layers.Conv2D(2, 3, 4), keras.layers.Flatten(), keras.layers.Dense(10, "softmax")]
model = keras.Sequential(layers)
model.compile("adam", "sparse_categorical_crossentropy")
model.fit(x[:64] / 255, y[:64])
"""


@pytest.fixture
def runs(tmp_path, monkeypatch):
    """Gains an item whenever a notebook is really run."""
    runs, collect = [], pipeline.collect
    monkeypatch.setattr(pipeline, "collect", lambda *a, **k: runs.append(1) or collect(*a, **k))
    monkeypatch.chdir(tmp_path)
    assignment(tmp_path / "task", RUBRIC)
    return runs


def check(*cells, options=()):
    main(["check", "task", str(notebook(Path("ada.ipynb"), *cells)), *options])
    return Graded(FEEDBACK)


def test_new_prose_is_graded_without_training(runs, capsys):
    first = check(Markdown("A first thought."), TRAINS)
    second = check(TRAINS, Markdown("A second thought."), Markdown("And more."))
    assert len(runs) == 1
    assert "its last run is used" in capsys.readouterr().out
    assert second["metrics"]["accuracy"] > 0
    assert (second["criteria"], second["metrics"]) == (first["criteria"], first["metrics"])
    assert "A second thought." in second.report and "A first thought." not in second.report


def test_new_code_another_mode_or_a_deleted_folder_runs_again(runs):
    # The assignment does not allow PyTorch, so these runs end at once.
    code, other = "import torch\ntorch.nn.Conv2d", "import torch\ntorch.nn.Linear"
    for cell, options, count in [
        (code, [], 1),
        (code, [], 1),
        (other, [], 2),
        (code, ["--quick"], 3),
    ]:
        check(cell, options=options)
        assert len(runs) == count
    shutil.rmtree(FEEDBACK)
    check(code)
    assert len(runs) == 4


def test_a_run_that_the_machine_spoiled_is_not_kept(runs, monkeypatch):
    monkeypatch.setattr(pipeline, "known_failure", lambda *_: "the driver is broken")
    assert check(TRAINS)["status"] == "incomplete"
    check(TRAINS)
    assert len(runs) == 2
