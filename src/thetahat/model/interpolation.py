"""A smooth and costly function at many points, from Chebyshev series in boxes that hold the points.

A box whose series has not died out is split, and one with few points is left to the function itself.
"""

from collections.abc import Callable
from functools import cache

import numpy as np
from numpy.polynomial import chebyshev

from thetahat.arrays import Floats, Ints
from thetahat.native.threads import slices

# (variables, points) -> (outputs, points) of values, and of the sizes that their errors are relative to
Costly = Callable[[Floats], tuple[Floats, Floats]]

_DEGREE = 16
_NODES = chebyshev.chebpts2(_DEGREE + 1)  # with the ends, so that a kink near one shows
_TO_SERIES = np.linalg.inv(chebyshev.chebvander(_NODES, _DEGREE))
_TOLERANCE = 1e-10  # of the last terms; a quadrature is no smoother than a tenth of this
_WORTHWHILE = 3  # points for each node of a box
_BLOCK = 4096


@cache
def _grid(variables: int) -> Floats:
    return _NODES[np.indices([_DEGREE + 1] * variables).reshape(variables, -1)]


class _Box:
    """The least box about some of the points. It has a grid along the variables that differ among them."""

    def __init__(self, points: Floats, members: Ints) -> None:
        self.points, self.members = points, members
        low, high = points.min(axis=1), points.max(axis=1)
        self._centre, self._radius = low / 2 + high / 2, high / 2 - low / 2
        self._axes = np.flatnonzero(self._radius)
        self.pays = len(members) >= _WORTHWHILE * (_DEGREE + 1) ** len(self._axes)

    def nodes(self) -> Floats:
        nodes = np.tile(self._centre[:, None], (_DEGREE + 1) ** len(self._axes))
        if len(self._axes):
            nodes[self._axes] += self._radius[self._axes, None] * _grid(len(self._axes))
        return nodes

    def resolve(self, values: Floats, sizes: Floats, result: Floats) -> "list[_Box]":
        """From the function at the nodes, fill in the members' results, or else return two halves."""
        series = values.reshape(-1, *[_DEGREE + 1] * len(self._axes))
        for _ in self._axes:
            series = np.tensordot(series, _TO_SERIES, (1, 1))
        relative = (abs(series).T / (sizes.min(axis=1) + 1e-300)).T
        # For each axis, the largest term of each degree.
        terms = [
            np.moveaxis(relative, axis, 0).reshape(_DEGREE + 1, -1).max(axis=1)
            for axis in range(1, series.ndim)
        ]
        errors = [each[-2:].max() for each in terms]
        if all(error <= _TOLERANCE for error in errors):
            needed = [slice(1 + np.flatnonzero(each > _TOLERANCE / 1000).max(initial=0)) for each in terms]
            result[:, self.members] = self._summed(series[:, *needed])
            return []
        worst = np.argmax(errors if np.isfinite(errors).all() else self._radius[self._axes])
        along = self.points[self._axes[worst]]
        upper = along > np.clip(along.mean(), along.min(), np.nextafter(along.max(), -np.inf))
        return [_Box(self.points.compress(side, axis=1), self.members[side]) for side in (upper, ~upper)]

    def _summed(self, series: Floats) -> Floats:
        result = np.empty((len(series), len(self.members)))
        for span in slices(len(self.members), _BLOCK):
            total = series[..., None]
            for axis in self._axes[::-1]:
                places = (self.points[axis, span] - self._centre[axis]) / self._radius[axis]
                basis = chebyshev.chebvander(places, total.shape[-2] - 1).T
                total = total[..., 0] @ basis if total.shape[-1] == 1 else (total * basis).sum(axis=-2)
            result[:, span] = total
        return result


def interpolated(function: Costly, points: Floats) -> Floats:
    """(outputs, points): the function's values, to 10 digits of their sizes or better."""
    count = points.shape[1]
    if not np.isfinite(points).all() or not (whole := _Box(points, np.arange(count))).pays:
        return function(points)[0]
    boxes, result, left_over = [whole], np.empty(0), []
    while boxes:
        grids = [box.nodes() for box in boxes]
        cuts = np.cumsum([grid.shape[1] for grid in grids[:-1]], dtype=int)
        values, sizes = function(np.hstack(grids))
        result = result if result.size else np.empty((len(values), count))
        found = zip(boxes, np.hsplit(values, cuts), np.hsplit(sizes, cuts), strict=True)
        halves = [half for box, own, scales in found for half in box.resolve(own, scales, result)]
        boxes = [half for half in halves if half.pays]
        left_over += [half.members for half in halves if not half.pays]
    if left_over:
        members = np.concatenate(left_over)
        result[:, members] = function(points[:, members])[0]
    return result
