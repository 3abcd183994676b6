"""Adaptive integration of a density along many lines at once, by Chebyshev interpolation on panels.

Distances are in rough standard deviations from a peak. Densities are given by their logs.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.polynomial import chebyshev

from thetahat.arrays import Flags, Floats, Ints

_DEGREE = 16
_NODES = chebyshev.chebpts2(_DEGREE + 1)
_TO_SERIES = np.linalg.inv(chebyshev.chebvander(_NODES, _DEGREE))
_TO_INTEGRAL = chebyshev.chebint(_TO_SERIES, lbnd=-1) / 2
_WEIGHTS = _TO_INTEGRAL.sum(axis=0)

FARTHEST = 1e13
_GROWTH = 4.0
_LEFT_OUT = 1e-13  # the share of a line's mass that may lie beyond its last panel
_BLIND_SEARCH = 500.0  # how far to look along a line that has shown no support
_MOST_ROUNDS, _MOST_PANELS = 120, 1500  # the second is for each line


@cache
def _on_cells(cells: int) -> tuple[Floats, Floats]:
    """From a panel's densities at its nodes to those at the cells' edges, and to the cells' masses."""
    edges = np.linspace(-1, 1, cells + 1)
    below = chebyshev.chebvander(edges, _DEGREE + 1) @ _TO_INTEGRAL
    return (chebyshev.chebvander(edges, _DEGREE) @ _TO_SERIES).T, np.diff(below, axis=0).T


def _nodes(ends: Floats) -> Floats:
    return ends[:, :1] + np.diff(ends) * (_NODES + 1) / 2


@dataclass
class Panels:
    lines: Ints
    ends: Floats  # (panels, 2)
    logs: Floats  # (panels, nodes)

    @classmethod
    def joined(cls, parts: "list[Panels]") -> "Panels":
        return cls(*[np.concatenate([vars(part)[name] for part in parts]) for name in vars(parts[0])])

    def take(self, which: Flags) -> "Panels":
        return Panels(self.lines[which], self.ends[which], self.logs[which])

    @property
    def nodes(self) -> Floats:
        return _nodes(self.ends)

    @property
    def weights(self) -> Floats:
        return np.diff(self.ends) * _WEIGHTS  # type: ignore[no-any-return]

    def tops(self, count: int) -> Floats:
        tops = np.full(count, -np.inf)
        np.maximum.at(tops, self.lines, self.logs.max(axis=1))
        return tops

    def log_masses(self, count: int) -> Floats:
        tops = np.maximum(self.tops(count), -1e300)
        masses = (np.exp(self.logs - tops[self.lines, None]) * self.weights).sum(axis=1)
        return tops + np.log(np.bincount(self.lines, masses, count))

    def cells(self, count: int) -> tuple[Floats, Floats, Floats]:
        """Each panel in equal cells: their edges, the densities there, and their masses."""
        to_densities, to_masses = _on_cells(count)
        densities, widths = np.exp(self.logs), np.diff(self.ends)
        edges = self.ends[:, :1] + widths * np.linspace(0, 1, count + 1)
        return edges, np.maximum(densities @ to_densities, 0), np.maximum(densities @ to_masses, 0) * widths


def _hides_peak(panels: Panels, tops: Floats, floors: Floats) -> Flags:
    """Whether a line's best node stands so far above a neighbour that a narrow peak may lie beside it."""
    best, index = panels.logs.argmax(axis=1), np.arange(len(panels.logs))
    height = panels.logs[index, best]
    beside = panels.logs[index, np.clip([best - 1, best + 1], 0, _DEGREE)]
    drop = np.where(np.isfinite(beside), height - beside, 0).max(axis=0)
    return (height == tops) & (drop > 3) & (height + drop > floors - 25)  # type: ignore[no-any-return]


def _further(panels: Panels, tops: Floats, scales: Floats, count: int) -> list[tuple[Ints, Floats]]:
    """A longer panel at each end of a line where the density is still appreciable, or rising."""
    found = []
    for side, sign in ((0, -1), (-1, 1)):
        reach, log, last = sign * panels.ends[:, side], panels.logs[:, side], np.zeros(count)
        np.maximum.at(last, panels.lines, reach)
        rising = (log == tops) & (np.isfinite(log) | (reach < _BLIND_SEARCH))
        wanted = rising | (log + np.log(reach) > scales + np.log(_LEFT_OUT))
        wanted &= (reach == last[panels.lines]) & (reach < FARTHEST)
        found.append((panels.lines[wanted], np.sort(sign * reach[wanted, None] * [1, _GROWTH])))
    return found


def integrate(
    log_density: Callable[[Floats, Ints], Floats], breaks: Floats, floors: Floats, tolerance: float
) -> tuple[Panels, Floats]:
    """Panels on which each line's density is resolved, and the log of the mass still in doubt on each.

    Every line starts from the `breaks`. Its error is relative to its mass, or to exp(floor) if that is more.
    """
    count = len(floors)

    def evaluated(lines: Ints, ends: Floats) -> Panels:
        logs = log_density(_nodes(ends).ravel(), np.repeat(lines, _DEGREE + 1))
        return Panels(lines, ends, logs.reshape(len(lines), -1))

    first = np.column_stack([breaks[:-1], breaks[1:]])
    panels = evaluated(np.repeat(np.arange(count), len(first)), np.tile(first, (count, 1)))
    for _ in range(_MOST_ROUNDS):
        lines, widths = panels.lines, np.diff(panels.ends)[:, 0]
        scales_by_line = np.maximum(panels.log_masses(count), floors)
        tops, scales = panels.tops(count)[lines], scales_by_line[lines]
        errors = abs(np.exp(panels.logs - scales[:, None]) @ _TO_SERIES[-3:].T).sum(axis=1) * widths
        split = (errors > tolerance) | _hides_peak(panels, tops, floors[lines])
        split &= widths > 1e-13 * abs(panels.ends).max(axis=1)
        low, high = panels.ends[split].T
        halves = [np.column_stack(pair) for pair in ((low, (low + high) / 2), ((low + high) / 2, high))]
        wanted = [*[(lines[split], half) for half in halves], *_further(panels, tops, scales, count)]
        new_lines, new_ends = map(np.concatenate, zip(*wanted, strict=True))
        if not len(new_lines) or len(lines) > _MOST_PANELS * count:
            break
        panels = Panels.joined([panels.take(~split), evaluated(new_lines, new_ends)])
    return panels, np.log(np.bincount(lines, errors, count)) + scales_by_line
