"""What a file's name says about it, and the ids made from names."""

import hashlib
import re
import unicodedata
from pathlib import Path

SAVED_AS = {"keras": (".keras",), "torch": (".pt", ".pth", ".ckpt")}  # a model, by framework
SAVED_MODELS = tuple(suffix for suffixes in SAVED_AS.values() for suffix in suffixes)
_NOTEBOOK = re.compile(r"\.ipynb(\.json|\.txt)?\Z", re.IGNORECASE)
_EXTENSION = re.compile(r"(\.ipynb|\.tar)?\.[a-z][a-z0-9]{0,7}\Z", re.IGNORECASE)
# An id names a folder, so it cannot be a Windows device or look like one of our output files.
_RESERVED = re.compile(
    r"(con|prn|aux|nul|com\d|lpt\d)|.*\.(csv|html|json|md|toml|zip|xlsx|lock|log|tmp)",
    re.IGNORECASE,
)
_MAX_ID_BYTES = 120


def is_notebook(name: str) -> bool:
    return bool(_NOTEBOOK.search(name))


def is_module(name: str) -> bool:
    return name.lower().endswith(".py")


def is_code(name: str) -> bool:
    return is_notebook(name) or is_module(name)


def is_zip(name: str) -> bool:
    return name.lower().endswith(".zip")


def stem(name: str) -> str:
    """A file's name without its folders and extension."""
    return _EXTENSION.sub("", name.rpartition("/")[2])


def composed(name: str) -> str:
    """macOS stores an accent apart from its letter. Everyone else joins them."""
    return unicodedata.normalize("NFC", name)


def legible(name: str) -> str:
    """Without control characters, or bytes that the file system could not decode."""
    return "".join(c if c.isprintable() else "?" for c in name)


def safe_id(name: str) -> str:
    """`name`, changed as little as it takes to be one folder's name on any system."""
    name = re.sub(r'[/\\:*?"<>|]', "_", legible(composed(name)))
    name = name.encode()[:_MAX_ID_BYTES].decode(errors="ignore").strip(". ")
    if _RESERVED.fullmatch(name) or _RESERVED.fullmatch(name.partition(".")[0]):
        return name.replace(".", "_") + "_"
    return name or "submission"


def submission_id(path: Path) -> str:
    """A file's stem or a folder's name, safe as the name of one folder."""
    name = path.resolve().name if path.name in ("", "..") else path.name
    return safe_id(name if path.is_dir() else stem(name))


def digest(text: str, length: int = 6) -> str:
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()[:length]
