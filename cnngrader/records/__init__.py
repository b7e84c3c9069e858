"""What the stages pass on: rubric, evidence and result, and the messages between processes."""
