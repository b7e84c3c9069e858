"""Watches `fit`, `evaluate`, `predict` and the fitting of scalers."""

import inspect
import itertools
import math
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from functools import partial
from pathlib import Path
from typing import Any, Literal
from unittest.mock import patch

import keras

from cnngrader.confined.keras import private
from cnngrader.confined.keras.augmenters import AugmenterWatch
from cnngrader.confined.keras.cutting import IMAGES, Arguments, Cutter, pad, whole
from cnngrader.confined.keras.loops import KerasLoopWatch, figures_in
from cnngrader.confined.keras.models import (
    KerasModelWatch,
    compiled,
    current_rate,
    describe_compilation,
)
from cnngrader.confined.keras.reporting import ON_TENSORFLOW
from cnngrader.confined.keras.saving import trains_with_own_code
from cnngrader.confined.measure.samples import to_array
from cnngrader.confined.notebook.journal import KernelEnded
from cnngrader.confined.notebook.loops import is_worth_recording
from cnngrader.confined.notebook.statements import TimeLimit
from cnngrader.confined.notebook.training import Probe, Training
from cnngrader.confined.patching import wrap_method
from cnngrader.records.evidence import Evaluation, Fit

USUAL_BATCH = 128  # a loop's batch of up to this size is one, even if `fit` splits it
LARGEST_BATCH = 512  # more images are a whole set, which is scored at once


def bind(method: Callable[..., Any], model: Any, args: Any, kwargs: Any) -> Arguments | None:
    """A call's arguments by name, or None if Keras is going to refuse them."""
    try:
        call = inspect.signature(method).bind(model, *args, **kwargs)
    except TypeError:
        return None
    call.apply_defaults()
    arguments = dict(list(call.arguments.items())[1:])
    if arguments.pop("kwargs", None):
        return None
    if arguments["verbose"]:
        arguments["verbose"] = 2  # one line an epoch: nobody sees a progress bar here
    return arguments


class FitWatch:
    def __init__(
        self,
        probe: Probe,
        models: KerasModelWatch,
        augmenters: AugmenterWatch,
        loops: KerasLoopWatch,
    ) -> None:
        self._probe, self._journal, self._feeds = probe, probe.journal, probe.feeds
        self._models, self._augmenters, self._loops = models, augmenters, loops
        self._cutter = Cutter(probe.feeds)
        self._fits = 0
        self._dropout_modes: dict[int, set[bool]] = {}  # by the model's serial
        wrap_method(keras.Model, "fit", self._fit)

    def _fit(self, fit: Callable[..., Any], model: Any, *args: Any, **kwargs: Any) -> Any:
        journal, watched = self._journal, compiled(self._probe, model)
        arguments = bind(fit, model, args, kwargs)
        if not arguments or not model.compiled or not whole(arguments["epochs"]):
            with self._loops.deaf():
                return fit(model, *args, **kwargs)
        running = self._loops.loops.rounds.running
        if running and _is_one_batch(arguments):
            return self._loops.batch_call(
                model, arguments, lambda: fit(model, **arguments), is_step=True
            )
        with journal.watching("a training loop"):
            self._loops.loops.finish(model)
        if running and journal.seconds_left < 0 and watched.record.fits:
            running[-1].goes_on = lambda _: False  # a loop of fits, which is one training
        epochs = arguments["initial_epoch"], arguments["epochs"]
        asked = max(0, int(epochs[1] - epochs[0]))
        journal.was_cut |= journal.plan.quick
        if not journal.was_cut:
            history = self._train(fit, model, arguments)
        else:
            history, ran = self._cutter.once_more(None, lambda: self._train(fit, model, arguments))
            if not ran and not watched.record.fits:  # a new model in a loop still counts as trained
                self._train(lambda *_, **__: None, model, arguments, skipped=True)
            elif not ran:
                with journal.watching("a loop of fits"):
                    self._count_skipped(model, journal.seen.fits[watched.record.fits[-1]], asked)
            model.history = history
        if journal.was_cut:
            pad(history, *epochs)
        return history

    def _count_skipped(self, model: Any, last: Fit, epochs: int) -> None:
        """The rounds of a loop that a cut run skips still count towards the model's training."""
        images = last.planned_images // max(last.epochs_asked, 1) * epochs
        last.planned_images += images
        last.epochs_asked += epochs
        self._models.follow_schedule(model.optimizer, last, images)

    def _train(
        self, fit: Callable[..., Any], model: Any, arguments: Arguments, *, skipped: bool = False
    ) -> Any:
        record = self._describe(model, arguments)
        training = Training(self._probe, model, record)
        callbacks = _usable(arguments["callbacks"], self._journal.scratch)
        arguments["callbacks"] = [*callbacks, _Follower(self._probe, training, callbacks)]
        if self._journal.was_cut:
            self._cutter.shorten_fit(record, arguments)
        self._fits += 1
        halt = self._journal.move_to(fit=self._fits)
        try:
            if halt:  # the model and what it was to be fed can still be judged
                self._feeds.glance(record.training)
                self._feeds.glance(record.validation)
                raise KernelEnded(halt)
            self._augmenters.training = True
            with self._loops.deaf(), self._noting_dropout(model, training), _tracing(model):
                return fit(model, **arguments)
        except BaseException as error:
            record.ending = "time-limit" if isinstance(error, TimeLimit) else "error"
            raise
        finally:
            self._augmenters.training = False
            self._journal.move_to(fit=None)
            with self._journal.watching("the end of a fit"):
                self._feeds.settle(record.training)
                self._feeds.settle(record.validation)
                self._count_images(model, record)
                training.finish(counts=bool(training.steps or skipped or halt))

    @contextmanager
    def _noting_dropout(self, model: Any, running: Training) -> Iterator[None]:
        """A `train_step` of the student's own may forget to switch it on."""
        if type(model).train_step is keras.Model.train_step:
            yield
            return
        # Kept from fit to fit, since a step is traced only once.
        modes = self._dropout_modes.setdefault(running.watched.record.serial, set())
        call = keras.layers.Dropout.call

        def note(layer: Any, inputs: Any, training: Any = False) -> Any:
            modes.add(training is not None and training is not False)
            return call(layer, inputs, training)

        with patch.object(keras.layers.Dropout, "call", note):
            yield
        running.record.training_mode = not running.steps or modes != {False}

    def _describe(self, model: Any, arguments: Arguments) -> Fit:
        x, y, validation = arguments["x"], arguments["y"], arguments["validation_data"]
        held_out, split = None, arguments["validation_split"]
        if validation is None and isinstance(split, float) and 0 < split < 1 and y is not None:
            images, labels = to_array(x), to_array(y)
            cut = math.floor(len(images) * (1 - split))  # as Keras does
            x, y = images[:cut], labels[:cut]
            held_out, _ = self._feeds.watch(images[cut:], labels[cut:])
        elif self._feeds.is_stream(validation):
            held_out, arguments["validation_data"] = self._feeds.watch(validation, None)
        elif isinstance(validation, tuple | list) and validation:
            held_out, _ = self._feeds.watch(*(*validation, None)[:2])
        training, tapped = self._feeds.watch(
            x, y, training=True, weights=arguments["sample_weight"]
        )
        if self._feeds.is_stream(x):
            arguments["x"] = tapped
            if feed := self._journal.seen.feed(training):
                self._augmenters.trained_with(feed)
        return Fit(
            cell=self._journal.cell,
            compilation=describe_compilation(model),
            training=training,
            validation=held_out,
            batch_size=None if self._feeds.is_stream(x) else whole(arguments["batch_size"] or 32),
            epochs_asked=max(0, int(arguments["epochs"] - arguments["initial_epoch"])),
            steps_asked=whole(arguments["steps_per_epoch"]),
        )

    def _count_images(self, model: Any, record: Fit) -> None:
        record.batch_size = record.batch_size or self._feeds.batch_size(record.training)
        steps, size = sum(record.epoch_steps), record.batch_size or 1
        if record.was_cut:
            per_epoch = record.steps_asked or self._feeds.batches(record.training, size) or 1
            steps = per_epoch * record.epochs_asked
        record.planned_images = min(steps * size, 10**15)
        self._models.follow_schedule(model.optimizer, record, record.planned_images)


class _Follower(keras.callbacks.Callback):
    async_safe = True  # otherwise Keras would wait for the GPU after every step

    def __init__(self, probe: Probe, training: Training, others: list[Any]) -> None:
        super().__init__()
        self._probe, self._training, self._epoch_steps = probe, training, 0
        self._rate: float | None = None
        stops = [
            callback.start_from_epoch + callback.patience + 1
            for callback in others
            if isinstance(callback, keras.callbacks.EarlyStopping)
        ]
        self._least_epochs = min([training.record.epochs_asked, *stops])

    def on_train_begin(self, logs: Any = None) -> None:
        with self._probe.journal.watching("the start of a fit"):
            self._training.start()
            self._training.read_rate = partial(current_rate, self.model.optimizer)

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        self._rate = self._training.rate()  # the student's callbacks have had their turn

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        self._epoch_steps = max(self._epoch_steps, batch + 1)
        if not self._training.step(self.params["steps"], self._least_epochs):
            self.model.stop_training = True

    def on_test_batch_end(self, batch: int, logs: Any = None) -> None:
        if self._training.record.ending in ("too-slow", "time-limit") and batch >= 2:
            self.model.stop_evaluating = True

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        probe, training = self._probe, self._training
        with probe.journal.watching("an epoch"):
            training.add_epoch(self._epoch_steps, figures := figures_in(logs or {}), self._rate)
            self._epoch_steps = 0
            probe.models.weights.witness()
            probe.feeds.close(training.record.training)
            probe.feeds.close(training.record.validation)
            training.announce(epoch + 1, self.params["epochs"], figures)


def _tracing(model: Any) -> AbstractContextManager[None]:
    """The student's code may draw or count as it is traced, so it is traced as often as usual."""
    with suppress(Exception):  # Keras will say what is wrong with its parts
        if ON_TENSORFLOW and model.built and not trains_with_own_code(model):
            return private.tracing_once()
    return nullcontext()


def _is_one_batch(arguments: Arguments) -> bool:
    """Then a `fit` in a loop is one step of that loop."""
    size, is_once = _length(arguments["x"]), arguments["epochs"] - arguments["initial_epoch"] == 1
    validates = arguments["validation_data"] is not None or arguments["validation_split"]
    most = max(whole(arguments["batch_size"]) or 0, USUAL_BATCH)
    return bool(size and size <= most and is_once and not validates)


def _usable(given: Any, scratch: Path) -> list[Any]:
    """A checkpoint or log bound for the student's own disk must not end their training."""
    callbacks = keras.tree.flatten(getattr(given, "callbacks", given) or [])
    for callback, name in itertools.product(callbacks, ("filepath", "filename")):
        if isinstance(file := getattr(callback, name, None), str | Path):
            path = Path(file)
            if path.is_absolute() and not path.is_relative_to(scratch):
                path = scratch / path.relative_to(path.anchor)
                setattr(callback, name, str(path))
            if "{" not in str(path.parent):
                with suppress(OSError):  # the callback will say so itself
                    path.parent.mkdir(parents=True, exist_ok=True)
    # TensorBoard is not installed, and nobody would see its logs.
    return [each for each in callbacks if not isinstance(each, keras.callbacks.TensorBoard)]


class EvaluationWatch:
    def __init__(self, probe: Probe, loops: KerasLoopWatch) -> None:
        self._probe, self._journal, self._feeds = probe, probe.journal, probe.feeds
        self._loops, self._cutter = loops, Cutter(probe.feeds)
        wrap_method(keras.Model, "evaluate", self._evaluate)
        wrap_method(keras.Model, "predict", self._predict)
        wrap_method(keras.layers.Normalization, "adapt", self._fit_scaler)
        wrap_method(private.ImageDataGenerator, "fit", self._fit_scaler)

    def _evaluate(self, evaluate: Callable[..., Any], model: Any, *args: Any, **kwargs: Any) -> Any:
        # `fit` validates through `evaluate`, with an extra argument that `bind` turns away.
        if (arguments := bind(evaluate, model, args, kwargs)) is None:
            return evaluate(model, *args, **kwargs)
        compiled(self._probe, model)
        if self._is_a_loops_batch(model, arguments):
            return self._loops.batch_call(
                model, arguments, lambda: evaluate(model, **arguments), is_step=False
            )
        use = self._watch("evaluate", model, arguments)
        feed = use.feed if use else None
        if self._journal.was_cut and (_length(arguments["x"]) or IMAGES) >= IMAGES:
            self._cutter.shorten(arguments, "steps", feed)
        try:
            with self._loops.deaf():
                outcome = evaluate(model, **arguments)
        finally:
            self._feeds.settle(feed)
        if id(model) in self._loops.loops.trainings:
            with self._journal.watching("an evaluation"):
                self._loops.loops.evaluated(model, use, figures_in(model.get_metrics_result()))
        return outcome

    def _predict(self, predict: Callable[..., Any], model: Any, *args: Any, **kwargs: Any) -> Any:
        if (arguments := bind(predict, model, args, kwargs)) is None:
            return predict(model, *args, **kwargs)
        if self._is_a_loops_batch(model, arguments):
            return self._loops.batch_call(
                model, arguments, lambda: predict(model, **arguments), is_step=False
            )
        use = self._watch("predict", model, arguments)
        feed = use.feed if use else None
        try:
            with self._loops.deaf():
                if self._journal.was_cut:
                    return self._cutter.predict(predict, model, arguments, feed)
                return predict(model, **arguments)
        finally:
            self._feeds.settle(feed)
            self._loops.loops.evaluated(model, use, {})

    def _is_a_loops_batch(self, model: Any, arguments: Arguments) -> bool:
        size = _length(arguments["x"]) or math.inf
        return size <= LARGEST_BATCH and self._loops.loops.is_between_steps(model)

    def _watch(
        self, call: Literal["evaluate", "predict"], model: Any, arguments: Arguments
    ) -> Evaluation | None:
        seen, cell = self._journal.seen, self._journal.cell
        if not is_worth_recording(seen, cell, _length(arguments["x"])):
            return None
        feed, arguments["x"] = self._feeds.watch(arguments["x"], arguments.get("y"))
        if feed is None:
            return None
        position, fits = self._probe.models.position(model), len(seen.fits)
        use = Evaluation(cell=cell, call=call, model=position, feed=feed, fits_before=fits)
        seen.evaluations.append(use)
        return use

    def _fit_scaler(self, fit: Callable[..., Any], scaler: Any, *args: Any, **kwargs: Any) -> Any:
        statistics = self._journal.seen.statistics
        images = next(itertools.chain(args, kwargs.values()), None)
        # ImageDataGenerator.fit is often called where the generator has nothing to learn.
        learns = any(
            getattr(scaler, setting, True)
            for setting in ("featurewise_center", "featurewise_std_normalization")
        )
        if learns and len(statistics) < 20:
            feed, _ = self._feeds.watch(images, None)
            statistics += [] if feed is None else [feed]
        return fit(scaler, *args, **kwargs)


def _length(source: Any) -> int | None:
    return len(source) if getattr(source, "ndim", 0) else None
