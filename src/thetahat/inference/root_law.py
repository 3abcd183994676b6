"""The law of a likelihood root, from replicates, with less simulation error than their own distribution.

A root is usually so near to normal that four moments fix its quantiles, and most of the error in those
moments shows in statistics whose means are known. Together that is worth about five times the replicates.
"""

import math
from collections.abc import Iterable
from functools import cached_property
from statistics import NormalDist

import numpy as np

from thetahat.arrays import Floats
from thetahat.inference.laws import mid_quantiles, mid_tail, normal_tail

_MOST_SKEW, _MOST_EXCESS = 0.3, 0.6
_MOST_ERRORS = 3.0  # by which the smooth quantile may differ from the sample's
_CHECKED = np.array([0.025, 0.15, 0.85, 0.975])
# Normal scores. Past the inner ones, where the expansion may turn back, the law goes on as a normal one.
_INNER = np.linspace(-2.8, 2.8, 113)
_SCORES = np.array([-1000, *_INNER, 1000])


def _balancing_weights(controls: Floats) -> Floats:
    """Weights under which each control has mean 0, unless the sample says that its mean is not 0."""
    count, means, spreads = controls.shape[1], controls.mean(axis=1), controls.std(axis=1)
    usable = (abs(means) * np.sqrt(count) < 4.5 * spreads) & np.isfinite(spreads)
    centred = (controls[usable] - means[usable, None]) / spreads[usable, None]
    pulls = np.linalg.lstsq(centred @ centred.T, means[usable] / spreads[usable], rcond=1e-8)[0]
    return 1 / count - pulls @ centred  # type: ignore[no-any-return]


def _scores(levels: Iterable[float]) -> Floats:
    return np.array([NormalDist().inv_cdf(level) for level in levels])


def _smoothed(roots: Floats, controls: Floats) -> Floats | None:
    """The quantiles at `_SCORES`, by the expansion of Cornish and Fisher; None for a lumpy or skewed law."""
    if len(roots) < 100 or np.unique(roots.round(6), return_counts=True)[1].max() > 0.005 * len(roots) + 2:
        return None
    weights, standard, z = _balancing_weights(controls), (roots - roots.mean()) / roots.std(), _INNER
    mean, squares = weights @ roots, standard * standard
    spread = np.sqrt(weights @ (roots - mean) ** 2)
    skew, excess = np.mean(squares * standard), np.mean(squares * squares) - 3
    bends = skew * (z**2 - 1) / 6 + excess * (z**3 - 3 * z) / 24 - skew**2 * (2 * z**3 - 5 * z) / 36
    quantiles: Floats = mean + spread * (_SCORES + np.interp(_SCORES, z, bends))
    z = _scores(_CHECKED)
    errors = spread * np.sqrt(2 * np.pi * _CHECKED * (1 - _CHECKED) / len(roots)) * np.exp(z**2 / 2)
    agree = (
        abs(np.interp(z, _SCORES, quantiles) - np.quantile(roots, _CHECKED)) < _MOST_ERRORS * errors
    ).all()
    return quantiles if agree and abs(skew) < _MOST_SKEW and abs(excess) < _MOST_EXCESS else None


def far_tail(roots: Floats, observed: float) -> float:
    """Past the last replicate, the tail goes on falling as a normal root's does."""
    if not len(roots):
        return math.nan
    share, last = mid_tail(roots, observed), roots.max()
    if observed <= last or last < 2:
        return share
    return share * math.exp(-(observed - last) * (observed + last) / (2 * max(1, float(np.mean(roots**2)))))


class RootLaw:
    """Roots are NaN for failed replicates. `controls` (any number, replicates) have expectation 0."""

    def __init__(self, roots: Floats, controls: Floats) -> None:
        usable = ~np.isnan(roots)
        self.roots, self.replicates, self.failed = roots[usable], len(roots), int((~usable).sum())
        self._controls = controls[:, usable]

    @cached_property
    def _smooth(self) -> Floats | None:
        return _smoothed(self.roots, self._controls)

    def quantiles(self, levels: list[float]) -> Floats:
        if self._smooth is None:
            return mid_quantiles(self.roots, levels)
        return np.interp(_scores(levels), _SCORES, self._smooth)

    def two_sided_tail(self, observed: float) -> float:
        if self._smooth is None:
            return 2 * min(far_tail(self.roots, observed), far_tail(-self.roots, -observed), 0.5)
        return 2 * normal_tail(abs(float(np.interp(observed, self._smooth, _SCORES))))
