"""Poisson: mean^x exp(-mean) / x!."""

import numpy as np

from thetahat.arrays import Value
from thetahat.calculus import primitive, weigh
from thetahat.families.base import Family
from thetahat.families.domains import counts, positive
from thetahat.families.incomplete import log_gamma_above, log_gamma_below


def logpdf(x: Value, mean: Value) -> Value:
    return weigh(x, np.log(mean)) - mean - primitive("gammaln", x + 1)


FAMILY = Family(
    "poisson",
    logpdf,
    counts,
    {"mean": positive},
    logcdf=lambda x, mean: log_gamma_above(x + 1, mean),
    logsf=lambda x, mean: log_gamma_below(x + 1, mean),
    mean=lambda mean: mean,
    sampler=lambda generator, size, mean: generator.poisson(mean, size),
    start=lambda sample: (sample.mean(),),
)
