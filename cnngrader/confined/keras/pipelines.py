"""The tap for tf.data. Only imported where TensorFlow is installed."""

import weakref
from collections.abc import Iterator
from itertools import chain, islice
from typing import Any

import numpy as np
import tensorflow as tf

from cnngrader.confined.keras import private
from cnngrader.confined.keras.augmenters import TRACED_INTO, steps_of
from cnngrader.confined.keras.taps import LARGEST_EPOCH
from cnngrader.confined.measure.augmentation import measure_augmentation
from cnngrader.confined.measure.samples import Reservoir, checksums, split_batch
from cnngrader.confined.notebook.feeds import Images, Tap
from cnngrader.records.evidence import Augmentation, Feed

MOST_DRAWN = 8_000
MOST_VALUES = 10**8
SAME_PASS = 0.95  # of a second pass was in the first; a random flip leaves a half
COMPARED = 512  # images of a second pass
_STEADY = {"tensor-slice", "map", "cache", "shuffle", "batch", "prefetch", "take", "skip", "repeat"}


class PipelineTap(Tap):
    _varies = True  # its random maps change one element differently each time, for all we know

    def __init__(self, source: Any, wanted: int) -> None:
        super().__init__(source, wanted)
        self._stages = private.stages(source)
        self._names = [private.stage_name(stage) for stage in self._stages]
        with tf.device("CPU"):
            self._listening = tf.Variable(True, trainable=False)

    def describe(self) -> Feed:
        return Feed(kind="tf.data", stages=self._names[-100:])

    @property
    def batches(self) -> int | None:
        count = int(self.source.cardinality())
        return count if count >= 0 else None

    def tapped(self) -> Any:
        if not self.reservoir.open:
            return self.source

        reservoir = weakref.ref(self.reservoir)  # TensorFlow 2.20 keeps `offer` for ever

        def offer(*arrays: np.ndarray) -> bool:
            if (kept := reservoir()) is not None:
                kept.offer(arrays)
            return True

        def listen(*batch: Any) -> Any:
            arrays = [tf.nest.flatten(part)[0] for part in batch[:3] if part is not None]
            # A repeating pipeline outlasts the tap, and then no longer passes through Python.
            tf.cond(
                self._listening, lambda: tf.numpy_function(offer, arrays, tf.bool), lambda: True
            )
            return batch if isinstance(self.source.element_spec, tuple) else batch[0]

        tapped = self.source.map(tf.autograph.experimental.do_not_convert(listen))
        through_tap = type(tapped).__iter__

        def iterate(dataset: Any) -> Any:
            # Even an idle map costs time, so later epochs go without it.
            return through_tap(dataset) if self.reservoir.open else iter(self.source)

        tapped.__class__ = type("TappedDataset", (type(tapped),), {"__iter__": iterate})
        return tapped

    def close(self) -> None:
        super().close()
        self._listening.assign(False)

    def count(self, steps: int | None) -> int | None:
        if not steps and not self.batches:
            return None
        sizes = self.source.take(steps or -1).map(
            lambda *batch: tf.shape(tf.nest.flatten(batch)[0])[0]
        )
        return int(sum(sizes.as_numpy_iterator()))

    def redraw(self, wanted: int) -> Reservoir:
        # What an augmented pipeline holds is read before its augmenter, where it is cheaper.
        return self._draw(self.source, wanted, 512 if "random-map" in self._names else MOST_DRAWN)

    def repeats(self) -> bool:
        random_maps = [stage for _, stage in self._random_maps()]
        if random_maps:
            if self._varies and not any(map(private.map_is_seeded, random_maps)):
                return False
            # A map that is given only an image and its label gets no fresh seed from the pipeline.
            has_no_seed = all(
                len(tf.nest.flatten(inputs.element_spec)) <= 2 for inputs, _ in self._random_maps()
            )
            return (not self._varies and has_no_seed) or self._second_pass_is_the_same()
        maps = (
            stage for stage, name in zip(self._stages, self._names, strict=True) if name == "map"
        )
        return _STEADY.issuperset(self._names) and not any(
            private.map_uses(stage, "PyFunc") for stage in maps
        )

    def _second_pass_is_the_same(self) -> bool:
        def one_pass() -> Iterator[np.ndarray]:
            return (split_batch(batch)[0] for batch in self.source.as_numpy_iterator())

        first: set[int] = set()
        values = 0
        for images in one_pass():
            first.update(checksums(images))
            if (values := values + images.size) > LARGEST_EPOCH:
                return False
        second = islice(chain.from_iterable(map(checksums, one_pass())), COMPARED)
        return bool(np.mean([mark in first for mark in second]) > SAME_PASS)

    def _random_maps(self) -> list[tuple[Any, Any]]:
        """Each with the stage before it."""
        return [
            (self._stages[at - 1], self._stages[at])
            for at, name in enumerate(self._names)
            if name == "random-map"
        ]

    def inspect_augmenter(self) -> tuple[Images | None, Augmentation | None]:
        random_maps = self._random_maps()
        if not random_maps or not (rank := _image_rank(random_maps[0][0])):
            return None, None
        before = random_maps[0][0]
        source = self._draw(before if rank == 4 else before.batch(64), self.wanted).sample()
        elements = [tf.nest.flatten(next(iter(inputs))) for inputs, _ in random_maps]

        def augment(images: np.ndarray) -> np.ndarray:
            for element, (_, stage) in zip(elements, random_maps, strict=True):
                images = np.stack([_map_one(stage, element, image) for image in images])
            return images

        graphs = [private.map_graph(stage) for _, stage in random_maps]
        layers = [layer for graph in graphs for layer in TRACED_INTO.get(graph, [])]
        effect = measure_augmentation(augment, source[0][:8], source[1], steps_of(layers))
        self._varies = effect is not None or source[0].shape[-1] != 3  # grey ones are not measured
        return source, effect

    def _draw(self, dataset: Any, wanted: int, most: int = MOST_DRAWN) -> Reservoir:
        """From a whole pass where that is quick, since a pipeline need not be shuffled."""
        reservoir, images, values = Reservoir(wanted), 0, 0
        for batch in dataset.as_numpy_iterator():
            reservoir.offer(batch)
            first = tf.nest.flatten(batch)[0]
            images, values = images + len(first), values + first.size
            if images >= most or values >= MOST_VALUES:
                break
        return reservoir


def _image_rank(dataset: Any) -> int | None:
    """None where the elements are file names or records, or images of many sizes."""
    shape = tf.nest.flatten(dataset.element_spec)[0].shape
    return shape.rank if shape.rank in (3, 4) and None not in shape[-3:-1] else None


def _map_one(stage: Any, element: list[Any], image: np.ndarray) -> np.ndarray:
    function = private.traced_map(stage)
    batched = element[0].shape.rank == 4
    if batched and function.inputs[0].shape[0] is None:  # type: ignore[attr-defined]
        element = [part[:1] for part in element]
    images = tf.broadcast_to(tf.cast(image, element[0].dtype), element[0].shape)
    output = np.asarray(function(images, *element[1:])[0])
    return np.asarray(output[0]) if batched else output
