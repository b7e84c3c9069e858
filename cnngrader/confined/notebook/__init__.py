"""Watches a notebook from inside its kernel. It shares a process with the student's code."""
