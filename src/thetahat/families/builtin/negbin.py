"""Negative binomial with variance mean + mean^2 / size. It tends to the Poisson as size grows."""

import numpy as np

from thetahat.arrays import Value
from thetahat.calculus import primitive, weigh
from thetahat.calculus.stable import stirling_error
from thetahat.families.base import Family
from thetahat.families.domains import counts, positive
from thetahat.families.incomplete import log_beta_below
from thetahat.families.sample import Sample


def logpdf(x: Value, mean: Value, size: Value) -> Value:
    # log(gamma(x + size) / (gamma(size) size^x)), in a form that tends to 0 without cancelling
    rising = (x + size - 0.5) * np.log1p(x / size) - x + (stirling_error(x + size) - stirling_error(size))
    return rising + weigh(x, np.log(mean)) - (x + size) * np.log1p(mean / size) - primitive("gammaln", x + 1)


def start(sample: Sample) -> Value:
    mean, sd = sample.mean_and_sd()
    return mean, mean**2 / np.maximum(sd**2 - mean, 0.05 * mean)


FAMILY = Family(
    "negbin",
    logpdf,
    counts,
    {"mean": positive, "size": positive},
    logcdf=lambda x, mean, size: log_beta_below(size, x + 1, np.log(size) - np.log(mean)),
    logsf=lambda x, mean, size: log_beta_below(x + 1, size, np.log(mean) - np.log(size)),
    mean=lambda mean, size: mean,
    sampler=lambda generator, shape, mean, size: generator.poisson(generator.gamma(size, mean / size, shape)),
    start=start,
)
