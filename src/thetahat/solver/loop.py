"""The one Newton loop. A fit is a batch of one."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from thetahat.arrays import Flags, Floats, Ints
from thetahat.solver import step
from thetahat.solver.status import Status
from thetahat.solver.stepper import Stepper

# (points, owners) -> for each point a jet: the value, the gradient, and the Hessian row by row.
# A point's owner is the index of the problem that it is a point of.
Jets: TypeAlias = Callable[[Floats, Ints], Floats]
# The same for the value alone.
Values: TypeAlias = Callable[[Floats, Ints], Floats]

MAX_EVALUATIONS = 500
_MAX_TRACED_BATCH = 32
_stepper = Stepper(step, arity=11, seconds_per_problem=4e-4)


@dataclass
class Solution:
    """Where each problem ended. Every array has a leading batch axis."""

    starts: Floats
    points: Floats
    jets: Floats
    inverse: Floats  # of minus the Hessian; it has meaning where the status is CONVERGED or CORNER
    status: Ints
    steps: Ints
    decrement: Floats
    paths: Floats  # for small batches, each accepted point with its value and decrement
    cornered: Flags | None = None  # the coordinates that sit on a kink or an edge
    highest: Floats | None = None  # the highest value that any start reached, maximum or not
    contested: Flags | None = None  # whether another start ended elsewhere, and not far below

    @property
    def values(self) -> Floats:
        return self.jets[:, 0]

    @property
    def hessian(self) -> Floats:
        count, size = self.points.shape
        return self.jets[:, 1 + size :].reshape(count, size, size)

    @property
    def settled(self) -> Flags:
        """Whether nothing more is to be gained nearby."""
        return self.status <= Status.FLAT

    @property
    def worst(self) -> int:
        """The worst status of all. For a single fit this is far quicker than NumPy's max."""
        return int(self.status[0] if len(self.status) == 1 else self.status.max(initial=Status.CONVERGED))

    def take(self, index: Ints) -> "Solution":
        paths = self.paths[index] if len(self.paths) else self.paths
        cornered = None if self.cornered is None else self.cornered[index]
        arrays = (self.starts, self.points, self.jets, self.inverse, self.status, self.steps, self.decrement)
        parts: list[Any] = [*[array[index] for array in arrays], paths, cornered]
        return Solution(*parts)

    def put(self, index: Ints, other: "Solution") -> None:
        for name in ("starts", "points", "jets", "inverse", "status", "steps", "decrement"):
            getattr(self, name)[index] = getattr(other, name)
        if len(self.paths):
            self.paths[index] = other.paths if len(other.paths) else np.nan
        if other.cornered is not None and self.cornered is None:
            self.cornered = np.zeros(self.points.shape, bool)
        if self.cornered is not None:
            self.cornered[index] = False if other.cornered is None else other.cornered


def newton(
    jets: Jets, starts: Floats, owners: Ints, reach: Floats, evaluations: int = MAX_EVALUATIONS
) -> Solution:
    """Climb from each start to a local maximum.

    `reach` (1 or batch, p) is the longest step allowed in each coordinate; 0 holds it where it is.
    """
    count, size = starts.shape
    trials = np.array(starts, dtype=np.float64, order="C")
    table = np.zeros((4, count), np.int64)
    table[step.ACTIVE], table[step.OWNER] = np.arange(count), owners
    best, inverses = np.empty((count, 1 + size + size * size)), np.empty((count, size, size))
    states, memos = np.zeros((count, 3, size)), np.zeros((count, step.NUMBERS))
    paths = np.empty((count if count <= _MAX_TRACED_BATCH else 0, MAX_EVALUATIONS, size + 2))
    work = np.empty((step.SCRATCH_MATRICES, size, size)), np.empty((step.SCRATCH_VECTORS, size))
    arrays = (trials, table, np.ascontiguousarray(reach), best, states, inverses, memos, *work, paths)
    running, running_owners = count, table[step.OWNER]
    advance = _stepper.for_batch(count, size)
    for _ in range(evaluations):
        if not running:
            break
        running = advance(np.ascontiguousarray(jets(trials[:running], running_owners[:running])), *arrays)
    status = table[step.STATUS]
    if running:
        status[status == Status.RUNNING] = Status.STEP_LIMIT
    return Solution(
        np.array(starts),
        states[:, step.POINT],
        best,
        inverses,
        status,
        table[step.STEPS],
        memos[:, step.DECREMENT],
        paths,
    )
