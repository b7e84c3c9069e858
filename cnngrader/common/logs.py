"""What there is to debug with: `--verbose`, and the error streams of each submission's children."""

import logging
import sys
from pathlib import Path

from cnngrader.common.files import write_atomically
from cnngrader.common.text import log_safe


class _Formatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return log_safe(super().format(record))  # it may quote a student's text


def be_verbose() -> None:
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(_Formatter("%(asctime)s %(name)s: %(message)s"))
    logging.getLogger("cnngrader").addHandler(handler)
    logging.getLogger("cnngrader").setLevel(logging.DEBUG)


def keep_log(out: Path, id: str, text: str) -> None:
    """Apart from the student's reports, since it may show the cases of a hidden criterion."""
    path = out / ".cnngrader" / "logs" / f"{id}.log"
    if text:
        write_atomically(path, text)
    else:
        path.unlink(missing_ok=True)
