"""Serves the assignment's images and allowed weights through the usual torchvision calls."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
import torchvision
from PIL import Image

from cnngrader.confined.exporting import clip
from cnngrader.confined.notebook import downloads
from cnngrader.confined.notebook.stand_ins import (
    StandIns,
    names_training_part,
    serve_arrays,
)
from cnngrader.confined.notebook.training import Probe
from cnngrader.confined.notebook.weights import allowed_weights, fingerprint
from cnngrader.confined.patching import Exported, wrap_method
from cnngrader.confined.torch.network import as_kernel
from cnngrader.records.evidence import Folder

MNISTS = {"MNIST": "mnist", "FashionMNIST": "fashion-mnist"}
_FROM_URL = Exported(torch.hub.load_state_dict_from_url, "torch", "torchvision")


class Server:
    def __init__(self, probe: Probe) -> None:
        journal = self._journal = probe.journal
        self._weights = probe.models.weights
        self._served = journal.served
        self._load, self._stand_ins = serve_arrays(journal), StandIns(journal)
        self._training_root: Path | None = None
        wrap_method(torchvision.datasets.CIFAR10, "__init__", self._cifar10)
        wrap_method(torchvision.datasets.ImageFolder, "__init__", self._folder)
        wrap_method(torchvision.datasets.MNIST, "__init__", self._mnist)
        _FROM_URL.wrap(self._pretrained)

    def _cifar10(
        self,
        _: Any,
        made: Any,
        root: Any = "",
        train: bool = True,
        transform: Any = None,
        target_transform: Any = None,
        download: bool = False,
    ) -> None:
        name = "cifar10" if made.base_folder.startswith("cifar-10-") else "cifar100"
        made.data, labels = self._load(name)[not train]
        made.train, made.targets = train, labels.ravel().tolist()
        self._describe(made, root, transform, target_transform)

    def _mnist(
        self,
        _: Any,
        made: Any,
        root: Any = "",
        train: bool = True,
        transform: Any = None,
        target_transform: Any = None,
        download: bool = False,
    ) -> None:
        """Its relatives, such as KMNIST, are subclasses of it."""
        kind = next(
            each for each in type(made).__mro__ if each.__module__.startswith("torchvision")
        )
        images, labels = self._load(MNISTS.get(kind.__name__, kind.__name__))[not train]
        torchvision.datasets.VisionDataset.__init__(made, root, None, transform, target_transform)
        made.train, made.data, made.targets = (
            train,
            torch.tensor(images),
            torch.tensor(labels).long(),
        )

    def _describe(
        self, made: Any, root: Any, transform: Any = None, target_transform: Any = None, **_: Any
    ) -> None:
        torchvision.datasets.VisionDataset.__init__(made, root, None, transform, target_transform)
        made.classes = self._stand_ins.classes or list(map(str, range(10)))
        made.class_to_idx = {name: at for at, name in enumerate(made.classes)}

    def _folder(
        self, make: Callable[..., None], made: Any, root: Any, *args: Any, **kwargs: Any
    ) -> None:
        folder, seen = self._stand_ins.in_place_of(Path(root)), self._journal.seen
        served = self._served
        if served and (served.kind, served.task) == ("arrays", "classes") and not folder.exists():
            self._arrays_as_folder(made, folder)
            self._describe(made, root, *args[:2], **kwargs)
        else:
            make(made, folder, *args, **kwargs)
        if len(seen.folders) < 20:
            path = clip(str(root).removeprefix(str(self._journal.scratch)))
            classes = list(map(clip, made.classes[:1000]))
            seen.folders.append(Folder(cell=self._journal.cell, path=path, classes=classes))

    def _arrays_as_folder(self, made: Any, root: Path) -> None:
        assert self._served
        # Serving the training images for two different folders would be an overlap of our making.
        for_training = names_training_part(root) and self._training_root in (None, root)
        self._training_root = root if for_training else self._training_root
        images, labels = self._load(self._served.name)[not for_training]
        classes, targets = self._served.classes, labels.ravel().tolist()
        by_class = sorted(range(len(targets)), key=targets.__getitem__)  # as a folder lists them
        rows = {str(root / classes[targets[row]] / f"{row}.png"): row for row in by_class}
        made.samples = made.imgs = [(path, targets[row]) for path, row in rows.items()]
        made.targets = sorted(targets)
        made.loader = lambda path: Image.fromarray(images[rows[path]].squeeze()).convert("RGB")
        name = self._served.name
        self._journal.note(f"Your own image folder is not here, so {name} was served for it.")

    def _pretrained(self, _: Any, url: str, *args: Any, **kwargs: Any) -> Any:
        weights = allowed_weights(self._journal, downloads.file_name(url))
        state = torch.load(weights.path, "cpu", weights_only=True)
        with self._journal.watching("pretrained weights"):
            marks = [fingerprint(as_kernel(each)) for each in state.values() if each.ndim > 1]
            self._weights.pretrained |= dict.fromkeys(marks, weights.name)
        return state
