"""Summaries of a batch of weighted samples, from which families take start values."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from thetahat.arrays import Floats, Value

_ENOUGH_ROWS = 4096


@dataclass
class Sample:
    """One sample in each row of `y`. Every summary has one value for each sample."""

    y: Floats
    weights: Floats | None = None
    trials: Floats | None = None

    @property  # cached, it would refer to itself and hold the data until the next garbage collection
    def thinned(self) -> "Sample":
        stride = self.y.shape[1] // _ENOUGH_ROWS
        if stride < 2 or self.weights is not None:
            return self
        return Sample(self.y[:, ::stride], None, None if self.trials is None else self.trials[:, ::stride])

    def average(self, values: Floats) -> Floats:
        if self.weights is None:
            return np.einsum("ij->i", values) / values.shape[1]  # type: ignore[no-any-return]
        return (self.weights * values).sum(axis=1) / self.weights.sum(axis=1)  # type: ignore[no-any-return]

    def mean(self, transform: Callable[[Value], Value] = lambda y: y) -> Floats:
        return self.thinned.average(transform(self.thinned.y))

    def mean_and_sd(self, transform: Callable[[Value], Value] = lambda y: y) -> tuple[Floats, Floats]:
        values = transform(self.thinned.y)
        mean = self.thinned.average(values)
        squares = values - mean[:, None]
        squares *= squares
        return mean, np.sqrt(self.thinned.average(squares))

    @cached_property
    def _present(self) -> Floats:
        return self.y if self.weights is None else np.where(self.weights > 0, self.y, np.nan)

    @cached_property
    def minimum(self) -> Floats:
        return np.fmin.reduce(self._present, axis=1)  # type: ignore[no-any-return]

    @cached_property
    def maximum(self) -> Floats:
        return np.fmax.reduce(self._present, axis=1)  # type: ignore[no-any-return]

    def quantiles(self, levels: Value) -> Floats:
        """(levels, samples): exact, and midway between two rows where the level falls between them."""
        levels = np.asarray(levels)
        if self.weights is None:
            count = self.y.shape[1]
            below, above = np.ceil(levels * count).astype(int) - 1, np.floor(levels * count).astype(int)
            ranked = np.sort(self.y, axis=1)
            return (ranked[:, np.maximum(below, 0)] / 2 + ranked[:, np.minimum(above, count - 1)] / 2).T
        y, weights = np.broadcast_arrays(self.y, self.weights)
        order = np.argsort(y, axis=1)
        ranked, below_or_at = (
            np.take_along_axis(y, order, 1),
            np.take_along_axis(weights, order, 1).cumsum(axis=1),
        )
        result = []
        for level in levels:
            target = level * below_or_at[:, -1:]
            ends = np.stack([(below_or_at < target).sum(axis=1), (below_or_at <= target).sum(axis=1)], axis=1)
            result.append(np.take_along_axis(ranked, np.minimum(ends, y.shape[1] - 1), 1).mean(axis=1))
        return np.array(result)

    def median_and_spread(self) -> tuple[Floats, Floats]:
        """The median, and half the interquartile range or, where ties make that 0, the sd."""
        low, median, high = self.thinned.quantiles([0.25, 0.5, 0.75])
        spread = (high - low) / 2
        return median, spread if spread.all() else np.where(spread > 0, spread, self.mean_and_sd()[1])

    def clusters(self, size: int, count: int) -> list[tuple[Floats, Floats]]:
        """The ends of the tightest run of `size` rows that begins in each of `count` stretches of ranks."""
        ranked = np.sort(np.broadcast_to(self.y, (len(self), self.y.shape[1])), axis=1)
        lows, highs = ranked[:, : ranked.shape[1] - size + 1], ranked[:, size - 1 :]
        widths, samples = np.where(highs > lows, highs - lows, np.inf), np.arange(len(ranked))
        stretches = np.array_split(np.arange(lows.shape[1]), min(count, lows.shape[1]))
        firsts = [stretch[widths[:, stretch].argmin(axis=1)] for stretch in stretches]
        return [(lows[samples, first], highs[samples, first]) for first in firsts]

    def reweighted(self, factor: Value) -> "Sample":
        return Sample(self.y, factor * (1.0 if self.weights is None else self.weights), self.trials)

    def take(self, index: Value) -> "Sample":
        def pick(array: Floats | None) -> Value:
            return array if array is None or len(array) == 1 else array[index]

        return Sample(pick(self.y), pick(self.weights), pick(self.trials))

    def __len__(self) -> int:
        return max(len(self.y), 0 if self.weights is None else len(self.weights))
