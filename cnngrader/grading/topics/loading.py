"""How training images are loaded: their source, their labels and the input pipeline."""

import math

from cnngrader.common.phrases import percent
from cnngrader.grading.registry import Advice, Harm, Verdict, check, finding, for_any_model
from cnngrader.grading.topics.splits import FEWEST_MATCHES
from cnngrader.grading.work import Work, at, content_of, graded_fits, validation_feed

MISLABELLED = 0.1  # more than duplicates and mistaken matches can explain


@check
@for_any_model()
def cached_and_prefetched(work: Work) -> Verdict:
    stages = work.feed.stages
    cached = "cache" in stages
    # The folder loader prefetches too, but that does not cover work added after it.
    work_ends = max((at for at, stage in enumerate(stages) if stage.endswith("map")), default=0)
    prefetched = "prefetch" in stages[max(work_ends, stages.index("cache") if cached else 0) :]
    found = " and ".join(["cached"] * cached + ["prefetched"] * prefetched)
    return Verdict(
        (cached + prefetched) / 2,
        f"Your training pipeline is {found or 'neither cached nor prefetched'}."
        if work.feed.kind == "tf.data"
        else "Your training images do not come from a `tf.data` pipeline.",
        expected="cached and prefetched",
        found=found or "neither",
        next_step="Load with `keras.utils.image_dataset_from_directory`, and give `fit` "
        "`train_ds.cache().shuffle(100).prefetch(tf.data.AUTOTUNE)`.",
    )


@check
@for_any_model()
def labels_kept(work: Work) -> Verdict:
    """Training labels name every class, go with their images, and have validation's form."""
    data, feed, validation = work.evidence.data, work.feed, validation_feed(work)
    assert data
    seen, classes = content_of(feed).classes_seen, len(data.classes)
    advice = "Have the function that you map return `(augment(images), labels)`."
    if seen != classes:
        message = f"The data set has {classes} classes, and your training labels name {seen}."
        return Verdict(0, message, f"{classes} classes", str(seen), advice)
    if (wrong := content_of(feed).mislabelled) > MISLABELLED:
        message = f"About {wrong:.0%} of your training images have another class's label."
        advice = (
            "Shuffle, split and filter images and labels together, never one without the other."
        )
        return Verdict(0, message, "each image's own label", next_step=advice)
    if feed.label_width != validation.label_width:
        message = "Your training and validation labels have different forms."
        return Verdict(0, message, validation.labels, feed.labels, advice)
    return Verdict(1, "Your training labels name every class, as your validation labels do.")


@finding("Extra training data", for_review=True)
def extra_training_data(work: Work) -> Advice | None:
    data = work.evidence.data
    for _, fit in graded_fits(work):
        content = work.evidence.content(fit.training)
        if not data or not content or fit.training is None:
            continue
        size = work.evidence.feeds[fit.training].size or 0
        others = content.foreign / content.sampled
        if (
            content.foreign >= FEWEST_MATCHES
            and others > 0.02
            and size > data.training_size + (fit.batch_size or 0)
        ):
            return Advice(
                f"You trained on {size:,} images, and the data set has {data.training_size:,}. "
                f"About {percent(others)} of yours are neither its images nor changed copies of "
                "them.",
                at(fit),
                "Train on the served training images only. To get more variety from them, use "
                "augmentation.",
            )
    return None


@finding("A folder is being read as a class", harm=Harm.MISREAD_DATA)
def nested_dataset_folder(work: Work) -> Advice | None:
    data, folders = work.evidence.data, work.evidence.folders
    if not data or data.kind != "folder":
        return None
    real = set(data.classes)
    # A wrong first try that was put right before training does not count.
    trained = max((fit.cell for _, fit in graded_fits(work)), default=math.inf)
    before = [
        folder
        for folder in folders
        if folder.cell <= trained and (folder.use != "returned" or not work.evidence.fits)
    ]
    nested = [each for each in before[-1:] if _wrappers(each.classes, real)]
    if not (folder := next(iter(nested or [f for f in before if f.use == "unnested"]), None)):
        return None
    listed = ", ".join(f"`{name}`" for name in folder.classes[:8])
    classes = ", ".join(data.classes[:8])
    message = {
        "loaded": f"Keras took each folder in `{folder.path}` for a class and found {listed}, but "
        f"the data set's classes are {classes}.",
        "returned": f"The folder that `get_file` returns holds only {listed}. The classes, "
        f"{classes}, are inside that.",
        "unnested": f"In Keras 3, the folder that `get_file` returns holds only {listed}, so your "
        "code would find no classes in it. It was run as in Keras 2, and that costs nothing.",
    }
    return Advice(
        message[folder.use],
        f"code cell {folder.cell}",
        "Point the loader at the folder that holds the class folders, and check `class_names`. "
        f"`get_file` returns the folder above it, so add `/ '{min(set(folder.classes) - real)}'`.",
        excused=folder.use == "unnested",
    )


def _wrappers(found: list[str], real: set[str]) -> set[str]:
    """Names that are not classes, unless the student has simply renamed every class."""
    return (
        set()
        if len(found) == len(real) and not {"train", "validation"} & set(found)
        else set(found) - real
    )
