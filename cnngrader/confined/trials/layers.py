"""What trials need of Keras and PyTorch, each of which is used only if it is already loaded."""

import sys
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

import numpy as np

from cnngrader.confined.notebook.randomness import random_state_kept, seed_everything
from cnngrader.confined.trials.forbidden import unheard
from cnngrader.confined.trials.plain import as_array


def framework_of(thing: Any) -> str | None:
    """That of a layer or a model. On its backend, a Keras layer is a PyTorch module too."""
    if (keras := sys.modules.get("keras")) and isinstance(thing, keras.Layer):
        return "keras"
    if (torch := sys.modules.get("torch")) and isinstance(thing, torch.nn.Module):
        return "torch"
    return None


def forward(layer: Any, x: Any, rng: np.random.Generator, *, training: bool = False) -> Any:
    """Give a Keras layer or PyTorch module weights from `rng`, and return its output for `x`.

    `x` is an array, or a tuple of them for a layer that takes several. Weights of one shape get the
    same values, so that neither their names nor the order in which they were made matters.
    """
    if not (framework := framework_of(layer)):
        raise TypeError(f"a {type(layer).__name__} is no Keras layer or PyTorch module")
    run = _run_keras if framework == "keras" else _run_torch
    seed, inputs = int(rng.integers(2**62)), x if isinstance(x, tuple) else (x,)
    # The first pass may make the weights, and must not move the statistics of those it has.
    run(layer, inputs, training=False)
    with unheard():
        if framework == "keras":
            for weight in layer.weights:
                if (values := _drawn(weight, weight.trainable, seed)) is not None:
                    weight.assign(values)
        else:
            torch = sys.modules["torch"]
            for weight in (*layer.parameters(), *layer.buffers()):
                if (values := _drawn(weight, weight.requires_grad, seed)) is not None:
                    weight.data.copy_(torch.as_tensor(values))
    return run(layer, inputs, training=training)


def _run_keras(layer: Any, inputs: tuple[Any, ...], *, training: bool) -> Any:
    keras = sys.modules["keras"]
    with unheard():
        tensors = [keras.ops.convert_to_tensor(_narrowed(x, keras.config.floatx())) for x in inputs]
    return layer(tensors if len(tensors) > 1 else tensors[0], training=training)


def _run_torch(layer: Any, inputs: tuple[Any, ...], *, training: bool) -> Any:
    torch = sys.modules["torch"]
    with unheard():
        kind = str(torch.get_default_dtype()).removeprefix("torch.")
        device = next((each.device for each in layer.parameters()), None)
        # Copies, as a module may work in place.
        tensors = [torch.as_tensor(_narrowed(x, kind), device=device).clone() for x in inputs]
        layer.train(training)
    return layer(*tensors)


def _narrowed(x: Any, kind: str) -> Any:
    return x.astype(kind) if isinstance(x, np.ndarray) and x.dtype.kind == "f" else x


def _drawn(weight: Any, trainable: bool, seed: int) -> np.ndarray | None:
    """None for what is not learned, such as a counter or a fixed filter."""
    now = as_array(weight)
    if now is None or now.dtype.kind != "f":
        return None
    shape = now.squeeze().shape
    is_vector = len(shape) <= 1
    if not trainable and not (is_vector and (not now.any() or (now == 1).all())):
        return None
    is_scale = is_vector and bool((now == 1).all())  # a variance must stay above zero
    rng = np.random.default_rng([seed, zlib.crc32(repr((shape, trainable, is_scale)).encode())])
    if is_scale:
        return rng.uniform(0.5, 1.5, now.shape).astype(now.dtype)
    spread = 0.3 if is_vector else (max(shape) / now.size) ** 0.5
    return rng.normal(0, spread, now.shape).astype(now.dtype)


def precisions() -> dict[str, str]:
    """What a notebook may have set for all of its later code."""
    found = {}
    if keras := sys.modules.get("keras"):
        found["keras"] = keras.config.floatx()
    if torch := sys.modules.get("torch"):
        found["torch"] = str(torch.get_default_dtype()).removeprefix("torch.")
    return found


def adopt(precision: dict[str, str]) -> None:
    if (keras := sys.modules.get("keras")) and "keras" in precision:
        keras.config.set_floatx(precision["keras"])
    if (torch := sys.modules.get("torch")) and "torch" in precision:
        torch.set_default_dtype(getattr(torch, precision["torch"]))


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Keras takes its seeds from Python's generator. All are left as they were."""
    torch = sys.modules.get("torch")
    with random_state_kept(), torch.random.fork_rng([]) if torch else nullcontext():
        seed_everything(seed)
        if torch:
            torch.default_generator.manual_seed(seed)
        yield
