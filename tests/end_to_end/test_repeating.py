"""One submission gets one grade: whatever the command, the class or the number of jobs."""

import re

import pytest

from tests.helpers.entry_points import grade_all, grade_class
from tests.helpers.snippets import GENERATOR, SCALED, START, TF_DATA

EVERY_DRAW = """
    import hashlib, random
    x, y, plain = x[:160], y[:160], plain.take(160)
    noise = np.random.default_rng().normal(0, 0.05, x.shape) + np.random.RandomState().rand()
    shift = random.Random().random() + list({"a", "b", "c", "d", "e"}).index("a") / 9
    turn = L.RandomRotation(0.05)

    def in_python(image):
        return (image + np.random.rand() / 9).astype("float32")

    def augment(image, label):
        image = tf.image.random_flip_left_right(tf.image.random_brightness(image, 0.2))
        image = tf.image.random_crop(tf.pad(image, [[2, 2], [2, 2], [0, 0]]), (32, 32, 3))
        image = tf.reshape(tf.numpy_function(in_python, [image], tf.float32), (32, 32, 3))
        return turn(image), label

    def endless():
        while True:
            rows = np.random.randint(160, size=16)
            yield x[rows], y[rows]

    pipeline = plain.shuffle(99).map(augment, num_parallel_calls=4).batch(16).prefetch(4)
    next(iter(pipeline))
    flow = ImageDataGenerator(rotation_range=20).flow(x, y, batch_size=16)
    flow.workers = 3
    model = build(L.Dense(3))
    model.fit(x + noise + shift, y, epochs=2, batch_size=80)
    model.fit(pipeline, epochs=2)
    model.fit(flow, steps_per_epoch=4, epochs=3)
    model.fit(endless(), steps_per_epoch=3, epochs=2)
    model.fit(pipeline, epochs=3)
    print(f"[{hashlib.sha1(b''.join(w.tobytes() for w in model.get_weights())).hexdigest()}]")
"""


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    cells = [START, SCALED, TF_DATA, GENERATOR, EVERY_DRAW]
    alone = grade_all(tmp_path_factory.mktemp("alone"), "overfitting-mini", {"ada": cells})
    pair = {id: [*cells, f"name = {id!r}"] for id in ("bo", "cy")}
    both = grade_class(tmp_path_factory.mktemp("class"), "overfitting-mini", pair, "--jobs", 2)
    return [*alone.values(), *both.values()]


def test_the_weights_are_the_same_to_the_last_bit(results):
    assert [result["errors"] for result in results] == [[]] * 3
    assert len({re.search(r"\[([0-9a-f]{40})\]", result.report)[1] for result in results}) == 1


def test_all_that_is_measured_is_the_same(results):
    first, *others = (
        [each[key] for key in ("metrics", "criteria", "findings")] for each in results
    )
    assert first[0]["training_accuracy"] is not None
    assert others == [first] * 2
