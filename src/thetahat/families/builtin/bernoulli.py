"""Bernoulli: 1 with probability p, and otherwise 0."""

import numpy as np

from thetahat.arrays import Value
from thetahat.families.base import Family
from thetahat.families.domains import Domain, unit


def logpdf(x: Value, p: Value) -> Value:
    return np.where(x == 1, np.log(p), np.log1p(-p))


FAMILY = Family(
    "bernoulli",
    logpdf,
    Domain(0.0, 1.0, closed=True, discrete=True),
    {"p": unit},
    logcdf=lambda x, p: np.log1p(-p),
    logsf=lambda x, p: np.log(p),
    quantile=lambda q, p: np.where(q <= (1 - p) * (1 + 4e-16), 0, 1),
    mean=lambda p: p,
    sampler=lambda generator, size, p: generator.random(size) < p,
    start=lambda sample: (sample.mean(),),
)
