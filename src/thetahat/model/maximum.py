"""From a model to each problem's maximum: several starts, and a second try."""

from collections.abc import Mapping

import numpy as np

from thetahat.arrays import Floats, Ints
from thetahat.model import effort
from thetahat.model.climbing import climb
from thetahat.model.measures import hides_peaks, pass_cost
from thetahat.model.probing import units
from thetahat.model.protocol import Model
from thetahat.solver import Solution, Status

_CLOSE_RIVAL = 12.0  # in log-likelihood
_FEWEST_SCATTERED, _MOST_SCATTERED, _SCATTER_BUDGET = 10, 128, 40_000
_MAX_CONTESTED_CELLS = 10_000  # rows times problems


def _best_of(model: Model, starts: Floats, problems: Ints) -> Solution:
    count, candidates, size = starts.shape
    owners = problems if candidates == 1 else np.repeat(problems, candidates)
    solution = climb(model.objective, starts.reshape(len(owners), size), owners, model.reach)
    spurious = model.spurious(solution.points, owners)
    if spurious is not None:
        solution.status[spurious & solution.settled] = Status.STALLED
    if candidates == 1:
        return solution
    values = np.where(solution.values < np.inf, solution.values, -np.inf).reshape(count, candidates)
    settled = solution.settled.reshape(count, candidates)
    # Among equals take the first regular one, so that rounding does not choose.
    eligible = np.where(settled | ~settled.any(axis=1, keepdims=True), values, -np.inf)
    top = eligible.max(axis=1, keepdims=True)
    equal = eligible >= top - 1e-8 * (1 + 1e-3 * abs(top))
    rank = np.where(equal, solution.status.reshape(count, candidates), Status.INFEASIBLE + 1)
    best = solution.take(np.arange(count) * candidates + rank.argmin(axis=1))
    if spurious is not None:
        # The starts of a regression share one trend, so their agreement shows little.
        best.contested = (~equal & (values > top - _CLOSE_RIVAL)).any(axis=1) | bool(model.coefficients)
    best.highest = values.max(axis=1)
    return best


def _search_widely(
    model: Model, solution: Solution, problems: Ints, starts: Floats, given: Mapping[str, float]
) -> None:
    """Try the model's further starts, and a seeded scatter about its first ones."""
    first, generator = starts[problems], np.random.default_rng(1)
    count, candidates, size = first.shape
    lengths = units(model.objective, first.reshape(-1, size), np.repeat(problems, candidates), model.reach)
    scattered = int(np.clip(_SCATTER_BUDGET / (count * pass_cost(model)), _FEWEST_SCATTERED, _MOST_SCATTERED))
    turns = np.arange(scattered) % candidates
    moves = lengths.reshape(count, candidates, size)[:, turns] * generator.standard_normal((scattered, size))
    others = np.concatenate([model.more_starts(problems, given), first[:, turns] + moves], axis=1)
    with effort.limited():
        found = _best_of(model, others, problems)
    # That search cut long runs short, so one that is worth having is run again in full.
    gains = ~solution.settled[problems] | (found.values > solution.values[problems])
    if len(cut := np.flatnonzero((found.status > Status.CORNER) & gains)):
        found.put(cut, _best_of(model, found.starts[cut, None], problems[cut]))
    _second_try(solution, problems, found)


def _polished(model: Model, solution: Solution, problems: Ints) -> Solution:
    points = model.canonical(solution.points, problems)
    if points is not None:
        moved = np.flatnonzero(
            (points != solution.points).any(axis=1) & np.isfinite(points).all(axis=1) & solution.settled
        )
        if len(moved):
            solution.put(moved, climb(model.objective, points[moved], problems[moved], model.reach))
    return solution


def find_maximum(model: Model, given: Mapping[str, float], near: Floats | None = None) -> Solution:
    """Each problem's maximum. `given` are start values by name; `near` (problems, p) is tried first."""
    problems = np.arange(model.count)
    if near is None and (thin := model.thinned()):
        rough = find_maximum(thin, given)
        near = rough.points if (rough.status <= Status.CORNER).all() else None
    starts = model.starts(given) if near is None else near[:, None]
    solution = _best_of(model, starts, problems)
    if near is None and hides_peaks(model, solution.worst > Status.CORNER):
        _search_widely(model, solution, problems, starts, given)
    elif solution.contested is not None and model.count * model.n <= _MAX_CONTESTED_CELLS:
        # Where starts end on several peaks of like height, or on none, there are usually more to find.
        if len(again := np.flatnonzero(solution.contested | (solution.status > Status.CORNER))):
            _search_widely(model, solution, again, starts if near is None else model.starts(given), given)
    elif solution.worst > Status.CORNER:
        for fresh in (True, False)[near is None :]:
            if len(again := np.flatnonzero(solution.status > Status.CORNER)):
                starts = model.starts(given)[again] if fresh else model.more_starts(again, given)
                _second_try(solution, again, _best_of(model, starts, again))
    return _polished(model, solution, problems)


def _second_try(solution: Solution, index: Ints, other: Solution) -> None:
    old, new = np.nan_to_num(solution.values[index], nan=-np.inf), other.values
    highest = np.fmax(old, new if other.highest is None else other.highest)
    margin = 1e-7 * (1 + 1e-3 * abs(new))
    was_settled = solution.settled[index]
    regular = other.status <= Status.CORNER
    better = np.where(
        was_settled, other.settled & (new > old + np.where(regular, -margin, margin)), regular | (new > old)
    )
    better |= ~was_settled & other.settled & (new > old - 1e-3)
    solution.highest = solution.values.copy() if solution.highest is None else solution.highest
    solution.highest[index] = np.fmax(solution.highest[index], highest)
    solution.put(index[better], other.take(np.flatnonzero(better)))
