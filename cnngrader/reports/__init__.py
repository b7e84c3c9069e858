"""Everything that people read, rendered from one `Result`."""
