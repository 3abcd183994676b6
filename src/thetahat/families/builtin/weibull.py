"""Weibull: the survival function is exp(-(x / scale)^shape)."""

import math

import numpy as np

from thetahat.arrays import Value
from thetahat.calculus import primitive
from thetahat.calculus.stable import log1m_exp_exp
from thetahat.families.base import Family
from thetahat.families.domains import positive
from thetahat.families.sample import Sample


def log_hazard(x: Value, scale: Value, shape: Value) -> Value:
    """The log of the cumulative hazard."""
    return shape * np.log(x / scale)


def logpdf(x: Value, scale: Value, shape: Value) -> Value:
    t = log_hazard(x, scale, shape)
    return (t - np.exp(t)) - np.log(x / scale) + (np.log(shape) - np.log(scale))


def start(sample: Sample) -> Value:
    mean, sd = sample.mean_and_sd(np.log)
    shape = math.pi / math.sqrt(6) / sd
    return np.exp(mean + np.euler_gamma / shape), shape


FAMILY = Family(
    "weibull",
    logpdf,
    positive,
    {"scale": positive, "shape": positive},
    logcdf=lambda x, scale, shape: log1m_exp_exp(log_hazard(x, scale, shape)),
    logsf=lambda x, scale, shape: -np.exp(log_hazard(x, scale, shape)),
    quantile=lambda q, scale, shape: scale * (-np.log1p(-q)) ** (1 / shape),
    mean=lambda scale, shape: scale * primitive("gamma", 1 + 1 / shape),
    start=start,
)
