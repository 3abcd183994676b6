"""From given points to local maxima, whether they are smooth, on a corner or at the end of a long valley."""

import numpy as np

from thetahat.arrays import Flags, Floats, Ints
from thetahat.model import effort
from thetahat.model.false_tops import ran_away, unsettle_spikes
from thetahat.model.probing import along_axes, units, values_around
from thetahat.model.protocol import Objective
from thetahat.solver import Jets, Solution, Status, follow_smoothing, follow_valleys, hold_corners, newton

_FEW_COORDINATES = 4  # with more, a corner seldom lies along an axis
_LONG_WAY = 2.0  # units travelled that suggest a valley
_NARROW = 0.01  # of the usual rounding of a corner
_STAGE, _HEIGHT_KNOWN = 30, 1e-4  # evaluations, and a decrement


def _keep_better(solution: Solution, index: Ints, other: Solution) -> None:
    better = other.settled & ~(other.values < solution.values[index] - 1e-6 * (1 + 1e-6 * abs(other.values)))
    better &= other.values > -np.inf
    better |= ~solution.settled[index] & (other.values > solution.values[index])
    other.starts = solution.starts[index]
    other.status[other.status == Status.INFEASIBLE] = Status.STALLED  # it did not begin there
    solution.put(index[better], other.take(np.flatnonzero(better)))


def _rounded_inward(
    objective: Objective, points: Floats, owners: Ints, reach: Floats
) -> tuple[Floats, Flags]:
    """The points, moved back in if rounding left them just past an edge; and which of them touch one."""
    moves = along_axes(np.where(reach > 0, 1e-15 * (abs(points) + np.isfinite(reach)) + 1e-300, 0))
    inside = np.isfinite(values_around(objective, points, owners, moves))
    outside = ~np.isfinite(objective.values(points, owners))
    inward = (outside[:, None] * (1.0 * inside[0] - inside[1]))[:, None] @ moves
    return points + inward[:, 0], np.asarray(~inside.all(axis=(0, 2)))


def _off_edges(objective: Objective, points: Floats, owners: Ints, reach: Floats) -> Floats:
    """The points, moved away from any edge that they touch: a barrier needs room."""
    lengths, points = 0.1 * units(objective, points, owners, reach) * (reach > 0), points.copy()
    for j, axis in enumerate(np.eye(points.shape[1])):
        inside = np.isfinite(values_around(objective, points, owners, (lengths * axis)[:, None]))[:, :, 0]
        points[:, j] += 0.5 * lengths[:, j] * (1.0 * inside[0] - inside[1])
    return points


class _Climb:
    """The ways to go on with some problems of a solution. Each keeps its result only where that is better."""

    def __init__(self, objective: Objective, solution: Solution, owners: Ints, reach: Floats) -> None:
        self.objective, self.solution, self.owners = objective, solution, owners
        self.reach = np.broadcast_to(reach, solution.points.shape)

    def _of(self, index: Ints) -> tuple[Floats, Ints, Floats]:
        return self.solution.points[index], self.owners[index], self.reach[index]

    def hold(self, index: Ints, rounds: int) -> None:
        if len(index):
            objective, problems = self.objective, self._of(index)
            held = hold_corners(
                objective.jets, objective.values, *problems, units(objective, *problems), rounds
            )
            _keep_better(self.solution, index, held)

    def smooth(self, index: Ints, narrowing: float = 1.0) -> None:
        objective, (points, owners, reach) = self.objective, self._of(index)
        if objective.has_edges:
            points = _off_edges(objective, points, owners, reach)
        result = follow_smoothing(
            lambda width: objective.smoothed(narrowing * width, points, owners), points, owners, reach
        )
        result.jets[:, 0] = objective.values(result.points, owners)
        _keep_better(self.solution, index, result)
        leaked = result.values == -np.inf  # a wide rounding can carry the top out of the support
        self.hold(index[result.settled & ~leaked], int(points.shape[1] <= _FEW_COORDINATES))
        if narrowing == 1 and leaked.any():
            self.smooth(index[leaked], _NARROW)

    def over_corners(self, index: Ints) -> None:
        status = self.solution.status
        status[index[status[index] == Status.CONVERGED]] = Status.STALLED
        if not self.objective.numerical:
            if self.reach.shape[1] <= _FEW_COORDINATES:  # Newton's steps may have closed in on the corner
                self.hold(index, 0)
            if len(rest := index[status[index] > Status.CORNER]):
                self.smooth(rest)
        self.hold(index[status[index] > Status.CORNER], 8 if self.objective.numerical else 3)

    def along_valleys(self, index: Ints) -> None:
        solution, (points, owners, reach) = self.solution, self._of(index)
        starts = solution.starts[index]
        travelled = abs(points - starts) / units(self.objective, starts, owners, reach)
        # Logs lead where they can: a limit draws near by a fixed factor with each of their strides.
        logs = np.where(np.isfinite(reach), travelled, 0)
        travelled = np.where(logs.max(axis=1, keepdims=True) > _LONG_WAY, logs, travelled)
        if len(far := np.flatnonzero(travelled.max(axis=1) > _LONG_WAY)):
            stuck, leaders = solution.take(index[far]), travelled[far].argmax(axis=1)
            followed = follow_valleys(self.objective.jets, stuck, owners[far], reach[far], leaders)
            _keep_better(solution, index[far], followed)
        if points.shape[1] <= _FEW_COORDINATES and not self.objective.numerical:
            # A search may stall on a corner that the graph does not show, as where the end of a support
            # crosses a censoring limit.
            near = travelled.max(axis=1) <= 3 * _LONG_WAY
            self.hold(index[near & (solution.status[index] == Status.STALLED)], 0)


def _from_corners(objective: Objective, points: Floats, owners: Ints, reach: Floats) -> Solution:
    """A start from a closed form, such as a median or a largest value, may be on the corner already."""
    touching = np.zeros(len(points), bool)
    if objective.has_edges:
        points, touching = _rounded_inward(objective, points, owners, reach)
    solution = newton(objective.jets, points, owners, reach, 1)
    straight = (np.einsum("bii->bi", solution.hessian) == 0).any(axis=1)
    going = _Climb(objective, solution, owners, reach)
    going.hold(np.flatnonzero((touching | straight) & np.isfinite(solution.values)), 0)
    if len(rest := np.flatnonzero(solution.status > Status.CORNER)):
        solution.put(rest, newton(objective.jets, points[rest], owners[rest], going.reach[rest], 80))
    return solution


def _briskly(jets: Jets, points: Floats, owners: Ints, reach: Floats) -> Solution:
    """Like `newton`, but a long run ends once its height is known, or once it is plainly up a spike."""
    solution, reach = newton(jets, points, owners, reach, _STAGE), np.broadcast_to(reach, points.shape)
    for stage in range(4):
        unfinished = solution.status == Status.STEP_LIMIT
        solution.status[unfinished & (solution.decrement < _HEIGHT_KNOWN)] = Status.FLAT
        rest = np.flatnonzero((solution.status == Status.STEP_LIMIT) & ~ran_away(solution, reach))
        if stage == 3 or not len(rest):
            break
        solution.put(
            rest, newton(jets, solution.points[rest], owners[rest], reach[rest], (stage + 1) * _STAGE)
        )
        solution.starts[rest] = points[rest]
    return solution


def climb(objective: Objective, points: Floats, owners: Ints, reach: Floats) -> Solution:
    """From each point to a local maximum, smooth or not. `reach` is as for `newton`."""
    rough = objective.has_kinks or objective.has_edges
    if rough or objective.numerical:
        solution = (
            _from_corners(objective, points, owners, reach)
            if rough
            else newton(objective.jets, points, owners, reach, 200)
        )
        stuck = (solution.status > Status.CORNER) | (
            (solution.status == Status.CONVERGED) & objective.jagged(owners)
        )
        if len(index := np.flatnonzero(stuck & np.isfinite(solution.values))):
            _Climb(objective, solution, owners, reach).over_corners(index)
    else:
        solution = (_briskly if effort.is_limited() else newton)(objective.jets, points, owners, reach)
    if solution.worst > Status.CORNER:
        stuck = ~solution.settled & np.isfinite(solution.values)
        if effort.is_limited():
            stuck &= ~ran_away(solution, reach)
        if points.shape[1] > 1 and len(index := np.flatnonzero(stuck)):
            _Climb(objective, solution, owners, reach).along_valleys(index)
    if not objective.has_edges:
        unsettle_spikes(objective, solution, owners, reach)
    return solution
