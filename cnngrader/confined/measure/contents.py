"""Works out which served images each feed holds, and what was done to them.

No code of the student's runs here. The recipes and matches stay in this examiner's scratch folder,
for the examiners of the models to read.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

import numpy as np

from cnngrader.confined.measure.lookup import Library
from cnngrader.confined.measure.recipe import SAME, Recipe, as_images, best_margin, errors, infer
from cnngrader.confined.measure.samples import LOOKED_UP, Sample
from cnngrader.datasets.images import Served
from cnngrader.records.evidence import Content, Feed
from cnngrader.records.messages import Reply, Task, read_task, send

# What a map or loader that augments may also do to the scale, as a gain and an offset.
RESCALINGS = [(1, 0), (1 / 255, 0), (1 / 127.5, -1), (1 / 255, -0.5), (2, -1), (255, 0)]
# Shares of a sample that match served images exactly.
SOME = 0.25  # enough to trust its recipe: a random flip leaves half as they were
HALF = 0.5
UNALTERED = 0.8  # below this its images count as changed; matching alone misses far fewer
ALL = 0.99  # but for a few that are too plain to be told apart
CLEARLY_MORE = 0.2
ONE_CLASS = 0.95  # of the images with one label
# Correlations with the nearest served image, of which unrelated pictures reach neither.
ALIKE, IDENTICAL = 0.99, 0.995
ROUGHLY_ALIKE = 0.9  # as two centre crops of an image are
USUAL_CROPS = 224 / 256, 224 / 232  # of a side; most others are near enough to one of these
# In pixel levels, of the level that a recipe turns into zero.
NEAR_BLACK, NEAR_GREY = 2, 0.6  # as when scaling to 0..1 or -1..1, which takes off no mean
EXACT_MEAN, NEAR_MEAN = 0.002, 1  # rounding; and how far a part of a set is from the whole
# Augmentation itself can move a sample's mean and deviation by this much.
MEAN_DRIFT, NARROWER, WIDER = 0.5, 0.7, 1.4


@dataclass
class Match:
    """A sample, tied to the served images that it was made from."""

    sample: Sample
    recipe: Recipe | None
    rows: np.ndarray  # the served image behind each input, or -1

    @property
    def share(self) -> float:
        return float(np.mean(self.rows >= 0))

    @property
    def is_explained(self) -> bool:
        return self.recipe is not None and self.share >= SOME


def recipe_file(folder: Path, feed: int) -> Path:
    return folder / f"recipe-{feed}.npz"


def match_file(folder: Path, feed: int) -> Path:
    return folder / f"match-{feed}.npz"


def read_feeds(scratch: Path) -> None:
    task = read_task(scratch)
    assert task.served
    reader = _Reader(Library(Served(task.served)), task, scratch)
    # Validation and test feeds first. They are not augmented, so their recipes are easy to find,
    # and can then be tried on the training feeds.
    order = sorted(
        range(len(task.seen.feeds)),
        key=lambda at: any(fit.training == at for fit in task.seen.fits),
    )
    contents = {index: reader.read(index, task.seen.feeds[index]) for index in order}
    send(Reply(contents=[contents[index] for index in sorted(contents)]), scratch)


def _sortedness(labels: np.ndarray | None) -> float:
    """0 for shuffled labels, and 1 where neighbours always agree."""
    if labels is None or len(labels) < 2:
        return 0
    by_chance = np.sum((np.unique(labels, return_counts=True)[1] / len(labels)) ** 2)
    alike = np.mean(labels[1:] == labels[:-1])
    return float(max(0, (alike - by_chance) / (1 - by_chance))) if by_chance < 1 else 1


class _Reader:
    def __init__(self, library: Library, task: Task, scratch: Path) -> None:
        self._library = library
        self._served = library.served
        self._files = task.files
        self._scratch = scratch
        self._recipes: list[Recipe] = []

    def read(self, index: int, feed: Feed) -> Content | None:
        sample = Sample.load(self._files.sample(index))
        if sample is None:
            return None
        source = Sample.load(self._files.source(index))
        origin = fed = self._match(source or sample, LOOKED_UP)
        if source:  # the images before augmentation, so a few of those after it will do
            is_whole = origin.recipe and not origin.recipe.reframes and origin.share > HALF
            same_size = source.inputs.shape[1:] == sample.inputs.shape[1:]
            fed = self._match(sample, 256, may_be_cropped=not (is_whole and same_size))
        if fed.share > origin.share + CLEARLY_MORE:
            origin = fed
        exact = fed.is_explained
        recipe = fed.recipe if exact else self._carried_over(origin, sample)
        if recipe:
            recipe.save(recipe_file(self._scratch, index))
        labelled = origin if origin.sample.targets is not None else fed
        np.savez(
            match_file(self._scratch, index),
            inputs=fed.rows if exact else np.array([], int),
            rows=labelled.rows,
            labels=np.array([], int) if labelled.sample.labels is None else labelled.sample.labels,
            is_of_source=labelled is not fed,
        )
        found, first_test = origin.rows[origin.rows >= 0], self._served.training_size
        content = Content(
            sampled=len(origin.rows),
            minimum=sample.inputs.min(),
            maximum=sample.inputs.max(),
            mean=sample.inputs.mean(dtype="float64"),
            deviation=sample.inputs.std(dtype="float64"),
            training_images=found[found < first_test].tolist(),
            test_images=(found[found >= first_test] - first_test).tolist(),
            altered=bool(origin.recipe or self._recipes) and fed.share < UNALTERED,
        )
        if self._served.task == "classes":
            content.classes_seen = 0 if sample.labels is None else len(np.unique(sample.labels))
            content.mislabelled = self._mislabelled(labelled)
            content.sorted_by_class = _sortedness(sample.labels)
            absent = np.setdiff1d(np.arange(len(self._served.classes)), self._served.labels[found])
            content.absent_classes = absent[:1000].tolist() if len(found) else []
            content.class_of_label = dict(self._class_of_label(labelled))
        if recipe:
            content.preprocessing = recipe.summary(self._served.images)
            centre = self._centred_on(recipe)
            content.preprocessing.centred_on = "training" if centre == "all training" else centre
            content.preprocessing.centred_on_all_training = centre == "all training"
        # Unmatched images are variants or foreign ones. That is not asked of a generator whose
        # source is unknown, since it may augment in ways that we could not recognize.
        if (
            origin.recipe
            and origin.share < ALL
            and (origin is not fed or feed.kind in ("arrays", "tf.data"))
        ):
            others = as_images(
                origin.sample.inputs[origin.rows < 0],
                self._served.images.size,
                planar=origin.recipe.planar,
            )
            assert others is not None
            if ("random-map" in feed.stages and origin is fed) or self._library.are_variants(
                others, origin.recipe
            ):
                content.variants = len(others)
            else:
                content.foreign = len(others)
        return content

    def _match(self, sample: Sample, most: int, *, may_be_cropped: bool = True) -> Match:
        sample = sample.thinned(most)
        images = as_images(sample.inputs, self._served.images.size)
        if images is None:
            return Match(sample, None, np.full(len(sample.inputs), -1))
        base = Recipe(sample.inputs.shape[1:], images.shape[1:3])
        rows, likeness = self._library.whole.nearest(images)
        best = self._search(sample, base, rows, likeness)
        others = self._framings(
            sample,
            images,
            base,
            may_be_cropped=may_be_cropped,
            is_alike=np.median(likeness) >= ALIKE,
        )
        # Square photographs suit several framings, so their matches do not rule the others out.
        enough = ALL if self._served.kind == "folder" else HALF
        while not (best.recipe and best.share >= enough) and (framing := next(others, None)):
            other = self._search(sample, *framing)
            best = max(best, other, key=lambda match: (match.is_explained, match.share))
        # Scaling pixel by pixel, or turning grey, changes the outlines that we search by.
        recipe, turned_grey = best.recipe, images.shape[3] == 1 and not self._served.images.is_grey
        reshapes = recipe and not recipe.reframes and (np.ndim(recipe.gain) == 3 or turned_grey)
        if recipe and reshapes and best.share < 0.999:
            rows, _ = self._library.through(recipe).nearest(images)
            best = self._verified(sample, recipe, rows)
        if best.recipe and best.is_explained:
            self._recipes.append(best.recipe)
        return best

    def _framings(
        self,
        sample: Sample,
        images: np.ndarray,
        base: Recipe,
        *,
        may_be_cropped: bool,
        is_alike: bool,
    ) -> Iterator[tuple[Recipe, np.ndarray, np.ndarray]]:
        """Other ways to frame an image, the cheapest first, each with its nearest served rows."""
        library, served = self._library, self._served.images
        if sample.inputs.ndim == 2:
            planes = as_images(sample.inputs, served.size, planar=True)
            assert planes is not None
            yield replace(base, planar=True), *library.whole.nearest(planes)
            return
        if (middle := self._unpadded(images)) is not None:
            yield replace(base, pad=True), *library.whole.nearest(middle)
        if not may_be_cropped:
            return
        if self._served.kind == "folder" and not is_alike:
            yield replace(base, crop=True), *library.cropped(*base.size).nearest(images)
        is_square = self._served.kind == "arrays" and served.size[0] == served.size[1]
        for keeps_proportions in [True] if is_square else [True, False]:
            rows, likeness = max(
                (
                    library.middles(share, keeps_proportions).nearest(images)
                    for share in USUAL_CROPS
                ),
                key=lambda found: found[1].mean(),
            )
            if np.quantile(likeness, 1 - SOME) > ROUGHLY_ALIKE:
                cut, surest = replace(base, crop=keeps_proportions), np.argsort(-likeness)[:6]
                margin = best_margin(cut, images[surest], served, rows[surest])
                index = library.middles(1 / (1 + margin / base.size[0]), keeps_proportions)
                yield replace(cut, margin=margin), *index.nearest(images)

    def _unpadded(self, images: np.ndarray) -> np.ndarray | None:
        """Their middle, if a border could have made them of an array set's, as LeNet's of MNIST."""
        height, width = self._served.images.size
        top, left = (images.shape[1] - height) / 2, (images.shape[2] - width) / 2
        if self._served.kind != "arrays" or min(top, left) <= 0 or top % 1 or left % 1:
            return None
        return images[:, int(top) : -int(top), int(left) : -int(left)]

    def _search(
        self, sample: Sample, base: Recipe, rows: np.ndarray, likeness: np.ndarray
    ) -> Match:
        surest = np.argsort(-likeness)[:256]
        recipe = infer(base, sample.inputs[surest], self._served.images, rows[surest])
        known = [known for known in self._recipes if known.shape == sample.inputs.shape[1:]]
        if recipe or known:
            return self._verified(sample, recipe or known[-1], rows)
        # With preprocessing that we cannot follow, only all but perfect likeness names an image.
        certain = np.median(likeness) > IDENTICAL
        return Match(sample, None, np.where(certain & (likeness > IDENTICAL), rows, -1))

    def _verified(self, sample: Sample, recipe: Recipe, rows: np.ndarray) -> Match:
        same = errors(recipe.apply(self._served.images, rows), sample.inputs) < SAME
        return Match(sample, recipe, np.where(same, rows, -1))

    def _carried_over(self, origin: Match, fed: Sample) -> Recipe | None:
        """The recipe from before augmentation, with any usual rescaling that came with it."""
        before, after = origin.sample.inputs, fed.inputs
        if origin.recipe is None or origin.share < SOME or before.shape[1:] != after.shape[1:]:
            return None
        for gain, offset in RESCALINGS:
            mean, deviation = before.mean() * gain + offset, before.std() * gain
            is_as_spread = NARROWER < after.std() / deviation < WIDER
            if abs(after.mean() - mean) < MEAN_DRIFT * deviation and is_as_spread:
                return origin.recipe.then(gain, offset)
        return None

    def _mislabelled(self, match: Match) -> float:
        """The classes may be numbered in any order."""
        known = match.rows >= 0
        if match.sample.labels is None or not known.any():
            return 0
        labels, classes = match.sample.labels[known], self._served.labels[match.rows[known]]
        usual = sum(max(Counter(labels[classes == kind]).values()) for kind in np.unique(classes))
        return float(1 - usual / len(labels))

    def _class_of_label(self, match: Match) -> Iterator[tuple[int, int]]:
        if match.sample.labels is None:
            return
        known = match.rows >= 0
        labels, classes = match.sample.labels[known], self._served.labels[match.rows[known]]
        for label in np.unique(labels):
            counts = np.bincount(classes[labels == label])
            if counts.max() >= ONE_CLASS * counts.sum():
                yield int(label), int(counts.argmax())

    def _centred_on(
        self, recipe: Recipe
    ) -> Literal["training", "all training", "test", "other"] | None:
        zero = recipe.channel_means()
        if (
            recipe.per_image
            or np.abs(zero).max() < NEAR_BLACK
            or np.abs(zero - 127.5).max() < NEAR_GREY
        ):
            return None
        thumbnails, cut = self._served.images.thumbnails, self._served.training_size
        if not recipe.keeps_size(self._served.images) or len(thumbnails) == cut:
            return "other"
        parts = thumbnails[:cut], thumbnails[cut:]
        training, test = (
            part.reshape(len(part), -1)
            .sum(axis=0, dtype="uint32")
            .reshape(-1, part.shape[3])
            .mean(axis=0)
            / len(part)
            for part in parts
        )
        if np.ptp(zero) < 1e-3:  # one mean for all channels
            training, test = training.mean(keepdims=True), test.mean(keepdims=True)
        everything = np.average([training, test], axis=0, weights=[len(part) for part in parts])
        # The mean of a part of the training set is near these too, so only an exact match counts.
        if min(np.abs(zero - mean).max() for mean in (test, everything)) < EXACT_MEAN:
            return "test"
        if np.abs(zero - training).max() < EXACT_MEAN:
            return "all training"
        return "training" if np.abs(zero - training).max() < NEAR_MEAN else "other"
