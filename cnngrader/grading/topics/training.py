"""How training went, and whether it is what made the model's weights."""

import math

from cnngrader.common.phrases import percent
from cnngrader.grading.registry import Advice, Harm, finding
from cnngrader.grading.topics.loading import extra_training_data
from cnngrader.grading.work import Work

HEAD_START = 0.35  # above chance, before any training: random weights do not get there


@finding("Training runs in evaluation mode", harm=Harm.BROKEN_TRAINING)
def training_mode_off(work: Work) -> Advice | None:
    for model, fit in work.graded_fits:
        layers = model.examination.network.layers if model.examination.network else []
        idle = [layer for layer in layers if layer.role == "dropout" and not layer.active]
        if idle and not fit.training_mode:
            return Advice(
                f"Your loop never puts the model in training mode, so `{idle[0].name}` drops "
                "nothing, and any batch normalization learns no statistics.",
                work.wording.locate(fit),
                work.wording.training_mode,
            )
    return None


@finding("Some epochs are cut short", harm=Harm.BROKEN_TRAINING)
def short_epochs(work: Work) -> Advice | None:
    wording = work.wording
    for _, fit in work.graded_fits:
        feed, steps = work.evidence.feed(fit.training), fit.steps_asked
        if not (feed and feed.size and steps and fit.batch_size) or fit.epochs_asked < 2:
            continue
        batches = math.ceil(feed.size / fit.batch_size)
        # A stream carries on where the last epoch stopped, and the epoch ends when it runs out.
        if feed.kind != "arrays" and 0 < (left_over := batches - steps) < steps / 2:
            return Advice(
                f"Your data has {batches} batches and {wording.steps_per_epoch} is {steps}, so "
                f"every second epoch gets only the {left_over} left over. You train half as long "
                "as you think.",
                wording.locate(fit),
                f"Leave {wording.steps_per_epoch} out: {wording.name} knows the length of your "
                "data.",
            )
    return None


@finding("Weights that were not trained here", for_review=True)
def weights_not_trained(work: Work) -> Advice | None:
    if work.evidence.mode == "submitted-model" or not work.evidence.data:
        return None
    step = "training step" if work.in_loop else work.wording.fit
    advice = (
        f"Train the model from scratch with {work.trainer} in the notebook, and load no weights "
        "made elsewhere."
    )
    for model in work.graded_models:
        if model.outside_weights:
            message = f"Your model holds weights that no {step} in this run produced."
            return Advice(message, model.label, advice)
        fits = work.evidence.fits_of(model)
        source = next(filter(None, (fit.outside_numbers for fit in fits)), None)
        if source and not extra_training_data(work):  # or else the file held those images
            return Advice(
                f"Your model's training had {source} to draw on, which could hold weights or "
                "extra images.",
                model.label,
                advice,
            )
        if (start := model.examination.starting_accuracy) is None:
            continue
        # Its own labels may name fewer classes than the data set has.
        content = work.evidence.content(fits[0].training) if fits else None
        classes = len(work.evidence.data.classes)
        chance = 1 / min(classes, (content and content.classes_seen) or classes)
        if start > chance + HEAD_START:
            message = (
                f"Your model already scored {percent(start)} before its first {step}, where "
                f"guessing scores {percent(chance)}."
            )
            return Advice(message, model.label, advice)
    return None
