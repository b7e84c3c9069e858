"""The entry points: a module for each command, the pytest session and the in-notebook check.

A command imports what it needs only once it runs, so that its `--help` stays quick.
"""
