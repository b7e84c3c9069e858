"""Runs trials on the objects that a notebook left. It imports no framework of its own accord."""
