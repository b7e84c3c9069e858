"""Serves the assignment's images through torchvision, and follows loaders and their transforms."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import torch
import torchvision
from PIL import Image
from torch.utils.data import DataLoader, dataloader
from torchvision import transforms
from torchvision.transforms import v2

from cnngrader.confined.exporting import clip
from cnngrader.confined.measure.augmentation import measure_augmentation
from cnngrader.confined.measure.samples import LOOKED_UP, Reservoir, capacity, spread
from cnngrader.confined.notebook.feeds import Images, Tap
from cnngrader.confined.notebook.journal import Journal
from cnngrader.confined.notebook.stand_ins import NotAllowed, StandIns, serve_arrays
from cnngrader.confined.patching import wrap_method
from cnngrader.confined.torch.network import channels_last, tensors_in
from cnngrader.records.evidence import Augmentation, Augmenter, Feed, Folder

_OTHERS = {"ColorJitter", "AutoAugment", "RandAugment", "TrivialAugmentWide", "AugMix"}
_OTHERS |= {"ElasticTransform", "GaussianBlur", "GaussianNoise"}
RANDOM_TRANSFORMS = tuple(
    kind
    for module in (transforms, v2)
    for name, kind in vars(module).items()
    if name.startswith("Random") or name in _OTHERS
)
BATCH = 64  # of our own draws


def serve(journal: Journal) -> None:
    load, stand_ins = serve_arrays(journal), StandIns(journal)

    def cifar10(
        _: Any,
        made: Any,
        root: Any = "",
        train: bool = True,
        transform: Any = None,
        target_transform: Any = None,
        download: bool = False,
    ) -> None:
        images, labels = load(type(made).base_folder.startswith("cifar-10-") * "cifar10")[not train]
        torchvision.datasets.VisionDataset.__init__(made, root, None, transform, target_transform)
        made.train, made.data, made.targets = train, images, labels.ravel().tolist()
        made.classes = stand_ins.classes or list(map(str, range(10)))
        made.class_to_idx = {name: at for at, name in enumerate(made.classes)}

    def folder(make: Callable[..., None], made: Any, root: Any, *args: Any, **kwargs: Any) -> None:
        make(made, stand_ins.in_place_of(Path(root)), *args, **kwargs)
        if len(journal.seen.folders) < 20:
            path, classes = str(root).removeprefix(str(journal.scratch)), made.classes[:1000]
            found = Folder(cell=journal.cell, path=clip(path), classes=list(map(clip, classes)))
            journal.seen.folders.append(found)

    def refuse(*_: Any, **__: Any) -> None:
        raise NotAllowed("this assignment does not serve that data set")

    wrap_method(torchvision.datasets.CIFAR10, "__init__", cifar10)
    wrap_method(torchvision.datasets.ImageFolder, "__init__", folder)
    wrap_method(torchvision.datasets.MNIST, "__init__", refuse)


class LoaderWatch:
    def __init__(self, journal: Journal) -> None:
        self.drawn: tuple[Any, Any] = None, None  # the last loader that was read, and its batch
        self._journal = journal
        self._made: dict[int, tuple[Any, Augmenter]] = {}  # random transforms, by id
        self._recent: dict[int, Augmenter] = {}  # those called since the last step
        self._is_plain = False
        self._applied: list[tuple[Any, Any]] = []  # in our own last draw, each with its input
        wrap_method(RANDOM_TRANSFORMS, "__init__", self._construct)
        for kind in RANDOM_TRANSFORMS:
            kind.__call__ = _calling(self._transform, kind.__call__)
        # Workers pass tensors through shared memory, which a confined child cannot have.
        wrap_method(DataLoader, "_get_iterator", self._iterate)
        wrap_method(dataloader._BaseDataLoaderIter, "__next__", self._next)
        LoaderTap.watch = self

    def _iterate(self, _: Any, loader: Any) -> Any:
        workers, vars(loader)["num_workers"] = loader.num_workers, 0
        vars(loader).update(timeout=0, persistent_workers=False)
        try:
            iterator = dataloader._SingleProcessDataLoaderIter(loader)
        finally:
            vars(loader)["num_workers"] = workers
        vars(iterator)["cnngrader_source"] = loader
        return iterator

    def _next(self, read: Callable[..., Any], iterator: Any) -> Any:
        batch = read(iterator)
        self.drawn = vars(iterator).get("cnngrader_source"), batch
        return batch

    def _construct(
        self, make: Callable[..., None], made: Any, /, *args: Any, **kwargs: Any
    ) -> None:
        make(made, *args, **kwargs)
        seen = self._journal.seen.augmenters
        if isinstance(made, RANDOM_TRANSFORMS) and id(made) not in self._made and len(seen) < 100:
            seen.append(Augmenter(kind=clip(type(made).__name__), cell=self._journal.cell))
            self._made[id(made)] = made, seen[-1]

    def _transform(self, call: Callable[..., Any], transform: Any, *inputs: Any) -> Any:
        if not self._is_plain:
            if not self._journal.busy and (made := self._made.get(id(transform))):
                self._recent[id(transform)] = made[1]
            return call(transform, *inputs)
        self._applied.append((transform, inputs[0]))
        image = inputs[0]
        if size := getattr(transform, "size", None):  # a random crop also sets the size
            is_resized = "Resized" in type(transform).__name__
            image = (transforms.Resize(size) if is_resized else transforms.CenterCrop(size))(image)
        return (image, *inputs[1:]) if inputs[1:] else image

    def trained(self) -> None:
        """The transforms that have run since the last step made the batch of this one."""
        while self._recent:
            self._recent.popitem()[1].used_in_training = True

    def end_statement(self) -> None:
        while self._recent:
            self._recent.popitem()[1].called_directly = True
        self.drawn = None, None

    @contextmanager
    def plain(self) -> Iterator[list[tuple[Any, Any]]]:
        """Random transforms change nothing meanwhile. Gives those that were passed over."""
        self._is_plain, self._applied = True, []
        try:
            yield self._applied
        finally:
            self._is_plain = False


def _calling(wrapper: Callable[..., Any], call: Callable[..., Any]) -> Callable[..., Any]:
    def __call__(transform: Any, *inputs: Any) -> Any:
        return wrapper(call, transform, *inputs)

    return call if call.__name__ == "__call__" and call.__module__ == __name__ else __call__


class LoaderTap(Tap):
    watch: ClassVar[LoaderWatch]

    def describe(self) -> Feed:
        try:
            return Feed(kind="loader", size=len(self.source.sampler))
        except TypeError:
            return Feed(kind="loader")

    def redraw(self, wanted: int) -> Reservoir:
        return self._draw(wanted)

    def inspect_augmenter(self) -> tuple[Images | None, Augmentation | None]:
        with self.watch.plain() as applied:
            self._draw(1)
            chain = list(applied)
            plain = self._draw(min(self.wanted, LOOKED_UP)) if chain else None
        if not plain:
            return None, None
        inputs = [image for transform, image in applied if transform is chain[0][0]][:8]
        size = _pixels(inputs[0]).shape[1::-1]
        originals = [np.asarray(Image.fromarray(_pixels(each)).resize(size)) for each in inputs]
        augment = partial(_through, [transform for transform, _ in chain])
        return plain.sample(), measure_augmentation(augment, np.stack(originals))

    def _draw(self, wanted: int) -> Reservoir:
        """Rows that its sampler gives, read from its data set."""
        loader, reservoir = self.source, Reservoir(wanted)
        if isinstance(loader.dataset, torch.utils.data.IterableDataset):
            return reservoir
        rows = [int(row) for row in np.ravel(list(loader.sampler))]
        rows = [rows[at] for at in spread(len(rows), wanted)]
        for at in range(0, len(rows), BATCH):
            batch = loader.collate_fn([loader.dataset[row] for row in rows[at : at + BATCH]])
            reservoir.offer(tuple(map(channels_last, tensors_in(batch)[:2])))
            if len(reservoir) >= capacity(wanted, channels_last(tensors_in(batch)[0])[0]):
                break
        return reservoir


def _pixels(image: Any) -> np.ndarray:
    """A picture or a tensor on any scale, as RGB levels."""
    if isinstance(image, Image.Image):
        return np.asarray(image.convert("RGB"))
    values = channels_last(image[None].expand(1, 3, -1, -1))[0].astype("float32")
    return np.asarray((values - values.min()) / (np.ptp(values) + 1e-9) * 255, "uint8")


def _through(chain: list[Any], images: np.ndarray) -> np.ndarray:
    changed = []
    for image in torch.from_numpy(images.clip(0, 255).astype("uint8")).permute(0, 3, 1, 2):
        for transform in chain:
            needs_floats = type(transform).__name__ == "GaussianNoise"
            image = (transform(image / 255) * 255).byte() if needs_floats else transform(image)
        changed.append(image)
    return channels_last(torch.stack(changed))
