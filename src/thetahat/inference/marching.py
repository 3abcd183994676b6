"""Following a profile outward from the maximum, a constrained fit at a time.

It needs no curvature, so it serves at kinks, edges and limits, and tells an open end from a far one.
"""

from collections.abc import Generator, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from thetahat.arrays import Floats, Ints
from thetahat.families.domains import real
from thetahat.inference.constraint import Held, maximum_given
from thetahat.inference.delta import is_aliased, outermost
from thetahat.inference.fitted import Fitted
from thetahat.inference.quantity import Quantity
from thetahat.model.probing import units
from thetahat.solver import Status

_MOST_FITS = 160
_LEVEL = 1e-5  # a rise in the deviance that is no rise
_FAR = 100.0  # units, past which a bracket is halved on a log scale
_FARTHEST_LOG = 690.0
_STEPS_UP_A_SPIKE = 4  # in a row, each above the maximum

# A search yields a value to hold with the points to start from, and is sent the root there and its point.
# The root is NaN if the constrained fit failed, and negative if it is above the maximum.
_Search: TypeAlias = Generator[tuple[float, list[Floats]], tuple[float, Floats], tuple[float, Floats]]


@dataclass
class Ends:
    values: Floats
    points: Floats  # for an open end, the last point reached
    higher: list[Floats]  # any points met that are above the maximum

    def put(self, index: Ints, other: "Ends") -> None:
        self.values[index], self.points[index] = other.values, other.points
        self.higher.extend(other.higher)


def _unit_at_start(fitted: Fitted, quantity: Quantity, owner: int) -> float:
    model, start, owners = fitted.model, fitted.solution.starts[owner, None], np.array([owner])
    slopes = quantity.jets(model, start, owners)[1][0]
    return float(abs(slopes) @ units(model.objective, start, owners, model.reach)[0]) or np.inf


def _search(fitted: Fitted, quantity: Quantity, owner: int, offset: float) -> _Search:
    """One end. Distances are measured toward it, from the estimate, or from the start if that ran off."""
    solution, side, depth = fitted.solution, np.sign(offset), abs(offset)
    point = solution.points[owner]
    centre, start = quantity.jets(fitted.model, np.array([point, solution.starts[owner]]), np.full(2, owner))[
        0
    ]
    if is_aliased(fitted, quantity):
        return side * np.inf, point
    move, unit = outermost(fitted, quantity, owner, side)
    if depth < 1e-6 or not unit > 0 or not np.isfinite(centre):
        return centre, point
    ran_to_edge = (fitted.curvature.pinned & fitted.curvature.at_edge)[owner, quantity.reads].all()
    at_limit = ran_to_edge or fitted.curvature.at_limit[owner].any()
    # Back from a limit the profile stays level for as long as the search ran toward it.
    level_until = max(0.0, side * (start - centre)) if at_limit else 0.0
    if ran_to_edge and not level_until:
        return centre, point
    trend, step, growth = move / unit, depth * unit, 3.0
    if level_until:  # out there, neither the estimate nor its unit has digits to spare for the way back
        centre, unit = start, min(unit, _unit_at_start(fitted, quantity, owner))
    cornered = (
        solution.status[owner] == Status.CORNER or fitted.curvature.at_edge[owner, quantity.reads].any()
    )
    tolerance = 1e-10 * unit + 4e-16 * abs(centre)
    inner, inner_root, inner_miss, levels, above = -level_until, 0.0, -depth, 0, 0
    outer, outer_miss, last_inside, doubts = np.inf, np.inf, True, 2
    for _ in range(_MOST_FITS):
        if inner < 0:
            step = min(step, unit - inner)
        if inner < -_FAR * (near := max(unit, -outer)) and outer < np.inf:
            step = -inner - np.sqrt(-inner * near)
        elif outer < np.inf:
            share = inner_miss / (inner_miss - outer_miss) if outer_miss < depth + 2 else 0.5
            step = min(step, share * (outer - inner))
        root, reached = yield (
            centre + side * (inner + step),
            [point + step * trend, point, solution.starts[owner]],
        )
        if root < 0 and step > unit and fitted.is_highest:  # it may have leapt a valley, to a spike's slope
            step, growth = max(step / 6, unit), 1.0
            continue
        above = above + 1 if root < 0 and fitted.is_highest else 0
        if above == _STEPS_UP_A_SPIKE:
            return side * np.inf, point
        root = max(root, 0.0)
        if np.isnan(root):
            if levels and inner > max(level_until, unit):
                break
            if step < tolerance:  # the edge of what the parameters allow
                return centre + side * inner, point
            step, growth = step / 6, 1.0
            continue
        if abs(root - depth) < 1e-9:
            return centre + side * (inner + step), reached
        # The Illinois rule: an end of the bracket that is kept twice counts half.
        if root < depth:
            is_level = abs(root**2 - inner_root**2) < _LEVEL and growth > 1 and outer == np.inf
            # In a corner the unit can be as small as rounding, so the first steps change nothing.
            levels = levels + 1 if is_level and not (cornered and root < 0.1) else 0
            trend, point, was_far = (reached - point) / step, reached, inner < -_FAR * unit
            inner, inner_root, inner_miss = inner + step, root, root - depth
            outer_miss /= 2 if last_inside else 1
            step = max(unit, -inner) if was_far and inner > -_FAR * unit else step * growth
            growth = min(3.0, growth + 1)
            too_far = quantity.domain != real and abs(centre + side * inner) > _FARTHEST_LOG
            if too_far or (levels >= 3 and inner > level_until):
                break
        else:
            outer, outer_miss = inner + step, root - depth
            inner_miss /= 1 if last_inside else 2
        last_inside = root < depth
        if outer - inner < tolerance + 1e-12 * abs(inner):
            if depth - inner_root < 1e-4 or not doubts:
                return centre + side * inner, point
            # A jump: the fit outside may have been a poor one, so try past it from close by.
            outer, inner_miss, step, doubts = np.inf, inner_root - depth, 0.01 * unit, doubts - 1
    return centre + side * outer, point


def _highest_given(fitted: Fitted, quantity: Quantity, targets: Floats, starts: Floats, owners: Ints) -> Held:
    """At a limit the highest start need not lead highest, and no slope leads back, so each is climbed."""

    def climbed(index: Ints | slice, among: slice) -> Held:
        problems = targets[index, None], starts[index, among], owners[index]
        return maximum_given(fitted.model, [quantity], *problems, fitted.lengths)

    held, at_limit = climbed(slice(None), slice(None)), fitted.curvature.at_limit[owners].any(axis=1)
    if len(far := np.flatnonzero(at_limit | (held.settled & ~held.regular))):
        for turn in range(1, starts.shape[1]):
            other = climbed(far, slice(turn, turn + 1))
            is_better = ~held.settled[far] | (other.values > held.values[far] + 1e-6)
            held.improve(far, other, other.settled & is_better)
    return held


def march(fitted: Fitted, quantity: Quantity, owners: Ints, offsets: Floats) -> Ends:
    """One quantity's ends. The searches advance in step, so that their fits make one batch."""
    ends = Ends(np.full(len(owners), np.nan), fitted.solution.points[owners], [])
    searches = [
        _search(fitted, quantity, *end) for end in zip(owners.tolist(), offsets.tolist(), strict=True)
    ]
    answers: dict[int, tuple[float, Floats] | None] = dict.fromkeys(range(len(owners)))
    while True:
        requests = {}
        for index, answer in answers.items():
            try:
                requests[index] = searches[index].send(answer) if answer else next(searches[index])
            except StopIteration as stop:
                ends.values[index], ends.points[index] = stop.value
        if not requests:
            return ends
        asking = list(requests)
        targets, starts = (np.array(part) for part in zip(*requests.values(), strict=True))
        held = _highest_given(fitted, quantity, targets, starts, owners[asking])
        falls = fitted.solution.values[owners[asking]] - held.values
        ends.higher.extend(held.points[falls < -1e-6])
        roots = np.where(falls < -1e-3, -1, np.sqrt(2 * np.maximum(falls, 0)))
        # Any point above the level shows that a value is inside; only a maximum shows that it is outside.
        roots[~held.settled & ~(roots < abs(offsets[asking]))] = np.nan
        answers = dict(zip(asking, zip(roots.tolist(), held.points, strict=True), strict=True))


def profile_at(fitted: Fitted, quantities: Sequence[Quantity], targets: Floats) -> Held:
    """The first problem's maximum at each row of targets, approached in stages where need be."""
    model, count = fitted.model, len(targets)
    owners = np.zeros(count, np.int64)
    jets = [quantity.jets(model, fitted.point[None], owners[:1]) for quantity in quantities]
    centre, slopes = np.array([jet[0][0] for jet in jets]), np.array([jet[1][0] for jet in jets])
    along = np.nan_to_num(fitted.curvature.working_cov[0] @ slopes.T, posinf=0, neginf=0)
    trends = (targets - centre) @ np.linalg.pinv(np.nan_to_num(slopes @ along), rcond=0) @ along.T
    nudges = np.zeros_like(trends)
    if len(quantities) == 1 and quantities[0].row is None:  # off a point where the quantity is flat
        sides = np.array([outermost(fitted, quantities[0], 0, side)[0] for side in (-1, 1)])
        nudges = sides[(targets[:, 0] > centre).astype(int)]
    points = np.tile(fitted.point, (count, 1))
    result = Held.not_found(points)
    done, stride, pending = np.zeros(count), np.ones(count), np.arange(count)
    for _ in range(40):
        goal = np.minimum(done + stride, 1)[pending]
        gap, here = (goal - done[pending])[:, None], points[pending]
        starts = np.stack([here + nudges[pending], here + gap * trends[pending], here], axis=1)
        stage = targets[pending] - (1 - goal[:, None]) * (targets[pending] - centre)
        held = maximum_given(model, quantities, stage, starts, owners[pending], fitted.lengths)
        result.improve(pending, held, goal == 1)
        moved = pending[held.settled]
        trends[moved] = ((held.points - here) / gap)[held.settled]
        points[moved], done[moved] = held.points[held.settled], goal[held.settled]
        stride[pending] *= np.where(held.settled, 1.5, 0.25)
        if not len(pending := pending[(done[pending] < 1) & (stride[pending] > 1e-3)]):
            break
    return result
