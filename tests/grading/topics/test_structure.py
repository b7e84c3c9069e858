"""Parameter budgets, shortcuts, receptive fields and sequences, on networks that Keras built."""

import keras
import pytest
from keras import layers as L

from cnngrader.common.errors import UserError
from cnngrader.confined.keras.network import trace
from tests.grading.records import rubric
from tests.helpers.structures import FACTS, LENET, assert_facts, assert_sequences, judged


def conv(x, filters, kernel=3, **settings):
    return L.Conv2D(filters, kernel, padding="same", **settings)(x)


def head(x):
    return L.Dense(10)(L.GlobalAveragePooling2D()(x))


def lenet(x, *middle):
    x = L.MaxPooling2D()(L.Conv2D(6, 5, activation="relu")(L.Rescaling(1 / 255)(x)))
    x = L.ReLU()(L.MaxPooling2D()(L.Conv2D(16, 5)(x)))
    for layer in middle:
        x = layer(x)
    return L.Dense(10, activation="softmax")(L.Flatten()(x))


class Block(keras.Layer):
    def __init__(self):
        super().__init__()
        self.first, self.second = (L.Conv2D(8, 3, padding="same") for _ in range(2))

    def call(self, x):
        return keras.ops.relu(x + self.second(keras.ops.relu(self.first(x))))


def residual(x):
    x = Block()(L.BatchNormalization()(conv(x, 8)))
    return head(L.Add()([conv(x, 16, 1, strides=2), conv(conv(x, 16, strides=2), 16)]))


def u_net(x):
    skip = conv(x, 4)
    up = L.Conv2DTranspose(4, 2, strides=2)(conv(L.MaxPooling2D()(skip), 8))
    return conv(L.Concatenate()([up, skip]), 2)


def gated(x):
    x = conv(x, 4)
    return head(conv(x, 4) * conv(x, 4, activation="sigmoid"))


NETWORKS = {
    "lenet": lenet,
    "residual": residual,
    "around-the-image": lambda x: head(x + conv(x, 3)),
    "u-net": u_net,
    "dilated": lambda x: head(conv(conv(x, 4, strides=2), 4, dilation_rate=3)),
    "gated": gated,
    "inception": lambda x: head(L.Concatenate()([conv(x, 4, 1), conv(x, 4)])),
}


def traced(build, side=32):
    images = keras.Input((side, side, 3))
    return trace(keras.Model(images, build(images)), (32, 32, 3), {})[0]


@pytest.mark.parametrize("name", FACTS)
def test_each_figure_is_the_one_worked_out_by_hand(tmp_path, name):
    assert_facts(tmp_path, name, traced(NETWORKS[name]))


def test_a_model_for_images_of_any_size_has_the_same_figures(tmp_path):
    assert_facts(tmp_path, "u-net", traced(u_net, side=None))


def test_a_sequence_is_met_in_any_spelling_and_its_first_difference_is_named(tmp_path):
    assert_sequences(tmp_path, traced(lenet))


def test_extra_layers_count_against_a_sequence_unless_they_are_allowed(tmp_path):
    network = traced(lambda x: lenet(x, L.Dropout(0.2)))
    assert judged(tmp_path, network, f"layer-sequence {LENET}").status == "partial"
    allowed = judged(tmp_path, network, f"layer-sequence extras = ['dropout']\n{LENET}")
    assert allowed.status == "passed"


def test_what_cannot_be_made_out_goes_to_a_person(tmp_path):
    network = traced(lambda x: lenet(x, L.Lambda(lambda maps: maps * maps)))
    assert judged(tmp_path, network, f"layer-sequence {LENET}").reason == "review"
    sliced = traced(lambda x: head(conv(conv(x, 4)[:, ::2, ::2], 4)))  # which sees 7 pixels
    assert judged(tmp_path, sliced, "receptive-field at_least = 5").status == "passed"
    assert judged(tmp_path, sliced, "receptive-field at_least = 7").reason == "review"


def test_frozen_weights_count_unless_the_budget_is_for_trainable_ones(tmp_path):
    network = traced(lambda x: head(conv(x, 4, trainable=False)))
    assert judged(tmp_path, network, "parameters at_most = 50").found == "162"
    assert judged(tmp_path, network, "parameters at_most = 50\ntrainable = true").score == 10


def test_a_field_of_another_kind_of_layer_is_refused(tmp_path):
    with pytest.raises(UserError, match="`dense` has no `filters`"):
        rubric(tmp_path, "layer-sequence layers = [{kind = 'dense', filters = 3}]")
