"""Checks turn evidence into verdicts. They never run student code."""
