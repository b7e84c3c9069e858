"""Assignment and evidence in, result out. Nothing here runs what a student wrote.

Start at `score.py`. The checks and findings are in `topics/`, and `registry.py` declares them.
"""
