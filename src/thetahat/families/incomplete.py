"""The incomplete gamma and beta functions in logs, with derivatives in every argument.

Values are SciPy's until they underflow. Far tails and derivatives are integrals of the density of
log(x) or logit(x), which is smooth and has one peak.
"""

import math
from functools import cache

import numpy as np

from thetahat.arrays import Floats, Value
from thetahat.calculus import Node, number, primitive
from thetahat.calculus.graph import BUILDERS
from thetahat.calculus.stable import HALF_LOG_2PI, stirling_error
from thetahat.families.base import Formula
from thetahat.families.density import Density, X, density_of, parameter_symbols
from thetahat.families.domains import real


def log_beta_constant(a: Value, b: Value) -> Value:
    """-log B(a, b) + a log(m) + b log(1 - m), with m = a / (a + b): small even for huge a and b."""
    corrections = stirling_error(a + b) - stirling_error(a) - stirling_error(b)
    return 0.5 * np.log(a / (a + b) * b) - HALF_LOG_2PI + corrections


def _log_of(mass: Formula, rest: Formula, *args: Floats) -> Floats:
    """The log of a probability, taken from its complement where it is nearly 1."""
    result: Floats = np.log(mass(*args))
    if len(nearly := np.flatnonzero(result > -1e-3)):
        result[nearly] = np.log1p(-rest(*[arg[nearly] for arg in args]))
    return result


def _gamma_mass(low: Floats, high: Floats, a: Floats) -> Floats:
    from scipy.special import gammainc, gammaincc

    below, result = low == -np.inf, np.empty(len(a))
    t = np.where(below, high, low)
    x = np.exp(t)
    result[below] = _log_of(gammainc, gammaincc, a[below], x[below])
    result[~below] = _log_of(gammaincc, gammainc, a[~below], x[~below])
    # SciPy's series is cut short in the lower tail of a large shape.
    return np.where((t < -700) | ((a > 1e5) & (x < a - 4 * np.sqrt(a))), np.nan, result)


def _beta_mass(low: Floats, high: Floats, a: Floats, b: Floats) -> Floats:
    from scipy.special import betainc, betaincc, expit

    left, x, result = high < 0, expit(-abs(high)), np.empty(len(a))
    result[left] = _log_of(betainc, betaincc, a[left], b[left], x[left])
    result[~left] = _log_of(betaincc, betainc, b[~left], a[~left], x[~left])
    # With one small shape, SciPy raises 1 - x to the power of the other.
    lopsided = (np.minimum(a, b) < 100) & (np.maximum(a, b) > 1e5)
    return np.where((abs(high) > 700) | lopsided, np.nan, result)


@cache
def _log_gamma_density() -> Density:
    [a] = parameter_symbols(1)
    t = X - np.log(a)
    graph = a * (t - np.expm1(t)) + 0.5 * np.log(a) - HALF_LOG_2PI - stirling_error(a)
    return density_of(graph, 1, real, _gamma_mass)


@cache
def _logit_beta_density() -> Density:
    a, b = parameter_symbols(2)
    graph = a * (np.log1p(b / a) - primitive("softplus", -X)) + b * (
        np.log1p(a / b) - primitive("softplus", X)
    )
    return density_of(graph + log_beta_constant(a, b), 2, real, _beta_mass)


def log_gamma_below(a: Value, x: Value) -> Node:
    return _log_gamma_density().log_mass(-math.inf, np.log(number(x)), a)


def log_gamma_above(a: Value, x: Value) -> Node:
    return _log_gamma_density().log_mass(np.log(number(x)), math.inf, a)


def log_beta_below(a: Value, b: Value, logit_x: Value) -> Node:
    """The upper tail is log_beta_below(b, a, -logit_x)."""
    return _logit_beta_density().log_mass(-math.inf, logit_x, a, b)


BUILDERS.update(
    gammainc=lambda a, x: np.exp(log_gamma_below(a, x)),
    gammaincc=lambda a, x: np.exp(log_gamma_above(a, x)),
    betainc=lambda a, b, x: np.exp(log_beta_below(a, b, BUILDERS["logit"](number(x)))),
    betaincc=lambda a, b, x: np.exp(log_beta_below(b, a, -BUILDERS["logit"](number(x)))),
)
