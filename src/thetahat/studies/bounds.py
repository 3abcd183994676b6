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
from thetahat.model.expectation import node_pieces, outer_product
from thetahat.model.predictors import LEAST_VALUE, layout_of
from thetahat.model.rows import EXACT, FamilyModel
from thetahat.resampling.replicates import moved_to
from thetahat.studies.edges import products_to_edges
from thetahat.studies.population import is_plain_sample, resized, rows_are_alike

_STEP = 0.01
_REMOTE = 1e-6  # the probability of tails that must not carry the information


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


def _moving_edges(model: FamilyModel, point: Floats) -> tuple[set[int], float]:
    """The sides on which the support moves, and the share of the information in the remote tails.

    An edge that moves does no harm if the density fades fast enough there, as the GEV's does for
    shape > -1/2. A step of h standard deviations then makes a mass of less than h^2 impossible.
    """
    _, probability, nodes = next(node_pieces(replace(model.take(FIRST), kinds=EXACT), point))
    rows, x = nodes.row_derivatives(point), nodes.y[0]
    possible = np.isfinite(rows.values)
    scores = np.where(possible & np.isfinite(rows.first), rows.first, 0)
    squares, order, sides = scores**2 * probability, np.argsort(x), set()
    below, above = np.cumsum(probability[order]), np.cumsum(probability[order[::-1]])[::-1]
    spreads, median = np.sqrt(squares.sum(axis=1)), x[order[np.searchsorted(below, 0.5)]]
    for design, place, spread in zip(rows.designs, rows.places, spreads, strict=True):
        direction, step = np.zeros(len(point)), _STEP / spread if spread else _STEP * np.ptp(x)
        direction[place] = np.nan_to_num(design[:, 0] / (design[:, 0] @ design[:, 0]))
        for move in np.outer([-1, 1], np.clip(step * direction, -model.reach[0], model.reach[0])):
            lost = possible & ~np.isfinite(nodes.row_derivatives(point + move).values)
            sides.update(np.where(x[lost] < median, -1, 1).tolist())
            if probability[lost].sum() > _STEP**2:
                raise ModelError(
                    f"The support of {model.family.name} moves with its parameters, and the density does not "
                    "fade at its edge. So there is no Fisher information and no Cramer-Rao bound, and "
                    "estimates can converge faster than root n. Fix what sets the edge."
                )
    remote = squares[:, order[np.minimum(below, above) < _REMOTE]].sum(axis=1)
    tolerance = 1e-3 if model.objective.numerical else 1e-4
    if not sides and (abs(scores @ probability) > tolerance * spreads).any():
        raise ModelError(
            f"The information of {model.family.name} cannot be integrated here: too much of its mass lies "
            "closer to an end of the support than floating point resolves."
        )
    return sides, float(np.nan_to_num(remote / spreads**2).max())


def _working_information(model: FamilyModel, parameters: Floats, n: float) -> tuple[Floats, Floats]:
    """The information in n rows, in working coordinates, and the parameters' Jacobian in those."""
    model = free_of_the_data(resized(model, 1) if rows_are_alike(model) else model)
    point = moved_to(model, parameters)[0]
    if not np.isfinite(point).all():
        raise ModelError("A parameter is at the end of its range, where the information is not finite.")
    sides, remote = _moving_edges(model, point)
    is_density = not (model.family.support.discrete or model.family.has_atom)
    if sides and is_density and is_plain_sample(model) and not model.objective.numerical:
        products = products_to_edges(model, point, sides)
    else:
        products = None if sides and remote > 0.2 else model.expected_rows(point, outer_product)
    if products is None:
        raise ModelError(
            f"The support of {model.family.name} moves with its parameters, and here the density fades so "
            "slowly at its edge that the Fisher information is infinite, or too nearly so to integrate. No "
            "Cramer-Rao bound can be given."
        )
    jacobian = model.parameters(point[None], FIRST)[1][0]
    return model.row_derivatives(point).total(products) * (n / model.rows), jacobian


def expected_information(model: FamilyModel, parameters: Floats, n: float) -> Floats:
    """In the order of the parameters, for a model with no design."""
    information, jacobian = _working_information(model, parameters, n)
    return information / np.outer(jacobian.diagonal(), jacobian.diagonal())


def least_covariance(model: FamilyModel, parameters: Floats, n: float) -> Floats:
    """The bound on the covariance of unbiased estimates from n rows."""
    information, jacobian = _working_information(model, parameters, n)
    if not np.isfinite(inverse := invert(information)).all():
        raise ModelError(
            "The information is singular here, so the data cannot tell the parameters apart and there is "
            "no finite Cramer-Rao bound. Fix one of them."
        )
    return jacobian @ inverse @ jacobian.T


def variance_of(quantity: Quantity, parameters: Floats, covariance: Floats) -> float:
    """By the delta method, on the quantity's own scale."""
    reads, value = quantity.reads, quantity.at(parameters[None])[0]
    slopes = (
        quantity.in_inputs(parameters[None])[1][0] @ quantity.mix[:, reads] * quantity.domain.slope(value)
    )
    return float(slopes @ covariance[np.ix_(reads, reads)] @ slopes)
