"""The probe: it runs a notebook and keeps its record, in one process with the student's code."""
