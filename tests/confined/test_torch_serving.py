"""Data and pretrained weights reach a notebook through the usual torchvision calls."""

from dataclasses import replace

import pytest

from cnngrader.common.errors import UserError
from cnngrader.datasets import weights
from tests.helpers.collected import Grader
from tests.helpers.entry_points import ROOT, assignment, grade_all
from tests.helpers.torch_snippets import LOOP, OPTIMIZER, START, needs_torch, without_errors

pytestmark = needs_torch
FILE = "resnet18-f37072fd.pth"
BASE = """
    import torchvision
    PLAIN[1] = T.Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
    train, val = DataLoader(Images(x[:64], y), 16), DataLoader(Images(x[-32:], y[-32:]), 32)
    model, EPOCHS = torchvision.models.resnet18(pretrained=True), 1
    model.fc = nn.Linear(512, 10)
"""
HEAD_ALONE = OPTIMIZER.replace("model.", "model.fc.")
TRANSFERS = {
    "head-alone": (set(), [BASE, HEAD_ALONE]),
    "not-frozen": ({"base-not-frozen"}, [BASE, OPTIMIZER]),
    "unscaled": (
        {"preprocessing-mismatch"},
        [BASE.replace("PLAIN[1] =", "del PLAIN[1];"), HEAD_ALONE],
    ),
}
FOLDERS = """
    from torchvision.datasets import ImageFolder
    train = DataLoader(ImageFolder("D:/images/train", T.Compose(PLAIN)), 32, shuffle=True)
    val = DataLoader(ImageFolder(root="D:/images/test", transform=T.Compose(PLAIN)), 32)
"""


@pytest.fixture(scope="module")
def graded(tmp_path_factory):
    """Random weights stand in for ResNet-18's, which the tests cannot download."""
    import torch
    import torchvision

    folder = tmp_path_factory.mktemp("torch-weights")
    torch.save(torchvision.models.resnet18().state_dict(), folder / FILE)
    with pytest.raises(UserError, match="wrong checksum"):
        weights.add("torch-resnet18", folder / FILE)
    unchecked = replace(weights.BASES["torch-resnet18"], files={FILE: None})
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(weights.BASES, "torch-resnet18", unchecked)
        weights.add("torch-resnet18", folder / FILE)
    cells = {id: [START, *code, LOOP] for id, (_, code) in TRANSFERS.items()}
    for name in ("vgg16", "mobilenet_v2"):
        cells[name] = [f"import torchvision\nmodel = torchvision.models.{name}(weights='DEFAULT')"]
    cells["folders"] = [START, FOLDERS, OPTIMIZER, LOOP]
    task = assignment(folder / "task", 'extends = "transfer-torch"\ndataset = "patterns"')
    with Grader(folder, task, cells) as grader:
        yield grader


@pytest.mark.parametrize("id", TRANSFERS)
def test_a_pretrained_base_is_judged_by_what_happened_to_it(graded, id):
    collected = without_errors(graded(id, "quick"))
    assert collected.findings == TRANSFERS[id][0]
    assert collected.criteria["base"].status == "passed"
    assert not collected.evidence.models[-1].outside_weights


def test_other_weights_are_refused_and_missing_ones_cost_nothing(graded):
    assert graded("vgg16", "quick").evidence.errors[0].kind == "NotAllowed"
    assert graded("mobilenet_v2", "quick").criteria["base"].reason == "grader"


def test_a_missing_image_folder_gets_the_served_arrays(graded):
    evidence = without_errors(graded("folders", "quick")).evidence
    (fit,) = evidence.fits
    training, validation = evidence.content(fit.training), evidence.content(fit.validation)
    assert (len(training.training_images), training.mislabelled) == (training.sampled, 0)
    assert len(validation.test_images) == validation.sampled


def test_the_transfer_solution_meets_all_that_quick_mode_can_judge(graded, tmp_path):
    paths = {"transfer-torch": ROOT / "solutions/transfer-torch.ipynb"}
    result = grade_all(tmp_path, "transfer-torch", paths, "--cnn-quick")["transfer-torch"]
    assert (result["score"], result["findings"], result["errors"]) == (65, [], [])


def test_the_catalogue_has_the_installed_torchvisions_addresses():
    from torchvision import models

    addresses = {
        each.url for name in models.list_models(models) for each in models.get_model_weights(name)
    }
    for base in (base for base in weights.BASES.values() if base.is_torch):
        assert {weights.TORCH_SITE + base.url_path + file for file in base.files} <= addresses
