"""Nodes and weights for many integrals of a density at once, in logs."""

from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.polynomial import legendre

from thetahat.arrays import Floats, Ints
from thetahat.families.peaks import NEGLIGIBLE, Height, Peaks

_ORDER = 17
_STEPS = np.array([1.0, 2, 3, 4.5, 7, 12, 20, 40, 100, 300, 700])
_BREAKS = np.concatenate([-_STEPS[::-1], [0], _STEPS])
_MAX_DEPTH = 48
_ROUNDING = 1e-15  # of a log-density, which far out in a tail is more than the tolerance
_MAX_OPEN_PANELS = 256  # for each integral; an integrand noisier than the tolerance never settles


@cache
def _lobatto() -> tuple[Floats, Floats, Floats]:
    """Nodes, weights, and the map from values to Legendre coefficients. The ends are nodes, so
    a panel cannot miss an edge of the support."""
    last = legendre.Legendre.basis(_ORDER - 1)
    inner = last.deriv().roots().astype(float)
    inner -= last.deriv()(inner) / last.deriv(2)(inner)
    nodes = np.concatenate([[-1], inner, [1]])
    weights = 2 / (_ORDER * (_ORDER - 1) * last(nodes) ** 2)
    return nodes, weights, np.linalg.inv(legendre.legvander(nodes, _ORDER - 1)).T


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
        # A panel may end on a kink, where a score has each side's value only just off it.
        ends, inward = places[:, :: _ORDER - 1], places[:, 1 :: _ORDER - 3]
        ends[:] = np.nextafter(ends + 1e-12 * (inward - ends), inward)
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


def panels(height: Height, low: Floats, high: Floats, peaks: Peaks, tails: bool = False) -> Panels:
    """Adaptive panels from low to high. With `tails`, far tails get relative accuracy too."""
    nodes, weights, to_legendre = _lobatto()
    anchor = np.clip(peaks.place, low, high)
    width = np.minimum(peaks.width, high - low)
    if len(tail := np.flatnonzero((anchor != peaks.place) & (width > 0))):
        # Far from its peak an integrand can fall much faster than the peak's width suggests.
        steps = (np.sign(anchor - peaks.place) * width)[tail, None] * np.array([0, 1e-3])
        drop = -np.diff(height(tail, anchor[tail, None] + steps))[:, 0]
        width[tail] /= np.where(np.isfinite(drop), np.maximum(250 * drop, 1), 1)

    def stretched(owner: Ints, v: Floats) -> Floats:
        t = np.clip(
            anchor[owner, None] + width[owner, None] * np.sinh(v), low[owner, None], high[owner, None]
        )
        return height(owner, t) + np.log(np.cosh(v))

    limits = [np.arcsinh((end - anchor) / width)[:, None] for end in (low, high)]
    others = np.arcsinh((peaks.others - anchor[:, None]) / width[:, None])
    breaks = np.clip(np.sort(np.hstack([np.tile(_BREAKS, (len(low), 1)), others]), axis=1), *limits)
    at_breaks = stretched(np.arange(len(low)), breaks)
    top = at_breaks.max(axis=1)
    matters = np.maximum(at_breaks[:, :-1], at_breaks[:, 1:]) > top[:, None] - NEGLIGIBLE * (1 + tails)
    owner, column = np.nonzero(matters & (breaks[:, 1:] > breaks[:, :-1]))
    start, stop = breaks[owner, column], breaks[owner, column + 1]
    finished, total = [], np.zeros(len(low))
    for depth in range(_MAX_DEPTH + 1):
        half = (stop - start) / 2
        values = np.exp(stretched(owner, start[:, None] + half[:, None] * (nodes + 1)) - top[owner, None])
        mass = values @ weights * half
        whole = (total + np.bincount(owner, mass, len(low)))[owner]
        allowed = 1e-11 * np.maximum(mass, 1e-17 * whole) if tails else 1e-9 * whole
        allowed = np.maximum(allowed, _ROUNDING * abs(top[owner]) * mass)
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
