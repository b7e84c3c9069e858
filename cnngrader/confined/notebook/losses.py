"""Reads a step's loss from its slopes: its labels, its weights, and any penalty beside them."""

from collections.abc import Sequence

import numpy as np

from cnngrader.confined.notebook.batches import Batch, are_probabilities
from cnngrader.confined.notebook.loops import ROUNDING, LoopTraining


def weigh_loss(
    training: LoopTraining,
    batch: Batch,
    total: float,
    parts: Sequence[np.ndarray],
    *,
    is_own: bool,
) -> tuple[str, bool] | None:
    """`parts` are the values of the framework's losses, each followed by the total's slope there.

    For a loss of the student's own they are the outputs and their slope. If that one turns out to
    be a cross-entropy, this returns its name and whether it takes logits.
    """
    term, scale = None, 1.0
    if parts and not is_own:
        values, slopes = parts[::2], parts[1::2]
        term = float(sum(map(np.vdot, values, slopes)))
        scale = float(sum(slope.sum() for slope in slopes))
        is_by_image = [slope.shape for slope in slopes] == [batch.images.shape[:1]]
        if is_by_image and batch.weights is None:
            batch.weights = slopes[0]
    elif parts and (slope := parts[1]).ndim == 2:
        if batch.labels is None:  # the output that it pushes up
            batch.label(slope.argmin(axis=1) if slope.shape[1] > 1 else 1 * (slope[:, 0] < 0))
        term, scale = batch.cross_entropy(slope) or (None, 1.0)
    batch.figures.setdefault("loss", total / (scale or 1))
    if not term or scale <= 0 or not np.isfinite(term + total):
        return None
    training.add_excess((total - term) / scale, term / scale)
    if not is_own or batch.outputs is None or abs(total - term) > ROUNDING * term:
        return None
    is_one_hot = batch.labels is not None and batch.labels.size > len(batch.images)
    name = f"{'' if is_one_hot else 'sparse_'}categorical_crossentropy"
    return name, not are_probabilities(batch.outputs)
