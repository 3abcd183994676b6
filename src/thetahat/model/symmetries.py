"""Relabellings of a user's function that change nothing, such as swapping two exponential terms.

Rounding can decide which of the equivalent maxima a search finds. The one reported is the nearest to
the user's start.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import lru_cache
from itertools import combinations, islice
from typing import TYPE_CHECKING

import numpy as np

from thetahat.arrays import Floats, Ints
from thetahat.calculus import Node, evaluate, symbol

if TYPE_CHECKING:
    from thetahat.model.rows import FamilyModel

_MAX_TRIED = 4000
_TRIAL_POINTS = 3


def _relabellings(size: int) -> Iterator[tuple[Ints, Floats]]:
    """Orders and signs: up to three changes of sign, or three swaps."""
    places = np.arange(size)
    for count in (1, 2, 3):
        for flipped in combinations(range(size), count):
            yield places, np.where(np.isin(places, flipped), -1.0, 1.0)
        for pairs in combinations(combinations(range(size), 2), count):
            if len({place for pair in pairs for place in pair}) == 2 * count:
                order = places.copy()
                order[np.ravel(pairs)] = np.fliplr(pairs).ravel()
                yield order, np.ones(size)


@lru_cache(maxsize=256)
def _symmetries(graphs: tuple[Node, ...], coefficients: tuple[Node, ...]) -> list[tuple[Ints, Floats]]:
    """The relabellings of the coefficients that leave every graph's values alone."""
    own = {node.data for node in coefficients}
    others = [symbol(name) for name in sorted({name for graph in graphs for name in graph.symbols} - own)]
    generator, size = np.random.default_rng(0), len(coefficients)
    point, rest = (generator.uniform(0.5, 1.5, (count, _TRIAL_POINTS)) for count in (size, len(others)))
    tried = list(islice(_relabellings(size), _MAX_TRIED))
    moved = np.stack([point, *[point[order] * signs[:, None] for order, signs in tried]], axis=1)
    values = np.array(evaluate(graphs, [*coefficients, *others], [*moved, *rest]))
    same = (abs(values[:, 1:] - values[:, :1]) < 1e-12 * abs(values[:, :1])).all(axis=(0, 2))
    return [relabelling for relabelling, flag in zip(tried, np.asarray(same), strict=True) if flag]


def _nearest(values: Floats, start: Floats, relabellings: list[tuple[Ints, Floats]]) -> Floats:
    """Each row of values, relabelled to have the start's signs, and then its order of sizes."""

    def distance(rows: Floats) -> Floats:
        ratios = np.log((abs(rows) + 1e-30) / (abs(start) + 1e-30))
        return np.asarray((ratios**2 + 1e4 * (rows * start < 0)).sum(axis=1, keepdims=True))

    for order, signs in relabellings * 3:
        other = values[:, order] * signs
        values = np.where(distance(other) < distance(values) - 1e-9, other, values)
    return values


def nearest_labelling(model: FamilyModel, points: Floats) -> Floats | None:
    """The equivalent points that are most like the user's start, or None if there are no others."""
    names, layout = model.layout.coefficients, model.layout
    relabellings = names and _symmetries(layout.nonlinear, tuple(layout.scalars[name][0] for name in names))
    if not relabellings or not set(names) <= set(model.origin.start):
        return None
    columns, start = model.coordinates_of(names), np.array([model.origin.start[name] for name in names])
    moved = points.copy()
    moved[:, columns] = _nearest(points[:, columns], start, relabellings)
    return moved
