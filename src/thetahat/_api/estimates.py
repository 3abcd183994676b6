"""The estimate of one quantity."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from thetahat.arrays import Floats
from thetahat.diagnostics.cautions import flat_derivative
from thetahat.diagnostics.maxima import Finding
from thetahat.errors import ModelError
from thetahat.inference.curves import Profile, profile_curve
from thetahat.inference.hypotheses import Test
from thetahat.inference.intervals import Interval
from thetahat.inference.quantity import Quantity
from thetahat.present import records, text
from thetahat.resampling.chunks import checked_count

if TYPE_CHECKING:
    from thetahat._api.result import Fit


class Estimate:
    """A parameter, or any function of the parameters, with its uncertainty."""

    def __init__(self, fit: Fit, quantity: Quantity) -> None:
        self._fit, self._quantity, self.name = fit, quantity, quantity.name

    @property
    def value(self) -> float:
        return float(self._quantity.at(self._fit._fitted.curvature.values)[0])

    def __float__(self) -> float:
        return self.value

    @property
    def se(self) -> float:
        """By the delta method, under the fit's covariance."""
        return self.interval(method="wald").se

    @property
    def bias(self) -> float:
        """The first-order bias of maximum likelihood for this quantity. Subtract it to correct the value."""
        from thetahat.inference.bias import first_order_bias

        if math.isnan(self.se) and not self._fit._fitted.curvature.at_edge.any():
            return math.nan
        return self._fit._ask(lambda assessment: first_order_bias(assessment.fitted, self._quantity))

    @property
    def findings(self) -> list[Finding]:
        """The fit's findings about the parameters that it depends on, and its own."""
        names = {None, *np.array(list(self._fit.params))[self._quantity.reads]}
        own = self._fit._ask(lambda assessment: flat_derivative(assessment, self._quantity))
        return own + [finding for finding in self._fit.findings if finding.parameter in names]

    def interval(self, level: float = 0.95, method: str = "auto") -> Interval:
        """`method` is "auto", "wald", "profile", "calibrated", "sandwich" or "bootstrap"."""
        return self._fit._intervals([self._quantity], level, method)[0]

    def test(self, value: float, method: str = "auto") -> Test:
        return self._fit.test({self: value}, method)

    def profile(self, values: Any = None, points: int = 61) -> Profile:
        """The profile likelihood at the given values, or at `points` values out to three standard errors."""
        grid = None if values is None else np.array(values, dtype=float).ravel()
        count = checked_count("points", points, 2, 100_000)
        return self._fit._ask(
            lambda assessment: profile_curve(
                assessment.estimation.peak("A profile"), self._quantity, grid, count
            )
        )

    def _record(self, level: float, method: str) -> dict[str, Any]:
        own = self._fit._ask(lambda assessment: flat_derivative(assessment, self._quantity))
        interval = self.interval(level, method)
        return records.estimate_record(self.name, self.value, self.se, interval, own)

    def to_dict(self, level: float = 0.95, method: str = "auto") -> dict[str, Any]:
        """Plain JSON values. What is not finite is None."""
        return records.strict(self._record(level, method))  # type: ignore[no-any-return]

    def summary(self, level: float = 0.95, method: str = "auto") -> str:
        return text.estimate_text(self._record(level, method))

    def _repr_html_(self) -> str:
        from thetahat.present.html import estimate_card

        return estimate_card(self._record(0.95, "auto"))

    def __str__(self) -> str:
        return self.summary()

    def __repr__(self) -> str:
        return f"<{self.name} = {self.value:.6g}, standard error {self.se:.4g}>"


class CountQuantile(Estimate):
    """A discrete family's quantile. It moves in steps, so its interval comes from the tail chance's."""

    def __init__(
        self, fit: Fit, quantity: Quantity, chance: float, tail: Callable[[float], Estimate]
    ) -> None:
        super().__init__(fit, quantity)
        self._chance, self._tail = chance, tail

    def _least(self, holds: Callable[[float], bool]) -> float:
        """The least count for which something holds that holds for all larger ones."""
        low, high = self._quantity.domain.low - 1, self.value
        while not holds(high):
            if high > 1e15:
                return math.inf
            low, high = high, 2 * high + 1
        while high - low > 1:
            middle = (low + high) // 2
            low, high = (low, middle) if holds(middle) else (middle, high)
        return high

    def interval(self, level: float = 0.95, method: str = "auto") -> Interval:
        central = self._tail(max(self.value - 1, 0)).interval(level, method)
        method = central.method if central.method != "none" else method

        def end(side: int) -> float:
            return self._least(
                lambda count: not [*self._tail(count).interval(level, method)][side] > self._chance
            )

        return replace(central, low=end(0), high=end(1), se=math.nan) if central.method != "none" else central

    @property
    def se(self) -> float:
        return math.nan

    def _record(self, level: float, method: str) -> dict[str, Any]:
        return records.estimate_record(self.name, self.value, self.se, self.interval(level, method), [])

    def profile(self, values: Floats | None = None, points: int = 61) -> Profile:
        raise ModelError("A count's quantile moves in steps, so it has no profile. Use fit.sf at a count.")

    def test(self, value: float, method: str = "auto") -> Test:
        raise ModelError("A count's quantile moves in steps, so it has no test. Test fit.sf at a count.")
