"""Picks out of the evidence what the report draws."""

from cnngrader.grading.work import Work
from cnngrader.records.evidence import Curve, Model
from cnngrader.records.result import Curves, Exhibits, ModelSummary


def exhibits(work: Work) -> Exhibits:
    evidence, measured = work.evidence, work.examination
    augmentations = [effect for model in work.graded_models for effect in work.augmentations(model)]
    return Exhibits(
        network=work.chosen.examination.network if work.chosen else None,
        curves=[curves for model in work.graded_models if (curves := _curves(model, work))],
        accuracy_target=work.assignment.shown_option("accuracy", "target"),
        training_ceiling=work.assignment.shown_option("training_accuracy", "ceiling"),
        classes=evidence.data.classes if evidence.data else [],
        confusion=measured.confusion,
        mistakes=measured.mistakes,
        augmentation=[picture for effect in augmentations for picture in effect.previews][:8],
        cells=evidence.cells,
    )


def model_summaries(work: Work, why: str) -> list[ModelSummary]:
    """Sealed accuracy is shown for graded models alone, or students would choose by it."""
    return [
        ModelSummary(
            label=model.label,
            graded=(graded := any(model is other for other in work.graded_models)),
            why=why if graded else "",
            parameters=model.examination.network.parameters if model.examination.network else None,
            accuracy=model.examination.accuracy if graded else None,
        )
        for model in work.evidence.models
    ]


def _curves(model: Model, work: Work) -> Curves | None:
    """All of a model's fits, end to end."""
    history: dict[str, Curve] = {}
    epochs = 0
    for fit in work.evidence.fits_of(model):
        if fit.was_cut:
            return None
        for name, values in fit.history.items():
            curve = history.setdefault(name, [])
            curve += [None] * (epochs - len(curve)) + values
        epochs += len(fit.epoch_steps)
    history = {name: curve[:5_000] for name, curve in history.items()}
    return Curves(label=model.label, history=history) if history else None
