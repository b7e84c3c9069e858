"""Builds the folders and zips that students hand in."""

import io
import json
import zipfile

from cnngrader.submissions import files as limits


def notebook(code="x = 1"):
    return json.dumps({"cells": [{"cell_type": "code", "source": code}]}).encode()


def zipped(files, method=zipfile.ZIP_DEFLATED):
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w", method) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return data.getvalue()


def write(folder, files):
    for name, content in files.items():
        path = folder / name
        (path if name.endswith("/") else path.parent).mkdir(parents=True, exist_ok=True)
        if not name.endswith("/"):
            path.write_bytes(content)
    return folder


def bomb():
    data = zipped({"hw.ipynb": notebook(), "zeros": b"0"})
    return patched(data, 24, (900 * limits.MB).to_bytes(4, "little"))


def patched(data, offset, value):
    """With a field of the last entry in the zip's index changed."""
    start = data.rindex(b"PK\x01\x02") + offset
    return data[:start] + value + data[start + len(value) :]
