"""Cells of a PyTorch notebook, and the mark for tests that need the `torch` extra."""

from importlib.util import find_spec

import pytest

needs_torch = pytest.mark.skipif(not find_spec("torch"), reason="the torch extra is not installed")
START = """
    import sys
    from copy import deepcopy
    import numpy as np, torch, cnngrader
    import torch.nn.functional as F
    from torch import nn
    from torch.utils.data import DataLoader, Dataset, Subset, SubsetRandomSampler
    from torchvision import transforms as T
    from torchvision.transforms import v2

    (x, y), (x_test, y_test) = cnngrader.datasets.load("patterns")
    PLAIN = [T.ToTensor(), T.Normalize((0.4, 0.5, 0.6), (0.2, 0.25, 0.3))]

    class Images(Dataset):
        def __init__(self, x, y, *changes):
            self.x, self.y, self.transform = x, y, T.Compose([T.ToPILImage(), *changes, *PLAIN])
        def __len__(self):
            return len(self.x)
        def __getitem__(self, at):
            return self.transform(self.x[at]), int(self.y[at, 0])

    class Net(nn.Module):
        def __init__(self, rate):
            super().__init__()
            self.a, self.norm, self.b = nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.Conv2d(8, 24, 5)
            self.pool, self.drop, self.out = nn.MaxPool2d(2), nn.Dropout(rate), nn.Linear(24, 10)
            self.unused = nn.Conv2d(3, 3, 1)
        def features(self, x):
            x = F.relu(self.b(self.pool(F.relu(self.norm(self.a(x)), inplace=True))))
            return F.adaptive_max_pool2d(x, 1).view(-1, 24)
        def forward(self, x):
            return self.out(self.drop(self.features(x)))

    def score(loader):
        with torch.no_grad():
            hits = [(model(v).argmax(1) == labels).sum().item() for v, labels in loader]
        return sum(hits) / len(loader.sampler)

    train = DataLoader(Subset(Images(x, y), range(960)), 32, shuffle=True)
    val = DataLoader(Images(x, y), 50, sampler=SubsetRandomSampler(range(1350, 1500)))
    model, EPOCHS, loss_of = Net(0.1), 3, nn.CrossEntropyLoss()
"""
OPTIMIZER = "optimizer = torch.optim.Adam(model.parameters(), 0.006)"
LOOP = """
    for epoch in range(EPOCHS):
        model.train()
        for images, labels in train:
            optimizer.zero_grad()
            loss = loss_of(model(images), labels)
            loss.backward()
            optimizer.step()
        model.eval()
        accuracy = score(val)
"""
TEST = "model.eval(); print(score(DataLoader(Images(x_test, y_test), 100)), 'keras' in sys.modules)"
FLIPS = "train = DataLoader(Images(x[:960], y, {}), 32, shuffle=True, num_workers=2)"


def without_errors(collected):
    assert not collected.evidence.errors, collected.evidence.errors[0].traceback
    return collected
