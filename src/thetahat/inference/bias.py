"""The first-order bias of maximum likelihood (Cox and Snell, 1968), and its removal (Firth, 1993)."""

import numpy as np

from thetahat.arrays import Floats, Ints
from thetahat.calculus.program import FIRST
from thetahat.errors import ModelError
from thetahat.inference.curvature import invert
from thetahat.inference.fitted import Fitted
from thetahat.inference.quantity import Quantity
from thetahat.model.climbing import climb
from thetahat.model.penalised import penalised
from thetahat.model.protocol import RowModel
from thetahat.solver import NumericalJets
from thetahat.solver.equations import solve_equations


def _moments(first: Floats, second: Floats) -> Floats:
    products = first[:, None] * first
    return np.concatenate([products[None], first[:, None, None] * (products + second)])


def _adjustment(model: RowModel, point: Floats) -> tuple[Floats, Floats, Floats]:
    """A, the expected information and its inverse V, where the coordinates' bias is -V A."""
    rows = model.row_derivatives(point)
    moments = model.expected_rows(point, _moments) * (1 if model.weights is None else model.weights[0])
    information = rows.total(moments[0])
    cov = invert(information)
    by_row = (moments[1:] * rows.predictor_covariances(cov)).sum(axis=(1, 2)) / 2
    return rows.by_group(by_row, np.zeros(model.rows, np.int64))[:, 0], information, cov


def _smooth_rows(fitted: Fitted, purpose: str) -> RowModel:
    if fitted.model.objective.has_kinks or fitted.curvature.at_edge.any():
        raise ModelError(
            f"{purpose} needs a smooth likelihood, but this one has a kink or an edge. Bootstrap it."
        )
    return fitted.rows_for(purpose)


def first_order_bias(fitted: Fitted, quantity: Quantity) -> float:
    """Of the quantity on its own scale."""
    model = _smooth_rows(fitted, "The first-order bias")
    adjustment, _, cov = _adjustment(model, fitted.point)
    [centre], [slopes], bends = quantity.jets(model, fitted.point[None], FIRST)
    linked = -slopes @ cov @ adjustment + (0 if bends is None else (bends[0] * cov).sum() / 2)
    domain = quantity.domain
    value = domain.link.inverse(centre)
    # A link's slope is at most quadratic in the value, so this difference is its derivative exactly.
    slope = domain.slope(value)
    bending = (domain.slope(value + slope) - domain.slope(value - slope)) / 2
    return float(slope * linked + bending * (slopes @ cov @ slopes) / 2)


def bias_reduced(fitted: Fitted) -> Fitted:
    """The root of the score adjusted to remove each reported parameter's first-order bias."""
    model = _smooth_rows(fitted, "bias='firth'")

    def equations(point: Floats) -> tuple[Floats, Floats]:
        adjustment, information, cov = _adjustment(model, point)
        _, [first], [second] = model.parameters(point[None], FIRST)
        # Only a parameter with a coordinate of its own bends.
        bending = second.sum(axis=0) / np.where(second.any(axis=0), first.sum(axis=0), 1)
        score = model.objective.jets(point[None], FIRST)[0, 1 : 1 + len(point)]
        return score + adjustment - information @ (bending * cov.diagonal() / 2), information

    for start in (fitted.point, fitted.solution.starts[0], 0 * fitted.point)[not fitted.is_regular :]:
        solution = solve_equations(equations, start, model.reach)
        if solution.settled[0]:
            break
    solution.jets[:] = model.objective.jets(solution.points, FIRST)
    return Fitted.at(model, solution)


def penalised_peak(reduced: Fitted) -> Fitted | None:
    """The bias-reduced fit as the maximum of the likelihood times Jeffreys' prior, where it is that.

    It is for canonical links, whose observed information is the expected one.
    """
    model, size = reduced.model, len(reduced.point)

    def half_log_information(points: Floats, owners: Ints) -> Floats:
        hessians = model.objective.jets(points, owners)[:, 1 + size :].reshape(-1, size, size)
        sign, logarithm = np.linalg.slogdet(-hessians)
        return np.where(sign > 0, logarithm / 2, np.nan)

    weighted = penalised(model, half_log_information, NumericalJets(half_log_information, 1, model.reach))
    solution = climb(weighted.objective, reduced.point[None], FIRST, model.reach)
    is_same = (abs(solution.points[0] - reduced.point) < 1e-4 * reduced.lengths).all()
    return Fitted.at(weighted, solution) if is_same and solution.settled[0] else None
