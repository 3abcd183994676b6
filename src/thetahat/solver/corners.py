"""Maxima where the objective is not smooth: on a kink, or on an edge past which it is not finite.

Newton's method cannot land on either. A coordinate that sits on one is found by values alone and
held, and Newton finishes the others. Where a corner cuts across coordinates, the objective is
smoothed, and the smoothing taken to zero.
"""

from collections.abc import Callable

import numpy as np

from thetahat.arrays import Flags, Floats, Ints
from thetahat.solver.loop import Jets, Solution, Values, newton
from thetahat.solver.status import Status

_GOLDEN = (3 - 5**0.5) / 2


def _along(values: Values, points: Floats, owners: Ints, j: int, positions: Floats) -> Floats:
    moved = points.copy()
    moved[:, j] = positions
    result = values(moved, owners)
    return np.where(np.isnan(result), -np.inf, result)


def _line_maximum(values: Values, points: Floats, owners: Ints, j: int, unit: Floats) -> Floats:
    """Coordinate j's best position with the others held, by bracketing and golden sections."""
    middle = points[:, j].copy()
    top = _along(values, points, owners, j, middle)
    ends = []
    for side in (-1, 1):
        width, end = 1e-3 * unit, middle.copy()
        open_ended = np.ones(len(points), bool)
        for _ in range(24):
            end = np.where(open_ended, middle + side * width, end)
            there = _along(values, points, owners, j, end)
            open_ended &= there > top
            if not open_ended.any():
                break
            middle, top = np.where(open_ended, end, middle), np.where(open_ended, there, top)
            width = width * 4
        ends.append(end)
    low, high = ends
    for _ in range(110):
        if not (high - low > 4e-16 * abs(middle) + 1e-18 * unit).any():
            break
        probe = middle + _GOLDEN * np.where(high - middle > middle - low, high - middle, low - middle)
        there = _along(values, points, owners, j, probe)
        better, right = there > top, probe > middle
        low = np.where(better & right, middle, np.where(~better & ~right, probe, low))
        high = np.where(better & ~right, middle, np.where(~better & right, probe, high))
        middle, top = np.where(better, probe, middle), np.where(better, there, top)
    return middle


def _on_corner(values: Values, points: Floats, owners: Ints, j: int, unit: Floats, straight: Flags) -> Flags:
    """Whether coordinate j is at a top that is not a parabola's: a kink, a level stretch or an edge."""
    here = points[:, j]
    distances = np.array([0, -1, 1, -1e2, 1e2, -1e4, 1e4, -1e8, 1e8, -1e10, 1e10])[:, None] * (
        1e-9 * unit + 1e-14 * abs(here)
    )
    count = len(distances)
    around = _along(
        values, np.tile(points, (count, 1)), np.tile(owners, count), j, (here + distances).ravel()
    )
    around = around.reshape(count, -1)
    drops, noise = around[0] - around[1:], 1e-14 * (abs(around[0]) + 10)
    is_top = np.isfinite(around[0]) & (drops[:6] >= -noise).all(axis=0)
    # At an edge where the objective is infinite, the drop inward hardly shrinks with the distance.
    bounded = drops[2:4].min(axis=0) <= 0.1 * drops[4:6].min(axis=0) + noise
    at_edge = np.isinf(drops[:2]).any(axis=0)
    # Over 100 times the distance a parabola drops 10,000 times as far, and a kink 100 times.
    near, far, distant = drops[2] + drops[3], drops[4] + drops[5], np.minimum(drops[6], drops[7])
    at_kink = (near > 4 * noise) & (near > 2e-3 * far)
    level = (far <= noise) & (1e-8 * distant > 10 * noise) & np.isfinite(distant)
    plateau = straight & (np.minimum(drops[8], drops[9]) > noise)
    found: Flags = is_top & bounded & (at_edge | at_kink | level | plateau)
    return found


def _corners(
    jets: Jets, values: Values, points: Floats, owners: Ints, units: Floats, movable: Flags
) -> Flags:
    size = points.shape[1]
    straight = jets(points, owners)[:, 1 + size :: size + 1] == 0
    found = np.zeros(points.shape, bool)
    for j in np.flatnonzero(movable.any(axis=0)).tolist():
        found[:, j] = _on_corner(values, points, owners, j, units[:, j], straight[:, j]) & movable[:, j]
    return found


def _stay_cornered(
    jets: Jets, values: Values, points: Floats, owners: Ints, units: Floats, held: Flags
) -> Flags:
    """Whether each held coordinate's corner stays put when any other coordinate moves a little.

    Only then does being best along every axis make a point a maximum.
    """
    aligned = (_corners(jets, values, points, owners, units, held) == held).all(axis=1)
    for k in range(points.shape[1]):
        others = held.copy()
        others[:, k] = False
        if others.any():
            nudge = 1e-6 * units[:, k] + 1e-11 * abs(points[:, k])
            feasible = np.isfinite(_along(values, points, owners, k, points[:, k] + nudge))
            moved = points.copy()
            moved[:, k] += np.where(feasible, nudge, -nudge)
            aligned &= (_corners(jets, values, moved, owners, units, others) == others).all(axis=1)
    return aligned  # type: ignore[no-any-return]


def hold_corners(
    jets: Jets, values: Values, points: Floats, owners: Ints, reach: Floats, units: Floats, rounds: int
) -> Solution:
    """Maximise with the coordinates that sit on corners held. The status is CORNER where that succeeds.

    With `rounds` = 0 the corners must be at `points` already; otherwise they are searched for.
    `units` (batch, p) is a length over which each coordinate matters.
    """
    reach = np.broadcast_to(reach, points.shape)
    pending = np.arange(len(points))
    result: Solution | None = None
    for _ in range(max(rounds, 1)):
        here, who, unit, movable = points[pending], owners[pending], units[pending], reach[pending] > 0
        for j in np.flatnonzero(movable.any(axis=0)).tolist() if rounds else ():
            here[:, j] = np.where(movable[:, j], _line_maximum(values, here, who, j, unit[:, j]), here[:, j])
        held = _corners(jets, values, here, who, unit, movable)
        climbed = newton(jets, here, who, np.where(held, 0, reach[pending]), evaluations=40)
        found = climbed.settled & held.any(axis=1)
        if found.any():
            found &= _stay_cornered(jets, values, climbed.points, who, unit, held)
        smooth = (climbed.status == Status.CONVERGED) & ~held.any(axis=1)
        climbed.status[~found & ~smooth] = Status.STALLED
        climbed.status[found & (climbed.status == Status.CONVERGED)] = Status.CORNER
        climbed.cornered = held & found[:, None]
        if result is None:
            result = climbed
        else:
            result.put(pending, climbed)
        points, pending = result.points.copy(), pending[~climbed.settled]
        if not len(pending):
            break
    assert result is not None
    return result


def follow_smoothing(
    smoothed: Callable[[float], Jets], points: Floats, owners: Ints, reach: Floats
) -> Solution:
    """Maximise smoothed(width) as the width goes to 0, starting each from the last answer.

    Returns the last solution that converged; the status is CORNER if its width was negligible.
    """
    reach = np.broadcast_to(reach, points.shape)
    result = newton(smoothed(0.5), points, owners, reach, evaluations=300)
    if len(slow := np.flatnonzero(result.status == Status.STEP_LIMIT)):
        # Steps are short beside a weak barrier. A stronger one lets them cross the middle.
        inner = newton(smoothed(4.0), points[slow], owners[slow], reach[slow], 300)
        again = newton(smoothed(0.5), inner.points, owners[slow], reach[slow], 300)
        result.put(slow[again.settled], again.take(np.flatnonzero(again.settled)))
    alive = np.flatnonzero(result.settled)
    # What is level even when well rounded is a ridge or a limit, whatever corners it has besides.
    ending = np.where(result.status == Status.FLAT, Status.FLAT, Status.CORNER)
    result.status[:] = Status.STALLED
    drift = np.zeros(points.shape)
    for exponent in range(1, 14):
        if not len(alive):
            break
        jets, last = smoothed(0.5 * 10.0**-exponent), result.points[alive]
        # Near a corner the maximum moves in proportion to the width.
        ahead = last + drift[alive] / 10
        rises = jets(ahead, owners[alive])[:, 0] > jets(last, owners[alive])[:, 0]
        climbed = newton(jets, np.where(rises[:, None], ahead, last), owners[alive], reach[alive], 150)
        drift[alive] = climbed.points - last
        going = np.flatnonzero(climbed.settled)
        climbed.status[:] = ending[alive] if exponent >= 7 else Status.STALLED
        alive = alive[going]
        result.put(alive, climbed.take(going))
    return result
