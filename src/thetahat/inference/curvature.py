"""What the curvature at each maximum says: the covariance, and the parameters that it cannot speak for."""

from dataclasses import dataclass

import numpy as np

from thetahat.arrays import Flags, Floats, Ints
from thetahat.model.maximum import units
from thetahat.model.protocol import Model, has_rows
from thetahat.solver import Solution, Status

_DEAD = 1e-6  # curvature, per unit squared, that no longer locates a parameter
_INVOLVED = 1e-4  # the share of a parameter's direction that ties it to a dead one
_FAR = 4.0  # units moved along a dead direction that show a limit rather than a ridge


@dataclass
class Curvature:
    """Arrays have a leading batch axis. The flags are by parameter."""

    values: Floats
    jacobian: Floats
    working_cov: Floats  # 0 in directions that the curvature says nothing of
    converged: Flags
    at_edge: Flags  # on an edge of the support
    at_limit: Flags  # running to an end of its range
    on_ridge: Flags  # not identified

    @property
    def meaningless(self) -> Flags:
        return (
            self.at_edge
            | self.at_limit
            | self.on_ridge
            | ~np.isfinite(self.working_cov).all(axis=(1, 2))[:, None]
        )

    def cov(self, working_cov: Floats | None = None) -> Floats:
        cov = (
            self.jacobian
            @ (self.working_cov if working_cov is None else working_cov)
            @ self.jacobian.swapaxes(1, 2)
        )
        bad = self.meaningless
        return np.where(bad[:, :, None] | bad[:, None], np.nan, (cov + cov.swapaxes(1, 2)) / 2)

    def se(self) -> Floats:
        variances = np.einsum("bij,bjk,bik->bi", self.jacobian, self.working_cov, self.jacobian)
        return np.where(self.meaningless, np.nan, np.sqrt(variances))


def _involved(jacobian: Floats, directions: Floats) -> Flags:
    """Which parameters move along the directions, which are orthonormal or 0."""
    rows = jacobian / abs(jacobian).max(axis=2, keepdims=True)
    return ~(np.linalg.norm(rows @ directions, axis=2) <= _INVOLVED)


def _flat(model: Model, solution: Solution, index: Ints, result: Curvature) -> None:
    """Split the curvature into the directions that still have some and those that have none."""
    points = solution.points[index]
    lengths = units(model.objective, points, index, model.reach)
    # A coordinate that has run far from 0 is measured against its own size.
    lengths = np.where(np.isinf(model.reach), np.maximum(lengths, 1e-3 * abs(points)), lengths)
    curvature = np.nan_to_num(
        -solution.hessian[index] * lengths[:, :, None] * lengths[:, None], posinf=0, neginf=0
    )
    strengths, directions = np.linalg.eigh(curvature)
    dead = strengths < np.maximum(_DEAD, 1e-13 * strengths[:, -1:])
    live = directions * np.where(dead, 0, 1 / np.sqrt(strengths))[:, None] * lengths[:, :, None]
    result.working_cov[index] = live @ live.swapaxes(1, 2)
    null = directions * dead[:, None]
    jacobian = result.jacobian[index] * lengths[:, None]
    involved = _involved(jacobian, null) & dead.any(axis=1, keepdims=True)

    # Toward a limit the objective is level one way and falls the other; a ridge is alike both ways.
    count, size = points.shape
    moves = 40 * (null * lengths[:, :, None]).swapaxes(1, 2)
    probes = np.stack([points[:, None] + moves, points[:, None] - moves]).reshape(-1, size)
    drops = solution.values[index, None] - model.objective.values(
        probes, np.tile(np.repeat(index, size), 2)
    ).reshape(2, count, size)
    falls = ~(drops < 1e-3)
    one_sided = (falls[0] != falls[1]).any(axis=1)
    travelled = (
        np.linalg.norm(((points - solution.starts[index]) / lengths)[:, None] @ null, axis=2)[:, 0] > _FAR
    )
    limit = (one_sided | travelled)[:, None]
    result.at_limit[index], result.on_ridge[index] = involved & limit, involved & ~limit

    # A limit is attained if the parameters have stopped moving toward it, as p does at 0.
    speed = np.linalg.norm(jacobian @ null, axis=2)
    at_start = np.linalg.norm(model.parameters(solution.starts[index], index)[1] * lengths[:, None], axis=2)
    stopped = result.at_limit[index] & (speed < 1e-4 * at_start)
    result.converged[index] = (stopped == result.at_limit[index]).all(axis=1)


def _corner(model: Model, solution: Solution, index: Ints, result: Curvature) -> None:
    objective, points = model.objective, solution.points[index]
    held = np.zeros(points.shape, bool) if solution.cornered is None else solution.cornered[index]
    lengths = units(objective, points, index, model.reach)
    count, size = points.shape
    moves = np.eye(size) * (1e-6 * lengths + 1e-13 * abs(points))[:, None]
    probes = np.stack([points[:, None] + moves, points[:, None] - moves]).reshape(-1, size)
    blocked = ~np.isfinite(
        objective.values(probes, np.tile(np.repeat(index, size), 2)).reshape(2, count, size)
    ).all(axis=0)
    result.at_edge[index] = _involved(
        result.jacobian[index] * lengths[:, None], np.eye(size) * blocked[:, None]
    )
    free = ~(held | blocked)
    result.working_cov[index] *= free[:, :, None] & free[:, None]
    # On a kink the curvature is 0 or infinite, but the scores still measure the information.
    if len(kinked := np.flatnonzero(~blocked.any(axis=1))):
        information = model.expected_information(points[kinked], index[kinked]) if has_rows(model) else np.nan
        result.working_cov[index[kinked]] = invert(information * np.ones((len(kinked), size, size)))


def invert(information: Floats) -> Floats:
    """The inverses of positive definite matrices, with NaN for any that is not."""
    scale = np.sqrt(np.einsum("...ii->...i", information))
    outer = scale[..., :, None] * scale[..., None, :]
    strengths, directions = np.linalg.eigh(np.nan_to_num(information / outer, posinf=0, neginf=0))
    strengths = np.where(strengths > 1e-14, strengths, np.nan)
    return directions / strengths[..., None, :] @ directions.swapaxes(-1, -2) / outer  # type: ignore[no-any-return]


def examine(model: Model, solution: Solution) -> Curvature:
    owners = np.arange(len(solution.points))
    values, jacobian, _ = model.parameters(solution.points, owners)
    flags = np.zeros((3, *values.shape), bool)
    result = Curvature(values, jacobian, solution.inverse, solution.status <= Status.CORNER, *flags)
    if solution.status.max() > Status.CONVERGED:
        result.working_cov = np.where(solution.settled[:, None, None], solution.inverse, np.nan)
        for status, handle in ((Status.FLAT, _flat), (Status.CORNER, _corner)):
            if len(index := owners[solution.status == status]):
                handle(model, solution, index, result)
    if model.unidentified:
        result.on_ridge |= np.isin(model.names, model.unidentified)
    return result
