"""The examiners: they measure what a run left behind, and import no framework."""
