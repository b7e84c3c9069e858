"""For instructors: starts an assignment, and proves that it can be solved."""
