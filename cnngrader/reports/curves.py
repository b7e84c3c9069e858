"""Lays out training curves.

Positions are percentages of the plot, from its top left, so that a chart takes any width while
its labels keep their size.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import groupby
from statistics import median

from cnngrader.common.phrases import percent
from cnngrader.records.evidence import Curve
from cnngrader.records.exhibits import ModelExhibits

METRICS = "accuracy", "loss"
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


def trainings(models: list[ModelExhibits]) -> list[tuple[ModelExhibits, list[Chart]]]:
    """Each model that has any, with its charts. All that share their classes are on one scale."""
    drawn = []
    for model in models:
        peers = [each for each in models if each.classes == model.classes]
        if charts := [chart for name in METRICS if (chart := _chart(name, model, peers))]:
            drawn.append((model, charts))
    return drawn


def _series(metric: str, model: ModelExhibits) -> dict[str, dict[int, float | None]]:
    return {
        name: _measured(model.history, key)
        for name, key in (("training", metric), ("validation", f"val_{metric}"))
        if model.history.get(key)
    }


def _limits(metric: str, model: ModelExhibits) -> dict[str, float]:
    limits = {"target": model.accuracy_target, "ceiling": model.training_ceiling}
    return {name: at for name, at in limits.items() if at is not None and metric == "accuracy"}


def _values(curves: Iterable[dict[int, float | None]]) -> list[float]:
    return [value for curve in curves for value in curve.values() if value is not None]


def _chart(metric: str, model: ModelExhibits, peers: list[ModelExhibits]) -> Chart | None:
    if not (series := _series(metric, model)):
        return None
    everyones = [curve for peer in peers for curve in _series(metric, peer).values()]
    bounds = [at for peer in peers for at in _limits(metric, peer).values()]
    epochs, spanned = max(map(max, everyones)), [*_values(everyones), *bounds]
    say = percent if metric == "accuracy" else "{:.3g}".format
    ticks = _accuracy_ticks(spanned) if say is percent else _loss_ticks(spanned)
    low, high = ticks[0], ticks[-1]
    values, limits = _values(series.values()), _limits(metric, model)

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
