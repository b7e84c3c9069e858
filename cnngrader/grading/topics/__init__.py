"""Checks and findings, side by side by topic. Every module here is imported to register them."""
