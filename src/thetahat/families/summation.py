"""Sums of many densities over the whole numbers at once, in logs."""

from functools import cache
from typing import NamedTuple

import numpy as np

from thetahat.arrays import Floats, Ints
from thetahat.families.peaks import NEGLIGIBLE, Height, Peaks

# Past this, a tail that is a straight line in log(x) is continued as one: differences of log-gamma
# functions, the usual source of such tails, lose all their digits further out.
_POWER_LAW_FROM = 1e7


class Cells(NamedTuple):
    """Runs of whole numbers: the sum that each belongs to, its middle, its length and its log-mass."""

    owner: Ints
    middle: Floats
    size: Floats
    log_mass: Floats

    def in_order(self) -> "Cells":
        order = np.lexsort((self.middle, self.owner))
        return Cells(self.owner[order], self.middle[order], self.size[order], self.log_mass[order])


@cache
def _edges() -> Floats:
    """Offsets from a peak: every whole number at first, then ever wider odd-sized cells."""
    edges = list(range(4096))
    while edges[-1] < 2**52:
        edges.append(edges[-1] + edges[-1] // 2000 * 2 + 1)
    return np.array(edges, float)


def _power_tail(owner: Ints, start: Floats, stop: Floats, log_density: Floats, decay: Floats) -> Cells:
    """Cells from start to stop for density (x / start)^-(1 + decay), whose sum is vast if it diverges."""
    depth = np.concatenate([np.linspace(0, 1, 400) ** 2 * 40, [np.inf]])
    rate = np.where(decay > 1e-4, decay, 1e-30)[:, None]
    depth = np.minimum(depth, rate * np.log(stop / start)[:, None])
    low, high = depth[:, :-1], depth[:, 1:]
    share = -np.exp(-low) * np.expm1(low - high)
    centre = low + np.where(high < np.inf, 1 - (high - low) / np.expm1(high - low), 1)
    middle = np.round(np.exp(np.minimum(np.log(start)[:, None] + centre / rate, 690)))
    log_mass = (log_density + np.log(start))[:, None] + np.log(share / rate)
    row, column = np.nonzero(share > 0)
    size = np.minimum(middle * (high - low) / rate, middle)
    return Cells(owner[row], middle[row, column], np.maximum(size[row, column], 1), log_mass[row, column])


def cells(height: Height, low: Floats, high: Floats, peaks: Peaks) -> Cells:
    """Cells for the whole numbers from low to high, outward from the peak until they stop mattering."""
    edges, anchor = _edges(), np.clip(peaks.place, low, high)
    top = height(np.arange(len(low)), anchor[:, None])[:, 0]
    found = [Cells(np.empty(0, np.int64), np.empty(0), np.empty(0), np.empty(0))]
    for side, origin, room in ((1, anchor, high - anchor + 1), (-1, anchor - 1, anchor - low)):
        last_peak = np.minimum((side * (peaks.others - origin[:, None])).max(axis=1, initial=0), room)
        owner, first, count = np.flatnonzero(room > 0), 0, 32
        while len(owner) and first < len(edges) - 1:
            bounds = np.minimum(edges[first : first + count + 1], room[owner, None])
            sizes = np.diff(bounds, axis=1)
            middles = origin[owner, None] + side * (bounds[:, :-1] + np.floor(np.maximum(sizes - 1, 0) / 2))
            heights = height(owner, middles)
            masses = np.where(sizes > 0, heights + np.log(sizes), -np.inf)
            row, column = np.nonzero(masses > -np.inf)
            found.append(Cells(owner[row], middles[row, column], sizes[row, column], masses[row, column]))
            top[owner] = np.maximum(top[owner], masses.max(axis=1))
            going = masses[:, masses.shape[1] // 2 :].max(axis=1) > top[owner] - NEGLIGIBLE
            going |= bounds[:, -1] < last_peak[owner]
            if side == 1 and edges[first] > _POWER_LAW_FROM:
                marks = [0, sizes.shape[1] // 2, -1]
                slopes = np.diff(heights[:, marks]) / np.diff(np.log(middles[:, marks]))
                straight = going & (abs(slopes[:, 0] - slopes[:, 1]) < 1e-4) & (slopes[:, 1] < -0.1)
                straight &= bounds[:, -1] < room[owner]
                start, slope = origin[owner] + bounds[:, -1] - 0.5, slopes[:, 1]
                at_start = heights[:, -1] + slope * np.log(start / middles[:, -1])
                tail = (owner, start, high[owner] + 0.5, at_start, -slope - 1)
                found.append(_power_tail(*[part[straight] for part in tail]))
                going &= ~straight
            owner, first, count = owner[going], first + count, min(2 * count, 1024)
    return Cells(*map(np.concatenate, zip(*found, strict=True)))
