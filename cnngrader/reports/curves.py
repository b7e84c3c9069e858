"""Lays out training curves.

Positions are percentages of the plot, from its top left, so that a chart takes any width while
its labels keep their size.
"""

import math
from dataclasses import dataclass
from itertools import groupby
from statistics import median

from cnngrader.common.phrases import percent
from cnngrader.records.evidence import Curve
from cnngrader.records.result import Curves, Exhibits

MAX_POINTS = 300  # on one line: about one a pixel
_Label = tuple[float, str]


@dataclass(frozen=True)
class Line:
    name: str
    last: str  # its value at the last epoch
    path: str
    dots: list[tuple[float, float]]


@dataclass(frozen=True)
class Chart:
    title: str
    lines: list[Line]
    x_ticks: list[_Label]
    y_ticks: list[_Label]
    limits: dict[str, _Label]  # the target and the ceiling
    notes: list[str]


def trainings(exhibits: Exhibits) -> list[tuple[str, list[Chart]]]:
    """Each model's label and its charts, if it has any."""
    return [(each.label, drawn) for each in exhibits.curves if (drawn := charts(each, exhibits))]


def charts(curves: Curves, exhibits: Exhibits) -> list[Chart]:
    limits = {"target": exhibits.accuracy_target, "ceiling": exhibits.training_ceiling}
    drawn = [
        _chart("accuracy", curves, {name: at for name, at in limits.items() if at is not None}),
        _chart("loss", curves, {}),
    ]
    return [chart for chart in drawn if chart]


def _chart(metric: str, curves: Curves, limits: dict[str, float]) -> Chart | None:
    series = {
        name: _measured(curves.history, key)
        for name, key in (("training", metric), ("validation", f"val_{metric}"))
        if curves.history.get(key)
    }
    if not series:
        return None
    epochs = max(map(max, series.values()))
    values = [value for curve in series.values() for value in curve.values() if value is not None]
    say = percent if metric == "accuracy" else "{:.3g}".format
    ticks = _accuracy_ticks([*values, *limits.values()]) if say is percent else _loss_ticks(values)
    low, high = ticks[0], ticks[-1]

    def x(epoch: int) -> float:
        return round(2 + 96 * (epoch - 1) / (epochs - 1), 1) if epochs > 1 else 50

    def y(value: float) -> float:
        return round(100 * (high - min(max(value, low), high)) / (high - low), 1)

    lines, notes = [], []
    for name, curve in series.items():
        runs = [[(x(epoch), y(value)) for epoch, value in run] for run in _unbroken_runs(curve)]
        path = "".join("M" + " ".join(f"{a:g},{b:g}" for a, b in run) for run in runs)
        dots = [point for run in runs if len(run) == 1 or epochs <= 12 for point in run]
        last = curve[max(curve)]
        lines.append(Line(name, "NaN" if last is None else say(last), path, dots))
        if first := next((epoch for epoch in curve if curve[epoch] is None), None):
            notes.append(f"The {name} {metric} was NaN or infinite, first at epoch {first}.")
    if beyond := [value for value in values if not low <= value <= high]:
        notes.append(f"Values off the chart (to {say(max(beyond, key=abs))}) sit on its edge.")
    step = max(int(_round_step(epochs / 5)), 1)
    return Chart(
        title=metric.capitalize(),
        lines=lines,
        x_ticks=[(x(epoch), str(epoch)) for epoch in sorted({1, *range(step, epochs + 1, step)})],
        y_ticks=[(y(tick), say(tick)) for tick in ticks],
        limits={name: (y(at), percent(at)) for name, at in limits.items()},
        notes=notes,
    )


def _measured(history: dict[str, Curve], key: str) -> dict[int, float | None]:
    """A curve by epoch, with None for NaN. Epochs at which it was not taken are left out."""
    curve, loss = history[key], history.get("loss", [])
    partner = history.get("val_accuracy" if key == "val_loss" else key, [])

    def is_skipped(at: int) -> bool:
        # Both are stored as None, but a NaN comes with an accuracy, or in a training gone wrong.
        is_alone = partner[at : at + 1] in ([], [None]) and loss[at : at + 1] != [None]
        return is_alone and any(value is not None for value in curve[at:])

    return {
        at + 1: value if value is not None and math.isfinite(value) else None
        for at, value in enumerate(curve)
        if value is not None or not is_skipped(at)
    }


def _accuracy_ticks(values: list[float]) -> list[float]:
    lowest = max(min([0.7, *values]), 0)
    step = 10 if lowest >= 0.4 else 20
    return [tick / 100 for tick in range(int(lowest * 100) // step * step, 101, step)]


def _loss_ticks(values: list[float]) -> list[float]:
    # One exploding epoch must not flatten all the others.
    reach = min(max(20 * median(min(abs(value), 1e30) for value in values or [1]), 5), 1e30)
    low = max(min([0, *values]), -reach)
    high = min(max([1e-6, *values]) if values else 1, reach)
    step = _round_step((high - low) / 5)
    return [n * step for n in range(math.floor(low / step), math.ceil(high / step) + 1)]


def _round_step(at_least: float) -> float:
    power = 10.0 ** math.floor(math.log10(at_least))
    return next(power * times for times in (1, 2, 5, 10, 20) if power * times >= at_least)


def _unbroken_runs(curve: dict[int, float | None]) -> list[list[tuple[int, float]]]:
    """Epochs and values between NaNs. A long curve is thinned, keeping its peaks and dips."""
    size = math.ceil(2 * len(curve) / MAX_POINTS)
    runs = []
    for _, group in groupby(curve.items(), key=lambda point: point[1] is None):
        run = [(epoch, value) for epoch, value in group if value is not None]
        if run:
            kept = {run[0], run[-1]}
            for start in range(0, len(run), size):
                by_value = sorted(run[start : start + size], key=lambda point: point[1])
                kept |= {by_value[0], by_value[-1]}
            runs.append(sorted(kept))
    return runs
