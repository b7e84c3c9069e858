"""Each finding has a submission that shows it, and a near neighbour that must not."""

import pytest

from tests.helpers.entry_points import grade_class
from tests.helpers.snippets import GENERATOR, SCALED, START, TF_DATA

SPLIT = "x, x_val, y, y_val = x[:1200], x[1200:], y[:1200], y[1200:]"
LAYERS = "augment = keras.Sequential([L.RandomFlip('horizontal'), L.RandomRotation({turn})])"
MAPPED = "map(lambda images, labels: (augment(images, training=True), labels))"
ONE_HOT = "keras.utils.to_categorical(y)"
GENTLE = (
    "ImageDataGenerator(rotation_range=40, width_shift_range=0.25, zoom_range=0.3, "
    "horizontal_flip=True)"
)

# id: (the findings that it must draw and no others, its cells)
LOADER = """
    def mirror_some(v):
        return np.where(np.random.rand(len(v), 1, 1, 1) < 0.5, v[:, :, ::-1], v)

    class Batches(keras.utils.PyDataset):
        def __len__(self):
            return 30
        def __getitem__(self, index):
            v = self.x[index::30]
            return {draw}, y[index::30]
        def on_epoch_end(self):
            {between}

    batches = Batches()
    batches.x = x
    batches.on_epoch_end()
    build(dropout=0).fit(batches, epochs=3, validation_data=(x_test[:200], y_test[:200]))
"""
SCHEDULE = "build(rate=keras.optimizers.schedules.CosineDecay(0.001, {steps})).fit(x, y, epochs=20)"
CASES = {
    "split-by-keras": (set(), [SCALED, "build().fit(x, y, validation_split=0.2, epochs=9)"]),
    "test-as-validation": (
        {"test-set-as-validation"},
        [SCALED, "build().fit(x, y, validation_data=(x_test, y_test))"],
    ),
    "half-of-test-as-validation": (
        set(),
        [SCALED, "build().fit(x, y, validation_data=(x_test[:500], y_test[:500]))"],
    ),
    "test-in-pipeline": (
        {"trained-on-test-data"},
        [
            "x, y = np.concatenate([x, x_test]) / 255, np.concatenate([y, y_test])",
            TF_DATA,
            LAYERS.format(turn=0.05),
            f"build().fit(plain.batch(32).{MAPPED})",
        ],
    ),
    "test-left-in-the-source": (
        set(),
        [
            "x, y = np.concatenate([x, x_test]) / 255, np.concatenate([y, y_test])",
            TF_DATA,
            LAYERS.format(turn=0.05),
            f"train = plain.take(1200).batch(32).cache().{MAPPED}.prefetch(2)",
            "build().fit(train, validation_data=plain.skip(1200).take(300).batch(32))",
        ],
    ),
    "overlap": (
        {"validation-overlaps-training"},
        [SCALED, "build().fit(x, y, validation_data=(x[-200:], y[-200:]))"],
    ),
    "extra-images": (
        {"extra-training-data"},
        [
            "extra = np.load('extra.npy')",
            "build().fit(np.concatenate([x, extra]) / 255, np.concatenate([y, y[: len(extra)]]))",
        ],
    ),
    "augmented-copies": (
        {"augmentation-frozen"},
        [
            SCALED,
            LAYERS.format(turn=0.05),
            "copies = L.RandomTranslation(0.1, 0.1)(augment(x, training=True))",
            "build().fit(np.concatenate([x, copies]), np.concatenate([y, y]), epochs=5)",
        ],
    ),
    "noisy-copies": (
        {"augmentation-frozen"},
        [
            SCALED,
            "copies = np.clip(x + np.random.normal(0, 0.15, x.shape), 0, 1)",
            "build().fit(np.concatenate([x, copies]), np.concatenate([y, y]), epochs=5)",
        ],
    ),
    "assigned-and-frozen": (
        {"weights-not-trained"},
        [
            SCALED,
            "model = build()",
            "layer = model.layers[3]; layer.kernel.assign(layer.kernel * 0 + 0.01); "
            "layer.trainable = False",
            "model.fit(x, y)",
        ],
    ),
    "cached-after-augmenting": (
        {"augmentation-frozen"},
        [
            SCALED,
            TF_DATA,
            LAYERS.format(turn=0.05),
            f"build().fit(plain.batch(32).{MAPPED}.cache())",
        ],
    ),
    "always-mirrored": (
        {"augmentation-frozen"},
        [SCALED, LOADER.format(draw="v[:, :, ::-1]", between="pass")],
    ),
    "sometimes-mirrored": (set(), [SCALED, LOADER.format(draw="mirror_some(v)", between="pass")]),
    "mirrored-between-epochs": (
        set(),
        [SCALED, LOADER.format(draw="v", between="self.x = mirror_some(x)")],
    ),
    "always-mirrored-by-a-map": (
        {"augmentation-frozen"},
        [
            SCALED,
            TF_DATA,
            "mirrored = plain.map(lambda v, label: (v[:, ::-1], label)).batch(32)",
            "build().fit(mirrored, epochs=3, validation_data=(x_test[:200], y_test[:200]))",
        ],
    ),
    "switched-off-afterwards": (
        set(),
        [SCALED, LOADER.format(draw="mirror_some(v)", between="pass"), "mirror_some = lambda v: v"],
    ),
    "schedule-in-epochs": ({"learning-rate-spent"}, [SCALED, SCHEDULE.format(steps=20)]),
    "schedule-in-batches": (set(), [SCALED, SCHEDULE.format(steps=20 * 47)]),
    "scaled-twice": ({"scaled-twice"}, [SCALED, "build(L.Rescaling(1 / 255)).fit(x, y)"]),
    "validation-unscaled": (
        {"preprocessing-mismatch"},
        [SPLIT, "build().fit(x / 255, y, validation_data=(x_val, y_val))"],
    ),
    "darkened-experiment": (
        set(),
        [
            SCALED,
            "model = build(); model.fit(x, y)",
            "model.evaluate(x_test, y_test); model.evaluate(x_test / 3, y_test)",
        ],
    ),
    "validation-augmented": (
        {"validation-augmented"},
        [
            GENERATOR,
            "both = ImageDataGenerator(rescale=1 / 255, rotation_range=15)",
            SPLIT,
            "build().fit(both.flow(x, y), validation_data=both.flow(x_val, y_val))",
        ],
    ),
    "validation-rescaled": (
        set(),
        [
            GENERATOR,
            SCALED,
            SPLIT,
            f"flow = {GENTLE}.flow(x, y, batch_size=50)",
            "check = ImageDataGenerator().flow(x_val, y_val)",
            "build().fit(flow, validation_data=check, steps_per_epoch=len(x) // 50, epochs=4)",
        ],
    ),
    "short-epochs": (
        {"short-epochs"},
        [
            GENERATOR,
            SCALED,
            f"build().fit({GENTLE}.flow(x, y), steps_per_epoch=len(x) // 32, epochs=4)",
        ],
    ),
    "generator-unused": (
        {"augmentation-unused"},
        [GENERATOR, SCALED, f"generator = {GENTLE}; generator.fit(x)", "build().fit(x, y)"],
    ),
    "layers-used": (set(), [SCALED, LAYERS.format(turn=0.1), "build(augment).fit(x, y)"]),
    "layers-too-strong": (
        {"augmentation-too-strong"},
        [SCALED, LAYERS.format(turn=0.25), "build(augment).fit(x, y)"],
    ),
    "upside-down": (
        {"augmentation-too-strong"},
        [
            SCALED,
            TF_DATA,
            "flipped = plain.map(lambda v, label: (tf.image.random_flip_up_down(v), label))",
            "build().fit(flipped.batch(32))",
        ],
    ),
    "blackened": (
        {"augmentation-too-strong"},
        [
            GENERATOR,
            SCALED,
            "build().fit(ImageDataGenerator(brightness_range=(0.8, 1)).flow(x, y))",
        ],
    ),
    "continued-with-augmentation": (
        {"model-not-fresh"},
        [GENERATOR, SCALED, "model = build(); model.fit(x, y)", f"model.fit({GENTLE}.flow(x, y))"],
    ),
    "continued-for-longer": (
        set(),
        [SCALED, "model = build(); model.fit(x, y)", "model.fit(x, y)"],
    ),
    "one-hot-for-sparse-loss": (
        {"labels-do-not-match-loss"},
        [SCALED, f"build().fit(x, {ONE_HOT})"],
    ),
    "binary-loss-for-ten-classes": (
        {"labels-do-not-match-loss"},
        [SCALED, f"build(last='softmax', loss='binary_crossentropy').fit(x, {ONE_HOT})"],
    ),
}


@pytest.fixture(scope="module")
def graded(tmp_path_factory):
    import numpy as np

    from cnngrader.datasets import images, store
    from tests.helpers.entry_points import notebook

    folder = tmp_path_factory.mktemp("findings")
    submissions = {id: [START, *cells] for id, (_, cells) in CASES.items()}
    with_file = notebook(
        folder / "extra-images" / "work.ipynb", *submissions["extra-images"]
    ).parent
    np.save(
        with_file / "extra.npy",
        images.ImageSet(store.fetch("patterns").sealed_folder).thumbnails[:600],
    )
    return grade_class(
        folder, "overfitting-mini", submissions | {"extra-images": with_file}, "--quick"
    )


@pytest.mark.parametrize("id", CASES)
def test_quick_mode_gives_exactly_the_deserved_findings(graded, id):
    assert set(graded[id].findings) == CASES[id][0]
    assert not [note for note in graded[id]["review"] if "failed" in note]


def test_a_finding_does_not_repeat_the_step_of_the_error_that_shows_it(graded):
    steps = graded["one-hot-for-sparse-loss"]["next_steps"]
    assert ["crossentropy" in step for step in steps] == [True] + [False] * (len(steps) - 1)


def test_a_finding_says_where_and_what_to_try(graded):
    finding = graded["short-epochs"].findings["short-epochs"]
    assert "47 batches" in finding["message"]
    assert finding["where"] == "the `fit` in code cell 4"
    assert "steps_per_epoch" in finding["advice"]


@pytest.mark.parametrize("id", ["layers-used", "validation-rescaled", "test-left-in-the-source"])
def test_the_report_shows_what_augmentation_does(graded, id):
    assert "five draws of your augmentation" in graded[id].report
    assert "five draws of your augmentation" not in graded["split-by-keras"].report


def test_only_changes_that_vary_count_as_regularization(graded):
    ids = [
        "always-mirrored",
        "sometimes-mirrored",
        "mirrored-between-epochs",
        "switched-off-afterwards",
    ]
    assert [graded[id].statuses["regularized"] for id in ids] == ["partial", *["passed"] * 3]
