"""Pencil-and-paper questions. They follow Keras' conventions, such as channels last."""
