"""Which models a result shows, and what it says of the scores that a student saw."""

import pytest

from cnngrader.authoring.loader import load_assignment
from cnngrader.grading.score import score
from cnngrader.records.evidence import Answer, Evaluation, Picture, Slip
from cnngrader.reports import wording
from cnngrader.reports.html import render_html
from cnngrader.reports.markdown import render_markdown
from tests.grading import records
from tests.grading.records import FLIPPED, PLAIN, VALIDATION, fit, trained

COMPARISON = load_assignment("augmentation-mini")


def scoring(model, sealed, served=None):
    right = round(2500 * sealed)
    model.examination.confusion = [[right, 2500 - right], [2500 - right, right]]
    model.examination.served_test_accuracy = served or sealed


def run(validation=(0.7,), training=0.7, served=None, feed=PLAIN, **fields):
    """A model that scores 70% on 5,000 sealed images, and validates on 1,000."""
    history = {"val_accuracy": list(validation), "accuracy": [training] * len(validation)}
    evidence = trained(fit(len(validation), feed, validation=VALIDATION, history=history, **fields))
    scoring(evidence.models[0], 0.7, served)
    return evidence


def why(evidence, title):
    [model] = records.result(evidence).models
    return next(each.why for each in model.scores if each.title.startswith(title))


def test_a_gap_within_chance_is_put_down_to_the_sizes_of_the_sets():
    evidence = run([0.67])
    evidence.feeds[VALIDATION].content.altered = True  # a cause, but none is needed
    assert why(evidence, "Validation") == (
        "This is 3.0 percentage points below the sealed 70%, and sets of 1,000 and 5,000 images "
        "can differ by 3.2 by chance alone."
    )


def rescaled(evidence):
    evidence.feeds[VALIDATION].content.preprocessing.gain = 1


def augmented(evidence):
    evidence.feeds[VALIDATION].content.altered = True


def in_training_mode(evidence):
    evidence.fits[0].is_loop = True
    evidence.slips = [Slip(cell=4, name="scored-in-training-mode")]


def trained_on(evidence):
    for feed in (PLAIN, VALIDATION):
        evidence.feeds[feed].content.training_images = list(range(12))


@pytest.mark.parametrize(
    ("flaw", "pushed_to", "cause"),
    [
        (rescaled, 0.5, "not scaled as the training ones"),
        (augmented, 0.5, "are augmented"),
        (in_training_mode, 0.5, "training mode"),
        (trained_on, 0.9, "has trained on about 100%"),
    ],
)
def test_a_cause_is_named_only_for_a_gap_in_its_own_direction(flaw, pushed_to, cause):
    explained, opposite = run([pushed_to]), run([1.4 - pushed_to])
    assert "We found no cause" in why(explained, "Validation")
    flaw(explained)
    flaw(opposite)
    assert cause in why(explained, "Validation")
    assert "We found no cause" in why(opposite, "Validation")


def test_a_score_that_was_chosen_on_validation_is_called_so():
    assert "best of 3 scores" in why(run([0.6, 0.76, 0.7]), "Best validation, epoch 2")
    assert "helped to choose" in why(run([0.76], ending="early-stopping"), "Validation")
    assert "an earlier epoch" in why(run([0.6], ending="early-stopping"), "Validation")


def test_training_accuracy_is_flattered_or_handicapped():
    assert "these very images" in why(run(training=0.95), "Training")
    evidence = run(training=0.55, feed=FLIPPED)
    evidence.models[0].examination.plain_accuracy = 0.74
    assert "with augmentation on. The finished model scores 74%" in why(evidence, "Training")


def test_an_evaluation_on_unscaled_test_images_is_pointed_out():
    evidence = run(served=0.71)
    evidence.evaluations = [Evaluation(cell=6, call="evaluate", model=0, feed=0, fits_before=1)]
    evidence.feeds[0].content.test_images = list(range(12))
    assert "cell 6" not in why(evidence, "Served")
    rescaled(evidence)
    assert "Code cell 6 may print another figure" in why(evidence, "Served")


def compared(baseline_claim=0.71, augmented_claim=0.8):
    evidence = run(training=0.99, served=0.71)
    evidence.fits.append(fit(3, FLIPPED))
    baseline = evidence.models[0]
    baseline.names = ["model", "baseline_model"]
    second = baseline.model_copy(deep=True, update={"fits": [1], "names": ["augmented_model"]})
    scoring(second, 0.8)
    evidence.models.append(second)
    evidence.roles = {"baseline_model": 0, "augmented_model": 1}
    evidence.evaluations = [Evaluation(cell=6, call="evaluate", model=0, feed=0, fits_before=2)]
    evidence.answers = {
        f"{name}_test_accuracy": Answer(type_name="float", value=claim)
        for name, claim in (("baseline", baseline_claim), ("augmented", augmented_claim))
    }
    return evidence


def test_each_model_of_a_comparison_is_named_with_its_own_figures():
    result = records.result(compared(), COMPARISON)
    assert [(m.label, m.confusion[0][0], m.accuracy_target) for m in result.exhibits.models] == [
        ("`baseline_model` (code cell 4)", 1750, 0.45),
        ("`augmented_model` (code cell 4)", 2000, None),
    ]
    assert wording.accuracies(result) == [
        ("Accuracy of `baseline_model` on unseen images", "70%"),
        ("Accuracy of `augmented_model` on unseen images", "80%"),
    ]
    assert "<td>70% ±1.3</td><td>80% ±1.1</td>" in render_html(result)
    assert "Served test images, your `baseline_test_accuracy`:** 71%" in render_markdown(result)


@pytest.mark.parametrize(
    ("claim", "words"),
    [
        (71, "1.0 percentage points above the sealed 70%, and sets of 1,000 and 5,000"),
        (0.99, "matches another of its scores (training, epoch 1)"),
        (0.8, "matches a score of `augmented_model`"),
    ],
)
def test_a_reported_score_is_traced_to_its_source(claim, words):
    assert words in records.criteria(compared(claim), COMPARISON)["baseline-score"].message


def test_a_score_on_images_of_the_students_own_is_not_called_the_measured_one():
    evidence = compared(0.68)
    evidence.feeds[0].content.test_images = []
    message = records.criteria(evidence, COMPARISON)["baseline-score"].message
    assert "as near to the sealed 70%" in message


@pytest.mark.parametrize(("training", "status"), [(0.6748148, "failed"), (0.675, "ungraded")])
def test_training_accuracy_does_not_pass_for_a_held_out_score_that_is_near(training, status):
    evidence = compared(training)
    evidence.evaluations, evidence.fits[0].history["accuracy"] = [], [training]
    assert records.criteria(evidence, COMPARISON)["baseline-score"].status == status


def test_a_baseline_keeps_its_figures_when_the_other_model_was_never_made():
    evidence = compared()
    del evidence.models[1], evidence.fits[1], evidence.roles["augmented_model"]
    result = records.result(evidence, COMPARISON)
    [baseline] = result.exhibits.models
    assert baseline.network and baseline.history and baseline.confusion
    assert wording.accuracies(result) == [("Accuracy of `baseline_model` on unseen images", "70%")]
    assert "no model in <code>augmented_model</code>" in render_html(result)


def test_a_model_that_is_compared_but_not_graded_shows_nothing_sealed(tmp_path):
    top = 'dataset = "patterns"\n[augmentation]\nis_the_subject = true'
    evidence = compared().model_copy(update={"roles": {}})
    result = records.result(evidence, records.rubric(tmp_path, "augmented", top=top))
    plain, augmented = result.exhibits.models
    assert plain.history and augmented.confusion
    assert (plain.confusion, plain.margin, result.models[0].scores) == (None, None, [])


def test_each_notebooks_model_is_shown(tmp_path):
    rows = 'accuracy notebook = "one"\ntarget = 0.7\nfloor = 0.2', 'augmented notebook = "two"'
    assignment = records.rubric(tmp_path, *rows)
    parts = {
        part.part: run().model_copy(update={"wanted": part.wanted}) for part in assignment.parts
    }
    result = score(assignment, trained(models=[], parts=parts), "ada")
    assert [each.label for each in result.exhibits.models if each.confusion] == [
        "`model` in one.ipynb (code cell 4)",
        "`model` in two.ipynb (code cell 4)",
    ]


def test_a_preview_names_its_class_however_the_student_numbers_them():
    evidence = run(feed=FLIPPED)
    feed = evidence.feeds[FLIPPED]
    feed.augmentation.previews = [Picture(png="", label=label) for label in (9, 4, None)]
    feed.content.class_of_label = {9: 0}
    [effect] = records.result(evidence).exhibits.models[0].augmentations
    assert [each.caption for each in effect.previews] == ["disc", "", ""]
