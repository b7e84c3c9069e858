"""The grader's side of running and examining. All that a child wrote is validated here."""
