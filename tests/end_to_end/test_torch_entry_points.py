"""`doctor`, the platform packages and Dask each handle PyTorch."""

from importlib.metadata import version

from cnngrader.cli import main
from tests.classroom.test_cluster import cluster  # noqa: F401
from tests.helpers.entry_points import ROOT, grade_class
from tests.helpers.platforms import package
from tests.helpers.torch_snippets import needs_torch

pytestmark = needs_torch


def test_doctor_tries_pytorch_out(capsys):
    assert main(["doctor", "overfitting-mini-torch"]) == 0
    assert "ok       PyTorch: It grades the test notebook correctly" in capsys.readouterr().out


def test_a_package_pins_the_installed_versions(tmp_path):
    (pins,) = package("overfitting-mini-torch", "github", tmp_path / "out").rglob(
        "requirements.txt"
    )
    for name in ("torch", "torchvision", "lightning"):
        assert f"{name}=={version(name).partition('+')[0]}" in pins.read_text().split()


def test_a_worker_grades_a_pytorch_notebook(cluster, tmp_path):  # noqa: F811
    name = "overfitting-mini-torch"
    options = "--quick", "--scheduler", cluster.scheduler_address
    result = grade_class(tmp_path, name, {name: ROOT / f"solutions/{name}.ipynb"}, *options)[name]
    assert (result["score"], result["errors"], result["review"]) == (45, [], [])
