"""The method of moments for any family, with the moments by quadrature or summation."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from thetahat.arrays import Floats, Ints
from thetahat.errors import ModelError
from thetahat.model.probing import units
from thetahat.model.rows import FamilyModel
from thetahat.solver import newton
from thetahat.studies.bounds import free_of_the_data

_STEP = 1e-6  # of a difference, in the coordinates' units
_SHARPNESS = 1e14  # makes the solver's stopping rule one on the digits of the gaps
_MATCHED = 1e-6
_REMOTE = 1e-18  # a moment does not exist if it rests on nodes less likely than this
_MOST_ORDERS = 12


def _family_moments(model: FamilyModel, points: Floats, owners: Ints, highest: int) -> Floats:
    """(points, orders): the mean, then the central moments. One that does not exist is NaN."""
    arguments = model.arguments(points, owners)[:, :, 0]
    moments, usable = np.full((len(points), highest), np.nan), np.isfinite(arguments).all(axis=1)
    if not (count := int(usable.sum())):
        return moments
    nodes = model.family.expectation_nodes(list(arguments[usable].T))
    mean = np.bincount(nodes.owner, nodes.probability * nodes.x, count)
    gaps, terms = nodes.x - mean[nodes.owner], nodes.probability
    remote, exists = nodes.probability < _REMOTE, np.bincount(nodes.owner, minlength=count) > 0
    for order in range(highest):
        terms = terms * gaps
        tail = np.bincount(nodes.owner[remote], abs(terms[remote]), count)
        exists &= tail <= 0.02 * np.bincount(nodes.owner, abs(terms), count)
        moments[usable, order] = np.where(
            exists, np.bincount(nodes.owner, terms, count) if order else mean, np.nan
        )
    return moments


def _shapes(moments: Floats, centre: Floats, spread: Floats) -> Floats:
    """The moments free of units, on scales where they are nearly linear in the parameters."""
    shapes = np.empty(moments.shape)
    shapes[:, 0] = (moments[:, 0] - centre) / spread
    for order in range(2, moments.shape[1] + 1):
        ratio = moments[:, order - 1] / (spread**2 if order == 2 else moments[:, 1] ** (order / 2))
        shapes[:, order - 1] = np.arcsinh(ratio) if order % 2 else np.log(ratio)
    return np.arcsinh(shapes)


def _spread(y: Floats) -> Floats:
    spread: Floats = np.where(np.ptp(y, axis=1) > 0, y.std(axis=1), abs(y[:, 0]) + (y[:, 0] == 0))
    return spread


@dataclass
class _Gaps:
    """Between the family's moments of these orders and each sample's."""

    model: FamilyModel
    orders: Sequence[int]
    lengths: Floats

    def __post_init__(self) -> None:
        y, self._highest = self.model.y, max(self.orders)
        self._mean, self._spread = y.mean(axis=1), _spread(y)
        gaps = y - self._mean[:, None]
        self._central = np.array([(gaps**order).mean(axis=1) for order in range(self._highest + 1)])

    def __call__(self, points: Floats, owners: Ints) -> Floats:
        own = _family_moments(self.model, points, owners, self._highest)
        # A mean that is not matched is known, so the sample's moments are taken about it.
        centre = self._mean[owners] if 1 in self.orders else own[:, 0]
        shift, scale = self._mean[owners] - centre, (self._mean[owners], self._spread[owners])
        about_centre = [
            sum(
                math.comb(order, j) * self._central[j, owners] * shift ** (order - j)
                for j in range(order + 1)
            )
            for order in range(2, self._highest + 1)
        ]
        seen = np.transpose([centre, *about_centre])
        return (_shapes(own, *scale) - _shapes(seen, *scale))[:, np.array(self.orders) - 1]

    def with_slopes(self, points: Floats, owners: Ints) -> tuple[Floats, Floats]:
        """The gaps (points, orders), and their differences (points, coordinates, orders)."""
        size, steps = points.shape[1], _STEP * self.lengths[owners]
        around = points[:, None] + steps[:, None] * np.eye(1 + size, size, -1)
        gaps = self(around.reshape(-1, size), owners.repeat(1 + size)).reshape(len(points), 1 + size, -1)
        return gaps[:, 0], (gaps[:, 1:] - gaps[:, :1]) / steps[:, :, None]

    def jets(self, points: Floats, owners: Ints) -> Floats:
        """Of minus half the gaps' squared length, with Gauss and Newton's Hessian."""
        gaps, slopes = self.with_slopes(points, owners)
        value, gradient = (gaps**2).sum(axis=1) / 2, (slopes @ gaps[:, :, None])[:, :, 0]
        bends = (slopes @ slopes.swapaxes(1, 2)).reshape(len(points), -1)
        return -_SHARPNESS * np.column_stack([value, gradient, bends])


def _candidates(model: FamilyModel) -> tuple[Floats, Floats]:
    """(problems, candidates, coordinates): the family's start, then moves along each axis, since it may
    lack the moments that its neighbours have. Also the coordinates' units."""
    starts, owners = model.starts(model.origin.start)[:, 0], np.arange(model.count)
    lengths = units(model.objective, starts, owners, model.reach)
    if model.objective.has_edges:  # the likelihood's lengths are those of the way to the edge
        lengths = np.where(np.isinf(model.reach), _spread(model.y)[:, None], 1)
    axes = np.eye(starts.shape[1])
    moves = np.vstack([0 * axes[:1], *[stride * axes for stride in (1, -1, 3, -3, 10, -10)]])
    return starts[:, None] + moves * lengths[:, None], lengths


def _independent(slopes: Floats) -> list[int]:
    """The lowest orders that each say something new of the parameters, given (coordinates, orders)."""
    chosen: list[int] = []
    for order in np.flatnonzero(np.isfinite(slopes).all(axis=0)).tolist():
        if np.linalg.matrix_rank(slopes[:, [*chosen, order]], tol=1e-4) > len(chosen):
            chosen.append(order)
    return [order + 1 for order in chosen]


def telling_orders(model: FamilyModel) -> list[int]:
    """The orders to match: the lowest that determine the parameters, such as 1, 2 and 4 for Student's t."""
    model, size = free_of_the_data(model), len(model.names)
    (candidates, lengths), highest = _candidates(model), min(2 * size + 2, _MOST_ORDERS)
    found: list[list[int]] = []
    for point in candidates[0]:
        steps = 1e-3 * np.diag(lengths[0])
        moments = _family_moments(
            model, np.vstack([point + steps, point - steps]), np.zeros(2 * size, int), highest
        )
        shapes = _shapes(moments, model.y[0].mean(), _spread(model.y[:1]))
        slopes = (shapes[:size] - shapes[size:]) / 2e-3
        scales = np.nan_to_num(abs(slopes)).max(axis=1, keepdims=True)
        found.append(_independent(slopes / np.where(scales > 1e-9, scales, np.inf)))
        if found[-1] == list(range(1, size + 1)):
            break
    if complete := [orders for orders in found if len(orders) == size]:
        return min(complete, key=sum)
    raise ModelError(
        f"{model.family.name} lacks the moments to determine {', '.join(model.names)}, at least near these "
        "data. Use maximum likelihood, or fix a parameter."
    )


def matched(model: FamilyModel, orders: Sequence[int]) -> Floats:
    """(problems, parameters): those with each sample's moments, or NaN where no member has them."""
    model, owners = free_of_the_data(model), np.arange(model.count)
    candidates, lengths = _candidates(model)
    gaps, points, waiting = _Gaps(model, orders, lengths), np.full(lengths.shape, np.nan), owners
    untried = np.full(model.count, 3)  # starts that each problem may still climb from
    for starts in candidates.swapaxes(0, 1):
        if not len(waiting := waiting[np.isnan(points[waiting, 0]) & (untried[waiting] > 0)]):
            break
        if len(index := waiting[np.isfinite(gaps(starts[waiting], waiting)).all(axis=1)]):
            ends = newton(gaps.jets, starts[index], index, model.reach, 40).points
            solved = (abs(gaps(ends, index)) < _MATCHED).all(axis=1)
            points[index[solved]], untried[index] = ends[solved], untried[index] - 1
    values = model.parameters(points, owners)[0]
    return model.family.canonical(values) if model.family.canonical and model.layout.is_free else values
