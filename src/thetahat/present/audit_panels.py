"""An audit's panels: a row for each quantity."""

import math

import numpy as np
from scipy.special import ndtri

from thetahat.arrays import Floats
from thetahat.inference.laws import two_sided_quantile
from thetahat.present.likelihood_panels import profile_panel
from thetahat.present.panels import (
    APPROXIMATE,
    FITTED,
    OBSERVED,
    Axis,
    Bars,
    Line,
    Mark,
    Panel,
    Points,
    Rule,
    padded,
    percent,
)
from thetahat.studies.audit import Audited, Report

_COLOURS = (APPROXIMATE, FITTED, OBSERVED)
_METHODS = Axis(names=["Wald", "profile", "default"], limits=(2.6, -0.6))


def _intervals(item: Audited, level: float) -> Panel | None:
    ends = np.array([[*(each or (math.nan, math.nan))] for each in (item.wald, item.ratio, item.default)])
    finite = [value for value in (item.value, *ends.ravel()) if math.isfinite(value)]
    if np.isnan(ends).all() or not finite:
        return None
    limits = padded(min(finite), max(finite), share=0.12)
    reached = np.clip(ends, *padded(min(finite), max(finite), share=0.09))
    marks: list[Mark] = [Rule("x", item.value)] if math.isfinite(item.value) else []
    for row, colour in enumerate(_COLOURS):
        marks.append(Line(reached[row], [row, row], colour=colour, width=3))
        marks += [
            Points([reached[row, side]], [row], colour=colour, marker="<>"[side])
            for side in np.flatnonzero(np.isinf(ends[row]))
        ]
    title = f"{percent(level)} intervals"
    return Panel(title, Axis(f"{item.name} (default: {item.default.method})", limits=limits), _METHODS, marks)


def _simulated(item: Audited) -> Floats | None:
    draws = np.empty(0) if item.draws is None else np.sort(item.draws[np.isfinite(item.draws)])
    return draws if len(draws) >= 10 and draws[len(draws) // 100] < draws[-1 - len(draws) // 100] else None


def _body(draws: Floats) -> tuple[float, float]:
    """The range of all but the wildest estimates."""
    least, lower, upper, most = np.quantile(draws, [0.001, 0.1, 0.9, 0.999])
    reach = 3 * (upper - lower) or np.inf
    return max(least, lower - reach), min(most, upper + reach)


def _density(item: Audited) -> Panel | None:
    if (draws := _simulated(item)) is None or item.draws is None:
        return None
    (low, high), error = _body(draws), item.wald.se
    counts, edges = np.histogram(draws, min(30, math.isqrt(len(draws))), (low, high))
    marks: list[Mark] = [Bars(edges, counts / len(item.draws) / np.diff(edges), "simulated")]
    if 0 < error < math.inf:
        x = np.linspace(min(low, item.value - 2.5 * error), max(high, item.value + 2.5 * error), 200)
        normal = np.exp(-(((x - item.value) / error) ** 2) / 2) / (error * math.sqrt(2 * math.pi))
        marks.append(Line(x, normal, "normal", APPROXIMATE, dashed=True, width=1.4))
    return Panel("Bootstrap estimates", Axis(item.name), Axis("density"), marks)


def _normal_qq(item: Audited) -> Panel | None:
    if (draws := _simulated(item)) is None:
        return None
    edge = float(-ndtri(0.5 / len(draws)))
    scores = np.linspace(-edge, edge, 201)
    all_scores = ndtri((np.arange(len(draws)) + 0.5) / len(draws))
    ranks = np.unique(np.searchsorted(all_scores, scores).clip(0, len(draws) - 1))
    marks: list[Mark] = [Points(all_scores[ranks], draws[ranks])]
    if 0 < item.wald.se < math.inf:
        marks.append(
            Line(scores, item.value + item.wald.se * scores, "", APPROXIMATE, dashed=True, width=1.4)
        )
    limits = padded(*_body(draws), share=0.15)
    return Panel("Bootstrap Q-Q", Axis("normal quantile"), Axis(item.name, limits=limits), marks)


def _coverage(item: Audited, level: float) -> Panel | None:
    if not (coverage := item.coverage):
        return None
    shares = 100 * np.array([coverage.wald, coverage.profile, coverage.default])
    # The stated error is that of a share equal to the level.
    halves = (
        two_sided_quantile(0.95) * coverage.error * np.sqrt(shares * (100 - shares) / level / (1 - level))
    )
    marks: list[Mark] = [Rule("x", 100 * level)]
    for row, (share, half, colour) in enumerate(zip(shares, halves, _COLOURS, strict=True)):
        marks += [
            Line([share - half, share + half], [row, row], colour=colour),
            Points([share], [row], colour=colour),
        ]
    reached = np.concatenate([shares - halves, shares + halves, [100 * level - 5, 100 * level + 5]])
    limits = padded(reached.min(), min(100, reached.max()))
    return Panel("Coverage", Axis("%, with simulation error", limits=limits), _METHODS, marks)


def audit_rows(report: Report) -> list[list[Panel | None]]:
    """None stands for what could not be measured. A column with nothing in it is left out."""
    rows = [
        [
            profile_panel(item.profile, report.level, None) if item.profile else None,
            _intervals(item, report.level),
            _density(item),
            _normal_qq(item),
            _coverage(item, report.level),
        ]
        for item in report.quantities
    ]
    filled = [any(column) for column in zip(*rows, strict=True)]
    return [[panel for panel, keep in zip(row, filled, strict=True) if keep] for row in rows]
