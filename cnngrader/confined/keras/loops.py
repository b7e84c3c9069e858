"""Reports a hand-written Keras loop, batch by batch: with a GradientTape, or `train_on_batch`.

Inside a `tf.function` our hooks run once, while it is traced. They then leave an operation in the
graph which makes the same report at every call.
"""

import inspect
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

import keras
import numpy as np
from scipy import special

from cnngrader.confined.keras import private
from cnngrader.confined.keras.augmenters import AugmenterWatch
from cnngrader.confined.keras.models import (
    KerasModelWatch,
    compiled,
    describe_compilation,
    describe_loss,
    describe_optimizer,
    is_model,
    rate_spent_after,
)
from cnngrader.confined.keras.patching import Exported, wrap_method, wrapped
from cnngrader.confined.measure.samples import row_weights, split_batch, to_array
from cnngrader.confined.notebook.failures import is_students
from cnngrader.confined.notebook.loops import Batch, LoopTraining, LoopWatch
from cnngrader.confined.notebook.rounds import Loop
from cnngrader.confined.notebook.training import Probe

ON_TENSORFLOW = keras.backend.backend() == "tensorflow"
if ON_TENSORFLOW:
    import tensorflow as tf

# Every cross-entropy of Keras' and TensorFlow's comes down to one of these.
KERAS_LOSSES = {
    name: Exported(getattr(keras.ops, name))
    for name in (
        "sparse_categorical_crossentropy",
        "categorical_crossentropy",
        "binary_crossentropy",
    )
}
TENSORFLOW_LOSSES = {
    "sparse_softmax_cross_entropy_with_logits": "sparse_categorical_crossentropy",
    "softmax_cross_entropy_with_logits": "categorical_crossentropy",
    "sigmoid_cross_entropy_with_logits": "binary_crossentropy",
}
CROSS_ENTROPY = "crossentropy"  # written out by hand
ROUNDING = 1e-4  # a loss that exceeds its labels' term by less than this share holds no penalty


@dataclass(eq=False)
class _Pass:
    """A call of a model, and what the student's code then did with its outputs."""

    model: Any
    outputs: Any
    was_built: bool
    augmenters: list[Any]
    loss: str | None = None  # None until one of the framework's is seen
    from_logits: bool = False
    has_gradient: bool = False
    optimizer: Any = None


@dataclass
class _Traced:
    """What a `tf.function` was seen to do while it was traced."""

    steps: list[_Pass] = field(default_factory=list)
    has_loop: bool = False
    stream: Any = None  # the data set that it loops over, unless that is an argument
    stashes: list[tuple[Callable[..., None], Any, list[Any]]] = field(default_factory=list)


class KerasLoopWatch:
    def __init__(self, probe: Probe, models: KerasModelWatch, augmenters: AugmenterWatch) -> None:
        self.loops = LoopWatch(probe, self._finished)
        self._probe, self._journal = probe, probe.journal
        self._models, self._augmenters = models, augmenters
        self._thread, self._deaf = threading.get_ident(), 0
        self._pass: _Pass | None = None
        self._stepped: dict[LoopTraining, _Pass] = {}
        self._drawn: tuple[Any, Any] = None, None  # the last stream that was read, and its batch
        self._totals: dict[int, tuple[float, dict[str, float]]] = {}
        self._functions: WeakKeyDictionary[Any, _Traced] = WeakKeyDictionary()
        self._running: _Traced | None = None  # the student's `tf.function`
        self._graph_loop: Loop | None = None
        self._goes_on: Any = None  # a variable, which ends a graph's loop over a data set
        models.on_update = self._updates_by_hand
        probe.runner.after_statement.append(self._end_statement)
        keras.Model.__call__ = wrapped(keras.Model.__call__, self._call)  # and not every layer's
        wrap_method(keras.Loss, "__call__", self._loss_object)
        wrap_method(keras.metrics.MeanMetricWrapper, "update_state", self._metric)
        wrap_method(keras.Optimizer, "apply", self._apply)
        for name in ("train_on_batch", "test_on_batch", "predict_on_batch"):
            wrap_method(keras.Model, name, partial(self._on_batch, name))
        for name in ("__next__", "__getitem__"):
            wrap_method(
                private.Flow, name, lambda read, flow, *at: self._draw(flow, read(flow, *at))
            )
        for name, function in KERAS_LOSSES.items():
            function.wrap(partial(self._loss_function, name, None))
        if ON_TENSORFLOW:
            self._watch_tensorflow()

    def _watch_tensorflow(self) -> None:
        wrap_method(tf.GradientTape, "gradient", self._gradient)
        wrap_method(private.TracedFunction, "__call__", self._function)
        wrap_method(tf.data.Dataset, "__iter__", self._iterate)
        wrap_method(tf.data.Dataset, "reduce", self._reduce)
        for name in ("__next__", "get_next"):
            wrap_method(
                private.DatasetIterator,
                name,
                lambda read, each: self._draw(vars(each).get("cnngrader_source"), read(each)),
            )
        for own_name, name in TENSORFLOW_LOSSES.items():
            function = getattr(tf.nn, own_name)
            setattr(tf.nn, own_name, wrapped(function, partial(self._loss_function, name, True)))

    @contextmanager
    def deaf(self) -> Iterator[None]:
        """While Keras runs a loop of its own, or a call that has been reported already."""
        self._deaf += 1
        try:
            yield
        finally:
            self._deaf -= 1

    @property
    def _listens(self) -> bool:
        if self._deaf or self._journal.busy or threading.get_ident() != self._thread:
            return False
        return self._running is not None or not (ON_TENSORFLOW and tf.inside_function())

    # Where batches come from

    def _draw(self, stream: Any, batch: Any) -> Any:
        if self._listens and self._running is None:
            self._drawn = stream, batch
        return batch

    def _iterate(self, start: Callable[..., Any], dataset: Any) -> Any:
        iterator = start(dataset)
        vars(iterator)["cnngrader_source"] = dataset
        return iterator

    def _reduce(
        self, reduce: Callable[..., Any], dataset: Any, /, *args: Any, **kwargs: Any
    ) -> Any:
        """In a graph, a `for` over a data set becomes a scan, which is then reduced."""
        if self._listens and self._running and self._running.has_loop:
            stages = private.stages(dataset)
            names = list(map(private.stage_name, stages))
            source = stages[names.index("scan") - 1] if "scan" in names else dataset
            if self._drawn[0] is None and names[0] not in ("range", "variant"):
                self._running.stream, self._drawn = source, (source, None)
            flag = self._flag()
            dataset = dataset.take_while(
                tf.autograph.experimental.do_not_convert(lambda *_: flag.read_value())
            )
        return reduce(dataset, *args, **kwargs)

    def _flag(self) -> Any:
        if self._goes_on is None:
            with tf.init_scope(), tf.device("CPU"):
                self._goes_on = private.graph_variable(True)
        return self._goes_on

    # What is done with them

    def _call(self, call: Callable[..., Any], model: Any, /, *args: Any, **kwargs: Any) -> Any:
        images = keras.tree.flatten(args[:1] or kwargs.get("inputs"))[0] if self._listens else None
        if (
            not hasattr(images, "dtype")
            or not private.has_values(images)
            or not self._learns(model)
        ):
            return call(model, *args, **kwargs)
        before, was_built = self._augmenters.take_recent(), model.built
        with self.deaf():
            results = call(model, *args, **kwargs)
        with self._journal.watching("a call of a model"):
            outputs, inside = keras.tree.flatten(results)[0], self._augmenters.take_recent()
            if not private.has_values(outputs):
                return results
            used = [each for each, _ in (*before, *inside)]
            self._pass = _Pass(model, outputs, was_built, used)
            layers = [(each, given) for each, given in before if isinstance(each, keras.Layer)]
            mode = (*args[1:], kwargs.get("training"))[0] is True
            report = partial(self._given, model, mode, [layer for layer, _ in layers])
            self._report(report, images, outputs, *(given for _, given in layers[:1]))
        return results

    def _learns(self, model: Any) -> bool:
        return id(model) in self.loops.trainings or is_model(model)

    def _given(
        self, model: Any, mode: bool, layers: list[Any], images: Any, outputs: Any, *original: Any
    ) -> Batch:
        batch = Batch(images, outputs, mode)
        stream, drawn = self._drawn
        if drawn is None:
            batch.stream = stream if self._graph_loop or self._running else None
        else:
            self._drawn = None, None
            with suppress(Exception):  # it may have been read for anything
                theirs, labels = split_batch(drawn)
                if theirs.ndim > 1 and len(theirs) == len(images):
                    batch.stream, batch.original = stream, theirs
                    batch.label(labels) if labels is not None else None
        if original and original[0].shape[:1] == images.shape[:1]:
            batch.original, batch.augment = original[0], partial(_through, layers)
        self.loops.given(model, batch)
        return batch

    def _loss_object(
        self, call: Callable[..., Any], loss: Any, /, *args: Any, **kwargs: Any
    ) -> Any:
        if not self._listens:
            return call(loss, *args, **kwargs)
        with self.deaf():
            value = call(loss, *args, **kwargs)
        given = dict(zip(("y_true", "y_pred", "sample_weight"), args, strict=False)) | kwargs
        self._scored(
            *describe_loss(loss), value, *map(given.get, ("y_true", "y_pred", "sample_weight"))
        )
        return value

    def _loss_function(
        self,
        name: str,
        from_logits: bool | None,
        compute: Callable[..., Any],
        /,
        *args: Any,
        **kwargs: Any,
    ) -> Any:
        if not self._listens:
            return compute(*args, **kwargs)
        with self.deaf():
            value = compute(*args, **kwargs)
        call = inspect.signature(compute).bind(*args, **kwargs).arguments
        self._scored(
            name, bool(from_logits or call.get("from_logits")), value, *list(call.values())[:2]
        )
        return value

    def _scored(
        self,
        name: str,
        from_logits: bool,
        value: Any,
        labels: Any,
        scores: Any,
        weights: Any = None,
    ) -> None:
        if not (last := self._pass) or last.loss or last.has_gradient:
            return
        last.loss, last.from_logits = name, from_logits

        def report(value: Any, labels: Any, scores: Any, *weights: Any) -> None:
            if (batch := self.loops.batch) and batch.outputs is not None:
                batch.label(labels)
                batch.figures["loss"] = float(np.mean(value))
                if weights and weights[0].shape[:1] == labels.shape[:1]:
                    batch.weights = row_weights(weights[0])
                # The loop itself has turned the model's logits into probabilities.
                is_changed = scores.size == batch.outputs.size and _are_probabilities(scores)
                last.from_logits |= is_changed and not _are_probabilities(batch.outputs)

        with self._journal.watching("a loss"):
            if all(map(private.has_values, (value, labels, scores))):
                self._report(report, value, labels, scores, *([] if weights is None else [weights]))

    def _metric(self, update: Callable[..., Any], metric: Any, /, *args: Any, **kwargs: Any) -> Any:
        def report(labels: Any) -> None:
            if (batch := self.loops.batch) and batch.labels is None:
                batch.label(labels)

        if self._listens and self._pass and not self._pass.loss:
            with self._journal.watching("a metric"):
                self._report(report, args[0] if args else kwargs["y_true"])
        with self.deaf():
            return update(metric, *args, **kwargs)

    def _gradient(
        self, gradient: Callable[..., Any], tape: Any, /, *args: Any, **kwargs: Any
    ) -> Any:
        last = self._pass if self._listens else None
        call = dict(zip(("target", "sources", "output_gradients"), args, strict=False)) | kwargs
        if not last or last.has_gradient or not _trains(last.model, call.get("sources")):
            return gradient(tape, *args, **kwargs)
        last.has_gradient, slopes = True, []
        if last.loss or not tf.is_tensor(last.outputs):
            gradients = gradient(tape, *args, **kwargs)
        else:  # a loss of the student's own shows its labels by where it pushes the outputs
            gradients, slope = gradient(tape, **call | {"sources": [call["sources"], last.outputs]})
            slopes = [] if slope is None else [slope]
        with self._journal.watching("a gradient"):
            with tf.init_scope():
                self.loops.training(last.model, has_weights=last.was_built or not self._running)
            self._augmenters.trained_in_loop(last.augmenters)
            if self._running:
                self._running.steps.append(last)
            self._report(partial(self._step, last), tf.nest.flatten(call["target"])[0], *slopes)
        return gradients

    def _step(self, last: _Pass, target: np.ndarray, *slopes: np.ndarray) -> None:
        if not (batch := self.loops.batch) or batch.outputs is None:
            return
        training, scores = self.loops.training(last.model), batch.outputs
        if slopes and scores.ndim == 2:
            pushed = slopes[0].argmin(axis=1) if scores.shape[1] > 1 else slopes[0][:, 0] < 0
            batch.label(pushed.astype(int) if batch.labels is None else batch.labels)
        if not training.steps:
            self._stepped[training] = last
            self._weigh_loss(training, last, batch, float(np.mean(target)))
        batch.figures.setdefault("loss", float(np.mean(target)))
        self.loops.stepped()

    def _weigh_loss(self, training: LoopTraining, last: _Pass, batch: Batch, total: float) -> None:
        """What the loss holds beyond its labels' term is a penalty, whoever added it."""
        term = batch.figures.get("loss") if last.loss else _cross_entropy(batch)
        if not term or not np.isfinite([term, total]).all():
            return
        summed = term * len(batch.images)
        excess = (
            total / len(batch.images) - term if total >= summed * (1 - ROUNDING) else total - term
        )
        if abs(excess) <= ROUNDING * term and not last.loss and batch.outputs is not None:
            last.loss, last.from_logits = CROSS_ENTROPY, not _are_probabilities(batch.outputs)
        if excess >= -ROUNDING * term:
            squares = self._probe.models.weights.running[id(last.model)].sum_of_squares
            training.record.penalty = (excess > ROUNDING * term) * excess / (squares or 1)

    def _apply(
        self, apply: Callable[..., Any], optimizer: Any, /, *args: Any, **kwargs: Any
    ) -> Any:
        if not self._listens:
            return apply(optimizer, *args, **kwargs)
        with self.deaf():
            outcome = apply(optimizer, *args, **kwargs)
        self._models.changing(private.variables_of(optimizer))
        if self._pass and self._pass.has_gradient:
            self._pass.optimizer = self._pass.optimizer or optimizer
            self._describe_updates()
        return outcome

    def _updates_by_hand(self) -> bool:
        """The student's code has assigned to a kernel. After a gradient, that is an update."""
        return bool(self._pass and self._pass.has_gradient and self._pass.optimizer is None)

    def _describe_updates(self) -> None:
        if self._running is not None:  # its steps have yet to run
            return
        for training, last in self._stepped.items():
            if last.optimizer is not None:
                self._describe(training, last)

    def _describe(self, training: LoopTraining, last: _Pass) -> None:
        if training.is_described:
            return
        with self._journal.watching("an optimizer"):
            loss, first = last.loss or "custom", training.first_pass
            if loss == CROSS_ENTROPY:
                is_one_hot = first and np.size(first.first.labels) > len(first.first.images)  # type: ignore[arg-type]
                loss = f"{'' if is_one_hot else 'sparse_'}categorical_crossentropy"
            training.describe(
                describe_optimizer(
                    last.optimizer or Handwritten(), loss, from_logits=last.from_logits
                )
            )

    def _on_batch(
        self, name: str, run: Callable[..., Any], model: Any, /, *args: Any, **kwargs: Any
    ) -> Any:
        if not self._listens:
            return run(model, *args, **kwargs)
        given = dict(zip(("x", "y", "sample_weight"), args, strict=False)) | kwargs
        is_step = name == "train_on_batch"
        return self.batch_call(model, given, lambda: run(model, *args, **kwargs), is_step=is_step)

    def batch_call(
        self, model: Any, given: dict[str, Any], run: Callable[[], Any], *, is_step: bool
    ) -> Any:
        """Report a call in which Keras itself takes one batch through the model."""
        before = self._augmenters.take_recent()
        if is_step and compiled(self._probe, model) and model.compiled:
            with self._journal.watching("the start of a loop"):
                self.loops.training(model)
        with self.deaf():
            outcome = run()
        with self._journal.watching("a batch"):
            layers = [(each, to_array(x)) for each, x in before if isinstance(each, keras.Layer)]
            images, labels = split_batch((given["x"], given.get("y")))
            originals = (original for _, original in layers[:1])
            batch = self._given(
                model, is_step, [each for each, _ in layers], images, None, *originals
            )
            if labels is not None:
                batch.label(labels)
                batch.figures = self._figures(model, len(images))
            if is_step:
                batch.weights = row_weights(given.get("sample_weight"))
                training = self.loops.training(model)
                self._augmenters.trained_in_loop(
                    [e for e, _ in before + self._augmenters.take_recent()]
                )
                if not training.is_described:
                    training.describe(describe_compilation(model))
                    self._stepped[training] = _Pass(
                        model, None, True, [], optimizer=model.optimizer
                    )
                self.loops.stepped()
        return outcome

    def _figures(self, model: Any, size: int) -> dict[str, float]:
        """Of the last batch. Older Keras does not reset the metrics, and gives running means."""
        means, count = figures_in(model.get_metrics_result()), float(model.metrics[0].count)
        earlier, earlier_means = self._totals.get(id(model), (0, means))
        self._totals[id(model)] = count, means
        if count != earlier + size:
            return means
        return {
            name: (mean * count - earlier_means.get(name, mean) * earlier) / size
            for name, mean in means.items()
        }

    def _finished(self, training: LoopTraining) -> None:
        record, last = training.record, self._stepped.pop(training, None)
        if last and record.epoch_steps:
            self._describe(training, last)
            if feed := self._journal.seen.feed(record.training):
                self._augmenters.trained_with(feed)
            steps = record.planned_images // (record.batch_size or 1)
            if record.continues is None and 0 < steps < 2**31:
                record.rate_spent_after = rate_spent_after(last.optimizer, steps)

    def _end_statement(self) -> None:
        self._pass, self._drawn = None, (None, None)
        self._models.mark_unwatched_training()

    # Inside a `tf.function`

    def _function(
        self, call: Callable[..., Any], function: Any, /, *args: Any, **kwargs: Any
    ) -> Any:
        is_theirs = self._listens and is_students(sys._getframe(2), str(self._journal.scratch))
        if not is_theirs or self._running is not None or tf.config.functions_run_eagerly():
            return call(function, *args, **kwargs)
        traced, given = self._functions.setdefault(function, _Traced()), (*args, *kwargs.values())
        with self._journal.watching("a `tf.function`"):
            models = [each for each in given if isinstance(each, keras.Model)]
            for last in traced.steps:
                if not models or any(last.model is model for model in models):
                    self.loops.training(last.model)
            for each in (traced.stream, *given):
                stream = getattr(each, "cnngrader_source", each)
                if isinstance(stream, tf.data.Dataset):
                    self._drawn = stream, None
            if traced.has_loop:
                self._begin_graph_loop()
        self._running = traced
        try:
            return call(function, *args, **kwargs)
        finally:
            with self._journal.watching("a `tf.function`"):
                for report, is_new, values in traced.stashes:
                    if is_new.numpy():
                        is_new.assign(False)
                        report(*(value.numpy() for value in values))
            self._running = self._pass = None
            self._describe_updates()
            if self._graph_loop:
                loop, self._graph_loop = self._graph_loop, None
                self._flag().assign(True)
                self.loops.rounds.end(loop)

    def _begin_graph_loop(self) -> None:
        if not self._graph_loop:
            self._graph_loop = Loop(None, may_end_early=False)
            self.loops.rounds.running.append(self._graph_loop)

    def _report(self, report: Callable[..., Any], *tensors: Any) -> None:
        """Call `report` with the tensors' values, now or whenever the graph runs."""
        if self._running is None or not tf.inside_function():
            report(*map(to_array, tensors))
            return
        tensors = tuple(tf.stop_gradient(tf.convert_to_tensor(tensor)) for tensor in tensors)
        if private.is_compiled_by_xla():
            self._stash(self._running, report, tensors)
            return

        def call(*arrays: np.ndarray) -> bool:
            with self._journal.watching("a step in a graph"):
                report(*map(np.array, arrays))  # copies, as TensorFlow reuses its buffers
            return not self.loops.is_stopping

        goes_on = tf.numpy_function(call, tensors, tf.bool)
        if private.is_in_graph_loop():
            self._running.has_loop = True
            self._begin_graph_loop()
            self._flag().assign(tf.reshape(goes_on, []))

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


class Handwritten:
    """Stands for the optimizer of a loop that updates the weights itself."""


def figures_in(logs: dict[str, Any]) -> dict[str, float]:
    """The loss and accuracy among Keras' logs, under those names."""
    figures = {}
    for name, value in logs.items():
        prefix = "val_" if name.startswith("val_") else ""
        metric = name.removeprefix(prefix)
        if metric == "acc" or (metric.endswith("accuracy") and "top" not in metric):
            metric = "accuracy"
        if metric in ("loss", "accuracy"):
            figures[prefix + metric] = float(value)
    return figures


def _trains(model: Any, sources: Any) -> bool:
    """Whether the kernels among a gradient's sources are all the model's, and there are some."""
    own = {id(each) for weight in model.trainable_weights for each in (weight, weight.value)}
    variables = [
        each
        for each in tf.nest.flatten(sources)
        if isinstance(each, keras.Variable | tf.Variable) and len(each.shape) > 1
    ]
    return bool(variables) and own.issuperset(map(id, variables))


def _through(layers: list[Any], images: np.ndarray) -> np.ndarray:
    for layer in layers:
        images = layer(images, training=True)
    return to_array(images)


def _are_probabilities(scores: np.ndarray) -> bool:
    is_whole = (
        scores.shape[-1] == 1 or scores.ndim == 1 or np.allclose(scores.sum(-1), 1, atol=0.01)
    )
    return bool(is_whole and scores.min() >= 0 and scores.max() <= 1)


def _cross_entropy(batch: Batch) -> float | None:
    scores, labels = batch.outputs, batch.labels
    if scores is None or labels is None or scores.ndim != 2 or scores.shape[1] < 2:
        return None
    logs = np.log(scores + 1e-12) if _are_probabilities(scores) else special.log_softmax(scores, 1)
    rows = labels.reshape(len(labels), -1)
    classes = rows.argmax(axis=1) if rows.shape[1] > 1 else rows[:, 0].astype(int)
    return float(-logs[np.arange(len(logs)), classes % logs.shape[1]].mean())
