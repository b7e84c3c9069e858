"""For `cnngrader doctor`: tries Keras in a child, just as a submission would meet it."""

import json
from pathlib import Path

import keras

from cnngrader.confined.probe.device import device_name


def try_keras(scratch: Path) -> None:
    backend = keras.backend.backend()
    facts = {
        "backend": f"Keras {keras.__version__} on {backend} {__import__(backend).__version__}",
        "device": device_name(),
    }
    try:  # a card can be listed, and still lack the libraries for a convolution
        keras.ops.convert_to_numpy(keras.layers.Conv2D(2, 3)(keras.ops.ones((1, 8, 8, 3))))
    except Exception as error:
        facts["failure"] = " ".join(f"{type(error).__name__}: {error}".split())[:300]
    (scratch / "facts.json").write_text(json.dumps(facts))
