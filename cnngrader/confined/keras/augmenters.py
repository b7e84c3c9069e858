"""Notes which augmenters a notebook makes, and whether they ever reach training."""

import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any
from weakref import WeakKeyDictionary

import keras

from cnngrader.confined.keras import private
from cnngrader.confined.measure.settings import chosen_settings, spelled
from cnngrader.confined.notebook.failures import is_students
from cnngrader.confined.notebook.journal import Journal
from cnngrader.confined.notebook.rounds import Rounds
from cnngrader.confined.patching import wrap_method
from cnngrader.records.evidence import Augmenter, Feed

_OTHER_AUGMENTERS = {"RandAugment", "AugMix", "MixUp", "CutMix"}
RANDOM_LAYERS = tuple(
    layer
    for name, layer in vars(keras.layers).items()
    if name.startswith("Random") or name in _OTHER_AUGMENTERS
)
_GENERATOR_SETTINGS = (
    *("rotation_range", "width_shift_range", "height_shift_range", "shear_range"),
    *("channel_shift_range", "brightness_range", "horizontal_flip", "vertical_flip"),
)
# By TensorFlow graph, the random layers that were called as it was traced.
TRACED_INTO: WeakKeyDictionary[Any, list[Any]] = WeakKeyDictionary()


class AugmenterWatch:
    def __init__(self, journal: Journal) -> None:
        self.training = False  # a fit is running
        self._journal = journal
        self._made: list[Any] = []
        self._recent: dict[int, Any] = {}  # by position: what each was last given, outside any fit
        self._tried: set[int] = set()  # in this statement, on real images, and not for a step
        wrap_method(private.ImageDataGenerator, "__init__", self._construct)
        wrap_method(private.ImageDataGenerator, "get_random_transform", self._call)
        wrap_method(RANDOM_LAYERS, "__init__", self._construct)
        wrap_method(RANDOM_LAYERS, "call", self._call)

    def watch_pipelines(self) -> None:
        """Reading from a tf.data pipeline by hand tries out the random maps in it."""

        def read(start: Callable[..., Any], dataset: Any, *args: Any, **kwargs: Any) -> Any:
            journal, seen = self._journal, self._journal.seen.augmenters
            caller = sys._getframe(2)
            is_loop = caller.f_code is Rounds.follow.__code__  # which reads it for their `for`
            if len(seen) < 100 and (is_loop or is_students(caller, str(journal.scratch))):
                with suppress(Exception):  # a kind of stage that we do not know
                    tried = Augmenter(
                        kind="map", cell=journal.cell, used_in_training=True, called_directly=True
                    )
                    if tried not in seen and "random-map" in map(
                        private.stage_name, private.stages(dataset)
                    ):
                        self._made.append(object())
                        seen.append(tried)
            return start(dataset, *args, **kwargs)

        for name in ("__iter__", "as_numpy_iterator"):
            wrap_method(private.Dataset, name, read)

    def trained_with(self, feed: Feed) -> None:
        if "random-map" in feed.stages:
            # A traced function no longer says which layers it calls.
            for record in self._journal.seen.augmenters:
                record.used_in_training |= not record.is_generator

    def take_recent(self) -> list[tuple[Any, Any]]:
        """Those called since this was last asked, in order, each with what it was given."""
        recent, self._recent = self._recent, {}
        for position, given in recent.items():
            if given is None or isinstance(given, tuple) or is_concrete(given):
                self._tried.add(position)
        return [(self._made[at], given) for at, given in recent.items()]

    def trained_in_loop(self, augmenters: list[Any]) -> None:
        seen = self._journal.seen
        for position in (at for at in map(self._position, augmenters) if at is not None):
            seen.augmenters[position].used_in_training = True
            if self._journal.cell not in seen.drew_images:  # or it may have been previewed too
                self._tried.discard(position)

    def end_statement(self) -> None:
        self.take_recent()
        while self._tried:
            self._journal.seen.augmenters[self._tried.pop()].called_directly = True

    def _construct(
        self, construct: Callable[..., None], made: Any, *args: Any, **kwargs: Any
    ) -> None:
        construct(made, *args, **kwargs)
        only_scales = isinstance(made, private.ImageDataGenerator) and not (
            any(getattr(made, setting) not in (None, 0) for setting in _GENERATOR_SETTINGS)
            or list(made.zoom_range) != [1, 1]
        )
        if not only_scales and len(self._made) < 100 and self._position(made) is None:
            self._made.append(made)
            self._journal.seen.augmenters.append(
                Augmenter(
                    kind=type(made).__name__[:200],
                    cell=self._journal.cell,
                    is_generator=isinstance(made, private.ImageDataGenerator),
                )
            )

    def _call(self, call: Callable[..., Any], augmenter: Any, *args: Any, **kwargs: Any) -> Any:
        position = self._position(augmenter)
        if args and (graph := getattr(args[0], "graph", None)) is not None:
            TRACED_INTO.setdefault(graph, []).append(augmenter)
        if position is not None and not self._journal.busy:
            if self.training:
                self._journal.seen.augmenters[position].used_in_training = True
            else:
                self._recent[position] = args[0] if args else None
        return call(augmenter, *args, **kwargs)

    def _position(self, augmenter: Any) -> int | None:
        return next((at for at, made in enumerate(self._made) if made is augmenter), None)


def steps_of(augmenters: list[Any]) -> list[str]:
    """Random layers or image generators, each with its settings."""
    steps = []
    for each in augmenters:
        values = each.get_config() if isinstance(each, keras.Layer) else dict(vars(each))
        if values.get("zoom_range") == [1, 1]:  # how a generator keeps its default of 0
            del values["zoom_range"]
        steps.append(spelled(type(each).__name__, chosen_settings(each, values)))
    return steps


def is_concrete(images: Any) -> bool:
    """False while a model is being built or a function traced."""
    name = type(images).__name__
    return not any(word in name for word in ("Symbolic", "Tracer", "KerasTensor"))
