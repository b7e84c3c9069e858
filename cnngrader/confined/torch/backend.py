"""Imported before Keras, this has it run on PyTorch."""

import os

import torch._dynamo  # noqa: F401  (its compiler crashes if it is loaded after TensorFlow)

os.environ["KERAS_BACKEND"] = "torch"
