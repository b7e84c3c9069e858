"""Whole files: written at once, or named by their content."""

import hashlib
import secrets
from pathlib import Path


def write_atomically(path: Path, content: str | bytes) -> None:
    """A reader sees the old file or the new one, never a part. Text is written as UTF-8."""
    path.parent.mkdir(parents=True, exist_ok=True)
    # Not tempfile, whose files only their owner may read.
    draft = path.with_name(f".{secrets.token_hex(8)}.tmp")
    try:
        draft.write_bytes(content.encode(errors="replace") if isinstance(content, str) else content)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
