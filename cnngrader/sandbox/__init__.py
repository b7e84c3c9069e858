"""The grader's side of a child: starts it, holds it to its limits, and reads what it leaves."""
