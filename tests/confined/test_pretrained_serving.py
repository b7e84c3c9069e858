"""Allowed weights reach a confined notebook through the usual Keras calls, and no others do."""

import re
import subprocess
import sys
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

import pytest

from cnngrader.authoring.loader import load_assignment
from cnngrader.datasets import store, weights
from cnngrader.grading.score import score
from cnngrader.pipeline import collect
from cnngrader.records.evidence import BaseInput
from cnngrader.records.messages import Weights
from cnngrader.sandbox.config import prepare
from cnngrader.sandbox.fork_servers import ForkServers
from cnngrader.submissions.reader import read_submission
from tests.helpers.entry_points import ROOT, assignment, notebook

MAKE_BASES = """
import cnngrader, keras
from keras import layers as L
(x, y), _ = cnngrader.datasets.load("patterns")
base = keras.Sequential([keras.Input((32, 32, 3)), L.Conv2D(8, 3, 2), L.ReLU(), L.Conv2D(16, 3, 2)])
model = keras.Sequential([base, L.Flatten(), L.Dense(10, activation="softmax")])
model.compile("adam", "sparse_categorical_crossentropy")
model.fit(x / 127.5 - 1, y, verbose=0)
base.save("small.keras")
keras.applications.MobileNetV2((96, 96, 3), include_top=False, weights=None).save("random.h5")
"""
RUBRIC = 'extends = "transfer"\ndataset = "patterns"\nweights = ["small"]'
LOAD = "keras.saving.load_model(keras.utils.get_file(origin='https://example.org/small.keras'))"


def cells(base=LOAD, trainable=False, scale="x / 127.5 - 1"):
    return [
        "import cnngrader, keras\n(x, y), _ = cnngrader.datasets.load('patterns')",
        f"base = {base}\nbase.trainable = {trainable}",
        "model = keras.Sequential([base, keras.layers.Flatten(), keras.layers.Dense(10)])",
        "model.compile('sgd', keras.losses.SparseCategoricalCrossentropy(from_logits=True))",
        f"x = x[:96]\nmodel.fit({scale}, y[:96])",
    ]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pretrained")
    subprocess.run([sys.executable, "-c", MAKE_BASES], cwd=folder, check=True, capture_output=True)
    weights.add("small", folder / "small.keras", (-1, 1))
    return folder


@pytest.fixture(scope="module")
def config(folder):
    return prepare(load_assignment(assignment(folder / "task", RUBRIC)), "quick", confine=True)


@pytest.fixture(scope="module")
def run(folder, config):
    with ForkServers(config.assignment, confine=True) as fork_servers:

        def run(work, config=config):
            path = work if isinstance(work, Path) else notebook(folder / "work.ipynb", *work)
            return collect(read_submission(path), config, fork_servers)

        yield run


def judged(task, evidence):
    return {criterion.id: criterion for criterion in score(task, evidence, "id").criteria}


def statuses(config, evidence):
    criteria = judged(config.assignment, evidence)
    return [criteria[id].status for id in ("base", "frozen", "preprocessing")]


@pytest.fixture(scope="module")
def sound(run):
    return run(cells())


def test_an_instructors_base_is_served_and_recognized(config, sound):
    assert statuses(config, sound) == ["passed"] * 3


def test_a_base_that_is_not_frozen_and_is_fed_wrongly(config, run):
    evidence = run(cells(trainable=True, scale="x / 255"))
    assert statuses(config, evidence) == ["passed", "failed", "failed"]
    assert "trained on -1 to 1" in judged(config.assignment, evidence)["preprocessing"].message


def test_unfreezing_after_the_head_is_trained_is_fine_tuning(config, run):
    def findings(work):
        return {finding.id for finding in score(config.assignment, run(work), "id").findings}

    unfrozen = cells(trainable=True)
    assert findings(unfrozen) == {"base-not-frozen"}
    assert findings([*cells(), "base.trainable = True", *unfrozen[-2:]]) == set()


def expected_by(name):
    return {name: BaseInput.model_validate(weights.base(name), from_attributes=True)}


RANGES = {"mobilenet-v2": (-1, 1), "vgg16": (-123.7, 151.1), "efficientnet-b0": (-2.12, 2.64)}


@pytest.mark.parametrize("name", RANGES)
def test_each_base_accepts_only_its_own_range(config, sound, name):
    evidence, (low, high) = sound.model_copy(deep=True), RANGES[name]
    evidence.fits[0].pretrained = name
    evidence.bases = expected_by(name)
    right = [(low, high), (0.8 * low, 0.8 * high), (1.2 * low, 1.2 * high)]
    accepted = []
    for received in {*right, *RANGES.values(), (0, 1), (0, 255), (low, low + 0.01)}:
        for model in evidence.models:
            model.examination.input_range = received
            model.examination.reverses_colours = name == "vgg16"
        if statuses(config, evidence)[2] == "passed":
            accepted.append(received)
    assert sorted(accepted) == sorted(right)


@pytest.mark.parametrize(("name", "blue_first"), [("mobilenet-v2", False), ("vgg16", True)])
def test_each_base_accepts_only_its_own_order_of_colours(config, sound, name, blue_first):
    evidence = sound.model_copy(deep=True)
    evidence.fits[0].pretrained, evidence.bases = name, expected_by(name)
    assert evidence.models[-1].examination.reverses_colours is False
    for outside, inside in [(False, False), (False, True), (True, False), (True, True)]:
        for feed in evidence.feeds:
            feed.content.preprocessing.reversed_channels = outside
        for model in evidence.models:
            model.examination.input_range, model.examination.reverses_colours = RANGES[name], inside
        assert (statuses(config, evidence)[2] == "passed") == ((outside != inside) == blue_first)


def test_a_base_with_random_weights_is_not_pretrained(config, run):
    evidence = run(cells(base="keras.layers.Conv2D(4, 3)"))
    assert statuses(config, evidence) == ["failed", "blocked", "blocked"]


def test_missing_weights_are_our_trouble_and_forbidden_ones_are_the_students(config, run):
    lacking = replace(config, weights={"small.keras": Weights(name="small", path=None)})
    criteria = judged(config.assignment, run(cells(), lacking))
    assert {criterion.status for criterion in criteria.values()} == {"ungraded"}
    assert "cnngrader data fetch small" in criteria["base"].message

    forbidden = run(cells(base="keras.applications.VGG16(include_top=False)"))
    base = judged(config.assignment, forbidden)["base"]
    assert base.status == "blocked" and "allows these pretrained weights: small" in base.message


def test_the_transfer_solution_loads_mobilenet_by_its_usual_name(folder, config, run):
    name = next(iter(weights.BASES["mobilenet-v2"].files))
    served = {name: Weights(name="mobilenet-v2", path=folder / "random.h5")}
    task = load_assignment("transfer")
    config = replace(
        config,
        assignment=task,
        dataset=store.stand_in("cats-dogs"),
        weights=served,
        bases=expected_by("mobilenet-v2"),
    )
    result = score(task, run(ROOT / "solutions/transfer.ipynb", config), "id")
    assert [c.id for c in result.criteria if c.status != "passed"] == ["accuracy", "explanation"]
    assert not result.findings and not result.errors


def test_the_catalogue_has_the_installed_keras_addresses_and_checksums():
    applications = Path(find_spec("keras").origin).parent / "src" / "applications"
    source = "".join(path.read_text("utf-8") for path in applications.glob("*.py"))
    source = re.sub(r'"\s+"', "", source)  # long addresses are split over lines
    for base in (base for base in weights.BASES.values() if not base.is_torch):
        assert weights.SITE + base.url_path in source
        assert all(md5 in source for md5 in base.files.values() if md5)
