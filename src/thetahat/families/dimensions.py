"""Each parameter's units, read off the log-density f.

If parameter j has the data's units to the power k_j, then stretching the data and the parameters
together changes only the Jacobian: x df/dx + sum(k_j p_j df/dp_j) = -1 for every x. If moving the
data moves parameter j by t_j, then df/dx + sum(t_j df/dp_j) = 0. Both are linear in the unknowns.
"""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from thetahat.arrays import Floats
from thetahat.calculus import Node, evaluate
from thetahat.families.density import X, parameter_symbols
from thetahat.families.domains import Domain

_POINTS, _STEP = 6, 1e-5


class Dimension(NamedTuple):
    power: int | None = None  # of the data's units; None if it has no one power
    is_location: bool = False


def _multipliers(columns: Floats, target: Floats) -> Floats:
    """The k with k @ columns = target, or NaN for those that are not determined."""
    usable = np.isfinite(columns).all(axis=0) & (abs(target) < 1e4)
    columns, target = columns[:, usable], target[usable]
    result, matters = np.full(len(columns), np.nan), abs(columns).max(axis=1, initial=0) > 1e-9
    if len(target) > len(columns) + 2 and matters.any():
        k, _, rank, _ = np.linalg.lstsq(columns[matters].T, target, rcond=1e-6)
        misfit = abs(k @ columns[matters] - target).max()
        if rank == matters.sum() and misfit < 1e-5 * (1 + abs(target).max()):
            result[matters] = k
    return result


def _shared_whole_number(values: Floats) -> int | None:
    found = values[~np.isnan(values)]
    return round(found[0]) if len(found) > 1 and (abs(found - round(found[0])) < 0.01).all() else None


@lru_cache(maxsize=256)
def dimensions(graph: Node, support: Domain, domains: tuple[Domain, ...]) -> list[Dimension]:
    size = len(domains)
    if support.discrete or support.high < math.inf or support.low not in (0, -math.inf):
        return [Dimension()] * size
    generator = np.random.default_rng(0)
    x = support.link.inverse(np.linspace(-2.1, 2.3, 16 + 3 * size))
    points = np.array([domain.link.inverse(generator.uniform(-0.7, 0.9, _POINTS)) for domain in domains])
    values = np.array(np.broadcast_arrays(x, *points[:, :, None]))  # (argument, point, x)
    steps = 1 + _STEP * np.multiply.outer([1, -1], np.eye(1 + size)).transpose(2, 0, 1)
    moved = values[:, None, None] * steps[..., None, None]
    with np.errstate(all="ignore"):
        up, down = evaluate([graph], [X, *parameter_symbols(size)], list(moved))[0]
        stretches = (up - down) / (2 * _STEP)
        slopes = stretches / values
        powers = np.array([_multipliers(rows[1:], -1 - rows[0]) for rows in stretches.swapaxes(0, 1)])
        shifts = np.array([_multipliers(rows[1:], -rows[0]) for rows in slopes.swapaxes(0, 1)])
    return [
        Dimension(_shared_whole_number(power), _shared_whole_number(shift) == 1)
        for power, shift in zip(powers.T, shifts.T, strict=True)
    ]
