"""The evidence on which findings and the choice of interval rest. Each piece is computed on first use."""

import math
from collections.abc import Sequence
from functools import cached_property
from weakref import WeakKeyDictionary

import numpy as np

from thetahat.arrays import Flags
from thetahat.diagnostics.identity import IdentityTest
from thetahat.diagnostics.shape import asymmetries, other_peaks
from thetahat.inference.delta import delta
from thetahat.inference.estimation import Estimation
from thetahat.inference.intervals import is_flat, wald_interval
from thetahat.inference.quantity import Quantity, parameter_quantities
from thetahat.inference.sandwich import Covariance, sandwich
from thetahat.model.measures import Evidence, evidence, regression_parameters
from thetahat.model.protocol import has_rows, has_sums
from thetahat.resampling.chunks import Streams
from thetahat.solver import Solution

# Purposes, which keep the random streams of a fit's simulations apart.
CALIBRATING, TESTING_IDENTITY, BOOTSTRAPPING, AUDITING, TESTING_FIT = range(5)
_MOST_TESTED = 12


class Assessment:
    def __init__(self, estimation: Estimation, streams: Streams) -> None:
        self.estimation, self.fitted, self.model = estimation, estimation.fitted, estimation.fitted.model
        self.streams, self.size = streams, len(estimation.fitted.point)
        self._asymmetries: WeakKeyDictionary[Quantity, float] = WeakKeyDictionary()

    @cached_property
    def parameters(self) -> list[Quantity]:
        return parameter_quantities(self.model)

    @cached_property
    def evidence(self) -> Evidence:
        return evidence(self.model)

    @cached_property
    def _in_regression(self) -> Flags:
        names = regression_parameters(self.model)
        return np.array([name in names for name in self.model.names], bool)

    def is_coefficient(self, quantity: Quantity) -> bool:
        """Whether it is, or depends on, a regression coefficient."""
        return bool(quantity.reads[self._in_regression].any())

    @cached_property
    def others(self) -> list[Quantity]:
        """The parameters that are not coefficients, such as a dispersion."""
        return [item for item, flag in zip(self.parameters, self._in_regression, strict=True) if not flag]

    @cached_property
    def dispersion_shift(self) -> float:
        """By about how many standard errors the other parameters bias a dispersion."""
        return (self.size - 1) / math.sqrt(2 * self.model.n) if self.others else 0.0

    @cached_property
    def has_many_parameters(self) -> bool:
        return self.size >= 5 and (self.model.n < 10 * self.size or self.dispersion_shift > 0.6)

    def asymmetries(self, quantities: Sequence[Quantity]) -> list[float]:
        if self.estimation.estimator.bias or self.estimation.estimator.correlation:  # not at a peak
            return [0.0] * len(quantities)
        if missing := [quantity for quantity in quantities if quantity not in self._asymmetries]:
            self._asymmetries.update(zip(missing, asymmetries(self.fitted, missing).tolist(), strict=True))
        return [self._asymmetries[quantity] for quantity in quantities]

    @cached_property
    def _parameter_errors(self) -> dict[Quantity, float]:
        return dict(zip(self.parameters, self.estimation.standard_errors().tolist(), strict=True))

    def error(self, quantity: Quantity) -> float:
        """Its standard error under the fit's covariance."""
        if quantity in self._parameter_errors:
            return self._parameter_errors[quantity]
        return wald_interval(self.fitted, self.estimation.covariance, quantity, 0.95).se

    def is_flat(self, quantity: Quantity) -> bool:
        return is_flat(self.fitted, quantity)

    @cached_property
    def other_peaks(self) -> Solution | None:
        estimator = self.estimation.estimator
        return None if estimator.bias or estimator.correlation else other_peaks(self.fitted)

    @cached_property
    def can_doubt_the_model(self) -> bool:
        """Whether the scores can stand in for the curvature, and the user has not yet asked that they do."""
        estimation, model = self.estimation, self.model
        plain = not (
            estimation.covariance.is_sandwich or estimation.estimator.bias or model.objective.has_kinks
        )
        return plain and has_sums(model) and self.fitted.is_regular and 0 < self.size < model.n - 2

    @cached_property
    def sandwich(self) -> Covariance:
        covariance = self.estimation.covariance
        return covariance if covariance.is_sandwich else sandwich(self.fitted, "HC3")

    @property
    def tests_identity(self) -> bool:
        return self.can_doubt_the_model and has_rows(self.model) and self.model.n >= 8 * self.size

    @cached_property
    def _identity_test(self) -> IdentityTest | None:
        if not self.tests_identity:
            return None
        return IdentityTest(
            self.fitted, self.fitted.rows_for("The test"), self.streams.for_purpose(TESTING_IDENTITY)
        )

    def identity(self, quantities: Sequence[Quantity]) -> list[tuple[float, float]]:
        """Each one's sandwich variance over the model's, and its p-value; (1, 1) where there is no test."""
        if self._identity_test is None or not quantities:
            return [(1.0, 1.0)] * len(quantities)
        slopes = np.array([delta(self.fitted, quantity).slopes[0] for quantity in quantities])
        return list(zip(*[part.tolist() for part in self._identity_test.along(slopes)], strict=True))

    @cached_property
    def misfits(self) -> dict[str, tuple[float, float]]:
        """Where the identity clearly fails: the ratio, and the p-value allowing for the search."""
        suspects = [item for item in self.parameters if item.name not in self.model.unidentified]
        if len(suspects) > _MOST_TESTED and self._identity_test:
            robust, assumed = (
                self.fitted.curvature.cov(cov[None])[0].diagonal()
                for cov in (self.sandwich.working, self.fitted.curvature.working_cov[0])
            )
            order = np.argsort(-abs(np.log(robust / assumed)))[: _MOST_TESTED // 2]
            suspects = [self.parameters[index] for index in sorted(order.tolist())]
        return {
            quantity.name: (ratio, pvalue * self.size)
            for quantity, (ratio, pvalue) in zip(suspects, self.identity(suspects), strict=True)
            if pvalue * self.size < 0.005 and not 0.8 < ratio < 1.1
        }
