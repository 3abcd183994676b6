"""The distribution that a fit gives each row, and where the row's value falls in it."""

from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
from scipy.special import ndtri, ndtri_exp

from thetahat.arrays import Flags, Floats, Ints, Value
from thetahat.families import Family
from thetahat.model.likelihood import SEEN_ABOVE, SEEN_UP_TO, UPPER
from thetahat.model.rows import FamilyModel

_FARTHEST_SCORE = 38.0  # where a normal tail underflows


def _log_less(larger: Floats, smaller: Floats) -> Floats:
    """log(exp(larger) - exp(smaller))"""
    return np.where(larger > smaller, larger + np.log(-np.expm1(smaller - larger)), -np.inf)


def _log_between(low: Floats, high: Floats) -> Floats:
    """The log of the mass between two points, from whichever of their log tails are smaller."""
    return np.where(high[0] < low[1], _log_less(high[0], low[0]), _log_less(low[1], high[1]))


@dataclass(frozen=True)
class Laws:
    """Distributions truncated to (low, high]. The arrays broadcast, with rows on the last axis."""

    family: Family
    arguments: list[Floats]
    low: Value = -np.inf
    high: Value = np.inf

    @classmethod
    def of(cls, model: FamilyModel, points: Floats) -> "Laws":
        """Arguments are (problems, rows or 1)."""
        known = {**model.constants, **model.columns}
        ends = [np.ravel(known.get(SEEN_ABOVE.data, -np.inf)), np.ravel(known.get(SEEN_UP_TO.data, np.inf))]
        arguments = list(model.arguments(points, np.arange(len(points))).swapaxes(0, 1))
        return cls(model.family, [*map(_shared, arguments)], *map(_shared, ends))

    @cached_property
    def are_alike(self) -> bool:
        return all(np.shape(array)[-1:] in ((), (1,)) for array in (*self.arguments, self.low, self.high))

    @cached_property
    def is_truncated(self) -> bool:
        return bool(np.isfinite(self.low).any() or np.isfinite(self.high).any())

    @property
    def is_continuous(self) -> bool:
        return not (self.family.support.discrete or self.family.has_atom)

    def take(self, rows: Ints) -> "Laws":
        def pick(array: Value) -> Value:
            return array[..., rows] if np.shape(array)[-1:] > (1,) else array

        return Laws(self.family, [*map(pick, self.arguments)], pick(self.low), pick(self.high))

    def untruncated(self) -> "Laws":
        return replace(self, low=-np.inf, high=np.inf)

    def _whole_tails(self, x: Value) -> Floats:
        family = self.family
        return np.array(
            [family.compute(partial(family.log_tail, side), x, self.arguments) for side in ("below", "above")]
        )

    @cached_property
    def _ends(self) -> tuple[Floats, Floats, Floats]:
        """The log tails at each limit, and the log of the mass between them."""
        low, high = self._whole_tails(self.low), self._whole_tails(self.high)
        return low, high, _log_between(low, high)

    def log_tails(self, x: Value) -> Floats:
        """log P(Y <= x) and log P(Y > x), stacked."""
        if not self.is_truncated:
            return self._whole_tails(x)
        (low, high, seen), here = self._ends, self._whole_tails(np.clip(x, self.low, self.high))
        return np.array([_log_between(low, here) - seen, _log_between(here, high) - seen])

    def cdf(self, x: Value) -> Floats:
        return np.exp(self.log_tails(x)[0])  # type: ignore[no-any-return]

    def density(self, x: Value) -> Floats:
        logs = self.family.compute(self.family.log_density, x, self.arguments)
        if self.is_truncated:
            logs = np.where((x > self.low) & (x <= self.high), logs - self._ends[2], -np.inf)
        return np.exp(logs)

    def quantile(self, levels: Value) -> Floats:
        if self.is_truncated:
            levels = np.minimum(np.exp(self._ends[0][0]) + levels * np.exp(self._ends[2]), 1)
        return self.family.quantiles(levels, self.arguments)

    def centre(self) -> tuple[str, Floats]:
        """The mean if it is at hand and finite, or else the median."""
        family = self.family
        if family.mean and not self.is_truncated:
            means = family.compute(lambda x, *args: family.mean_graph(*args), 0, self.arguments)
            if np.isfinite(means).all():
                return "mean", means
        return "median", self.quantile(0.5)


def _shared(array: Floats) -> Floats:
    return array[..., :1] if (array == array[..., :1]).all() else array


def upper_ends(model: FamilyModel) -> Floats:
    return model.columns.get(UPPER.data, model.y)


def exact_rows(model: FamilyModel) -> Flags:
    return model.y == upper_ends(model)  # type: ignore[no-any-return]


def quantile_residuals(
    model: FamilyModel, laws: Laws, generator: np.random.Generator, censored_at_limit: bool = False
) -> Floats:
    """(problems, rows) of normal scores, which are standard normal if the model is right.

    A row that stands for a range of chances, such as a count or a censored time, is put at random within
    it (Dunn and Smyth, 1996); or a censored one at its lower limit, if that is asked for.
    """
    low, high = model.y, upper_ends(model)
    if model.family.support.discrete:
        low = low - (low == high)
    elif model.family.has_atom:
        low = np.where((low == 0) & (high == 0), -np.finfo(float).tiny, low)
    tails = laws.log_tails(low)
    if not censored_at_limit and (low < high).any():
        share = generator.random(tails.shape[1:])
        tails = np.logaddexp(np.log1p(-share) + tails, np.log(share) + laws.log_tails(high))
    scores = ndtri_exp(np.minimum(*tails)) * np.where(tails[0] < tails[1], 1, -1)
    if model.objective.has_edges:  # an estimate that is a row's own value gives that row a tail of 0
        scores = np.where(np.isinf(scores), -np.sign(scores) * ndtri(0.5 / max(model.rows, 2)), scores)
    return np.clip(scores, -_FARTHEST_SCORE, _FARTHEST_SCORE)  # type: ignore[no-any-return]
