"""Everything that knows PyTorch. `framework.py` is the way in."""
