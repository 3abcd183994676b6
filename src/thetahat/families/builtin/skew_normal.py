"""Skew normal: 2 phi(z) Phi(shape z) / scale, with z = (x - loc) / scale."""

import math

import numpy as np

from thetahat.arrays import Value
from thetahat.calculus import primitive
from thetahat.calculus.stable import HALF_LOG_2PI
from thetahat.families.base import Family
from thetahat.families.domains import positive, real
from thetahat.families.sample import Sample
from thetahat.families.skew_tail import log_below


def logpdf(x: Value, loc: Value, scale: Value, shape: Value) -> Value:
    z = (x - loc) / scale
    return primitive("log_ndtr", shape * z) - 0.5 * z**2 - (np.log(scale) + (HALF_LOG_2PI - math.log(2)))


def standard_mean(shape: Value) -> Value:
    return math.sqrt(2 / math.pi) * shape / np.hypot(1, shape)


def sampler(generator: Value, size: Value, loc: Value, scale: Value, shape: Value) -> Value:
    folded, plain = abs(generator.standard_normal(size)), generator.standard_normal(size)
    return loc + scale * (shape * folded + plain) / np.hypot(1, shape)


def start(sample: Sample) -> Value:
    """Shape 0 is always a stationary point, so start on both sides of it, and far out on the likelier one."""
    mean, sd = sample.mean_and_sd()
    side = np.where(sample.mean(lambda y: ((y - mean[:, None]) / sd[:, None]) ** 3) < 0, -1, 1)
    starts = []
    for shape in (2 * side, -2 * side, 20 * side):
        scale = sd / np.sqrt(1 - standard_mean(shape) ** 2)
        starts.append((mean - scale * standard_mean(shape), scale, shape))
    # A large shape can have a peak of its own, with the location close to the last row.
    edge = np.where(side > 0, sample.minimum, sample.maximum)
    scale = np.hypot(mean - edge, sd)
    return [*starts, (edge + 0.08 * side * scale, 0.95 * scale, 12 * side)]


FAMILY = Family(
    "skew_normal",
    logpdf,
    real,
    {"loc": real, "scale": positive, "shape": real},
    logcdf=lambda x, loc, scale, shape: log_below((x - loc) / scale, shape),
    logsf=lambda x, loc, scale, shape: log_below((loc - x) / scale, -shape),
    mean=lambda loc, scale, shape: loc + scale * standard_mean(shape),
    sampler=sampler,
    start=start,
    multimodal=True,
)
