"""A study's plots. Each takes the series of one parameter."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import cycle
from typing import Any

import numpy as np
from scipy.special import ndtr, ndtri

from thetahat.arrays import Floats
from thetahat.present.panels import APPROXIMATE, SERIES, Axis, Bars, Line, Mark, Panel, Points, Rule, padded

_MOST_STEPS, _MOST_BINS = 1000, 60
_Z = np.linspace(-5, 5, 201)


@dataclass(frozen=True)
class Series:
    """One estimator at one n: its row of the table, and its estimates in order."""

    row: Mapping[str, Any]
    values: Floats

    @property
    def standardised(self) -> Floats:
        """By the truth and the bound, or where there are none by its own mean and variance."""
        row = self.row
        centre = row["truth"] if math.isfinite(row["truth"]) else row["mean"]
        variance = row["bound"] if row["bound"] > 0 else row["variance"]
        return (self.values - centre) / (math.sqrt(variance) or 1)  # type: ignore[no-any-return]


def _shown(series: Sequence[Series]) -> Iterator[tuple[Series, str, str]]:
    """With a label and a colour: the estimators at the largest n, or else the only one at each n."""
    largest, several = max(item.row["n"] for item in series), len({s.row["estimator"] for s in series}) > 1
    chosen = [item for item in series if item.row["n"] == largest or not several]
    for item, colour in zip(chosen, cycle(SERIES)):
        label = f"{item.row['estimator']}, n = {item.row['n']:,}"
        if len(item.values) > 1:
            yield item, label, colour


def _span(arrays: Sequence[Floats], *included: float) -> tuple[float, float]:
    """The bulk of the values: wild ones would squeeze the rest into a line."""
    ends = [value for value in included if math.isfinite(value)]
    for values in arrays:
        low, lower, upper, high = np.quantile(values, [0.001, 0.1, 0.9, 0.999])
        reach = 2 * (upper - lower) or math.inf
        ends += [max(low, lower - reach), min(high, upper + reach)]
    return padded(min(ends, default=0), max(ends, default=1))


def _edges(values: Floats, span: tuple[float, float]) -> Floats:
    """Estimates from counts lie on a lattice, which bins must follow or they would beat against it."""
    low, high = np.clip(_span([values]), *span)
    width = (high - low) / min(_MOST_BINS, 2 * len(values) ** (1 / 3) + 4)
    gaps = np.diff(values)
    gaps = gaps[gaps > 1e-6 * width]
    if 0 < len(gaps) < len(values) / 2 and np.allclose(steps := gaps / gaps.min(), steps.round(), atol=0.01):
        first, width = values[0] - gaps.min() / 2, gaps.min() * max(1, round(width / gaps.min()))
        low = first + width * math.floor((low - first) / width)
    return low + width * np.arange(math.ceil((high - low) / width) + 1)  # type: ignore[no-any-return]


def _limits(series: Sequence[Series], curve: Callable[[float], Floats]) -> list[Mark]:
    """The truth, and the normal law that theory gives at each n. `curve` takes its standard deviation."""
    truth = series[0].row["truth"] if series else math.nan
    if not math.isfinite(truth):
        return []
    errors = dict.fromkeys(math.sqrt(item.row["bound"]) for item in series if item.row["bound"] > 0)
    laws = [
        Line(truth + error * _Z, curve(error), "normal limit" * (not index), APPROXIMATE, True, 1.3)
        for index, error in enumerate(errors)
    ]
    return [*laws, Rule("x", truth, "truth")]


def _steps(values: Floats, label: str, colour: str) -> Line:
    count = len(values)
    x = np.unique(values[np.linspace(0, count - 1, min(count, _MOST_STEPS)).astype(int)])
    heights = np.append(0, np.searchsorted(values, x, side="right") / count)
    return Line(np.repeat(x, 2), np.repeat(heights, 2)[1:-1], label, colour, width=1.4)


def histogram(name: str, series: Sequence[Series]) -> Panel:
    shown = list(_shown(series))
    span = _span([item.values for item, _, _ in shown], series[0].row["truth"])
    marks: list[Mark] = []
    for item, label, colour in shown:
        edges = _edges(item.values, span)
        heights = np.histogram(item.values, edges)[0] / np.diff(edges) / len(item.values)
        outline = Line(np.repeat(edges, 2), np.pad(np.repeat(heights, 2), 1), label, colour, width=1.4)
        marks.append(outline if len(shown) > 1 else Bars(edges, heights, label))
    marks += _limits([item for item, _, _ in shown], lambda sd: np.exp(-(_Z**2) / 2) / sd / math.tau**0.5)
    return Panel("Estimates", Axis(name, limits=span), Axis("density", limits=(0, None)), marks)


def ecdf(name: str, series: Sequence[Series]) -> Panel:
    shown = list(_shown(series))
    span = _span([item.values for item, _, _ in shown], series[0].row["truth"])
    marks = [_steps(item.values, *look) for item, *look in shown]
    limits = _limits([item for item, _, _ in shown], lambda sd: ndtr(_Z))
    return Panel("Distribution function", Axis(name, limits=span), Axis("share below"), [*marks, *limits])


def _standard_label(name: str, series: Sequence[Series]) -> str:
    return f"error of {name} / {'asymptotic' if series[0].row['bound'] > 0 else 'simulated'} sd"


def standardised(name: str, series: Sequence[Series]) -> Panel:
    shown = [(item.standardised, label, colour) for item, label, colour in _shown(series)]
    marks = [*[_steps(*each) for each in shown], Line(_Z, ndtr(_Z), "N(0, 1)", APPROXIMATE, True, 1.3)]
    across = Axis(_standard_label(name, series), limits=_span([each[0] for each in shown], -3, 3))
    return Panel("Standardised distribution", across, Axis("share below"), marks)


def qq(name: str, series: Sequence[Series]) -> Panel:
    marks: list[Mark] = []
    for item, label, colour in _shown(series):
        count = len(item.values)
        ranks = np.unique((count * ndtr(_Z)).astype(int).clip(0, count - 1))
        marks.append(Points(ndtri((ranks + 0.5) / count), item.standardised[ranks], label, colour))
    marks.append(Line([-3.5, 3.5], [-3.5, 3.5], "N(0, 1)", APPROXIMATE, True, 1.3))
    upward = Axis(
        _standard_label(name, series), limits=_span([s.standardised for s, *_ in _shown(series)], -4, 4)
    )
    return Panel("Normal Q-Q", Axis("normal quantile"), upward, marks)


def error(name: str, series: Sequence[Series]) -> Panel:
    rows = sorted((item.row for item in series), key=lambda row: row["n"])
    marks: list[Mark] = []
    for label, colour in zip(dict.fromkeys(item.row["estimator"] for item in series), cycle(SERIES)):
        if own := [row for row in rows if row["estimator"] == label and 0 < row["mse"] < math.inf]:
            curve = [row["n"] for row in own], np.sqrt([row["mse"] for row in own])
            marks += [Line(*curve, f"{label}, rate {own[0]['rate']:.2f}", colour), Points(*curve, "", colour)]
    if bounds := {row["n"]: math.sqrt(row["bound"]) for row in rows if row["bound"] > 0}:
        marks.append(Line([*bounds], [*bounds.values()], "bound", APPROXIMATE, True, 1.3))
    return Panel("Error against n", Axis("n", "log"), Axis(f"root MSE of {name}", "log"), marks)


KINDS = {"histogram": histogram, "ecdf": ecdf, "standardised": standardised, "qq": qq, "error": error}
