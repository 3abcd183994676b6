"""Negative binomial with variance mean + mean^2 / size. It tends to the Poisson as size grows."""

import numpy as np

from thetahat.arrays import Value
from thetahat.calculus.stable import stirling_error
from thetahat.families.base import Family
from thetahat.families.counting import log_factorial_rest, log_poisson_ratio
from thetahat.families.domains import counts, positive
from thetahat.families.incomplete import log_beta_below
from thetahat.families.sample import Sample


def logpdf(x: Value, mean: Value, size: Value) -> Value:
    # The saddle-point form: its terms stay small however large the count or the size.
    ratio = (x + size) / (mean + size)
    kernel = log_poisson_ratio(x, mean * ratio) + size * (np.log(ratio) - (ratio - 1))
    corrections = stirling_error(x + size) - stirling_error(size) - 0.5 * np.log1p(x / size)
    return kernel + corrections - log_factorial_rest(x)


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
