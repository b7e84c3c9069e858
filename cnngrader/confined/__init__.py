"""The only code that runs beside a student's. The grader's own process never imports it."""
