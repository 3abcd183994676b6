"""What the data say of their distribution, with no model: Kaplan and Meier's estimate, and Turnbull's."""

from dataclasses import dataclass

import numpy as np

from thetahat.arrays import Flags, Floats, Ints

_MOST_CELLS, _MOST_STEPS, _SETTLED = 500, 2000, 1e-8


@dataclass(frozen=True)
class Empirical:
    """Masses in order, each somewhere in (low, high], or at that point if the two are equal."""

    name: str
    low: Floats
    high: Floats
    masses: Floats

    @property
    def middles(self) -> Floats:
        """Plotting positions: the cdf half way through each mass."""
        return self.masses.cumsum() - self.masses / 2  # type: ignore[no-any-return]

    def cdf(self, x: Floats) -> Floats:
        """With each mass spread evenly over its interval."""
        passed = np.searchsorted(self.high, x, side="right")
        current = np.minimum(passed, len(self.masses) - 1)
        low, high = self.low[current], self.high[current]
        within = (passed == current) & (x > low) & np.isfinite(high - low)
        share = np.divide(x - low, high - low, out=np.zeros(len(x)), where=within)
        return np.append(0, self.masses.cumsum())[passed] + share * self.masses[current]  # type: ignore[no-any-return]


def product_limit(
    times: Floats, observed: Flags, weights: Floats, entries: Floats | None = None
) -> tuple[Ints, Floats]:
    """The observed rows in order, and each one's mass. A row is at risk from its entry on."""
    order = np.argsort(times) if observed.all() else np.lexsort((~observed, times))
    at_risk = weights[order][::-1].cumsum()[::-1]
    if entries is not None:
        by_entry = np.argsort(entries)
        waiting = np.append(weights[by_entry][::-1].cumsum()[::-1], 0)
        at_risk = at_risk - waiting[np.searchsorted(entries[by_entry], times[order])]
    events = order[observed[order]]
    hazards = np.minimum(weights[events] / at_risk[observed[order]], 1)
    return events, hazards * np.append(1, np.cumprod(1 - hazards))[:-1]


def kaplan_meier(times: Floats, observed: Flags, weights: Floats, entries: Floats | None = None) -> Empirical:
    events, masses = product_limit(times, observed, weights, entries)
    low, high = times[events], times[events]
    if observed.all() and entries is None:
        return Empirical("data", low, high, masses)
    if not observed.all() and (rest := 1 - masses.sum()) > 1e-12:
        low, high, masses = np.append(low, times.max()), np.append(high, np.inf), np.append(masses, rest)
    return Empirical("Kaplan-Meier", low, high, masses)


def turnbull(low: Floats, high: Floats, weights: Floats) -> Empirical:
    """The self-consistent estimate for rows in (low, high]. Very many distinct ends are rounded outwards."""
    ends = np.unique(np.concatenate([low, high]))
    if len(ends) > _MOST_CELLS:
        ends = ends[np.linspace(0, len(ends) - 1, _MOST_CELLS).round().astype(int)]
    below, above = np.searchsorted(ends, low, side="right") - 1, np.searchsorted(ends, high)
    # Cell 2i is the point ends[i], and cell 2i + 1 the gap after it.
    spans = (2 * below + (below < above)) * (2 * len(ends)) + 2 * above
    spans, alike = np.unique(spans, return_inverse=True)
    (first, last), shares = np.divmod(spans, 2 * len(ends)), np.bincount(alike, weights) / weights.sum()
    # Mass lies only where a row's start is followed by a row's end with no other start between.
    stops, starts = np.unique(last), np.unique(first)
    starts, kept = np.unique(starts[np.searchsorted(starts, stops, side="right") - 1], return_index=True)
    stops, count = stops[kept], len(kept)
    first, past = np.searchsorted(starts, first), np.searchsorted(stops, last, side="right")
    masses = np.full(count, 1 / count)
    for _ in range(_MOST_STEPS):
        totals = np.append(0, masses.cumsum())
        pulls = shares / (totals[past] - totals[first])
        factors = (np.bincount(first, pulls, count + 1) - np.bincount(past, pulls, count + 1)).cumsum()[:-1]
        masses, before = masses * factors, masses
        if abs(masses - before).max() < _SETTLED:
            break
    return Empirical("Turnbull", ends[starts // 2], ends[stops // 2], masses)
