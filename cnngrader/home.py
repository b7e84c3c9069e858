"""Where data sets, weights and caches live."""

import os
from pathlib import Path

from platformdirs import user_data_path


def home() -> Path:
    return Path(os.environ.get("CNNGRADER_HOME") or user_data_path("cnngrader")).resolve()
