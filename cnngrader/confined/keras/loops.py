"""Reports a hand-written Keras loop, batch by batch: with a GradientTape, or `train_on_batch`."""

import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import chain
from typing import Any

import keras
import numpy as np

from cnngrader.confined.keras import private
from cnngrader.confined.keras.augmenters import AugmenterWatch, is_concrete, steps_of
from cnngrader.confined.keras.models import (
    KerasModelWatch,
    compiled,
    current_rate,
    describe_compilation,
    describe_loss,
    describe_optimizer,
    is_model,
)
from cnngrader.confined.keras.reporting import ON_TENSORFLOW, Reporter
from cnngrader.confined.measure.augmentation import measure_augmentation
from cnngrader.confined.measure.samples import row_weights, split_batch, to_array
from cnngrader.confined.notebook.batches import Batch, are_probabilities
from cnngrader.confined.notebook.loops import LoopTraining, LoopWatch
from cnngrader.confined.notebook.losses import weigh_loss
from cnngrader.confined.notebook.training import Probe
from cnngrader.confined.patching import Exported, wrap_method, wrapped
from cnngrader.records.evidence import Augmentation, Compilation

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


@dataclass(eq=False)
class _Call:
    """A call of a model, and what the student's code then did with its outputs."""

    model: Any
    outputs: Any
    was_built: bool
    augmenters: list[Any]
    in_training_mode: bool = True
    loss: str | None = None  # None until one of the framework's is seen
    loss_values: list[Any] = field(default_factory=list)  # what that gave, and any further ones
    from_logits: bool = False
    gradient_in: Any = None  # the graph that took its gradient, which eager code has too
    optimizer: Any = None
    if_applied: Callable[[], None] | None = None  # makes a step of a gradient that is in doubt

    @property
    def has_gradient(self) -> bool:
        return self.gradient_in is not None


class KerasLoopWatch:
    def __init__(self, probe: Probe, models: KerasModelWatch, augmenters: AugmenterWatch) -> None:
        self.loops = LoopWatch(probe, self._finished)
        self._probe, self._journal = probe, probe.journal
        self._models, self._augmenters = models, augmenters
        self._reporter = Reporter(probe.journal, self.loops, self._around_function)
        # For each class of optimizer, how to describe it and how to read its rate.
        self.describers: dict[type, tuple[Callable[..., Compilation], Callable[[Any], Any]]] = {
            object: (describe_optimizer, current_rate)
        }
        self.deaf = self._reporter.deaf
        self._last: _Call | None = None
        # The augmenters that ran just before the running `tf.function`, and what each was given.
        self._ahead: list[tuple[Any, Any]] = []
        self._stepped: dict[LoopTraining, _Call] = {}
        self._totals: dict[int, tuple[float, dict[str, float]]] = {}
        models.on_update = self._updates_by_hand
        probe.runner.after_statement.append(self._end_statement)
        keras.Model.__call__ = wrapped(keras.Model.__call__, self._call)  # and not every layer's
        wrap_method(keras.Loss, "__call__", self._loss_object)
        wrap_method(keras.metrics.MeanMetricWrapper, "update_state", self._metric)
        wrap_method(keras.Optimizer, "apply", self._apply)
        for name in ("train_on_batch", "test_on_batch", "predict_on_batch"):
            wrap_method(keras.Model, name, partial(self._on_batch, name))
        for name, function in KERAS_LOSSES.items():
            function.wrap(partial(self._loss_function, name, None))
        if not ON_TENSORFLOW:
            return
        wrap_method(tf.GradientTape, "gradient", self._gradient)
        for own_name, name in TENSORFLOW_LOSSES.items():
            function = getattr(tf.nn, own_name)
            setattr(tf.nn, own_name, wrapped(function, partial(self._loss_function, name, True)))

    def _call(self, call: Callable[..., Any], model: Any, /, *args: Any, **kwargs: Any) -> Any:
        given = (*args, *kwargs.values())[:1] if self._reporter.listens else ()
        images = next(iter(keras.tree.flatten(given)), None)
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
            layers = _applied(before)
            switch, mode = _mode(model, args, kwargs)
            if switch != "training":
                self._probe.models.of(model).switch = switch
            last = self._last
            awaits_gradient = last and last.in_training_mode and not last.has_gradient
            if last and awaits_gradient and last.model is not model and not mode:
                return results  # a teacher, whose outputs go into the other's loss
            used = [each for each, _ in (*before, *inside)]
            self._last = _Call(model, outputs, was_built, used, mode)
            report = partial(self._given, model, mode, [layer for layer, _ in layers])
            self._reporter.report(report, images, outputs, *(given for _, given in layers[:1]))
        return results

    def _learns(self, model: Any) -> bool:
        return id(model) in self.loops.trainings or is_model(model)

    def _given(
        self, model: Any, mode: bool, layers: list[Any], images: Any, outputs: Any, *original: Any
    ) -> Batch:
        batch = Batch(images, outputs, mode)
        stream, drawn = self._reporter.drawn
        if drawn is None:
            batch.stream = stream if mode else None  # a graph reads it, among others
        else:
            self._reporter.drawn = None, None
            with suppress(Exception):  # it may have been read for anything
                theirs, labels = split_batch(drawn)
                if theirs.ndim > 1 and len(theirs) == len(images):
                    batch.stream, batch.original = stream, theirs
                    if labels is not None:
                        batch.label(labels)
        if ahead := _applied(self._ahead):
            layers, original = [*(each for each, _ in ahead), *layers], (to_array(ahead[0][1]),)
        if original and original[0].shape[:1] == images.shape[:1]:
            batch.original, batch.measure = original[0], partial(_measure, layers)
        self.loops.given(model, batch)
        return batch

    def _loss_object(
        self, call: Callable[..., Any], loss: Any, /, *args: Any, **kwargs: Any
    ) -> Any:
        if not self._reporter.listens:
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
        if not self._reporter.listens:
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
        if not (last := self._last) or last.has_gradient:
            return
        last.loss_values.append(value)
        if last.loss:  # a second term, as for mixed images or a second output
            return
        last.loss, last.from_logits = name, from_logits

        def report(value: Any, labels: Any, scores: Any, *weights: Any) -> None:
            if (batch := self.loops.batch) and batch.outputs is not None:
                batch.label(labels)
                batch.figures["loss"] = float(np.mean(value))
                if weights and weights[0].shape[:1] == labels.shape[:1]:
                    batch.weights = row_weights(weights[0])
                # The loop itself has turned the model's logits into probabilities.
                is_changed = scores.size == batch.outputs.size and are_probabilities(scores)
                last.from_logits |= is_changed and not are_probabilities(batch.outputs)

        with self._journal.watching("a loss"):
            if all(map(private.has_values, (value, labels, scores))):
                self._reporter.report(
                    report, value, labels, scores, *([] if weights is None else [weights])
                )

    def _metric(self, update: Callable[..., Any], metric: Any, /, *args: Any, **kwargs: Any) -> Any:
        def report(labels: Any) -> None:
            if (batch := self.loops.batch) and batch.labels is None:
                batch.label(labels)

        if self._reporter.listens and self._last and not self._last.loss:
            with self._journal.watching("a metric"):
                self._reporter.report(report, args[0] if args else kwargs["y_true"])
        with self.deaf():
            return update(metric, *args, **kwargs)

    def _gradient(
        self, gradient: Callable[..., Any], tape: Any, /, *args: Any, **kwargs: Any
    ) -> Any:
        last = self._last if self._reporter.listens else None
        call = dict(zip(("target", "sources", "output_gradients"), args, strict=False)) | kwargs
        # A function is traced twice at first, but an inner one that calls the model only once.
        graph = tf.compat.v1.get_default_graph()
        if not last or last.gradient_in is graph or not _trains(last.model, call.get("sources")):
            return gradient(tape, *args, **kwargs)
        # One more slope shows what the framework's loss counts for in the total, or where a loss
        # of the student's own pushes the outputs, and so its labels.
        last.gradient_in, parts = graph, last.loss_values or [last.outputs]
        if not all(tf.is_tensor(part) and part.dtype.is_floating for part in parts):
            return gradient(tape, *args, **kwargs)
        gradients, slopes = gradient(tape, **call | {"sources": [call["sources"], parts]})
        with self._journal.watching("a gradient"), tf.init_scope():
            self.loops.training(
                last.model, has_weights=last.was_built or not self._reporter.running
            )
        with self._journal.watching("a gradient"):
            total = tf.add_n([tf.reduce_sum(each) for each in tf.nest.flatten(call["target"])])
            pairs = [pair for pair in zip(parts, slopes, strict=True) if pair[1] is not None]
            self.took_gradient(last, total, pairs, graph)
        return gradients

    def awaiting_gradient(self) -> _Call | None:
        last = self._last if self._reporter.listens else None
        return last if last and not last.has_gradient else None

    def took_gradient(self, last: _Call, total: Any, pairs: list[Any], graph: Any) -> None:
        """`pairs` are the parts of the loss, each with the total's slope there."""
        with self._journal.watching("a gradient"):
            last.gradient_in = graph
            self._augmenters.trained_in_loop(last.augmenters)
            if self._reporter.running:
                self._reporter.running.models.append(last.model)
            self._reporter.report(partial(self._step, last), total, *chain(*pairs))

    def drew(self, stream: Any, batch: Any) -> None:
        if self._reporter.listens:
            self._reporter.drawn = stream, batch

    def _step(self, last: _Call, total: np.ndarray, *parts: np.ndarray) -> None:
        """`parts` are the loss's values, or else the outputs, each followed by its slope."""
        if not (batch := self.loops.batch) or batch.outputs is None:
            return
        training = self.loops.training(last.model)
        if training.record.training_mode and not batch.in_training_mode and not last.optimizer:
            # One function may serve for both, and take a gradient that validation has no use for.
            last.if_applied = partial(self._step, last, total, *parts)
            return
        named = weigh_loss(training, batch, float(total), parts, is_own=not last.loss_values)
        if named and not last.loss and not training.steps:
            last.loss, last.from_logits = named
        self._augmenters.trained_in_loop([each for each, _ in self._ahead])
        first = self._stepped.setdefault(training, last)
        self.loops.stepped(has_updated=first.optimizer is not None)

    def _apply(
        self, apply: Callable[..., Any], optimizer: Any, /, *args: Any, **kwargs: Any
    ) -> Any:
        if self._reporter.is_deaf:
            return apply(optimizer, *args, **kwargs)
        with self.deaf():
            outcome = apply(optimizer, *args, **kwargs)
        self.updated(optimizer, private.variables_of(optimizer))
        return outcome

    def updated(self, optimizer: Any, variables: list[Any]) -> None:
        if self._reporter.is_deaf:
            return
        with self._journal.watching("an update"):
            self._models.changing(variables)
            # Gradients may be added up over several batches, or applied by another function.
            for call in filter(None, (self._last, *self._stepped.values())):
                if call.has_gradient and not call.optimizer and _trains(call.model, variables):
                    call.optimizer = optimizer
                    if call.if_applied:
                        call.if_applied()
            self._describe_updates()
            if any(isinstance(each, keras.Variable) and each.ndim > 1 for each in variables):
                if self._reporter.running:
                    self._reporter.running.updates = True
                else:
                    self.loops.updated()

    def _updates_by_hand(self) -> bool:
        """The student's code has assigned to a kernel. After a gradient, that is an update."""
        return bool(self._last and self._last.has_gradient and self._last.optimizer is None)

    @contextmanager
    def _around_function(self) -> Iterator[None]:
        last, batch = self._last, self.loops.batch
        self._last, self._ahead = None, self._augmenters.take_recent()
        try:
            yield
        finally:
            # A function that called no model may only have computed the last call's loss.
            self._last, self._ahead = last if self.loops.batch is batch else None, []
            self._describe_updates()

    def _describe_updates(self) -> None:
        if self._reporter.running is not None:  # its steps have yet to run
            return
        for training, last in self._stepped.items():
            if last.optimizer is not None:
                self._describe(training, last)

    def _describe(self, training: LoopTraining, last: _Call) -> None:
        if training.is_described:
            return
        with self._journal.watching("an optimizer"):
            optimizer, loss = last.optimizer or Handwritten(), last.loss or "custom"
            describe, rate_of = next(
                self.describers[of] for of in type(optimizer).__mro__ if of in self.describers
            )
            compilation = describe(optimizer, loss, from_logits=last.from_logits)
            training.describe(compilation, partial(rate_of, optimizer))

    def _on_batch(
        self, name: str, run: Callable[..., Any], model: Any, /, *args: Any, **kwargs: Any
    ) -> Any:
        if not self._reporter.listens:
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
            layers = [(each, to_array(x)) for each, x in _applied(before)]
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
                    read_rate = partial(current_rate, model.optimizer)
                    training.describe(describe_compilation(model), read_rate)
                    self._stepped[training] = _Call(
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
            self._models.follow_schedule(last.optimizer, record, record.planned_images)

    def _end_statement(self) -> None:
        self._last, self._reporter.drawn = None, (None, None)
        self._models.mark_unwatched_training()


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


def _mode(model: Any, args: Any, kwargs: Any) -> tuple[str, bool]:
    """The argument that says whether the model trains, as `is_training` may, and what it says."""
    parameters = inspect.signature(model.call).parameters
    given = dict(zip(parameters, args, strict=False)) | kwargs
    switch = next((name for name in list(given)[1:] if "train" in name), "training")
    flag = given.get(switch, parameters[switch].default if switch in parameters else None)
    return switch, flag is not None and flag is not False  # a tensor is taken to be true


def _trains(model: Any, sources: Any) -> bool:
    """Whether the kernels among a gradient's sources are all the model's, and there are some."""
    own = {id(each) for weight in model.trainable_weights for each in (weight, weight.value)}
    kinds = (keras.Variable, tf.Variable) if ON_TENSORFLOW else keras.Variable
    variables = [
        each
        for each in (tf.nest.flatten(sources) if ON_TENSORFLOW else sources)
        if isinstance(each, kinds) and len(each.shape) > 1
    ]
    return bool(variables) and own.issuperset(map(id, variables))


def _applied(recent: list[tuple[Any, Any]]) -> list[tuple[Any, Any]]:
    """The random layers among these, without any that were only traced into a pipeline's map."""
    # In this order: on the thread of a graph's report, `inside_function` builds a whole new graph.
    return [
        (each, given)
        for each, given in recent
        if isinstance(each, keras.Layer)
        and (is_concrete(given) or (ON_TENSORFLOW and tf.inside_function()))
    ]


def _measure(
    layers: list[Any], originals: np.ndarray, labels: np.ndarray | None
) -> Augmentation | None:
    def augment(images: np.ndarray) -> np.ndarray:
        for layer in layers:
            images = layer(images, training=True)
        return to_array(images)

    return measure_augmentation(augment, originals, labels, steps_of(layers))
