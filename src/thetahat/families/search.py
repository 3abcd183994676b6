"""Start values: the family's own, or the best of a grid scaled to the data, evaluated as one batch."""

import math
from collections.abc import Mapping, Sequence
from functools import lru_cache

import numpy as np

from thetahat.arrays import Floats, Ints
from thetahat.calculus import Node, Program, symbol, weigh
from thetahat.calculus.program import NO_CONSTANTS
from thetahat.families.base import Family
from thetahat.families.density import X
from thetahat.families.dimensions import Dimension, dimensions
from thetahat.families.domains import Domain
from thetahat.families.sample import Sample

_LEVELS = (np.arange(23) + 0.5) / 23
_MAX_GRID = 1500
_SCOUTS = 4  # in a large batch, these few samples choose the grid points that the others try


class _Guesses:
    """Values that a parameter often has, for samples with these order statistics.

    None is a round number, at which a density with a missing constant could pass for a proper one.
    """

    def __init__(self, rows: Floats) -> None:
        ranked = rows[0] if len(rows) == 1 else rows.T  # numbers are ten times quicker than arrays of one
        least, low, middle, high, most = ranked[0], ranked[6], ranked[12], ranked[18], ranked[-1]
        level = abs(ranked[1:-1]).sum(axis=0) / len(_LEVELS)
        spread = np.where(high > low, 0.74 * (high - low), np.where(most > least, (most - least) / 4, level))[
            ()
        ]
        self._middle, self._level, self._spread, self._one = middle, level, spread, level**0
        self._places = [middle, low, high, least - 0.1 * spread, most + 0.1 * spread]
        self._extremes = [0.99 * least, 1.01 * most, 1.1 * (most - least)]

    def _numbers(self, *values: float) -> list[Floats]:
        return [value * self._one for value in values]

    def _real(self, power: int | None) -> list[Floats]:
        level, spread = self._level, self._spread
        if power is None:
            logs = [np.log(level), np.log(spread), -np.log(level), np.log(self._middle)]
            return [*self._numbers(0.11, -0.6, 1.3), *self._places, *logs, 0.1 / spread]
        multiples = [value * spread**power for value in (0.11, -0.13, -0.6, 1.3, -2.3, 3.1)]
        return multiples + [place**power for place in self._places if power]

    def _positive(self, power: int | None) -> list[Floats]:
        level, spread = self._level, self._spread
        ratio = level / spread
        shapes = [*self._numbers(0.37, 1.13, 2.7, 9.1), ratio**2, 1 / ratio]
        lengths = [spread, level, spread / ratio, *self._extremes]
        if power is None:
            return [*shapes, *lengths, 1 / spread, 1 / level, spread**2, spread**-2, ratio / spread]
        if power == 0:
            return [*shapes, ratio]
        return [length**power for length in (*lengths, 0.2 * spread, 0.5 * spread, 3 * level)]

    def table(self, domain: Domain, dimension: Dimension) -> Floats:
        """(samples, guesses)"""
        link = domain.link
        if dimension.is_location:
            guesses = [*self._places, self._places[3] - self._spread, self._places[4] + self._spread]
        elif link.name == "identity":
            guesses = self._real(dimension.power)
        elif link.name == "log":
            side = 1 if domain.high == math.inf else -1
            guesses = [link.inverse(side * np.log(size)) for size in self._positive(dimension.power)]
        else:
            guesses = self._numbers(*[link.inverse(t) for t in (0.1, -3.1, -1.1, 1.2, 3.3)])
            if dimension.power != 0:
                guesses += [self._middle, self._level, self._spread, 1 / (1 + self._level)]
        table = np.array(guesses).reshape(len(guesses), -1).T
        if domain.contains(table).all():
            return table
        first = np.where(domain.contains(table[:, :1]), table[:, :1], link.inverse(0.12))
        return np.where(domain.contains(table), table, first)


@lru_cache(maxsize=64)
def _grid(sizes: tuple[int, ...]) -> Ints:
    if math.prod(sizes) <= _MAX_GRID:
        return np.indices(sizes).reshape(len(sizes), -1).T
    return np.random.default_rng(0).integers(0, sizes, (_MAX_GRID, len(sizes)))


@lru_cache(maxsize=256)
def _scorer(graph: Node, parameters: tuple[Node, ...], known: tuple[Node, ...]) -> Program:
    weight = symbol("weight")
    return Program(parameters, [], [X, weight, *known], sums=[weigh(weight, graph)])


def _representatives(family: Family, sample: Sample) -> tuple[Floats, list[Floats]]:
    """Order statistics of each sample, and the columns to score on. The extremes count for little
    but keep the start inside a support that moves."""
    count = len(sample)
    rows, inner = np.empty((count, len(_LEVELS) + 2)), sample.thinned.quantiles(_LEVELS)
    rows[:, 0], rows[:, -1] = sample.minimum, sample.maximum
    rows[:, 1:-1] = (np.floor(inner) if family.support.discrete else inner).T
    if family.known and sample.trials is not None:
        few = slice(None, None, 1 + sample.y.shape[1] // 64)
        weights = np.ones_like(sample.y) if sample.weights is None else sample.weights
        return rows, [sample.y[:, few], weights[:, few], sample.trials[:, few]]
    weights = np.ones((1, rows.shape[1]))
    weights[0, 0] = weights[0, -1] = min(0.5, len(_LEVELS) / sample.y.shape[1])
    return rows, [rows, weights]


def search(family: Family, sample: Sample, held: Mapping[str, float], keep: int) -> Floats:
    """(samples, keep, parameters): the best points of the grid, best first."""
    count, size = len(sample), len(family.parameters)
    rows, columns = _representatives(family, sample)
    scorer = _scorer(family.graph, tuple(family.symbols[:size]), tuple(family.symbols[size:]))
    columns = scorer.prepare(NO_CONSTANTS, columns)
    domains = tuple(family.parameters.values())
    kinds = [Dimension()] * size if family.known else dimensions(family.graph, family.support, domains)
    usual = _Guesses(rows)
    guesses = [
        np.full((count, 1), held[name]) if name in held else usual.table(domain, kind)
        for name, domain, kind in zip(family.parameters, domains, kinds, strict=True)
    ]

    def score(points: Floats) -> Floats:
        owners = np.arange(len(points)).repeat(points.shape[1])
        scores = scorer.run(points.reshape(-1, size), owners, NO_CONSTANTS, columns)[0].reshape(
            points.shape[:2]
        )
        return np.where(scores < np.inf, scores, -np.inf)

    def at(grid: Ints, samples: int) -> Floats:
        points = np.empty((samples, *grid.shape))
        for j, guess in enumerate(guesses):
            points[:, :, j] = guess[:samples].take(grid[:, j], axis=1)
        return points

    def best(points: Floats, number: int) -> Floats:
        return points[np.arange(len(points))[:, None], (-score(points)).argsort(axis=1)[:, :number]]

    grid = _grid(tuple(guess.shape[1] for guess in guesses))
    if count > 4 * _SCOUTS:
        grid = grid[np.unique(np.argsort(-score(at(grid, _SCOUTS)), axis=1)[:, : max(keep, 4)])]
    points = best(at(grid, count), keep)
    if len(grid) == _MAX_GRID:  # a sparse grid: improve each point one parameter at a time
        for j in [*range(size)] * 2:
            for k in range(points.shape[1]):
                varied = np.repeat(points[:, k, None], guesses[j].shape[1] + 1, axis=1)
                varied[:, 1:, j] = guesses[j]
                points[:, k] = best(varied, 1)[:, 0]
    return points


def own_starts(family: Family, sample: Sample) -> Floats:
    """(samples, candidates, parameters) from the family's `start`, or from a search if it has none."""
    size = len(family.parameters)
    if family.start is None:
        many = len(sample) > 4 * _SCOUTS
        return search(
            family, sample, {}, keep=(1 if size < 3 else 3) if many else 2 + size + size * (size > 3)
        )
    given = family.start(sample)
    return _stacked(family, sample, given if isinstance(given, list) else [given])


def further_starts(family: Family, sample: Sample) -> Floats:
    """The family's first start, and then those that it keeps for cases of doubt."""
    further = family.further_starts(sample) if family.further_starts else []
    return np.concatenate([own_starts(family, sample)[:, :1], _stacked(family, sample, further)], axis=1)


def _stacked(family: Family, sample: Sample, candidates: Sequence[Sequence[Floats]]) -> Floats:
    starts = np.empty((len(sample), len(candidates), len(family.parameters)))
    for k, candidate in enumerate(candidates):
        for j, value in enumerate(candidate):
            starts[:, k, j] = value
    return starts
