"""`cnngrader doctor` finds each problem and gives its fix."""

import subprocess
import sys

import pytest

from cnngrader.authoring.loader import load_assignment
from cnngrader.cli import main
from cnngrader.commands import doctor
from tests.helpers.entry_points import assignment


def test_a_working_machine_passes_and_the_grader_imports_no_keras():
    code = "import sys, cnngrader.cli as cli; print(cli.main(['doctor']), 'keras' in sys.modules)"
    out = subprocess.check_output([sys.executable, "-c", code], text=True)
    assert "ok       backend: Keras 3." in out
    assert all(f" {topic}: " in out for topic in ("GPU", "confinement", "data", "cifar10"))
    assert out.endswith("\n0 False\n")


def test_a_broken_backend_and_missing_data_each_get_a_fix(monkeypatch, tmp_path, capsys):
    monkeypatch.setenv("KERAS_BACKEND", "tensorfow")
    monkeypatch.setenv("CNNGRADER_HOME", str(tmp_path))
    folder = assignment(tmp_path / "a", "extends = 'overfitting'\nweights = ['mobilenet-v2']")
    assert main(["doctor", str(folder)]) == 1
    out = capsys.readouterr().out
    assert "problem  backend: " in out
    assert "KERAS_BACKEND is 'tensorfow'" in out
    assert "problem  cifar10: " in out
    assert "cnngrader data fetch cifar10" in out
    assert "cnngrader data fetch mobilenet-v2" in out


@pytest.mark.parametrize(
    ("cards", "vendor", "visible", "level", "fix"),
    [
        (["0"], "0x10de", None, "warning", "nvidia-smi"),
        ([], "0x10de", "-1", "warning", "Unset it"),
        ([], "0x10de", None, "warning", "driver"),
        ([], "0x8086", None, "note", "quick mode"),
    ],
)
def test_an_unusable_card_is_told_from_none(
    monkeypatch, tmp_path, cards, vendor, visible, level, fix
):
    (tmp_path / "slot").mkdir()
    (tmp_path / "slot/vendor").write_text(f"{vendor}\n")
    (tmp_path / "slot/class").write_text("0x030200\n")
    monkeypatch.setattr(doctor, "PCI_DEVICES", tmp_path)
    monkeypatch.setattr(doctor, "gpu_cards", lambda: cards)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    if visible:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    remark = doctor.gpu("CPU", needed=False)
    assert remark.level == level
    assert fix in remark.fix
    assert doctor.gpu("CPU", needed=True).level == "problem"
    assert doctor.gpu("Tesla T4", needed=True).level == "ok"


def test_each_lack_of_confinement_has_its_own_fix():
    assert "apt install" in doctor.confinement("the system library libseccomp is not installed").fix
    assert "Linux 5.13" in doctor.confinement("confinement needs Linux").fix


def test_an_unusable_home_or_a_damaged_copy_is_a_problem(monkeypatch, tmp_path):
    birds = load_assignment(assignment(tmp_path, "extends = 'overfitting'\ndataset = 'birds'"))
    monkeypatch.setenv("CNNGRADER_HOME", str(tmp_path / "assignment.toml" / "home"))
    (remark,) = doctor.data(birds)
    assert (remark.level, "CNNGRADER_HOME" in remark.fix) == ("problem", True)
    monkeypatch.setenv("CNNGRADER_HOME", str(tmp_path))
    assert list(doctor.data(birds))[-1].fix == "Run `cnngrader data add birds PATH`."
    (tmp_path / "data-v1/birds/copy").mkdir(parents=True)
    (tmp_path / "data-v1/birds/current").write_text("copy")
    (tmp_path / "data-v1/birds/copy/description.json").write_text("{")
    assert "cannot be read" in list(doctor.data(birds))[-1].text
