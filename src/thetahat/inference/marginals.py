"""The posterior law of one quantity. It is held on the quantity's link scale."""

import math
from functools import cached_property

import numpy as np

from thetahat.arrays import Floats
from thetahat.families.domains import Domain

_FAR_TAIL = 1e-9


class Cells:
    """Pieces of mass, over each of which the quantity runs from `low` to `high` under a sloping density.

    A tilt is the density's rise across its cell, over its mean there.
    """

    def __init__(self, low: Floats, high: Floats, masses: Floats, tilts: Floats) -> None:
        order = np.argsort(high)
        self._low, self._high, self._masses, self._tilts = (
            low[order],
            high[order],
            masses[order],
            tilts[order],
        )
        self._totals = np.r_[0, self._masses.cumsum()]
        self._least_ahead = np.minimum.accumulate(self._low[::-1])[::-1].copy()

    def below(self, value: float) -> float:
        passed = int(np.searchsorted(self._high, value, side="right"))
        cut = passed + np.flatnonzero(self._low[passed : np.searchsorted(self._least_ahead, value)] < value)
        share = (value - self._low[cut]) / (self._high[cut] - self._low[cut])
        share += self._tilts[cut] * share * (share - 1) / 2
        return float(self._totals[passed] + (self._masses[cut] * share).sum())


class Law:
    """Weighted values. `cells` describe it between them, where they are the nodes of a quadrature."""

    def __init__(self, domain: Domain, values: Floats, weights: Floats, cells: Cells | None = None) -> None:
        order = np.argsort(values)
        order = order[(weights[order] > 0) & ~np.isnan(values[order])]
        self.domain, self._cells = domain, cells
        self._values, self._weights = values[order], weights[order] / weights[order].sum()
        self._below = self._weights.cumsum() - self._weights / 2

    def _expectation(self, terms: Floats) -> float:
        """NaN if it owes much to the farthest tails, as one does that does not exist."""
        sizes, far = abs(terms) * self._weights, abs(self._below - 0.5) > 0.5 - _FAR_TAIL
        exists = sizes[far].sum() <= 0.02 * sizes.sum() < math.inf
        return float(terms @ self._weights) if exists else math.nan

    @cached_property
    def mean(self) -> float:
        values = self.domain.link.inverse(self._values)
        middle = float(values[np.searchsorted(self._below, 0.5) - 1])
        return middle + self._expectation(values - middle)

    @cached_property
    def sd(self) -> float:
        return math.sqrt(self._expectation((self.domain.link.inverse(self._values) - self.mean) ** 2))

    def cdf(self, x: float) -> float:
        if not self.domain.low < x < self.domain.high:
            return math.nan if math.isnan(x) else float(x >= self.domain.high)
        value = float(self.domain.link.forward(x))
        if self._cells is None:
            return float(np.interp(value, self._values, self._below, 0, 1))
        return min(self._cells.below(value), 1.0)

    def quantile(self, chance: float) -> float:
        value = np.interp(chance, self._below, self._values)
        if cells := self._cells:
            from scipy.optimize import brentq

            def excess(value: float) -> float:
                return cells.below(value) - chance

            low, high = np.interp([chance / 4, 1 - (1 - chance) / 4], self._below, self._values)
            if not excess(low) < 0 < excess(high):
                low, high = self._values[[0, -1]]
            if excess(low) < 0 < excess(high):
                spread = np.ptp(np.interp([0.25, 0.75], self._below, self._values))
                value = brentq(excess, low, high, xtol=1e-11 * spread + 1e-300, maxiter=2000)
        return float(self.domain.link.inverse(np.float64(value)))
