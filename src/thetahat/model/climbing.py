"""From given points to local maxima, whether they are smooth, on a corner or at the end of a long valley."""

import numpy as np

from thetahat.arrays import Flags, Floats, Ints, Value
from thetahat.model.protocol import Objective
from thetahat.solver import Solution, Status, follow_smoothing, follow_valleys, hold_corners, newton

_FEW_COORDINATES = 4  # with more, a corner seldom lies along an axis
_LONG_WAY = 2.0  # units travelled that suggest a valley
_STALLED_NEARBY = 6.0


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


def beside_wall(objective: Objective, points: Floats, owners: Ints, reach: Floats) -> Flags:
    """Whether a change in the ninth digit of some coordinate makes the objective not finite."""
    moves = along_axes(np.where(reach > 0, 1e-9 * (abs(points) + np.isfinite(reach)), 0))
    walled: Flags = np.asarray(~np.isfinite(values_around(objective, points, owners, moves)).all(axis=(0, 2)))
    return walled


def _keep_better(solution: Solution, index: Ints, other: Solution) -> None:
    better = other.settled & ~(other.values < solution.values[index] - 1e-6 * (1 + 1e-6 * abs(other.values)))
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

    def smooth(self, index: Ints) -> None:
        objective, (points, owners, reach) = self.objective, self._of(index)
        if objective.has_edges:
            points = _off_edges(objective, points, owners, reach)
        result = follow_smoothing(
            lambda width: objective.smoothed(width, points, owners), points, owners, reach
        )
        result.jets[:, 0] = objective.values(result.points, owners)
        _keep_better(self.solution, index, result)
        self.hold(index[result.settled], int(points.shape[1] <= _FEW_COORDINATES))

    def over_corners(self, index: Ints) -> None:
        status = self.solution.status
        status[index[status[index] == Status.CONVERGED]] = Status.STALLED
        if not self.objective.numerical:
            self.smooth(index)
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
            # A search that stalls close to home has often met a corner that the graph does not show,
            # as where the end of a support crosses a censoring limit.
            near = travelled.max(axis=1) <= _STALLED_NEARBY
            self.hold(index[near & (solution.status[index] == Status.STALLED)], 3)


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
        solution = newton(objective.jets, points, owners, reach)
    if solution.worst <= Status.CORNER:
        return solution
    if points.shape[1] > 1 and len(index := np.flatnonzero(~solution.settled & np.isfinite(solution.values))):
        _Climb(objective, solution, owners, reach).along_valleys(index)
    if not objective.has_edges and len(flat := np.flatnonzero(solution.status == Status.FLAT)):
        # With no edge to rest on, level ground beside a wall is the foot of a pole.
        walled = beside_wall(objective, solution.points[flat], owners[flat], reach[flat % len(reach)])
        solution.status[flat[walled]] = Status.STALLED
    return solution
