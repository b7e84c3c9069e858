"""The part of the probe that needs Keras. The template imports it, and with it the backend."""

from collections.abc import Callable
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import keras
import numpy as np

# First, so that the modules below find `tensorflow.keras` among the places to patch.
if find_spec("tensorflow"):
    for _module in ("", ".datasets.cifar10", ".preprocessing.image", ".utils", ".models"):
        import_module(f"tensorflow.keras{_module}")
    import_module("keras._tf_keras.keras")

from cnngrader.confined.probe import models, private, serving, warping
from cnngrader.confined.probe.augmenters import AugmenterWatch
from cnngrader.confined.probe.device import device_name
from cnngrader.confined.probe.evaluating import EvaluationWatch
from cnngrader.confined.probe.feeds import FeedWatch
from cnngrader.confined.probe.journal import Journal
from cnngrader.confined.probe.statements import StatementRunner
from cnngrader.confined.probe.training import TrainingWatch
from cnngrader.confined.probe.weights import WeightWatch


def watch_keras(
    journal: Journal, runner: StatementRunner, namespace: dict[str, Any]
) -> list[Callable[[], None]]:
    """Start watching. Returns the steps to take after the last cell."""
    keras.utils.set_random_seed(journal.plan.seed)
    journal.seen.device = device_name()
    serving.Server(journal)
    private.replace_warp(warping.warp)
    augmenters = AugmenterWatch(journal)
    # A notebook that sets a seed of its own trains exactly as it does anywhere else.
    seed_is_ours = private.seed_is_unchanged() if find_spec("tensorflow") else lambda: True
    private.reshuffle_every_epoch(np.random.default_rng(journal.plan.seed), when=seed_is_ours)
    if find_spec("tensorflow"):
        # A seeded `tf.random` in a pipeline's map would draw the same numbers in every epoch.
        private.keep_seed_out_of_graphs(when=lambda: seed_is_ours() and not augmenters.training)
        # The tuner's thread can sleep through the end of an epoch, which then takes twice as long.
        private.stop_autotuning_keras_pipelines()
    feeds = FeedWatch(journal, augmenters)
    model_watch = models.ModelWatch(journal, namespace, WeightWatch(journal))
    TrainingWatch(journal, model_watch, feeds, augmenters)
    EvaluationWatch(journal, model_watch, feeds)
    runner.half_built = model_watch.half_built
    runner.after_failure.append(model_watch.after_failure)
    runner.after_statement.append(model_watch.after_statement)
    runner.after_cell.append(model_watch.survey)
    return [feeds.finish]
