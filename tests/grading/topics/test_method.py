"""Previews, labels and normalization are judged by what happened to the images."""

import pytest

from tests.helpers.entry_points import assignment, grade_all
from tests.helpers.snippets import SCALED, START, TF_DATA

RUBRIC = 'title = "Method"\ndataset = "patterns"\n' + "".join(
    f'[criteria.{name}]\ntitle = "{name}"\npoints = 1\ncheck = "{name}"\n'
    for name in ("previewed", "labels-kept", "normalized-on-training")
)
MAPPED = """
    import matplotlib.pyplot as plt
    flipped = plain.map(lambda v, label: (tf.image.random_flip_left_right(v), label)).batch(32)
    build().fit(flipped)
"""
FIT = "build().fit(x[:1200], y[:1200], validation_data=(x[1200:], y[1200:]))"
CASES = {
    "from-the-pipeline": (
        "previewed",
        "passed",
        [TF_DATA, MAPPED, "for v, _ in flipped.take(1): plt.imshow(v[0])"],
    ),
    "maybe-plain": ("previewed", "ungraded", [TF_DATA, MAPPED, "plt.imshow(x[0])"]),
    "renumbered": ("labels-kept", "passed", ["y = 9 - y", FIT]),
    "shuffled-apart": ("labels-kept", "failed", ["np.random.shuffle(y)", FIT]),
    "mean-before-the-split": (
        "normalized-on-training",
        "partial",
        ["x = (x - x.mean((0, 1, 2))) / x.std()", FIT],
    ),
    "mean-after-the-split": (
        "normalized-on-training",
        "passed",
        ["x = (x - x[:1200].mean((0, 1, 2))) / x.std()", FIT],
    ),
}


@pytest.fixture(scope="module")
def graded(tmp_path_factory):
    folder = tmp_path_factory.mktemp("method")
    submissions = {id: [START, SCALED, *cells] for id, (_, _, cells) in CASES.items()}
    return grade_all(folder, assignment(folder / "task", RUBRIC), submissions, "--cnn-quick")


@pytest.mark.parametrize("id", CASES)
def test_the_verdict_is_the_deserved_one(graded, id):
    criterion, status, _ = CASES[id]
    assert (graded[id]["errors"], graded[id].statuses[criterion]) == ([], status)
