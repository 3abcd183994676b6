"""White's (1982) information-matrix test, one quantity at a time.

If the model is right, the scores' spread equals the curvature. The usual outer-product form of the
test rejects far too often, so the law of the difference comes from rows simulated from the fit.
"""

import math

import numpy as np

from thetahat.arrays import Floats
from thetahat.inference.curvature import invert
from thetahat.inference.fitted import Fitted
from thetahat.model.measures import spread_rows
from thetahat.model.protocol import RowDerivatives, RowModel
from thetahat.resampling.chunks import Streams
from thetahat.resampling.replicates import moved_to

_MOST_ROWS = 20_000
_SIMULATED_ROWS = 8000


def _differences(rows: RowDerivatives, directions: Floats) -> Floats:
    """(directions, rows): the squared score minus the curvature."""
    moves = rows.along(directions)
    scores = np.einsum("jdr,jr->dr", moves, rows.first)
    return scores**2 + np.einsum("jdr,jkr,kdr->dr", moves, rows.second, moves)  # type: ignore[no-any-return]


def _skewed_tail(z: float, skew: float) -> float:
    """The two-sided tail of a standardised gamma law, by Wilson and Hilferty's cube root."""
    if abs(skew) > 1e-6:
        z = 6 / skew * (np.cbrt(1 + skew * z / 2) - 1) + skew / 6
    return math.erfc(abs(z) / math.sqrt(2))


class IdentityTest:
    def __init__(self, fitted: Fitted, model: RowModel, streams: Streams) -> None:
        self._cov, self._n = fitted.curvature.working_cov[0], model.n
        observed = model if model.rows <= _MOST_ROWS else spread_rows(model, _MOST_ROWS)
        self._observed, self._seen = (
            observed.row_derivatives(moved_to(observed, fitted.parameters)[0]),
            observed.n,
        )
        self._weights = np.ones(observed.rows) if observed.weights is None else observed.weights[0]
        count = int(max(min(model.n, _SIMULATED_ROWS), min(_SIMULATED_ROWS, 3e6 / len(fitted.point) ** 2)))
        simulated = spread_rows(model, count).simulate(fitted.point, streams.generator(), 1)
        self._simulated = rows = simulated.row_derivatives(moved_to(simulated, fitted.parameters)[0])
        self._inverse = invert(rows.total(rows.first[:, None] * rows.first))

    def _scores_times(self, rows: RowDerivatives, coefficients: Floats) -> Floats:
        return np.einsum("jdr,jr->dr", rows.along(coefficients), rows.first)  # type: ignore[no-any-return]

    def along(self, slopes: Floats) -> tuple[Floats, Floats]:
        """For quantities with these gradients: the sandwich variance over the model's, and the p-value."""
        directions = slopes @ self._cov
        directions /= np.sqrt(np.vecdot(directions, slopes))[:, None]
        rows = self._simulated
        null = _differences(rows, directions)
        # The part that the scores explain is taken up by the estimate.
        pairs = zip(rows.designs, rows.first, strict=True)
        explained = np.hstack([(null * first) @ design.T for design, first in pairs]) @ self._inverse
        null -= self._scores_times(rows, explained)
        seen = _differences(self._observed, directions) - self._scores_times(self._observed, explained)
        excess, spread = self._n * (seen @ self._weights) / self._seen, null.std(axis=1)
        skews = (
            np.mean((null - null.mean(axis=1, keepdims=True)) ** 3, axis=1)
            / spread**3
            / math.sqrt(self._seen)
        )
        scores = excess / (self._n * spread / math.sqrt(self._seen))
        # The short tail of a skewed law is not to be trusted, so it is judged as a normal one.
        pvalues = [
            _skewed_tail(z, min(abs(skew), 4) * np.sign(z) * (skew * z > 0))
            for z, skew in zip(scores, skews, strict=True)
        ]
        return 1 + excess, np.where((abs(excess) > 1e-6) & np.isfinite(pvalues), pvalues, 1)
