"""Runs Keras 2's common idioms with their old meaning. `grading/frameworks.py` has their advice."""

import inspect
import math
import os
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from types import ModuleType, SimpleNamespace
from typing import Any

import keras

from cnngrader.confined.keras import private
from cnngrader.confined.keras.models import LOAD_MODEL
from cnngrader.confined.notebook.failures import is_students
from cnngrader.confined.notebook.journal import Journal
from cnngrader.confined.patching import wrap_method

ROOTS = ("keras", "tensorflow.keras", "keras._tf_keras.keras")  # the last is `tf.keras`
# Each of Keras 3's modules, and the old ones inside it whose names it now holds.
FLATTENED = {
    "layers": "convolutional core pooling normalization normalization.batch_normalization merge "
    "advanced_activations noise preprocessing experimental experimental.preprocessing",
    "utils": "np_utils vis_utils data_utils image_utils generic_utils layer_utils",
    "optimizers": "legacy experimental adam_v2 rmsprop_v2 gradient_descent_v2",
}
ONLY_IN_TENSORFLOW = ("preprocessing.image", "backend")  # in full, that is
OLD_ARGUMENTS = {
    "fit": "x steps_per_epoch epochs verbose callbacks validation_data validation_steps",
    "evaluate": "x steps callbacks",
    "predict": "x steps callbacks",
}
WORKER_OPTIONS = ("workers", "use_multiprocessing", "max_queue_size")
MODEL, WEIGHTS = ".keras", ".weights.h5"


class Keras2:
    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._restore_modules()
        wrap_method(keras.Optimizer, "__init__", self._optimizer)
        wrap_method(keras.Optimizer, "build", self._epsilon)
        wrap_method(keras.Model, "compile", self._compile)
        for name in OLD_ARGUMENTS:
            wrap_method(keras.Model, name, self._run)
            self._add(keras.Model, f"{name}_generator", partial(self._generator_method, name))
        self._add(keras.Model, "predict_proba", self._predict_proba)
        self._add(keras.Model, "predict_classes", self._predict_classes)
        self._add(keras.Optimizer, "lr", self._rate)
        self._add(keras.Metric, "reset_states", self._reset_states)
        self._add(private.Flow, "next", self._next)
        for end in ("input", "output"):
            self._add(keras.Layer, f"{end}_shape", partial(self._shape, end))
        wrap_method(keras.Model, "save", self._save)
        wrap_method(keras.Model, "save_weights", self._save_weights)
        wrap_method(keras.callbacks.ModelCheckpoint, "__init__", self._checkpoint)
        wrap_method(keras.Model, "load_weights", _load_weights)
        LOAD_MODEL.wrap(lambda load, filepath, *a, **k: load(_as_saved(filepath), *a, **k))

    def _is_asked_by_student(self) -> bool:
        """Keras, pickle and others look for attributes too, and must go on finding none."""
        frame = sys._getframe(1)
        while frame.f_back and (
            frame.f_code.co_filename == __file__ or "importlib" in frame.f_code.co_filename
        ):
            frame = frame.f_back
        return is_students(frame, str(self._journal.scratch))

    def _add(self, owner: type, name: str, get: Callable[[Any], Any]) -> None:
        def __get__(_: object, instance: Any, __: type) -> Any:
            if instance is None or not self._is_asked_by_student():
                raise AttributeError(name)
            return get(instance)

        # Unlike a property, this gives way to an attribute of the student's own.
        setattr(owner, name, type("OldAttribute", (), {"__get__": __get__})())

    def _restore_modules(self) -> None:
        full = "tensorflow.keras" if "tensorflow.keras" in sys.modules else None
        for root in ROOTS:
            for new, olds in FLATTENED.items():
                for old in olds.split() if f"{root}.{new}" in sys.modules else ():
                    parent, _, name = f"{root}.{new}.{old}".rpartition(".")
                    module = sys.modules[f"{parent}.{name}"] = ModuleType(f"{parent}.{name}")
                    module.__path__ = []
                    self._forward(module, f"keras.{new}", getattr(keras, new))
                    setattr(sys.modules[parent], name, module)
            for name in ("optimizers", "constraints"):  # which had names in lower case
                if current := sys.modules.get(f"{root}.{name}"):
                    self._forward(current, f"keras.{name}", getattr(keras, name))
        for name in ONLY_IN_TENSORFLOW if full else ():
            complete = sys.modules[f"keras._tf_keras.keras.{name}"]
            self._forward(sys.modules[f"keras.{name}"], f"{full}.{name}", complete)
        image = SimpleNamespace(**vars(keras.utils), ImageDataGenerator=private.ImageDataGenerator)
        for name in ("keras_preprocessing", "keras_preprocessing.image"):
            module = sys.modules[name] = ModuleType(name)
            module.__path__ = []
            self._forward(module, "tensorflow.keras.preprocessing.image", image)
        vars(sys.modules["keras_preprocessing"])["image"] = module

    def _forward(self, module: ModuleType, new_name: str, new: Any) -> None:
        """What `module` lacks is looked for in `new`, where `adam` is now `Adam`."""
        public = [name for name in vars(new) if not name.startswith("_")]
        names = {name.lower(): name for name in public} | {name: name for name in public}

        def find(name: str) -> Any:
            if name == "__all__":
                return [*{*public, *(own for own in vars(module) if not own.startswith("_"))}]
            if name not in names or not self._is_asked_by_student():
                raise AttributeError(f"module {module.__name__!r} has no attribute {name!r}")
            self._journal.old_idiom("moved", new_name, names[name])
            return getattr(new, names[name])

        vars(module)["__getattr__"] = find

    def _optimizer(self, make: Callable[..., None], made: Any, *args: Any, **options: Any) -> None:
        if "lr" in options:
            options["learning_rate"] = options.pop("lr")
            self._journal.old_idiom("lr", _shown(options["learning_rate"]))
        decay = options.pop("decay", 0)
        make(made, *args, **options)
        if decay:
            self._journal.old_idiom("decay", _shown(options.get("learning_rate")), _shown(decay))
            private.scale_learning_rate(
                made, lambda: 1 / (1 + decay * keras.ops.cast(made.iterations, "float32"))
            )

    def _epsilon(self, build: Callable[..., None], optimizer: Any, *a: Any, **k: Any) -> None:
        if getattr(optimizer, "epsilon", 0) is None:
            optimizer.epsilon = keras.config.epsilon()
            self._journal.old_idiom("epsilon", optimizer.epsilon)
        build(optimizer, *a, **k)

    def _rate(self, optimizer: Any) -> Any:
        self._journal.old_idiom("optimizer-rate")
        return optimizer.learning_rate

    def _compile(self, compile: Callable[..., Any], model: Any, *args: Any, **options: Any) -> Any:
        for name in ("metrics", "weighted_metrics"):
            if isinstance(one := options.get(name), str) or callable(one):
                options[name] = [one]
                self._journal.old_idiom("metrics", name, repr(one) if type(one) is str else "...")
        return compile(model, *args, **options)

    def _run(self, run: Callable[..., Any], model: Any, *args: Any, **options: Any) -> Any:
        for name in [name for name in WORKER_OPTIONS if name in options]:
            self._journal.old_idiom("workers", name)
            del options[name]
        for name in ("steps_per_epoch", "validation_steps", "steps"):
            if isinstance(steps := options.get(name), float) and math.isfinite(steps):
                options[name] = math.ceil(steps)
                self._journal.old_idiom("steps", name, options[name])
        return run(model, *args, **options)

    def _generator_method(self, name: str, model: Any) -> Callable[..., Any]:
        def run(*args: Any, **options: Any) -> Any:
            options |= dict(zip(OLD_ARGUMENTS[name].split(), args, strict=False))
            if "generator" in options:
                options["x"] = options.pop("generator")
            self._journal.old_idiom(f"{name}_generator", options.get("epochs", 1))
            return getattr(model, name)(**options)

        return run

    def _predict_proba(self, model: Any) -> Any:
        self._journal.old_idiom("predict_proba")
        return model.predict

    def _predict_classes(self, model: Any) -> Callable[..., Any]:
        def predict(*args: Any, **options: Any) -> Any:
            self._journal.old_idiom("predict_classes")
            scores = model.predict(*args, **options)
            return scores.argmax(-1) if scores.shape[-1] > 1 else (scores > 0.5).astype("int32")

        return predict

    def _reset_states(self, metric: Any) -> Any:
        self._journal.old_idiom("reset_states")
        return metric.reset_state

    def _next(self, flow: Any) -> Any:
        self._journal.old_idiom("next")
        return flow.__next__

    def _shape(self, end: str, layer: Any) -> Any:
        self._journal.old_idiom("shape", end)
        return keras.tree.map_structure(lambda tensor: tensor.shape, getattr(layer, end))

    def _save(self, save: Callable[..., Any], model: Any, filepath: Any, *a: Any, **k: Any) -> Any:
        k.pop("save_format", None)
        if k.get("zipped") is not False:  # which is Keras 3's way to save a folder
            filepath = self._ending(filepath, "save", MODEL, ".h5", ".hdf5")
        return save(model, filepath, *a, **k)

    def _save_weights(
        self, save: Callable[..., Any], model: Any, filepath: Any, *a: Any, **k: Any
    ) -> Any:
        k.pop("save_format", None)
        return save(model, self._ending(filepath, "save_weights", WEIGHTS, ".json"), *a, **k)

    def _checkpoint(self, make: Callable[..., None], *args: Any, **options: Any) -> None:
        if options.pop("period", None):
            self._journal.old_idiom("period")
        call = inspect.signature(make).bind(*args, **options)
        endings = [WEIGHTS] if call.arguments.get("save_weights_only") else [MODEL, ".h5"]
        path = call.arguments["filepath"]
        call.arguments["filepath"] = self._ending(path, "checkpoint", *endings)
        make(*call.args, **call.kwargs)

    def _ending(self, path: Any, idiom: str, *endings: str) -> Any:
        """Keras 3 insists on a file's ending, so one is added. Loading looks for it too."""
        if not isinstance(path, str | Path) or str(path).endswith(endings):
            return path
        self._journal.old_idiom(idiom, Path(path).stem + endings[0])
        path = Path(f"{Path(path)}{endings[0]}")
        if "{" not in str(path.parent):
            path.parent.mkdir(parents=True, exist_ok=True)
        return str(path)


def _load_weights(load: Callable[..., Any], model: Any, filepath: Any, *a: Any, **k: Any) -> Any:
    return load(model, _as_saved(filepath), *a, **k)


def _as_saved(path: Any) -> Any:
    if not isinstance(path, str | Path):
        return path
    renamed = (f"{Path(path)}{ending}" for ending in (MODEL, WEIGHTS))
    return next(filter(os.path.isfile, renamed), path)


def _shown(value: Any) -> str:
    return f"{value:g}" if isinstance(value, int | float) else "..."
