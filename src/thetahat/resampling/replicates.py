"""Resampled data as frequencies on the original rows, and refits of a batch of replicates."""

import numpy as np

from thetahat.arrays import Floats, Ints
from thetahat.model.climbing import climb
from thetahat.model.false_tops import ran_away
from thetahat.model.maximum import find_maximum
from thetahat.model.measures import angles, is_multimodal, turned_toward
from thetahat.model.protocol import RowModel
from thetahat.solver import Solution

_SCOUTS = 16


def _tallies(generator: np.random.Generator, count: int, draws: int, units: int) -> Floats:
    """(count, units): how often each unit comes up in `draws` draws with replacement."""
    chosen = generator.integers(units, size=(count, draws)) + units * np.arange(count)[:, None]
    return np.bincount(chosen.ravel(), minlength=count * units).reshape(count, units).astype(float)


def resampled_cases(model: RowModel, generator: np.random.Generator, count: int, draws: int) -> RowModel:
    """`draws` observations for each replicate. Frequency weights count as that many rows."""
    if model.weights is None:
        return model.reweighted(_tallies(generator, count, draws, model.rows))
    shares = model.weights[0] / model.weights[0].sum()
    return model.reweighted(generator.multinomial(draws, shares, size=count).astype(float))


def resampled_clusters(
    model: RowModel, generator: np.random.Generator, count: int, clusters: Ints
) -> RowModel:
    total = int(clusters.max()) + 1
    times = _tallies(generator, count, total, total)[:, clusters]
    return model.reweighted(times if model.weights is None else times * model.weights)


def moved_to(model: RowModel, parameters: Floats) -> Floats:
    """The point with these parameters in each problem."""
    return model.working(np.tile(parameters, (model.count, 1)), np.arange(model.count))


def refit(model: RowModel, near: Floats) -> Solution:
    """Each problem's maximum, given points that are likely to be close. Angles stay on their side."""
    solution = _maxima(model, near)
    for j in angles(model).values():
        solution.points[:, j] = turned_toward(solution.points[:, j], near[:, j])
    return solution


def _maxima(model: RowModel, near: Floats) -> Solution:
    objective, owners = model.objective, np.arange(model.count)
    if objective.has_edges or objective.has_kinks:  # the family's own start is usually the corner itself
        return find_maximum(model, {})
    solution = climb(objective, near, owners, model.reach)
    spurious, ordered = model.spurious(solution.points, owners), model.canonical(solution.points, owners)
    doubtful = np.zeros(model.count, bool) if spurious is None else spurious.copy()
    if ordered is not None and not angles(model):  # an angle that passes pi keeps its label
        doubtful |= (ordered != solution.points).any(axis=1)

    def search(index: Ints) -> None:
        if len(index):
            solution.put(index, find_maximum(model.select(index), {}, near[index]))

    # A full search is costly where there is no maximum, so a few show whether it rescues any.
    hopeless = ran_away(solution, model.reach) & (not is_multimodal(model))
    stuck = owners[~(solution.settled | doubtful | hopeless)]
    search(stuck[:_SCOUTS])
    doubtful[stuck[_SCOUTS:]] = solution.settled[stuck[:_SCOUTS]].any()
    search(owners[doubtful])
    return solution
