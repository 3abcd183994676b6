"""Beta: x^(a - 1) (1 - x)^(b - 1) / B(a, b). In a regression, (mean, precision = a + b)."""

from functools import cache

import numpy as np

from thetahat.arrays import Value
from thetahat.families.base import Family
from thetahat.families.domains import positive, unit
from thetahat.families.incomplete import log_beta_below, log_beta_constant
from thetahat.families.rewriting import in_parameters
from thetahat.families.sample import Sample


def logpdf(x: Value, a: Value, b: Value) -> Value:
    low, high = np.log(x), np.log1p(-x)
    return a * (low + np.log1p(b / a)) + b * (high + np.log1p(a / b)) - (low + high) + log_beta_constant(a, b)


def mean_and_precision(sample: Sample) -> Value:
    mean, sd = sample.mean_and_sd()
    return mean, np.maximum(mean * (1 - mean) / sd**2 - 1, 0.05)


def to_shapes(mean: Value, precision: Value) -> Value:
    return mean * precision, (1 - mean) * precision


@cache
def regression() -> Family:
    return in_parameters(FAMILY, {"mean": unit, "precision": positive}, to_shapes, mean_and_precision)


FAMILY = Family(
    "beta",
    logpdf,
    unit,
    {"a": positive, "b": positive},
    logcdf=lambda x, a, b: log_beta_below(a, b, unit.link.forward(x)),
    logsf=lambda x, a, b: log_beta_below(b, a, -unit.link.forward(x)),
    mean=lambda a, b: a / (a + b),
    sampler=lambda generator, size, a, b: np.clip(generator.beta(a, b, size), 5e-324, 1 - 2**-53),
    start=lambda sample: to_shapes(*mean_and_precision(sample)),
    regression=regression,
)
