"""How training went, and whether it is what made the model's weights."""

import math

from cnngrader.common.phrases import percent
from cnngrader.grading.frameworks import falling_rate
from cnngrader.grading.registry import Advice, Harm, finding
from cnngrader.grading.topics.loading import extra_training_data
from cnngrader.grading.work import Work, at, graded_fits


@finding("Training diverged", harm=Harm.BROKEN_TRAINING)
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


@finding("The learning rate runs out early", harm=Harm.BROKEN_TRAINING)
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


@finding("Some epochs are cut short", harm=Harm.BROKEN_TRAINING)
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


@finding("Weights that were not trained here", for_review=True)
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
