"""Pins the private parts of Keras and TensorFlow that the probe and the examiner rely on."""

from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st


@pytest.fixture(scope="module")
def private():
    from cnngrader.confined.keras import private

    return private


def test_a_symbolic_tensor_knows_what_made_it(private):
    import keras

    inputs, layer = keras.Input((4,)), keras.layers.Dense(4)
    once = layer(inputs)
    twice = layer(once)
    layer(twice)  # which leads nowhere
    _, (operation, node) = private.nodes(keras.Model(inputs, twice))
    assert (operation, node.input_tensors, node.outputs) == (layer, [once], [twice])
    assert private.call_arguments(node) == ((once,), {})


def test_sublayers_start_with_the_layer_and_reach_into_custom_ones(private):
    import keras

    outer = keras.Layer()
    outer.parts = [keras.layers.Dense(1)]
    assert private.sublayers(outer) == [outer, outer.parts[0]]


def test_a_pipeline_names_its_stages_and_keeps_its_traced_functions(private):
    import tensorflow as tf

    factor = 2.0
    dataset = tf.data.Dataset.from_tensor_slices(np.ones((4, 2, 2, 3), "float32")).shuffle(2)
    dataset = dataset.map(lambda image: image * factor, num_parallel_calls=2).cache()
    stages = private.stages(dataset.map(tf.image.random_flip_left_right).batch(2).prefetch(1))
    factor = 3.0
    names = ["tensor-slice", "shuffle", "map", "cache", "random-map", "batch", "prefetch"]
    assert [private.stage_name(stage) for stage in stages] == names
    assert np.all(private.traced_map(stages[2])(tf.ones((2, 2, 3)))[0] == 2)


@pytest.mark.parametrize("source", ["arrays", "flow", "generator", "pipeline"])
def test_only_a_students_own_pipeline_is_still_autotuned(private, monkeypatch, source):
    import tensorflow as tf

    images = np.ones((4, 2, 2, 3), "float32")
    data = {
        "arrays": images,
        "flow": private.ImageDataGenerator().flow(images),
        "generator": ((images,) for _ in range(4)),
        "pipeline": tf.data.Dataset.from_tensor_slices(images).batch(2),
    }[source]
    for kind in ("ArrayDataAdapter", "GeneratorDataAdapter", "PyDatasetAdapter"):
        adapter = getattr(private.data_adapters, kind)
        monkeypatch.setattr(adapter, "get_tf_dataset", adapter.get_tf_dataset)  # put back
    private.stop_autotuning_keras_pipelines()
    options = private.data_adapters.get_data_adapter(data).get_tf_dataset().options()
    assert options.autotune.enabled is (None if source == "pipeline" else False)


def test_rows_of_a_flow_are_read_without_advancing_it(private):
    images = np.arange(5, dtype="float32").reshape(5, 1, 1, 1)
    flow = private.ImageDataGenerator().flow(images, batch_size=2, shuffle=False)
    assert private.rows_of(flow, np.array([4, 1])).ravel().tolist() == [4, 1]
    assert next(flow).ravel().tolist() == [0, 1]


@settings(derandomize=True, deadline=None, max_examples=60)
@given(
    shape=st.tuples(st.integers(8, 270), st.integers(8, 270), st.sampled_from([1, 3])),
    options=st.fixed_dictionaries(
        {},
        optional={
            "rotation_range": st.integers(0, 180),
            "width_shift_range": st.floats(0, 0.5),
            "height_shift_range": st.floats(0, 0.5),
            "vertical_flip": st.booleans(),
            "shear_range": st.floats(0, 30),
            "zoom_range": st.floats(0, 0.5),
            "horizontal_flip": st.booleans(),
            "fill_mode": st.sampled_from(["nearest", "nearest", "reflect", "constant", "wrap"]),
            "interpolation_order": st.sampled_from([1, 1, 0, 3]),
        },
    ),
    seed=st.integers(0, 999),
)
def test_the_fast_warp_gives_keras_own_pixels_and_draws(private, shape, options, seed):
    from cnngrader.confined.keras import warping

    images = np.random.default_rng(seed).random((2, *shape), "float32")
    generator = private.ImageDataGenerator(**options)

    def draw():
        return next(generator.flow(images, seed=seed)), np.random.random()

    own, own_next = draw()
    with pytest.MonkeyPatch.context() as patch:
        module = private.legacy_images
        patch.setattr(module, "apply_affine_transform", module.apply_affine_transform)  # put back
        private.replace_warp(warping.warp)
        fast, fast_next = draw()
    usual = (generator.fill_mode, generator.interpolation_order) == ("nearest", 1)
    # Even on pure noise, less than a fortieth of one of the 255 pixel levels.
    assert np.abs(fast - own).max() <= (1e-4 if usual else 0)
    assert fast_next == own_next


def test_a_generators_default_warp_never_reaches_scipy(private, monkeypatch):
    from cnngrader.confined.keras import warping

    monkeypatch.setattr(private.legacy_images, "apply_affine_transform", None)
    private.replace_warp(warping.warp)
    images = np.random.default_rng(0).random((1, 8, 8, 3), "float32")
    assert (
        next(private.ImageDataGenerator(rotation_range=30).flow(images, seed=0)) != images
    ).any()


def test_a_step_is_traced_once_and_trains_as_it_would_have(private):
    import keras

    def train():
        keras.utils.set_random_seed(0)
        dropout = keras.layers.Dropout(0.5)
        model = keras.Sequential([keras.Input((4,)), dropout, keras.layers.Dense(1)])
        model.compile("adam", "mse", metrics=["mae"])
        with patch.object(dropout, "call", wraps=dropout.call) as traced:
            history = model.fit(np.eye(4), np.arange(4), epochs=2, verbose=0).history
        return traced.call_count, history

    usual, expected = train()
    with private.tracing_once():
        assert train() == (usual - 1, expected)


def test_code_of_the_students_is_found_in_what_a_model_was_compiled_with():
    import keras

    from cnngrader.confined.keras.saving import trains_with_own_code

    def is_own(optimizer="adam", loss="mse", **options):
        model = keras.Sequential([keras.Input((4,)), keras.layers.Dense(1)])
        model.compile(optimizer, loss, **options)
        return trains_with_own_code(model)

    def own(labels, outputs):
        return outputs

    class Schedule(keras.optimizers.schedules.LearningRateSchedule):
        def __call__(self, step):
            return 0.1

    assert not is_own(loss=keras.losses.Huber(), metrics=["mae", keras.metrics.AUC()])
    assert is_own(loss=own)
    assert is_own(metrics=[keras.metrics.MeanMetricWrapper(own)])
    assert is_own(keras.optimizers.SGD(Schedule()))
