"""Log-normal: log(x) is normal with mean `meanlog` and standard deviation `sdlog`."""

import numpy as np

from thetahat.arrays import Value
from thetahat.calculus import primitive
from thetahat.families.base import Family
from thetahat.families.builtin import normal
from thetahat.families.domains import positive, real


def logpdf(x: Value, meanlog: Value, sdlog: Value) -> Value:
    return normal.logpdf(np.log(x), meanlog, sdlog) - np.log(x)


FAMILY = Family(
    "lognormal",
    logpdf,
    positive,
    {"meanlog": real, "sdlog": positive},
    logcdf=lambda x, meanlog, sdlog: primitive("log_ndtr", (np.log(x) - meanlog) / sdlog),
    logsf=lambda x, meanlog, sdlog: primitive("log_ndtr", -((np.log(x) - meanlog) / sdlog)),
    quantile=lambda q, meanlog, sdlog: np.exp(meanlog + sdlog * primitive("ndtri", q)),
    mean=lambda meanlog, sdlog: np.exp(meanlog + sdlog**2 / 2),
    sampler=lambda generator, size, meanlog, sdlog: generator.lognormal(meanlog, sdlog, size),
    start=lambda sample: sample.mean_and_sd(np.log),
)
