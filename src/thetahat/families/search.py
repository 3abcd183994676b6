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
from thetahat.families.domains import Domain
from thetahat.families.sample import Sample

_LEVELS = (np.arange(23) + 0.5) / 23
_MAX_GRID = 1500
_SCOUTS = 4  # in a large batch, these few samples choose the grid points that the others try


def _guesses(domain: Domain, rows: Floats) -> Floats:
    """(samples, guesses): values that a parameter with this domain often has for such data.

    None is a round number, at which a density with a missing constant could pass for a proper one.
    """
    least, most = rows[:, 0], rows[:, -1]
    low, middle, high = rows[:, 6], rows[:, 12], rows[:, 18]
    level = abs(rows[:, 1:-1]).mean(axis=1)
    spread = np.where(high > low, 0.74 * (high - low), np.where(most > least, (most - least) / 4, level))
    one = np.ones(len(rows))
    if domain.link.name == "identity":
        logs = np.log(level), np.log(spread)
        guesses = [
            0.11 * one,
            -0.6 * one,
            1.3 * one,
            middle,
            low,
            high,
            least - 0.1 * spread,
            most + 0.1 * spread,
        ]
        guesses += [logs[0], logs[1], -logs[0], 0.1 / spread, np.log(middle)]
    elif domain.link.name == "log":
        ratio = level / spread
        sizes = [
            0.37 * one,
            1.13 * one,
            2.7 * one,
            9.1 * one,
            spread,
            level,
            1 / spread,
            1 / level,
            spread**2,
        ]
        sizes += [spread**-2, ratio**2, 1 / ratio, spread / ratio, ratio / spread, 0.99 * least, 1.01 * most]
        sizes += [1.1 * (most - least)]
        guesses = [
            domain.link.inverse(np.log(size) * (1 if domain.high == math.inf else -1)) for size in sizes
        ]
    else:
        guesses = [domain.link.inverse(t) * one for t in (-3.1, -1.1, 0.1, 1.2, 3.3)]
        guesses += [middle, level, spread, 1 / (1 + level)]
    table = np.array(guesses).T
    return np.where(domain.contains(table), table, table[:, :1])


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
    ends = [np.broadcast_to(end, count) for end in (sample.minimum, sample.maximum)]
    inner = sample.thinned.quantiles(_LEVELS)
    rows = np.column_stack([ends[0], (np.floor(inner) if family.support.discrete else inner).T, ends[1]])
    if family.known and sample.trials is not None:
        few = slice(None, None, 1 + sample.y.shape[1] // 64)
        weights = np.ones_like(sample.y) if sample.weights is None else sample.weights
        return rows, [sample.y[:, few], weights[:, few], sample.trials[:, few]]
    end_weight = min(0.5, len(_LEVELS) / sample.y.shape[1])
    return rows, [rows, np.array([[end_weight, *np.ones(len(_LEVELS)), end_weight]])]


def search(family: Family, sample: Sample, held: Mapping[str, float], keep: int) -> Floats:
    """(samples, keep, parameters): the best points of the grid, best first."""
    count, size = len(sample), len(family.parameters)
    rows, columns = _representatives(family, sample)
    scorer = _scorer(family.graph, tuple(family.symbols[:size]), tuple(family.symbols[size:]))
    columns = scorer.prepare(NO_CONSTANTS, columns)
    by_domain = {domain: _guesses(domain, rows) for domain in set(family.parameters.values())}
    guesses = [
        np.full((count, 1), held[name]) if name in held else by_domain[domain]
        for name, domain in family.parameters.items()
    ]

    def score(points: Floats) -> Floats:
        owners = np.repeat(np.arange(len(points)), points.shape[1])
        scores = scorer.run(points.reshape(-1, size), owners, NO_CONSTANTS, columns)[0].reshape(
            points.shape[:2]
        )
        return np.where(scores < np.inf, scores, -np.inf)

    def at(grid: Ints, samples: int) -> Floats:
        return np.stack([guess[:samples, grid[:, j]] for j, guess in enumerate(guesses)], axis=2)

    def best(points: Floats, number: int) -> Floats:
        return np.take_along_axis(points, np.argsort(-score(points), axis=1)[:, :number, None], axis=1)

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
    candidates: Sequence[Sequence[Floats]] = given if isinstance(given, list) else [given]
    starts = np.empty((len(sample), len(candidates), size))
    for k, candidate in enumerate(candidates):
        for j, value in enumerate(candidate):
            starts[:, k, j] = value
    return starts
