"""Searches that seem to have settled, but only because floats cannot follow a spike any further."""

import numpy as np

from thetahat.arrays import Flags, Floats, Ints
from thetahat.model import effort
from thetahat.model.probing import along_axes, values_around
from thetahat.model.protocol import Objective
from thetahat.solver import Solution, Status, newton

_RUNAWAY = 18.0  # on a log scale
_STEEP = 0.05  # a slope along a log that is not fading
_SHARPEST = 1e13  # a curvature along a log whose rounding error can pass for a maximum
_STRIDES_BACK = np.array([10.0, 14.0, 18.0])


def ran_away(solution: Solution, reach: Floats) -> Flags:
    """Whether a log has gone so far from a sound start that any limit would have been reached."""
    return np.asarray((np.isfinite(reach) & (abs(solution.points - solution.starts) > _RUNAWAY)).any(axis=1))


def _beside_wall(objective: Objective, points: Floats, owners: Ints, reach: Floats) -> Flags:
    """Whether a change in the ninth digit of some coordinate makes the objective not finite."""
    moves = along_axes(np.where(reach > 0, 1e-9 * (abs(points) + np.isfinite(reach)), 0))
    walled: Flags = np.asarray(~np.isfinite(values_around(objective, points, owners, moves)).all(axis=(0, 2)))
    return walled


def _still_rising(solution: Solution, reach: Floats) -> Flags:
    """Whether some log has a long slope left."""
    slopes, bends = abs(solution.jets[:, 1 : 1 + reach.shape[1]]), abs(np.einsum("bii->bi", solution.hessian))
    return np.asarray((np.isfinite(reach) & (reach > 0) & (slopes > _STEEP) & (bends < slopes)).any(axis=1))


def _rose_steadily(objective: Objective, solution: Solution, owners: Ints, reach: Floats) -> Flags:
    """Whether the last of the way, along the log that went farthest, gained as much in every stride."""
    journeys, count = solution.points - solution.starts, len(_STRIDES_BACK)
    lengths = np.where(np.isfinite(reach), abs(journeys), 0)
    leads = lengths.argmax(axis=1)[:, None] == np.arange(reach.shape[1])
    back = solution.points[:, None] - (journeys / lengths[leads, None])[:, None] * _STRIDES_BACK[:, None]
    others = np.where(leads, 0, reach).repeat(count, axis=0)
    tops = newton(objective.jets, back.reshape(others.shape), owners.repeat(count), others, 40)
    later, earlier = np.diff(-tops.values.reshape(-1, count)).T / np.diff(_STRIDES_BACK)[:, None]
    return np.asarray((later > _STEEP) & (abs(earlier / later - 1) < 0.2))


def unsettle_spikes(objective: Objective, solution: Solution, owners: Ints, reach: Floats) -> None:
    """Mark such searches as stalled. The objective has no edge for them to rest on."""
    if solution.worst == Status.CONVERGED and solution.jets.min(initial=0) > -_SHARPEST:
        return
    reach, flat = np.broadcast_to(reach, solution.points.shape), solution.status == Status.FLAT
    is_spike = np.zeros(len(owners), bool)
    if flat.any():
        is_spike[flat] = _beside_wall(objective, solution.points[flat], owners[flat], reach[flat])
    if not objective.has_kinks:
        is_spike |= flat & _still_rising(solution, reach)
        sharp = (np.isfinite(reach) & (np.einsum("bii->bi", solution.hessian) < -_SHARPEST)).any(axis=1)
        far = np.flatnonzero((flat | (sharp & solution.settled)) & ran_away(solution, reach) & ~is_spike)
        if len(far) and not effort.is_limited():
            is_spike[far] = _rose_steadily(objective, solution.take(far), owners[far], reach[far])
    solution.status[is_spike] = Status.STALLED
