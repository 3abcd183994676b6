"""A study's replicates: draw, estimate, and make each kind of interval."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple, TypeVar

import numpy as np

from thetahat.arrays import Floats, Ints
from thetahat.diagnostics import answers
from thetahat.diagnostics.assessment import Assessment
from thetahat.inference.delta import delta
from thetahat.inference.estimation import Estimation, Estimator
from thetahat.inference.fitted import Fitted, HigherMaximum
from thetahat.inference.laws import two_sided_quantile
from thetahat.inference.profile import profile_ends
from thetahat.inference.quantity import Quantity
from thetahat.model.maximum import find_maximum
from thetahat.model.measures import angles, turned_toward
from thetahat.model.protocol import Model
from thetahat.model.rows import FamilyModel
from thetahat.native.threads import slices
from thetahat.resampling.chunks import Streams, chunk_sizes
from thetahat.resampling.executors import run_each
from thetahat.solver import Solution
from thetahat.studies import estimators
from thetahat.studies.population import Population, resized

Answer = TypeVar("Answer")

_SIMULATING = {"auto", "calibrated", "bootstrap"}
_LARGEST_CHUNK, _LEAST_PIECE, _FEWEST_PIECES = 4096, 10, 8


@dataclass(frozen=True)
class Plan:
    population: Population
    model: FamilyModel  # on the population's rows
    quantities: Sequence[Quantity]
    rules: Mapping[str, estimators.Rule]
    methods: Sequence[str]
    level: float

    def piece_size(self, count: int) -> int:
        """The most replicates in one task. Slower work is cut finer, to be shared out and to stop soon."""
        if _SIMULATING & set(self.methods) or estimators.firth in self.rules.values():
            return _LEAST_PIECE
        is_quick = len(self.rules) == 1 and set(self.methods) <= {"wald"}
        return count if is_quick else max(_LEAST_PIECE, math.ceil(count / _FEWEST_PIECES))


class _Piece(NamedTuple):
    """Some replicates of a chunk. The whole chunk is drawn, so samples are the same however it is cut."""

    n: int
    chunk: int
    size: int
    part: slice


def _wald(fitted: Fitted, quantities: Sequence[Quantity], depth: float) -> Floats:
    linear = [delta(fitted, quantity) for quantity in quantities]
    sides = np.array([[-depth], [depth]])
    return np.array([item.centre + sides * item.error(fitted.curvature.working_cov) for item in linear])


def _profile(fitted: Fitted, quantities: Sequence[Quantity], depth: float) -> Floats:
    shape = (len(quantities), 2, fitted.model.count)
    which, side, owners = np.indices(shape).reshape(3, -1)
    return profile_ends(fitted, quantities, which, owners, depth * (2.0 * side - 1)).values.reshape(shape)


def as_for_one_fit(
    model: Model, solution: Solution, streams: Streams, question: Callable[[Assessment], Answer]
) -> Answer:
    """The answer that a user with this replicate would get, at the highest maximum that turns up."""
    while True:
        try:
            return question(Assessment(Estimation(model, solution, Estimator()), streams))
        except HigherMaximum as higher:
            solution = higher.solution


def _ends(
    model: FamilyModel, fitted: Fitted, plan: Plan, method: str, streams: Streams, numbers: Ints
) -> Floats:
    """(quantities, 2, replicates)"""
    if together := {"wald": _wald, "profile": _profile}.get(method):
        linked = together(fitted, plan.quantities, two_sided_quantile(plan.level))
        return np.array(
            [item.domain.link.inverse(ends) for item, ends in zip(plan.quantities, linked, strict=True)]
        )

    def question(assessment: Assessment) -> list[list[float]]:
        return [[*each] for each in answers.intervals(assessment, plan.quantities, plan.level, method)]

    found = [
        as_for_one_fit(
            model.select(index), fitted.solution.take(index), streams.for_purpose(number), question
        )
        for index, number in zip(np.arange(model.count)[:, None], numbers.tolist(), strict=True)
    ]
    return np.stack(found, axis=-1)


def _run_piece(plan: Plan, streams: Streams, piece: _Piece) -> tuple[Floats, Floats]:
    streams = streams.for_purpose(piece.n)
    generator, numbers = streams.generator(piece.chunk), np.arange(piece.size)[piece.part]
    model = plan.population.resized(piece.n).draw(resized(plan.model, piece.n), generator, piece.size)
    if len(numbers) < piece.size:
        model = model.select(piece.part)
    # From the family's own starts, as a user would: a start at the truth would flatter the estimator.
    solution = find_maximum(model, model.origin.start)
    truths = {name: plan.population.values.get(name, 0) for name in angles(model)}
    for name, j in angles(model).items():
        solution.points[:, j] = turned_toward(solution.points[:, j], truths[name])
    fitted = Fitted.at(model, solution)
    estimates = np.array([rule(model, fitted, plan.quantities).T for rule in plan.rules.values()])
    for name, truth in truths.items():  # other estimators know nothing of the truth's side of the circle
        column = model.names.index(name)
        estimates[:, column] = turned_toward(estimates[:, column], truth)
    ends = [
        _ends(model, fitted, plan, method, streams.for_purpose(piece.chunk), numbers)
        for method in plan.methods
    ]
    return (
        np.where(np.isfinite(estimates), estimates, np.nan),
        np.reshape(ends, (len(ends), len(plan.quantities), 2, model.count)),
    )


def run(plan: Plan, sizes: Sequence[int], count: int, streams: Streams) -> tuple[Floats, Floats]:
    """Estimates (rules, quantities, sizes, count), and ends (methods, quantities, 2, sizes, count)."""
    pieces = [
        _Piece(n, chunk, size, part)
        for n in sizes
        for chunk, size in enumerate(chunk_sizes(count, resized(plan.model, n), _LARGEST_CHUNK))
        for part in slices(size, plan.piece_size(count))
    ]
    # Users' own functions need not be safe in threads.
    users = any(isinstance(rule, estimators.Statistic) for rule in plan.rules.values())
    in_threads = not (users or plan.model.objective.numerical or plan.population.model.objective.numerical)
    work = partial(_run_piece, plan, replace(streams, executor=None))
    starts = np.cumsum([0, *[piece.part.stop - piece.part.start for piece in pieces]])
    estimates = np.empty((len(plan.rules), len(plan.quantities), len(sizes) * count))
    ends = np.empty((len(plan.methods), len(plan.quantities), 2, len(sizes) * count))

    def receive(index: int, found: tuple[Floats, Floats]) -> None:
        span = slice(starts[index], starts[index + 1])
        estimates[..., span], ends[..., span] = found

    run_each(work, pieces, receive, streams.executor, in_threads, "Simulating")
    by_size = (len(sizes), count)
    return estimates.reshape(*estimates.shape[:-1], *by_size), ends.reshape(*ends.shape[:-1], *by_size)
