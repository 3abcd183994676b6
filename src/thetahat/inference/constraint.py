"""The maximum with some quantities held at given values.

Each quantity takes the place of one coordinate, its pivot, which is then solved for. What remains is
an ordinary objective in fewer coordinates, so the one solver climbs it, corners and all.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from thetahat.arrays import Flags, Floats, Ints
from thetahat.inference.quantity import Quantity
from thetahat.model.climbing import climb
from thetahat.model.protocol import Model
from thetahat.solver import Jets, Status


@dataclass
class Held:
    """Constrained maxima. A value is -inf where no point was found that meets the constraints."""

    points: Floats
    values: Floats
    settled: Flags
    regular: Flags  # settled at a finite point

    @classmethod
    def not_found(cls, points: Floats) -> "Held":
        return cls(points.copy(), np.full(len(points), -np.inf), *np.zeros((2, len(points)), bool))

    def improve(self, index: Ints, other: "Held", eligible: Flags | bool = True) -> None:
        """Take the other's members for those at the index, unless they are lower."""
        better = eligible & (other.values > self.values[index] - 1e-6)
        for name in ("points", "values", "settled", "regular"):
            getattr(self, name)[index[better]] = getattr(other, name)[better]


def _solve(matrices: Floats, right: Floats) -> Floats:
    """Like np.linalg.solve, but a singular problem spoils no other."""
    if matrices.shape[1] == 1:
        return right / matrices
    usable = abs(np.linalg.det(matrices))[:, None, None] > 0
    return np.where(
        usable, np.linalg.solve(np.where(usable, matrices, np.eye(matrices.shape[1])), right), np.nan
    )


@dataclass
class _OnConstraints:
    """Points that meet the constraints, or NaN, with the constraints' derivatives there."""

    points: Floats
    slopes: Floats  # (points, or 1 if they are linear; constraints; coordinates)
    bends: Floats | None  # (points, constraints, coordinates, coordinates)


class _Eliminated:
    """An `Objective` in the coordinates that are not pivots. Its problem i holds `targets[i]`."""

    def __init__(
        self,
        model: Model,
        quantities: Sequence[Quantity],
        targets: Floats,
        owners: Ints,
        pivots: list[int],
        lengths: Floats,
    ) -> None:
        self._model, self._objective = model, model.objective
        self._quantities, self._targets, self._owners = quantities, targets, owners
        self._pivots, self._lengths = pivots, lengths[pivots]
        self.free = [j for j in range(len(lengths)) if j not in pivots]
        linear = all(quantity.row is not None for quantity in quantities)
        self._rows = np.array([[quantity.row for quantity in quantities]]) if linear else None
        # Each problem's highest point so far, and how its pivots follow the other coordinates there.
        self.anchors, self._heights = np.zeros((len(owners), len(lengths))), np.full(len(owners), -np.inf)
        self._follow = np.zeros((len(owners), len(pivots), len(self.free)))
        self.numerical, self.has_kinks = self._objective.numerical, self._objective.has_kinks
        self.has_edges = self._objective.has_edges

    def _evaluated(self, points: Floats, problems: Ints) -> tuple[Floats, Floats, Floats]:
        """The misses, and their first and second derivatives."""
        jets = [quantity.jets(self._model, points, self._owners[problems]) for quantity in self._quantities]
        values, slopes = np.stack([jet[0] for jet in jets], 1), np.stack([jet[1] for jet in jets], 1)
        flat = np.zeros((*points.shape, points.shape[1]))
        bends = np.stack([flat if jet[2] is None else jet[2] for jet in jets], axis=1)
        return values - self._targets[problems], slopes, bends

    def meet(self, points: Floats, problems: Ints) -> _OnConstraints:
        """Move the pivots until the constraints hold, by Chebyshev's third-order method."""
        points, pivots, (count, size) = points.copy(), self._pivots, points.shape
        if self._rows is not None:
            misses = points @ self._rows[0].T - self._targets[problems]
            points[:, pivots] -= _solve(self._rows[:, :, pivots], misses.T[None])[0].T
            return _OnConstraints(points, self._rows, None)
        all_slopes, all_bends = (
            np.empty((count, len(pivots), size)),
            np.empty((count, len(pivots), size, size)),
        )
        pending, reach = np.arange(count), self._model.reach[0, pivots]
        moves, least = np.zeros((count, len(pivots))), np.full(count, np.inf)
        for _ in range(60):
            misses, slopes, bends = self._evaluated(points[pending], problems[pending])
            step = -_solve(slopes[:, :, pivots], misses[:, :, None])[:, :, 0]
            turn = np.vecdot(bends[:, :, :, pivots], step[:, None, None])
            extra = -_solve(slopes[:, :, pivots], turn[:, :, pivots] @ step[:, :, None])[:, :, 0] / 2
            gentle = np.all(abs(extra) <= 0.5 * abs(step) + 1e-16 * self._lengths, axis=1)
            here, miss = points[pending[:, None], pivots], abs(misses).sum(axis=1)
            done = gentle & (abs(step) + 1e4 * abs(extra) <= 1e-4 * self._lengths + 1e-15 * abs(here)).all(
                axis=1
            )
            all_slopes[pending], all_bends[pending] = slopes + turn, bends
            step += np.where(gentle[:, None], extra, 0)
            closer = done | ((miss < least[pending]) & np.isfinite(step).all(axis=1))
            least[pending[closer]] = miss[closer]
            # A move that did not help is taken back by half.
            moves[pending] = np.where(closer[:, None], np.clip(step, -reach, reach), moves[pending] / 2)
            points[pending[:, None], pivots] = here + np.where(closer, 1, -1)[:, None] * moves[pending]
            hopeless = ~closer & ~(abs(moves[pending]) > 1e-6 * self._lengths).any(axis=1)
            points[pending[hopeless]] = np.nan
            if not len(pending := pending[~done & ~hopeless]):
                break
        points[pending] = np.nan
        return _OnConstraints(points, all_slopes, all_bends)

    def whole(self, points: Floats, problems: Ints) -> _OnConstraints:
        full = self.anchors[problems]
        if self._rows is None:
            change = np.vecdot(self._follow[problems], (points - full[:, self.free])[:, None])
            reach = self._model.reach[0, self._pivots]
            full[:, self._pivots] += np.clip(np.nan_to_num(change, posinf=0, neginf=0), -reach, reach)
        full[:, self.free] = points
        return self.meet(full, problems)

    def values(self, points: Floats, problems: Ints) -> Floats:
        return self._objective.values(self.whole(points, problems).points, self._owners[problems])

    def _reduced(self, jets: Jets, points: Floats, problems: Ints) -> Floats:
        met, free, pivots = self.whole(points, problems), self.free, self._pivots
        (count, size), slopes = met.points.shape, met.slopes
        jet = jets(met.points, self._owners[problems])
        if met.bends is None and not slopes[:, :, free].any():
            kept = [0, *[1 + j for j in free], *[1 + size * (j + 1) + k for j in free for k in free]]
            return np.take(jet, kept, axis=1)
        gradient, hessian = jet[:, 1 : 1 + size], jet[:, 1 + size :].reshape(count, size, size)
        chain = np.zeros((len(slopes), size, len(free)))
        chain[:, free], chain[:, pivots] = (
            np.eye(len(free)),
            -_solve(slopes[:, :, pivots], slopes[:, :, free]),
        )
        if met.bends is not None:
            multipliers = _solve(slopes[:, :, pivots].swapaxes(1, 2), gradient[:, pivots, None])
            hessian = hessian - (multipliers[..., None] * met.bends).sum(axis=1)
            higher = jet[:, 0] >= self._heights[problems]
            index = problems[higher]
            self.anchors[index], self._heights[index] = met.points[higher], jet[higher, 0]
            self._follow[index] = chain[higher][:, pivots]
        reduced = chain.swapaxes(1, 2) @ hessian @ chain
        return np.hstack([jet[:, :1], (gradient[:, None] @ chain)[:, 0], reduced.reshape(count, -1)])

    def jets(self, points: Floats, problems: Ints) -> Floats:
        return self._reduced(self._objective.jets, points, problems)

    def jagged(self, problems: Ints) -> Flags:
        return self._objective.jagged(self._owners[problems])

    def smoothed(self, width: float, points: Floats, problems: Ints) -> Jets:
        jets = self._objective.smoothed(width, self.whole(points, problems).points, self._owners[problems])
        return lambda points, problems: self._reduced(jets, points, problems)


def _pivots(shares: Floats, passed_over: int) -> list[int]:
    """The coordinates that move the quantities most, by elimination; the first may be a later choice."""
    shares, pivots = np.nan_to_num(shares, posinf=0, neginf=0), []
    for index in range(len(shares)):
        order = [j for j in np.argsort(-abs(shares[index]), kind="stable").tolist() if j not in pivots]
        pivots.append(order[passed_over if index == 0 else 0])
        shares = shares - np.outer(shares[:, pivots[-1]], shares[index] / shares[index, pivots[-1]])
    return pivots


def _climbed(objective: _Eliminated, starts: Floats, owners: Ints, model: Model) -> Held:
    count, candidates, size = starts.shape
    problems, free = np.arange(count), objective.free
    points = objective.meet(starts.reshape(-1, size), np.repeat(problems, candidates)).points
    if candidates > 1 or not free:
        values = model.objective.values(points, np.repeat(owners, candidates))
        values = np.where(np.isnan(values + points.sum(axis=1)), -np.inf, values).reshape(count, candidates)
        points = points.reshape(starts.shape)[problems, values.argmax(axis=1)]
        if not free:
            return Held(points, values.max(axis=1), *np.tile(np.isfinite(values.max(axis=1)), (2, 1)))
    objective.anchors = points.copy()
    solution = climb(objective, points[:, free], problems, model.reach[:, free])
    points = objective.whole(solution.points, problems).points
    found = ~np.isnan(solution.values + points.sum(axis=1))
    regular = solution.status <= Status.CORNER
    return Held(points, np.where(found, solution.values, -np.inf), solution.settled & found, regular & found)


def maximum_given(
    model: Model,
    quantities: Sequence[Quantity],
    targets: Floats,
    starts: Floats,
    owners: Ints,
    lengths: Floats,
) -> Held:
    """Climb with the quantities at `targets` (batch, m), on their link scales.

    Each member starts from the best of its `starts` (batch, candidates, coordinates).
    """
    shares = np.array([item.jets(model, starts[:1, 0], owners[:1])[1][0] for item in quantities]) * lengths
    curved = any(quantity.row is None for quantity in quantities)
    result = Held.not_found(starts[:, 0])
    pending = np.arange(len(starts))
    # One coordinate may not reach a value that another can: a ratio's denominator cannot make it 0.
    for passed_over in range(max(1, min(2, int(np.count_nonzero(shares[0])))) if curved else 1):
        pivots = _pivots(shares, passed_over)
        objective = _Eliminated(model, quantities, targets[pending], owners[pending], pivots, lengths)
        held = _climbed(objective, starts[pending], owners[pending], model)
        result.improve(pending, held)
        if not len(pending := pending[~result.settled[pending]]):
            break
    return result
