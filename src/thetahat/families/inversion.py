"""Quantiles from a cdf, for many levels and distributions at once."""

from collections.abc import Callable

import numpy as np

from thetahat.arrays import Floats, Ints
from thetahat.families.domains import Domain

# (which levels, points) -> log P(X <= x), log P(X > x) and the log-density
Tails = Callable[[Ints, Floats], list[Floats]]


def _midway(low: Floats, high: Floats) -> Floats:
    """The float with as many floats below it as above, so that 64 halvings find any number."""
    a, b = (np.sign(end).astype(np.int64) * abs(end).view(np.int64) for end in (low, high))
    middle = (a >> 1) + (b >> 1) + (a & b & 1)
    return np.sign(middle) * abs(middle).view(np.float64)  # type: ignore[no-any-return]


def solve_continuous(tails: Tails, levels: Floats, guesses: Floats, support: Domain) -> Floats:
    """Newton's method on the log-odds, within a bracket."""
    ends = np.nextafter(support.low, np.inf), np.nextafter(support.high, -np.inf)
    result, target = np.clip(guesses, *ends), np.log(levels) - np.log1p(-levels)
    index = np.flatnonzero(np.isfinite(target) & ~np.isnan(guesses))
    low, high = (np.full(len(index), end) for end in ends)
    for turn in range(140):
        if not len(index):
            break
        x = result[index]
        below, above, log_density = tails(index, x)
        miss = below - above - target[index]
        short = np.where(np.isnan(miss), x < guesses[index], miss < 0)
        low, high = np.where(short, x, low), np.where(short, high, x)
        newton = x - miss * np.exp(below + above - log_density)
        close = (abs(miss) < 1e-8) | ((newton == x) & (abs(miss) < 1))
        trusted = (newton >= low) & (newton <= high) & (close | (newton != x) & (turn < 6 or turn % 2 == 1))
        result[index] = np.where(trusted, newton, np.where(close, x, _midway(low, high)))
        going = ~close & (np.nextafter(low, np.inf) < high)
        index, low, high = index[going], low[going], high[going]
    return result


def solve_discrete(tails: Tails, levels: Floats, guesses: Floats, support: Domain) -> Floats:
    """The least whole number whose cdf reaches the level, by ever longer steps and then by halves."""
    result = guesses.copy()
    index = np.flatnonzero((levels > 0) & (levels < 1) & np.isfinite(guesses))
    x, step = guesses[index], np.maximum(np.spacing(guesses[index]), 1)
    low, high = np.full(len(index), support.low - 1), np.full(len(index), np.inf)
    while len(index):
        below, above, _ = tails(index, x)
        level = levels[index]
        # The allowance for rounding makes quantile(cdf(k)) return k.
        short = np.where(
            level < 0.5, below < np.log(level) - 1e-11, above > np.log(1 - level + 3e-16) + 1e-11
        )
        low, high = np.where(short, x, low), np.where(short, high, x)
        middle = np.floor(low / 2 + high / 2)
        x = np.where(short, np.minimum(x + step, middle), np.maximum(x - step, middle))
        result[index] = high
        going = (low < x) & (x < high)
        index, x, low, high, step = index[going], x[going], low[going], high[going], 4 * step[going]
    return result
