"""Makes training the same in every run, and yet different in every epoch.

A notebook that sets a seed of its own draws exactly what it does anywhere else. All of this rests
on private parts of Keras and TensorFlow: test_repeating.py holds it to its effects.
"""

from collections.abc import Callable
from functools import cache, partial
from typing import Any
from unittest.mock import patch

import keras
import numpy as np
from keras.src.trainers import data_adapters

from cnngrader.confined.keras.private import HAS_TENSORFLOW, graph_variable
from cnngrader.confined.notebook.randomness import entropy
from cnngrader.confined.patching import wrap_method

if HAS_TENSORFLOW:
    import tensorflow as tf
    from tensorflow.python.eager.context import context
    from tensorflow.python.framework import config
    from tensorflow.python.framework.func_graph import FuncGraph
    from tensorflow.python.ops import gen_random_ops
    from tensorflow.python.ops import gen_stateless_random_ops as stateless

# What every `tf.image.random_*` function draws with, and its twin that takes a seed.
STATELESS_TWINS = {
    "random_uniform": "stateless_random_uniform",
    "random_uniform_int": "stateless_random_uniform_int",
    "random_standard_normal": "stateless_random_normal",
    "truncated_normal": "stateless_truncated_normal",
}


def make_repeatable(seed: int, *, on_cpu: bool, is_fitting: Callable[[], bool]) -> None:
    keras.utils.set_random_seed(seed)
    seeds = np.random.default_rng(seed)
    if not HAS_TENSORFLOW:
        _reshuffle_every_epoch(seeds, when=lambda: True)
        return
    seeding = context()._rng  # made anew whenever a seed is set

    def seed_is_ours() -> bool:
        return context()._rng is seeding

    _reshuffle_every_epoch(seeds, when=seed_is_ours)
    _draw_afresh_in_graphs(seed, on_cpu, when=lambda: seed_is_ours() and not is_fitting())
    tf.random.Generator.from_non_deterministic_state = classmethod(
        lambda kind, alg=None: kind.from_seed(entropy.getrandbits(62), alg)
    )
    if on_cpu:  # a GPU's arithmetic varies anyway, and it has to be kept fed
        _stop_races()


def _stop_races() -> None:
    """Whatever draws random numbers does so in order, and none is drawn ahead and thrown away."""
    tf.config.experimental.enable_op_determinism()  # tf.data then runs random maps in step
    vars(config)["is_op_determinism_enabled"] = lambda: False  # or unseeded draws are refused
    choose = data_adapters.get_data_adapter

    def get_data_adapter(x: Any, *args: Any, **kwargs: Any) -> Any:
        adapter = choose(x, *args, **kwargs)
        is_python = isinstance(
            adapter, data_adapters.PyDatasetAdapter | data_adapters.GeneratorDataAdapter
        )
        # An epoch that reads its source to the end leaves nothing that was read ahead.
        if is_python and (kwargs.get("steps_per_epoch") or adapter.num_batches is None):
            adapter.get_tf_dataset = partial(_without_prefetch, adapter.get_tf_dataset)
        return adapter

    vars(data_adapters)["get_data_adapter"] = get_data_adapter


def _without_prefetch(get_tf_dataset: Callable[[], Any]) -> Any:
    with patch.object(tf.data.Dataset, "prefetch", lambda dataset, *_, **__: dataset):
        return get_tf_dataset()


def _draw_afresh_in_graphs(seed: int, on_cpu: bool, when: Callable[[], bool]) -> None:
    """Under a global seed, a pipeline's map would draw the same numbers in every epoch.

    So the seed is kept out of what is traced, and the usual draws take theirs from a counter.
    """

    def make_graph(init: Callable[..., None], graph: Any, *args: Any, **kwargs: Any) -> None:
        init(graph, *args, **kwargs)
        if when():
            graph.seed = None

    @cache
    def counter() -> Any:
        with tf.init_scope():
            return graph_variable(np.int64(0))

    def draw(stateful: Callable[..., Any], twin: str, /, *args: Any, **kwargs: Any) -> Any:
        if not tf.inside_function() or kwargs.get("seed") or kwargs.get("seed2") or not when():
            return stateful(*args, **kwargs)
        options = {name: value for name, value in kwargs.items() if name not in ("seed", "seed2")}
        key = tf.stack([np.int64(seed), counter().assign_add(1)])
        shape, *rest = args or [options.pop("shape")]
        return getattr(stateless, twin)(shape, key, *rest, **options)

    wrap_method(FuncGraph, "__init__", make_graph)
    for name, twin in STATELESS_TWINS.items() if on_cpu else ():
        setattr(gen_random_ops, name, partial(draw, getattr(gen_random_ops, name), twin))


def _reshuffle_every_epoch(seeds: np.random.Generator, when: Callable[[], bool]) -> None:
    """Give each epoch of each `fit` an order of its own, drawn from `seeds`.

    On TensorFlow, Keras repeats one order of an array in every epoch: up to 3.15 under any global
    seed, and since 3.16 always. Elsewhere 3.16 seeds an order with the epoch's number alone.
    """

    def make(init: Callable[..., None], adapter: Any, *args: Any, **kwargs: Any) -> None:
        init(adapter, *args, **kwargs)
        if kwargs.get("shuffle") and when():
            adapter._epoch = int(seeds.integers(2**30))

    def get_tf_dataset(get: Callable[[Any], Any], adapter: Any) -> Any:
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
