"""Diagnoses turn evidence into advice. A false accusation is worse than a missed one."""
