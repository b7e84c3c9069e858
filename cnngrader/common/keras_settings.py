"""How Keras is set up here, read without importing it."""

import os
from pathlib import Path


def backend_name() -> str:
    return os.environ.get("KERAS_BACKEND") or "tensorflow"


def keras_cache() -> Path:
    """Where Keras keeps what the user has downloaded with it."""
    return Path(os.environ.get("KERAS_HOME") or "~/.keras").expanduser()
