"""The private Keras and TensorFlow APIs that watching relies on. A test pins each one."""

import re
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

# Its public home, `tensorflow.keras`, needs TensorFlow; the class does not.
from keras.src.legacy.preprocessing import image as legacy_images
from keras.src.trainers import data_adapters

from cnngrader.confined.keras.patching import wrap_method

ImageDataGenerator, Flow = legacy_images.ImageDataGenerator, legacy_images.Iterator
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


def map_is_seeded(stage: Any) -> bool:
    """Whether it draws from a global seed, which TensorFlow goes back to for every pass."""
    graph = stage._map_func.function.graph
    draws = (
        operation for operation in graph.get_operations() if "seed2" in operation.node_def.attr
    )
    return any(operation.get_attr("seed") or operation.get_attr("seed2") for operation in draws)


def traced_map(stage: Any) -> Callable[..., list[Any]]:
    """The map's function as it was traced, whatever its variables have been rebound to since."""
    function: Callable[..., list[Any]] = stage._map_func.function
    return function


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


def scale_learning_rate(optimizer: Any, factor: Callable[[], Any]) -> None:
    """In each step alone, so that a callback can still read and set the rate itself."""
    update = optimizer._backend_update_step
    optimizer._backend_update_step = lambda gradients, variables, rate: update(
        gradients, variables, rate * factor()
    )


def replace_warp(warp: Callable[..., np.ndarray]) -> None:
    """Have ImageDataGenerator call this, with Keras' own function first. Its draws stay its own."""
    vars(legacy_images)["apply_affine_transform"] = partial(
        warp, legacy_images.apply_affine_transform
    )


def rows_of(flow: Any, rows: np.ndarray) -> Any:
    """A batch of chosen rows from an ImageDataGenerator's iterator, without advancing it."""
    return flow._get_batches_of_transformed_samples(rows)
