"""Measures what a run left behind, in fresh confined children that never see a sealed label."""
