"""Generalised extreme value: the cdf is exp(-(1 + shape z)^(-1 / shape)), with z = (x - loc) / scale.

The tail is heavy for shape > 0, and shape = 0 is the Gumbel.
"""

import math

import numpy as np

from thetahat.arrays import Value
from thetahat.calculus import primitive
from thetahat.calculus.stable import exprel, log1m_exp_exp, log1p_ratio, seam
from thetahat.families.base import Family
from thetahat.families.domains import positive, real
from thetahat.families.sample import Sample


def reduced(x: Value, loc: Value, scale: Value, shape: Value) -> Value:
    """The standard Gumbel variate with the same cdf. It is NaN outside the support."""
    z = (x - loc) / scale
    return z * log1p_ratio(shape * z)


def logpdf(x: Value, loc: Value, scale: Value, shape: Value) -> Value:
    t = reduced(x, loc, scale, shape)
    return -(1 + shape) * t - np.exp(-t) - np.log(scale)


def tail(inside: Value, t: Value, before: Value, after: Value, shape: Value) -> Value:
    return np.where(seam(t == t), inside, np.where(shape > 0, before, after))


def logcdf(x: Value, loc: Value, scale: Value, shape: Value) -> Value:
    t = reduced(x, loc, scale, shape)
    return tail(-np.exp(-t), t, -math.inf, 0, shape)


def logsf(x: Value, loc: Value, scale: Value, shape: Value) -> Value:
    t = reduced(x, loc, scale, shape)
    return tail(log1m_exp_exp(-t), t, 0, -math.inf, shape)


def quantile(q: Value, loc: Value, scale: Value, shape: Value) -> Value:
    t = -np.log(-np.log(q))
    return loc + scale * np.where(
        abs(t) < math.inf, t * exprel(shape * t), np.where(shape * t < 0, -1 / shape, t)
    )


def mean(loc: Value, scale: Value, shape: Value) -> Value:
    # log gamma(1 - shape) / shape, by its series near 0, where the quotient cancels
    series = np.polyval(
        [1.0369277551 / 5, 1.0823232337 / 4, 1.2020569032 / 3, math.pi**2 / 12, np.euler_gamma], shape
    )
    ratio = np.where(shape * shape < 1e-5, series, primitive("gammaln", 1 - shape) / shape)
    return np.where(shape < 1, loc + scale * ratio * exprel(shape * ratio), math.inf)


def start(sample: Sample) -> Value:
    """Gumbels, whose support holds any data: one from the moments and one from the quartiles."""
    (mean, sd), (median, spread) = sample.mean_and_sd(), sample.median_and_spread()
    return [(mean - 0.45 * sd, 0.78 * sd, 0.0), (median - 0.47 * spread, 1.27 * spread, 0.0)]


FAMILY = Family(
    "gev",
    logpdf,
    real,
    {"loc": real, "scale": positive, "shape": real},
    logcdf=logcdf,
    logsf=logsf,
    quantile=quantile,
    mean=mean,
    start=start,
    multimodal=True,
)
