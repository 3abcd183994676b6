"""Nodes and weights for many integrals or sums of a density at once, in logs.

A `Height` gives the log-integrand of chosen integrals at chosen points.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import TypeAlias

import numpy as np
from numpy.polynomial import legendre

from thetahat.arrays import Floats, Ints

# (which integrals (m,), points (m, k)) -> log-integrand (m, k), -inf where it is undefined
Height: TypeAlias = Callable[[Ints, Floats], Floats]

_ORDER = 17
_STEPS = np.array([1.0, 2, 3, 4.5, 7, 12, 20, 40, 100, 300, 700])
_BREAKS = np.concatenate([-_STEPS[::-1], [0], _STEPS])
_NEGLIGIBLE = 50.0
_MAX_DEPTH = 48
_MAX_OPEN_PANELS = 256  # for each integral; an integrand noisier than the tolerance never settles


@cache
def _lobatto() -> tuple[Floats, Floats, Floats]:
    """Nodes, weights, and the map from values to Legendre coefficients. The ends are nodes, so
    a panel cannot miss an edge of the support."""
    last = legendre.Legendre.basis(_ORDER - 1)
    inner = last.deriv().roots()
    inner -= last.deriv()(inner) / last.deriv(2)(inner)
    nodes = np.concatenate([[-1], inner, [1]])
    weights = 2 / (_ORDER * (_ORDER - 1) * last(nodes) ** 2)
    return nodes, weights, np.linalg.inv(legendre.legvander(nodes, _ORDER - 1)).T


def locate(height: Height, guesses: Floats, whole: bool = False) -> tuple[Floats, Floats]:
    """Each integrand's peak and a width over which it changes little, zooming in from the best guess."""
    grid = np.sort(guesses, axis=1)
    peak, width = np.empty(len(grid)), np.empty(len(grid))
    pending = np.arange(len(grid))
    for _ in range(60):
        heights = height(pending, grid)
        rows = np.arange(len(grid))
        top = grid[rows, heights.argmax(axis=1)]
        before = np.maximum((grid < top[:, None]).sum(axis=1) - 1, 0)
        after = np.minimum((grid <= top[:, None]).sum(axis=1), grid.shape[1] - 1)
        left, right = grid[rows, before], grid[rows, after]
        peak[pending], width[pending] = top, np.maximum(np.maximum(right - top, top - left), 1e-300)
        drops = heights.max(axis=1) - np.stack([heights[rows, before], heights[rows, after]])
        # A side where the support ends says nothing about the width.
        resolved = (np.where(np.isinf(drops), drops.min(axis=0), drops) < 2).all(axis=0)
        going = (
            ~resolved & np.isfinite(heights.max(axis=1)) & (right - left > (2 if whole else 1e-15 * abs(top)))
        )
        if not going.any():
            break
        pending, top, left, right = pending[going], top[going, None], left[going, None], right[going, None]
        fractions = np.array([1, 0.5, 0.25, 0.1, 0.01])
        grid = np.hstack([top + (left - top) * fractions, top, top + (right - top) * fractions[::-1]])
        grid = np.round(grid) if whole else grid
    return peak, width


@dataclass
class Panels:
    """Pieces on which the integrand, in v = asinh((t - anchor) / width), is a polynomial."""

    owner: Ints
    start: Floats
    stop: Floats
    values: Floats  # (panels, nodes), divided by exp(log_scale) of the owner
    anchor: Floats
    width: Floats
    log_scale: Floats

    def _place(self, owner: Ints, v: Floats) -> Floats:
        return self.anchor[owner] + self.width[owner] * np.sinh(v)

    def nodes(self) -> tuple[Ints, Floats, Floats]:
        """Each node's integral, its place, and its share of the integral divided by exp(log_scale)."""
        nodes, weights, _ = _lobatto()
        half = (self.stop - self.start)[:, None] / 2
        places = self._place(self.owner[:, None], self.start[:, None] + half * (nodes + 1))
        return np.repeat(self.owner, _ORDER), places.ravel(), (self.values * weights * half).ravel()

    def invert(self, owner: Ints, levels: Floats) -> Floats:
        """The places below which the given shares of the owners' integrals lie."""
        _, weights, to_legendre = _lobatto()
        half = (self.stop - self.start) / 2
        order = np.lexsort((self.start, self.owner))
        panel, share = find_cell(self.owner[order], (self.values @ weights * half)[order], owner, levels)
        panel = order[panel]
        density = (self.values @ to_legendre).T
        below = legendre.legint(density, lbnd=-1)
        density, below = density[:, panel], below[:, panel]
        target = share * below.sum(axis=0)
        low, high, x = np.full(len(panel), -1.0), np.ones(len(panel)), 2 * share - 1
        for _ in range(60):
            miss = legendre.legval(x, below, tensor=False) - target
            low, high = np.where(miss < 0, x, low), np.where(miss < 0, high, x)
            step = miss / legendre.legval(x, density, tensor=False)
            x = np.where((x - step >= low) & (x - step <= high), x - step, (low + high) / 2)
            if not ((abs(step) > 1e-9) & (high - low > 1e-14)).any():
                break
        return self._place(owner, self.start[panel] + half[panel] * (x + 1))


def find_cell(owners: Ints, masses: Floats, owner: Ints, levels: Floats) -> tuple[Ints, Floats]:
    """For cells in order of owner and place: the cell that holds each level, and the share of it below."""
    first = np.searchsorted(owners, np.arange(owners[-1] + 1))
    column = np.arange(len(owners)) - first[owners]
    table = np.zeros((len(first), column.max() + 1))
    table[owners, column] = masses
    table /= table.sum(axis=1, keepdims=True)
    # Each tail is summed from its own end, so that neither loses digits.
    upper = levels > 0.5
    sums = np.stack([table.cumsum(axis=1), table[:, ::-1].cumsum(axis=1)])
    side, target = upper.astype(int), np.where(upper, 1 - levels, levels)
    target = np.where(upper, target * (1 + 1e-13) + 1e-300, target * (1 - 1e-13) + 1e-300)
    low, high = np.zeros(len(owner), int), np.full(len(owner), table.shape[1] - 1)
    while (low < high).any():
        middle = (low + high) // 2
        short = sums[side, owner, middle] < target
        low, high = np.where(short, middle + 1, low), np.where(short, high, middle)
    cell = np.where(upper, table.shape[1] - 1 - high, high)
    beyond = np.clip((sums[side, owner, high] - target) / table[owner, cell], 0, 1)
    return np.minimum(first[owner] + cell, len(owners) - 1), np.where(upper, beyond, 1 - beyond)


def panels(
    height: Height, low: Floats, high: Floats, peak: Floats, width: Floats, tails: bool = False
) -> Panels:
    """Adaptive panels from low to high. With `tails`, far tails get relative accuracy too."""
    nodes, weights, to_legendre = _lobatto()
    anchor = np.clip(peak, low, high)
    width = np.minimum(width, high - low)

    def stretched(owner: Ints, v: Floats) -> Floats:
        t = np.clip(
            anchor[owner, None] + width[owner, None] * np.sinh(v), low[owner, None], high[owner, None]
        )
        return height(owner, t) + np.log(np.cosh(v))  # type: ignore[no-any-return]

    limits = [np.arcsinh((end - anchor) / width)[:, None] for end in (low, high)]
    breaks = np.clip(_BREAKS, *limits)
    at_breaks = stretched(np.arange(len(low)), breaks)
    top = at_breaks.max(axis=1)
    matters = np.maximum(at_breaks[:, :-1], at_breaks[:, 1:]) > top[:, None] - _NEGLIGIBLE * (1 + tails)
    owner, column = np.nonzero(matters & (breaks[:, 1:] > breaks[:, :-1]))
    start, stop = breaks[owner, column], breaks[owner, column + 1]
    finished, total = [], np.zeros(len(low))
    for depth in range(_MAX_DEPTH + 1):
        half = (stop - start) / 2
        values = np.exp(stretched(owner, start[:, None] + half[:, None] * (nodes + 1)) - top[owner, None])
        mass = values @ weights * half
        whole = (total + np.bincount(owner, mass, len(low)))[owner]
        allowed = 1e-11 * np.maximum(mass, 1e-17 * whole) if tails else 1e-9 * whole
        split = abs(values @ to_legendre[:, -2:]).sum(axis=1) * half > allowed
        split &= (np.bincount(owner, split, len(low))[owner] < _MAX_OPEN_PANELS / 2) & (depth < _MAX_DEPTH)
        finished.append((owner[~split], start[~split], stop[~split], values[~split]))
        if not split.any():
            break
        total += np.bincount(owner[~split], mass[~split], len(low))
        middle = (start + half)[split]
        owner, start, stop = (
            np.tile(owner[split], 2),
            np.append(start[split], middle),
            np.append(middle, stop[split]),
        )
    owner, start, stop, values = (np.concatenate(parts) for parts in zip(*finished, strict=True))
    return Panels(owner, start, stop, values, anchor, width, top + np.log(width))


@cache
def _cell_edges() -> Floats:
    """Offsets from a peak: every whole number at first, then ever wider odd-sized cells."""
    edges = list(range(16384))
    while edges[-1] < 2**52:
        edges.append(edges[-1] + edges[-1] // 2000 * 2 + 1)
    return np.array(edges, float)


def cells(height: Height, low: Floats, high: Floats, peak: Floats) -> tuple[Ints, Floats, Floats, Floats]:
    """Cells that cover the whole numbers from low to high, outward from the peak until they stop mattering.

    Returns each cell's sum, its middle, its size and its log-mass.
    """
    edges, anchor = _cell_edges(), np.clip(peak, low, high)
    top = height(np.arange(len(low)), anchor[:, None])[:, 0]
    found = []
    for side, origin, room in ((1, anchor, high - anchor + 1), (-1, anchor - 1, anchor - low)):
        owner, first, count = np.flatnonzero(room > 0), 0, 32
        while len(owner) and first < len(edges) - 1:
            bounds = np.minimum(edges[first : first + count + 1], room[owner, None])
            sizes = np.diff(bounds, axis=1)
            middles = origin[owner, None] + side * (bounds[:, :-1] + np.floor(np.maximum(sizes - 1, 0) / 2))
            masses = np.where(sizes > 0, height(owner, middles) + np.log(sizes), -np.inf)
            row, column = np.nonzero(masses > -np.inf)
            found.append((owner[row], middles[row, column], sizes[row, column], masses[row, column]))
            top[owner] = np.maximum(top[owner], masses.max(axis=1))
            going = masses[:, masses.shape[1] // 2 :].max(axis=1) > top[owner] - _NEGLIGIBLE
            owner, first, count = owner[going], first + count, min(2 * count, 4096)
    if not found:
        return np.empty(0, np.int64), np.empty(0), np.empty(0), np.empty(0)
    owner, middles, sizes, masses = (np.concatenate(parts) for parts in zip(*found, strict=True))
    return owner, middles, sizes, masses
