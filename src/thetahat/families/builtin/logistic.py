"""Logistic: the cdf is 1 / (1 + exp(-z)), with z = (x - loc) / scale."""

import math

import numpy as np

from thetahat.arrays import Value
from thetahat.calculus import primitive
from thetahat.families.base import Family
from thetahat.families.domains import positive, real
from thetahat.families.sample import Sample


def logpdf(x: Value, loc: Value, scale: Value) -> Value:
    return logcdf(x, loc, scale) + logsf(x, loc, scale) - np.log(scale)


def logcdf(x: Value, loc: Value, scale: Value) -> Value:
    return -primitive("softplus", -((x - loc) / scale))


def logsf(x: Value, loc: Value, scale: Value) -> Value:
    return -primitive("softplus", (x - loc) / scale)


def start(sample: Sample) -> Value:
    mean, sd = sample.mean_and_sd()
    return mean, sd * math.sqrt(3) / math.pi


FAMILY = Family(
    "logistic",
    logpdf,
    real,
    {"loc": real, "scale": positive},
    logcdf=logcdf,
    logsf=logsf,
    quantile=lambda q, loc, scale: loc + scale * (np.log(q) - np.log1p(-q)),
    mean=lambda loc, scale: loc,
    start=start,
)
