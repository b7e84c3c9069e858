"""Watches `fit`, and cuts it short in quick mode."""

import inspect
import math
from collections.abc import Callable
from typing import Any

import keras
import numpy as np

from cnngrader.evidence import MAX_FITS, Fit
from cnngrader.probe.augmenters import AugmenterWatch
from cnngrader.probe.feeds import FeedWatch, is_stream
from cnngrader.probe.journal import Journal
from cnngrader.probe.models import ModelWatch, Watched, describe_compilation
from cnngrader.probe.pacing import Pacer
from cnngrader.probe.patching import wrap_method
from cnngrader.probe.samples import to_array
from cnngrader.probe.statements import Consequence
from cnngrader.probe.weights import Print, fingerprints, kernels

QUICK_STEPS = 3
QUICK_FITS = 4  # of one statement; the rest of a loop of fits is skipped
TOO_SLOW = (
    "This training needs a GPU to finish within the time limit, so it was cut short and accuracy "
    "is not graded. Grade on a machine with a GPU, raise the time limit, or train elsewhere and "
    "use the submitted-model mode."
)
Arguments = dict[str, Any]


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


class TrainingWatch:
    def __init__(
        self, journal: Journal, models: ModelWatch, feeds: FeedWatch, augmenters: AugmenterWatch
    ) -> None:
        self._journal = journal
        self._models = models
        self._feeds = feeds
        self._augmenters = augmenters
        self._histories: dict[int, list[Any]] = {}  # of cut fits, by statement
        wrap_method(keras.Model, "fit", self._fit)

    def _fit(self, fit: Callable[..., Any], model: Any, *args: Any, **kwargs: Any) -> Any:
        journal = self._journal
        watched = self._models.of(model)
        if watched.record.compile_error is not None:
            raise Consequence("the model's `compile` failed", watched.record.compile_error)
        arguments = bind(fit, model, args, kwargs)
        if (
            arguments is None
            or not model.compiled
            or not isinstance(arguments["epochs"], int | np.integer)
        ):
            return fit(model, *args, **kwargs)
        quick = journal.was_cut = journal.was_cut or journal.plan.quick
        earlier = self._histories.setdefault(journal.statements, [])
        if len(earlier) >= QUICK_FITS:
            model.history = earlier[-1]
            return model.history

        record = self._begin(model, arguments)
        position, epochs = len(journal.seen.fits) - 1, arguments["epochs"]
        pacer = self._pacer(watched, record, arguments)
        if quick:
            self._cut(record, arguments)
        try:
            self._augmenters.training = True
            history = fit(model, **arguments)
        except BaseException as error:
            timed_out = type(error).__name__ == "TimeLimit"
            record.ending = "time-limit" if timed_out else "error"
            raise
        finally:
            self._augmenters.training = False
            with journal.watching("the end of a fit"):
                self._end(watched, record, position, pacer, arguments)
        if journal.was_cut:
            _pad(history, record, int(epochs))
            earlier.append(history)
        return history

    def _begin(self, model: Any, arguments: Arguments) -> Fit:
        x, y, validation = arguments["x"], arguments["y"], arguments["validation_data"]
        held_out, split = None, arguments["validation_split"]
        if validation is None and isinstance(split, float) and 0 < split < 1 and not is_stream(x):
            cut = math.floor(len(x) * (1 - split))  # as Keras does
            parts = [None if part is None else to_array(part) for part in (x, y)]
            x, y = (None if part is None else part[:cut] for part in parts)
            held_out, _ = self._feeds.watch(
                *(None if part is None else part[cut:] for part in parts)
            )
        elif is_stream(validation):
            held_out, arguments["validation_data"] = self._feeds.watch(validation, None)
        elif isinstance(validation, tuple | list) and validation:
            held_out, _ = self._feeds.watch(*(*validation, None)[:2])
        training, tapped = self._feeds.watch(x, y, training=True)
        if is_stream(x):
            arguments["x"] = tapped
        steps = arguments["steps_per_epoch"]
        record = Fit(
            cell=self._journal.cell,
            compilation=describe_compilation(model),
            training=training,
            validation=held_out,
            batch_size=None if is_stream(x) else _whole(arguments["batch_size"] or 32),
            epochs_asked=max(0, int(arguments["epochs"] - arguments["initial_epoch"])),
            steps_asked=_whole(steps),
        )
        self._journal.seen.fits[MAX_FITS - 1 :] = [record]
        return record

    def _pacer(self, watched: Watched, record: Fit, arguments: Arguments) -> Pacer:
        journal, weights = self._journal, self._models.weights
        given = arguments["callbacks"]
        callbacks = keras.tree.flatten(getattr(given, "callbacks", given) or [])
        # TensorBoard is not installed, and nobody would see its logs.
        callbacks = [c for c in callbacks if not isinstance(c, keras.callbacks.TensorBoard)]
        stops = [
            callback.start_from_epoch + callback.patience + 1
            for callback in callbacks
            if isinstance(callback, keras.callbacks.EarlyStopping)
        ]
        pacer = Pacer(journal, record, least_epochs=min([record.epochs_asked, *stops]))
        arguments["callbacks"] = [*callbacks, pacer]
        position = len(journal.seen.fits) - 1
        tap = self._feeds.taps.get(-1 if record.training is None else record.training)
        start: list[Print] = []

        def at_start() -> None:
            self._models.save(watched)
            start.extend(fingerprints(watched.model))
            self._note_start(watched, record, start)

        def witness() -> None:
            lineage = [*weights.fits_behind(start), position]
            changed = set(fingerprints(watched.model)) - set(start) - weights.outside
            for kernel in changed:
                weights.trained.setdefault(kernel, lineage)
            if weights.outside.intersection(start):
                weights.outside |= changed

        def at_epoch_end() -> None:
            witness()
            if tap:
                tap.close()

        pacer.at_start, pacer.at_epoch_end, weights.running = at_start, at_epoch_end, witness
        return pacer

    def _note_start(self, watched: Watched, record: Fit, start: list[Print]) -> None:
        weights, model = self._models.weights, watched.model
        record.continues = max(weights.fits_behind(start), default=None)
        base = [
            (kernel.trainable, mark[0], weights.pretrained[mark])
            for kernel, mark in zip(kernels(model), start, strict=True)
            if mark in weights.pretrained
        ]
        if base:
            record.pretrained = base[0][2]
            sizes = [size for _, size, _ in base]
            record.pretrained_trainable = float(
                np.average([free for free, _, _ in base], weights=sizes)
            )
        elif record.continues is None and not self._journal.was_cut:
            np.savez(
                self._journal.files.starting_weights(watched.record.serial), *model.get_weights()
            )

    def _cut(self, record: Fit, arguments: Arguments) -> None:
        record.ending = "quick"
        arguments["epochs"] = min(arguments["epochs"], arguments["initial_epoch"] + 1)
        arguments["validation_freq"] = 1
        for name, feed in (
            ("steps_per_epoch", record.training),
            ("validation_steps", record.validation),
        ):
            asked = arguments[name]
            # A value that Keras refuses, such as a float, is left for it to refuse.
            if asked is None or _whole(asked):
                available = self._batches(feed, record.batch_size or 32) or QUICK_STEPS
                arguments[name] = min(QUICK_STEPS, asked or QUICK_STEPS, available)

    def _batches(self, feed: int | None, batch_size: int) -> int | None:
        if feed is None:
            return None
        if tap := self._feeds.taps.get(feed):
            return tap.batches
        return math.ceil((self._journal.seen.feeds[feed].size or 0) / batch_size)

    def _end(
        self, watched: Watched, record: Fit, position: int, pacer: Pacer, arguments: Arguments
    ) -> None:
        journal, weights = self._journal, self._models.weights
        witness, weights.running = weights.running, None
        if witness and pacer.steps:
            witness()
        if record.ending == "finished" and len(record.epoch_steps) < record.epochs_asked:
            record.ending = "early-stopping"
        if record.ending == "too-slow":
            journal.was_cut = True
            journal.announce(notice=TOO_SLOW)
        self._feeds.settle(record.training)
        self._feeds.settle(record.validation)
        if record.training is not None:
            if tap := self._feeds.taps.get(record.training):
                record.batch_size = tap.reservoir.batch_size
            watched.input_shape = [
                side or 1 for side in journal.seen.feeds[record.training].image_shape
            ]
        steps = sum(record.epoch_steps)
        if journal.was_cut:
            per_epoch = record.steps_asked or self._batches(
                record.training, record.batch_size or 32
            )
            steps = (per_epoch or 1) * record.epochs_asked
        record.planned_images = steps * (record.batch_size or 1)
        self._models.save(watched)
        if pacer.steps and position not in watched.record.fits:
            watched.record.fits.append(position)  # even if no weight moved
            self._models.save(watched)
        journal.write()


def _whole(number: Any) -> int | None:
    return int(number) if isinstance(number, int | np.integer) and 0 < number < 10**12 else None


def _pad(history: Any, record: Fit, epochs: int) -> None:
    """Give a cut history its full length, since notebooks plot it against `range(epochs)`."""
    length = min(record.epochs_asked, 5_000)
    for curve in history.history.values():
        curve += curve[-1:] * (length - len(curve))
    history.epoch = list(range(epochs - length, epochs))
