"""Exponential: rate exp(-rate x). In a regression its parameter is the mean."""

from functools import cache

import numpy as np

from thetahat.arrays import Value
from thetahat.families.base import Family
from thetahat.families.domains import nonnegative, positive
from thetahat.families.rewriting import in_parameters


def logpdf(x: Value, rate: Value) -> Value:
    return np.log(rate) - rate * x


@cache
def regression() -> Family:
    return in_parameters(FAMILY, {"mean": positive}, lambda mean: [1 / mean], lambda sample: (sample.mean(),))


FAMILY = Family(
    "exponential",
    logpdf,
    nonnegative,
    {"rate": positive},
    logsf=lambda x, rate: -rate * x,
    quantile=lambda q, rate: -np.log1p(-q) / rate,
    mean=lambda rate: 1 / rate,
    sampler=lambda generator, size, rate: generator.standard_exponential(size) / rate,
    start=lambda sample: (1 / sample.mean(),),
    regression=regression,
)
