"""Allowed weights are fetched once, checked, and kept under the names that Keras asks for."""

import hashlib
from dataclasses import replace
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from threading import Thread

import h5py
import pytest

from cnngrader.authoring.loader import load_assignment
from cnngrader.common.errors import UserError
from cnngrader.datasets import weights
from cnngrader.sandbox.config import prepare
from tests.helpers.entry_points import assignment, run

[VGG] = weights.BASES["vgg16"].files
MOBILE, *OTHER_SIZES = weights.BASES["mobilenet-v2"].files


def h5(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    with h5py.File(path, "w") as file:
        file["kernel"] = range(1000)
    return path


@pytest.fixture(autouse=True)
def vgg(tmp_path, monkeypatch):
    """The file that a loopback server offers in the place of VGG16's official one."""
    base = weights.BASES["vgg16"]
    file = h5(tmp_path / "site" / base.url_path / VGG)
    server = HTTPServer(
        ("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path / "site")
    )
    Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    md5 = hashlib.md5(file.read_bytes()).hexdigest()
    monkeypatch.setitem(weights.BASES, "vgg16", replace(base, files={VGG: md5}))
    monkeypatch.setattr(weights, "SITE", f"http://127.0.0.1:{server.server_port}/")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setenv("CNNGRADER_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("KERAS_HOME", str(tmp_path / "keras"))
    yield file
    server.shutdown()
    server.server_close()


def test_a_base_is_downloaded_once(vgg):
    content = vgg.read_bytes()
    weights.fetch("vgg16")
    vgg.unlink()
    weights.fetch("vgg16")
    assert weights.find("vgg16")[VGG].read_bytes() == content


def test_keras_own_copy_is_used(vgg, tmp_path):
    h5(tmp_path / "keras" / "models" / VGG)
    vgg.unlink()
    weights.fetch("vgg16")
    assert weights.find("vgg16")[VGG]


@pytest.mark.parametrize(
    ("name", "file", "fault"), [("vgg16", VGG, "checksum"), ("mobilenet-v2", MOBILE, "not a whole")]
)
def test_a_file_that_was_cut_off_is_never_kept(tmp_path, name, file, fault):
    offered = h5(tmp_path / "site" / weights.BASES[name].url_path / file)
    offered.write_bytes(offered.read_bytes()[:-100])
    for attempt in partial(weights.fetch, name), partial(weights.add, name, offered):
        with pytest.raises(UserError, match=fault):
            attempt()
    assert not any(weights.find(name).values())


def test_first_use_fetches_what_it_can_and_says_what_it_cannot(tmp_path):
    rubric = 'extends = "regularized-cnn"\nweights = ["xception", "vgg16"]'
    task, notices = load_assignment(assignment(tmp_path / "task", rubric)), []
    config = prepare(task, "quick", confine=True, announce_stand_in=notices.append)
    assert {one.name: bool(one.path) for one in config.weights.values()} == {
        "xception": False,
        "vgg16": True,
    }
    assert ["cnngrader data add xception" in notice for notice in notices] == [True]


def test_a_misspelt_name_is_refused(tmp_path):
    rubric = 'extends = "regularized-cnn"\nweights = ["vgg-16"]'
    with pytest.raises(UserError, match=r"no weights called 'vgg-16'.*vgg16"):
        prepare(load_assignment(assignment(tmp_path / "task", rubric)), "quick", confine=True)


def test_a_copy_is_added_from_a_folder(tmp_path):
    weights.add("mobilenet-v2", h5(tmp_path / "copies" / MOBILE).parent)
    missing = [file for file, path in weights.find("mobilenet-v2").items() if path is None]
    assert missing == OTHER_SIZES
    with pytest.raises(UserError, match=VGG):
        weights.add("vgg16", tmp_path / "copies")


def test_an_instructors_base_needs_its_input_range(tmp_path):
    command = partial(run, "cnngrader", "data", "add", "own", h5(tmp_path / "a.h5"), cwd=tmp_path)
    refused = command()
    assert refused.returncode and "--input-range" in refused.stderr
    assert command("--input-range", "-1", "1").stdout == "own: a.h5 is served.\n"
    assert weights.base("own").input_range == (-1, 1)
    assert weights.find("own")["a.h5"].is_file()
