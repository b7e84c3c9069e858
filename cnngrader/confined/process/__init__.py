"""How a child process is started and confined, and the kernel that runs a notebook in it."""
