"""The expected information, and the Cramer-Rao bound where its conditions hold."""

from dataclasses import replace
from functools import lru_cache

import numpy as np

from thetahat.arrays import Floats
from thetahat.calculus.program import FIRST
from thetahat.errors import ModelError
from thetahat.families import Family
from thetahat.inference.curvature import invert
from thetahat.inference.quantity import Quantity
from thetahat.model.expectation import node_pieces
from thetahat.model.predictors import LEAST_VALUE, layout_of
from thetahat.model.rows import EXACT, FamilyModel
from thetahat.resampling.replicates import moved_to
from thetahat.studies.population import resized, rows_are_alike

_REMOTE = 1e-10  # the probability of nodes that must not carry the information


@lru_cache(maxsize=64)
def _unbound(family: Family) -> Family:
    return replace(family, below_data=())


def free_of_the_data(model: FamilyModel) -> FamilyModel:
    """The model with no coordinate measured from the least observation."""
    if not model.layout.below_data:
        return model
    layout = layout_of(_unbound(model.family), tuple(model.layout.predictors.values()))
    constants = {name: value for name, value in model.constants.items() if name != LEAST_VALUE}
    return replace(model, layout=layout, constants=constants)


def _refuse_moving_support(model: FamilyModel, point: Floats) -> None:
    """An edge that moves does no harm if the density fades there so fast that the score still has mean 0
    and a finite variance, as the GEV's does for shape > -1/2."""
    _, probability, at_nodes = next(node_pieces(replace(model.take(FIRST), kinds=EXACT), point))
    rows = at_nodes.row_derivatives(point)
    scores = np.nan_to_num(rows.first, posinf=0, neginf=0)
    squares, order = scores**2 * probability, np.argsort(at_nodes.y[0])
    below, above = np.cumsum(probability[order]), np.cumsum(probability[order[::-1]])[::-1]
    remote = order[np.minimum(below, above) < _REMOTE]
    if (abs(scores @ probability) > 1e-3 * np.sqrt(squares.sum(axis=1))).any():
        cause = "its score does not have mean 0"
    elif (
        not model.family.support.discrete
        and (squares[:, remote].sum(axis=1) > 0.05 * squares.sum(axis=1)).any()
    ):
        cause = "its score has an infinite variance"
    else:
        return
    raise ModelError(
        f"The support of {model.family.name} moves with its parameters, and {cause}. So there is no Fisher "
        "information and no Cramer-Rao bound, and estimates can converge faster than root n. "
        "Fix the parameters that set the edge."
    )


def _working_information(model: FamilyModel, parameters: Floats, n: float) -> tuple[Floats, Floats]:
    """The information in n rows, in working coordinates, and the parameters' Jacobian in those."""
    model = free_of_the_data(resized(model, 1) if rows_are_alike(model) else model)
    point = moved_to(model, parameters)[0]
    if not np.isfinite(point).all():
        raise ModelError("A parameter is at the end of its range, where the information is not finite.")
    _refuse_moving_support(model, point)
    products = model.expected_rows(point, lambda first, second: first[:, None] * first)
    jacobian = model.parameters(point[None], FIRST)[1][0]
    return model.row_derivatives(point).total(products) * (n / model.rows), jacobian


def expected_information(model: FamilyModel, parameters: Floats, n: float) -> Floats:
    """In the order of the parameters, for a model with no design."""
    information, jacobian = _working_information(model, parameters, n)
    return information / np.outer(jacobian.diagonal(), jacobian.diagonal())  # type: ignore[no-any-return]


def least_covariance(model: FamilyModel, parameters: Floats, n: float) -> Floats:
    """The bound on the covariance of unbiased estimates from n rows."""
    information, jacobian = _working_information(model, parameters, n)
    if not np.isfinite(inverse := invert(information)).all():
        raise ModelError(
            "The information is singular here, so the data cannot tell the parameters apart and there is "
            "no finite Cramer-Rao bound. Fix one of them."
        )
    return jacobian @ inverse @ jacobian.T  # type: ignore[no-any-return]


def variance_of(quantity: Quantity, parameters: Floats, covariance: Floats) -> float:
    """By the delta method, on the quantity's own scale."""
    reads, value = quantity.reads, quantity.at(parameters[None])[0]
    slopes = (
        quantity.in_inputs(parameters[None])[1][0] @ quantity.mix[:, reads] * quantity.domain.slope(value)
    )
    return float(slopes @ covariance[np.ix_(reads, reads)] @ slopes)
