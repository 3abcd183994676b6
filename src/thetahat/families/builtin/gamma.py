"""Gamma: x^(shape - 1) exp(-x / scale) / (gamma(shape) scale^shape). In a regression, (mean, shape)."""

from dataclasses import replace
from functools import cache

import numpy as np

from thetahat.arrays import Value
from thetahat.calculus.stable import HALF_LOG_2PI, stirling_error
from thetahat.families.base import Family
from thetahat.families.domains import positive
from thetahat.families.incomplete import log_gamma_above, log_gamma_below
from thetahat.families.rewriting import in_parameters
from thetahat.families.sample import Sample


def about_mean(x: Value, mean: Value, shape: Value) -> Value:
    # The saddle-point form: its terms stay small however large the shape.
    ratio = x / mean
    constant = 0.5 * np.log(shape) - HALF_LOG_2PI - stirling_error(shape) - np.log(mean)
    return shape * (np.log(ratio) - (ratio - 1)) - np.log(ratio) + constant


def logpdf(x: Value, shape: Value, scale: Value) -> Value:
    return about_mean(x, shape * scale, shape)


def mean_and_shape(sample: Sample) -> Value:
    """The root of log(k) - digamma(k) = gap, with the left side as (3k + 1) / (k (6k + 1))."""
    mean = sample.mean()
    gap = -sample.mean(lambda y: np.log(y / mean[:, None]))
    return mean, (3 - gap + np.sqrt((gap - 3) ** 2 + 24 * gap)) / (12 * gap)


def start(sample: Sample) -> Value:
    mean, shape = mean_and_shape(sample)
    return shape, mean / shape


@cache
def regression() -> Family:
    parameters = {"mean": positive, "shape": positive}
    family = in_parameters(FAMILY, parameters, lambda mean, shape: [shape, mean / shape], mean_and_shape)
    return replace(family, logpdf=about_mean)


FAMILY = Family(
    "gamma",
    logpdf,
    positive,
    {"shape": positive, "scale": positive},
    logcdf=lambda x, shape, scale: log_gamma_below(shape, x / scale),
    logsf=lambda x, shape, scale: log_gamma_above(shape, x / scale),
    mean=lambda shape, scale: shape * scale,
    sampler=lambda generator, size, shape, scale: np.maximum(generator.gamma(shape, scale, size), 5e-324),
    start=start,
    regression=regression,
)
