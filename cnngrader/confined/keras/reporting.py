"""Gets the values of a loop's tensors to the probe, and notes which stream they came from.

Inside a `tf.function` our hooks run once, while it is traced. They then leave an operation in the
graph which makes the same report at every call.
"""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from typing import Any
from weakref import WeakKeyDictionary

import keras
import numpy as np

from cnngrader.confined.keras import private
from cnngrader.confined.measure.samples import to_array
from cnngrader.confined.notebook.failures import is_students
from cnngrader.confined.notebook.journal import Journal
from cnngrader.confined.notebook.loops import LoopWatch
from cnngrader.confined.notebook.rounds import Loop
from cnngrader.confined.patching import wrap_method

ON_TENSORFLOW = keras.backend.backend() == "tensorflow"
if ON_TENSORFLOW:
    import tensorflow as tf


@dataclass
class _Traced:
    """What a `tf.function` was seen to do while it was traced."""

    models: list[Any] = field(default_factory=list)  # those that it trains
    has_loop: bool = False
    updates: bool = False  # an optimizer changes kernels in it
    turn: Any = None  # a variable that keeps its reports in order
    stream: Any = None  # the data set that it loops over, unless that is an argument
    stashes: list[tuple[Callable[..., None], Any, list[Any]]] = field(default_factory=list)


class Reporter:
    def __init__(
        self,
        journal: Journal,
        loops: LoopWatch,
        around_call: Callable[[], AbstractContextManager[None]],
    ) -> None:
        self.drawn: tuple[Any, Any] = None, None  # the last stream that was read, and its batch
        self.running: _Traced | None = None  # the student's `tf.function`
        self._journal, self._loops, self._around_call = journal, loops, around_call
        self._thread, self._deaf = threading.get_ident(), 0
        self._functions: WeakKeyDictionary[Any, _Traced] = WeakKeyDictionary()
        self._graph_loop: Loop | None = None
        self._goes_on: Any = None  # a variable, which ends a graph's loop over a data set
        for name in ("__next__", "__getitem__"):
            wrap_method(private.Flow, name, self._draw)
        if ON_TENSORFLOW:
            wrap_method(private.TracedFunction, "__call__", self._function)
            wrap_method(tf.data.Dataset, "__iter__", self._iterate)
            wrap_method(tf.data.Dataset, "reduce", self._reduce)
            for name in ("__next__", "get_next"):
                wrap_method(private.DatasetIterator, name, self._draw)

    @contextmanager
    def deaf(self) -> Iterator[None]:
        """While Keras runs a loop of its own, or a call that has been reported already."""
        self._deaf += 1
        try:
            yield
        finally:
            self._deaf -= 1

    @property
    def is_deaf(self) -> bool:
        return self._deaf > 0

    @property
    def listens(self) -> bool:
        if self._deaf or self._journal.busy or threading.get_ident() != self._thread:
            return False
        return self.running is not None or not (ON_TENSORFLOW and tf.inside_function())

    def _draw(self, read: Callable[..., Any], reader: Any, /, *args: Any, **kwargs: Any) -> Any:
        batch = read(reader, *args, **kwargs)
        if self.listens and self.running is None:
            is_stream = isinstance(reader, private.Flow)
            self.drawn = reader if is_stream else vars(reader).get("cnngrader_source"), batch
        return batch

    def _iterate(self, start: Callable[..., Any], dataset: Any) -> Any:
        iterator = start(dataset)
        vars(iterator)["cnngrader_source"] = dataset
        return iterator

    def _reduce(
        self, reduce: Callable[..., Any], dataset: Any, /, *args: Any, **kwargs: Any
    ) -> Any:
        """In a graph, a `for` over a data set becomes a scan, which is then reduced."""
        if self.listens and self.running and self.running.has_loop:
            stages = private.stages(dataset)
            names = list(map(private.stage_name, stages))
            source = stages[names.index("scan") - 1] if "scan" in names else dataset
            if self.drawn[0] is None and names[0] not in ("range", "variant"):
                self.running.stream, self.drawn = source, (source, None)
            flag = self._flag()
            dataset = private.untuned(dataset).take_while(
                tf.autograph.experimental.do_not_convert(lambda *_: flag.read_value())
            )
        return reduce(dataset, *args, **kwargs)

    def _flag(self) -> Any:
        if self._goes_on is None:
            with tf.init_scope(), tf.device("CPU"):
                self._goes_on = private.graph_variable(True)
        return self._goes_on

    def _function(
        self, call: Callable[..., Any], function: Any, /, *args: Any, **kwargs: Any
    ) -> Any:
        is_theirs = self.listens and is_students(sys._getframe(2), str(self._journal.scratch))
        if not is_theirs or self.running is not None or tf.config.functions_run_eagerly():
            return call(function, *args, **kwargs)
        traced, given = self._functions.setdefault(function, _Traced()), (*args, *kwargs.values())
        with self._journal.watching("a `tf.function`"):
            passed = {id(each) for each in given if isinstance(each, keras.Model)}
            for model in traced.models:
                if not passed or id(model) in passed:
                    self._loops.training(model)
            for each in (traced.stream, *given):
                stream = getattr(each, "cnngrader_source", each)
                if isinstance(stream, tf.data.Dataset):
                    self.drawn = stream, None
            if traced.has_loop:
                self._begin_graph_loop()
        with self._around_call(), self._running(traced):
            return call(function, *args, **kwargs)

    @contextmanager
    def _running(self, traced: _Traced) -> Iterator[None]:
        self.running = traced
        try:
            yield
        finally:
            with self._journal.watching("a `tf.function`"):
                for report, is_new, values in traced.stashes:
                    if is_new.numpy():
                        is_new.assign(False)
                        report(*(value.numpy() for value in values))
            self.running = None
            if traced.updates:
                self._loops.updated()
            if self.drawn[1] is None:
                self.drawn = None, None
            if self._graph_loop:
                loop, self._graph_loop = self._graph_loop, None
                self._flag().assign(True)
                self._loops.rounds.end(loop)

    def _begin_graph_loop(self) -> None:
        if not self._graph_loop:
            self._graph_loop = Loop(None, may_end_early=False)
            self._loops.rounds.running.append(self._graph_loop)

    def report(self, report: Callable[..., Any], *tensors: Any) -> None:
        """Call `report` with the tensors' values, now or whenever the graph runs."""
        if self.running is None or not tf.inside_function():
            report(*map(to_array, tensors))
            return
        tensors = tuple(tf.stop_gradient(tf.convert_to_tensor(tensor)) for tensor in tensors)
        if private.is_compiled_by_xla():
            self._stash(self.running, report, tensors)
            return

        def call(*arrays: np.ndarray) -> bool:
            with self._journal.watching("a step in a graph"):
                report(*map(np.array, arrays))  # copies, as TensorFlow reuses its buffers
            return not self._loops.is_stopping

        # Only a variable that both use puts an inner function's reports before the outer one's.
        if self.running.turn is None and private.is_in_inner_graph():
            with tf.init_scope(), tf.device("CPU"):
                self.running.turn = private.graph_variable(True)
        turn = self.running.turn
        with tf.control_dependencies([] if turn is None else [turn.read_value()]):
            goes_on = tf.reshape(tf.numpy_function(call, tensors, tf.bool), [])
        if turn is not None:
            turn.assign(goes_on)
        if private.is_in_graph_loop():
            self.running.has_loop = True
            self._begin_graph_loop()
            self._flag().assign(goes_on)

    def _stash(self, traced: _Traced, report: Callable[..., Any], tensors: tuple[Any, ...]) -> None:
        """XLA cannot call Python, so the values wait in variables until the function returns."""
        if all(tensor.shape.is_fully_defined() for tensor in tensors):
            with tf.init_scope():
                is_new = private.graph_variable(False)
                values = [private.graph_variable(tf.zeros(tensor.shape)) for tensor in tensors]
            for value, tensor in zip(values, tensors, strict=True):
                value.assign(tf.cast(tensor, "float32"))
            is_new.assign(True)
            traced.stashes.append((report, is_new, values))
