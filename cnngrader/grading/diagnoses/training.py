"""Findings about how training went."""

import math

from cnngrader.common.phrases import percent
from cnngrader.grading.diagnoses.registry import Advice, Harm, at, diagnosis, graded_fits
from cnngrader.grading.terms import BINARY_LOSSES, falling_rate
from cnngrader.grading.work import Work


@diagnosis("Training diverged", harm=Harm.BROKEN_TRAINING)
def diverged(work: Work) -> Advice | None:
    data = work.evidence.data
    for _, fit in graded_fits(work):
        losses = fit.history.get("loss", [])
        if not losses or not data:
            continue
        if losses[-1] is None:
            symptom = "Your loss became NaN"
        elif len(losses) > 1 and losses[-1] > max(
            3 * min(filter(None, losses), default=0), 3 * math.log(len(data.classes))
        ):
            symptom = f"Your loss climbed to {losses[-1]:.3g}"
        else:
            continue
        rate = fit.compilation.learning_rate
        return Advice(
            f"{symptom}: the weights were thrown further off at each step instead of settling.",
            at(fit),
            f"Lower the learning rate{f' from {rate:.3g}' if rate else ''}; 0.001 suits Adam. "
            "Check that the inputs are scaled and hold no NaN.",
        )
    return None


@diagnosis("The learning rate runs out early", harm=Harm.BROKEN_TRAINING)
def learning_rate_spent(work: Work) -> Advice | None:
    for _, fit in graded_fits(work):
        if fit.rate_spent_after is not None and fit.rate_spent_after <= 0.25:
            return Advice(
                "Your schedule takes the learning rate to almost nothing within the first "
                f"{percent(fit.rate_spent_after)} of training, so the rest changes little.",
                at(fit),
                f"A schedule's `decay_steps` counts batches, not epochs: {falling_rate()}.",
            )
    return None


@diagnosis("Some epochs are cut short", harm=Harm.BROKEN_TRAINING)
def short_epochs(work: Work) -> Advice | None:
    for _, fit in graded_fits(work):
        feed = work.evidence.feed(fit.training)
        if (
            not feed
            or not feed.size
            or not fit.steps_asked
            or not fit.batch_size
            or fit.epochs_asked < 2
        ):
            continue
        batches = math.ceil(feed.size / fit.batch_size)
        # Keras carries on where the last epoch stopped, and ends the epoch when the data runs out.
        left_over = batches % fit.steps_asked
        if (
            feed.kind != "arrays"
            and batches // fit.steps_asked == 1
            and 0 < left_over < fit.steps_asked / 2
        ):
            return Advice(
                f"Your data has {batches} batches and `steps_per_epoch` is {fit.steps_asked}, so "
                f"every second epoch gets only the {left_over} left over. You train half as long "
                "as you think.",
                at(fit),
                "Leave `steps_per_epoch` out: Keras knows the length of your data.",
            )
    return None


@diagnosis("The labels do not match the loss", harm=Harm.MISREAD_DATA)
def labels_do_not_match_loss(work: Work) -> Advice | None:
    evidence = work.evidence
    # A fit that Keras refused shaped no model, but is exactly where this shows.
    refused = [fit for fit in evidence.fits if fit.ending == "error"]
    fits = [*(fit for _, fit in graded_fits(work)), *refused]
    for fit in fits:
        feed, loss = evidence.feed(fit.training), fit.compilation.loss
        if not feed or not evidence.data:
            continue
        many = len(evidence.data.classes) > 2
        right = (
            "sparse_categorical_crossentropy"
            if feed.labels == "sparse"
            else "categorical_crossentropy"
        )
        wrong = {
            "categorical_crossentropy",
            "sparse_categorical_crossentropy",
            "mean_squared_error",
        } - {right}
        if feed.labels == "one-hot" or not many:
            wrong.discard("mean_squared_error")
        if feed.labels != "none" and (loss in wrong or (many and loss in BINARY_LOSSES)):
            kind = "class numbers" if feed.labels == "sparse" else "one-hot rows"
            right = (
                right
                if many or feed.labels == "one-hot" or work.network.output_shape != [1]
                else "binary_crossentropy"
            )
            return Advice(
                f"Your labels are {kind}, for {len(evidence.data.classes)} classes, and `{loss}` "
                "does not read them that way.",
                at(fit),
                f"Compile with `loss='{right}'`.",
            )
    return None
