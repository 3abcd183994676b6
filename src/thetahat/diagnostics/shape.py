"""The shape of the likelihood away from its maximum: how far it is from a parabola, and other peaks."""

from collections.abc import Sequence

import numpy as np

from thetahat.arrays import Floats
from thetahat.inference.delta import delta
from thetahat.inference.fitted import Fitted
from thetahat.inference.intervals import profile_limits
from thetahat.inference.quantity import Quantity, stacked
from thetahat.model.climbing import climb
from thetahat.model.measures import pass_cost
from thetahat.solver import Solution, Status

QUADRATIC = 0.03  # at this asymmetry, Wald's tails miss 2.2% and 2.9% of the time
CLEARLY_BENT = 0.2
# The cost of a pass, times the coordinates.
PROFILE_BUDGET, _SEARCH_BUDGET = 3_000_000, 200_000


def _screened(fitted: Fitted, quantities: Sequence[Quantity]) -> Floats:
    """For each quantity, by what share the likelihood root misses 2 at two standard errors.

    It takes two values of the likelihood each, on the line that the profile starts along. It is
    infinite where there is no standard error.
    """
    cov, model = fitted.curvature.working_cov[0], fitted.model
    deltas = [delta(fitted, quantity) for quantity in quantities]
    slopes = np.array([linear.slopes[0] for linear in deltas])
    along = slopes @ cov
    errors = np.sqrt(np.vecdot(along, slopes))
    usable = np.flatnonzero([not linear.meaningless[0] for linear in deltas] & (errors > 0))
    result = np.where(errors == 0, 0.0, np.inf)
    result[[linear.meaningless[0] for linear in deltas]] = np.inf
    if len(usable):
        moves = 2 * along[usable] / errors[usable, None]
        points, which = fitted.point + np.vstack([moves, -moves]), np.tile(usable, 2)
        roots = np.sqrt(2 * (fitted.loglik - model.objective.values(points, 0 * which)))
        reached = stacked(quantities, which, model)(points, 0 * which, slice(None))[0]
        distances = (reached - np.array([linear.centre[0] for linear in deltas])[which]) / errors[which]
        misses = abs(roots * np.repeat([1, -1], len(usable)) / distances - 1)
        result[usable] = np.where(np.isnan(misses), np.inf, misses).reshape(2, -1).max(axis=0)
    return result


def asymmetries(fitted: Fitted, quantities: Sequence[Quantity]) -> Floats:
    """By what share the profile's ends miss two standard errors. It may raise `HigherMaximum`.

    A cheap screen overstates that where the profile curves, so those that fail it are profiled.
    """
    result = _screened(fitted, quantities)
    if fitted.is_regular and pass_cost(fitted.model) * len(fitted.point) <= PROFILE_BUDGET:
        deltas = {
            index: delta(fitted, quantities[index]) for index in np.flatnonzero(result > QUADRATIC).tolist()
        }
        if bent := [index for index, linear in deltas.items() if not linear.meaningless[0]]:
            limits = profile_limits(
                fitted, [quantities[index] for index in bent], np.tile([-2.0, 2.0], (len(bent), 1))
            )
            for index, ends in zip(bent, limits, strict=True):
                distances = quantities[index].domain.link.forward(np.array(ends)) - deltas[index].centre
                result[index] = abs(
                    abs(distances) / deltas[index].error(fitted.curvature.working_cov) / 2 - 1
                ).max()
    return result


def other_peaks(fitted: Fitted) -> Solution | None:
    """Distinct local maxima, highest first, reached from starts far out along each axis.

    It may raise `HigherMaximum`.
    """
    model, size = fitted.model, len(fitted.point)
    if model.objective.has_kinks or not 0 < pass_cost(model) * size <= _SEARCH_BUDGET:
        return None
    if fitted.is_regular:
        errors = np.sqrt(fitted.curvature.working_cov[0].diagonal())
        axes = np.diag(np.minimum(errors, model.reach[0] / 8))
        distances = (-20, -6, 6, 20) if size <= 6 else (-8, 8)
        starts = np.vstack([fitted.point + distance * axes for distance in distances])
    elif fitted.curvature.at_limit.any():  # no axis leads back from a limit
        errors, starts = fitted.lengths, np.vstack([fitted.solution.starts, model.starts({})[0]])
    else:
        return None
    owners = np.zeros(len(starts), np.int64)
    found = climb(model.objective, starts, owners, model.reach)
    ordered, spurious = model.canonical(found.points, owners), model.spurious(found.points, owners)
    points = found.points if ordered is None else ordered
    proper = (found.status == Status.CONVERGED) & (True if spurious is None else ~spurious)
    if (higher := proper & (found.values > fitted.loglik + 1e-5)).any():
        fitted.insist_on_highest(found.points[higher])
    kept: list[int] = []
    for index in np.argsort(-np.where(proper, found.values, -np.inf))[: proper.sum()].tolist():
        distinct = (abs(points[index] - [fitted.point, *points[kept]]) > 0.05 * errors).any(axis=1).all()
        if distinct and not _is_copy(fitted, found.points[index], found.values[index]):
            kept.append(index)
    found.points[:] = points
    return found.take(np.array(kept)) if kept else None


def _is_copy(fitted: Fitted, point: Floats, value: float) -> bool:
    """Whether every row fits just as before, as when labels swap or an angle turns full circle."""
    model = fitted.model
    if abs(value - fitted.loglik) > 1e-7 * (1 + abs(value)) or not hasattr(model, "row_derivatives"):
        return False
    here, there = (model.row_derivatives(each).values for each in (fitted.point, point))
    return bool(np.allclose(here, there, rtol=1e-5, atol=1e-5))
