"""The log-cdf of the standard skew normal, to full precision in both tails and at any shape.

With W(h, shape) the integral of exp(-h^2 (1 + a^2) / 2) / (pi (1 + a^2)) over a > shape, the cdf at z is
W(|z|, shape), plus erf(z / sqrt(2)) if z > 0. Neither term is negative, so nothing cancels.
"""

import math
from dataclasses import dataclass
from functools import cache

import numpy as np

from thetahat.arrays import Floats, Value
from thetahat.calculus import Node, call, primitive, where
from thetahat.calculus.stable import HALF_LOG_2PI, seam

_FAR = 2.0  # h * shape, past which Owen's function cancels and Gauss-Laguerre converges


@cache
def _laguerre() -> tuple[Floats, Floats]:
    from scipy.special import roots_laguerre

    nodes, weights = roots_laguerre(48)
    return nodes[weights > 1e-19], weights[weights > 1e-19]


def _remote_share(h: Floats, shape: Floats) -> Floats:
    """Owen's function as a share of the normal tail, from its integral, where both would underflow."""
    from scipy.special import log_ndtr

    places, weights = np.polynomial.legendre.leggauss(16)
    a = shape[:, None] * (places + 1) / 2
    scaled = np.exp(-((h[:, None] * a) ** 2) / 2) / (1 + a * a) @ weights * shape / math.tau
    return np.asarray(scaled * np.exp(-h * h / 2 - log_ndtr(-h)))


def _log_wedge(h: Floats, shape: Floats) -> Floats:
    """log W, for h and shape that are not negative."""
    from scipy.special import erf, log_ndtr, ndtr, owens_t

    k, result = h * shape, np.full(h.shape, np.nan)
    far, steep, gentle = k >= _FAR, (k < _FAR) & (shape > 1), (k < _FAR) & (shape <= 1)
    nodes, weights = _laguerre()
    squares = k[far, None] ** 2 + 2 * nodes
    integral = 1 / ((h[far, None] ** 2 + squares) * np.sqrt(squares)) @ weights
    result[far] = np.log(integral * h[far] / math.pi) - (h[far] ** 2 + k[far] ** 2) / 2
    turned = 2 * owens_t(k[steep], 1 / shape[steep])
    result[steep] = np.log(turned - ndtr(-k[steep]) * erf(h[steep] / math.sqrt(2)))
    h, shape = h[gentle], shape[gentle]
    share = 2 * owens_t(h, shape) / ndtr(-h)
    if (remote := h > 30).any():
        share[remote] = _remote_share(h[remote], shape[remote])
    result[gentle] = log_ndtr(-h) + np.log1p(-share)
    return result


@dataclass(frozen=True)
class _LogCdf:
    def __call__(self, *args: Value) -> Value:
        from scipy.special import erf, log_ndtr

        z, shape = np.broadcast_arrays(*args)
        h, size = (np.abs(each, dtype=np.float64).ravel() for each in (z, shape))
        short, both = _log_wedge(h, size), math.log(2) + log_ndtr(-h)
        long = both + np.log1p(-np.exp(np.minimum(short - both, -math.log(2))))
        own, other = np.where(shape.ravel() > 0, [short, long], [long, short])
        middle = erf(h / math.sqrt(2))
        above = np.where(other < -1, np.log1p(-np.exp(other)), np.log(middle + np.exp(own)))
        below = np.where(own < -1, own, np.log1p(-(middle + np.exp(other))))
        return np.where(z.ravel() > 0, above, below).reshape(z.shape)[()]

    def partial(self, node: Node, index: int) -> Node:
        z, shape = node.args
        if index == 0:
            log_size = primitive("log_ndtr", shape * z) - 0.5 * z**2 + (math.log(2) - HALF_LOG_2PI)
        else:
            log_size = -0.5 * (z**2 + (shape * z) ** 2) - np.log1p(shape**2) - math.log(math.pi)
        size = np.exp(log_size - node)
        return where(seam(size > 0), -size if index else size, 0)


def log_below(z: Value, shape: Value) -> Node:
    return call(_LogCdf(), z, shape)
