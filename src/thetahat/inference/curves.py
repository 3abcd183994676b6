"""Profile curves of one quantity, and likelihood regions of two."""

from dataclasses import dataclass

import numpy as np

from thetahat.arrays import Floats
from thetahat.calculus.program import FIRST
from thetahat.inference.delta import delta, is_aliased, outermost
from thetahat.inference.fitted import Fitted
from thetahat.inference.marching import profile_at
from thetahat.inference.profile import profile_ends
from thetahat.inference.quantity import Quantity


@dataclass(frozen=True)
class Profile:
    """The highest log-likelihood at each of a quantity's values. `deviance` is twice its fall.

    `parabola` is the deviance that the Wald interval assumes.
    """

    name: str
    values: Floats
    loglik: Floats
    deviance: Floats
    parabola: Floats


@dataclass(frozen=True)
class Region:
    """The deviance on a grid, as (y, x). The region is where it is at most `cutoff`."""

    names: tuple[str, str]
    x: Floats
    y: Floats
    deviance: Floats
    cutoff: float
    level: float


def _span(peak: Fitted, quantity: Quantity, depth: float, count: int) -> Floats:
    """Values on the link scale out to the given root. An open side is cut to twice the other's length."""
    zeros = np.zeros(2, np.int64)
    ends = profile_ends(peak, [quantity], zeros, zeros, np.array([-depth, depth])).values
    centre = quantity.jets(peak.model, peak.point[None], FIRST)[0][0]
    reach = np.where(np.isfinite(ends), abs(ends - centre), np.nan)
    if np.isnan(reach).all():
        reach[:] = depth * outermost(peak, quantity, 0, 1)[1]
    reach = np.where(np.isnan(reach), 2 * np.nanmax(reach), reach)
    return np.linspace(centre - reach[0], centre + reach[1], count)


def profile_curve(peak: Fitted, quantity: Quantity, values: Floats | None, count: int) -> Profile:
    link, linear = quantity.domain.link, delta(peak, quantity)
    if is_aliased(peak, quantity):  # other coefficients make up for any value
        centre = np.nan_to_num(linear.centre)
        linked = centre + np.linspace(-1, 1, count) * (1 + abs(centre))
        values = link.inverse(linked) if values is None else values
        return Profile(quantity.name, values, 0 * values + peak.loglik, 0 * abs(values), np.nan * values)
    linked = _span(peak, quantity, 3.0, count) if values is None else link.forward(values)
    held = profile_at(peak, [quantity], linked[:, None])
    if held.values.max() > peak.loglik + 1e-6:
        peak.insist_on_highest(held.points[[held.values.argmax()]])
    parabola = ((linked - linear.centre) / linear.error(peak.curvature.working_cov)) ** 2
    return Profile(
        quantity.name, link.inverse(linked), held.values, 2 * (peak.loglik - held.values), parabola
    )


def region(peak: Fitted, first: Quantity, second: Quantity, level: float, count: int) -> Region:
    cutoff = -2 * np.log1p(-level)
    x, y = (_span(peak, quantity, 1.2 * np.sqrt(cutoff), count) for quantity in (first, second))
    held = profile_at(peak, [first, second], np.stack(np.meshgrid(x, y), axis=2).reshape(-1, 2))
    deviance = 2 * (peak.loglik - held.values).reshape(count, count)
    x, y = first.domain.link.inverse(x), second.domain.link.inverse(y)
    return Region((first.name, second.name), x, y, deviance, float(cutoff), level)
