"""Cauchy: 1 / (pi scale (1 + z^2)), with z = (x - loc) / scale."""

import math

import numpy as np

from thetahat.arrays import Value
from thetahat.calculus.stable import seam
from thetahat.families.base import Family
from thetahat.families.domains import positive, real
from thetahat.families.sample import Sample


def logpdf(x: Value, loc: Value, scale: Value) -> Value:
    return -np.log1p(((x - loc) / scale) ** 2) - (np.log(scale) + math.log(math.pi))


def log_below(z: Value) -> Value:
    return np.where(seam(z < 0), np.log(np.arctan2(1, -z) / math.pi), np.log1p(-np.arctan2(1, z) / math.pi))


def quantile(q: Value, loc: Value, scale: Value) -> Value:
    return loc + scale * np.where(q < 0.5, -1 / np.tan(math.pi * q), 1 / np.tan(math.pi * (1 - q)))


FAMILY = Family(
    "cauchy",
    logpdf,
    real,
    {"loc": real, "scale": positive},
    logcdf=lambda x, loc, scale: log_below((x - loc) / scale),
    logsf=lambda x, loc, scale: log_below((loc - x) / scale),
    quantile=quantile,
    mean=lambda loc, scale: math.nan,
    start=Sample.median_and_spread,
    multimodal=True,
)
