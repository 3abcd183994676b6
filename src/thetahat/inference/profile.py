"""Where the profile likelihood of a quantity has fallen by a given amount.

An end is named by its offset: the root of twice the fall, negative below the estimate. Regular ends
are found together by `level_extremes`; `marching` takes the rest.
"""

import math
from collections.abc import Sequence

import numpy as np

from thetahat.arrays import Floats, Ints
from thetahat.inference.fitted import Fitted
from thetahat.inference.marching import Ends, march
from thetahat.inference.quantity import Quantity, stacked
from thetahat.native.threads import slices
from thetahat.solver import Status
from thetahat.solver.levels import level_extremes

_HESSIAN_CELLS = 2_000_000
_FARTHEST = 2.5  # of a coordinate's longest sensible step


def _walk(fitted: Fitted, quantities: Sequence[Quantity], which: Ints, owners: Ints, offsets: Floats) -> Ends:
    targets = stacked(quantities, which, fitted.model)
    values, points, higher = level_extremes(
        fitted.model.objective.jets, targets, fitted.solution, owners, offsets
    )
    # A long step can land on the level ground of a limit, which is no maximum. Marching sees through that.
    journeys = abs(points - fitted.solution.points[owners])
    values[(journeys > _FARTHEST * fitted.model.reach).any(axis=1)] = np.nan
    return Ends(values, points, list(higher))


def profile_ends(
    fitted: Fitted, quantities: Sequence[Quantity], which: Ints, owners: Ints, offsets: Floats
) -> Ends:
    """End i is that of quantities[which[i]] in problem owners[i], on its link scale. It may be infinite."""
    model, solution = fitted.model, fitted.solution
    smooth = not (model.objective.has_kinks or model.unidentified)
    at_once = max(1, _HESSIAN_CELLS // max(1, model.reach.size**2))
    if smooth and solution.worst == Status.CONVERGED and len(which) <= at_once:
        ends = _walk(fitted, quantities, which, owners, offsets)
    else:
        ends = Ends(np.full(len(which), np.nan), solution.points[owners], [])
        regular = np.flatnonzero(smooth & (solution.status[owners] == Status.CONVERGED))
        for index in [regular[part] for part in slices(len(regular), at_once)]:
            ends.put(index, _walk(fitted, quantities, which[index], owners[index], offsets[index]))
    if math.isnan(ends.values.sum()):
        rest = np.flatnonzero(np.isnan(ends.values) & solution.settled[owners])
        for number in np.unique(which[rest]).tolist():
            index = rest[which[rest] == number]
            ends.put(index, march(fitted, quantities[number], owners[index], offsets[index]))
    return ends
