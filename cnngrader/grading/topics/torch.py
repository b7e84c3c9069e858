"""The findings that are about PyTorch itself, where a loop does by hand what `fit` would."""

from cnngrader.grading.registry import Advice, Harm, finding
from cnngrader.grading.work import Work
from cnngrader.records.evidence import SlipName


def _slip(work: Work, name: SlipName, message: str, advice: str) -> Advice | None:
    """Where it was made in training the graded model, or after that."""
    since = min((fit.cell for _, fit in work.graded_fits), default=0)
    cells = [slip.cell for slip in work.evidence.slips if slip.name == name and slip.cell >= since]
    return Advice(message, f"code cell {cells[0]}", advice) if cells else None


@finding("Gradients are never cleared", harm=Harm.BROKEN_TRAINING)
def gradients_not_cleared(work: Work) -> Advice | None:
    return _slip(
        work,
        "gradients-not-cleared",
        "`backward` adds to the gradients that are there, so each step repeats all earlier ones.",
        "Call `optimizer.zero_grad()` once for each step.",
    )


@finding("The optimizer belongs to another model", harm=Harm.BROKEN_TRAINING)
def optimizer_of_another_model(work: Work) -> Advice | None:
    return _slip(
        work,
        "optimizer-of-another-model",
        "Your optimizer holds none of this model's parameters, so its steps change nothing.",
        "Make the optimizer anew, from `model.parameters()`, after you make the model.",
    )


@finding("The scheduler is never stepped", about="rate")
def scheduler_not_stepped(work: Work) -> Advice | None:
    return _slip(
        work,
        "scheduler-not-stepped",
        "Your scheduler is not stepped during training, so the learning rate never changes.",
        "Call `scheduler.step()` after each epoch, or for `OneCycleLR` after each batch.",
    )


@finding("The model is scored in training mode")
def scored_in_training_mode(work: Work) -> Advice | None:
    return _slip(
        work,
        "scored-in-training-mode",
        "You score the model with dropout on, or with batch normalization learning from those "
        "images, so the figure that you print is not the model's real one.",
        "Call `model.eval()` before you score it, and `model.train()` before you train on.",
    )


@finding("Training goes on in evaluation mode", harm=Harm.BROKEN_TRAINING)
def training_mode_not_restored(work: Work) -> Advice | None:
    return _slip(
        work,
        "training-mode-not-restored",
        "After `model.eval()` your loop trains on in that mode, with dropout off and batch "
        "normalization frozen.",
        work.wording.training_mode,
    )


@finding("Softmax is applied twice", harm=Harm.BROKEN_TRAINING, about="loss")
def softmax_before_cross_entropy(work: Work) -> Advice | None:
    is_doubled = work.network.output_activation == "softmax" and work.compilation.from_logits
    if not is_doubled or work.wording.finds_logits:
        return None
    return Advice(
        "`CrossEntropyLoss` applies softmax itself. Given probabilities, it can never be sure of "
        "a class, and the gradients stay small.",
        work.model.label,
        "Take the softmax out of your model, and return the last `Linear` layer's output as it is.",
    )
