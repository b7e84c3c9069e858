"""Everything that knows Keras or TensorFlow. `framework.py` is the way in."""
