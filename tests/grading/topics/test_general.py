"""`avoids` gives its points only for what was really looked at."""

import pytest

from tests.grading.records import FLIPPED, PLAIN, criteria, fit, rubric, trained


@pytest.mark.parametrize(
    ("feed", "is_measured", "status"),
    [(FLIPPED, True, "passed"), (FLIPPED, False, "ungraded"), (PLAIN, False, "passed")],
)
def test_a_limit_on_augmentation_needs_its_strength(tmp_path, feed, is_measured, status):
    evidence = trained(fit(3, feed))
    if not is_measured:
        generated = evidence.feeds[FLIPPED]
        generated.augmentation = None
        generated.content = generated.content.model_copy(update={"altered": True})
    task = rubric(tmp_path, 'avoids findings = ["augmentation-too-strong"]')
    assert criteria(evidence, task)["avoids"].status == status
