"""The web app of `cnngrader serve`: pages rendered on the server, over the gradebook."""
