"""The data beside the fitted density and cdf."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from thetahat._api.plots.empirical import Empirical
from thetahat._api.plots.laws import Laws
from thetahat._api.plots.scene import Scene, tail_ranks
from thetahat.arrays import Floats
from thetahat.families.mixtures import Mixture, mixture_of
from thetahat.present.panels import FITTED, OBSERVED, Axis, Bars, Line, Mark, Panel, Points, padded

_MOST_BARS = 60


def shown_range(scene: Scene) -> tuple[float, float]:
    """The data's span with a margin, within the support."""
    support = scene.model.family.support
    if support.discrete:
        return scene.span[0] - 1, scene.span[1] + 1
    low, high = padded(*scene.span, scene.scale, 0.08)
    first, last = scene.turn or (support.low, support.high)
    if scene.scale == "linear" and low - first < (high - low) / 3:
        low = first
    return max(low, first), min(high, last)


def _bar_count(scene: Scene, forward: Callable[[Any], Floats]) -> int:
    """By Freedman and Diaconis's rule, within limits."""
    found, (low, high) = scene.empirical, forward(scene.span)
    rows = np.isfinite(scene.high)
    events = max(1, rows.sum() if scene.model.has_fractional_weights else scene.weights[rows].sum())
    places = np.searchsorted(found.masses.cumsum(), [0.25, 0.75]).clip(0, len(found.high) - 1)
    lower, upper = forward(found.high[places]).clip(low, high)
    wanted = (high - low) * events ** (1 / 3) / (2 * (upper - lower) or np.inf)
    return round(float(np.clip(wanted, np.clip(math.sqrt(events), 4, 25), _MOST_BARS)))


def _edges(scene: Scene) -> Floats:
    """Bins that rounded or grouped data do not straddle."""
    found, (low, high) = scene.empirical, scene.span
    ends: Floats = np.unique(np.concatenate([found.low, found.high]))
    ends = ends[(ends >= low) & (ends <= high)]
    if (found.low < found.high).all() and 1 < len(ends) <= _MOST_BARS / 2:
        edges = ends
    elif len(ends) < 2:
        edges = np.array(padded(low, high))
    elif scene.scale == "log":
        edges = np.geomspace(low, high, _bar_count(scene, np.log) + 1)
    else:
        width, unit = (high - low) / _bar_count(scene, np.asarray), np.diff(ends).min()
        if 20 * unit > width and np.allclose((steps := (ends - low) / unit).round(), steps, atol=1e-3):
            width, low = max(round(width / unit), 1) * unit, low - unit / 2
        edges = low + width * np.arange(math.ceil((high - low) / width - 1e-9) + 1)
        edges[-1] = max(edges[-1], high)
    if scene.scale == "linear" and -np.inf < found.low[0] < edges[0] and "left" in scene.model.kinds:
        edges = np.append(found.low[0], edges)  # one bar for all that is below a limit of detection
    support, laws = scene.model.family.support, scene.laws
    return np.unique(edges.clip(max(support.low, np.min(laws.low)), min(support.high, np.max(laws.high))))


def _bin_masses(found: Empirical, edges: Floats) -> Floats:
    """The first bin holds its lower end, but not the rows that are only known to be below it."""
    first = np.nextafter(edges[0], -np.inf) if found.low[0] > -np.inf else edges[0]
    return np.diff(found.cdf(np.append(first, edges[1:])))


def _left_out(share: float) -> str:
    return f"{share:.1%} is beyond the bars" if share > 5e-4 else ""


def _components(scene: Scene, x: Floats) -> list[Floats]:
    laws = scene.laws
    maker, parts = laws.family.origin or (None, ())
    if maker is not mixture_of or not laws.are_alike or laws.is_truncated:
        return []
    return [
        (weight * Laws(part, own).density(x)).ravel()
        for part, own, weight in Mixture(parts).split(laws.arguments)
    ]


def _probabilities(scene: Scene) -> Panel:
    low, high = np.floor(scene.span)
    width = math.ceil((high - low + 1) / max(_bar_count(scene, np.asarray), 25))
    edges = np.arange(low - 0.5, high + width, width)
    observed = np.diff(scene.empirical.cdf(np.floor(edges)))
    fitted, middles = np.diff(scene.cdf(edges)) / width, edges[:-1] + width / 2
    marks: list[Mark] = [
        Bars(edges, observed / width, scene.empirical.name, 0.8 if width == 1 else 1),
        Points(middles, fitted, scene.fitted_label, FITTED),
    ]
    x = scene.axis(padded(edges[0], edges[-1], share=0.02))
    top = 1.25 * np.nanmax([observed / width, fitted]) or 1
    return Panel(
        "Probabilities", x, Axis("probability", limits=(0, top)), marks, _left_out(1 - observed.sum())
    )


def density(scene: Scene) -> Panel:
    if scene.model.family.support.discrete:
        return _probabilities(scene)
    found, edges, limits = scene.empirical, _edges(scene), shown_range(scene)
    limits = min(limits[0], edges[0]), max(limits[1], edges[-1])
    x, masses = scene.grid(*limits, 401), _bin_masses(found, edges)
    note = _left_out(1 - masses.sum())
    if scene.model.family.has_atom:
        x, at_zero = x[x != 0], np.array([-np.finfo(float).tiny, 0])
        [seen], [expected] = np.diff(found.cdf(at_zero)), np.diff(scene.cdf(at_zero))
        masses[np.clip(np.searchsorted(edges, 0) - 1, 0, len(masses) - 1)] -= seen
        note = f"at 0: {seen:.1%}, fitted {expected:.1%}"
    logarithmic = scene.scale == "log"
    heights = masses / np.diff(np.log10(edges) if logarithmic else edges)
    stretch = x * math.log(10) if logarithmic else 1
    curve = scene.density(x) * stretch
    marks: list[Mark] = [Bars(edges, heights, found.name), Line(x, curve, scene.fitted_label)]
    marks += [
        Line(x, part * stretch, "components" * (index == 0), dashed=True, width=1)
        for index, part in enumerate(_components(scene, x))
    ]
    tallest = heights.max() or np.inf
    top = max(heights.max(), min(curve[np.isfinite(curve)].max(initial=0), 2 * tallest))  # a pole is cut off
    y = Axis("density per decade" if logarithmic else "density", limits=(0, 1.1 * top or 1))
    return Panel("Density", scene.axis(limits), y, marks, note)


def staircase(found: Empirical, limits: tuple[float, float]) -> tuple[Floats, Floats]:
    """The corners of an empirical cdf. It stops where the data do."""
    kept = tail_ranks(found.middles, 1500)
    after = found.masses.cumsum()[kept]
    x = np.column_stack([found.low[kept], found.high[kept]]).ravel()
    y = np.column_stack([after - found.masses[kept], after]).ravel()
    x, y = (
        np.concatenate([[min(limits[0], x[0])], x, [max(limits[1], x[-1])]]),
        np.concatenate([[0], y, y[-1:]]),
    )
    return x[np.isfinite(x)], y[np.isfinite(x)]


def stepped(counts: Floats, values: Floats) -> tuple[Floats, Floats]:
    """The corners of a function that keeps each value until the next count."""
    return np.repeat(counts, 2)[1:], np.repeat(values, 2)[:-1]


def cdf(scene: Scene) -> Panel:
    limits = shown_range(scene)
    x = scene.grid(*limits)
    if scene.model.family.has_atom:
        x = np.sort(np.append(x, [-np.finfo(float).tiny, 0]))
    if scene.model.family.support.discrete:
        counts = np.unique(np.floor(x))
        curve = stepped(counts, scene.cdf(counts))
    else:
        curve = x, scene.cdf(x)
    marks = [
        Line(*curve, scene.fitted_label),
        Line(*staircase(scene.empirical, limits), scene.empirical.name, OBSERVED, width=1),
    ]
    return Panel(
        "Distribution function", scene.axis(limits), Axis("probability", limits=(-0.03, 1.03)), marks
    )
