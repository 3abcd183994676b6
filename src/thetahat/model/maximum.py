"""From a model to each problem's maximum: several starts, corners, and a second try."""

from collections.abc import Mapping

import numpy as np

from thetahat.arrays import Floats, Ints
from thetahat.model.protocol import Model, Objective
from thetahat.solver import Solution, Status, follow_smoothing, hold_corners, newton


def units(objective: Objective, points: Floats, owners: Ints, reach: Floats) -> Floats:
    """For each coordinate, a length over which the log-likelihood changes appreciably.

    It is 1 for logs and the like. For the others it is found by trial, since only the data set their scale.
    """
    lengths = np.ones(points.shape)
    for j in np.flatnonzero(np.isinf(reach[0])).tolist():
        here = objective.values(points, owners)
        enough = 0.05 * (1 + 0.02 * abs(here))
        low, high = np.full(len(points), -40.0), np.full(len(points), 40.0)  # powers of 10
        for _ in range(7):
            middle = (low + high) / 2
            moved = np.tile(points, (2, 1))
            moved[:, j] += np.concatenate([10**middle, -(10**middle)])
            change = abs(objective.values(moved, np.tile(owners, 2)).reshape(2, -1) - here)
            far = ~(np.fmin(*change) < enough)
            low, high = np.where(far, low, middle), np.where(far, middle, high)
        lengths[:, j] = np.where(high < 40, 10**high, np.maximum(abs(points[:, j]), 1))
    return lengths


def _keep_better(solution: Solution, index: Ints, other: Solution) -> None:
    better = other.settled & ~(other.values < solution.values[index] - 1e-6 * (1 + 1e-6 * abs(other.values)))
    solution.put(index[better], other.take(np.flatnonzero(better)))


def _over_corners(objective: Objective, solution: Solution, index: Ints, owners: Ints, reach: Floats) -> None:
    """Finish the problems on which Newton's method met a kink or an edge."""

    def hold(index: Ints, points: Floats, rounds: int) -> None:
        lengths = units(objective, points, owners[index], reach)
        _keep_better(
            solution,
            index,
            hold_corners(objective.jets, objective.values, points, owners[index], reach, lengths, rounds),
        )

    solution.status[index[solution.status[index] == Status.CONVERGED]] = Status.STALLED
    hold(index, solution.points[index], 3 if not objective.numerical else 8)
    index = index[solution.status[index] > Status.CORNER]
    if len(index) and not objective.numerical:
        points, who = solution.points[index], owners[index]
        smoothed = follow_smoothing(lambda width: objective.smoothed(width, points, who), points, who, reach)
        smoothed.jets[:, 0] = objective.values(smoothed.points, who)
        _keep_better(solution, index, smoothed)
        if len(index := index[smoothed.settled]):
            hold(index, solution.points[index], 1)


def climb(objective: Objective, points: Floats, owners: Ints, reach: Floats) -> Solution:
    """From each point to a local maximum, smooth or not."""
    rough = objective.has_kinks or objective.has_edges
    if not (rough or objective.numerical):
        return newton(objective.jets, points, owners, reach)
    solution = newton(objective.jets, points, owners, reach, 1 if rough else 200)
    if rough:
        # A start from a closed form, such as a median or a largest value, may be on the corner already.
        everyone = np.arange(len(points))
        size = points.shape[1]
        if objective.has_edges or (solution.jets[:, 1 + size :: size + 1] == 0).any():
            lengths = units(objective, points, owners, reach)
            held = hold_corners(objective.jets, objective.values, points, owners, reach, lengths, 0)
            _keep_better(solution, everyone, held)
        if len(rest := everyone[solution.status > Status.CORNER]):
            solution.put(rest, newton(objective.jets, points[rest], owners[rest], reach, 200))
    stuck = (solution.status > Status.CORNER) | (
        (solution.status == Status.CONVERGED) & objective.jagged(owners)
    )
    if len(index := np.flatnonzero(stuck & np.isfinite(solution.values))):
        _over_corners(objective, solution, index, owners, reach)
    return solution


def _best_of(model: Model, starts: Floats, problems: Ints) -> Solution:
    count, candidates, size = starts.shape
    owners = problems if candidates == 1 else np.repeat(problems, candidates)
    solution = climb(model.objective, starts.reshape(len(owners), size), owners, model.reach)
    spurious = model.spurious(solution.points, owners)
    if spurious is not None:
        solution.status[spurious & solution.settled] = Status.STALLED
    if candidates == 1:
        return solution
    values = np.where(solution.values < np.inf, solution.values, -np.inf).reshape(count, candidates)
    settled = solution.settled.reshape(count, candidates)
    # Among equals take the first regular one, so that rounding does not choose.
    eligible = np.where(settled | ~settled.any(axis=1, keepdims=True), values, -np.inf)
    top = eligible.max(axis=1, keepdims=True)
    equal = eligible >= top - 1e-8 * (1 + 1e-3 * abs(top))
    rank = np.where(equal, solution.status.reshape(count, candidates), Status.INFEASIBLE + 1)
    best = solution.take(np.arange(count) * candidates + rank.argmin(axis=1))
    best.highest = values.max(axis=1)
    return best


def _polished(model: Model, solution: Solution, problems: Ints) -> Solution:
    points = model.canonical(solution.points, problems)
    if points is not None:
        moved = np.flatnonzero(
            (points != solution.points).any(axis=1) & np.isfinite(points).all(axis=1) & solution.settled
        )
        if len(moved):
            solution.put(moved, climb(model.objective, points[moved], problems[moved], model.reach))
    return solution


def find_maximum(model: Model, given: Mapping[str, float], near: Floats | None = None) -> Solution:
    """Each problem's maximum. `near` (problems, coordinates) is tried first; `given` are start values by name."""
    problems = np.arange(model.count)
    if near is None and (thin := model.thinned()):
        rough = find_maximum(thin, given)
        near = rough.points if (rough.status <= Status.CORNER).all() else None
    solution = _best_of(model, model.starts(given) if near is None else near[:, None], problems)
    if solution.status.max() > Status.CORNER:
        for fresh in (True, False)[near is None :]:
            if len(again := np.flatnonzero(solution.status > Status.CORNER)):
                starts = model.starts(given)[again] if fresh else model.more_starts(again, given)
                _second_try(solution, again, _best_of(model, starts, again))
    return _polished(model, solution, problems)


def _second_try(solution: Solution, index: Ints, other: Solution) -> None:
    old, new = np.nan_to_num(solution.values[index], nan=-np.inf), other.values
    highest = np.fmax(old, new if other.highest is None else other.highest)
    margin = 1e-7 * (1 + 1e-3 * abs(new))
    was_settled = solution.settled[index]
    regular = other.status <= Status.CORNER
    better = np.where(
        was_settled, other.settled & (new > old + np.where(regular, -margin, margin)), regular | (new > old)
    )
    better |= ~was_settled & other.settled & (new > old - 1e-3)
    solution.highest = solution.values.copy() if solution.highest is None else solution.highest
    solution.highest[index] = np.fmax(solution.highest[index], highest)
    solution.put(index[better], other.take(np.flatnonzero(better)))
