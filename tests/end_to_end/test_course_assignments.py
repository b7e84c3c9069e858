"""The course's solutions earn their marks, and one flaw costs the criterion that is about it."""

from functools import cache

import pytest

from cnngrader.authoring.loader import load_assignment
from cnngrader.authoring.rubric_files import shipped_names
from cnngrader.datasets import store
from cnngrader.grading.score import score
from cnngrader.pipeline import collect
from cnngrader.records.evidence import Preprocessing
from cnngrader.sandbox.config import RunConfig
from cnngrader.sandbox.fork_servers import ForkServers
from cnngrader.submissions.reader import read_submission
from tests.helpers.entry_points import ROOT

MINI = "augmentation-mini"
task = cache(load_assignment)


@pytest.fixture(scope="module")
def run():
    """A private copy of the evidence from one quick run on generated images."""
    with ForkServers(task(MINI), confine=True) as fork_servers:

        @cache
        def once(name, starter):
            path = task(name).file("starter.ipynb") if starter else ROOT / f"solutions/{name}.ipynb"
            dataset = task(name).dataset
            data = store.fetch(dataset) if dataset == "patterns" else store.stand_in(dataset)
            config = RunConfig(task(name), "quick", task(name).limits, True, data)
            return collect(read_submission(path), config, fork_servers)

        yield lambda name, starter=False: once(name, starter).model_copy(deep=True)


def lost(name, evidence):
    criteria = score(task(name), evidence, "id").criteria
    return {
        criterion.id: criterion.status
        for criterion in criteria
        if criterion.status not in ("passed", "blocked")
        and criterion.reason not in ("quick", "manual")
    }


@pytest.mark.parametrize("name", shipped_names())
def test_every_rubric_is_out_of_100(name):
    assert task(name).max_score == 100


def test_deeper_differs_from_overfitting_in_its_convolutions_alone():
    rows = zip(task("overfitting").criteria, task("deeper").criteria, strict=True)
    assert [ours.options["exactly"] for theirs, ours in rows if ours != theirs] == [4]


@pytest.mark.parametrize("name", ["flowers", "functional", MINI, "cats-dogs"])
def test_a_solution_loses_nothing(run, name):
    result = score(task(name), run(name), "id")
    assert not lost(name, run(name))
    assert not result.findings and not result.errors
    answers = [c.written_answer for c in result.criteria if c.reason == "manual"]
    assert all(answers) and bool(answers) == (name != "functional")


def test_a_starter_earns_under_half_even_with_its_accuracy(run):
    result = score(task(MINI), run(MINI, starter=True), "id")
    assert result.score + sum(c.max_score for c in result.criteria if c.reason == "quick") < 50
    assert not result.errors


def test_flowers_reports_describe_the_moderate_model():
    assert task("flowers").roles[-1] == "moderate_model"


def test_a_comparison_draws_both_models_and_previews_the_augmented_one(run):
    baseline, augmented = score(task(MINI), run(MINI), "id").exhibits.models
    assert ("`baseline_model`" in baseline.label, baseline.augmentations) == (True, [])
    assert "`augmented_model`" in augmented.label
    assert augmented.network.layers[0].settings == {"mode": "horizontal"}
    [effect] = augmented.augmentations
    assert effect.steps[1] == "RandomTranslation(height_factor=0.1, width_factor=0.1)"
    assert [each.caption in augmented.classes for each in effect.previews] == [True] * 3


def test_a_pipelines_previews_show_its_settings_and_their_class(run):
    [effect] = score(task("cats-dogs"), run("cats-dogs"), "id").exhibits.models[-1].augmentations
    assert effect.steps[0] == "RandomFlip(mode='horizontal')"
    assert {each.caption for each in effect.previews} <= {"cats", "dogs"}


def network(evidence, role=None):
    return evidence.models[evidence.roles[role] if role else -1].examination.network


def training(evidence, fit=-1):
    return evidence.feeds[evidence.fits[fit].training]


def validation(evidence, fit=-1):
    return evidence.feeds[evidence.fits[fit].validation]


FLAWS = []


def flaw(name, **costs):
    def register(change):
        FLAWS.append(pytest.param(name, change, costs, id=change.__name__))

    return register


@flaw("flowers", split="failed")
def a_70_30_split(evidence):
    validation(evidence).size = training(evidence).size * 3 // 7


@flaw("flowers", pipeline="partial")
def only_the_loaders_own_prefetch(evidence):
    training(evidence).stages.pop()


@flaw("flowers", pipeline="partial")
def no_cache(evidence):
    training(evidence).stages.remove("cache")


@flaw("flowers", blocks="failed")
def a_second_block_without_pooling(evidence):
    for role in task("flowers").roles:
        network(evidence, role).having("pooling")[1].active = False


@flaw("flowers", gentler="failed")
def aggressive_in_name_only(evidence):
    moderate = network(evidence, "moderate_model").augmentation
    network(evidence, "aggressive_model").augmentation = moderate


@flaw("flowers", controlled="failed")
def more_epochs_for_the_third_model(evidence):
    evidence.fits[-1].epochs_asked += 5


@flaw("functional", functional="failed")
def sequential(evidence):
    network(evidence).style = "sequential"


@flaw("functional", blocks="partial")
def a_block_without_batch_normalization(evidence):
    network(evidence).having("batch-normalization")[0].active = False


@flaw("functional", validation="failed")
def no_validation(evidence):
    evidence.fits[0].validation = None


@flaw("functional", validation="failed")
def validating_on_training_images(evidence):
    validation(evidence).content.training_images = training(evidence).content.training_images


@flaw("functional", validation="failed", test="failed")
def validating_on_test_images(evidence):
    evidence.fits[0].validation = evidence.evaluations[-1].feed


@flaw("functional", normalization="failed")
def a_scaler_fitted_on_test_images(evidence):
    evidence.statistics.append(evidence.evaluations[-1].feed)


@flaw("functional", normalization="failed")
def centred_on_the_test_mean(evidence):
    evidence.feeds[evidence.evaluations[-1].feed].content.preprocessing.centred_on = "test"


@flaw("functional", normalization="partial")
def a_scaler_fitted_on_validation_images(evidence):
    evidence.statistics.append(evidence.fits[0].validation)


def scale_by_hand(evidence, centred_on):
    evidence.statistics.clear()
    network(evidence).layers[0].kind = "Identity"
    for feed in evidence.feeds:
        feed.content.preprocessing = Preprocessing(
            description="", gain=1 / 255, offset=0, centred_on=centred_on
        )


@flaw("functional", normalization="failed")
def only_divided_by_255(evidence):
    scale_by_hand(evidence, None)
    for model in evidence.models:
        model.examination.input_range = (0, 1)


@flaw("functional")
def normalized_by_arithmetic_in_the_model(evidence):
    scale_by_hand(evidence, None)
    for model in evidence.models:
        model.examination.input_range = (-1.9, 2.12)


@flaw("functional")
def normalized_by_hand(evidence):
    scale_by_hand(evidence, "training")


@flaw("functional", test="failed")
def never_tested(evidence):
    evidence.evaluations.clear()


@flaw("functional", test="failed")
def training_again_after_the_test(evidence):
    evidence.fits.append(evidence.fits[0])


@flaw("functional")
def a_confusion_matrix_after_the_test(evidence):
    evidence.evaluations.append(evidence.evaluations[-1].model_copy(update={"call": "predict"}))


@flaw(MINI, previewed="failed")
def a_preview_of_plain_images(evidence):
    for augmenter in evidence.augmenters:
        augmenter.called_directly = False


@flaw(MINI, previewed="failed")
def a_preview_that_is_never_drawn(evidence):
    next(cell for cell in evidence.cells if cell.number and "imshow" in cell.source).outputs = []


@flaw(MINI, controlled="failed")
def an_augmented_baseline(evidence):
    effect = network(evidence, "augmented_model").augmentation
    network(evidence, "baseline_model").augmentation = effect


@flaw(MINI, controlled="failed")
def another_batch_size(evidence):
    evidence.fits[-1].batch_size *= 2


@flaw(MINI, controlled="failed")
def more_training_images(evidence):
    evidence.feeds.append(training(evidence).model_copy(update={"size": 1500}))
    evidence.fits[-1].training = len(evidence.feeds) - 1


@flaw("cats-dogs", augmented="partial")
def no_zoom(evidence):
    training(evidence).augmentation.zoom = 0.01


@flaw("cats-dogs", validation="failed")
def augmented_validation(evidence):
    validation(evidence).augmentation = training(evidence).augmentation


@flaw("cats-dogs", labels="failed")
def labels_of_one_class(evidence):
    training(evidence).content.classes_seen = 1


@pytest.mark.parametrize(("name", "change", "costs"), FLAWS)
def test_a_change_costs_only_its_own_criterion(run, name, change, costs):
    evidence = run(name)
    change(evidence)
    assert lost(name, evidence) == costs


@pytest.mark.parametrize(("claim", "costs"), [(0.55, {}), (0.75, {"augmented-score": "failed"})])
def test_a_negative_result_costs_nothing_unless_it_is_hidden(run, claim, costs):
    evidence = run(MINI)
    evidence.mode = "full"
    for fit in evidence.fits:
        fit.ending = "finished"
    for role, right in ("baseline_model", 70), ("augmented_model", 55):
        examination = evidence.models[evidence.roles[role]].examination
        examination.confusion = [[right, 100 - right], [100 - right, right]]
        examination.served_test_accuracy = right / 100
    evidence.answers["baseline_test_accuracy"].value = 0.7
    evidence.answers["augmented_test_accuracy"].value = claim
    assert lost(MINI, evidence) == costs
