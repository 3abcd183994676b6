"""Intervals by one named method."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from thetahat.arrays import Floats
from thetahat.inference.delta import delta
from thetahat.inference.fitted import Fitted
from thetahat.inference.laws import two_sided_quantile
from thetahat.inference.profile import profile_ends
from thetahat.inference.quantity import Quantity
from thetahat.inference.sandwich import Covariance


@dataclass(frozen=True)
class Interval:
    """A confidence interval. An end is infinite, or the end of the range, where the data set no limit.

    `se` is the standard error that goes with the method, and `note` says what a reader should know.
    """

    low: float
    high: float
    level: float
    method: str
    se: float = math.nan
    note: str = ""

    def __iter__(self) -> Iterator[float]:
        return iter((self.low, self.high))

    def __contains__(self, value: float) -> bool:
        return self.low <= value <= self.high

    def __repr__(self) -> str:
        return f"[{self.low:.6g}, {self.high:.6g}] ({100 * self.level:g}%, {self.method})"


def is_flat(fitted: Fitted, quantity: Quantity) -> bool:
    """Whether its first derivative all but vanishes, so that the delta method needs its second-order term."""
    if quantity.row is None and quantity not in fitted.flat:
        fitted.flat[quantity] = _is_flat(fitted, quantity)
    return fitted.flat.get(quantity, False)


def _is_flat(fitted: Fitted, quantity: Quantity) -> bool:
    if (linear := delta(fitted, quantity)).meaningless[0]:
        return False
    [first], [second] = linear.variances(fitted.curvature.working_cov)
    if not (second > first and math.isfinite(fitted.loglik)):
        return bool(second > first)
    # A quantity also bends in coordinates along which the likelihood's ridge bends. The profile knows which.
    zeros = np.zeros(2, np.int64)
    ends = profile_ends(fitted, [quantity], zeros, zeros, np.array([-1.0, 1.0])).values
    return not abs(ends - linear.centre).max() < 1.5 * math.sqrt(first)


def wald_interval(fitted: Fitted, covariance: Covariance, quantity: Quantity, level: float) -> Interval:
    """Symmetric on the link scale, so that it stays within the quantity's range."""
    linear, domain = delta(fitted, quantity), quantity.domain
    centre = float(linear.centre[0])
    error = float(linear.error(covariance.working[None], is_flat(fitted, quantity))[0])
    half = two_sided_quantile(level, covariance.df) * error
    low, value, high = domain.link.inverse(np.array([centre - half, centre, centre + half])).tolist()
    return Interval(low, high, level, "wald", error * domain.slope(value))


def inflation(fitted: Fitted, covariance: Covariance, quantity: Quantity) -> float:
    """How many times wider the likelihood root spreads than the model says. It is 1 without a sandwich."""
    if not covariance.is_sandwich:
        return 1.0
    linear = delta(fitted, quantity)
    ratio = linear.error(covariance.working[None])[0] / linear.error(fitted.curvature.working_cov)[0]
    return float(ratio) if math.isfinite(ratio) else 1.0


def _wraps_round(peak: Fitted, quantity: Quantity, ends: Floats, points: Floats) -> bool:
    """Whether just past the open end it comes back from the other side, as a ratio does (Fieller, 1954)."""
    side = int(np.isinf(ends).argmax())
    both = points[side] + np.array([[0], [1e-3]]) * (points[side] - peak.point)
    owners = np.zeros(2, np.int64)
    before, after = peak.model.objective.values(both, owners)
    beyond = np.sign(ends[side]) * (ends[1 - side] - quantity.linked(peak.model, both, owners)[1]) > 0
    return bool(beyond and after > before - 0.1)


def profile_limits(peak: Fitted, quantities: Sequence[Quantity], offsets: Floats) -> list[list[float]]:
    """Each quantity's values, on its own scale, at its row of offsets. It may raise `HigherMaximum`."""
    which = np.repeat(np.arange(len(quantities)), offsets.shape[1])
    ends = profile_ends(peak, quantities, which, 0 * which, offsets.ravel())
    if ends.higher and peak.is_highest:
        peak.insist_on_highest(np.array(ends.higher[:: 1 + len(ends.higher) // 8]))
    rows, points = ends.values.reshape(offsets.shape), ends.points.reshape(*offsets.shape, len(peak.point))
    for quantity, row, reached in zip(quantities, rows, points, strict=True):
        if quantity.row is None and np.isinf(row).sum() == 1 and _wraps_round(peak, quantity, row, reached):
            row[:] = -np.inf, np.inf
    return [item.domain.link.inverse(row).tolist() for item, row in zip(quantities, rows, strict=True)]


def edge_offsets(peak: Fitted, quantity: Quantity, level: float) -> Floats:
    """At a jump of the density the fall in log-likelihood is exponential. Often it is all to one side."""
    [[low, high]] = profile_limits(peak, [quantity], np.array([[-1.0, 1.0]]))
    share = (quantity.at(peak.curvature.values)[0] - low) / (high - low)
    if 1e-6 < share < 1 - 1e-6:  # as for a slope, whose error may have either sign
        return np.multiply([-1.0, 1.0], math.sqrt(-2 * math.log((1 - level) / 2)), dtype=np.float64)
    depths = np.sqrt(-2 * np.log([(1 + level) / 2, (1 - level) / 2]))
    return depths if share < 0.5 else -depths[::-1]  # type: ignore[no-any-return]
