"""Where the mass of many integrands lies."""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np

from thetahat.arrays import Floats, Ints

# (which integrals (m,), points (m, k)) -> log-integrand (m, k), -inf where it is undefined
Height: TypeAlias = Callable[[Ints, Floats], Floats]

NEGLIGIBLE = 50.0  # this far below the top, in logs, an integrand adds nothing
_MAX_OTHERS = 9
_SCAN = np.sinh(np.linspace(-16, 16, 161))


class Peaks(NamedTuple):
    place: Floats
    width: Floats  # the integrand changes little over this distance from the place
    others: Floats  # (integrals, k): further peaks; spare entries repeat the place

    def take(self, index: Ints | slice) -> "Peaks":
        return Peaks(self.place[index], self.width[index], self.others[index])


def zoom(height: Height, owner: Ints, guesses: Floats, whole: bool) -> tuple[Floats, Floats]:
    """The peak near each integrand's best guess, and its width."""
    grid = np.sort(guesses, axis=1)
    peak, width = np.empty(len(grid)), np.empty(len(grid))
    pending = np.arange(len(grid))
    for _ in range(60):
        heights = height(owner[pending], grid)
        rows = np.arange(len(grid))
        top = grid[rows, heights.argmax(axis=1)]
        before = np.maximum((grid < top[:, None]).sum(axis=1) - 1, 0)
        after = np.minimum((grid <= top[:, None]).sum(axis=1), grid.shape[1] - 1)
        left, right = grid[rows, before], grid[rows, after]
        peak[pending], width[pending] = top, np.maximum(np.maximum(right - top, top - left), 1e-300)
        drops = heights.max(axis=1) - np.stack([heights[rows, before], heights[rows, after]])
        # A side where the support ends says nothing about the width.
        resolved = (np.where(np.isinf(drops), drops.min(axis=0), drops) < 2).all(axis=0)
        going = ~resolved & np.isfinite(heights.max(axis=1))
        going &= right - left > (2 if whole else 1e-15 * abs(top))
        if not going.any():
            break
        pending, top, left, right = pending[going], top[going, None], left[going, None], right[going, None]
        fractions = np.array([1, 0.5, 0.25, 0.1, 0.01])
        grid = np.hstack([top + (left - top) * fractions, top, top + (right - top) * fractions[::-1]])
        grid = np.round(grid) if whole else grid
    return peak, width


def other_peaks(
    height: Height, guesses: Floats, place: Floats, width: Floats, limits: tuple[float, float], whole: bool
) -> Floats:
    """Further local maxima. In logs, even a narrow and distant one shows on a coarse scan."""
    everyone = np.arange(len(place))
    grid = np.clip(np.hstack([guesses, place[:, None] + width[:, None] * _SCAN]), *limits)
    grid = np.sort(np.round(grid) if whole else grid, axis=1)
    heights = height(everyone, grid)
    # Repeated points move to the end, so that neighbours differ.
    order = np.argsort(np.diff(grid, axis=1, prepend=-np.inf) == 0, axis=1, kind="stable")
    grid, heights = np.take_along_axis(grid, order, 1), np.take_along_axis(heights, order, 1)
    padded = np.pad(heights, ((0, 0), (1, 1)), constant_values=-np.inf)
    is_new = grid > np.maximum.accumulate(np.pad(grid, ((0, 0), (1, 0)), constant_values=-np.inf), 1)[:, :-1]
    padded[:, 1:-1][~is_new] = -np.inf
    summit = is_new & (heights > padded[:, :-2]) & (heights >= padded[:, 2:]) & (grid != place[:, None])
    rank = np.argsort(np.argsort(np.where(summit, -heights, np.inf), axis=1), axis=1)
    owner, column = np.nonzero(summit & (rank < _MAX_OTHERS))
    others = np.repeat(place[:, None], rank[owner, column].max(initial=-1) + 1, axis=1)
    if len(owner):
        last = is_new.sum(axis=1)[owner, None] - 1
        around = grid[owner[:, None], np.clip(column[:, None] + [-1, 0, 1], 0, last)]
        found = zoom(height, owner, around, whole)[0]
        top = height(everyone, place[:, None])[owner, 0]
        matters = height(owner, found[:, None])[:, 0] > top - NEGLIGIBLE
        others[owner, rank[owner, column]] = np.where(matters, found, place[owner])
    return others
