"""Answers a notebook's downloads from the served data, with no network."""

import io
import re
import shlex
import tarfile
import urllib.request
import zipfile
from email.message import Message
from itertools import pairwise
from pathlib import Path, PurePosixPath
from urllib.error import URLError
from urllib.parse import urlsplit
from urllib.response import addinfourl

from cnngrader.confined.notebook import cifar_files
from cnngrader.confined.notebook.journal import Journal
from cnngrader.datasets.images import Served


def file_name(url: str) -> str:
    return PurePosixPath(urlsplit(url).path).name


def write_archive(url: str, target: Path, journal: Journal) -> bool:
    """Write the served data set as the archive that `url` names, if it names it."""
    served = journal.plan.served and Served(journal.plan.served)
    if not served or file_name(url) not in served.archive_names:
        return False
    target.parent.mkdir(parents=True, exist_ok=True)
    if served.kind != "folder":
        cifar_files.write_archive(target, journal)
        return True
    files = {path: path.relative_to(served.tree.parent) for path in served.tree.rglob("*.*")}
    if url.endswith(".zip"):
        with zipfile.ZipFile(target, "w", strict_timestamps=False) as zipped:
            for path, name in files.items():
                zipped.write(path, name)
    else:
        with tarfile.open(target, "w:gz", compresslevel=0, format=tarfile.GNU_FORMAT) as tarred:
            for path, name in files.items():
                member = tarfile.TarInfo(name.as_posix())
                member.size = len(content := path.read_bytes())
                tarred.addfile(member, io.BytesIO(content))
    return True


def imitate_command(command: str, journal: Journal) -> bool:
    """Do what `wget` or `curl` would, for the served data set."""
    url = re.search(r"https?://[^\s'\"]+", command)
    if not url:
        return False
    words = shlex.split(command.replace("\\\n", " "))
    after = dict(pairwise(words))
    named = after.get("-O" if words[0] == "wget" else "-o")
    return write_archive(
        url[0], Path(named or Path(after.get("-P", ""), file_name(url[0]))), journal
    )


class _Offline(urllib.request.BaseHandler):
    def __init__(self, journal: Journal) -> None:
        self._journal = journal

    def default_open(self, request: urllib.request.Request) -> addinfourl | None:
        if request.type == "file":
            return None
        archive = self._journal.scratch / "download"
        if not write_archive(request.full_url, archive, self._journal):
            raise URLError("there is no network here")
        response = addinfourl(archive.open("rb"), Message(), request.full_url, 200)
        vars(response).update(msg="OK", length=archive.stat().st_size)  # as an HTTP response has
        return response


def answer_urllib(journal: Journal) -> None:
    urllib.request.install_opener(urllib.request.build_opener(_Offline(journal)))
