"""Keras' implementation of `confined/framework.py`. Importing it loads the backend."""

from importlib import import_module
from importlib.util import find_spec

# First, so that the modules below find `tensorflow.keras` among the places to patch.
if find_spec("tensorflow"):
    for _module in ("datasets.cifar10", "preprocessing.image", "utils", "models", "layers"):
        import_module(f"tensorflow.keras.{_module}")
    import_module("tensorflow.keras.optimizers.legacy")
    import_module("keras._tf_keras.keras")

import keras
from rich.emoji import Emoji

from cnngrader.confined.exporting import clip
from cnngrader.confined.keras import private, serving, warping
from cnngrader.confined.keras.augmenters import AugmenterWatch
from cnngrader.confined.keras.fit import EvaluationWatch, FitWatch
from cnngrader.confined.keras.keras2 import Keras2
from cnngrader.confined.keras.loops import KerasLoopWatch
from cnngrader.confined.keras.models import KerasModelWatch, is_model, kernels, outline, weights
from cnngrader.confined.keras.repeating import make_repeatable
from cnngrader.confined.keras.saving import LoadedKerasModel as load
from cnngrader.confined.keras.saving import save
from cnngrader.confined.keras.taps import FlowTap, PyDatasetTap
from cnngrader.confined.notebook.statements import Verbs
from cnngrader.confined.notebook.training import Probe

if private.HAS_TENSORFLOW:
    from cnngrader.confined.keras.pipelines import PipelineTap
    from cnngrader.confined.keras.tfds import imitate_tfds

    private.complete_registries()
if keras.backend.backend() == "torch":
    from cnngrader.confined.keras import on_torch
Emoji.replace("")  # loads a table that `summary` would load in every kernel

__all__ = ["is_model", "kernels", "load", "outline", "save", "watch", "weights"]

VERBS = Verbs(
    build={"Sequential", "Model", "add", "compile"},
    train={"fit", "fit_generator", "train_on_batch", "apply_gradients", "gradient", "backward"},
    evaluate={"evaluate"},
    load_weights={"load_weights"},
    freeze={"trainable"},
    use_gpu={
        *("list_physical_devices", "list_logical_devices", "gpu_device_name", "is_gpu_available"),
        *("set_memory_growth", "set_visible_devices", "device"),
    },
)


def watch(probe: Probe) -> None:
    journal, runner = probe.journal, probe.runner
    journal.seen.device = _device_name()
    augmenters = AugmenterWatch(journal)
    on_cpu = journal.seen.device == "CPU"
    make_repeatable(journal.plan.seed, on_cpu=on_cpu, is_fitting=lambda: augmenters.training)
    serving.Server(journal)
    private.replace_warp(warping.warp)
    probe.feeds.kinds |= {keras.utils.PyDataset: PyDatasetTap, private.Flow: FlowTap}
    models = KerasModelWatch(probe)
    loops = KerasLoopWatch(probe, models, augmenters)
    if private.HAS_TENSORFLOW:
        probe.feeds.kinds[private.Dataset] = PipelineTap
        imitate_tfds(journal)
        augmenters.watch_pipelines()
        private.stop_autotuning_keras_pipelines()
    if keras.backend.backend() == "torch":
        on_torch.watch(probe, loops, augmenters)
    FitWatch(probe, models, augmenters, loops)
    EvaluationWatch(probe, loops)
    Keras2(journal)  # last, so that all of the above see only Keras 3's calls
    runner.verbs = VERBS
    runner.after_statement.append(augmenters.end_statement)


def _device_name() -> str:
    backend = keras.backend.backend()
    library = import_module(backend)
    if backend == "tensorflow":
        for gpu in library.config.list_physical_devices("GPU"):
            details = library.config.experimental.get_device_details(gpu)
            return clip(details.get("device_name", "GPU"))
    elif backend == "jax" and library.default_backend() != "cpu":
        return clip(library.devices()[0].device_kind)
    elif backend == "torch" and library.cuda.is_available():
        return clip(library.cuda.get_device_name())
    return "CPU"
