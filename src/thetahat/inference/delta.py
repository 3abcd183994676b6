"""The delta method: a quantity's standard error from its exact derivatives."""

from dataclasses import dataclass

import numpy as np

from thetahat.arrays import Flags, Floats
from thetahat.inference.fitted import Fitted
from thetahat.inference.quantity import Quantity


@dataclass
class Delta:
    """A quantity in each problem of a batch, on its link scale."""

    centre: Floats
    slopes: Floats
    bends: Floats | None
    meaningless: Flags  # the curvature says nothing of it

    def variances(self, working_cov: Floats) -> tuple[Floats, Floats]:
        """The first-order variance, and what the second order adds."""
        first = np.einsum("...i,...ij,...j->...", self.slopes, working_cov, self.slopes)
        if self.bends is None:
            return first, np.zeros_like(first)
        bent = self.bends @ working_cov
        return first, np.einsum("bij,bji->b", bent, bent) / 2

    def error(self, working_cov: Floats, second_order: bool = False) -> Floats:
        first, second = self.variances(working_cov)
        return np.where(self.meaningless, np.nan, np.sqrt(first + second if second_order else first))


def is_aliased(fitted: Fitted, quantity: Quantity) -> bool:
    """Whether it changes along a direction that the design cannot see. A fitted value does not."""
    model = fitted.model
    if (
        not model.unidentified
        or not (aliased := np.isin(model.names, model.unidentified))[quantity.reads].any()
    ):
        return False
    owners = np.zeros(2, np.int64)
    probes = np.tile(fitted.parameters, (2, 1))
    probes[1, aliased] += (abs(probes[1, aliased]) + 1) * np.sqrt(2 + np.arange(aliased.sum()))
    lost = probes - model.parameters(model.working(probes, owners), owners)[0]
    terms = (quantity.in_inputs(probes[:1])[1][0] @ quantity.mix * (lost[1] - lost[0]))[aliased]
    return bool(abs(terms.sum()) > 1e-6 * abs(terms).sum())


def delta(fitted: Fitted, quantity: Quantity) -> Delta:
    model, points = fitted.model, fitted.solution.points
    meaningless = np.zeros(len(points), bool)
    if not (fitted.is_regular and len(points) == 1):
        identified = ~np.isin(model.names, model.unidentified)
        meaningless |= fitted.curvature.meaningless[:, quantity.reads & identified].any(axis=1)
    meaningless |= is_aliased(fitted, quantity)
    return Delta(*quantity.jets(model, points, np.arange(len(points))), meaningless)


def outermost(fitted: Fitted, quantity: Quantity, owner: int, side: float) -> tuple[Floats, float]:
    """The move of one standard error that changes the quantity most to one side, and that change."""
    point, owners = fitted.solution.points[owner], np.array([owner])
    centre, slopes, bends = quantity.jets(fitted.model, point[None], owners)
    cov = np.nan_to_num(fitted.curvature.working_cov[owner], posinf=0, neginf=0)
    if fitted.curvature.meaningless[owner, quantity.reads].any():
        cov = np.diag(fitted.lengths**2)
    along = cov @ slopes[0]
    moves = (along / np.sqrt(along @ slopes[0]))[None]
    if bends is not None and np.isfinite(bends).all():
        strengths, axes = np.linalg.eigh(cov / np.outer(fitted.lengths, fitted.lengths))
        root = axes * np.sqrt(np.maximum(strengths, 0)) * fitted.lengths[:, None]
        moves = np.vstack([moves, (root @ np.linalg.eigh(root.T @ bends[0] @ root)[1][:, [0, -1]]).T])
    moves = np.nan_to_num(np.vstack([moves, -moves]))
    changes = quantity.jets(fitted.model, point + moves, np.full(len(moves), owner))[0] - centre
    changes = np.nan_to_num(changes, posinf=0, neginf=0)
    best = int((side * changes).argmax())
    if side * changes[best] > 0:
        return moves[best], float(side * changes[best])
    return 0 * point, float(abs(changes).max())
