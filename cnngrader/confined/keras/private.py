"""The private Keras and TensorFlow APIs that watching relies on. A test pins each one."""

import ctypes
import re
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any
from unittest.mock import patch

import keras
import numpy as np

# Its public home, `tensorflow.keras`, needs TensorFlow; the class does not.
from keras.src.legacy.preprocessing import image as legacy_images
from keras.src.trainers import data_adapters

from cnngrader.confined.patching import wrap_method

HAS_TENSORFLOW = bool(find_spec("tensorflow"))
if HAS_TENSORFLOW:
    import tensorflow as tf
    from tensorflow.python.data.ops.iterator_ops import OwnedIterator
    from tensorflow.python.framework import kernels, op_callbacks, op_def_registry
    from tensorflow.python.ops import control_flow_util, resource_variable_ops

    Dataset, DatasetIterator = tf.data.Dataset, OwnedIterator
    TracedFunction = type(tf.function(len))
if keras.backend.backend() == "jax":
    import jax
    import jax.extend.core
if keras.backend.backend() == "torch":
    from cnngrader.confined.torch.network import FunctionReporter

ImageDataGenerator, Flow = legacy_images.ImageDataGenerator, legacy_images.Iterator
_STAGE_NAMES = {"parallel-map": "map", "parallel-batch": "batch"}


def complete_registries() -> None:
    """TensorFlow's work before its first operation, which a fork can inherit: no thread starts."""
    with suppress(OSError, AttributeError):  # another build does this itself, in each fork
        library = ctypes.CDLL(Path(tf.__file__).with_name("libtensorflow_cc.so.2"))
        library._ZN10tensorflow13XlaOpRegistry26RegisterCompilationKernelsEv()
    # The first look-up copies all kernels, and the first miss all operations.
    kernels.get_registered_kernels_for_op("Const")
    op_def_registry.get("NoSuchOperation")


def nodes(model: Any) -> Iterator[tuple[Any, Any]]:
    """Each operation of a graph, and the node for that application of it, inputs first.

    It walks back from the outputs, so a branch that leads nowhere is left out.
    """
    made, pending = set(map(id, model.inputs)), list(model.outputs)
    while pending:
        if id(pending[-1]) in made:
            pending.pop()
            continue
        operation, index, _ = pending[-1]._keras_history
        node = operation._inbound_nodes[index]
        if waiting := [tensor for tensor in node.input_tensors if id(tensor) not in made]:
            pending += reversed(waiting)
        else:
            made.update(map(id, node.outputs))
            yield operation, node


def call_arguments(node: Any) -> tuple[Any, Any]:
    return node.arguments.args, node.arguments.kwargs


@contextmanager
def reporting_operations(report: Callable[[str, Any, Any], None]) -> Iterator[None]:
    """Run eagerly, and report the name, inputs and outputs of each operation of the backend."""
    with ExitStack() as undo:
        if keras.backend.backend() == "tensorflow":

            def callback(
                name: str, inputs: Any, attrs: Any, outputs: Any, *_: Any, **__: Any
            ) -> None:
                if tf.executing_eagerly():
                    report(tf.compat.as_str(name), inputs, outputs)

            undo.callback(tf.config.run_functions_eagerly, tf.config.functions_run_eagerly())
            tf.config.run_functions_eagerly(True)
            op_callbacks.add_op_callback(callback)
            undo.callback(op_callbacks.remove_op_callback, callback)
        elif keras.backend.backend() == "jax":
            bind = jax.extend.core.Primitive.bind

            def bound(primitive: Any, *inputs: Any, **options: Any) -> Any:
                outputs = bind(primitive, *inputs, **options)
                if not any(isinstance(x, jax.core.Tracer) for x in jax.tree.leaves(outputs)):
                    report(primitive.name, inputs, outputs)
                return outputs

            undo.enter_context(jax.disable_jit())
            undo.enter_context(patch.object(jax.extend.core.Primitive, "bind", bound))
        elif keras.backend.backend() == "torch":
            undo.enter_context(FunctionReporter(report))
        yield


def variables_of(optimizer: Any) -> list[Any]:
    """Those that it was built to train."""
    return list(getattr(optimizer, "_trainable_variables", []))


def has_values(tensor: Any) -> bool:
    """False while a model is being built, or JAX traces a function."""
    return not any(word in type(tensor).__name__ for word in ("Tracer", "KerasTensor"))


def graph_variable(value: Any) -> Any:
    """Unlike `tf.Variable`, a traced function may make one at any time."""
    return resource_variable_ops.ResourceVariable(value, trainable=False)


def is_in_graph_loop() -> bool:
    """Whether the body of a `while`, or of a loop over a data set, is being traced."""
    graph = tf.compat.v1.get_default_graph()
    while graph.building_function:
        if "WhileBody" in type(graph).__name__ or graph.name.startswith("Dataset_"):
            return True
        graph = graph.outer_graph
    return False


def is_in_inner_graph() -> bool:
    """Whether the graph that is being traced is a part of another."""
    return bool(tf.compat.v1.get_default_graph().outer_graph.building_function)


def is_compiled_by_xla() -> bool:
    """Whether the graph that is being traced is."""
    return bool(control_flow_util.GraphOrParentsInXlaContext(tf.compat.v1.get_default_graph()))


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


def map_graph(stage: Any) -> Any:
    return stage._map_func.function.graph


def map_uses(stage: Any, word: str) -> bool:
    """Whether the name of one of the map's operations holds the word."""
    graph = map_graph(stage).as_graph_def()
    nested = (node for function in graph.library.function for node in function.node_def)
    return any(word in node.op for node in (*graph.node, *nested))


def map_is_seeded(stage: Any) -> bool:
    """Whether it draws from a global seed, which TensorFlow goes back to for every pass."""
    graph = map_graph(stage)
    draws = (
        operation for operation in graph.get_operations() if "seed2" in operation.node_def.attr
    )
    return any(operation.get_attr("seed") or operation.get_attr("seed2") for operation in draws)


def traced_map(stage: Any) -> Callable[..., list[Any]]:
    """The map's function as it was traced, whatever its variables have been rebound to since."""
    function: Callable[..., list[Any]] = stage._map_func.function
    return function


def untuned(dataset: Any) -> Any:
    """The tuner's thread can sleep through the end of a pass, which then takes twice as long."""
    options = tf.data.Options()
    options.autotune.enabled = False
    return dataset.with_options(options)


def stop_autotuning_keras_pipelines() -> None:
    """For arrays and generators. A student's own pipeline is optimized as they left it."""
    adapters = (
        data_adapters.ArrayDataAdapter,
        data_adapters.GeneratorDataAdapter,
        data_adapters.PyDatasetAdapter,
    )
    wrap_method(adapters, "get_tf_dataset", lambda get, adapter: untuned(get(adapter)))


def given_metrics(model: Any) -> Any:
    metrics = model._compile_metrics
    return metrics and [metrics._user_metrics, metrics._user_weighted_metrics]


@contextmanager
def tracing_once() -> Iterator[None]:
    """TensorFlow traces a step again if it made variables, as for its metrics. Keep the first."""
    initialize = TracedFunction._initialize

    def keep_first_trace(function: Any, *args: Any, **kwargs: Any) -> None:
        initialize(function, *args, **kwargs)
        if function._name == "one_step_on_data":
            function._no_variable_creation_config = function._variable_creation_config

    with patch.object(TracedFunction, "_initialize", keep_first_trace):
        yield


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
