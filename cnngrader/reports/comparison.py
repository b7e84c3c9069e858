"""The table that sets a comparison's models side by side."""

from collections.abc import Callable, Iterator

from cnngrader.common.phrases import percent
from cnngrader.records.evidence import Augmentation
from cnngrader.records.exhibits import ModelExhibits
from cnngrader.records.tasks import metric_text, metric_title, shares_of

# Below these, a change may be only what measuring another one shows: degrees, then a share.
LEAST_TURN, LEAST_CHANGE = 3, 0.03


def rows(models: list[ModelExhibits]) -> list[tuple[str, list[str]]]:
    """Each fact that any model has, with a text for every model."""
    facts = [dict(_facts(model)) for model in models]
    titles = dict.fromkeys(title for each in sorted(facts, key=len, reverse=True) for title in each)
    return [(title, [each.get(title, "") for each in facts]) for title in titles]


def effects(*augmentations: Augmentation) -> str:
    """What they were measured to do to images."""

    def most(size: Callable[[Augmentation], float]) -> float:
        return max(map(size, augmentations), default=0)

    turn = most(lambda each: each.rotation)
    found = ["flips horizontally"] if most(lambda each: each.horizontal_flip) else []
    found += ["flips vertically"] if most(lambda each: each.vertical_flip) else []
    found += [f"turns by up to {turn:.0f}\N{DEGREE SIGN}"] if turn >= LEAST_TURN else []
    shares = {
        "shifts": most(lambda each: each.shift),
        "zooms": most(lambda each: each.zoom),
        "changes brightness": most(lambda each: each.lighting),
    }
    found += [f"{verb} by up to {by:.0%}" for verb, by in shares.items() if by >= LEAST_CHANGE]
    return " and ".join(filter(None, [", ".join(found[:-1]), *found[-1:]]))


def _facts(model: ModelExhibits) -> Iterator[tuple[str, str]]:
    if model.confusion:
        margin = f" ±{100 * model.margin:.1f}" if model.margin else ""
        yield "Sealed accuracy", percent(shares_of(model.confusion)["accuracy"]) + margin
    for name, value in model.quality.sealed.items() if model.quality else ():
        yield f"Sealed {metric_title(name)}", metric_text(name, value)
    if model.training_accuracy is not None:
        yield "Training accuracy", percent(model.training_accuracy)
    if model.history:
        yield "Epochs", str(max(map(len, model.history.values())))
    if model.network:
        yield "Parameters", f"{model.network.parameters:,}"
    if model.augmentations:
        yield "Augmentation", effects(*model.augmentations) or "changes pixels"
