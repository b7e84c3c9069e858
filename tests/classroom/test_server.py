"""The real command: who gets in, and what survives `kill -9`."""

import shutil
import socket
import subprocess
import sys
import threading
from contextlib import suppress
from itertools import count, takewhile
from urllib.parse import urljoin, urlsplit

import psutil
import pytest
import requests
from bs4 import BeautifulSoup

from tests.helpers.classes import RIGHT, Marker, app_for, cnngrader, served
from tests.helpers.sandboxes import eventually


def new_session():
    session = requests.Session()
    session.trust_env = False  # no proxy
    return session


def signed_in(link):
    """A session, and the form of the first answer."""
    session, origin = new_session(), f"http://{urlsplit(link).netloc}"
    session.headers["Origin"] = origin
    session.get(link)
    home = session.post(f"{origin}/marker", {"name": "M"}).url
    form = BeautifulSoup(session.get(f"{home}mark/").text, "html.parser").select_one("#form-why")
    fields = {box["name"]: box["value"] for box in form.select("[type=hidden]")}
    return session, urljoin(link, form["action"]), fields | {"page": "p", "sequence": 0}


def test_only_the_token_lets_anyone_in_and_only_our_own_pages_save(three):
    with served(three.out) as server:
        sockets = [each for each in psutil.net_connections() if each.pid == server.pid]
        assert [each.laddr.ip for each in sockets if each.status == "LISTEN"] == ["127.0.0.1"]
        session, save, fields = signed_in(server.link)
        stranger = new_session()
        stranger.headers["Origin"] = session.headers["Origin"]
        for path in ("/", "/?token=wrong", "/?token=é", "/static/app.js", "files/grades.csv"):
            assert stranger.get(urljoin(save, path)).status_code == 403
        fields |= {"number": "3"}
        assert stranger.post(save, fields).status_code == 403
        for origin in ("http://127.0.0.1:1", "null", None):
            assert session.post(save, fields, headers={"Origin": origin}).status_code == 403
        assert session.get(save, params=fields).status_code == 405
        assert session.get(urljoin(save, "files/manual-scores.csv")).status_code == 404
        assert three.scores["ada"] == ""
        assert session.post(save, fields).ok
        assert eventually(lambda: three.scores["ada"] == "13")
        session.post(save, fields | {"number": "4"})
        server.terminate()
        assert (server.wait(), three.scores["ada"]) == (0, "14")


@pytest.mark.parametrize("victim", ["the app", "a grading"])
def test_no_acknowledged_mark_is_lost_to_a_kill(three, victim):
    for number in range(3):
        three.hand_in(f"s{number}", f"import time\ntime.sleep(0.3{number})\n{RIGHT}", "Late.")
    command = [sys.executable, "-m", "cnngrader", *three.words("--jobs", 1)]
    with served(three.out) as server:
        session, save, fields = signed_in(server.link)
        acknowledged, stop = [], threading.Event()

        def mark():
            with suppress(requests.RequestException):
                for n in takewhile(lambda _: not stop.wait(0.02), count(1)):
                    reply = session.post(save, fields | {"number": n / 100, "sequence": n})
                    acknowledged.append(reply.json()["seen"] and n)

        marking = threading.Thread(target=mark)
        marking.start()
        with subprocess.Popen(command, stderr=subprocess.DEVNULL) as grading:
            evidence = three.out / ".cnngrader" / "evidence"
            while len([*evidence.glob("*.json")]) < 3 and grading.poll() is None:
                stop.wait(0.02)
            (server if victim == "the app" else grading).kill()
            stop.wait(0.2)
            stop.set()
            marking.join()
    assert acknowledged == [*range(1, len(acknowledged) + 1)] != []
    assert three.grade().status == 0
    kept = round(float(three.grades["ada"]["why"]) * 100)
    assert kept - acknowledged[-1] in (0, 1)  # one more may have been saved, but not answered
    assert f"<b>{10 + kept / 100:g}</b> of 20" in three.report("ada")


def test_a_report_that_cannot_be_written_loses_no_mark_and_is_made_up(three):
    (report := three.out / "ada" / "report.html").unlink()
    report.mkdir()
    with app_for(three) as app:
        assert Marker(app, "M").answer("ada").save(number="3").text("#points") == "3 of 10"
    report.rmdir()
    with served(three.out):
        assert eventually(report.exists)
    assert "<b>13</b> of 20" in three.report("ada")


def test_no_mark_is_acknowledged_once_the_folder_has_been_replaced(three, graded_once):
    with served(three.out) as server:
        session, save, fields = signed_in(server.link)
        shutil.rmtree(three.out)
        shutil.copytree(graded_once.out, three.out)
        assert "moved or replaced" in session.post(save, fields | {"number": "3"}).json()["error"]


def test_the_browser_is_opened_with_a_link_that_works_once(three, tmp_path):
    (browser := tmp_path / "browser").write_text(
        '#!/bin/sh\necho "$1" > "$0.new"; mv "$0.new" "$0.link"'
    )
    browser.chmod(0o700)
    with served(three.out, browser=browser) as server:
        assert eventually(browser.with_suffix(".link").exists)
        opened = browser.with_suffix(".link").read_text().strip()
        replies = [new_session().get(link) for link in (opened, opened, server.link, server.link)]
    assert [reply.status_code for reply in replies] == [200, 403, 200, 200]


def test_it_says_why_it_cannot_start(three, tmp_path):
    assert "No class has been graded" in cnngrader("serve", tmp_path / "nothing").text
    assert not (tmp_path / "nothing").exists()
    with socket.create_server(("127.0.0.1", 0)) as taken:
        refused = cnngrader("serve", three.out, "--port", taken.getsockname()[1])
    assert (refused.status, "Cannot listen" in refused.text) == (2, True)
