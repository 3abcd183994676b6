"""The posterior's density in working coordinates, where it is a measure and no choice of parameters shows."""

from typing import cast

import numpy as np

from thetahat.arrays import Flags, Floats
from thetahat.calculus.program import FIRST
from thetahat.errors import ModelError
from thetahat.inference.fitted import Fitted
from thetahat.inference.panels import FARTHEST
from thetahat.inference.quantity import Quantity
from thetahat.model.climbing import climb
from thetahat.model.maximum import find_maximum
from thetahat.model.penalised import unpenalised
from thetahat.model.priors import WithPrior
from thetahat.model.probing import units
from thetahat.model.protocol import Model
from thetahat.native.threads import slices
from thetahat.solver import Solution, Status, newton

_LOG_RANGE = 300.0  # of a log or a logit: the square of its exponential is still a float
_POINTS_AT_ONCE, _MOST_RIDGES = 2**15, 8


class NoPosterior(ModelError):
    """The posterior is improper, or cannot be found."""


def summit(mode: Fitted) -> Fitted:
    """The density's highest point. It is inside the ranges even where the user's mode is at an end."""
    model = cast(WithPrior, mode.model).in_coordinates()
    solution = find_maximum(model, {}, mode.point[None] if mode.is_regular else None)
    if mode.is_regular and not solution.settled[0] and len(mode.point) <= 2:
        # It may rise to an infinite edge, whose mass quadrature can judge. That needs only a centre.
        solution = mode.solution.take(FIRST)
        solution.jets[:, 0] = model.objective.values(solution.points, FIRST)
    return Fitted.at(model, solution)


def _covariances(model: Model, peaks: Solution) -> Floats:
    """Laplace's, or on a corner or a level top, lengths over which the density changes."""
    owners = np.zeros(len(peaks.points), np.int64)
    regular = peaks.status == Status.CONVERGED
    if regular.all():
        return peaks.inverse
    lengths = units(model.objective, peaks.points, owners, model.reach)
    bends = -np.einsum("bii->bi", peaks.hessian)
    lengths = np.where(bends > 0, np.minimum(lengths, 1 / np.sqrt(bends)), lengths)
    return np.where(regular[:, None, None], peaks.inverse, lengths[:, None] ** 2 * np.eye(lengths.shape[1]))


class PosteriorDensity:
    """It is 1 at the highest of its `peaks`, which is the first. It may raise `NoPosterior`."""

    def __init__(self, top: Fitted, others: Solution | None) -> None:
        self.model, self.top, self.size = top.model, top, len(top.point)
        # The prior and the data may each hold a peak, too far apart for a search about one to find the other.
        starts = np.vstack([self.model.starts({})[0, -2:], *([] if others is None else [others.points])])
        found = climb(self.model.objective, starts, np.zeros(len(starts), np.int64), self.model.reach)
        self.peaks, self.covariances = top.point[None], _covariances(self.model, top.solution)
        self.lengths = np.sqrt(self.covariances[0].diagonal())
        heights = self._labelled(found.points, found.values - top.loglik)
        rivals = np.flatnonzero((found.status == Status.CONVERGED) & (heights > -30))
        for index in rivals.tolist():
            if (abs(found.points[index] - self.peaks) > 0.5 * self.lengths).any(axis=1).all():
                self.peaks = np.vstack([self.peaks, found.points[index]])
                self.covariances = np.vstack([self.covariances, found.inverse[index, None]])
        slopes = top.curvature.jacobian[0][np.isin(self.model.names, self.model.coefficients)]
        self._is_log = np.isfinite(self.model.reach[0]) & ~slopes.any(axis=0)
        self._origin = np.where(self._is_log & ~top.is_regular, 0, top.point)
        self._limits = np.where(self._is_log, _LOG_RANGE, FARTHEST / 10 * self.lengths)
        self._refuse_level_rays()
        self._refuse_level_ridges()
        if not top.solution.settled[0]:
            raise NoPosterior(
                "The posterior's density has no peak that could be found, so it may be improper. "
                "Give every parameter a proper prior, or try other values in start=."
            )

    def _unbounded_logs(self, points: Floats) -> Floats:
        parts = [
            self.model.objective.values(points[span], np.zeros(span.stop - span.start, np.int64))
            for span in slices(len(points), _POINTS_AT_ONCE)
        ]
        logs = np.concatenate([np.empty(0), *parts]) - self.top.loglik
        return np.where(logs < np.inf, logs, -np.inf)

    def logs(self, points: Floats) -> Floats:
        logs, inside = np.full(len(points), -np.inf), (abs(points - self._origin) <= self._limits).all(axis=1)
        logs[inside] = self._labelled(points[inside], self._unbounded_logs(points[inside]))
        return logs

    def _labelled(self, points: Floats, logs: Floats) -> Floats:
        """With no mass at a point that only swaps the labels of another, as a mixture's components can."""
        usual = (
            unpenalised(self.model).canonical(points, np.zeros(len(points), np.int64)) if len(logs) else None
        )
        if usual is not None:
            swapped = np.flatnonzero((usual != points).any(axis=1))
            copies = np.isclose(self._unbounded_logs(usual[swapped]), logs[swapped], 1e-9, 1e-6)
            logs[swapped[copies]] = -np.inf
        return logs

    def linked(self, quantity: Quantity, points: Floats) -> Floats:
        """The quantity on its link scale."""
        if quantity.row is not None:
            return points @ quantity.row
        parts = [
            quantity.at(self.model.parameters(points[span], np.zeros(span.stop - span.start, np.int64))[0])
            for span in slices(len(points), max(1, 32 * _POINTS_AT_ONCE // self.size**2))
        ]
        return np.clip(quantity.domain.link.forward(np.concatenate(parts)), -1e300, 1e300)  # type: ignore[no-any-return]

    def _improper(self, direction: Floats, verdict: str) -> NoPosterior:
        slopes = self.model.parameters(self._origin[None], FIRST)[1][0] * self.lengths
        moves = slopes @ (direction / self.lengths) / np.linalg.norm(slopes, axis=1)
        position = int(np.nan_to_num(abs(moves)).argmax())
        name, domain = self.model.names[position], self.model.domains[position]
        end = domain.high if moves[position] > 0 else domain.low
        return NoPosterior(
            f"The posterior is {verdict}: its mass does not die out as {name} goes to {end:g}, so there are "
            f"no credible intervals. Give {name} a proper prior that falls off there."
        )

    def _refuse_level_rays(self) -> None:
        """However low a plateau lies, its mass is infinite."""
        rays, solution = [np.diag(self.lengths)], self.top.solution
        if not self.top.is_regular:
            bends = np.nan_to_num(
                -solution.hessian[0] * np.outer(self.lengths, self.lengths), posinf=0, neginf=0
            )
            rays += [np.linalg.eigh(bends)[1].T[:4] * self.lengths, solution.points - solution.starts]
        moves = np.vstack([*rays, *[-ray for ray in rays]])
        # Not so far that rounding in a ridge's direction takes the ray off it.
        limits = np.where(self._is_log, _LOG_RANGE, 1e8 * self.lengths)
        moves = moves / (abs(moves) / limits).max(axis=1, keepdims=True)
        near, far = (self._unbounded_logs(self._origin + share * moves) for share in (0.5, 1))
        # Along a plain coordinate even 1 / x has no finite integral.
        needed = np.where((abs(moves) / limits)[:, self._is_log].max(axis=1, initial=0) > 0.5, 0, np.log(2))
        if (level := (near > -1e6) & (near - far < needed + 1e-3)).any():
            raise self._improper(moves[np.where(level, far, -np.inf).argmax()], "improper")

    def _refuse_level_ridges(self) -> None:
        """The same for a log's own marginal density, by Laplace's method, since a ridge may bend or widen."""
        if self.size == 1 or self.model.objective.numerical or cast(WithPrior, self.model).prior.cost:
            return
        axes = np.eye(self.size)[self._is_log][:_MOST_RIDGES]
        moves = np.vstack([axes, -axes])
        points, held, heights = np.tile(self._origin, (len(moves), 1)), moves != 0, []
        owners, reach = np.zeros(len(moves), np.int64), np.where(held, 0, self.model.reach)
        for share in (0.25, 0.5) if len(moves) else ():
            starts = np.where(held, self._origin + share * _LOG_RANGE * moves, points)
            found = newton(self.model.objective.jets, starts, owners, reach, 40)
            bends = np.where(held[:, None] | held[:, :, None], np.eye(self.size), -found.hessian)
            height = found.values - self.top.loglik - np.linalg.slogdet(np.nan_to_num(bends))[1] / 2
            points = found.points
            heights.append(np.where((found.status == Status.CONVERGED) & np.isfinite(height), height, np.nan))
        if heights and (level := (heights[0] > -1e6) & (heights[0] - heights[1] < 1e-3)).any():
            raise self._improper(moves[level.argmax()] * self.lengths, "improper")

    def refuse_mass_at_walls(self, points: Floats, weights: Floats) -> None:
        """Mass near the limits of the arithmetic means that there is more beyond them."""
        offsets = (points - self._origin) / self._limits
        outer: Flags = abs(offsets) > np.where(self._is_log, 0.8, 0.01)
        shares = weights @ outer / weights.sum()
        if shares.max() > 1e-4:
            axis = np.arange(self.size) == shares.argmax()
            side = np.sign(weights @ (outer * offsets))[axis] or 1
            raise self._improper(axis * side * self.lengths, "improper, or too nearly so to integrate")
