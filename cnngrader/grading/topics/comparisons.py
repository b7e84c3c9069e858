"""Whether an experiment is sound and honestly reported. Which way it came out plays no part."""

import math
from collections.abc import Iterator
from itertools import combinations

from cnngrader.common.phrases import percent
from cnngrader.grading.blame import Missing, Ungraded
from cnngrader.grading.fits import counted_fits, whole_training
from cnngrader.grading.registry import Advice, Verdict, check, finding
from cnngrader.grading.scores import ROUNDING, is_training_score, margin, matching, seen_scores
from cnngrader.grading.topics.accuracy import classified
from cnngrader.grading.topics.augmentation import (
    augmentation_strength,
    feed_is_augmented,
    is_augmented,
    measured_augmentations,
)
from cnngrader.grading.work import Work
from cnngrader.records.evidence import Evidence, Model, Network

GENTLER = 0.85  # of the other's strength: two measurements of one augmenter differ by less
OTHER_SCALE = 10  # times the other's input range: standardizing differs by less, raw pixels by more
# A score on other images than ours may differ by this many standard errors, which an honest one
# exceeds once in 2,000 times. The floor on the variance keeps that room for near-perfect models.
STANDARD_ERRORS, LEAST_VARIANCE = 3.5, 0.02
USUAL_HOLDOUT = 0.1  # of the training images: the size to assume for a set that we did not see


@check
def controlled(work: Work, *, baseline: str) -> Verdict:
    """`baseline` trains on plain images, and the models differ in nothing but augmentation."""
    plain, expected = work.about(baseline), "augmentation as the only difference"
    for side in (plain, work):
        _ = side.network, side.content(side.feed)  # each raises if it is not there
    if is_augmented(plain.evidence, plain.model):
        message = f"`{baseline}` is augmented too, so it is no baseline."
        return Verdict(0, message, expected, next_step="Train it on the plain images.")
    if problem := work.finding("confounded-comparison"):
        return Verdict(0, problem.message, expected, next_step=problem.advice)
    for role in work.assignment.roles:
        other = work.about(role)
        if other.chosen and other.chosen.fits and (changed := list(_fed_differently(plain, other))):
            message = f"`{baseline}` and `{role}` also differ in {' and '.join(changed)}."
            advice = (
                "Build every model with one function, and train each on the same images in the "
                "same way."
            )
            return Verdict(0, message, expected, next_step=advice)
    return Verdict(1, "Your models differ in their augmentation and nothing else.", expected)


def _fed_differently(one: Work, other: Work) -> Iterator[str]:
    batches, sizes = (one.fit.batch_size, other.fit.batch_size), (one.feed.size, other.feed.size)
    if batches[0] and batches[1] and batches[0] != batches[1]:
        yield f"their batch size ({batches[0]} and {batches[1]})"
    # A pipeline's size is known only to the nearest batch.
    if sizes[0] and sizes[1] and abs(sizes[0] - sizes[1]) > max(size or 0 for size in batches):
        yield f"the number of training images ({sizes[0]:,} and {sizes[1]:,})"


@check
def gentler(work: Work, *, baseline: str) -> Verdict:
    """The model's augmentation is clearly weaker than that of `baseline`."""
    ours, theirs = _strength(work), _strength(work.about(baseline))
    met = ours < GENTLER * theirs
    return Verdict(
        met,
        f"`{baseline}` changes its images {'more' if met else 'no more'} than this model does.",
        expected=f"clearly stronger changes in `{baseline}`",
        next_step=f"Give `{baseline}` at least twice the turns and zooms.",
    )


def _strength(work: Work) -> float:
    work.content(work.feed)
    if is_augmented(work.evidence, work.model):
        measured_augmentations(work)  # raises if its strength is unknown
    return augmentation_strength(work.evidence, work.model)


@finding("An experiment continues a trained model")
def model_not_fresh(work: Work) -> Advice | None:
    evidence = work.evidence
    advice = (
        "Build a new model for each experiment, best with a function that you call again. "
        f"{work.wording.weights_persist}"
    )
    for first, second in combinations(work.assignment.roles, 2):
        one, other = work.about(first).chosen, work.about(second).chosen
        if one and other and set(one.fits) & set(other.fits):
            message = (
                f"`{first}` and `{second}` share trained weights, so one had a head start on the "
                "other."
            )
            return Advice(message, other.label, advice)
    for _, fit in work.graded_fits:
        earlier = None if fit.continues is None else evidence.fits[fit.continues]
        # More epochs and fine-tuning continue on purpose. Adding augmentation is an experiment.
        if (
            earlier
            and not fit.pretrained
            and feed_is_augmented(evidence.feed(fit.training))
            and not feed_is_augmented(evidence.feed(earlier.training))
        ):
            return Advice(
                "This run with augmentation starts from the weights that code cell "
                f"{earlier.cell} trained without it. Any gain may come from the extra epochs "
                "alone.",
                work.wording.locate(fit),
                advice,
            )
    return None


def _hidden_activations(network: Network) -> set[str]:
    return {layer.activation for layer in network.layers[:-1]} - {"linear"}


def differences(evidence: Evidence, one: Model, other: Model) -> Iterator[str]:
    """What two trained models differ in, besides augmentation."""
    if (ours := one.examination.network) and (theirs := other.examination.network):
        if _dropout_rates(ours) != _dropout_rates(theirs):
            yield "their dropout"
        if _body(ours) != _body(theirs):
            yield "their layers"
        elif _hidden_activations(ours) != _hidden_activations(theirs):
            yield "their activations"
    ranges = one.examination.input_range, other.examination.input_range
    spans = [high - low for low, high in filter(None, ranges)]
    if len(spans) == 2 and max(spans) > OTHER_SCALE * min(spans) > 0:
        yield "how their inputs are scaled"
    if (first := whole_training(evidence, one)) and (second := whole_training(evidence, other)):
        optimizers = {
            (fit.compilation.optimizer, fit.compilation.weight_decay) for fit in (first, second)
        }
        # Rates are compared at the start, as a callback may have lowered one for a later fit.
        rates = {counted_fits(evidence, each)[0].compilation.learning_rate for each in (one, other)}
        if len(optimizers) > 1:
            yield "their optimizer"
        elif len(rates) > 1:
            yield "their learning rate"
        if first.epochs_asked != second.epochs_asked:
            yield f"the number of epochs ({first.epochs_asked} and {second.epochs_asked})"


def _dropout_rates(network: Network) -> list[object]:
    return [layer.settings.get("rate") for layer in network.having("dropout")]


def _body(network: Network) -> list[object]:
    layers = network.having(
        "convolution", "pooling", "global-pooling", "dense", "batch-normalization"
    )
    return [(each.role, each.output_shape, each.parameters, each.weight_penalty) for each in layers]


def plain_rival(work: Work) -> Model | None:
    """What an augmented model is compared with, where the rubric gives no model a role."""
    evidence, assignment = work.raw_evidence, work.assignment
    # Elsewhere, a second model is an attempt to do better, and may change all it likes.
    if assignment.roles or not assignment.augmentation.is_the_subject or not work.chosen:
        return None
    plain = [each for each in evidence.models if each.fits and not is_augmented(evidence, each)]
    return plain[-1] if plain and is_augmented(evidence, work.chosen) else None


@finding("More than one thing changed")
def confounded_comparison(work: Work) -> Advice | None:
    evidence, models = work.evidence, work.graded_models
    pairs = list(combinations(models, 2))
    if plain := plain_rival(work):
        pairs = [(plain, work.model)]
    for one, other in pairs:
        if not set(one.fits) & set(other.fits) and (
            changed := list(differences(evidence, one, other))
        ):
            return Advice(
                f"{one.label} and {other.label} also differ in {' and '.join(changed)}, so you "
                "cannot tell what augmentation alone did.",
                other.label,
                "Change one thing at a time: build both with one function, and train them with "
                "the same settings.",
            )
    return None


def claim_is_true(work: Work, claim: float) -> bool:
    """Whether a reported score, as a fraction or a percentage, is the one that we measured."""
    examination, evidence, data = classified(work), work.evidence, work.evidence.data
    assert data
    claim = claim / 100 if claim > 1 else claim
    served, sealed = examination.served_test_accuracy, examination.accuracy or 0
    if not 0 <= claim <= 1 or is_training_score(work, claim):
        return False
    position = evidence.models.index(work.model)
    used = [evidence.feeds[use.feed] for use in evidence.evaluations if use.model == position]
    if served is not None:
        if abs(claim - served) <= ROUNDING:
            return True
        if used and all(
            feed.size == data.test_size and feed.content and feed.content.test_images
            for feed in used
        ):
            return False
    # Measured on images of their own choosing, so it can only be held to within sampling error.
    assumed = int(USUAL_HOLDOUT * data.training_size) + 1
    size = min((feed.size for feed in used if feed.size), default=assumed)
    variance = max(sealed * (1 - sealed), LEAST_VARIANCE) * (1 / size + 1 / data.sealed_size)
    is_near = abs(claim - sealed) <= ROUNDING + STANDARD_ERRORS * math.sqrt(variance)
    if not is_near or used or matching(seen_scores(work, held_out_only=True), claim):
        return is_near
    # The size was only assumed, and so small a set would excuse another model's score too.
    if abs(claim - sealed) > ROUNDING + margin(sealed, data.sealed_size):
        raise Ungraded(
            "review",
            f"You report {percent(claim)} and the model scores {percent(sealed)}. We did not see "
            "which images you scored it on, so a person will judge that difference.",
        )
    return True


@check
def reported_accuracy(work: Work, *, variable: str) -> Verdict:
    """The score in `variable` is the model's real one, be it good or bad."""
    claim = work.answer(variable).value
    advice = (
        f"Set `{variable}` from what {work.wording.evaluate} returns for this model on the "
        "held-out images."
    )
    if isinstance(claim, bool) or not isinstance(claim, int | float):
        return Verdict(0, f"`{variable}` is not a number.", "one accuracy", next_step=advice)
    true = claim_is_true(work, claim)
    examination = work.examination
    real = percent(examination.served_test_accuracy or examination.accuracy or 0)
    if not true:
        message = f"`{variable}` is {claim:.4g}, but the model scores {real}.{_origin(work, claim)}"
    elif source := matching(seen_scores(work, held_out_only=True), claim):
        message = f"`{variable}` is the score that we measure too. {source.why}"
    else:
        sealed = percent(examination.accuracy or 0)
        message = (
            f"`{variable}` is as near to the sealed {sealed} as a score on other images may be."
        )
    return Verdict(true, message, f"the measured score, {real}", f"{claim:.4g}", advice)


def _origin(work: Work, claim: float) -> str:
    """Where a wrong score may have been taken from."""
    if source := matching(seen_scores(work), claim):
        return f" Your figure matches another of its scores ({source.title.lower()})."
    for role in work.assignment.roles:
        if source := matching(seen_scores(work.about(role))[:1], claim):
            return f" Your figure matches a score of `{role}` ({source.title.lower()})."
    return ""


@finding("A reported score is not the measured one")
def claim_mismatch(work: Work) -> Advice | None:
    if work.evidence.mode == "quick":
        return None
    for row in work.assignment.rows_using("reported_accuracy"):
        about, variable = work.about(row.model) if row.model else work, row.options["variable"]
        try:
            claim = work.answer(variable).value
            if row.hidden or not isinstance(claim, int | float) or claim_is_true(about, claim):
                continue
        except (Missing, Ungraded):
            continue
        real = about.examination.served_test_accuracy or about.examination.accuracy or 0
        return Advice(
            f"You report {claim:.4g} in `{variable}`, and that model scores {percent(real)}.",
            f"`{variable}`",
            f"Take the score from {work.wording.evaluate} in the same run, rather than typing it. "
            "A disappointing result costs nothing.",
        )
    return None
