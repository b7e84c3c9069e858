"""PyTorch notebooks whose targets are masks, or whose images are cut or flattened its way."""

import numpy as np
import pytest
from PIL import Image

from cnngrader.datasets import patterns, store
from tests.helpers.collected import Grader
from tests.helpers.entry_points import assignment
from tests.helpers.targets import metric_rubric, patches, save_npz

pytest.importorskip("torch")

START = """
    import cnngrader, torch, torch.nn.functional as F
    from torch import nn
    from torch.utils.data import DataLoader, TensorDataset
    from torchvision import datasets, transforms as T

    def train(model, pairs, loss, epochs):
        optimizer = torch.optim.Adam(model.parameters(), 0.02)
        for _ in range(epochs):
            for images, targets in DataLoader(pairs, 32, shuffle=True):
                optimizer.zero_grad()
                loss(model(images), targets).backward()
                optimizer.step()
"""
ONE_LOGIT = """
    (x, y), _ = cnngrader.datasets.load("covered")
    pairs = TensorDataset(torch.tensor(x).permute(0, 3, 1, 2) / 255, 1 - torch.tensor(y).float())
    model = nn.Sequential(nn.Conv2d(3, 8, 3, padding=1), nn.ReLU(), nn.Conv2d(8, 1, 1))
    train(model, pairs, lambda out, y: F.binary_cross_entropy_with_logits(out[:, 0], y), 5)
"""
PHOTOS = """
    training, test = (
        datasets.ImageFolder(f"data/photos/{{part}}", T.Compose([*steps, T.ToTensor()]))
        for part, steps in [
            ("train", [T.RandomResizedCrop(56, (0.6, 1))]),
            ("test", [T.Resize({size}), T.CenterCrop(56)]),
        ]
    )
    model = nn.Sequential(nn.Conv2d(3, 8, 5, 4), nn.ReLU(), nn.Flatten(), nn.Linear(1352, 10))
    train(model, training, F.cross_entropy, 2)
    print(sum((model(x).argmax(1) == y).sum().item() for x, y in DataLoader(test, 99)) / len(test))
"""
FLAT = """
    (x, y), _ = cnngrader.datasets.load("patterns")
    rows = torch.tensor(x).permute(0, 3, 1, 2).reshape(len(x), -1) / 255
    model = nn.Sequential(nn.Linear(3072, 10))
    train(model, TensorDataset(rows, torch.tensor(y[:, 0]).long()), F.cross_entropy, 1)
"""


def grader(folder, dataset, name, submissions):
    rubric = assignment(folder / "task", metric_rubric(dataset, name, 0.95, 0.1, "torch"))
    return Grader(folder, rubric, {id: [START, cell] for id, cell in submissions.items()})


def test_one_logit_for_each_pixel_may_stand_for_either_class(tmp_path):
    def covered(count, seed):
        images, masks = patches(count, seed)
        return images, masks > 0

    store.add("covered", save_npz(tmp_path / "covered.npz", covered))
    with grader(tmp_path, "covered", "mean-iou", {"ada": ONE_LOGIT}) as grade:
        assert (grade("ada").result.score, grade("ada").findings) == (10, set())
        inside = grade("ada").result.exhibits.models[0].inside
    assert (len(inside.filters), inside.maps[0].shape) == (8, [16, 24, 8])


def test_torchvisions_centre_crop_is_followed(tmp_path):
    for row, (image, [label]) in enumerate(zip(*patterns.draw(400, [5]), strict=True)):
        folder = tmp_path / "photos" / ("train" if row < 250 else "test") / str(label)
        folder.mkdir(parents=True, exist_ok=True)
        size = [(150, 110), (100, 140), (120, 120), (90, 90)][row % 4]
        Image.fromarray(image).resize(size).save(folder / f"{row}.png")
    store.add("photos", tmp_path / "photos")
    submissions = {"side": PHOTOS.format(size=64), "both": PHOTOS.format(size=(60, 60))}
    with grader(tmp_path, "photos", "accuracy", submissions) as grade:
        for evidence in (grade(id).evidence for id in submissions):
            own = float(evidence.cells[-1].outputs[-1].content)
            assert evidence.models[0].examination.served_test_accuracy == pytest.approx(own)
            tested = evidence.feeds[evidence.evaluations[-1].feed].content
            assert len(np.unique(tested.test_images)) == evidence.data.test_size


def test_colours_may_be_flattened_one_after_another(tmp_path):
    with grader(tmp_path, "patterns", "accuracy", {"ada": FLAT}) as grade:
        assert grade("ada").evidence.models[0].examination.preprocessing == "divided by 255"
