"""Log-logistic: the survival function is 1 / (1 + (x / scale)^shape)."""

import math

import numpy as np

from thetahat.arrays import Value
from thetahat.calculus import primitive
from thetahat.families.base import Family
from thetahat.families.domains import positive
from thetahat.families.sample import Sample


def logpdf(x: Value, scale: Value, shape: Value) -> Value:
    return (
        logcdf(x, scale, shape) + logsf(x, scale, shape) - np.log(x / scale) + (np.log(shape) - np.log(scale))
    )


def logcdf(x: Value, scale: Value, shape: Value) -> Value:
    return -primitive("softplus", -(shape * np.log(x / scale)))


def logsf(x: Value, scale: Value, shape: Value) -> Value:
    return -primitive("softplus", shape * np.log(x / scale))


def start(sample: Sample) -> Value:
    mean, sd = sample.mean_and_sd(np.log)
    return np.exp(mean), math.pi / math.sqrt(3) / sd


FAMILY = Family(
    "loglogistic",
    logpdf,
    positive,
    {"scale": positive, "shape": positive},
    logcdf=logcdf,
    logsf=logsf,
    quantile=lambda q, scale, shape: scale * (q / (1 - q)) ** (1 / shape),
    mean=lambda scale, shape: np.where(
        shape > 1, scale * (math.pi / shape) / np.sin(math.pi / shape), math.inf
    ),
    start=start,
)
