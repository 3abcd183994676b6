"""A fit's rows beside their fitted distributions: what every plot of the data starts from."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from thetahat._api.plots.empirical import Empirical, kaplan_meier, turnbull
from thetahat._api.plots.laws import Laws, exact_rows, upper_ends
from thetahat.arrays import Floats, Ints
from thetahat.errors import ModelError
from thetahat.model.description import covariates
from thetahat.model.penalised import unpenalised
from thetahat.model.rows import FamilyModel
from thetahat.present.panels import Axis, Scale

if TYPE_CHECKING:
    from thetahat._api.result import Fit

_PLOTTING = 97  # the purpose of the plots' random streams
_ROWS_AVERAGED = 200


def spread(total: int, count: int) -> Ints:
    """All of `total` positions, or a random `count` of them that is always the same, in order."""
    return np.sort(np.random.default_rng(0).choice(total, min(count, total), replace=False))


def tail_ranks(middles: Floats, count: int = 400) -> Ints:
    """About `count` of some ordered points, with all of those far out in the tails."""
    if len(middles) <= count:
        return np.arange(len(middles))
    logits = np.log(middles) - np.log1p(-middles)
    wanted = np.linspace(logits[0], logits[-1], count)
    return np.unique(np.searchsorted(logits, wanted).clip(0, len(middles) - 1))


def has_data(fit: Fit) -> bool:
    return isinstance(unpenalised(fit._fitted.model), FamilyModel)


class Scene:
    def __init__(self, fit: Fit) -> None:
        model = unpenalised(fit._fitted.model)
        if not isinstance(model, FamilyModel):
            raise ModelError(
                "This plot needs the rows of the data, and a fit by th.maximize or on a Dask frame holds "
                "none. Plot 'profile', 'likelihood', 'region' or 'path'."
            )
        self.fit, self.model, self.point = fit, model, fit._fitted.point
        self.streams = fit._streams(None, None).for_purpose(_PLOTTING)
        self.laws, self.response = Laws.of(model, self.point[None]), model.origin.response
        self.low, self.high, self.exact = model.y[0], upper_ends(model)[0], exact_rows(model)[0]
        self.weights = np.ones(model.rows) if model.weights is None else model.weights[0]
        self.covariates = covariates(model)
        if not model.is_censored:
            self.low = self.high = self.within_one_turn(self.low)

    @cached_property
    def turn(self) -> tuple[float, float] | None:
        """The range of a periodic family's quantiles. Its density goes on beyond them."""
        if not (self.laws.are_alike and self.laws.is_continuous):
            return None
        first, last = self.laws.untruncated().quantile(np.array([0.0, 1.0])).ravel().tolist()
        periodic = np.isfinite(last - first) and self.laws.density(last + (last - first) / 2).item() > 0
        return (first, last) if periodic else None

    def within_one_turn(self, y: Floats) -> Floats:
        return y if self.turn is None else self.turn[0] + (y - self.turn[0]) % (self.turn[1] - self.turn[0])

    def column(self, name: str) -> Any:
        """One of the user's columns in the fitted rows, as a pandas Series."""
        rows = self.fit._rows
        assert rows is not None
        return rows.select(rows.table.series(name))

    @cached_property
    def has_late_entries(self) -> bool:
        """Whether rows join the risk set at different times."""
        laws = self.laws
        return np.size(laws.low) > 1 and bool(np.isinf(laws.high).all()) and self.is_right_censored_at_most

    @property
    def is_right_censored_at_most(self) -> bool:
        return self.model.kinds <= {"exact", "right"}

    def empirical_of(self, rows: Any, by_entry: bool) -> Empirical:
        if not self.is_right_censored_at_most:
            support = self.model.family.support
            least = np.where(self.exact, -np.inf, support.low - support.discrete)
            return turnbull(np.maximum(self.low, least)[rows], self.high[rows], self.weights[rows])
        entries = self.laws.low[rows] if by_entry and self.has_late_entries else None
        return kaplan_meier(self.low[rows], self.exact[rows], self.weights[rows], entries)

    @cached_property
    def empirical(self) -> Empirical:
        return self.empirical_of(slice(None), self.model.is_censored)

    @cached_property
    def _averaged(self) -> tuple[Laws, Floats]:
        """Some rows' distributions and their shares: the mixture that `empirical` estimates."""
        laws = self.laws
        if self.has_late_entries and self.model.is_censored:
            laws = replace(laws, low=laws.low.min())
        if laws.are_alike:
            return laws, np.ones(1)
        if self.model.rows <= _ROWS_AVERAGED:
            return laws, self.weights / self.weights.sum()
        # Strata of the first thing that varies, so that few rows stand well for all.
        varying = next(part for part in (*laws.arguments, laws.low, laws.high) if np.size(part) > 1)
        order, shares = np.argsort(varying.ravel()), np.full(_ROWS_AVERAGED, 1 / _ROWS_AVERAGED)
        totals = self.weights[order].cumsum()
        return laws.take(order[np.searchsorted(totals, (shares.cumsum() - shares / 2) * totals[-1])]), shares

    def cdf(self, x: Floats) -> Floats:
        laws, shares = self._averaged
        return laws.cdf(x[:, None]) @ shares

    def density(self, x: Floats) -> Floats:
        laws, shares = self._averaged
        return laws.density(x[:, None]) @ shares

    @property
    def fitted_label(self) -> str:
        return "fitted" if len(self._averaged[1]) == 1 else "fitted, averaged over rows"

    @cached_property
    def _ends(self) -> Floats:
        ends = self.low if self.exact.all() else np.concatenate([self.low, self.high[~self.exact]])
        return ends[np.isfinite(ends)]  # type: ignore[no-any-return]

    @cached_property
    def scale(self) -> Scale:
        """Logarithmic where a linear axis would crowd most of the data into one corner."""
        least, middle, far = np.quantile(self._ends, [0, 0.5, 0.99])
        return "log" if self.laws.is_continuous and least > 0 and far > 25 * middle else "linear"

    @cached_property
    def span(self) -> tuple[float, float]:
        """The range of the data, but for a few values so wild that they would hide the rest."""
        least, *middle, most = np.quantile(self._ends, [0, 0.05, 0.25, 0.75, 0.95, 1]).tolist()
        reach = np.inf if self.scale == "log" else 4 * (middle[2] - middle[1]) or np.inf
        return max(least, middle[0] - reach), min(most, middle[3] + reach)

    def grid(self, low: float, high: float, count: int = 300) -> Floats:
        return np.geomspace(low, high, count) if self.scale == "log" else np.linspace(low, high, count)

    def axis(self, limits: tuple[float, float]) -> Axis:
        return Axis(self.response, self.scale, limits, self.model.family.support.discrete)
