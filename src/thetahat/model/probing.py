"""Values of an objective around a point, and the lengths over which it changes."""

import numpy as np

from thetahat.arrays import Floats, Ints, Value
from thetahat.model.protocol import Objective


def values_around(objective: Objective, points: Floats, owners: Ints, moves: Floats) -> Floats:
    """(2, points, moves): the values after each move (points, moves, coordinates), and after its opposite."""
    probes = points[:, None] + np.stack([moves, -moves])
    repeated = np.tile(np.repeat(owners, moves.shape[1]), 2)
    return objective.values(probes.reshape(len(repeated), -1), repeated).reshape(probes.shape[:3])


def along_axes(lengths: Value) -> Floats:
    """A move along each axis, as (points, moves, coordinates)."""
    return np.asarray(lengths[:, None] * np.eye(lengths.shape[1]))


def units(objective: Objective, points: Floats, owners: Ints, reach: Floats) -> Floats:
    """For each coordinate, a length over which the log-likelihood changes appreciably.

    It is 1 for logs and the like. For the others it is found by trial, since only the data set their scale.
    """
    lengths, unscaled = np.ones(points.shape), np.asarray(np.isinf(reach).any(axis=0))
    if not unscaled.any():
        return lengths
    here, axes = objective.values(points, owners)[:, None], np.eye(len(unscaled))[unscaled]
    enough = 0.05 * (1 + 0.02 * abs(here))
    low, high = np.full((2, len(points), len(axes)), [[[-40.0]], [[40.0]]])  # powers of 10
    for _ in range(7):
        middle = (low + high) / 2
        change = abs(values_around(objective, points, owners, 10 ** middle[:, :, None] * axes) - here)
        far = ~(np.fmin(*change) < enough)
        low, high = np.where(far, low, middle), np.where(far, middle, high)
    lengths[:, unscaled] = np.where(high < 40, 10**high, np.maximum(abs(points[:, unscaled]), 1))
    return lengths
