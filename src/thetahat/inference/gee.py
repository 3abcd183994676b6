"""Generalised estimating equations, as in geepack, for any family.

A row's score in its first predictor, standardised, plays the part of the Pearson residual.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from thetahat.arrays import Floats, Ints
from thetahat.model.expectation import outer_product
from thetahat.model.protocol import RowDerivatives, RowModel

_LONGEST_LAG = 1000


@dataclass
class WorkingEquations:
    """`correlation` is the estimate at the last point evaluated."""

    model: RowModel
    clusters: Ints
    structure: str
    correlation: float = 0.0

    @cached_property
    def _order(self) -> Ints:
        """The rows by cluster, each cluster's in their own order."""
        return np.argsort(self.clusters, kind="stable")

    @cached_property
    def _sizes(self) -> Ints:
        return np.bincount(self.clusters)

    def _exchangeable(self, residuals: Floats) -> float:
        pairs = (self._sizes * (self._sizes - 1)).sum()
        products = (np.bincount(self.clusters, residuals) ** 2).sum() - residuals @ residuals
        return float(max(products / pairs, -0.999 / (self._sizes.max() - 1))) if pairs else 0.0

    def _autoregressive(self, residuals: Floats) -> float:
        """The least-squares fit of correlation ** lag to the products of all pairs in a cluster."""
        from scipy.optimize import brentq

        ordered, labels = residuals[self._order], self.clusters[self._order]
        lags = np.arange(1, min(int(self._sizes.max()), _LONGEST_LAG))
        sums = np.array([ordered[lag:] @ (ordered[:-lag] * (labels[lag:] == labels[:-lag])) for lag in lags])
        pairs = np.array([np.maximum(self._sizes - lag, 0).sum() for lag in lags])
        if not len(lags) or not np.isfinite(sums).all():
            return 0.0

        def slope(value: float) -> float:
            return float((lags * value ** (lags - 1)) @ (sums - pairs * value**lags))

        end = np.copysign(0.999, sums[0])
        return (
            float(brentq(slope, 0, end, xtol=1e-15))
            if slope(0) * slope(end) < 0
            else float(end * bool(sums[0]))
        )

    def _decorrelated(self, values: Floats) -> Floats:
        """Each row of values times a root of the inverse working correlation."""
        rho = self.correlation
        if self.structure == "exchangeable":
            shrink = (1 - np.sqrt((1 - rho) / (1 + (self._sizes - 1) * rho))) / self._sizes
            means = np.array([np.bincount(self.clusters, row) * shrink for row in values])
            return (values - means[:, self.clusters]) / np.sqrt(1 - rho)  # type: ignore[no-any-return]
        order, result = self._order, values.copy()
        follows = self.clusters[order[1:]] == self.clusters[order[:-1]]
        later, earlier = order[1:][follows], order[:-1][follows]
        result[:, later] = (values[:, later] - rho * values[:, earlier]) / np.sqrt(1 - rho**2)
        return result

    def rows(self, point: Floats) -> RowDerivatives:
        """The equations' terms and expected slopes, as if the rows were independent."""
        rows = self.model.row_derivatives(point)
        expected = np.array(self.model.expected_rows(point, outer_product))
        # The other parameters keep their own scores, and do not steer the first's.
        expected[0, 1:] = expected[1:, 0] = 0
        spread = np.sqrt(expected[0, 0])
        residuals = rows.first[0] / spread
        estimate = self._exchangeable if self.structure == "exchangeable" else self._autoregressive
        self.correlation = min(estimate(residuals / np.sqrt(np.mean(residuals**2))), 0.999)
        whitened = self._decorrelated(np.vstack([rows.designs[0] * spread, residuals]))
        expected[0, 0] = 1
        first, designs = np.vstack([whitened[-1], rows.first[1:]]), [whitened[:-1], *rows.designs[1:]]
        return replace(rows, first=first, second=-expected, designs=designs)

    def by_cluster(self, point: Floats) -> tuple[Floats, Floats]:
        """The equations' terms (coordinates, clusters), and their expected slope."""
        rows = self.rows(point)
        return rows.by_group(rows.first, self.clusters), -rows.total(rows.second)

    def __call__(self, point: Floats) -> tuple[Floats, Floats]:
        terms, matrix = self.by_cluster(point)
        return terms.sum(axis=1), matrix
