"""Follows loaders and their transforms, in worker processes too."""

import multiprocessing
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, ClassVar, NamedTuple

import numpy as np
import torch
from PIL import Image
from torch.utils.data import DataLoader, dataloader
from torch.utils.data._utils import fetch
from torchvision import transforms
from torchvision.transforms import v2

from cnngrader.confined.exporting import clip
from cnngrader.confined.measure.augmentation import measure_augmentation
from cnngrader.confined.measure.samples import LOOKED_UP, Reservoir, capacity, spread
from cnngrader.confined.measure.settings import chosen_settings, spelled
from cnngrader.confined.notebook.feeds import Images, Tap
from cnngrader.confined.notebook.rounds import length
from cnngrader.confined.notebook.training import Probe
from cnngrader.confined.patching import wrap_method
from cnngrader.confined.torch.network import channels_last, tensors_in
from cnngrader.records.evidence import Augmentation, Augmenter, Feed

_OTHERS = {"ColorJitter", "AutoAugment", "RandAugment", "TrivialAugmentWide", "AugMix"}
_OTHERS |= {"ElasticTransform", "GaussianBlur", "GaussianNoise"}
RANDOM_TRANSFORMS = tuple(
    kind
    for module in (transforms, v2)
    for name, kind in vars(module).items()
    if name.startswith("Random") or name in _OTHERS
)
BATCH = 64  # of our own draws
MOST_WORKERS = 8  # a notebook may ask for one on each of the grader's cores


class _Fetched(NamedTuple):
    batch: Any
    transforms: list[int]  # the random ones that made it, by id


class LoaderWatch:
    def __init__(self, probe: Probe) -> None:
        self.drawn: tuple[Any, Any] = None, None  # the last loader that was read, and its batch
        self._journal = probe.journal
        self._made: dict[int, tuple[Any, Augmenter]] = {}  # random transforms, by id
        self._recent: set[int] = set()  # those called since the last step
        self.on_batch: list[Callable[[Any, Any], None]] = []  # each takes the same two
        self._is_plain = False
        self._applied: list[tuple[Any, Any]] = []  # in our own last draw, each with its input
        wrap_method(RANDOM_TRANSFORMS, "__init__", self._construct)
        for kind in RANDOM_TRANSFORMS:
            kind.__call__ = _calling(self._transform, kind.__call__)
        wrap_method((fetch._MapDatasetFetcher, fetch._IterableDatasetFetcher), "fetch", self._fetch)
        wrap_method(DataLoader, "_get_iterator", self._iterate)
        wrap_method(dataloader._BaseDataLoaderIter, "__next__", self._next)
        LoaderTap.watch, probe.feeds.kinds[DataLoader] = self, LoaderTap

    def _iterate(self, iterate: Callable[..., Any], loader: Any) -> Any:
        settings: dict[str, Any] = {"num_workers": min(loader.num_workers, MOST_WORKERS)}
        # Only a fork has the served data. For a few steps, it costs more than it saves.
        is_short = self._journal.plan.quick or self._journal.was_cut
        if (
            is_short
            or loader.multiprocessing_context
            or multiprocessing.get_start_method() != "fork"
        ):
            settings = {"num_workers": 0, "timeout": 0}
        own = {name: vars(loader)[name] for name in settings}
        vars(loader).update(settings)
        try:
            iterator = iterate(loader)
        finally:
            vars(loader).update(own)
        vars(iterator)["cnngrader_source"] = loader
        return iterator

    def _fetch(self, fetch: Callable[..., Any], fetcher: Any, rows: Any) -> Any:
        """In a worker, what has run goes back with the batch."""
        if not torch.utils.data.get_worker_info():
            return fetch(fetcher, rows)
        self._recent.clear()
        return _Fetched(fetch(fetcher, rows), list(self._recent))

    def _next(self, read: Callable[..., Any], iterator: Any) -> Any:
        if isinstance(batch := read(iterator), _Fetched):
            self._recent.update(self._made.keys() & batch.transforms)
            batch = batch.batch
        self.drawn = vars(iterator).get("cnngrader_source"), batch
        for listen in self.on_batch:
            listen(*self.drawn)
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
            if not self._journal.busy and id(transform) in self._made:
                self._recent.add(id(transform))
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
            self._made[self._recent.pop()][1].used_in_training = True

    def end_statement(self) -> None:
        while self._recent:
            self._made[self._recent.pop()][1].called_directly = True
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
    as_array: ClassVar[Callable[[Any], np.ndarray]] = channels_last

    def describe(self) -> Feed:
        try:
            size = len(self.source.sampler) if self.source.batch_size else None
            return Feed(kind="loader", size=size)
        except TypeError:
            return Feed(kind="loader")

    @property
    def batches(self) -> int | None:
        return length(self.source)

    def tapped(self) -> Any:
        if self._listen not in self.watch.on_batch:
            self.watch.on_batch.append(self._listen)
        return self.source

    def _listen(self, loader: Any, batch: Any) -> None:
        if loader is self.source:
            self.reservoir.offer(batch)

    def count(self, steps: int | None) -> int | None:
        return None if steps else self.describe().size

    def repeats(self) -> bool:
        rows = self._rows(2 * BATCH)
        first, second = (self._read(rows)[0] if rows else None for _ in range(2))
        return first is not None and second is not None and np.array_equal(first, second)

    def redraw(self, wanted: int) -> Reservoir:
        return self._draw(wanted)

    def inspect_augmenter(self) -> tuple[Images | None, Augmentation | None]:
        with self.watch.plain() as applied:
            self._draw(1)
            if not (chain := [transform for transform, _ in applied]):
                return None, None
            applied.clear()
            labels = [*self._read(self._rows(8)), None][1]
            inputs = [image for transform, image in applied if transform is chain[0]][:8]
            plain = self._draw(min(self.wanted, LOOKED_UP))
        size = _pixels(inputs[0]).shape[1::-1]
        originals = [np.asarray(Image.fromarray(_pixels(each)).resize(size)) for each in inputs]
        augment = partial(_through, chain)
        effect = measure_augmentation(augment, np.stack(originals), labels, _steps(chain))
        return plain.sample(), effect

    def _draw(self, wanted: int) -> Reservoir:
        rows, reservoir = self._rows(wanted), Reservoir(wanted)
        for at in range(0, len(rows), BATCH):
            reservoir.offer(batch := self._read(rows[at : at + BATCH]))
            if len(reservoir) >= capacity(wanted, batch[0][0]):
                break
        return reservoir

    def _rows(self, wanted: int) -> list[int]:
        """Some of those that its sampler gives."""
        if isinstance(self.source.dataset, torch.utils.data.IterableDataset):
            return []
        rows = [row for batch in self.source.batch_sampler or () for row in batch]
        return [rows[at] for at in spread(len(rows), wanted)]

    def _read(self, rows: list[int]) -> list[np.ndarray]:
        batch = self.source.collate_fn([self.source.dataset[row] for row in rows])
        return list(map(LoaderTap.as_array, tensors_in(batch)[:2]))


def _steps(chain: Iterable[Any]) -> Iterator[str]:
    """Each transform with its settings, and then any that it chooses among."""
    for transform in chain:
        yield spelled(type(transform).__name__, chosen_settings(transform, vars(transform)))
        yield from _steps(getattr(transform, "transforms", ()))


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
