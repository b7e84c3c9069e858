"""A model that does not learn is told why, and is not told that it is too small."""

import numpy as np
import pytest

from cnngrader.grading.score import with_criteria
from cnngrader.records.evidence import Augmentation, DeadUnits
from cnngrader.records.result import Result
from tests.grading.records import PLAIN, criteria, findings, fit, result, rubric, trained

FLAT, FALLING = [2.3] * 10, [2.3 - epoch / 10 for epoch in range(10)]


def run(accuracy=0.1, rate=0.001, optimizer="Adam", *, sealed=None, dead=0, **fields):
    """Ten epochs of 50 steps, after which the model scores `accuracy` on its training images."""
    fields = {"losses": FLAT, "steps": 50, "moved": 0.6} | fields
    evidence = trained(fit(10, rate=rate, **fields))
    evidence.fits[0].compilation.optimizer = optimizer
    measured, hits = evidence.models[0].examination, round(100 * (sealed or accuracy))
    measured.training_accuracy = measured.plain_accuracy = accuracy
    measured.served_test_accuracy = measured.starting_accuracy = None
    right = np.eye(10, dtype=int)
    measured.confusion = (hits * right + (100 - hits) * np.roll(right, 1, axis=1)).tolist()
    measured.dead_units = DeadUnits(layer="dense", share=dead)
    return evidence


def fed(evidence, kind="arrays", **content):
    feed = evidence.feeds[PLAIN]
    feed.kind, feed.content = kind, feed.content.model_copy(update={"sampled": 1350} | content)
    return evidence


def with_layer(evidence, role, at=-1, **fields):
    layer = [each for each in evidence.models[0].examination.network.layers if each.role == role][
        at
    ]
    vars(layer).update(fields, active=True)
    return evidence


def ending_in(evidence, activation, *, from_logits):
    model = evidence.models[0]
    model.examination.network.output_activation = activation
    model.compilation.from_logits = from_logits
    return with_layer(evidence, "dense", activation=activation)


def unscaled(evidence):
    evidence.models[0].examination.input_range = 0, 255
    return evidence


SHRINKING = [0.001 * 0.05**epoch for epoch in range(10)]
# id: (the evidence, the one finding that holds it back, words of the first step)
CASES = {
    "high": (run(rate=0.1, moved=0.99, dead=1), "learning-rate-too-high", "from 0.1 to 0.001"),
    "high-peak": (run(rate=None, rates=[0.2, 0.1]), "learning-rate-too-high", "peak learning rate"),
    "high-enough-to-kill": (run(0.3, 0.01, dead=0.8), "learning-rate-too-high", "to 0.001"),
    "dying-but-learning": (run(0.3, 0.01, dead=0.8, losses=FALLING), "underfitting", "20 epochs"),
    "brisk": (run(0.5, 0.01, losses=FALLING), "underfitting", "20 epochs"),
    "usual-for-sgd": (run(0.5, 0.05, "SGD", losses=FALLING), "underfitting", "20 epochs"),
    "high-but-working": (run(0.8, 0.05, losses=FALLING), "underfitting", "20 epochs"),
    "low": (run(0.3, 1e-5, moved=0.05, losses=FALLING), "learning-rate-too-low", "to 0.001"),
    "low-for-adadelta": (run(optimizer="Adadelta", moved=0.004), "learning-rate-too-low", "to 1."),
    "slow-sgd": (run(0.3, 0.01, "SGD", moved=0.05), "learning-rate-too-low", "to 0.1."),
    "low-but-long": (run(0.7, 1e-4, moved=0.7), "underfitting", "double the filters"),
    "spent": (run(0.3, rates=SHRINKING, moved=0.1), "learning-rate-spent", "Take out the callback"),
    "spent-late": (run(0.6, rates=[0.001] * 6 + [1e-6] * 4), "underfitting", "double the filters"),
    "spent-once-done": (run(0.99, sealed=0.7, rates=SHRINKING), "overfitting", "Augment"),
    "spent-on-a-plateau": (run(rates=SHRINKING, dead=1), "dead-units", "leaky_relu"),
    "dead-from-the-start": (run(rate=0.01, moved=0, dead=1), "dead-units", "initialization"),
    "unchanged": (run(moved=0), "weights-unchanged", "gradients"),
    "killed-by-raw-pixels": (unscaled(run(rate=0.005, dead=1)), "unscaled-inputs", "by 255"),
    "dropout": (
        with_layer(run(0.2), "dropout", settings={"rate": 0.9}),
        "over-regularized",
        "from 0.9 to 0.3",
    ),
    "penalty": (
        with_layer(run(rate=0.005, dead=1), "dense", weight_penalty=True, amount=0.5),
        "over-regularized",
        "from 0.5 to 0.0001",
    ),
    "mislabelled": (fed(run(rate=0.005), mislabelled=0.85), "labels-mismatched", "together"),
    "absent": (
        fed(run(0.95, sealed=0.6), classes_seen=7, absent_classes=[7, 8, 9]),
        "classes-missing",
        "Train on every class",
    ),
    "merged": (fed(run(0.4), classes_seen=5), "classes-missing", "own labels"),
    "small-sample": (fed(run(0.6), classes_seen=9, sampled=64), "underfitting", "filters"),
    "sorted": (fed(run(), "loader", sorted_by_class=0.99), "batches-sorted", "Shuffle"),
    "sorted-arrays": (fed(run(0.6), sorted_by_class=0.99), "underfitting", "filters"),
    "raw-scores": (
        ending_in(run(), "linear", from_logits=False),
        "outputs-do-not-match-loss",
        "softmax",
    ),
    "relu-scores": (
        ending_in(run(0.5), "relu", from_logits=True),
        "outputs-do-not-match-loss",
        "Take the relu off",
    ),
    "hidden-softmax": (
        with_layer(
            ending_in(run(0.3), "softmax", from_logits=False), "convolution", activation="softmax"
        ),
        "softmax-twice",
        "Take the softmax out",
    ),
    "few-steps": (run(steps=2), "at-chance", "try 250 epochs"),
    "slow-start": (run(steps=20, losses=FALLING), "at-chance", "try 25 epochs"),
    "no-start": (run(steps=20), "at-chance", "Find the fault"),
    "unknown": (run(), "at-chance", "Find the fault"),
}


@pytest.mark.parametrize("id", CASES)
def test_the_first_step_is_about_the_cause(id):
    evidence, cause, words = CASES[id]
    graded = result(evidence)
    basic = min(each.harm for each in graded.findings if each.harm)
    assert [each.id for each in graded.findings if each.harm == basic] == [cause]
    assert words in graded.next_steps[0]
    if cause != "underfitting":
        assert "filters" not in " ".join(each.advice for each in graded.findings)


def test_naming_the_commonest_class_is_guessing_however_well_it_scores():
    evidence = run(0.55)
    evidence.models[0].examination.confusion = [[count] + [0] * 9 for count in [55] + [5] * 9]
    assert "at-chance" in findings(evidence)


def test_classes_that_it_never_saw_are_not_called_overfitting():
    evidence = fed(run(0.95, sealed=0.9), classes_seen=7, absent_classes=[7, 8, 9])
    evidence.models[0].examination.confusion[7:] = [[100] + [0] * 9] * 3
    assert findings(evidence).keys() == {"classes-missing"}
    evidence.models[0].examination.confusion[1:3] = [[100] + [0] * 9] * 2
    assert findings(evidence).keys() == {"classes-missing", "overfitting"}


@pytest.mark.parametrize(("momentum", "start"), [(0.99, "Write"), (0.9, "Train for at least 44")])
def test_a_momentum_that_is_already_low_is_not_advised(momentum, start):
    evidence = run(0.8, sealed=0.3, steps=1)
    with_layer(evidence, "batch-normalization", settings={"momentum": momentum})
    assert findings(evidence)["batch-statistics-lag"].advice.startswith(start)


def test_a_flip_both_ways_is_not_blamed_on_a_rotation():
    evidence = run(0.9)
    evidence.feeds[PLAIN].augmentation = Augmentation(
        rotation=178, vertical_flip=True, steps=["RandomFlip(mode='horizontal_and_vertical')"]
    )
    assert "RandomFlip('horizontal')" in findings(evidence)["augmentation-too-strong"].advice


def test_a_training_that_was_cut_short_is_not_diagnosed():
    assert not findings(run(rate=0.1, dead=1, ending="too-slow")).keys() & {
        "learning-rate-too-high",
        "dead-units",
        "at-chance",
    }


def test_a_broken_model_has_not_avoided_underfitting(tmp_path):
    rows = "accuracy target = 0.85\nfloor = 0.1", 'avoids findings = ["underfitting"]'
    assignment = rubric(tmp_path, *rows)
    assert criteria(run(rate=0.1), assignment)["avoids"].status == "failed"
    assert criteria(run(0.9), assignment)["avoids"].status == "passed"


def test_one_step_is_given_for_one_subject():
    graded = result(run(0.99, sealed=0.7))
    steps = {row.id: row.next_step for row in graded.criteria}
    assert "Dropout" in steps["regularized"]
    assert graded.next_steps == [steps["accuracy"]]
    assert "Accuracy on sealed images" in steps["training-accuracy"]


def test_an_underfitting_model_is_helped_before_it_is_regularized():
    longer, dropout = result(run(0.8, losses=FALLING)).next_steps
    assert "20 epochs" in longer
    assert "Add `layers.Dropout" in dropout


def test_a_fault_that_did_no_harm_gives_way_to_lost_points():
    assert "Dropout" in result(unscaled(run(0.9))).next_steps[0]
    assert "255" in result(unscaled(run(0.8))).next_steps[0]


def test_no_scale_is_advised_before_the_base_that_decides_it(tmp_path):
    top = 'dataset = "patterns"\nweights = ["mobilenet-v2"]'
    evidence = unscaled(run(0.8))
    assert "unscaled-inputs" in findings(evidence, rubric(tmp_path, "regularized", top=top))
    assert "unscaled-inputs" not in findings(evidence, rubric(tmp_path, "pretrained-base", top=top))


def test_a_stored_result_orders_its_steps_as_before():
    graded = result(fed(run(rate=0.1), mislabelled=0.8))
    stored = Result.model_validate_json(graded.model_dump_json())
    assert with_criteria(stored, stored.criteria).next_steps == graded.next_steps
    assert [step.split()[0] for step in graded.next_steps] == ["Shuffle,", "Lower", "Add"]


@pytest.mark.parametrize(
    ("framework", "kind", "words"),
    [
        ("keras", "generator", "np.pad"),
        ("keras", "arrays", "layers.RandomFlip"),
        ("keras", "image-generator", "horizontal_flip=True"),
        ("torch", "loader", "RandomCrop(32, padding=3)"),
    ],
)
def test_augmentation_is_advised_where_the_notebook_prepares_its_images(framework, kind, words):
    evidence = fed(run(0.99, sealed=0.7), kind).model_copy(update={"framework": framework})
    assert words in findings(evidence)["overfitting"].advice
