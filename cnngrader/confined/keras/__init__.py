"""Keras' implementation of the framework interface, in `confined/framework.py`."""
