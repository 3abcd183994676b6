"""Pieces of the saddle-point form of count densities, whose terms stay small however large the counts.

The form is Catherine Loader's, from "Fast and accurate computation of binomial probabilities" (2000).
"""

import numpy as np

from thetahat.arrays import Value
from thetahat.calculus import primitive, weigh, where
from thetahat.calculus.stable import HALF_LOG_2PI

LARGE = 1000  # below this count the textbook formulas are good to 1e-12


def log_factorial(x: Value) -> Value:
    return primitive("gammaln", x + 1)


def log_factorial_rest(x: Value) -> Value:
    """log(x!) - (x log x - x)."""
    series = 0.5 * np.log(x) + HALF_LOG_2PI + (1 / 12 - 1 / 360 / (x * x)) / x
    return where(x < LARGE, log_factorial(x) - weigh(x, np.log(x)) + x, series)


def log_poisson_ratio(x: Value, mean: Value) -> Value:
    """x log(mean / x) + x - mean: the Poisson log-density less its value at mean = x."""
    ratio = mean / x
    return where(x == 0, -mean, x * (np.log(ratio) - (ratio - 1)))
