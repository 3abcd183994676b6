"""Where the profile likelihood of a quantity has fallen by a given amount.

An end is named by its offset: the root of twice the fall, negative below the estimate. Regular ends
are found together by the method of Venzon and Moolgavkar (1988); `marching` takes the rest.
"""

from collections.abc import Sequence

import numpy as np

from thetahat.arrays import Flags, Floats, Ints
from thetahat.inference.fitted import Fitted
from thetahat.inference.marching import Ends, march
from thetahat.inference.quantity import Quantity, stacked
from thetahat.native.threads import slices
from thetahat.solver import Status

_MOST_STEPS = 12
_CLOSE = 2e-8  # a last step's squared length in standard errors, which is about the error it leaves
_HESSIAN_CELLS = 2_000_000


def _is_maximum(curvatures: Floats, slopes: Floats, errors: Floats, scales: Floats) -> Flags:
    """Whether the curvature is positive along the constraint."""
    pinned = slopes * (100 / errors[:, None])
    scaled = (curvatures + pinned[:, :, None] * pinned[:, None]) * (scales[:, :, None] * scales[:, None])
    return np.linalg.eigvalsh(scaled)[:, 0] > 0


def _walk(fitted: Fitted, quantities: Sequence[Quantity], which: Ints, owners: Ints, offsets: Floats) -> Ends:
    """Step to the farthest point of the local quadratic's level set until it stays put, or give NaN."""
    model, solution = fitted.model, fitted.solution
    quantity_jets = stacked(quantities, which, model)
    tops, peaks, cov = solution.points[owners], solution.values[owners], solution.inverse[owners]
    count, size = tops.shape
    centres, slopes, _ = quantity_jets(tops, owners, slice(None))
    along = (cov @ slopes[:, :, None])[:, :, 0]
    errors = np.sqrt(np.vecdot(along, slopes))
    pulls, levels, metric = offsets / errors, peaks - offsets**2 / 2, -solution.hessian[owners]
    points = tops + pulls[:, None] * along
    ends = Ends(np.full(count, np.nan), points.copy(), [])
    active = np.flatnonzero(np.isfinite(pulls))
    points, pulls = points[active], pulls[active]
    for _ in range(_MOST_STEPS):
        if not len(active):
            break
        jets = model.objective.jets(points, owners[active])
        values, slopes, bends = quantity_jets(points, owners[active], active)
        gradients, curvatures = jets[:, 1 : 1 + size], -jets[:, 1 + size :].reshape(-1, size, size)
        if bends is not None:
            curvatures -= pulls[:, None, None] * bends
        pair = np.stack([gradients, slopes], axis=2)
        try:
            solved = np.linalg.solve(curvatures, pair)
        except np.linalg.LinAlgError:
            break
        forms = (pair * solved).sum(axis=1)
        pulls = np.copysign(np.sqrt((2 * (jets[:, 0] - levels[active]) + forms[:, 0]) / forms[:, 1]), pulls)
        steps = solved[:, :, 0] + pulls[:, None] * solved[:, :, 1]
        lengths = np.vecdot(steps, (metric[active] @ steps[:, :, None])[:, :, 0])
        if not np.isfinite(lengths.sum()):  # too far out for the quadratic to meet the level: back off
            lost = ~np.isfinite(lengths)
            steps[lost] = 0.4 * (tops[active] - points)[lost]
            pulls[lost] = (offsets / errors)[active[lost]]
        if (higher := jets[:, 0] > peaks[active] + 1e-6).any():
            ends.higher.extend(points[higher])
        points = points + steps
        if (done := lengths < _CLOSE).any():
            index = active[done]
            reached = (values + np.vecdot(slopes, steps))[done]
            scales = np.sqrt(cov[index].diagonal(axis1=1, axis2=2))
            valid = _is_maximum(curvatures[done], slopes[done], errors[index], scales)
            valid &= (reached - centres[index]) * offsets[index] > 0
            ends.values[index], ends.points[index] = np.where(valid, reached, np.nan), points[done]
            active, points, pulls = active[~done], points[~done], pulls[~done]
    return ends


def profile_ends(
    fitted: Fitted, quantities: Sequence[Quantity], which: Ints, owners: Ints, offsets: Floats
) -> Ends:
    """End i is that of quantities[which[i]] in problem owners[i], on its link scale. It may be infinite."""
    model, solution = fitted.model, fitted.solution
    ends = Ends(np.full(len(which), np.nan), solution.points[owners], [])
    if not (model.objective.has_kinks or model.unidentified):
        regular = np.flatnonzero(solution.status[owners] == Status.CONVERGED)
        for part in slices(len(regular), max(1, _HESSIAN_CELLS // max(1, model.reach.size**2))):
            index = regular[part]
            ends.put(index, _walk(fitted, quantities, which[index], owners[index], offsets[index]))
    if len(rest := np.flatnonzero(np.isnan(ends.values) & solution.settled[owners])):
        for number in np.unique(which[rest]).tolist():
            index = rest[which[rest] == number]
            ends.put(index, march(fitted, quantities[number], owners[index], offsets[index]))
    return ends
