"""Finds what would keep this machine from grading, and how to put it right."""

import json
import os
import sys
import tempfile
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path

from cnngrader.collecting.share import gpu_cards
from cnngrader.common.errors import UserError
from cnngrader.common.keras_settings import backend_name
from cnngrader.common.phrases import last_line
from cnngrader.common.places import home
from cnngrader.common.remarks import Remark
from cnngrader.datasets import store, weights
from cnngrader.datasets.catalogue import SOURCES
from cnngrader.handover.limits import Limits
from cnngrader.rubric import Assignment
from cnngrader.sandbox.job import Job, SandboxError
from cnngrader.sandbox.runner import Sandbox
from cnngrader.sandbox.scratch import read_file
from cnngrader.sandbox.support import why_unavailable

TRIAL = "cnngrader.confined.probe.trial"
PCI_DEVICES = Path("/sys/bus/pci/devices")
NVIDIA, DISPLAY_CLASS = "0x10de", "0x03"
CUDA_PACKAGES = {"tensorflow": "'tensorflow[and-cuda]'", "jax": "'jax[cuda12]'", "torch": "torch"}
WITHOUT_GPU = "Use quick mode or a `-mini` assignment, or train in Colab and submit the model."


def examine(assignment: Assignment | None) -> Iterator[Remark]:
    """With an assignment, a GPU or data set that it needs and lacks is a problem."""
    unconfined = why_unavailable()
    yield confinement(unconfined)
    yield from data(assignment)
    try:
        facts = _try_keras(confine=not unconfined)
    except SandboxError as error:
        yield Remark(
            "problem", "backend", f"Keras does not start: {last_line(error)}", _backend_fix()
        )
        return
    if "failure" in facts:
        text = (
            f"{facts['backend']} cannot run a convolution on {facts['device']}: {facts['failure']}"
        )
        yield Remark(
            "problem", "backend", text, _backend_fix() if facts["device"] == "CPU" else _cuda_fix()
        )
        return
    yield Remark("ok", "backend", f"{facts['backend']}.")
    yield gpu(facts["device"], needed=bool(assignment and assignment.gpu))


def confinement(why_not: str | None) -> Remark:
    if why_not is None:
        return Remark("ok", "confinement", "Submissions run in a sandbox.")
    fix = (
        "Install it, as with `apt install libseccomp2`."
        if "libseccomp" in why_not
        else "Grade a class on Linux 6.2 or later with Landlock on (a virtual machine will do)."
    )
    return Remark(
        "warning",
        "confinement",
        f"There is no sandbox: {why_not}. Checking your own work needs none.",
        f"{fix} Until then, `cnngrader grade` needs --no-sandbox.",
    )


def gpu(device: str, *, needed: bool) -> Remark:
    if device != "CPU":
        return Remark("ok", "GPU", f"Keras trains on {device}.")
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    if gpu_cards():
        text, fix = "An NVIDIA card is here, but Keras cannot use it.", _cuda_fix()
    elif not _has_nvidia_hardware():
        text = "There is no NVIDIA card, so training runs on the CPU."
        if sys.platform == "win32":
            text = "TensorFlow uses a card on Windows only under WSL 2."
        return Remark("problem" if needed else "note", "GPU", text, WITHOUT_GPU)
    elif visible is not None:
        text, fix = f"CUDA_VISIBLE_DEVICES={visible!r} hides the NVIDIA card.", "Unset it."
    else:
        text = "An NVIDIA card is fitted, but its driver is not loaded."
        fix = "Install NVIDIA's driver, or start this container with `--gpus all`."
    return Remark("problem" if needed else "warning", "GPU", text, fix)


def data(assignment: Assignment | None) -> Iterator[Remark]:
    try:
        home().mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=home()).close()
        yield Remark("ok", "data", f"It is kept in {home()}.")
    except OSError as error:
        text = f"{home()} cannot be written to: {error.strerror}."
        yield Remark("problem", "data", text, "Set CNNGRADER_HOME to a folder of your own.")
        return
    for name in filter(None, [assignment.dataset] if assignment else store.names()):
        yield _dataset(name, needed=bool(assignment))
    yield from map(_weights, assignment.weights if assignment else [])


def _dataset(name: str, *, needed: bool) -> Remark:
    if name == "patterns":
        return Remark("ok", name, "It is generated when first needed.")
    add = f"`cnngrader data add {name} PATH`"
    try:
        if found := store.find(name):
            sizes = f"{found.training_size:,} training, {found.test_size:,} test"
            sealed = len(found.sealed_labels())
            return Remark("ok", name, f"{found.copy_name}: {sizes} and {sealed:,} sealed images.")
    except (UserError, OSError, ValueError, KeyError, EOFError):
        fix = f"Delete {name} from the data folder, and fetch or add it again."
        return Remark("problem", name, "Its stored copy cannot be read.", fix)
    fix = f"Run `cnngrader data fetch {name}`, or {add}." if name in SOURCES else f"Run {add}."
    return Remark("problem" if needed else "note", name, "It is not on this machine.", fix)


def _weights(name: str) -> Remark:
    try:
        if all(weights.find(name).values()):
            return Remark("ok", name, "Its weights are here.")
    except UserError as error:
        return Remark("problem", name, str(error))
    fix = f"Run `cnngrader data fetch {name}`, or `cnngrader data add {name} PATH`."
    return Remark("problem", name, "Not all of its weight files are here.", fix)


def _try_keras(*, confine: bool) -> dict[str, str]:
    with (
        Sandbox(preload=[TRIAL], confine=confine, hidden=[]) as sandbox,
        sandbox.scratch() as scratch,
    ):
        if halt := sandbox.call(Job(f"{TRIAL}:try_keras", scratch, [], Limits())):
            raise SandboxError(halt.detail)
        return dict(json.loads(read_file(scratch, "facts.json", 2**16) or b"{}"))


def _backend_fix() -> str:
    name = backend_name()
    if name not in CUDA_PACKAGES:
        return (
            f"KERAS_BACKEND is {name!r}. Unset it, or set it to one of {', '.join(CUDA_PACKAGES)}."
        )
    if not find_spec(name):
        return f"Run `pip install {name}`, or set KERAS_BACKEND to a backend that is installed."
    return f"Run `pip install --force-reinstall keras {name}`."


def _cuda_fix() -> str:
    package = CUDA_PACKAGES.get(backend_name(), backend_name())
    return f"Check that `nvidia-smi` works, then add the CUDA libraries: `pip install {package}`."


def _has_nvidia_hardware() -> bool:
    return any(
        (device / "vendor").read_text().strip() == NVIDIA
        and (device / "class").read_text().startswith(DISPLAY_CLASS)
        for device in PCI_DEVICES.glob("*")
    )
