"""Geometric: the failures before the first success, p (1 - p)^x. In a regression, its mean."""

from dataclasses import replace
from functools import cache

import numpy as np

from thetahat.arrays import Value
from thetahat.calculus import primitive, weigh
from thetahat.families.base import Family
from thetahat.families.domains import counts, positive, unit
from thetahat.families.rewriting import in_parameters


def logpdf(x: Value, p: Value) -> Value:
    return np.log(p) + weigh(x, np.log1p(-p))


@cache
def regression() -> Family:
    family = in_parameters(
        FAMILY, {"mean": positive}, lambda mean: [1 / (1 + mean)], lambda sample: (sample.mean(),)
    )
    return replace(
        family, logpdf=lambda x, mean: -np.log1p(mean) - weigh(x, primitive("softplus", -np.log(mean)))
    )


FAMILY = Family(
    "geometric",
    logpdf,
    counts,
    {"p": unit},
    logsf=lambda x, p: (x + 1) * np.log1p(-p),
    quantile=lambda q, p: np.maximum(np.ceil(np.log1p(-q) / np.log1p(-p) * (1 - 1e-14) - 1), 0),
    mean=lambda p: (1 - p) / p,
    start=lambda sample: (1 / (1 + sample.mean()),),
    regression=regression,
)
