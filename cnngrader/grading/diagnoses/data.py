"""Findings about which images were used for what."""

import math

from cnngrader.common.phrases import percent
from cnngrader.grading.diagnoses.registry import Advice, Harm, at, diagnosis, graded_fits
from cnngrader.grading.terms import SPLIT
from cnngrader.grading.work import Work
from cnngrader.records.evidence import Content

# Public sets hold a few identical images, so fewer matches than this prove nothing.
FEWEST_MATCHES = 8


def share_of_test(content: Content | None) -> float:
    if content is None or len(content.test_images) < FEWEST_MATCHES:
        return 0
    return len(content.test_images) / content.sampled


@diagnosis("Trained on test images", for_review=True)
def trained_on_test_data(work: Work) -> Advice | None:
    advice = (
        "Give `fit` the training images only. A score on images that a model has trained on says "
        "nothing."
    )
    for _, fit in graded_fits(work):
        if (share := share_of_test(work.evidence.content(fit.training))) > 0.005:
            return Advice(
                f"About {percent(share)} of the images that you trained on are test images.",
                at(fit),
                advice,
            )
    # Where augmentation hides the images, a model still gives itself away by knowing them too well.
    data = work.evidence.data
    for model in work.graded_models:
        served, sealed = model.examination.served_test_accuracy, model.examination.accuracy
        if data and served is not None and sealed is not None:
            # Half of a served test set may be mirrored copies.
            noise = math.sqrt(0.25 * (2 / data.test_size + 1 / data.sealed_size))
            if served - sealed > max(0.05, 5 * noise):
                message = (
                    f"Your model scores {percent(served)} on the test images that it could see, "
                    f"and only {percent(sealed)} on sealed ones of the same kind. Chance cannot "
                    "explain that gap."
                )
                return Advice(message, model.label, advice)
    return None


@diagnosis("Extra training data", for_review=True)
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


@diagnosis("Validation images are also training images")
def validation_overlaps_training(work: Work) -> Advice | None:
    evidence = work.evidence
    for _, fit in graded_fits(work):
        training, validation = evidence.content(fit.training), evidence.content(fit.validation)
        if not training or not validation or fit.training is None:
            continue
        trained_on = set(training.training_images)
        shared = len(trained_on.intersection(validation.training_images))
        # Both are samples, so scale up by the part of the training feed that we did not see.
        seen = min(1, training.sampled / (evidence.feeds[fit.training].size or training.sampled))
        share = min(1, shared / seen / validation.sampled)
        if shared >= FEWEST_MATCHES and share > 0.05:
            return Advice(
                f"About {100 * share:.0f}% of your validation images are also among those you "
                "trained on, so the validation score flatters the model.",
                at(fit),
                "Split once, and keep the parts apart. With `validation_split` on a folder, give "
                "both subsets the same `seed`.",
            )
    return None


@diagnosis("The test set is used for validation")
def test_set_as_validation(work: Work) -> Advice | None:
    evidence, data = work.evidence, work.evidence.data
    if not data or data.kind != "arrays":  # the held-out folder of a folder set is for validation
        return None
    for _, fit in graded_fits(work):
        if fit.validation is None or share_of_test(evidence.content(fit.validation)) <= 0.5:
            continue
        # Cutting the test set in two, and keeping one part back, is sound.
        if (evidence.feeds[fit.validation].size or data.test_size) > 0.8 * data.test_size:
            return Advice(
                "You validate on the test images. Every choice that you make by watching them "
                "makes the final test score a little too good.",
                at(fit),
                f"Cut a validation set from the training images, as in {SPLIT}, and use the test "
                "set once, at the end.",
            )
    return None


@diagnosis("A folder is being read as a class", harm=Harm.MISREAD_DATA)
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


@diagnosis("Weights that were not trained here", for_review=True)
def weights_not_trained(work: Work) -> Advice | None:
    if work.evidence.mode == "submitted-model" or not work.evidence.data:
        return None
    advice = (
        "Train the model from scratch with `fit` in the notebook, and load no weights made "
        "elsewhere."
    )
    for model in work.graded_models:
        if model.outside_weights:
            return Advice(
                "Your model holds weights that no `fit` in this run produced.", model.label, advice
            )
        fits = work.evidence.fits_of(model)
        source = next(filter(None, (fit.outside_numbers for fit in fits)), None)
        if source and not extra_training_data(work):  # which is then what the file held
            return Advice(
                f"Your model's training had {source} to draw on, which could hold weights or "
                "extra images.",
                model.label,
                advice,
            )
        # Its own labels may name fewer classes than the data set has.
        content = work.evidence.content(fits[0].training) if fits else None
        classes = len(work.evidence.data.classes)
        chance = 1 / min(classes, (content and content.classes_seen) or classes)
        start = model.examination.starting_accuracy
        if start is not None and start > chance + 0.35:
            message = (
                f"Your model already scored {percent(start)} before its first `fit`, where "
                f"guessing scores {percent(chance)}."
            )
            return Advice(message, model.label, advice)
    return None
