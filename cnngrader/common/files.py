"""Writing and hashing files."""

import hashlib
import json
import secrets
from functools import cache
from pathlib import Path

from cnngrader.common.places import PACKAGE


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


def fingerprint(*facts: object) -> str:
    """A digest of anything that JSON can hold."""
    return hashlib.sha256(json.dumps(facts, sort_keys=True).encode()).hexdigest()[:24]


@cache
def code_digest() -> str:
    """Identifies this build: installs from different commits share a version number."""
    digests = map(file_digest, sorted(PACKAGE.rglob("*.py")))
    return hashlib.sha256("".join(digests).encode()).hexdigest()[:12]


def remove_drafts(folder: Path) -> None:
    """Removes the temporary files that a killed `write_atomically` left."""
    for draft in folder.glob(f".{'[0-9a-f]' * 16}.tmp"):
        draft.unlink()
