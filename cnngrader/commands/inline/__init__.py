"""`cnngrader.check`: the same checks, on what a running notebook holds in memory."""
