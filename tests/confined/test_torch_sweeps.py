"""test_sweeps.py, with PyTorch's loaders."""

from tests.confined.test_sweeps import RUBRIC, START, SWEEP
from tests.helpers.entry_points import assignment, grade_all
from tests.helpers.torch_snippets import needs_torch

EXPERIMENT = """
    import torch
    from torch.utils.data import DataLoader, Dataset
    from torchvision.transforms import RandomHorizontalFlip

    class Flipped(Dataset):
        def __init__(self):
            self.images, self.flip = torch.tensor(x).permute(0, 3, 1, 2), RandomHorizontalFlip()
        def __len__(self):
            return 96
        def __getitem__(self, at):
            return self.flip(self.images[at].float()), int(y[at, 0])

    def experiment():
        model = torch.nn.Sequential(torch.nn.Conv2d(3, 10, 32), torch.nn.Flatten())
        optimizer = torch.optim.SGD(model.parameters())
        for images, labels in DataLoader(Flipped(), 32):
            optimizer.zero_grad()
            torch.nn.functional.cross_entropy(model(images), labels).backward()
            optimizer.step()
        return model
"""


@needs_torch
def test_a_sweep_fits_in_the_memory_that_it_needs_unwatched(tmp_path):
    task = assignment(tmp_path / "task", RUBRIC.format("torch"))
    result = grade_all(tmp_path, task, {"ada": [START, EXPERIMENT, *SWEEP]})["ada"]
    assert (result["errors"], result["score"], len(result["models"])) == ([], 1, 7)
