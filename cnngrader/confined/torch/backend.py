"""Imported before Keras, this has it run on PyTorch."""

import os

os.environ["KERAS_BACKEND"] = "torch"
