"""Decides which of a notebook's models to grade. Accuracy plays no part: that would leak."""

import math
from dataclasses import replace

from cnngrader.grading.blame import Missing, Ungraded, ended_its_training
from cnngrader.grading.topics.augmentation import (
    augmentation_strength,
    augmentations,
    excesses,
    is_augmented,
)
from cnngrader.grading.work import Work
from cnngrader.records.evidence import Model
from cnngrader.records.rubric import FINAL_MODEL, Criterion


def choose(work: Work) -> tuple[Work, str]:
    """The work with its model chosen, and why that one."""
    evidence = work.raw_evidence
    if roles := work.assignment.roles:
        work = _with_roles_filled(work).about(roles[-1])
        if work.graded_models:
            return work, "It has a role in this comparison."
        return replace(work, chosen=_any_model(work)), "No model has a role, so it is the last one."
    # If setting `final_model` failed, that error is what gets graded. But where the statement had
    # trained first, or only lacked a file, the choice falls to the notebook's other models.
    failed = [
        error
        for error in evidence.errors
        if FINAL_MODEL in error.spoiled
        and not (error.after_training or evidence.root(error).needs_outside)
    ]
    if FINAL_MODEL in evidence.roles or failed:
        return work.about(FINAL_MODEL), f"It is your `{FINAL_MODEL}`."
    whole = [model for model in evidence.models if _does_the_task(model, work)] or evidence.models
    trained = [model for model in whole if model.fits or model.unwatched_training]
    trained = [model for model in trained if not ended_its_training(evidence, model)] or trained
    verb = "trained" if trained else "built"
    candidates = sorted(trained or whole, key=lambda model: _recency(model, trained))
    if not candidates:
        return work, ""
    fitting = [model for model in candidates if meets_rules(replace(work, chosen=model))]
    if fitting and fitting[-1] is not candidates[-1]:
        why = f"It is the last model that you {verb} which meets the architecture rules."
    else:
        why = f"It is the last model that you {verb}."
    return replace(work, chosen=(fitting or candidates)[-1]), why


def work_for(row: Criterion, work: Work) -> Work:
    """The work as one row sees it.

    Where a comparison lacks a row's model, what holds for any of its models is judged on another.
    """
    if not row.model:
        return work
    about = work.about(row.model)
    if about.chosen or not row.suits_any_model:
        return about
    return replace(about, chosen=next(iter(work.graded_models), None))


def _any_model(work: Work) -> Model | None:
    models = [model for model in work.raw_evidence.models if _does_the_task(model, work)]
    return max(reversed(models), key=lambda model: bool(model.fits), default=None)


def _with_roles_filled(work: Work) -> Work:
    """Give a comparison's roles to models with other names, where it is plain which is which."""
    evidence, assignment = work.raw_evidence, work.assignment
    lost = {name for error in evidence.errors for name in error.spoiled}
    missing = [role for role in assignment.roles if role not in {*evidence.roles, *lost}]
    missing.sort(key=assignment.augmentation.exempt.__contains__)
    named = [evidence.models[at] for role, at in evidence.roles.items() if role in assignment.roles]
    spare = [
        model
        for model in evidence.models
        if model.fits and model.compilation and all(model.fits != other.fits for other in named)
    ]
    spare = list({tuple(model.fits): model for model in spare}.values())  # drop reloaded copies
    spare.sort(key=lambda model: augmentation_strength(evidence, model))
    augmented_roles = {row.model for row in assignment.rows_using("augmented")}
    roles, notes = dict(evidence.roles), list(evidence.notes)
    for augmented in (False, True):
        open_roles = [role for role in missing if (role in augmented_roles) == augmented]
        models = [model for model in spare if is_augmented(evidence, model) == augmented]
        if len(models) <= len(open_roles):
            # If even the gentlest overdoes it, the roles left unfilled are the gentle ones.
            if models and _overdoes_it(work, models[0]):
                open_roles = open_roles[-len(models) :]
            for role, model in zip(open_roles, models, strict=False):
                roles[role] = evidence.models.index(model)
                notes.append(f"You define no `{role}`, so {model.label} was graded as that.")
    return replace(work, raw_evidence=evidence.model_copy(update={"roles": roles, "notes": notes}))


def _overdoes_it(work: Work, model: Model) -> bool:
    bounds = work.assignment.augmentation
    return any(any(excesses(effect, bounds)) for effect in augmentations(work.raw_evidence, model))


def _recency(model: Model, trained: list[Model]) -> tuple[float, bool, bool]:
    """A checkpoint that is loaded back after a model's training takes that model's place."""
    if model.unwatched_training:  # it may have come last, so never pass it over
        return math.inf, False, False
    watched = [other for other in trained if other.fits]
    last_fits = [other.fits[-1] for other in watched if other.fits[:1] == model.fits[:1]]
    restored = bool(last_fits) and model.fits_before > max(last_fits)
    last_fit = max(last_fits) if restored else max(model.fits, default=-1)
    return last_fit, bool(model.compilation), restored


def _does_the_task(model: Model, work: Work) -> bool:
    """False for a pretrained base, or a view of another model's inner layers."""
    network, data = model.examination.network, work.raw_evidence.data
    if network is None or model.compilation:
        return True
    if data and data.task == "numbers":
        return math.prod(side or 1 for side in network.output_shape) == data.target_size
    if data and data.task == "masks":  # the channels are first in some frameworks
        ends = {*network.output_shape[:1], *network.output_shape[-1:]}
        return len(network.output_shape) == 2 or not ends.isdisjoint({1, len(data.classes)})
    return len(network.output_shape) == 1 and (
        not data or network.output_shape[0] in (1, len(data.classes))
    )


def meets_rules(work: Work) -> bool:
    for row in work.assignment.criteria:
        if row.is_architecture_rule:
            try:
                if row.check(work, **row.options).credit < vars(row.check).get("enough", 1):
                    return False
            except Missing:
                return False
            except Ungraded:
                continue  # what we cannot judge must not hand the grade to an older model
    return True
