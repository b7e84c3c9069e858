"""All the training that shaped a model counts, however it was cut into fits."""

import pytest

from tests.grading.records import (
    CHANGED_ONCE,
    FLIPPED,
    VALIDATION,
    criteria,
    findings,
    fit,
    result,
    rubric,
    trained,
    work,
)

FALLING = [2 - epoch / 20 for epoch in range(30)]


def at_once_and_by_epoch(losses, **fields):
    by_epoch = [fit(losses=[loss], **fields) for loss in losses]
    return trained(fit(len(losses), losses=losses, **fields)), trained(*by_epoch)


@pytest.mark.parametrize(
    ("losses", "fields", "finding", "words"),
    [
        (FALLING, {}, "underfitting", "try 60 epochs"),
        ([1.0] * 30, {}, "underfitting", "double the filters"),
        (FALLING, {"feed": CHANGED_ONCE}, "augmentation-frozen", "Augment during training"),
        ([*FALLING[:29], 40], {"rate": 0.1}, "diverged", "from 0.1 to 0.001"),
        ([*FALLING[:15], 40, *FALLING[16:]], {}, "underfitting", "try 60 epochs"),
        ([*FALLING[:20], *[None] * 10], {}, "diverged", "hold no NaN"),
    ],
)
def test_thirty_fits_of_one_epoch_are_graded_as_one_of_thirty(losses, fields, finding, words):
    at_once, by_epoch = at_once_and_by_epoch(losses, **fields)
    assert result(by_epoch) == result(at_once)
    assert words in findings(by_epoch)[finding].advice
    whole = work(by_epoch).fit
    assert (whole.epochs_asked, whole.history["loss"]) == (30, losses)


def test_images_that_are_augmented_afresh_for_each_fit_are_not_frozen():
    evidence = trained(*(fit(feed=CHANGED_ONCE + epoch) for epoch in range(10)))
    evidence.feeds += [evidence.feeds[CHANGED_ONCE]] * 9
    assert "augmentation-frozen" not in findings(evidence)
    assert criteria(evidence)["regularized"].score == 22


@pytest.mark.parametrize("remedy", [{"feed": FLIPPED}, {"decay": 0.05}])
@pytest.mark.parametrize(
    ("plain_epochs", "second", "points"),
    [
        (20, {"epochs": 10}, 22),
        (21, {"epochs": 7}, 22),
        (35, {"epochs": 5}, 11),
        (20, {"steps": 1}, 0.4),
        (20, {"epochs": 40, "rate": 0}, 0),
    ],
)
def test_a_remedy_counts_by_its_share_of_the_training(remedy, plain_epochs, second, points):
    fits = [fit(plain_epochs), fit(**second, **remedy)]
    for order in (fits, fits[::-1]):
        assert criteria(trained(*order))["regularized"].score == points


@pytest.mark.parametrize(
    ("second", "status"),
    [({"epochs": 10}, "passed"), ({"steps": 1}, "failed"), ({"epochs": 40, "rate": 0}, "failed")],
)
def test_a_token_fit_does_not_make_a_model_augmented(tmp_path, second, status):
    evidence = trained(fit(20), fit(feed=FLIPPED, **second))
    task = rubric(tmp_path, 'augmented using = ["flip"]')
    assert criteria(evidence, task)["augmented"].status == status


def test_a_fit_at_a_rate_of_zero_brings_no_validation_set(tmp_path):
    task = rubric(tmp_path, "validation-set")
    for rate, status in (0.001, "passed"), (0, "failed"):
        evidence = trained(fit(20), fit(validation=VALIDATION, rate=rate))
        assert criteria(evidence, task)["validation-set"].status == status


@pytest.mark.parametrize(
    ("fits", "difference"),
    [
        ([fit(feed=FLIPPED)] * 30, None),
        ([fit(25, FLIPPED), fit(5, FLIPPED, rate=1e-6, moved=1e-5)], None),
        ([fit(feed=FLIPPED)] * 20, "epochs (30 and 20)"),
        ([fit(20, FLIPPED), fit(10, FLIPPED, rate=0)], "epochs (30 and 20)"),
        ([fit(feed=FLIPPED, rate=0.01)] * 30, "their learning rate"),
    ],
)
def test_a_comparison_weighs_each_models_whole_training(tmp_path, fits, difference):
    evidence = trained(fit(30), *fits, roles={"plain": 0, "flipped": 1})
    (model,) = evidence.models
    evidence.models = [model.model_copy(update={"fits": at}) for at in ([0], model.fits[1:])]
    task = rubric(tmp_path, 'controlled baseline = "plain"\nmodel = "flipped"')
    row = criteria(evidence, task)["controlled"]
    assert row.status == ("failed" if difference else "passed")
    assert (difference or "nothing else") in row.message
