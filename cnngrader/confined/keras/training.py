"""Watches `fit`: what it is fed, where its weights start, and how it ends."""

import inspect
import math
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import keras
import numpy as np

from cnngrader.confined.keras.augmenters import AugmenterWatch
from cnngrader.confined.keras.compiling import describe_compilation, rate_spent_after
from cnngrader.confined.keras.cutting import Arguments, Cutter, pad, whole
from cnngrader.confined.keras.feeds import FeedWatch, is_stream
from cnngrader.confined.keras.models import ModelWatch, Watched
from cnngrader.confined.keras.pacing import Pacer
from cnngrader.confined.keras.patching import wrap_method
from cnngrader.confined.keras.samples import to_array
from cnngrader.confined.notebook.journal import Journal, KernelEnded
from cnngrader.confined.notebook.numbers import NumberWatch
from cnngrader.confined.notebook.statements import TimeLimit
from cnngrader.records.evidence import MAX_FITS, Fit
from cnngrader.records.slowness import let_it_run, too_slow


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
        self,
        journal: Journal,
        models: ModelWatch,
        feeds: FeedWatch,
        augmenters: AugmenterWatch,
        numbers: NumberWatch,
    ) -> None:
        self._journal = journal
        self._models = models
        self._feeds = feeds
        self._augmenters = augmenters
        self._numbers = numbers
        self._cutter = Cutter(feeds)
        self._fits = 0
        wrap_method(keras.Model, "fit", self._fit)

    def _fit(self, fit: Callable[..., Any], model: Any, *args: Any, **kwargs: Any) -> Any:
        journal, watched = self._journal, self._models.compiled(model)
        arguments = bind(fit, model, args, kwargs)
        if not arguments or not model.compiled or not whole(arguments["epochs"]):
            return fit(model, *args, **kwargs)
        epochs = arguments["initial_epoch"], arguments["epochs"]
        journal.was_cut |= journal.plan.quick
        if not journal.was_cut:
            history = self._train(fit, watched, arguments)
        else:
            history, ran = self._cutter.once_more(
                None, lambda: self._train(fit, watched, arguments)
            )
            if not ran and not watched.record.fits:  # a new model in a loop still counts as trained
                self._train(lambda *_, **__: None, watched, arguments, skipped=True)
            model.history = history
        if journal.was_cut:
            pad(history, *epochs)
        return history

    def _train(
        self,
        fit: Callable[..., Any],
        watched: Watched,
        arguments: Arguments,
        *,
        skipped: bool = False,
    ) -> Any:
        record = self._begin(watched.model, arguments)
        position = len(self._journal.seen.fits) - 1
        pacer = self._pacer(watched, record, arguments)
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
            return fit(watched.model, **arguments)
        except BaseException as error:
            record.ending = "time-limit" if isinstance(error, TimeLimit) else "error"
            raise
        finally:
            self._augmenters.training = False
            self._journal.move_to(fit=None)
            with self._journal.watching("the end of a fit"):
                record.moved = self._models.weights.end_fit(stepped=pacer.steps > 0)
                record.outside_numbers = self._numbers.first_read()
                self._end(watched.model, record)
                self._keep(watched, record, position if pacer.steps or skipped or halt else None)

    def _begin(self, model: Any, arguments: Arguments) -> Fit:
        x, y, validation = arguments["x"], arguments["y"], arguments["validation_data"]
        held_out, split = None, arguments["validation_split"]
        if validation is None and isinstance(split, float) and 0 < split < 1 and y is not None:
            images, labels = to_array(x), to_array(y)
            cut = math.floor(len(images) * (1 - split))  # as Keras does
            x, y = images[:cut], labels[:cut]
            held_out, _ = self._feeds.watch(images[cut:], labels[cut:])
        elif is_stream(validation):
            held_out, arguments["validation_data"] = self._feeds.watch(validation, None)
        elif isinstance(validation, tuple | list) and validation:
            held_out, _ = self._feeds.watch(*(*validation, None)[:2])
        training, tapped = self._feeds.watch(
            x, y, training=True, weights=arguments["sample_weight"]
        )
        if is_stream(x):
            arguments["x"] = tapped
        record = Fit(
            cell=self._journal.cell,
            compilation=describe_compilation(model),
            training=training,
            validation=held_out,
            batch_size=None if is_stream(x) else whole(arguments["batch_size"] or 32),
            epochs_asked=max(0, int(arguments["epochs"] - arguments["initial_epoch"])),
            steps_asked=whole(arguments["steps_per_epoch"]),
        )
        self._journal.seen.fits[MAX_FITS - 1 :] = [record]
        return record

    def _pacer(self, watched: Watched, record: Fit, arguments: Arguments) -> Pacer:
        journal, weights = self._journal, self._models.weights
        given = arguments["callbacks"]
        callbacks = keras.tree.flatten(getattr(given, "callbacks", given) or [])
        # TensorBoard is not installed, and nobody would see its logs.
        callbacks = [c for c in callbacks if not isinstance(c, keras.callbacks.TensorBoard)]
        for callback in callbacks:
            with suppress(OSError):  # the callback will say so itself
                _keep_files_inside(callback, journal.scratch)
        stops = [
            callback.start_from_epoch + callback.patience + 1
            for callback in callbacks
            if isinstance(callback, keras.callbacks.EarlyStopping)
        ]

        def at_start() -> None:
            self._models.save(watched)
            weights.begin_fit(watched.model, record, len(journal.seen.fits) - 1)
            from_scratch = record.continues is None and not record.pretrained
            if from_scratch and watched.model.built and not journal.was_cut:
                start = journal.files.starting_weights(watched.record.serial)
                np.savez(start, *watched.model.get_weights())

        def at_epoch_end() -> None:
            weights.witness()
            self._feeds.close(record.training)
            self._feeds.close(record.validation)

        pacer = Pacer(journal, record, min([record.epochs_asked, *stops]), at_start, at_epoch_end)
        arguments["callbacks"] = [*callbacks, pacer]
        return pacer

    def _end(self, model: Any, record: Fit) -> None:
        if record.ending == "finished" and len(record.epoch_steps) < record.epochs_asked:
            record.ending = "early-stopping"
        if record.ending == "too-slow":
            self._journal.was_cut = True
            timed = record.estimate
            self._journal.announce(notice=f"{too_slow(timed)} {let_it_run(timed)}")
        self._feeds.settle(record.training)
        self._feeds.settle(record.validation)
        record.batch_size = record.batch_size or self._feeds.batch_size(record.training)
        steps, size = sum(record.epoch_steps), record.batch_size or 1
        if record.was_cut:
            per_epoch = record.steps_asked or self._feeds.batches(record.training, size) or 1
            steps = per_epoch * record.epochs_asked
        record.planned_images = min(steps * size, 10**15)
        if record.continues is None and 0 < steps < 2**31:  # the schedule began with this fit
            record.rate_spent_after = rate_spent_after(model, steps)

    def _keep(self, watched: Watched, record: Fit, position: int | None) -> None:
        if record.training is not None:
            shape = self._journal.seen.feeds[record.training].image_shape
            watched.input_shape = [side or 1 for side in shape]
        self._models.save(watched)
        if position is not None and position not in watched.record.fits:
            watched.record.fits.append(position)  # even if no weight moved
            self._models.save(watched)
        self._journal.write()


def _keep_files_inside(callback: Any, scratch: Path) -> None:
    """A checkpoint or log bound for the student's own disk must not end their training."""
    for name in ("filepath", "filename"):
        if isinstance(given := getattr(callback, name, None), str | Path):
            path = Path(given)
            if path.is_absolute() and not path.is_relative_to(scratch):
                path = scratch / path.relative_to(path.anchor)
                setattr(callback, name, str(path))
            if "{" not in str(path.parent):
                path.parent.mkdir(parents=True, exist_ok=True)
