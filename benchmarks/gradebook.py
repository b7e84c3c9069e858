"""Times the pages and saves of `cnngrader serve` on a large class. See docs/performance.md."""

import argparse
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import urljoin, urlsplit

import nbformat
import psutil
import requests
from bs4 import BeautifulSoup

SOLUTION = Path(__file__).parents[1] / "solutions" / "shapes.ipynb"
RUBRIC = """
extends = "shapes"
title = "Week {}"
late.percent_per_day = 10
criteria.why = {{ title = "Why", points = 10, check = "written", heading = "Why" }}
"""
ANSWER = """## Why

A $k \\times k$ kernel fits in $\\frac{{n - k}}{{s}} + 1$ places, as student {} found:

| kernel | output |
|---|---|
| 3 | 26 |
"""
REPEATS = 20
Request = Callable[[int], requests.Response]


def grade(folder: Path, students: int) -> list[Path]:
    """Two assignments. Everyone has their own prose, and one of six sets of answers."""
    (folder / "class").mkdir()
    cells = nbformat.read(SOLUTION, 4).cells
    for number in range(students):
        own = [nbformat.v4.new_code_cell(f"q{number % 6 + 1} = (1, 1, 1)")]
        own.append(nbformat.v4.new_markdown_cell(ANSWER.format(number)))
        name = f"s{number}_{'LATE_' * (number % 10 == 0)}{1000 + number}_{90000 + number}_hw.ipynb"
        nbformat.write(nbformat.v4.new_notebook(cells=cells + own), folder / "class" / name)
    for week in (1, 2):
        (folder / f"week{week}").mkdir()
        (folder / f"week{week}" / "assignment.toml").write_text(RUBRIC.format(week))
        words = ["cnngrader", "grade", f"week{week}", "class", "--out", f"out{week}"]
        subprocess.run([sys.executable, "-m", *words], cwd=folder, check=True)
    return [folder / "out1", folder / "out2"]


class Marker:
    def __init__(self, link: str, server: psutil.Process) -> None:
        self.session, self.server, self.link = requests.Session(), server, link
        self.session.trust_env = False
        self.session.headers["Origin"] = f"http://{urlsplit(link).netloc}"
        self.get(link)
        self.session.post(urljoin(link, "/marker"), {"name": "Benchmark"})
        self.sequence = count(1)

    def get(self, address: str) -> requests.Response:
        return self.session.get(urljoin(self.link, address))

    def form(self, page: requests.Response, selector: str) -> Callable[..., requests.Response]:
        soup = BeautifulSoup(page.text, "html.parser")
        form = soup.select_one(selector)
        fields = {box["name"]: box["value"] for box in form.select("[type=hidden]")}
        fields |= {
            "page": "benchmark",
            "item": [box["value"] for box in soup.select(".item input")],
        }
        return lambda **typed: self.session.post(
            urljoin(self.link, form["action"]), fields | typed, allow_redirects=False
        )

    def time(self, title: str, request: Request, after: Request | None = None) -> None:
        wall, cpu = [], 0.0
        for repeat in range(REPEATS):
            if after:
                after(repeat)
            started, used = time.perf_counter(), sum(self.server.cpu_times()[:2])
            request(repeat).raise_for_status()
            wall.append(1000 * (time.perf_counter() - started))
            cpu += 1000 * (sum(self.server.cpu_times()[:2]) - used) / REPEATS
        median = statistics.median(wall)
        print(f"{title:<42}median {median:3.0f} ms, slowest {max(wall):3.0f}, CPU {cpu:3.0f}")

    def wait_until_idle(self) -> float:
        """Returns how long the server took to write its reports and summaries."""
        started = time.perf_counter()
        while self.server.cpu_percent(1.5) > 5:
            pass
        return time.perf_counter() - started - 1.5


def measure(marker: Marker, students: int) -> None:
    home = BeautifulSoup(marker.get("/").text, "html.parser").select_one(".card a")["href"]
    answer = marker.get(f"{home}mark/")
    marker.form(answer, "#add-item form")(text="No formula", size="2", effect="take")
    for _ in range(students - 1):
        answer = marker.get(f"{home}mark/why/next")
        marker.form(answer, "#form-why")(text="Say more.", sequence=next(marker.sequence))
    marker.wait_until_idle()
    student = answer.url.replace("mark/why", "student")
    pages = {
        "An answer": answer.url,
        "Next unmarked, and that answer": f"{home}mark/why/next",
        "A question's answers": f"{home}mark/why/",
        "The overview": home,
        "The queue": f"{home}queue",
        "The students, by score": f"{home}students?sort=score",
        "A search": f"{home}students?q=s1+late",
        "A student": student,
        "A report": f"{student}/report",
        "The history": f"{home}history",
        "The course": "/",
        "The export page": "/export",
    }
    for title, address in pages.items():
        marker.time(title, lambda _, address=address: marker.get(address))
    save = marker.form(answer, "#form-why")
    marker.time("A save, with its report", lambda n: save(text=n, sequence=next(marker.sequence)))
    change = marker.form(answer, "#change-items form")

    def change_item(repeat: int) -> requests.Response:
        return change(text="No formula", size=repeat / 4, effect="take")

    marker.time("Changing an item that everyone has", change_item)
    marker.time("The first answer after that", lambda _: marker.get(answer.url), change_item)
    marker.time("The first overview after that", lambda _: marker.get(home), change_item)
    marker.time("An answer, while the reports follow", lambda _: marker.get(answer.url))
    marker.time("A save, meanwhile", lambda n: save(text=n, sequence=next(marker.sequence)))
    print(f"The reports had all followed after another {marker.wait_until_idle():.0f} s.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--students", type=int, default=1000)
    students = parser.parse_args().students
    with TemporaryDirectory() as name:
        folders = grade(Path(name), students)
        words = [sys.executable, "-m", "cnngrader", "serve", *folders, "--no-browser", "--port=0"]
        with subprocess.Popen(words, stdout=subprocess.PIPE, text=True) as server:
            try:
                link = next(line for line in server.stdout if "token=" in line).split()[-1]
                measure(Marker(link, psutil.Process(server.pid)), students)
            finally:
                server.terminate()
