"""Grading on GitHub Actions, Classroom 50 and Gradescope: what each needs, and what it reads."""
