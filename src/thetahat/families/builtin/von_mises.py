"""Von Mises, for angles in radians: exp(kappa cos(x - loc)) / (2 pi I0(kappa)).

The density is periodic. The cdf, quantiles and draws use the turn from loc - pi to loc + pi,
and the cdf of any other angle is that of the same direction within it.
"""

import math

import numpy as np

from thetahat.arrays import Value
from thetahat.calculus import primitive
from thetahat.calculus.stable import seam
from thetahat.families.base import Family
from thetahat.families.density import Nodes
from thetahat.families.domains import Domain, positive, real
from thetahat.families.sample import Sample


def logpdf(x: Value, loc: Value, kappa: Value) -> Value:
    # sin((x - loc) / 2), expanded so that the data's sines and cosines are taken once
    half_sine = np.sin(x / 2) * np.cos(loc / 2) - np.cos(x / 2) * np.sin(loc / 2)
    return -2 * kappa * half_sine**2 - np.log(2 * math.pi * primitive("i0e", kappa))


def centred_logpdf(x: Value, kappa: Value) -> Value:
    return logpdf(x, 0.0, kappa)


def _one_turn() -> Family:
    return ONE_TURN


ONE_TURN = Family("one turn", centred_logpdf, Domain(-math.pi, math.pi), {"kappa": positive})
ONE_TURN.made_by(_one_turn)


def from_loc(x: Value, loc: Value) -> Value:
    """The angle from loc to x, between -pi and pi."""
    outside = seam((x - loc) ** 2 > math.pi**2 * (1 + 1e-14))
    turns = np.where(outside, np.floor((x - loc) / (2 * math.pi) + 0.5), 0)
    return x - loc - 2 * math.pi * turns


def quantile(q: Value, loc: Value, kappa: Value) -> Value:
    return loc + ONE_TURN.quantile_graph(q, kappa)


def nodes(loc: Value, kappa: Value) -> Value:
    centred = ONE_TURN.expectation_nodes([kappa])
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
    logcdf=lambda x, loc, kappa: ONE_TURN.log_tail("below", from_loc(x, loc), kappa),
    logsf=lambda x, loc, kappa: ONE_TURN.log_tail("above", from_loc(x, loc), kappa),
    quantile=quantile,
    mean=lambda loc, kappa: loc,
    sampler=lambda generator, size, loc, kappa: loc + generator.vonmises(0, kappa, size),
    start=start,
    nodes=nodes,
    canonical=canonical,
    angles=("loc",),
    multimodal=True,
)
