"""The pictures that a student has pasted into a notebook's prose."""

import base64
import hashlib
import json
import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple
from urllib.parse import unquote

from cnngrader.records.result import PICTURE
from cnngrader.submissions.reader import Submission

_DATA_ADDRESS = re.compile(r"data:image/[\w+]+;base64,([\w+/=]+)")


class Pasted(NamedTuple):
    prose: dict[int, str]  # by index, the cells that have pictures, with their addresses
    pictures: dict[str, bytes]  # by digest


def pasted_in(submission: Submission) -> Pasted:
    """Colab pastes a picture into the prose itself, and Jupyter attaches it to the cell."""
    pictures: dict[str, bytes] = {}

    def address(encoded: str) -> str:
        content = b""
        with suppress(ValueError):
            content = base64.b64decode(encoded)
        pictures[id := hashlib.sha256(content).hexdigest()[:16]] = content
        return PICTURE + id

    if not re.search(rb'data:image|"attachments"', submission.original):
        return Pasted({}, {})
    found = {}
    # The reader lets a notebook have any shape in the parts that it does not need.
    with suppress(AttributeError, KeyError, TypeError, ValueError):
        stored = json.loads(submission.original, strict=False)["cells"]
        cells = [cell for cell in stored if cell["cell_type"] != "raw"]
        for at, (cell, read) in enumerate(zip(cells, submission.cells, strict=True)):
            if read.kind == "markdown":
                plain = "".join(cell["source"])
                source = _DATA_ADDRESS.sub(lambda match: address(match[1]), plain)
                source = _with_attachments(source, cell.get("attachments") or {}, address)
                if source != plain:
                    found[at] = source
    return Pasted(found, pictures)


def _with_attachments(
    source: str, attachments: dict[str, Any], address: Callable[[str], str]
) -> str:
    def attached(match: re.Match[str]) -> str:
        formats = attachments.get(match[1]) or attachments.get(unquote(match[1]))
        return address("".join(next(iter(formats.values())))) if formats else match[0]

    return re.sub(r"""attachment:([^\n)"'>]{1,300}?)(?=\s*[)"'>])""", attached, source)
