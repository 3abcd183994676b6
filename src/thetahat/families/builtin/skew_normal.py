"""Skew normal: 2 phi(z) Phi(shape z) / scale, with z = (x - loc) / scale."""

import math
from functools import cache

import numpy as np

from thetahat.arrays import Floats, Value
from thetahat.calculus import primitive
from thetahat.calculus.stable import HALF_LOG_2PI
from thetahat.families.base import Family
from thetahat.families.density import Density, X, density_of, parameter_symbols
from thetahat.families.domains import positive, real
from thetahat.families.sample import Sample


def logpdf(x: Value, loc: Value, scale: Value, shape: Value) -> Value:
    z = (x - loc) / scale
    return primitive("log_ndtr", shape * z) - 0.5 * z**2 - (np.log(scale) + (HALF_LOG_2PI - math.log(2)))


def _exact_mass(low: Floats, high: Floats, shape: Floats) -> Floats:
    from scipy.special import ndtr, owens_t

    near, twice = ndtr(-abs(high)), 2 * owens_t(high, np.where(high < 0, shape, -shape))
    tail: Floats = np.where(near - twice > 1e-2 * near, near - twice, np.nan)  # the short tail cancels
    return np.where(high < 0, np.log(tail), np.where(tail < 0.99, np.log1p(-tail), np.nan))


@cache
def _standard() -> Density:
    return density_of(logpdf(X, 0.0, 1.0, *parameter_symbols(1)), 1, real, _exact_mass)


def log_below(z: Value, shape: Value) -> Value:
    return _standard().log_mass(-math.inf, z, shape)


def standard_mean(shape: Value) -> Value:
    return math.sqrt(2 / math.pi) * shape / np.hypot(1, shape)


def sampler(generator: Value, size: Value, loc: Value, scale: Value, shape: Value) -> Value:
    folded, plain = abs(generator.standard_normal(size)), generator.standard_normal(size)
    return loc + scale * (shape * folded + plain) / np.hypot(1, shape)


def start(sample: Sample) -> Value:
    """Shape 0 is always a stationary point, so start on both sides of it, and far out on the likelier one."""
    mean, sd = sample.mean_and_sd()
    side = np.where(sample.mean(lambda y: ((y - mean[:, None]) / sd[:, None]) ** 3) < 0, -1, 1)
    starts = []
    for shape in (2 * side, -2 * side, 20 * side):
        scale = sd / np.sqrt(1 - standard_mean(shape) ** 2)
        starts.append((mean - scale * standard_mean(shape), scale, shape))
    # A large shape can have a peak of its own, with the location close to the last row.
    edge = np.where(side > 0, sample.minimum, sample.maximum)
    scale = np.hypot(mean - edge, sd)
    return [*starts, (edge + 0.08 * side * scale, 0.95 * scale, 12 * side)]


FAMILY = Family(
    "skew_normal",
    logpdf,
    real,
    {"loc": real, "scale": positive, "shape": real},
    logcdf=lambda x, loc, scale, shape: log_below((x - loc) / scale, shape),
    logsf=lambda x, loc, scale, shape: log_below((loc - x) / scale, -shape),
    mean=lambda loc, scale, shape: loc + scale * standard_mean(shape),
    sampler=sampler,
    start=start,
    multimodal=True,
)
