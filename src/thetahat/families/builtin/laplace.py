"""Laplace: exp(-|x - loc| / scale) / (2 scale)."""

import math

import numpy as np

from thetahat.arrays import Value
from thetahat.calculus.stable import seam
from thetahat.families.base import Family
from thetahat.families.domains import positive, real
from thetahat.families.sample import Sample


def logpdf(x: Value, loc: Value, scale: Value) -> Value:
    return -abs(x - loc) / scale - (np.log(scale) + math.log(2))


def log_below(z: Value) -> Value:
    return np.where(seam(z < 0), z - math.log(2), np.log1p(-0.5 * np.exp(-z)))


def start(sample: Sample) -> Value:
    [median] = sample.quantiles([0.5])
    return median, sample.mean(lambda y: abs(y - median[:, None]))


FAMILY = Family(
    "laplace",
    logpdf,
    real,
    {"loc": real, "scale": positive},
    logcdf=lambda x, loc, scale: log_below((x - loc) / scale),
    logsf=lambda x, loc, scale: log_below((loc - x) / scale),
    quantile=lambda q, loc, scale: loc + scale * np.where(q < 0.5, np.log(2 * q), -np.log(2 * (1 - q))),
    mean=lambda loc, scale: loc,
    start=start,
)
