"""`cnngrader doctor`: finds what would keep this machine from grading, and how to put it right."""

import os
import sys
import tempfile
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from cnngrader.commands.options import add_assignment
from cnngrader.common.errors import UserError
from cnngrader.common.phrases import gpu_failure_in
from cnngrader.common.places import backend_name, home
from cnngrader.common.remarks import Remark, report
from cnngrader.sandbox.access import why_cannot_confine
from cnngrader.sandbox.gpus import gpu_cards

if TYPE_CHECKING:
    from cnngrader.records.rubric import Assignment

PCI_DEVICES = Path("/sys/bus/pci/devices")
NVIDIA, DISPLAY_CLASS = "0x10de", "0x03"
CUDA_PACKAGES = {"tensorflow": "'tensorflow[and-cuda]'", "jax": "'jax[cuda12]'", "torch": "torch"}
WITHOUT_GPU = "Use quick mode or a `-mini` assignment, or train in Colab and submit the model."


def add_arguments(parser: ArgumentParser) -> None:
    add_assignment(parser, nargs="?")


def run(arguments: Namespace) -> int:
    from cnngrader.authoring.loader import load_assignment

    return report(examine(load_assignment(arguments.assignment) if arguments.assignment else None))


def examine(assignment: "Assignment | None") -> Iterator[Remark]:
    """With an assignment, a GPU or data set that it needs and lacks is a problem."""
    from importlib.metadata import version

    from cnngrader.preflight import try_out
    from cnngrader.sandbox.fork_servers import preload
    from cnngrader.sandbox.runner import Sandbox

    unconfined = why_cannot_confine()
    yield confinement(unconfined)
    yield from data(assignment)
    if assignment and "torch" in assignment.frameworks:
        yield pytorch(confine=not unconfined)
    with Sandbox(preload=preload("keras"), confine=not unconfined, hidden=[]) as sandbox:
        gpu_cards()  # wakes the driver while Keras loads
        evidence, failure = try_out(sandbox, None, "keras")
        failure = failure or try_out(sandbox, None, None).failure
    if failure:
        fix = _cuda_fix() if evidence.device != "CPU" or gpu_failure_in(failure) else _backend_fix()
        yield Remark("problem", "backend", f"The grader's test notebook fails: {failure}.", fix)
        return
    name = backend_name()
    text = f"Keras {version('keras')} on {name} grades the test notebook correctly."
    yield Remark("ok", "backend", text)
    yield gpu(
        evidence.device,
        needed=bool(assignment and assignment.gpu),
        log=evidence.logs.get("kernel", ""),
    )


def pytorch(*, confine: bool) -> Remark:
    from importlib.util import find_spec

    from cnngrader.preflight import try_out
    from cnngrader.sandbox.fork_servers import preload
    from cnngrader.sandbox.runner import Sandbox

    fix = "Install cnngrader with its `torch` extra."
    if not find_spec("torch") or not find_spec("torchvision"):
        return Remark("problem", "PyTorch", "The assignment allows it, but it is not here.", fix)
    with Sandbox(preload=preload("torch"), confine=confine, hidden=[]) as sandbox:
        evidence, failure = try_out(sandbox, None, "torch")
    if failure:
        return Remark("problem", "PyTorch", f"The grader's test notebook fails: {failure}.", fix)
    return Remark("ok", "PyTorch", f"It grades the test notebook correctly, on {evidence.device}.")


def confinement(why_not: str | None) -> Remark:
    if why_not is None:
        return Remark("ok", "confinement", "Submissions run in a sandbox.")
    fix = (
        "Install it, as with `apt install libseccomp2`."
        if "libseccomp" in why_not
        else "Grade a class on Linux 5.13 or later with Landlock on (a virtual machine will do)."
    )
    return Remark(
        "warning",
        "confinement",
        f"There is no sandbox: {why_not}. Checking your own work needs none.",
        f"{fix} Until then, `cnngrader grade` needs --no-sandbox.",
    )


def gpu(device: str, *, needed: bool, log: str = "") -> Remark:
    if device != "CPU":
        return Remark("ok", "GPU", f"Keras trains on {device}.")
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    if gpu_cards():
        text, fix = "An NVIDIA card is here, but Keras cannot use it.", _cuda_fix()
        text = f"{text} {gpu_failure_in(log) or ''}".strip()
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


def data(assignment: "Assignment | None") -> Iterator[Remark]:
    from cnngrader.datasets import store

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
    from cnngrader.datasets import store
    from cnngrader.datasets.catalogue import SOURCES
    from cnngrader.datasets.generated import GENERATED

    if name in GENERATED:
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
    from cnngrader.datasets import weights

    try:
        if all(weights.find(name).values()):
            return Remark("ok", name, "Its weights are here.")
    except UserError as error:
        return Remark("problem", name, str(error))
    fix = f"Run `cnngrader data fetch {name}`, or `cnngrader data add {name} PATH`."
    return Remark("problem", name, "Not all of its weight files are here.", fix)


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
