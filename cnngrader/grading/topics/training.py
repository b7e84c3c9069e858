"""How training went, and whether it is what made the model's weights."""

import math

from cnngrader.common.phrases import percent
from cnngrader.grading.fits import counted_fits, joined_history
from cnngrader.grading.registry import Advice, Harm, finding
from cnngrader.grading.topics.loading import extra_training_data
from cnngrader.grading.work import Work

DIVERGED = 3  # times both the lowest loss and that of guessing, which no noisy epoch reaches
SPENT_EARLY = 0.25  # of the steps: a schedule that ends sooner was not meant to
HEAD_START = 0.35  # above chance, before any training: random weights do not get there
USUAL_RATE, HIGHEST_PEAK = 0.001, 0.003  # Adam's default, and the most that is safe to advise


def falling_rate(work: Work, in_place_of: float = USUAL_RATE) -> str:
    """Advice to use a schedule. It starts above a low rate, or the model would learn less."""
    return work.wording.falling_rate(max(in_place_of, min(3 * in_place_of, HIGHEST_PEAK)))


@finding("Training diverged", harm=Harm.BROKEN_TRAINING)
def diverged(work: Work) -> Advice | None:
    evidence, data = work.evidence, work.evidence.data
    for model in work.graded_models:
        fits = [fit for fit in counted_fits(evidence, model) if fit.history.get("loss")]
        if not fits or not data:
            continue
        losses = joined_history(fits)["loss"]
        # A cross-entropy starts at that of guessing. Other losses have no scale but their own.
        guessing = math.log(len(data.classes)) if data.task == "classes" else abs(losses[0] or 0)
        usual = max(min(filter(None, losses), default=0), guessing)
        if losses[-1] is None:
            # It stays NaN, so the fit to look at is the one in which that began.
            fit = next(fit for fit in fits if fit.history["loss"][-1] is None)
            symptom = "Your loss became NaN"
        elif not (fit := fits[-1]).was_cut and losses[-1] > DIVERGED * usual:
            symptom = f"Your loss climbed to {losses[-1]:.3g}"
        else:
            continue
        rate = fit.compilation.learning_rate
        return Advice(
            f"{symptom}: the weights were thrown further off at each step instead of settling.",
            work.wording.locate(fit),
            f"Lower the learning rate{f' from {rate:.3g}' if rate else ''}; {USUAL_RATE} suits "
            "Adam. Check that the inputs are scaled and hold no NaN.",
        )
    return None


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


@finding("The learning rate runs out early", harm=Harm.BROKEN_TRAINING)
def learning_rate_spent(work: Work) -> Advice | None:
    for _, fit in work.graded_fits:
        if (spent := fit.rate_spent_after) is not None and spent <= SPENT_EARLY:
            return Advice(
                "Your schedule takes the learning rate to almost nothing within the first "
                f"{percent(spent)} of training, so the rest changes little.",
                work.wording.locate(fit),
                f"{work.wording.schedule_unit}: {falling_rate(work)}.",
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
