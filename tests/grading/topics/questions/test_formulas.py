"""Our formulas agree with real Keras layers."""

import keras
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from keras import layers as L

from cnngrader.grading.topics.questions import formulas, parameters, shapes
from cnngrader.grading.topics.questions.formulas import Conv, Dense, Plain, Pool

seeded = settings(derandomize=True, deadline=None, database=None, max_examples=60)
pairs = st.tuples(st.integers(1, 5), st.integers(1, 5))
paddings = st.sampled_from(["valid", "same"])
widths = st.integers(1, 9)
pools = st.builds(
    Pool,
    kind=st.sampled_from(["max-pool", "average-pool"]),
    size=pairs,
    strides=st.none() | pairs,
    padding=paddings,
)
convs = st.builds(
    Conv, filters=widths, kernel=pairs, strides=pairs, padding=paddings, bias=st.booleans()
)
anywhere = st.builds(Dense, units=widths, bias=st.booleans()) | st.sampled_from(
    [Plain(kind="batch-normalization"), Plain(kind="dropout")]
)
necks = st.sampled_from([Plain(kind="flatten"), Plain(kind="global-pool")])


def real(layer):
    match layer.kind:
        case "conv":
            return L.Conv2D(
                layer.filters, layer.kernel, layer.strides, layer.padding, use_bias=layer.bias
            )
        case "max-pool":
            return L.MaxPooling2D(layer.size, layer.strides, layer.padding)
        case "average-pool":
            return L.AveragePooling2D(layer.size, layer.strides, layer.padding)
        case "dense":
            return L.Dense(layer.units, use_bias=layer.bias)
        case "dropout":
            return L.Dropout(0.5)
        case "flatten":
            return L.Flatten()
        case "global-pool":
            return L.GlobalAveragePooling2D()
        case "batch-normalization":
            return L.BatchNormalization()


def agree(shape, layers):
    tensor = image = keras.Input(shape)
    for layer in layers:
        tensor = real(layer)(tensor)
    model = keras.Model(image, tensor)
    assert formulas.output_shape(shape, layers) == list(tensor.shape[1:])
    assert formulas.parameters(shape, layers) == model.count_params()
    for counted, weights in [
        ("trainable", model.trainable_weights),
        ("non-trainable", model.non_trainable_weights),
    ]:
        assert formulas.parameters(shape, layers, counted) == sum(np.prod(w.shape) for w in weights)


@seeded
@given(
    shape=st.tuples(st.integers(25, 60), st.integers(25, 60), widths),
    body=st.lists(convs | pools | anywhere, min_size=1, max_size=2),
    neck=st.lists(necks, max_size=1),
    head=st.lists(anywhere, max_size=2),
)
def test_shapes_and_counts_of_any_network(shape, body, neck, head):
    agree(shape, body + neck + head)


@seeded
@given(height=st.integers(5, 9), width=st.integers(5, 9), pool=pools)
def test_pooled_values(height, width, pool):
    rows = np.random.default_rng(0).integers(-9, 10, (height, width)).astype("float32")
    expected = keras.ops.convert_to_numpy(real(pool)(rows[None, :, :, None]))[0, :, :, 0]
    assert np.array(formulas.pooled(rows.tolist(), pool)) == pytest.approx(expected, abs=1e-5)


def test_keras_builds_every_case_that_a_shape_function_is_tried_on():
    for case in shapes.convolution_cases():
        height, width, channels, filters, kernel, strides, padding = case.values()
        layer = Conv(filters=filters, kernel=kernel, strides=strides, padding=padding)
        agree((height, width, channels), [layer])


def test_keras_builds_every_case_that_a_count_function_is_tried_on():
    for case in parameters.convolution_cases():
        height, width, channels, filters, bias = case.values()
        agree((8, 8, channels), [Conv(filters=filters, kernel=(height, width), bias=bias)])
