"""Pareto: the survival function is (x / minimum)^(-shape), for x >= minimum."""

import math

import numpy as np

from thetahat.arrays import Value
from thetahat.families.base import Family
from thetahat.families.domains import positive
from thetahat.families.sample import Sample


def logpdf(x: Value, minimum: Value, shape: Value) -> Value:
    inside = np.log(shape) - np.log(minimum) - (shape + 1) * np.log(x / minimum)
    return np.where(minimum <= x, inside, -math.inf)


def start(sample: Sample) -> Value:
    return sample.minimum, 1 / sample.mean(lambda y: np.log(y / sample.minimum[:, None]))


FAMILY = Family(
    "pareto",
    logpdf,
    positive,
    {"minimum": positive, "shape": positive},
    logsf=lambda x, minimum, shape: -shape * np.maximum(np.log(x / minimum), 0),
    quantile=lambda q, minimum, shape: minimum * np.exp(-np.log1p(-q) / shape),
    mean=lambda minimum, shape: np.where(shape > 1, minimum * shape / (shape - 1), math.inf),
    start=start,
)
