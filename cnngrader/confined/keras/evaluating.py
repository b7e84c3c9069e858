"""Watches `evaluate`, `predict` and the fitting of scalers. Quick mode bounds the first two."""

import itertools
from collections.abc import Callable
from typing import Any, Literal

import keras

from cnngrader.confined.keras import private
from cnngrader.confined.keras.cutting import IMAGES, Arguments, Cutter
from cnngrader.confined.keras.feeds import FeedWatch
from cnngrader.confined.keras.models import ModelWatch
from cnngrader.confined.keras.patching import wrap_method
from cnngrader.confined.keras.training import bind
from cnngrader.confined.notebook.journal import Journal
from cnngrader.records.evidence import MAX_FITS, Evaluation

FEWEST_IMAGES = 16  # fewer are a demonstration, not a measurement


class EvaluationWatch:
    def __init__(self, journal: Journal, models: ModelWatch, feeds: FeedWatch) -> None:
        self._journal = journal
        self._models = models
        self._feeds = feeds
        self._cutter = Cutter(feeds)
        wrap_method(keras.Model, "evaluate", self._evaluate)
        wrap_method(keras.Model, "predict", self._predict)
        wrap_method(keras.layers.Normalization, "adapt", self._fit_scaler)
        wrap_method(private.ImageDataGenerator, "fit", self._fit_scaler)

    def _evaluate(self, evaluate: Callable[..., Any], model: Any, *args: Any, **kwargs: Any) -> Any:
        # `fit` validates through `evaluate`, with an extra argument that `bind` turns away.
        if (arguments := bind(evaluate, model, args, kwargs)) is None:
            return evaluate(model, *args, **kwargs)
        self._models.compiled(model)
        feed = self._watch("evaluate", model, arguments)
        if self._journal.was_cut and (_length(arguments["x"]) or IMAGES) >= IMAGES:
            self._cutter.shorten(arguments, "steps", feed)
        try:
            return evaluate(model, **arguments)
        finally:
            self._feeds.settle(feed)

    def _predict(self, predict: Callable[..., Any], model: Any, *args: Any, **kwargs: Any) -> Any:
        if (arguments := bind(predict, model, args, kwargs)) is None:
            return predict(model, *args, **kwargs)
        feed = self._watch("predict", model, arguments)
        try:
            if self._journal.was_cut:
                return self._cutter.predict(predict, model, arguments, feed)
            return predict(model, **arguments)
        finally:
            self._feeds.settle(feed)

    def _watch(
        self, call: Literal["evaluate", "predict"], model: Any, arguments: Arguments
    ) -> int | None:
        seen, size = self._journal.seen, _length(arguments["x"])
        if len(seen.evaluations) == MAX_FITS or (size is not None and size < FEWEST_IMAGES):
            return None
        # A loop over batches would fill the record with feeds that say nothing new.
        if (
            sum(use.cell == self._journal.cell for use in seen.evaluations) >= 8
            and (size or 0) < 500
        ):
            return None
        feed, arguments["x"] = self._feeds.watch(arguments["x"], arguments.get("y"))
        if feed is not None:
            position = self._models.position(model)
            seen.evaluations.append(
                Evaluation(
                    cell=self._journal.cell,
                    call=call,
                    model=position,
                    feed=feed,
                    fits_before=len(seen.fits),
                )
            )
        return feed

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
