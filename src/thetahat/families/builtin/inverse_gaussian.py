"""Inverse Gaussian: sqrt(shape / (2 pi x^3)) exp(-shape (x - mean)^2 / (2 mean^2 x))."""

from dataclasses import replace
from functools import cache

import numpy as np

from thetahat.arrays import Value
from thetahat.calculus import primitive
from thetahat.calculus.stable import HALF_LOG_2PI, log1m_exp
from thetahat.families.base import Family
from thetahat.families.domains import positive
from thetahat.families.sample import Sample


def logpdf(x: Value, mean: Value, shape: Value) -> Value:
    return (0.5 * np.log(shape) - HALF_LOG_2PI) - 1.5 * np.log(x) - 0.5 * shape * ((x - mean) / mean) ** 2 / x


def terms(x: Value, mean: Value, shape: Value) -> Value:
    """The cdf is Phi(z) + exp(extra). Returns z and extra, in which two huge exponents have cancelled."""
    root = np.sqrt(shape / x)
    z = root * ((x - mean) / mean)
    return z, -0.5 * z**2 - HALF_LOG_2PI - np.log(primitive("mills", -root * (x / mean + 1)))


def logcdf(x: Value, mean: Value, shape: Value) -> Value:
    z, extra = terms(x, mean, shape)
    return np.logaddexp(primitive("log_ndtr", z), extra)


def logsf(x: Value, mean: Value, shape: Value) -> Value:
    z, extra = terms(x, mean, shape)
    above = primitive("log_ndtr", -z)
    return above + log1m_exp(extra - above)


def start(sample: Sample) -> Value:
    mean = sample.mean()
    return mean, mean**2 / sample.mean(lambda y: (y - mean[:, None]) ** 2 / y)


FAMILY: Family = Family(
    "inverse_gaussian",
    logpdf,
    positive,
    {"mean": positive, "shape": positive},
    logcdf=logcdf,
    logsf=logsf,
    mean=lambda mean, shape: mean,
    sampler=lambda generator, size, mean, shape: generator.wald(mean, shape, size),
    start=start,
    # The likelihood levels off as a row's mean grows, so a regression can give up on some rows or others.
    regression=cache(lambda: replace(FAMILY, multimodal=True, regression=None)),
)
