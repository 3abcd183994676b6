"""Normal: exp(-z^2 / 2) / (sd sqrt(2 pi)), with z = (x - mean) / sd."""

import numpy as np

from thetahat.arrays import Value
from thetahat.calculus import primitive
from thetahat.calculus.stable import HALF_LOG_2PI
from thetahat.families.base import Family
from thetahat.families.domains import positive, real
from thetahat.families.sample import Sample


def logpdf(x: Value, mean: Value, sd: Value) -> Value:
    return -0.5 * ((x - mean) / sd) ** 2 - (np.log(sd) + HALF_LOG_2PI)


FAMILY = Family(
    "normal",
    logpdf,
    real,
    {"mean": real, "sd": positive},
    logcdf=lambda x, mean, sd: primitive("log_ndtr", (x - mean) / sd),
    logsf=lambda x, mean, sd: primitive("log_ndtr", -((x - mean) / sd)),
    quantile=lambda q, mean, sd: mean + sd * primitive("ndtri", q),
    mean=lambda mean, sd: mean,
    sampler=lambda generator, size, mean, sd: generator.normal(mean, sd, size),
    start=Sample.mean_and_sd,
)
