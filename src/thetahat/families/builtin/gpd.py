"""Generalised Pareto, for excesses: the survival function is (1 + shape x / scale)^(-1 / shape).

The tail is heavy for shape > 0, and shape = 0 is the exponential.
"""

import math

import numpy as np

from thetahat.arrays import Value
from thetahat.calculus.stable import exprel, log1p_ratio, seam
from thetahat.families.base import Family
from thetahat.families.domains import nonnegative, positive, real
from thetahat.families.sample import Sample


def hazard(x: Value, scale: Value, shape: Value) -> Value:
    """The cumulative hazard. It is NaN past the upper end that a negative shape sets."""
    z = x / scale
    return z * log1p_ratio(shape * z)


def logpdf(x: Value, scale: Value, shape: Value) -> Value:
    return -(1 + shape) * hazard(x, scale, shape) - np.log(scale)


def logsf(x: Value, scale: Value, shape: Value) -> Value:
    t = hazard(x, scale, shape)
    return np.where(seam(t == t), -t, -math.inf)


def quantile(q: Value, scale: Value, shape: Value) -> Value:
    t = -np.log1p(-q)
    return scale * np.where(q < 1, t * exprel(shape * t), np.where(shape < 0, -1 / shape, t))


def start(sample: Sample) -> Value:
    return [(sample.mean(), 0.0), (sample.median_and_spread()[0], 1.0)]


FAMILY = Family(
    "gpd",
    logpdf,
    nonnegative,
    {"scale": positive, "shape": real},
    logsf=logsf,
    quantile=quantile,
    mean=lambda scale, shape: np.where(shape < 1, scale / (1 - shape), math.inf),
    start=start,
    multimodal=True,
)
