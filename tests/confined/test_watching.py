"""Being watched changes nothing: a module trains to the same weights with or without it."""

import re
from textwrap import dedent

import pytest

from tests.helpers.entry_points import grade_all, run
from tests.helpers.snippets import GENERATOR, SCALED, START, TF_DATA

# Each source is used twice, so that anything drawn after the first fit would show in the second.
SOURCES = """
    import hashlib, random

    traced = tf.function(lambda v: tf.random.uniform([]))
    traced(tf.constant(0, "int64"))
    for name, draw in {"map": lambda v: tf.random.uniform([]), "function": traced}.items():
        draws = tf.data.Dataset.range(4).map(draw)
        epochs = {tuple(draws.as_numpy_iterator()) for _ in range(3)}
        print(f"[{name} {len(epochs)} different epochs]")

    class Order(keras.losses.Loss):
        def call(self, labels, outputs):
            tf.numpy_function(lambda seen: orders.append(seen.tobytes()), [labels], [])
            return outputs

    orders, model = [], keras.Sequential([L.Flatten(), L.Dense(1)])
    model.compile("sgd", Order())
    for _ in range(2):
        model.fit(x[:32], np.arange(32), epochs=3, verbose=0)
    print(f"[shuffled {len(set(orders))} different epochs]")

    keras.utils.set_random_seed(5)
    x, y = x[:192], y[:192]
    plain = plain.take(192)

    flip = L.RandomFlip("horizontal")
    sources = {
        "arrays": lambda: dict(x=x, y=y, validation_split=0.25),
        "pipeline": lambda: dict(
            x=plain.cache().shuffle(64).batch(32).map(lambda v, label: (flip(v), label))
        ),
        "tf_image": lambda: dict(
            x=plain.shuffle(64).map(lambda v, label: (tf.image.random_brightness(v, 0.2), label))
            .batch(32).prefetch(1),
            epochs=3,
        ),
        # With the default fill, OpenCV's pixels differ in the last bits: see test_private_apis.py.
        "flow": lambda: dict(x=ImageDataGenerator(rotation_range=20, fill_mode="wrap").flow(x, y)),
        "generator": lambda: dict(x=((x[i::4], y[i::4]) for i in range(4)), shuffle=False),
    }

    def report(name):
        digest = hashlib.sha1(b"".join(w.tobytes() for w in model.get_weights())).hexdigest()
        print(f"[{name} {digest[:12]} {np.random.randint(10**6)} {random.randrange(10**6)}]")

    for name, compiled in {"tape": lambda step: step, "traced_tape": tf.function}.items():
        model = build()

        @compiled
        def step(images, labels):
            with tf.GradientTape() as tape:
                images = tf.image.random_brightness(images, 0.2)
                loss = model.loss(labels, model(images, training=True))
            weights = model.trainable_weights
            model.optimizer.apply(tape.gradient(loss, weights), weights)

        for _ in range(2):
            for images, labels in plain.shuffle(64).batch(64):
                step(flip(images), labels)
            model(x_test[:64])
        report(name)

    for name, source in sources.items():
        model, given = build(), source()
        for _ in range(2):
            # How far Keras reads ahead in a generator depends on timing, so each fit has its own.
            model.fit(**source() if name == "generator" else given, verbose=0)
            model.evaluate(x_test[:64], y_test[:64], verbose=0)
        report(name)
"""


@pytest.fixture(scope="module")
def printed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("watching")
    module = folder / "student.py"
    module.write_text("\n".join(map(dedent, [START, SCALED, TF_DATA, GENERATOR, SOURCES])))
    watched = grade_all(folder, "overfitting-mini", {"student": module})["student"].report
    alone = run("student", cwd=folder).stdout
    return [
        dict(re.findall(r"\[(\w+) (\w{12} \d+ \d+|\d different epochs)\]", text))
        for text in (watched, alone)
    ]


@pytest.mark.parametrize(
    "source", ["arrays", "pipeline", "tf_image", "flow", "generator", "tape", "traced_tape"]
)
def test_weights_and_random_numbers_are_the_same(printed, source):
    watched, alone = printed
    assert watched[source] == alone[source]


@pytest.mark.parametrize("draw", ["map", "function"])
def test_our_seed_does_not_make_a_pipeline_repeat_its_draws(printed, draw):
    watched, alone = printed
    assert watched[draw] == alone[draw] == "3 different epochs"


def test_every_epoch_of_every_fit_has_an_order_of_its_own(printed):
    assert printed[0]["shuffled"] == "6 different epochs"
