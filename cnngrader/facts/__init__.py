"""The evidence as checks and diagnoses read it."""
