"""Gumbel, for maxima: the cdf is exp(-exp(-z)), with z = (x - loc) / scale."""

import math

import numpy as np

from thetahat.arrays import Value
from thetahat.calculus.stable import log1m_exp_exp
from thetahat.families.base import Family
from thetahat.families.domains import positive, real
from thetahat.families.sample import Sample


def logpdf(x: Value, loc: Value, scale: Value) -> Value:
    z = (x - loc) / scale
    return -z - np.exp(-z) - np.log(scale)


def start(sample: Sample) -> Value:
    mean, sd = sample.mean_and_sd()
    scale = sd * math.sqrt(6) / math.pi
    return mean - np.euler_gamma * scale, scale


FAMILY = Family(
    "gumbel",
    logpdf,
    real,
    {"loc": real, "scale": positive},
    logcdf=lambda x, loc, scale: -np.exp(-((x - loc) / scale)),
    logsf=lambda x, loc, scale: log1m_exp_exp(-((x - loc) / scale)),
    quantile=lambda q, loc, scale: loc - scale * np.log(-np.log(q)),
    mean=lambda loc, scale: loc + np.euler_gamma * scale,
    start=start,
)
