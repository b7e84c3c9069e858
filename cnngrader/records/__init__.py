"""What crosses the trust boundary. Both sides import this, and the grader validates it all."""
