"""Whether training shows the model every class, well mixed, and each image with its own label."""

from collections.abc import Iterator

from cnngrader.common.phrases import some_of
from cnngrader.grading.registry import Advice, Harm, finding
from cnngrader.grading.tasks import require_classes
from cnngrader.grading.work import Work
from cnngrader.records.evidence import Content, Feed, Fit

MISLABELLED = 0.1  # of the images: more than duplicates and mistaken matches can explain
SORTED = 0.9
FOR_EACH_CLASS = 20  # images in a sample, with which chance leaves no class out
TOGETHER = "Shuffle, split and filter images and labels together, never one without the other."


def _labelled(work: Work) -> Iterator[tuple[Fit, Feed, Content]]:
    """What each graded model mostly trained on, unless a finding already says that is wrong."""
    require_classes(work)
    evidence = work.evidence
    if any(each.about == "classes" and not each.excused for each in work.findings):
        return
    for fit in filter(None, map(evidence.main_fit, work.graded_models)):
        feed = evidence.feed(fit.training)
        if feed and feed.content and feed.content.classes_seen:
            yield fit, feed, feed.content


def _is_whole_array(fit: Fit, feed: Feed) -> bool:
    """Then it was sampled as a whole, and the framework shuffles it."""
    return feed.kind == "arrays" and not fit.is_loop


@finding("The training images are not shuffled", harm=Harm.MISREAD_DATA, about="classes")
def batches_sorted(work: Work) -> Advice | None:
    for fit, feed, content in _labelled(work):
        is_known = content.classes_seen > 1 and not fit.was_cut and not _is_whole_array(fit, feed)
        if is_known and content.sorted_by_class > SORTED:
            return Advice(
                "Your training images come sorted by class, so each batch teaches one answer, and "
                "undoes what the earlier ones taught.",
                work.wording.locate(fit),
                work.wording.shuffle,
            )
    return None


@finding("Classes are missing from training", harm=Harm.MISREAD_DATA, about="classes")
def classes_missing(work: Work) -> Advice | None:
    classes = work.evidence.data.classes if work.evidence.data else []
    for fit, feed, content in _labelled(work):
        is_fair = _is_whole_array(fit, feed) or not fit.was_cut
        is_enough = content.sampled >= FOR_EACH_CLASS * len(classes)
        if not is_fair or not is_enough or content.classes_seen >= len(classes):
            continue
        message = f"Your training labels name {content.classes_seen} of the {len(classes)} classes."
        if absent := some_of(f"“{classes[at]}”" for at in content.absent_classes):
            message += f" We saw no training image of {absent}, so the model cannot learn those."
            advice = (
                "Train on every class: filter none out, and shuffle the images before you split "
                "them or take a part."
            )
        else:
            message += " Images of different classes share a label."
            advice = "Keep the data set's own labels."
        return Advice(message, work.wording.locate(fit), advice)
    return None


@finding("The labels no longer match their images", harm=Harm.MISREAD_DATA, about="classes")
def labels_mismatched(work: Work) -> Advice | None:
    for fit, _, content in _labelled(work):
        if content.mislabelled > MISLABELLED:
            return Advice(
                f"About {content.mislabelled:.0%} of your training images come with another "
                "class's label, so there is little that the model can learn from them.",
                work.wording.locate(fit),
                f"{TOGETHER} For arrays, make one `order = np.random.permutation(len(x))`, and "
                "take `x[order]` and `y[order]`.",
            )
    return None
