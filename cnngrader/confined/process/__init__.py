"""The life of a child: its template, its confinement and its kernel."""
