"""The words and figures that every report shares, so that no two disagree."""

from collections.abc import Iterator
from dataclasses import dataclass

from cnngrader.common.phrases import counted, percent, points
from cnngrader.records.result import CriterionResult, Result
from cnngrader.records.tasks import metric_text, metric_title

_STATUSES = {
    "passed": "Passed",
    "partial": "Partly met",
    "failed": "Not met",
    "blocked": "Blocked",
    "ungraded": "Open",
}
_MODES = {
    "full": "full",
    "quick": "quick (any training was cut short)",
    "submitted-model": "submitted model (its training was not witnessed)",
    "inline": "inside the notebook (nothing was run again)",
}


@dataclass(frozen=True)
class Standing:
    """Where a submission stands. Only a final one is ever put as a score out of the maximum."""

    label: str
    headline: str
    detail: str = ""
    final: bool = False
    judged: float = 0
    open: float = 0


def standing(result: Result) -> Standing:
    if result.status == "unreadable":
        return Standing("Not graded", "Your file could not be read")
    ungraded = sum(each.max_score for each in result.criteria if each.status == "ungraded")
    if result.status == "graded" and (result.overridden or not ungraded):
        headline = f"{points(result.score)} of {counted(result.max_score, 'point')}"
        return Standing("Score", headline, final=True, judged=result.max_score)
    judged = sum(each.max_score for each in result.criteria if each.status != "ungraded")
    still_open = max(round(result.max_score - judged, 2), 0)
    headline = "Nothing has been judged yet"
    if judged:
        headline = f"{points(result.score)} earned of the {counted(judged, 'point')} judged so far"
    detail = ""
    if still_open:
        verb = "is" if still_open == 1 else "are"
        detail = (
            f"{points(still_open)} of the {counted(result.max_score, 'point')} {verb} still open: "
            "neither earned nor lost."
        )
    return Standing("Not a final grade", headline, detail, judged=judged, open=still_open)


def status_label(criterion: CriterionResult) -> str:
    return _STATUSES[criterion.status]


def marks(criterion: CriterionResult) -> str:
    """An open criterion shows no zero."""
    earned = "?" if criterion.status == "ungraded" else points(criterion.score)
    return f"{earned} / {points(criterion.max_score)}"


def particulars(criterion: CriterionResult) -> list[tuple[str, str]]:
    return _given(
        ("Expected", criterion.expected),
        ("Found", criterion.found),
        ("Next step", criterion.next_step),
        ("Comment", criterion.comment),
    )


def cause(criterion: CriterionResult, result: Result) -> CriterionResult | None:
    """The criterion that blocks this one, unless it is hidden from the reader."""
    return next((each for each in result.criteria if each.id == criterion.blocked_by), None)


def accuracies(result: Result) -> list[tuple[str, str]]:
    """The graded model's figures. Where several are graded, each one's, by name."""
    named = [
        (f"{title} of {model.name} on unseen images", text)
        for model in result.models
        if model.name
        for title, text in _sealed(model.accuracy, model.others)
    ]
    metrics = result.metrics
    figures = [
        (f"{title} on unseen images", text)
        for title, text in _sealed(metrics.accuracy, metrics.others)
    ]
    if metrics.training_accuracy is not None:
        figures.insert(1, ("Training accuracy", percent(metrics.training_accuracy)))
    return named or figures


def _sealed(accuracy: float | None, others: dict[str, float]) -> Iterator[tuple[str, str]]:
    if accuracy is not None:
        yield "Accuracy", percent(accuracy)
    for name, value in others.items():
        title = "pixel accuracy" if name == "accuracy" else metric_title(name)
        yield title[:1].upper() + title[1:], metric_text(name, value)


def circumstances(result: Result) -> list[tuple[str, str]]:
    """How the submission was run, if it was."""
    if result.status == "unreadable" or (result.overridden and not result.file_name):
        return []
    minutes, seconds = divmod(max(round(result.seconds), 1), 60)
    duration = f"{minutes} min {seconds} s" if minutes else f"{seconds} s"
    return _given(
        ("Mode", _MODES[result.mode]),
        ("Device", result.device),
        ("Data", result.data),
        ("Confinement", "run in a sandbox" if result.confined else "run without a sandbox"),
        ("Time", duration if result.seconds else ""),
    )


def _given(*pairs: tuple[str, str]) -> list[tuple[str, str]]:
    return [(label, text) for label, text in pairs if text]
