"""Binomial: the number of successes in a known number of trials, each with probability p."""

import math

import numpy as np

from thetahat.arrays import Value
from thetahat.calculus import refined, weigh, where
from thetahat.families.base import Family, Formula
from thetahat.families.counting import LARGE, log_factorial, log_factorial_rest, log_poisson_ratio
from thetahat.families.domains import counts, unit
from thetahat.families.incomplete import log_beta_below
from thetahat.families.sample import Sample


def logpdf(x: Value, p: Value, trials: Value) -> Value:
    def ways(log_of: Formula) -> Value:
        return where(x <= trials, log_of(trials) - log_of(x) - log_of(trials - x), -math.inf)

    small, kernel = trials < LARGE, weigh(x, np.log(p)) + weigh(trials - x, np.log1p(-p))
    saddle = log_poisson_ratio(x, trials * p) + log_poisson_ratio(np.maximum(trials - x, 0), trials * (1 - p))
    precise = where(small, kernel, saddle) + where(small, ways(log_factorial), ways(log_factorial_rest))
    return refined(precise, kernel + ways(log_factorial))


def logcdf(x: Value, p: Value, trials: Value) -> Value:
    return np.where(x < trials, log_beta_below(trials - x, x + 1, -unit.link.forward(p)), 0)


def logsf(x: Value, p: Value, trials: Value) -> Value:
    return np.where(x < trials, log_beta_below(x + 1, trials - x, unit.link.forward(p)), -math.inf)


def start(sample: Sample) -> Value:
    assert sample.trials is not None
    return (sample.average(sample.y) / sample.average(sample.trials),)


FAMILY = Family(
    "binomial",
    logpdf,
    counts,
    {"p": unit},
    known=("trials",),
    logcdf=logcdf,
    logsf=logsf,
    mean=lambda p, trials: p * trials,
    sampler=lambda generator, size, p, trials: generator.binomial(np.int64(trials), p, size),
    start=start,
)
