"""Tests that some quantities have given values."""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from thetahat.arrays import Floats
from thetahat.calculus.program import FIRST
from thetahat.errors import ModelError
from thetahat.inference import laws
from thetahat.inference.calibration import simulated_roots
from thetahat.inference.curvature import invert
from thetahat.inference.delta import delta, is_aliased
from thetahat.inference.estimation import Estimation
from thetahat.inference.fitted import Fitted
from thetahat.inference.marching import profile_at
from thetahat.inference.quantity import Quantity
from thetahat.inference.root_law import far_tail
from thetahat.inference.sandwich import Covariance, score_products
from thetahat.model.measures import angles, turned_toward
from thetahat.model.protocol import has_sums
from thetahat.resampling.chunks import Streams

_AT_THE_END = 25.0  # on a log or logit scale: near enough to the end of a range to stand for it


@dataclass(frozen=True)
class Test:
    """`statistic` is on the chi-square scale, and `law` is what it was referred to."""

    __test__ = False  # for users who import it into their test modules

    hypothesis: str
    statistic: float
    df: int
    pvalue: float
    method: str
    law: str

    def __repr__(self) -> str:
        return (
            f"{self.hypothesis}: p = {self.pvalue:.3g} "
            f"({self.method} test, statistic {self.statistic:.4g}, {self.law})"
        )

    def to_dict(self) -> dict[str, Any]:
        return {
            key: None if value != value or value == math.inf else value for key, value in asdict(self).items()
        }


class Hypothesis:
    def __init__(
        self, estimation: Estimation, quantities: Sequence[Quantity], values: Sequence[float]
    ) -> None:
        self._estimation, self.quantities, self.df = estimation, quantities, len(quantities)
        pairs = list(zip(quantities, values, strict=True))
        self.text = ", ".join(f"{quantity.name} = {value:g}" for quantity, value in pairs)
        fitted = estimation.fitted
        if not fitted.solution.settled[0]:
            raise ModelError("The fit reached no maximum, so there is nothing to test. See fit.findings.")
        for quantity, value in pairs:
            domain = quantity.domain
            if not domain.low <= value <= domain.high or (
                math.isinf(value) and domain.link.name == "identity"
            ):
                raise ModelError(
                    f"The model needs {domain.describe(quantity.name)}, so it cannot be {value:g}."
                )
            if is_aliased(fitted, quantity):
                raise ModelError(f"The design does not determine {quantity.name}, so it cannot be tested.")
        targets = np.array([quantity.domain.link.forward(np.float64(value)) for quantity, value in pairs])
        for index, quantity in enumerate(quantities):
            if quantity.row is not None and (j := angles(fitted.model).get(quantity.name)) is not None:
                targets[index] = turned_toward(targets[index], fitted.point[j])
        self.on_boundary = int(np.isinf(targets).sum())
        self._deltas = [delta(fitted, quantity) for quantity in quantities]
        starts = [item.jets(fitted.model, fitted.solution.starts, FIRST)[0][0] for item in quantities]
        self._targets = np.where(np.isinf(targets), starts + np.sign(targets) * _AT_THE_END, targets)
        self._slopes = np.array([linear.slopes[0] for linear in self._deltas])
        scaled = self._slopes * fitted.lengths
        if (
            self.df > 1
            and np.linalg.matrix_rank(scaled / np.linalg.norm(scaled, axis=1)[:, None], 1e-8) < self.df
        ):
            raise ModelError(
                f"One of {self.text} follows from the others, or contradicts them. Leave it out."
            )

    def _restricted(self, peak: Fitted) -> tuple[Floats, float]:
        """The best point under the hypothesis, and twice the fall to it."""
        held = profile_at(peak, self.quantities, self._targets[None])
        if held.values[0] > peak.loglik + 1e-6:
            peak.insist_on_highest(held.points)
        fall = 2 * (peak.loglik - float(held.values[0]))
        return held.points[0], fall if fall > 1e-7 * bool(self.on_boundary) else 0.0

    def may_lose_parameters(self) -> bool:
        """Whether the chi-bar law is in doubt: on several boundaries, or where parameters vanish."""
        peak = self._estimation.peak("A test on a boundary", plain=True)
        size = len(peak.point)
        hessian = peak.model.objective.jets(self._restricted(peak)[0][None], FIRST)[0, 1 + size :]
        return (
            self.on_boundary > 1
            or (abs(hessian[:: size + 1]) * peak.lengths**2 < 1e-6).sum() > self.on_boundary
        )

    def _referred(self, statistic: float, method: str, denominator_df: float = math.inf) -> Test:
        if self.on_boundary:
            pvalue = laws.chi_bar_tail(statistic, self.df, self.on_boundary)
            return Test(self.text, statistic, self.df, pvalue, method, "chi-bar mixture")
        law = f"chi-square, {self.df} df" if denominator_df == math.inf else f"F({self.df}, {denominator_df})"
        pvalue = laws.chi_square_tail(statistic, self.df, denominator_df)
        return Test(self.text, statistic, self.df, pvalue, method, law)

    def wald(self, covariance: Covariance, method: str = "wald") -> Test:
        """On the link scale, so that it agrees with the Wald interval."""
        if self.on_boundary or any(linear.meaningless[0] for linear in self._deltas):
            raise ModelError(f"A Wald test of {self.text} has no meaning on a boundary. Use method='lr'.")
        gaps = np.array([linear.centre[0] for linear in self._deltas]) - self._targets
        statistic = gaps @ invert(self._slopes @ covariance.working @ self._slopes.T) @ gaps
        return self._referred(float(statistic), method, covariance.df)

    def likelihood_ratio(self) -> Test:
        peak, covariance = self._estimation.peak("A likelihood-ratio test"), self._estimation.covariance
        statistic = self._restricted(peak)[1]
        if not covariance.is_sandwich or self.on_boundary:
            return self._referred(statistic, "lr")
        assumed, robust = (
            self._slopes @ cov @ self._slopes.T for cov in (peak.curvature.working_cov[0], covariance.working)
        )
        weights = np.linalg.eigvals(invert(assumed) @ robust).real
        return corrected_ratio(self.text, statistic, weights, covariance.df)

    def score(self) -> Test:
        """With the expected information, or the observed where there are no rows to take expectations of."""
        peak, covariance = self._estimation.peak("A score test", plain=True), self._estimation.covariance
        model, (point, fall) = peak.model, self._restricted(peak)
        jet, size = model.objective.jets(point[None], FIRST)[0], len(point)
        information = -jet[1 + size :].reshape(size, size)
        if has_sums(model):
            information = model.expected_information(point[None], FIRST)[0]
        slopes = np.array([quantity.jets(model, point[None], FIRST)[1][0] for quantity in self.quantities])
        along = slopes @ invert(information)
        if covariance.is_sandwich:
            estimator = self._estimation.estimator
            information = score_products(peak.sums_for("A sandwich"), point, "HC0", estimator.clusters)
        step = along @ jet[1 : 1 + size]
        statistic = float(step @ invert(along @ information @ along.T) @ step)
        return self._referred(statistic if fall or not self.on_boundary else 0.0, "score")

    def simulated(self, streams: Streams) -> Test:
        """The likelihood ratio among those of data simulated under the hypothesis.

        For one value each tail counts apart, as in a calibrated interval.
        """
        peak = self._estimation.peak("A simulated test", plain=True)
        point, statistic = self._restricted(peak)
        if statistic == math.inf:
            return Test(self.text, statistic, self.df, 0.0, "simulated", "the data are impossible under it")
        [law], _ = simulated_roots(peak, point, [self.quantities], streams)
        observed, sizes = math.sqrt(statistic), abs(law.roots)
        if self.df == 1 and not self.on_boundary:
            side = np.sign(delta(peak, self.quantities[0]).centre[0] - self._targets[0])
            pvalue = law.two_sided_tail(side * observed)
        else:
            pvalue = far_tail(np.where(sizes < 1e-3, 0, sizes), observed) if statistic else 1.0
        words = f"{len(sizes):,} replicates" + f", {law.failed:,} more failed" * bool(law.failed)
        return Test(self.text, statistic, self.df, pvalue, "simulated", words)


def corrected_ratio(text: str, statistic: float, weights: Floats, denominator_df: float) -> Test:
    """A likelihood ratio under a sandwich: a weighted sum of chi-squares (Kent, 1982)."""
    df = len(weights)
    pvalue = laws.weighted_chi_square_tail(statistic, weights) if math.isfinite(statistic) else 0.0
    if denominator_df < math.inf and pvalue > 0:
        from scipy.special import chdtri

        pvalue = laws.chi_square_tail(float(chdtri(df, pvalue)), df, denominator_df)
    return Test(text, statistic, df, pvalue, "lr", f"weighted chi-square, mean weight {weights.mean():.3g}")
