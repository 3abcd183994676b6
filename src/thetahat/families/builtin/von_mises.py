"""Von Mises, for angles in radians: exp(kappa cos(x - loc)) / (2 pi I0(kappa)).

The density is periodic. The cdf, quantiles and draws use the turn from loc - pi to loc + pi.
"""

import math
from functools import cache

import numpy as np

from thetahat.arrays import Value
from thetahat.calculus import primitive
from thetahat.families.base import Family
from thetahat.families.density import Density, Nodes, X, parameter_symbols
from thetahat.families.domains import Domain, positive, real
from thetahat.families.sample import Sample


def logpdf(x: Value, loc: Value, kappa: Value) -> Value:
    # sin((x - loc) / 2), expanded so that the data's sines and cosines are taken once
    half_sine = np.sin(x / 2) * np.cos(loc / 2) - np.cos(x / 2) * np.sin(loc / 2)
    return -2 * kappa * half_sine**2 - np.log(2 * math.pi * primitive("i0e", kappa))


@cache
def one_turn() -> Density:
    return Density(logpdf(X, 0.0, *parameter_symbols(1)), 1, Domain(-math.pi, math.pi))


def quantile(q: Value, loc: Value, kappa: Value) -> Value:
    return loc + one_turn().quantile_graph(q, kappa)


def nodes(loc: Value, kappa: Value) -> Value:
    centred = one_turn().whole([kappa], len(kappa))[1]
    return Nodes(centred.owner, centred.x + loc[centred.owner], centred.probability)


def start(sample: Sample) -> Value:
    sine, cosine = sample.mean(np.sin), sample.mean(np.cos)
    length = np.hypot(sine, cosine)
    return np.arctan2(sine, cosine), length * (2 - length**2) / (1 - length**2)


def canonical(values: Value) -> Value:
    return values - 2 * math.pi * np.round(values[:, :1] / (2 * math.pi)) * [1, 0]


FAMILY = Family(
    "von_mises",
    logpdf,
    real,
    {"loc": real, "kappa": positive},
    logcdf=lambda x, loc, kappa: one_turn().log_mass(-math.inf, x - loc, kappa),
    logsf=lambda x, loc, kappa: one_turn().log_mass(x - loc, math.inf, kappa),
    quantile=quantile,
    mean=lambda loc, kappa: loc,
    sampler=lambda generator, size, loc, kappa: loc + generator.vonmises(0, kappa, size),
    start=start,
    nodes=nodes,
    canonical=canonical,
    multimodal=True,
)
