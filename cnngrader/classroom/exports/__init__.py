"""The files that `cnngrader export` writes. A new format is a function with `@export` here."""
