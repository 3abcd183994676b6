"""From maxima to the extremes of a target function on the level sets below them."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from thetahat.arrays import Floats, Ints
from thetahat.solver import level_step as step
from thetahat.solver.loop import Jets, Solution
from thetahat.solver.stepper import Stepper

# (points, owners, searches) -> the targets' values, their gradients, and their Hessians unless those are 0.
Targets: TypeAlias = Callable[[Floats, Ints, Ints | slice], tuple[Floats, Floats, Floats | None]]

_MOST_STEPS = 14
_stepper = Stepper(step, arity=8, seconds_per_problem=2e-4)


def level_extremes(
    jets: Jets, targets: Targets, tops: Solution, owners: Ints, offsets: Floats
) -> tuple[Floats, Floats, Floats]:
    """Search i leaves the regular maximum owners[i], falls by offsets[i]^2 / 2, and has that sign's aim.

    Returns the targets' values, NaN where none was found; the points; and any points above their top.
    """
    count, size = len(owners), tops.points.shape[1]
    trials, table = tops.points[owners], np.array([np.arange(count), owners])
    states, memos = np.empty((count, 3, size)), np.zeros((count, step.NUMBERS))
    states[:] = trials[:, None]
    memos[:, step.OFFSET] = offsets
    memos[:, step.TARGET], states[:, step.SLOPE], bends = targets(trials, owners, slice(None))
    work = np.empty((2, size, size)), np.ones((step.SCRATCH_VECTORS, size))
    arrays = (trials, table, states, memos, np.ascontiguousarray(tops.inverse), *work)
    advance = _stepper.for_batch(count, size)
    running = advance(tops.jets[owners], *arrays)
    for _ in range(_MOST_STEPS):
        if not running:
            break
        points, their_owners = trials[:running], table[step.OWNER, :running]
        arrived = np.ascontiguousarray(jets(points, their_owners))
        if bends is not None:
            active = table[step.ACTIVE, :running]
            memos[active, step.TARGET], states[active, step.SLOPE], bends = targets(
                points, their_owners, active
            )
            arrived[:, 1 + size :] += memos[active, step.PULL, None] * np.reshape(bends, (running, -1))  # type: ignore[arg-type]
        running = advance(arrived, *arrays)
    ends = states[:, step.END]
    return (
        np.where(memos[:, step.FOUND], memos[:, step.TARGET], np.nan),
        ends,
        ends[memos[:, step.OVERSHOT] > 0],
    )
