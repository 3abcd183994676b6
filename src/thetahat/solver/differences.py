"""Jets from values alone, for objectives that have no derivative rules."""

from functools import lru_cache

import numpy as np

from thetahat.arrays import Floats, Ints
from thetahat.solver.loop import Values

# Each coordinate's step lowers the objective by about this much: a thirtieth of a standard error.
_DROP = 1e-3
_MAX_POINTS = 200_000


@lru_cache(maxsize=16)
def _stencil(size: int) -> tuple[Ints, Ints, Floats]:
    """Each pair of coordinates; and a step along each pair, then half a step along each axis and pair."""
    (j, k), eye = np.triu_indices(size, 1), np.eye(size)
    return j, k, np.vstack([eye[j] + eye[k], eye / 2, (eye[j] + eye[k]) / 2])


class NumericalJets:
    """Fourth-order central differences, with each problem's steps set by its own curvature."""

    def __init__(self, values: Values, problems: int, reach: Floats) -> None:
        self._values = values
        self._longest = np.where(np.isfinite(reach[0]), 0.05, np.inf)
        self._steps = np.full((problems, reach.shape[1]), np.nan)
        # For each problem, whether its last two step lengths disagreed on the curvature, as at a kink.
        self.jagged = np.zeros(problems, bool)

    def _around(self, points: Floats, owners: Ints, offsets: Floats) -> Floats:
        """Values at points + offsets and at points - offsets, as (2, points, offsets)."""
        shifted = points[:, None] + np.array([offsets, -offsets])
        repeated = np.concatenate([owners, owners]).repeat(offsets.shape[1])
        return self._values(shifted.reshape(len(repeated), -1), repeated).reshape(shifted.shape[:3])

    def _tune(self, points: Floats, owners: Ints, centre: Floats) -> tuple[Floats, Floats]:
        """Steps of the right length, and the values a step away along each axis."""
        steps = self._steps[owners]
        steps = np.where(
            np.isnan(steps), np.minimum(np.where(points, 1e-3 * abs(points), 1e-3), self._longest), steps
        )
        shortest, longest = 1e-11 * abs(points) + 1e-290, self._longest + 0 * steps
        axial = np.empty((2, *steps.shape))
        pending = np.arange(len(points))
        for attempt in range(30):
            offsets = steps[pending, :, None] * np.eye(points.shape[1])
            axial[:, pending] = self._around(points[pending], owners[pending], offsets)
            drop = abs(2 * centre[:, None] - axial.sum(axis=0))
            slope = abs(axial[0] - axial[1])
            # Far from the top the objective changes fast, and a step must outgrow its rounding error.
            target = _DROP + 1e-9 * abs(centre[:, None])
            factor = np.clip(np.sqrt(target / np.maximum(drop, 1e-6 * slope)), 1e-3, 100)
            longest = np.where(np.isfinite(drop), longest, steps / 16)
            wanted = np.clip(
                np.where(np.isfinite(drop), steps * factor, longest), shortest, np.maximum(longest, shortest)
            )
            pending = np.flatnonzero((abs(np.log(wanted / steps)) > 1).any(axis=1))
            if not len(pending) or attempt == 29:
                break
            steps[pending] = wanted[pending]
        self._steps[owners] = np.where(np.isfinite(drop) & (drop > 0), wanted, np.nan)
        return steps, axial

    def __call__(self, points: Floats, owners: Ints) -> Floats:
        count, size = points.shape
        jets = np.full((count, 1 + size + size * size), np.nan)
        jets[:, 0] = self._values(points, owners)
        finite = np.flatnonzero(np.isfinite(jets[:, 0]))
        for start in range(0, len(finite) if size else 0, max(1, _MAX_POINTS // (size * size + 1))):
            rows = finite[start : start + max(1, _MAX_POINTS // (size * size + 1))]
            jets[rows, 1:] = self._derivatives(points[rows], owners[rows], jets[rows, 0])
        return jets

    def _derivatives(self, points: Floats, owners: Ints, centre: Floats) -> Floats:
        count, size = points.shape
        steps, axial = self._tune(points, owners, centre)
        j, k, stencil = _stencil(size)
        others = self._around(points, owners, steps[:, None] * stencil)
        near = others[:, :, len(j) :] - centre[:, None]
        far = np.concatenate([axial, others[:, :, : len(j)]], axis=2) - centre[:, None]
        gradient = (8 * (near[0] - near[1]) - (far[0] - far[1]))[:, :size] / (6 * steps)
        bend = (16 * near.sum(axis=0) - far.sum(axis=0)) / 3
        self.jagged[owners] = ~(abs(bend - far.sum(axis=0)) <= 0.1 * abs(bend))[:, :size].all(axis=1)
        hessian = np.empty((count, size, size))
        hessian[:, range(size), range(size)] = bend[:, :size]
        hessian[:, j, k] = hessian[:, k, j] = (bend[:, size:] - bend[:, j] - bend[:, k]) / 2
        hessian /= steps[:, :, None] * steps[:, None]
        return np.hstack([gradient, hessian.reshape(count, -1)])
