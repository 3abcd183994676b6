"""Poisson: mean^x exp(-mean) / x!."""

import numpy as np

from thetahat.arrays import Value
from thetahat.calculus import refined, weigh, where
from thetahat.families.base import Family
from thetahat.families.counting import LARGE, log_factorial, log_factorial_rest, log_poisson_ratio
from thetahat.families.domains import counts, positive
from thetahat.families.incomplete import log_gamma_above, log_gamma_below


def logpdf(x: Value, mean: Value) -> Value:
    small, kernel = x < LARGE, weigh(x, np.log(mean)) - mean
    constant = where(small, log_factorial(x), log_factorial_rest(x))
    return refined(where(small, kernel, log_poisson_ratio(x, mean)) - constant, kernel - log_factorial(x))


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
