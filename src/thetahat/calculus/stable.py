"""Functions that keep their digits, and those of their derivatives, where the plain formula cancels.

They are ordinary NumPy code, so they work on arrays and on graph nodes alike.
"""

import math

import numpy as np

from thetahat.arrays import Value
from thetahat.calculus.graph import Node, make

HALF_LOG_2PI = 0.5 * math.log(2 * math.pi)

# B(2k), the Bernoulli numbers, from k = 8 down to 1.
_BERNOULLI = (-3617 / 510, 7 / 6, -691 / 2730, 5 / 66, -1 / 30, 1 / 42, -1 / 30, 1 / 6)
_STIRLING = tuple(b / (2 * k * (2 * k - 1)) for k, b in zip(range(8, 0, -1), _BERNOULLI, strict=True))
_LOG1P_RATIO = tuple((-1) ** k / (k + 1) for k in range(22, -1, -1))
_EXPREL = tuple(1 / math.factorial(k + 1) for k in range(17, -1, -1))


def seam(test: Value) -> Value:
    """Marks a test that chooses between two formulas for one smooth function: it is not a kink."""
    return make("seam", test) if isinstance(test, Node) else test


def log1p_ratio(t: Value) -> Value:
    """log(1 + t) / t, smooth through 0."""
    return np.where(seam(t * t < 1 / 64), np.polyval(_LOG1P_RATIO, t), np.log1p(t) / t)


def exprel(t: Value) -> Value:
    """(exp(t) - 1) / t, smooth through 0."""
    return np.where(seam(t * t < 1 / 4), np.polyval(_EXPREL, t), np.expm1(t) / t)


def log1m_exp(a: Value) -> Value:
    """log(1 - exp(a)) for a <= 0."""
    return np.where(seam(a > -math.log(2)), np.log(-np.expm1(a)), np.log1p(-np.exp(a)))


def log1m_exp_exp(t: Value) -> Value:
    """log(1 - exp(-exp(t))), which is t far to the left, where exp(t) underflows."""
    size = np.exp(t)
    return np.where(
        seam(t < 0), t + np.log(exprel(-size)), np.where(seam(t < 7), np.log1p(-np.exp(-size)), 0)
    )


def stirling_error(x: Value) -> Value:
    """log gamma(x) less Stirling's (x - 1/2) log x - x + log(2 pi) / 2, for x > 0."""
    small = seam(x < 10)
    z = np.where(small, x + 10, x)
    inverse = 1 / z
    u = x * (x + 9)
    rising = (u + 8) * (u + 14) * ((u + 18) * (u + 20)) * (x + 9)  # (x + 1)(x + 2)...(x + 9)
    shift = (z - 0.5) * np.log(z) - (x + 0.5) * np.log(x) - np.log(rising) - 10
    return inverse * np.polyval(_STIRLING, inverse * inverse) + np.where(small, shift, 0)


def trigamma(x: Value) -> Value:
    reflected = seam(x < 0)
    a = np.where(reflected, 1 - x, x)
    inverse = 1 / (a + 10)
    total = inverse * (1 + inverse * (0.5 + inverse * np.polyval(_BERNOULLI, inverse * inverse)))
    for k in range(9, -1, -1):
        total = total + (1 / (a + k)) ** 2
    return np.where(reflected, (np.pi / np.sin(np.pi * x)) ** 2 - total, total)
