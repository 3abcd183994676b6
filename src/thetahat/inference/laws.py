"""The reference distributions of intervals and tests."""

import math
from functools import lru_cache
from statistics import NormalDist

import numpy as np

from thetahat.arrays import Floats
from thetahat.errors import ModelError


def checked_level(level: float) -> float:
    if not (isinstance(level, float | np.floating) and 0 < level < 1):
        raise ModelError(f"level= must lie between 0 and 1, as in 0.95, not {level!r}.")
    return float(level)


@lru_cache(maxsize=256)
def two_sided_quantile(level: float, df: float = math.inf) -> float:
    """Of the normal law, or Student's t."""
    if df == math.inf:
        return -NormalDist().inv_cdf((1 - level) / 2)
    from scipy.special import stdtrit

    return -float(stdtrit(df, (1 - level) / 2))


def normal_tail(z: float) -> float:
    return math.erfc(z / math.sqrt(2)) / 2


def chi_square_tail(statistic: float, df: int, denominator_df: float = math.inf) -> float:
    """With a finite `denominator_df`, the F law of statistic / df."""
    from scipy.special import chdtrc, fdtrc

    if df == 0 or statistic <= 0:
        return float(statistic <= 0)
    return float(
        chdtrc(df, statistic) if denominator_df == math.inf else fdtrc(df, denominator_df, statistic / df)
    )


def chi_bar_tail(statistic: float, df: int, on_boundary: int) -> float:
    """Each value on a boundary frees a degree of freedom half of the time (Self and Liang, 1987)."""
    return sum(
        math.comb(on_boundary, lost) * chi_square_tail(statistic, df - lost)
        for lost in range(on_boundary + 1)
    ) / math.pow(2, on_boundary)


def weighted_chi_square_tail(statistic: float, weights: Floats) -> float:
    """P(sum of weights * chi-square(1) > statistic), by Ruben's (1962) series, whose terms are positive."""
    from scipy.special import chdtrc

    weights = np.maximum(weights, 1e-3 * weights.max())  # raising a negligible weight keeps the series short
    least = weights.min()
    terms = int(min(30_000, 40 * weights.max() / least * math.sqrt(len(weights)) + statistic / least))
    powers = ((1 - least / weights) ** np.arange(1, terms)[:, None]).sum(axis=1)
    shares = np.zeros(terms)
    shares[0] = np.sqrt(least / weights).prod()
    for k in range(1, terms):
        shares[k] = powers[:k] @ shares[k - 1 :: -1][:k] / (2 * k)
    return float(min(1, shares @ chdtrc(len(weights) + 2 * np.arange(terms), statistic / least)))


def mid_quantiles(roots: Floats, levels: list[float]) -> Floats:
    """Quantiles in which ties count half, interpolated between the distinct values.

    Past the last of them they go on as a normal law's do.
    """
    distinct, counts = np.unique(roots.round(6), return_counts=True)
    shares, score = (counts.cumsum() - counts / 2 + 0.5) / (len(roots) + 1), NormalDist().inv_cdf
    beyond = [score(level) - score(np.clip(level, shares[0], shares[-1])) for level in levels]
    return np.interp(levels, shares, distinct) + beyond


def mid_tail(values: Floats, observed: float) -> float:
    """The share of the values above the observed one, which is counted among them. Ties count half."""
    ties = abs(values - observed) < 1e-6
    return float(((values > observed) & ~ties).sum() + (ties.sum() + 1) / 2) / (len(values) + 1)
