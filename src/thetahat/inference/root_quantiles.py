"""Quantiles of simulated likelihood roots, with less simulation error than the sample's own.

A root is usually so near to normal that four moments fix its quantiles, and most of the error in those
moments shows in statistics whose means are known. Together that is worth about five times the replicates.
"""

from statistics import NormalDist

import numpy as np

from thetahat.arrays import Floats
from thetahat.inference.laws import mid_quantiles

_MOST_SKEW, _MOST_EXCESS = 0.3, 0.6
_MOST_ERRORS = 3.0  # by which the smooth quantile may differ from the sample's


def _balancing_weights(controls: Floats) -> Floats:
    """Weights under which each control has mean 0, unless the sample says that its mean is not 0."""
    count, means, spreads = controls.shape[1], controls.mean(axis=1), controls.std(axis=1)
    usable = (abs(means) * np.sqrt(count) < 4.5 * spreads) & np.isfinite(spreads)
    centred = (controls[usable] - means[usable, None]) / spreads[usable, None]
    pulls = np.linalg.lstsq(centred @ centred.T, means[usable] / spreads[usable], rcond=1e-8)[0]
    return 1 / count - pulls @ centred  # type: ignore[no-any-return]


def root_quantiles(roots: Floats, controls: Floats, levels: list[float]) -> Floats:
    """`controls` (any number, replicates) have expectation 0. A lumpy or skewed law keeps the sample's."""
    plain = mid_quantiles(roots, levels)
    if np.unique(roots.round(6), return_counts=True)[1].max() > 0.005 * len(roots) + 2:
        return plain
    weights = _balancing_weights(controls)
    mean = weights @ roots
    spread = np.sqrt(weights @ (roots - mean) ** 2)
    scores = (roots - roots.mean()) / roots.std()
    skew, excess = np.mean(scores**3), np.mean(scores**4) - 3
    z, shares = np.array([NormalDist().inv_cdf(level) for level in levels]), np.array(levels)
    # The expansion of Cornish and Fisher.
    shape = z + skew * (z**2 - 1) / 6 + excess * (z**3 - 3 * z) / 24 - skew**2 * (2 * z**3 - 5 * z) / 36
    smooth = mean + spread * shape
    errors = spread * np.sqrt(2 * np.pi * shares * (1 - shares) / len(roots)) * np.exp(z**2 / 2)
    agree = (abs(smooth - plain) < _MOST_ERRORS * errors).all()
    return smooth if agree and abs(skew) < _MOST_SKEW and abs(excess) < _MOST_EXCESS else plain
