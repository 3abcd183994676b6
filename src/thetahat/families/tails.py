"""The mass and the score's moments in one tail of a proper density with one peak, by a fixed rule.

The rule is Takahasi and Mori's (1974) double-exponential one. It runs downhill from the limit, since over
the whole line the moments are 0. Where it disagrees with its own every other node, the answer is NaN.
"""

from __future__ import annotations

from functools import lru_cache
from itertools import combinations_with_replacement
from typing import TYPE_CHECKING

import numpy as np

from thetahat.arrays import Flags, Floats
from thetahat.calculus import Node, Program, derivative, number, substitute, symbol, weigh
from thetahat.calculus.program import NO_CONSTANTS

if TYPE_CHECKING:
    from thetahat.families.density import Density

_STEP = 1 / 12
_PLACES = -3.5 + _STEP * np.arange(144)
# Logs of the distances are evenly spaced where light tails end, and then spread out to reach heavy ones.
_NEAR, _FAR = np.exp(-_PLACES), np.exp(1.3 * (_PLACES - 5))
_DISTANCES = np.exp(_PLACES - _NEAR + _FAR)
_WEIGHTS = _STEP * _DISTANCES * (1 + _NEAR + 1.3 * _FAR)
_COLUMNS: list[Floats] = [_DISTANCES[None], _WEIGHTS[None], np.resize([1.0, -1.0], (1, len(_PLACES)))]
_AGREEMENT, _ROUNDING = 1e-7, 1e-13  # halving the step about squares the error
_LIMIT, _STRIDE, _TOP, _DISTANCE, _WEIGHT, _SIGN = map(
    symbol, ["limit", "stride", "top", "distance", "node's weight", "node's sign"]
)


def orders(size: int) -> list[tuple[int, ...]]:
    return [order for count in range(3) for order in combinations_with_replacement(range(size), count)]


@lru_cache(maxsize=16)
def _programs(density: Density, x: Node) -> tuple[Program, Program]:
    """The log-density's jet at the limit; and each integral, then each again with alternating signs."""
    local = [derivative(density.graph, *[x] * order) for order in range(3)]
    terms = [density.graph, *map(density.relative_derivative, orders(len(density.symbols))[1:])]
    height, *ratios = substitute(terms, {x: _LIMIT + _STRIDE * _DISTANCE})
    mass = number(_WEIGHT * np.exp(height - _TOP))
    sums = [mass, *[weigh(mass, ratio) for ratio in ratios]]
    variables = [_LIMIT, *density.symbols]
    return (
        Program(variables, [], [], substitute(local, {x: _LIMIT})),
        Program(
            [*variables, _STRIDE, _TOP], [], [_DISTANCE, _WEIGHT, _SIGN], [*sums, *[_SIGN * s for s in sums]]
        ),
    )


def _outward(integrals: Program, points: Floats, top: Floats, stride: Floats, is_wanted: Flags) -> Floats:
    """From the integrals in the direction of the stride, which is the wanted side or else the other."""
    owners, size = np.zeros(len(points), np.int64), points.shape[1] - 1
    sums = integrals.run(np.column_stack([points, stride, top]), owners, NO_CONSTANTS, _COLUMNS)[0]
    whole, errors = sums.T.reshape(2, -1, len(points))
    log_mass, means = top + np.log(whole[0] * abs(stride)), whole[1:] / whole[0]
    powers, mass = np.array([len(order) for order in orders(size)])[:, None], np.exp(log_mass)
    typical = abs(means[:size]).max(axis=0) + np.sqrt(abs(means[size:]).max(axis=0))
    allowed = _AGREEMENT * typical**powers + _ROUNDING / (1 + abs(points[:, 1:]).max(axis=1)) ** powers
    is_sound = (abs(errors) <= allowed * whole[0]).all(axis=0) & (is_wanted | (mass < 0.99))
    found = np.where(is_wanted, [log_mass, *means], [np.log1p(-mass), *means * (mass / (mass - 1))])
    return np.where(is_sound, found, np.nan)


def tail_moments(density: Density, x: Node, low: Floats, high: Floats, *parameters: Floats) -> Floats:
    """(orders, intervals): the log-mass from low to high, one of them infinite; then each mean of D p / p."""
    at_limit, integrals = _programs(density, x)
    is_upper = low > -np.inf
    points = np.column_stack([np.where(is_upper, low, high), *parameters])
    top, slope, bend = at_limit.run(points, np.zeros(len(low), np.int64), NO_CONSTANTS, [])[0].T
    stride = np.where(slope < 0, 1, -1) / np.sqrt(slope**2 + abs(bend))
    found = _outward(integrals, points, top, stride, (stride > 0) == is_upper)
    # Close to the peak, the other side may be the gentler one.
    if (near := np.isnan(found[0]) & (abs(slope * stride) < 0.95)).any():
        is_wanted = (stride < 0) == is_upper
        found[:, near] = _outward(integrals, points[near], top[near], -stride[near], is_wanted[near])
    return np.where(np.isinf(low) != np.isinf(high), found, np.nan)
