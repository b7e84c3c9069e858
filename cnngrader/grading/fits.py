"""How a model's several fits add up to one training."""

from collections.abc import Callable

from cnngrader.records.evidence import MAX_EPOCHS, Curve, Evidence, Fit, Model

# What holds for this share of the images that a model trained on counts in full. It lets a second
# stage count that is a third as long as the first, and gives a few batches next to nothing.
SUBSTANTIAL_SHARE = 0.25
ZERO_RATE = 1e-8  # a learning rate that is a thousandth of what careful fine-tuning uses


def whole_training(evidence: Evidence, model: Model) -> Fit | None:
    """The model's main fit, with the epochs, curves and ending of all its fits, end to end."""
    if not (main := evidence.main_fit(model)):
        return None
    fits = counted_fits(evidence, model)
    return main.model_copy(
        update={
            "epochs_asked": sum(fit.epochs_asked for fit in fits),
            "epoch_steps": [steps for fit in fits for steps in fit.epoch_steps],
            "rates": [rate for fit in fits for rate in fit.rates],
            "history": joined_history(fits),
            "ending": next((fit for fit in fits if fit.was_cut), fits[-1]).ending,
            "planned_images": sum(fit.planned_images for fit in fits),
        }
    )


def counted_fits(evidence: Evidence, model: Model) -> list[Fit]:
    """All but those that idled at a rate of zero. Gentle fine-tuning is still training."""
    moving = {id(fit) for fit, _ in evidence.training_shares(model)}
    return [
        fit
        for fit in evidence.fits_of(model)
        if id(fit) in moving or (rate := fit.compilation.learning_rate) is None or rate >= ZERO_RATE
    ]


def joined_history(fits: list[Fit]) -> dict[str, Curve]:
    history: dict[str, Curve] = {}
    epochs = 0
    for fit in fits:
        for name, values in fit.history.items():
            curve = history.setdefault(name, [])
            curve += [None] * (epochs - len(curve)) + values
        epochs += len(fit.epoch_steps)
    return {name: curve[:MAX_EPOCHS] for name, curve in history.items()}


def sustained(evidence: Evidence, model: Model, strength: Callable[[Fit], float]) -> float:
    """The mean of `strength`, capped at 1, over the substantial share where it is highest."""
    parts = [(min(1, strength(fit)), share) for fit, share in evidence.training_shares(model)]
    total, left = 0.0, SUBSTANTIAL_SHARE
    for value, share in sorted(parts, reverse=True):
        total += value * min(share, left)
        left -= min(share, left)
    return round(total / SUBSTANTIAL_SHARE, 9)
