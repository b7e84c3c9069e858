"""Runs untrusted code in confined children, forked from a warm template."""
