"""A statement that failed gives no finding, and fails no rule, for what it would have done."""

import pytest

from cnngrader.authoring.loader import load_assignment
from cnngrader.grading.score import for_student
from cnngrader.records.evidence import Augmenter
from tests.grading.records import FLIPPED, MINI, error, fit, result, rubric, trained

COMPARISON = load_assignment("augmentation-mini")
TYPO = "TypeError", "RandomTranslation.__init__() missing 1 required positional argument"


def rows(graded, status):
    return {row.id for row in graded.criteria if row.status == status}


def test_an_augmenter_that_failed_is_not_called_unused():
    evidence = trained(
        fit(8), roles={"baseline_model": 0}, augmenters=[Augmenter(kind="RandomFlip", cell=9)]
    )
    del evidence.feeds[FLIPPED:]
    assert "augmentation-unused" in [each.id for each in result(evidence, COMPARISON).findings]
    later = {"caused_by": 0, "fits_before": 1}
    evidence.errors = [
        error(*TYPO, would_build=True, spoiled=["augmentation"], fits_before=1),
        error("NameError", "augmentation", spoiled=["augmented_model"], **later),
        error("NameError", "augmented_model", would_train=True, **later),
    ]
    graded = result(evidence, COMPARISON)
    assert "augmentation-unused" not in [each.id for each in graded.findings]
    assert [each.summary for each in graded.errors] == [f"`{': '.join(TYPO)}`"]
    assert rows(graded, "blocked") >= {"augmented", "believable", "fresh", "controlled"}
    assert "line 1 of code cell 9" in graded.next_steps[0]
    [baseline] = graded.exhibits.models
    assert baseline.network and baseline.history and baseline.confusion


def test_a_preview_that_crashed_is_blocked(tmp_path):
    task, evidence = rubric(tmp_path, "previewed"), trained(fit(feed=FLIPPED), drew_images=[])
    evidence.errors = [error(*TYPO)]
    assert rows(result(evidence, task), "failed") == {"previewed"}
    evidence.errors = [error(*TYPO, would_draw_images=True)]
    assert rows(result(evidence, task), "blocked") == {"previewed"}


@pytest.mark.parametrize(
    ("facts", "blamed"),
    [
        ({"would_build": True}, {"regularized", "accuracy", "training-accuracy"}),
        ({}, {"accuracy", "training-accuracy"}),  # more training would not have added dropout
        ({"only_resembles_training": True}, set()),
        ({"after_training": True}, set()),
        ({"fits_before": 0}, set()),
    ],
)
def test_lost_training_takes_the_blame_and_changes_no_points(facts, blamed):
    failure = error(*TYPO, **{"would_train": True, "fits_before": 1} | facts)
    sound, graded = result(trained(fit())), result(trained(fit(), errors=[failure]))
    assert {row.id for row in graded.criteria if row.error} == blamed
    assert [row.score for row in graded.criteria] == [row.score for row in sound.criteria]
    assert (graded.findings == sound.findings) == (not blamed)


@pytest.mark.parametrize(("would_freeze", "status"), [(False, "failed"), (True, "blocked")])
def test_a_base_is_not_called_unfrozen_where_freezing_it_failed(tmp_path, would_freeze, status):
    failure = error("NameError", "Flase", would_freeze=would_freeze, fits_before=0)
    evidence = trained(fit(pretrained="small", pretrained_trainable=1), errors=[failure])
    graded = result(evidence, rubric(tmp_path, 'avoids findings = ["base-not-frozen"]'))
    assert (rows(graded, status), graded.score) == ({"avoids"}, 0)
    assert ("base-not-frozen" in [each.id for each in graded.findings]) != would_freeze


def test_a_crash_at_the_end_of_training_hides_no_cheating():
    failure = error(*TYPO, would_train=True, after_training=True, fits_before=1)
    evidence = trained(fit(ending="error"), errors=[failure])
    evidence.models[0].examination.served_test_accuracy = 1
    graded = result(evidence)
    assert [each.id for each in graded.findings] == ["trained-on-test-data"]
    assert rows(graded, "failed") >= {"training-data"}


def test_the_student_is_not_asked_to_install_what_the_grader_lacks():
    lacking = error("ModuleNotFoundError", "No module", missing="timm", would_train=True)
    evidence = trained(errors=[lacking])
    graded = for_student(result(evidence, MINI.model_copy(update={"packages": ["timm"]})))
    steps = [row.next_step for row in graded.criteria if row.status == "ungraded"]
    assert steps and all(step.startswith("Tell your instructor") for step in steps)
