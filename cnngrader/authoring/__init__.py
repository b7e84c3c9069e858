"""Loads and validates assignments, and makes their starters and handouts."""
