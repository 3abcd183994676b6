"""Student's t: proportional to (1 + z^2 / df)^(-(df + 1) / 2), with z = (x - loc) / scale."""

import math
from functools import cache

import numpy as np

from thetahat.arrays import Floats, Value
from thetahat.calculus.stable import HALF_LOG_2PI, log1p_ratio, stirling_error
from thetahat.families.base import Family
from thetahat.families.density import Density, X, density_of, parameter_symbols
from thetahat.families.domains import positive, real
from thetahat.families.sample import Sample


def logpdf(x: Value, loc: Value, scale: Value, df: Value) -> Value:
    # The ratio of gamma functions, in a form that tends to the normal's constant without cancelling.
    constant = 0.5 * (log1p_ratio(1 / df) - 1) + stirling_error((df + 1) / 2) - stirling_error(df / 2)
    return constant - np.log(scale) - HALF_LOG_2PI - (df + 1) / 2 * np.log1p(((x - loc) / scale) ** 2 / df)


def _exact_mass(low: Floats, high: Floats, df: Floats) -> Floats:
    from scipy.special import stdtr

    tail: Floats = stdtr(df, -abs(high))
    return np.where(high < 0, np.log(tail), np.log1p(-tail))


@cache
def _standard() -> Density:
    return density_of(logpdf(X, 0.0, 1.0, *parameter_symbols(1)), 1, real, _exact_mass)


def log_below(z: Value, df: Value) -> Value:
    return _standard().log_mass(-math.inf, z, df)


def start(sample: Sample) -> Value:
    median, spread = sample.median_and_spread()
    return median, 1.3 * spread, 4.0


def further_starts(sample: Sample) -> Value:
    """In a short sample, a tight cluster with very long tails can be a maximum of its own."""
    rows = sample.y.shape[1]
    sizes = {max(2, rows // 3), max(2, rows // 2)} if 2 < rows <= 40 else set()
    ends = [cluster for size in sorted(sizes) for cluster in sample.clusters(size, 3)]
    return [((low + high) / 2, (high - low) / 2, 0.6) for low, high in ends]


FAMILY = Family(
    "student_t",
    logpdf,
    real,
    {"loc": real, "scale": positive, "df": positive},
    logcdf=lambda x, loc, scale, df: log_below((x - loc) / scale, df),
    logsf=lambda x, loc, scale, df: log_below((loc - x) / scale, df),
    mean=lambda loc, scale, df: np.where(df > 1, loc, np.nan),
    sampler=lambda generator, size, loc, scale, df: loc + scale * generator.standard_t(df, size),
    start=start,
    further_starts=further_starts,
    multimodal=True,
)
