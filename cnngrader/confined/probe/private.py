"""Every private Keras or TensorFlow API that we rely on. A test pins each one."""

import re
from collections.abc import Callable
from functools import partial
from typing import Any
from unittest.mock import patch

import numpy as np

# Its public home, `tensorflow.keras`, needs TensorFlow; the class does not.
from keras.src.legacy.preprocessing import image as legacy_images
from keras.src.trainers import data_adapters

from cnngrader.confined.probe.patching import wrap_method

ImageDataGenerator = legacy_images.ImageDataGenerator
_STAGE_NAMES = {"parallel-map": "map", "parallel-batch": "batch"}


def producer(tensor: Any) -> tuple[Any, Any]:
    """The operation that made a symbolic tensor, and the node for that application of it."""
    operation, node_index, _ = tensor._keras_history
    return operation, operation._inbound_nodes[node_index]


def call_arguments(node: Any) -> tuple[Any, Any]:
    return node.arguments.args, node.arguments.kwargs


def sublayers(layer: Any) -> list[Any]:
    """A layer and all those inside it, a custom layer's too."""
    return list(layer._flatten_layers())


def stages(dataset: Any) -> list[Any]:
    """A tf.data pipeline's data sets, from its source on, along the images' branch."""
    chain = [dataset]
    while inputs := chain[0]._inputs():
        chain.insert(0, inputs[0])
    return chain


def stage_name(stage: Any) -> str:
    words = re.findall("[A-Z][a-z]+", type(stage).__name__.removesuffix("Dataset"))
    name = "-".join(words).lower()
    name = _STAGE_NAMES.get(name, name)
    return "random-map" if name == "map" and map_uses(stage, "Random") else name


def map_uses(stage: Any, word: str) -> bool:
    """Whether the name of one of the map's operations holds the word."""
    graph = stage._map_func.function.graph.as_graph_def()
    nested = (node for function in graph.library.function for node in function.node_def)
    return any(word in node.op for node in (*graph.node, *nested))


def traced_map(stage: Any) -> Callable[..., list[Any]]:
    """The map's function as it was traced, whatever its variables have been rebound to since."""
    function: Callable[..., list[Any]] = stage._map_func.function
    return function


def seed_is_unchanged() -> Callable[[], bool]:
    """A test of whether TensorFlow's global seed has been left alone since this call."""
    from tensorflow.python.eager.context import context

    seeding = context()._rng  # made anew whenever a seed is set
    return lambda: context()._rng is seeding


def keep_seed_out_of_graphs(when: Callable[[], bool]) -> None:
    """TensorFlow's global seed will not reach what it traces."""
    from tensorflow.python.framework.func_graph import FuncGraph

    def make(init: Callable[..., None], graph: Any, *args: Any, **kwargs: Any) -> None:
        init(graph, *args, **kwargs)
        if when():
            graph.seed = None

    wrap_method(FuncGraph, "__init__", make)


def reshuffle_every_epoch(seeds: np.random.Generator, when: Callable[[], bool]) -> None:
    """Give each epoch of each `fit` an order of its own, drawn from `seeds`.

    On TensorFlow, Keras repeats one order of an array in every epoch: up to 3.15 under any global
    seed, and since 3.16 always. Elsewhere 3.16 seeds an order with the epoch's number alone.
    """

    def make(init: Callable[..., None], adapter: Any, *args: Any, **kwargs: Any) -> None:
        init(adapter, *args, **kwargs)
        if kwargs.get("shuffle") and when():
            adapter._epoch = int(seeds.integers(2**30))

    def get_tf_dataset(get: Callable[[Any], Any], adapter: Any) -> Any:
        import tensorflow as tf

        if not adapter._shuffle or not when():
            return get(adapter)
        orders = np.random.default_rng(adapter._epoch)

        @tf.autograph.experimental.do_not_convert  # type: ignore[untyped-decorator]
        def shuffle(rows: Any) -> Any:
            shuffled = tf.numpy_function(orders.permutation, [rows], rows.dtype)
            return tf.ensure_shape(shuffled, rows.shape)

        adapter._tf_shuffle = shuffle
        with patch.object(tf.random, "shuffle", shuffle):
            return get(adapter)

    wrap_method((data_adapters.ArrayDataAdapter, data_adapters.PyDatasetAdapter), "__init__", make)
    wrap_method(data_adapters.ArrayDataAdapter, "get_tf_dataset", get_tf_dataset)


def stop_autotuning_keras_pipelines() -> None:
    """For arrays and generators. A student's own pipeline is optimized as they left it."""
    import tensorflow as tf

    untuned = tf.data.Options()
    untuned.autotune.enabled = False
    adapters = (
        data_adapters.ArrayDataAdapter,
        data_adapters.GeneratorDataAdapter,
        data_adapters.PyDatasetAdapter,
    )
    wrap_method(adapters, "get_tf_dataset", lambda get, adapter: get(adapter).with_options(untuned))


def replace_warp(warp: Callable[..., np.ndarray]) -> None:
    """Have ImageDataGenerator call this, with Keras' own function first. Its draws stay its own."""
    vars(legacy_images)["apply_affine_transform"] = partial(
        warp, legacy_images.apply_affine_transform
    )


def rows_of(flow: Any, rows: np.ndarray) -> Any:
    """A batch of chosen rows from an ImageDataGenerator's iterator, without advancing it."""
    return flow._get_batches_of_transformed_samples(rows)
