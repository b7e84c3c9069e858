"""Decides which of a notebook's models to grade. Accuracy plays no part: that would leak."""

from dataclasses import replace

from cnngrader.assignment.schema import FINAL_MODEL
from cnngrader.checks.verdict import Missing, Ungraded
from cnngrader.checks.work import Work
from cnngrader.evidence import Model


def choose(work: Work) -> tuple[Work, str]:
    """The work with its model chosen, and why that one."""
    evidence = work.evidence
    if roles := work.assignment.roles:
        return work.about(roles[-1]), "The assignment names it."
    # One that failed to load from a Drive was most likely a copy of a model that we did see.
    failed = [
        e
        for e in evidence.errors
        if FINAL_MODEL in e.spoiled and not evidence.root(e).needs_outside
    ]
    if FINAL_MODEL in evidence.roles or failed:
        return work.about(FINAL_MODEL), f"It is your `{FINAL_MODEL}`."
    classifiers = [
        model for model in evidence.models if _classifies(model, work)
    ] or evidence.models
    trained = [model for model in classifiers if model.fits]
    verb = "trained" if trained else "built"
    # A checkpoint that was loaded back comes after its original; a bare wrapper comes before it.
    candidates = sorted(
        trained or classifiers, key=lambda model: (model.fits[-1:], bool(model.compilation))
    )
    if not candidates:
        return work, ""
    fitting = [model for model in candidates if _meets_rules(replace(work, chosen=model))]
    if fitting and fitting[-1] is not candidates[-1]:
        why = f"It is the last model that you {verb} which meets the architecture rules."
    else:
        why = f"It is the last model that you {verb}."
    return replace(work, chosen=(fitting or candidates)[-1]), why


def _classifies(model: Model, work: Work) -> bool:
    """False for a pretrained base, or a view of another model's inner layers."""
    network, data = model.examination.network, work.evidence.data
    if network is None or model.compilation:
        return True
    return len(network.output_shape) == 1 and (
        not data or network.output_shape[0] in (1, len(data.classes))
    )


def _meets_rules(work: Work) -> bool:
    for row in work.assignment.criteria:
        if vars(row.check).get("architecture_rule"):
            try:
                if row.check(work, **row.options).credit < 1:
                    return False
            except Missing:
                return False
            except Ungraded:
                continue  # what we cannot judge must not hand the grade to an older model
    return True
