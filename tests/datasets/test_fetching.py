"""A public set is downloaded once, and only if it matches its checksum."""

import hashlib
import io
import pickle
import socket
import tarfile
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread
from types import SimpleNamespace

import numpy as np
import pytest

from cnngrader import datasets
from cnngrader.common.errors import UserError
from cnngrader.datasets import store
from cnngrader.datasets.catalogue import SOURCES
from cnngrader.datasets.download import Unavailable
from cnngrader.datasets.samples import CIFAR_BATCHES

PLANES = np.random.default_rng(0).integers(0, 256, (6, 20, 3 * 32 * 32), np.uint8)
LABELS = [*range(10)] * 2


def cifar_archive(batches):
    content = io.BytesIO()
    with tarfile.open(fileobj=content, mode="w:gz", compresslevel=1) as tar:
        for name, batch in zip(CIFAR_BATCHES, batches, strict=True):
            pickled = pickle.dumps(batch, protocol=4)
            member = tarfile.TarInfo(f"cifar-10-batches-py/{name}")
            member.size = len(pickled)
            tar.addfile(member, io.BytesIO(pickled))
    return content.getvalue()


ARCHIVE = cifar_archive({"data": planes, "labels": LABELS} for planes in PLANES)


@pytest.fixture(autouse=True)
def site(tmp_path, monkeypatch):
    """A loopback server in the place of CIFAR-10's official address."""
    site = SimpleNamespace(body=ARCHIVE, status=200, requests=0)

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            site.requests += 1
            self.send_response(site.status)
            self.send_header("Content-Length", str(len(ARCHIVE)))
            self.end_headers()
            self.wfile.write(site.body)

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        Thread(target=server.serve_forever, args=[0.01]).start()
        url = f"http://127.0.0.1:{server.server_port}/cifar-10-python.tar.gz"
        source = replace(SOURCES["cifar10"], url=url, sha256=hashlib.sha256(ARCHIVE).hexdigest())
        monkeypatch.setitem(SOURCES, "cifar10", source)
        monkeypatch.setenv("no_proxy", "*")
        monkeypatch.setenv("CNNGRADER_HOME", str(tmp_path / "home"))
        monkeypatch.setenv("KERAS_HOME", str(tmp_path / "keras"))
        yield site
        server.shutdown()


def test_cifar10_is_downloaded_once_and_keeps_its_official_order(site, capsys):
    assert store.find("cifar10") is None
    assert store.fetch("cifar10").copy_name.startswith("official archive")
    (x, y), (x_test, _) = datasets.load("cifar10")

    assert site.requests == 1
    assert "100%" in capsys.readouterr().err
    assert (x.transpose(0, 3, 1, 2).reshape(5, 20, -1) == PLANES[:5]).all()
    assert y.ravel().tolist() == LABELS * 5
    assert len(x_test) == 20


def test_the_archive_that_keras_kept_saves_a_download(site, tmp_path):
    (tmp_path / "keras/datasets").mkdir(parents=True)
    (tmp_path / "keras/datasets/cifar-10-batches-py-target_archive").write_bytes(ARCHIVE)
    (tmp_path / "keras/datasets/cifar-10-batches-py.tar.gz").write_bytes(ARCHIVE[:99])
    assert store.fetch("cifar10").training_size == 100
    assert site.requests == 0


@pytest.mark.parametrize(
    ("status", "body", "message"),
    [(200, ARCHIVE[::-1], "checksum"), (200, ARCHIVE[:99], "checksum"), (403, b"", "Forbidden")],
    ids=["altered", "cut short", "refused"],
)
def test_a_bad_download_is_not_kept(site, status, body, message):
    site.status, site.body = status, body
    with pytest.raises(Unavailable, match=message):
        store.fetch("cifar10")
    assert store.find("cifar10") is None


def test_with_no_network_the_message_names_the_other_way(monkeypatch, capsys):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{deaf.getsockname()[1]}/cifar-10-python.tar.gz"
        monkeypatch.setitem(SOURCES, "cifar10", replace(SOURCES["cifar10"], url=url))
        with pytest.raises(
            Unavailable, match=r"\(\[Errno \d+\] Connection refused\).* add cifar10 PATH"
        ):
            store.fetch("cifar10")
    assert capsys.readouterr().err == ""


def test_an_unknown_name_lists_the_known_ones():
    with pytest.raises(Unavailable, match="only patterns, scenes, cifar10, mnist"):
        store.fetch("cifar-10")


def test_a_batch_cannot_run_code(tmp_path):
    class Intruder:
        def __reduce__(self):
            return open, (str(tmp_path / "ran"), "w")

    (tmp_path / "cifar.tgz").write_bytes(cifar_archive([Intruder()] * 6))
    with pytest.raises(UserError, match="not a CIFAR-10 batch"):
        store.add("cifar10", tmp_path / "cifar.tgz")
    assert not (tmp_path / "ran").exists()
