"""A notebook that drops each experiment's images is not charged for the probe's hold on them."""

from tests.helpers.entry_points import assignment, grade_all

RUBRIC = """
    title = "Sweep"
    dataset = "patterns"
    frameworks = ["{}"]
    limits.memory_gb = 3
    criteria.flips = {{ title = "Flips", points = 1, check = "augmented", using = ["flip"] }}
"""
START = """
    import cnngrader, numpy as np
    (x, y), _ = cnngrader.datasets.load("patterns")
    x, y = np.tile(x / 255, (11, 1, 1, 1)), np.tile(y, (11, 1))  # 400 MB
"""
EXPERIMENT = """
    import keras, tensorflow as tf
    def experiment():
        flip = lambda image, label: (tf.image.random_flip_left_right(image), label)
        batches = tf.data.Dataset.from_tensor_slices((x, y)).take(96).map(flip).batch(32)
        model = keras.Sequential([keras.layers.Conv2D(10, 32), keras.layers.Flatten()])
        model.compile("sgd", keras.losses.SparseCategoricalCrossentropy(from_logits=True))
        model.fit(batches)
        return model
"""
SWEEP = ["final_model, *others = [experiment() for _ in range(7)]"]


def test_a_sweep_fits_in_the_memory_that_it_needs_unwatched(tmp_path):
    task = assignment(tmp_path / "task", RUBRIC.format("keras"))
    result = grade_all(tmp_path, task, {"ada": [START, EXPERIMENT, *SWEEP]})["ada"]
    assert (result["errors"], result["score"], len(result["models"])) == ([], 1, 7)
