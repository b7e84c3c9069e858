"""One module for each command of `cnngrader`: its arguments, and a thin call into the package."""
