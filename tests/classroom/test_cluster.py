"""A real Dask scheduler and two worker processes on loopback, each with a home of its own."""

import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest
from distributed import Client, LocalCluster

from cnngrader.authoring.loader import load_assignment
from cnngrader.classroom.cluster import _packed, _unpacked
from cnngrader.records.messages import Weights
from cnngrader.sandbox.config import prepare
from tests.helpers.classes import HALF, RIGHT, RUBRIC, Class
from tests.helpers.trials import validated

# With no dashboard, Dask still serves a few pages, so those are bound to loopback too.
LOOPBACK = "127.0.0.1:0"


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    pages = {"dashboard": False, "dashboard_address": LOOPBACK}
    with (
        LocalCluster(
            n_workers=0,
            host="127.0.0.1",
            protocol="tcp://",
            dashboard_address=None,
            scheduler_kwargs=pages,
        ) as made,
        Client(made, set_as_default=False) as client,
    ):
        made.client, made.processes = client, {}
        try:
            for name, more in {"a": [], "card": ["--resources", "GPU=1"]}.items():
                folder = tmp_path_factory.mktemp(name)
                options = f"--host 127.0.0.1 --no-dashboard --no-nanny --nthreads 1 --name {name}"
                command = [sys.executable, "-m", "distributed.cli.dask_worker"]
                command += [made.scheduler_address, "--dashboard-address", LOOPBACK]
                made.processes[name] = subprocess.Popen(
                    [*command, *options.split(), *more],
                    cwd=folder,
                    env=os.environ | {"CNNGRADER_HOME": str(folder)},
                    stderr=subprocess.DEVNULL,
                )
            client.wait_for_workers(2, timeout=120)
            yield made
        finally:
            for process in made.processes.values():
                process.kill()
                process.wait()


def executed(cluster):
    counts = cluster.client.run(
        lambda dask_worker: (dask_worker.name, dask_worker.state.executed_count)
    )
    return dict(counts.values())


def test_gpu_jobs_go_only_to_workers_that_offer_one(cluster, tmp_path):
    class_ = Class(tmp_path)
    class_.set_rubric("gpu = true" + RUBRIC)
    class_.hand_in("ada")
    class_.hand_in("bo", HALF)
    done = class_.grade("--scheduler", cluster.scheduler_address)
    assert (done.status, class_.scores) == (0, {"ada": "10", "bo": "6"}), done.text
    assert executed(cluster) == {"a": 0, "card": 2}


def test_a_trials_recording_travels_to_the_workers(cluster, tmp_path):
    checks = "@cnngrader.trial\ndef doubling(f, rng): return f(rng.random(5))"
    class_ = Class(tmp_path)
    class_.assignment = validated(tmp_path, {"doubling": ""}, checks, "f = lambda x: 2 * x")
    class_.hand_in("ada", "def f(x): return x + x")
    class_.hand_in("bo", "def f(x): return x")
    done = class_.grade("--scheduler", cluster.scheduler_address)
    assert (done.status, class_.scores) == (0, {"ada": "10", "bo": "0"}), done.text
    assert "1/2 of what it should be" in class_.report("bo")


def test_a_worker_with_other_libraries_is_refused(cluster, tmp_path, monkeypatch):
    class_ = Class(tmp_path)
    class_.hand_in("ada")
    monkeypatch.setenv("KERAS_BACKEND", "torch")
    done = class_.grade("--scheduler", cluster.scheduler_address)
    assert (done.status, "but this machine has torch" in done.text) == (2, True)


def test_a_lost_workers_job_runs_again(cluster, tmp_path):
    class_ = Class(tmp_path)
    for number in range(3):
        class_.hand_in(f"s{number}", f"import time\ntime.sleep(1.{number})\n{RIGHT}")
    class_.hand_in("hungry", "raise MemoryError")
    with ThreadPoolExecutor() as pool:
        grading = pool.submit(class_.grade, "--scheduler", cluster.scheduler_address)
        while not all(cluster.client.processing().values()):
            assert not grading.done()
            time.sleep(0.02)
        cluster.processes["a"].kill()
        done = grading.result()
    assert done.status == 0, done.text
    assert class_.scores == {"hungry": "0", "s0": "10", "s1": "10", "s2": "10"}
    assert "Trying again alone" in done.text


def test_the_data_set_and_weights_travel_with_the_setting(tmp_path, monkeypatch):
    (tmp_path / "w.h5").write_bytes(b"weights")
    config = prepare(load_assignment("overfitting-mini"), "full", confine=True)
    config = replace(config, weights={"w.h5": Weights(name="w", path=tmp_path / "w.h5")})
    parcel = _packed(config)
    monkeypatch.setenv("CNNGRADER_HOME", str(tmp_path / "far"))
    there = _unpacked(config, parcel)
    assert there.dataset.folder.is_relative_to(tmp_path / "far")
    assert (there.dataset.sealed_labels() == config.dataset.sealed_labels()).all()
    assert there.weights["w.h5"].path.is_relative_to(tmp_path / "far")
    assert there.weights["w.h5"].path.read_bytes() == b"weights"
