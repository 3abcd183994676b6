"""Uniform on [low, high]."""

import math

import numpy as np

from thetahat.arrays import Value
from thetahat.calculus.stable import seam
from thetahat.families.base import Family
from thetahat.families.domains import real


def logpdf(x: Value, low: Value, high: Value) -> Value:
    return np.where((low <= x) & (x <= high), -np.log(high - low), -math.inf)


def log_share(part: Value, whole: Value) -> Value:
    return np.where(seam(part > 0), np.log(np.minimum(part, whole) / whole), -math.inf)


FAMILY = Family(
    "uniform",
    logpdf,
    real,
    {"low": real, "high": real},
    logcdf=lambda x, low, high: log_share(x - low, high - low),
    logsf=lambda x, low, high: log_share(high - x, high - low),
    quantile=lambda q, low, high: low + q * (high - low),
    mean=lambda low, high: (low + high) / 2,
    start=lambda sample: (sample.minimum, sample.maximum),
    constraint=("low < high", lambda low, high: low < high),
)
