"""The part of the probe that needs Keras. The template imports it, and with it the backend."""

from collections.abc import Callable
from importlib import import_module
from importlib.util import find_spec
from typing import Any

# First, so that the modules below find `tensorflow.keras` among the places to patch.
if find_spec("tensorflow"):
    for _module in ("datasets.cifar10", "preprocessing.image", "utils", "models", "layers"):
        import_module(f"tensorflow.keras.{_module}")
    import_module("tensorflow.keras.optimizers.legacy")
    import_module("keras._tf_keras.keras")

from cnngrader.confined.keras import models, private, serving, warping
from cnngrader.confined.keras.augmenters import AugmenterWatch
from cnngrader.confined.keras.device import device_name
from cnngrader.confined.keras.evaluating import EvaluationWatch
from cnngrader.confined.keras.feeds import FeedWatch
from cnngrader.confined.keras.keras2 import Keras2
from cnngrader.confined.keras.repeating import make_repeatable
from cnngrader.confined.keras.tfds import imitate_tfds
from cnngrader.confined.keras.training import TrainingWatch
from cnngrader.confined.keras.weights import WeightWatch
from cnngrader.confined.notebook.journal import Journal
from cnngrader.confined.notebook.numbers import NumberWatch
from cnngrader.confined.notebook.statements import StatementRunner, Verbs

VERBS = Verbs(
    build={"Sequential", "Model", "add", "compile"},
    train={"fit", "fit_generator", "train_on_batch", "apply_gradients", "gradient"},
    evaluate={"evaluate"},
    load_weights={"load_weights"},
    use_gpu={
        *("list_physical_devices", "list_logical_devices", "gpu_device_name", "is_gpu_available"),
        *("set_memory_growth", "set_visible_devices", "device"),
    },
)


def watch_keras(
    journal: Journal, runner: StatementRunner, namespace: dict[str, Any]
) -> list[Callable[[], None]]:
    """Start watching. Returns the steps to take after the last cell."""
    journal.seen.device = device_name()
    augmenters = AugmenterWatch(journal)
    on_cpu = journal.seen.device == "CPU"
    make_repeatable(journal.plan.seed, on_cpu=on_cpu, is_fitting=lambda: augmenters.training)
    serving.Server(journal)
    private.replace_warp(warping.warp)
    if find_spec("tensorflow"):
        imitate_tfds(journal)
        augmenters.watch_pipelines()
        # The tuner's thread can sleep through the end of an epoch, which then takes twice as long.
        private.stop_autotuning_keras_pipelines()
    feeds, numbers = FeedWatch(journal, augmenters), NumberWatch(journal)
    model_watch = models.ModelWatch(journal, namespace, WeightWatch(journal))
    TrainingWatch(journal, model_watch, feeds, augmenters, numbers)
    EvaluationWatch(journal, model_watch, feeds)
    Keras2(journal)  # last, so that all of the above see only Keras 3's calls
    runner.verbs = VERBS
    runner.half_built = model_watch.half_built
    runner.before_statement.append(numbers.count_literals)
    runner.after_failure.append(model_watch.after_failure)
    runner.after_statement += [model_watch.after_statement, numbers.look_at_files]
    runner.after_cell.append(model_watch.survey)
    return [feeds.finish]
