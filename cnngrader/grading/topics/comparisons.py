"""Whether an experiment is sound and honestly reported. Which way it came out plays no part."""

import math
from collections.abc import Iterator
from itertools import combinations

from cnngrader.common.phrases import percent
from cnngrader.grading.blame import Missing, Ungraded
from cnngrader.grading.registry import Advice, Verdict, check, finding
from cnngrader.grading.topics.accuracy import measured
from cnngrader.grading.topics.augmentation import measured_effects
from cnngrader.grading.work import Work, at, content_of, graded_fits
from cnngrader.records.evidence import Fit, Model, Network

ONE_THING = (
    "Build every model with one function, and train each on the same images in the same way."
)
FRESH = (
    "Build a new model for each experiment, best with a function that you call again. `compile` "
    "does not reset weights."
)


@check
def controlled(work: Work, *, baseline: str) -> Verdict:
    """`baseline` trains on plain images, and the models differ in nothing but augmentation."""
    plain, expected = work.about(baseline), "augmentation as the only difference"
    for side in (plain, work):
        _ = side.network, content_of(side.feed)
    if plain.is_augmented(plain.model):
        message = f"`{baseline}` is augmented too, so it is no baseline."
        return Verdict(0, message, expected, next_step="Train it on the plain images.")
    if fault := work.finding("confounded-comparison"):
        return Verdict(0, fault.message, expected, next_step=fault.advice)
    for role in work.assignment.roles:
        other = work.about(role)
        if other.chosen and other.chosen.fits and (changed := list(_fed_differently(plain, other))):
            message = f"`{baseline}` and `{role}` also differ in {' and '.join(changed)}."
            return Verdict(0, message, expected, next_step=ONE_THING)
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
    met = ours < 0.85 * theirs  # two measurements of one augmenter differ a little
    return Verdict(
        met,
        f"`{baseline}` changes its images {'more' if met else 'no more'} than this model does.",
        expected=f"clearly stronger changes in `{baseline}`",
        next_step=f"Give `{baseline}` at least twice the turns and zooms.",
    )


def _strength(work: Work) -> float:
    content_of(work.feed)
    if not work.is_augmented(work.model):
        return 0
    return sum(
        effect.rotation / 90
        + effect.shift
        + effect.zoom
        + effect.lighting
        + 0.1 * effect.horizontal_flip
        + 0.3 * effect.vertical_flip
        for effect in measured_effects(work)
    )


def _feed_is_augmented(work: Work, fit: Fit) -> bool:
    feed = work.evidence.feed(fit.training)
    return bool(feed and (feed.augmentation or (feed.content and feed.content.altered)))


@finding("An experiment continues a trained model")
def model_not_fresh(work: Work) -> Advice | None:
    evidence = work.evidence
    for first, second in combinations(work.assignment.roles, 2):
        one, other = work.about(first).chosen, work.about(second).chosen
        if one and other and set(one.fits) & set(other.fits):
            message = (
                f"`{first}` and `{second}` share trained weights, so one had a head start on the "
                "other."
            )
            return Advice(message, other.label, FRESH)
    for _, fit in graded_fits(work):
        earlier = None if fit.continues is None else evidence.fits[fit.continues]
        # More epochs and fine-tuning continue on purpose. Adding augmentation is an experiment.
        if (
            earlier
            and not fit.pretrained
            and _feed_is_augmented(work, fit)
            and not _feed_is_augmented(work, earlier)
        ):
            return Advice(
                "This run with augmentation starts from the weights that code cell "
                f"{earlier.cell} trained without it. Any gain may come from the extra epochs "
                "alone.",
                at(fit),
                FRESH,
            )
    return None


def _hidden_activations(network: Network) -> set[str]:
    return {layer.activation for layer in network.layers[:-1]} - {"linear"}


def differences(work: Work, one: Model, other: Model) -> Iterator[str]:
    """What two trained models differ in, besides augmentation."""
    networks = one.examination.network, other.examination.network
    if networks[0] and networks[1]:
        idle = ("augmentation", "scaling", "activation", "flatten", "other")
        designs = [
            [layer for layer in network.layers if layer.active and layer.role not in idle]
            for network in networks
            if network
        ]
        dropouts = [
            [layer.settings.get("rate") for layer in design if layer.role == "dropout"]
            for design in designs
        ]
        bodies = [
            [
                (x.role, x.output_shape, x.parameters, x.weight_penalty)
                for x in design
                if x.role != "dropout"
            ]
            for design in designs
        ]
        if dropouts[0] != dropouts[1]:
            yield "their dropout"
        if bodies[0] != bodies[1]:
            yield "their layers"
        elif _hidden_activations(networks[0]) != _hidden_activations(networks[1]):
            yield "their activations"
    ranges = one.examination.input_range, other.examination.input_range
    spans = [high - low for low, high in filter(None, ranges)]
    if len(spans) == 2 and max(spans) > 10 * min(spans) > 0:
        yield "how their inputs are scaled"
    fits = work.evidence.main_fit(one), work.evidence.main_fit(other)
    if fits[0] and fits[1]:
        first, second = fits[0].compilation, fits[1].compilation
        if (first.optimizer, first.weight_decay) != (second.optimizer, second.weight_decay):
            yield "their optimizer"
        # A callback may have lowered the rate by the time that a later fit starts.
        elif len(one.fits) == len(other.fits) == 1 and first.learning_rate != second.learning_rate:
            yield "their learning rate"
        epochs = [
            sum(fit.epochs_asked for fit in work.evidence.fits_of(model)) for model in (one, other)
        ]
        if epochs[0] != epochs[1]:
            yield f"the number of epochs ({epochs[0]} and {epochs[1]})"


@finding("More than one thing changed")
def confounded_comparison(work: Work) -> Advice | None:
    evidence, models = work.evidence, work.graded_models
    pairs = list(combinations(models, 2))
    # Elsewhere, a second model is an attempt to do better, and may change all it likes.
    if not work.assignment.roles and work.assignment.augmentation.is_the_subject and work.chosen:
        plain = [model for model in evidence.models if model.fits and not work.is_augmented(model)]
        pairs = [(model, work.chosen) for model in plain[-1:] if work.is_augmented(work.chosen)]
    for one, other in pairs:
        if not set(one.fits) & set(other.fits) and (changed := list(differences(work, one, other))):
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
    examination, data = measured(work), work.evidence.data
    assert data
    claim, sealed = claim / 100 if claim > 1 else claim, examination.accuracy or 0
    if not 0 <= claim <= 1:
        return False
    evidence, position = work.evidence, work.evidence.models.index(work.model)
    used = [evidence.feeds[use.feed] for use in evidence.evaluations if use.model == position]
    whole = [
        feed
        for feed in used
        if feed.size == data.test_size and feed.content and feed.content.test_images
    ]
    if (
        (served := examination.served_test_accuracy) is not None
        and whole
        and len(whole) == len(used)
    ):
        return abs(claim - served) <= 0.007  # they may have rounded to two places
    # Measured on images of their own choosing, so it can only be held to within sampling error.
    size = min([feed.size for feed in used if feed.size] or [data.training_size // 10 + 1])
    error = math.sqrt(max(sealed * (1 - sealed), 0.02) * (1 / size + 1 / data.sealed_size))
    return abs(claim - sealed) <= 0.007 + 3.5 * error or (
        served is not None and abs(claim - served) <= 0.007
    )


@check
def reported_accuracy(work: Work, *, variable: str) -> Verdict:
    """The score in `variable` is the model's real one, be it good or bad."""
    claim = work.answer(variable).value
    advice = f"Set `{variable}` from what `evaluate` returns for this model on the held-out images."
    if isinstance(claim, bool) or not isinstance(claim, int | float):
        return Verdict(0, f"`{variable}` is not a number.", "one accuracy", next_step=advice)
    true = claim_is_true(work, claim)
    examination = work.examination
    real = percent(examination.served_test_accuracy or examination.accuracy or 0)
    message = (
        f"`{variable}` is the score that we measure too."
        if true
        else f"`{variable}` is {claim:.4g}, but the model scores {real}."
    )
    return Verdict(true, message, f"the measured score, {real}", f"{claim:.4g}", advice)


@finding("A reported score is not the measured one")
def claim_mismatch(work: Work) -> Advice | None:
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
            "Take the score from `evaluate` in the same run, rather than typing it. A "
            "disappointing result costs nothing.",
        )
    return None
