"""Predictions become metrics, metrics become points, and a rubric must suit its task."""

import math

import numpy as np
import pytest

from cnngrader.common.errors import UserError
from cnngrader.datasets import store
from cnngrader.datasets.images import VOID
from cnngrader.records.evidence import Data, Examination
from cnngrader.records.messages import Reply
from cnngrader.records.tasks import shares_of
from cnngrader.reports.html import render_html
from cnngrader.reports.markdown import render_markdown
from cnngrader.sandbox.predictions import Scorer
from tests.grading.records import fit, result, rubric, trained
from tests.helpers.targets import patches, save_npz, spots

WORST = """
def worst(actual, predicted):
    return abs(actual - predicted).max()
"""


@pytest.fixture(scope="module", autouse=True)
def sets(tmp_path_factory):
    def with_gaps(count, seed):
        images, masks = patches(count, seed)
        masks[:, -1] = VOID
        return images, masks

    file = tmp_path_factory.mktemp("sets") / "set.npz"
    store.add("points", save_npz(file, spots, 40, 40))
    store.add("regions", save_npz(file, with_gaps, 40, 40))


def graded(folder, name, row, predict, checks=""):
    """Of a model whose predictions are `predict` of the true targets."""
    assignment = rubric(folder, f"metric {row}", top=f'dataset = "{name}"', checks=checks)
    dataset, evidence = store.fetch(name), trained(fit())
    evidence.data = Data.model_validate(dataset, from_attributes=True)
    model = evidence.models[0]
    model.examination = Examination(network=model.examination.network)
    scorer = Scorer(dataset, [each.metric for each in assignment.criteria if each.metric])
    served = np.load(dataset.served_folder / "labels.npy")
    scorer.score_sealed(model.examination, predict(dataset.sealed_labels()))
    scorer.score_served(model.examination, Reply(rows=list(range(len(served)))), predict(served))
    return result(evidence, assignment), evidence


def shifted(by):
    return lambda y: (y.reshape(-1, 2) + by).astype("float32")


def test_shares_are_those_of_the_textbook():
    shares = shares_of([[6, 2, 0], [1, 1, 0], [0, 0, 0]])  # the third class is nowhere
    assert shares == pytest.approx(
        {"accuracy": 0.7, "mean-iou": (6 / 9 + 1 / 4) / 2, "macro-f1": (12 / 15 + 2 / 5) / 2}
    )


@pytest.mark.parametrize(
    ("name", "by", "found", "points"),
    [
        ("mae", [1, -1], "1", 10),
        ("mae", [1, -3], "2", 5),
        ("mae", [4, 4], "4", 0),
        ("rmse", [0, 2], f"{math.sqrt(2):.4g}", 7.9),
        ("worst", [0.5, 2.5], "2.5", 2.5),
    ],
)
def test_credit_falls_from_the_target_to_a_floor_above_it(tmp_path, name, by, found, points):
    row = f'name = "{name}"\ntarget = 1\nfloor = 3\ntolerance = 0.0001'
    outcome, _ = graded(tmp_path, "points", row, shifted(by), WORST)
    [criterion] = outcome.criteria
    assert (criterion.found, criterion.expected, criterion.score) == (found, "at most 1", points)
    assert (outcome.metrics.accuracy, outcome.findings) == (None, [])
    assert f"on unseen images:** {found}\n" in render_markdown(outcome)


def test_unlabelled_pixels_are_not_scored_and_small_masks_are_enlarged(tmp_path):
    row = 'name = "mean-iou"\ntarget = 0.9\nfloor = 0.5'
    outcome, _ = graded(tmp_path, "regions", row, lambda y: np.minimum(y, 2))
    assert outcome.metrics.others == {"mean-iou": 1}
    outcome, _ = graded(tmp_path, "regions", row, lambda y: np.minimum(y, 2)[:, 2::4, 2::4])
    [criterion] = outcome.criteria
    assert "masks of 4 x 6 were enlarged" in criterion.message
    assert (criterion.status, criterion.next_step[:14]) == ("partial", "Masks of 4 x 6")
    outcome, _ = graded(tmp_path, "regions", row, np.zeros_like)
    masks = store.fetch("regions").sealed_labels()
    assert outcome.metrics.others == {"mean-iou": pytest.approx(np.mean(masks[:, :-1] == 0) / 3)}
    assert "commonest class everywhere" in outcome.criteria[0].next_step
    page = render_html(outcome)
    assert page.count("The mask that your model predicts") == 6
    assert "Class by class" not in page


def test_a_narrow_view_is_named_before_more_epochs_are_advised(tmp_path):
    row, mix_up = 'name = "mean-iou"\ntarget = 0.9\nfloor = 0.5', np.uint8([0, 1, 1] + [0] * 253)
    _, evidence = graded(tmp_path, "regions", row, mix_up.__getitem__)
    network = evidence.models[0].examination.network
    network.layers = [network.having("convolution")[0].model_copy(update={"inputs": []})]
    network.layers[0].settings["dilation_rate"] = 1
    assignment = rubric(tmp_path, f"metric {row}", top='dataset = "regions"')
    assert "from only 3 x 3 pixels" in result(evidence, assignment).criteria[0].next_step


def test_predictions_that_are_not_numbers_earn_nothing(tmp_path):
    outcome, _ = graded(tmp_path, "points", 'name = "mae"\ntarget = 1\nfloor = 3', shifted(np.nan))
    assert (outcome.status, outcome.score, outcome.metrics.others) == ("graded", 0, {})
    assert "NaN" in outcome.criteria[0].message


def test_an_own_metric_that_fails_or_has_changed_gives_no_grade(tmp_path):
    row = 'name = "worst"\ntarget = 1\nfloor = 3'
    _, evidence = graded(tmp_path, "points", row, shifted(1), WORST)
    failing = "def worst(actual, predicted):\n    raise ValueError(actual)"
    outcome, _ = graded(tmp_path, "points", row, shifted(1), failing)
    assert outcome.criteria[0].message.endswith("it raised ValueError in line 2.")
    edited = rubric(tmp_path, f"metric {row}", top='dataset = "points"', checks=WORST + "# new")
    assert {outcome.status, result(evidence, edited).status} == {"incomplete"}


def test_a_classifier_has_metrics_from_its_stored_confusion_matrix(tmp_path):
    evidence = trained(fit())
    evidence.models[0].examination.confusion = [[6, 2], [1, 1]]
    outcome = result(
        evidence, rubric(tmp_path, 'metric name = "macro-f1"\ntarget = 0.81\nfloor = 0.4')
    )
    assert (outcome.score, outcome.metrics.others) == (5, {"macro-f1": pytest.approx(0.6)})


@pytest.mark.parametrize(
    "predictions",
    [np.zeros((20, 4, 4)), np.full((20, 4, 4), 3), np.zeros((19, 4, 4), int), np.zeros(20, int)],
)
def test_an_examiners_answer_must_be_one_mask_for_each_image(predictions):
    scorer = Scorer(store.fetch("regions"), [])
    assert scorer.accepts(np.zeros((20, 4, 4), int), 20)
    assert not scorer.accepts(predictions, 20)


@pytest.mark.parametrize(
    ("name", "row", "cause"),
    [
        ("points", "accuracy target = 0.8\nfloor = 0.1", "targets of points are numbers"),
        ("scenes", "output-size classes = 4", "targets of scenes are masks"),
        ("scenes", 'avoids findings = ["overfitting"]', "only found in a classifier"),
        ("points", 'metric name = "accuracy"\ntarget = 0.8\nfloor = 0.1', "so use mae, rmse"),
        ("mnist", 'metric name = "mae"\ntarget = 1\nfloor = 2', "so use accuracy"),
        ("scenes", 'metric name = "iou"\ntarget = 0.8\nfloor = 0.1', "no metric called 'iou'"),
        ("scenes", 'metric name = "mean-iou"\ntarget = 80\nfloor = 10', "a share from 0 to 1"),
        ("points", 'metric name = "mae"\ntarget = 2\nfloor = 1', "lower is better"),
    ],
)
def test_a_criterion_that_does_not_suit_the_task_is_refused(tmp_path, name, row, cause):
    with pytest.raises(UserError, match=cause):
        rubric(tmp_path, row, top=f'dataset = "{name}"')
