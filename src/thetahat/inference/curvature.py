"""What the curvature at each maximum says: the covariance, and the parameters that it cannot speak for."""

from dataclasses import dataclass

import numpy as np

from thetahat.arrays import Flags, Floats, Ints
from thetahat.model.probing import along_axes, units, values_around
from thetahat.model.protocol import Model, has_sums
from thetahat.model.rows import FamilyModel
from thetahat.solver import Solution, Status

_DEAD = 1e-6  # curvature, per unit squared, that no longer locates a parameter
_FAINT = 1e-3  # the same for the weakest direction, where the search has found level ground
_SQUEEZED = 1e-4  # a standard error, in units, that no number of rows would explain
_PROBE = 40.0  # units: a move that undoes a run toward a limit
_BEYOND = 1500.0  # a move that takes a log or a logit all the way to its end
_INVOLVED = 1e-4  # the share of a parameter's direction that ties it to a dead one
_FAR = 4.0  # units moved along a dead direction that show a limit rather than a ridge


@dataclass
class Curvature:
    """Arrays have a leading batch axis. The flags are by parameter."""

    values: Floats
    jacobian: Floats
    working_cov: Floats  # 0 in directions that the curvature says nothing of
    converged: Flags
    at_edge: Flags  # on an edge of the support, or on a kink with no measure of information
    at_limit: Flags  # running to an end of its range
    on_ridge: Flags  # not identified
    pinned: Flags  # at a bound that its coordinate reaches only at infinity
    all_regular: bool = False  # so that no flag is set

    @property
    def meaningless(self) -> Flags:
        unknown = np.reshape(~np.isfinite(self.working_cov).all(axis=(1, 2)), (-1, 1))
        return self.at_edge | self.at_limit | self.on_ridge | unknown

    def cov(self, working_cov: Floats | None = None) -> Floats:
        cov = (
            self.jacobian
            @ (self.working_cov if working_cov is None else working_cov)
            @ self.jacobian.swapaxes(1, 2)
        )
        bad = self.meaningless
        return np.where(bad[:, :, None] | bad[:, None], np.nan, (cov + cov.swapaxes(1, 2)) / 2)

    def se(self, working_cov: Floats | None = None) -> Floats:
        cov = self.working_cov if working_cov is None else working_cov
        variances = np.vecdot(self.jacobian @ cov, self.jacobian)
        return (
            np.sqrt(variances) if self.all_regular else np.where(self.meaningless, np.nan, np.sqrt(variances))
        )


def _involved(jacobian: Floats, directions: Floats) -> Flags:
    """Which parameters move along the directions, which are orthonormal or 0."""
    rows = jacobian / abs(jacobian).max(axis=2, keepdims=True)
    shares: Floats = np.linalg.norm(np.nan_to_num(rows) @ directions, axis=2)
    return shares > _INVOLVED


class _Irregular:
    """Fills in the curvature of the problems that ended on a corner or on level ground."""

    def __init__(self, model: Model, solution: Solution, index: Ints, result: Curvature) -> None:
        self.model, self.index, self.result = model, index, result
        self.solution = solution.take(index)
        self.points = points = self.solution.points
        lengths = units(model.objective, points, index, model.reach)
        nearby = self._drops(along_axes(1e-6 * lengths + 1e-13 * abs(points)))
        self.blocked = np.asarray(~np.isfinite(nearby).all(axis=0))
        if not (model.objective.has_edges or model.objective.numerical):
            self.blocked &= (self.solution.status == Status.CORNER)[:, None]  # the rest is overflow
        # A coordinate that has run far from 0 is measured against its own size.
        self.lengths = np.where(np.isinf(model.reach), np.maximum(lengths, 1e-3 * abs(points)), lengths)
        self.jacobian = result.jacobian[index] * self.lengths[:, None]
        self.is_flat = self.solution.status == Status.FLAT

    def _drops(self, moves: Floats) -> Floats:
        around = values_around(self.model.objective, self.points, self.index, moves)
        return self.solution.values[:, None] - around

    def _moved_by(self, coordinates: Flags) -> Flags:
        return _involved(self.jacobian, along_axes(1.0 * coordinates))

    def _pin(self) -> Flags:
        """Put each parameter that has run to a finite bound exactly on it. Returns their coordinates."""
        model, result, index = self.model, self.result, self.index
        pinned = np.zeros(self.points.shape, bool)
        if not self.is_flat.any():
            return pinned
        drops = self._drops(along_axes(np.where(np.isfinite(model.reach), _PROBE, 0 * self.points)))
        noise = 1e-10 + 1e-13 * abs(self.solution.values[:, None])
        low, high = np.transpose([(domain.low, domain.high) for domain in model.domains])
        for side, sign in enumerate((1, -1)):
            level = (drops[side] < noise) & ~(drops[1 - side] < 100 * noise) & self.is_flat[:, None]
            for j in np.flatnonzero(level.any(axis=0)).tolist():
                axis = np.arange(level.shape[1]) == j
                ends, slopes, _ = model.parameters(self.points + sign * _BEYOND * axis, index)
                moved = self._moved_by(level & axis)
                stops = level[:, j] & (~moved | (np.isfinite(ends) & (slopes[:, :, j] == 0))).all(axis=1)
                pinned[:, j] |= stops
                moved &= stops[:, None]
                inside = (low < ends) & (ends < high)  # so the data set this bound
                result.values[index] = np.where(moved, ends, result.values[index])
                result.pinned[index] |= moved
                result.at_edge[index] |= moved & inside
                result.at_limit[index] |= moved & ~inside
        return pinned

    def _split(self, free: Flags, any_pinned: Flags) -> None:
        """Split the free curvature into the directions that still have some and those that have none."""
        result, index, lengths = self.result, self.index, self.lengths
        curvature = -self.solution.hessian * lengths[:, :, None] * lengths[:, None]
        curvature = np.where(free[:, :, None] & free[:, None], curvature, along_axes(1.0 * ~free))
        strengths, directions = np.linalg.eigh(np.nan_to_num(curvature, posinf=0, neginf=0))
        dead = strengths < np.maximum(_DEAD, 1e-13 * strengths[:, -1:])
        dead[:, 0] |= strengths[:, 0] < _FAINT
        dead &= self.is_flat[:, None]
        live = directions * np.where(dead, 0, 1 / np.sqrt(strengths))[:, None] * (lengths * free)[:, :, None]
        covariance = np.where(self.is_flat[:, None, None], live @ live.swapaxes(1, 2), self.solution.inverse)
        result.working_cov[index] = np.where(free[:, :, None] & free[:, None], covariance, 0)
        if not dead.any():
            return
        null = (directions * dead[:, None])[:, :, dead.any(axis=0)]
        # Toward a limit the objective is level one way and falls the other; a ridge is alike both ways.
        falls = ~(self._drops(_PROBE * (null * lengths[:, :, None]).swapaxes(1, 2)) < 1e-3)
        starts = self.solution.starts
        yardstick = np.minimum(lengths, 100 * units(self.model.objective, starts, index, self.model.reach))
        journey = ((self.points - starts) / yardstick)[:, None] @ null
        travelled = (np.linalg.norm(journey[:, 0], axis=1) > _FAR) & ~any_pinned
        limit = (falls[0] != falls[1]).any(axis=1) | travelled
        involved = _involved(self.jacobian, null) & dead.any(axis=1, keepdims=True)
        result.at_limit[index] |= involved & limit[:, None]
        result.on_ridge[index] = involved & ~limit[:, None]
        result.converged[index] = ~limit
        # A limiting model may have an edge, which then pins a location down ever more tightly.
        spreads = np.sqrt(np.einsum("bii->bi", covariance))
        squeezed = free & np.isinf(self.model.reach) & (spreads < _SQUEEZED * lengths) & limit[:, None]
        result.at_edge[index] |= self._moved_by(squeezed) & ~involved

    def _on_kinks(self, held: Flags) -> None:
        """On a kink the curvature is 0 or infinite, but the scores still measure the information."""
        model, result = self.model, self.result
        kinked = ~self.is_flat & ~self.blocked.any(axis=1)
        rest = np.ones(len(kinked), bool)
        if has_sums(model) and kinked.any() and (model.objective.has_kinks or not model.objective.has_edges):
            covariance = invert(model.expected_information(self.points[kinked], self.index[kinked]))
            rest[kinked] = failed = ~np.isfinite(covariance).all(axis=(1, 2))
            result.working_cov[self.index[~rest]] = covariance[~failed]
        result.at_edge[self.index] |= self._moved_by(held) & rest[:, None]

    def fill(self) -> None:
        result, index, cornered = self.result, self.index, self.solution.cornered
        held = self.blocked if cornered is None else self.blocked | cornered
        result.converged[index] = True
        pinned = self._pin()
        self._split(~(held | pinned), np.asarray(pinned.any(axis=1)))
        self._on_kinks(held & ~pinned)
        if isinstance(self.model, FamilyModel) and held.any():
            result.values[index] = self.model.onto_rows(result.values[index], self._moved_by(held), index)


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
    flags, converged = np.zeros((4, *values.shape), bool), solution.status <= Status.CORNER
    result = Curvature(values, jacobian, solution.inverse, converged, flags[0], flags[1], flags[2], flags[3])
    if solution.worst == Status.CONVERGED:
        result.all_regular = not model.unidentified
    else:
        result.working_cov = np.where(solution.settled[:, None, None], solution.inverse, np.nan)
        if len(index := owners[solution.settled & (solution.status > Status.CONVERGED)]):
            _Irregular(model, solution, index, result).fill()
    if model.unidentified:
        result.on_ridge |= np.isin(model.names, model.unidentified)
    return result
