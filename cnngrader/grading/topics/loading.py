"""How training images are loaded: their source, their labels and the input pipeline."""

import math

from cnngrader.common.phrases import percent
from cnngrader.grading.blame import Ungraded
from cnngrader.grading.registry import Advice, Harm, Verdict, check, finding, for_any_model
from cnngrader.grading.tasks import require_classes
from cnngrader.grading.topics.labels import MISLABELLED, TOGETHER
from cnngrader.grading.topics.splits import FEWEST_MATCHES
from cnngrader.grading.work import Work
from cnngrader.records.evidence import Data, Feed, Fit

FOREIGN_SHARE = 0.02  # of a sample: fewer may be augmented images that we failed to match


def exceeds_training_set(feed: Feed, fit: Fit, data: Data) -> bool:
    """A stream's size is known only to the nearest batch."""
    return (feed.size or 0) > data.training_size + (fit.batch_size or 0)


@check
@for_any_model()
def cached_and_prefetched(work: Work) -> Verdict:
    stages, wording = work.feed.stages, work.wording
    if work.feed.kind == "batches":
        raise Ungraded("review", "We could not tell where your training loop gets its batches.")
    cached = "cache" in stages
    # The folder loader prefetches too, but that does not cover work added after it.
    work_ends = max((at for at, stage in enumerate(stages) if stage.endswith("map")), default=0)
    prefetched = "prefetch" in stages[max(work_ends, stages.index("cache") if cached else 0) :]
    found = " and ".join(["cached"] * cached + ["prefetched"] * prefetched)
    return Verdict(
        (cached + prefetched) / 2,
        f"Your training pipeline is {found or 'neither cached nor prefetched'}."
        if stages
        else f"Your training images do not come from {wording.pipeline}.",
        expected="cached and prefetched",
        found=found or "neither",
        next_step=wording.cache_and_prefetch.format(trainer=work.trainer),
    )


@check
@for_any_model()
def labels_kept(work: Work) -> Verdict:
    """Training labels name every class, go with their images, and have validation's form."""
    require_classes(work)
    data, feed, validation = work.evidence.data, work.feed, work.validation_feed
    assert data
    seen, classes = work.content(feed).classes_seen, len(data.classes)
    advice = work.wording.keep_labels
    if seen != classes:
        message = f"The data set has {classes} classes, and your training labels name {seen}."
        return Verdict(0, message, f"{classes} classes", str(seen), advice, about="classes")
    if (wrong := work.content(feed).mislabelled) > MISLABELLED:
        message = f"About {wrong:.0%} of your training images have another class's label."
        return Verdict(0, message, "each image's own label", next_step=TOGETHER, about="classes")
    if feed.label_width != validation.label_width:
        message = "Your training and validation labels have different forms."
        return Verdict(0, message, validation.labels, feed.labels, advice)
    return Verdict(1, "Your training labels name every class, as your validation labels do.")


@finding("Extra training data", for_review=True)
def extra_training_data(work: Work) -> Advice | None:
    data = work.evidence.data
    for _, fit in work.graded_fits:
        feed = work.evidence.feed(fit.training)
        if not data or not feed or not feed.content or not exceeds_training_set(feed, fit, data):
            continue
        others = feed.content.foreign / feed.content.sampled
        if feed.content.foreign >= FEWEST_MATCHES and others > FOREIGN_SHARE:
            return Advice(
                f"You trained on {feed.size:,} images, and the data set has "
                f"{data.training_size:,}. About {percent(others)} of yours are neither its images "
                "nor changed copies of them.",
                work.wording.locate(fit),
                "Train on the served training images only. To get more variety from them, use "
                "augmentation.",
            )
    return None


@finding("A folder is being read as a class", harm=Harm.MISREAD_DATA, about="classes")
def nested_dataset_folder(work: Work) -> Advice | None:
    data, folders, wording = work.evidence.data, work.evidence.folders, work.wording
    if not data or (data.kind, data.task) != ("folder", "classes"):
        return None
    real = set(data.classes)
    # A wrong first try that was put right before training does not count.
    trained = max((fit.cell for _, fit in work.graded_fits), default=math.inf)
    before = [
        folder
        for folder in folders
        if folder.cell <= trained and (folder.use != "returned" or not work.evidence.fits)
    ]
    nested = [each for each in before[-1:] if _lists_other_folders(each.classes, real)]
    if not (folder := next(iter(nested or [f for f in before if f.use == "unnested"]), None)):
        return None
    listed = ", ".join(f"`{name}`" for name in folder.classes[:8])
    classes = ", ".join(data.classes[:8])
    message = {
        "loaded": f"{wording.name} took each folder in `{folder.path}` for a class and found "
        f"{listed}, but the data set's classes are {classes}.",
        "returned": f"The folder that {wording.download} returns holds only {listed}. The classes, "
        f"{classes}, are inside that.",
        "unnested": wording.old_folder_layout.format(listed=listed),
    }
    return Advice(
        message[folder.use],
        f"code cell {folder.cell}",
        f"Point the loader at the folder that holds the class folders, and {wording.check_classes}."
        f" {wording.download} returns the folder above it, so add "
        f"`/ '{min(set(folder.classes) - real)}'`.",
        excused=folder.use == "unnested",
    )


def _lists_other_folders(found: list[str], classes: set[str]) -> bool:
    """Whether some name is not a class, unless the student has simply renamed every class."""
    renamed = len(found) == len(classes) and not {"train", "validation"} & set(found)
    return not renamed and not classes.issuperset(found)
