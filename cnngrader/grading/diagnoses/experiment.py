"""Findings about whether a comparison shows what it seems to."""

from collections.abc import Iterator
from itertools import combinations

from cnngrader.common.phrases import percent
from cnngrader.grading.accuracy import claim_is_true
from cnngrader.grading.diagnoses.registry import Advice, Harm, at, diagnosis, graded_fits
from cnngrader.grading.verdict import Missing, Ungraded
from cnngrader.grading.work import Work
from cnngrader.records.evidence import Fit, Model, Network

FRESH = (
    "Build a new model for each experiment, best with a function that you call again. `compile` "
    "does not reset weights."
)


def _feed_is_augmented(work: Work, fit: Fit) -> bool:
    feed = work.evidence.feed(fit.training)
    return bool(feed and (feed.augmentation or (feed.content and feed.content.altered)))


@diagnosis("An experiment continues a trained model")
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


@diagnosis("More than one thing changed")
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


@diagnosis("A reported score is not the measured one")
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


@diagnosis("The pretrained base is not frozen", harm=Harm.BROKEN_TRAINING)
def base_not_frozen(work: Work) -> Advice | None:
    for model in work.graded_models:
        # Unfreezing later, once the head has been trained, is fine-tuning.
        for fit in work.evidence.fits_of(model)[:1]:
            if fit.pretrained and fit.pretrained_trainable > 0.5:
                return Advice(
                    f"Training could change {fit.pretrained_trainable:.0%} of the "
                    f"`{fit.pretrained}` weights from its first step, when the untrained head "
                    "sends them large, random updates.",
                    at(fit),
                    "Set `base.trainable = False` before `compile`, and train the head first.",
                )
    return None
