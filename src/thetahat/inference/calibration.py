"""Cut-offs for the profile, from the signed likelihood root in simulated data."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from thetahat.arrays import Floats, Ints
from thetahat.calculus.program import FIRST
from thetahat.inference.constraint import maximum_given
from thetahat.inference.delta import delta
from thetahat.inference.fitted import Fitted
from thetahat.inference.laws import two_sided_quantile
from thetahat.inference.profile import profile_ends
from thetahat.inference.quantity import Quantity
from thetahat.inference.root_law import RootLaw
from thetahat.inference.surrogate import maximum_at_truth
from thetahat.model import effort
from thetahat.model.measures import evidence, pass_cost, prices
from thetahat.model.protocol import RowModel
from thetahat.resampling.chunks import Streams, in_chunks
from thetahat.resampling.replicates import moved_to, refit
from thetahat.solver import Solution, Status

_REPLICATES = 2000
_PILOTS, _PILOT_REPLICATES = 2, 500  # rough rounds that find where to simulate an end
_STEADY = 0.2  # a change of cut-off that is within a pilot's simulation error
# The cost of a pass below which twice the replicates go unnoticed, and below which controls do little.
_CHEAP, _TINY = 120, 50
_USUAL_PASSES = 40  # ample for one replicate that has an ordinary maximum


@dataclass
class Cutoffs:
    """The offsets of an interval's ends; how many replicates had no maximum, or had it at a limit."""

    offsets: Floats
    replicates: int
    failed: int
    at_limit: int = 0

    @classmethod
    def plain(cls, level: float, failed: int = 0) -> "Cutoffs":
        return cls(np.array([-1, 1]) * two_sided_quantile(level), 0, failed)


def _is_smooth(fitted: Fitted) -> bool:
    """Whether Bartlett's identities hold, which give the controls their mean of 0."""
    objective = fitted.model.objective
    return fitted.is_regular and not (objective.has_edges or objective.has_kinks or objective.numerical)


def _replicates(fitted: Fitted, hypotheses: Sequence[Sequence[Quantity]]) -> int:
    controlled = _is_smooth(fitted) and not evidence(fitted.model).discrete and len(hypotheses[0]) == 1
    is_cheap = pass_cost(fitted.model, simulated=True) <= (_TINY if controlled else _CHEAP)
    return _REPLICATES * (1 + (is_cheap and not fitted.curvature.at_limit.any()))


def refit_with_roots(
    model: RowModel, truth: Floats, hypotheses: Sequence[Sequence[Quantity]], lengths: Floats
) -> tuple[Solution, Floats]:
    """Each problem's maximum, and its likelihood root for each hypothesis that holds at its true point.

    The true points have the same parameters. For one quantity the root has the sign of the estimate's error.
    It is NaN where either fit failed.
    """
    owners = np.arange(model.count)
    targets = [np.concatenate([item.linked(model, truth[:1], FIRST) for item in each]) for each in hypotheses]
    helds = [
        maximum_at_truth(model, each[0], values[0], truth, lengths)
        if len(each) == 1 and each[0].is_slow
        else maximum_given(model, each, np.tile(values, (model.count, 1)), truth[:, None], owners, lengths)
        for each, values in zip(hypotheses, targets, strict=True)
    ]
    # A constrained maximum is most of the way up, and with many parameters it is where the top is concave.
    solution = refit(model, np.where(helds[0].regular[:, None], helds[0].points, truth))
    roots = np.sqrt(2 * np.maximum([solution.values - held.values for held in helds], 0))
    for row, each, values in zip(roots, hypotheses, targets, strict=True):
        if len(each) == 1:
            row[:] = np.copysign(row, each[0].linked(model, solution.points, owners) - values[0])
        row[~(solution.settled & np.isfinite(row))] = np.nan
    return solution, roots


def _chunk_of_roots(
    model: RowModel,
    point: Floats,
    hypotheses: Sequence[Sequence[Quantity]],
    lengths: Floats,
    directions: Floats,
    allowance: float,
    generator: np.random.Generator,
    count: int,
) -> Floats:
    replicates = model.simulate(point, generator, count)
    truth = moved_to(replicates, model.parameters(point[None], FIRST)[0][0])
    cost = pass_cost(model, simulated=True)
    with effort.limited(count * len(hypotheses) * max(allowance, _USUAL_PASSES * cost), *prices(model)):
        solution, roots = refit_with_roots(replicates, truth, hypotheses, lengths)
    table = [*roots, solution.status == Status.FLAT]
    if len(directions):
        size = len(point)
        jets = replicates.objective.jets(truth, np.arange(count))
        scores = directions @ jets[:, 1 : 1 + size].T
        products = (directions[:, :, None] * directions[:, None]).reshape(len(directions), -1)
        table += [*scores, *(scores**2 + products @ jets[:, 1 + size :].T)]
    return np.array(table)


def simulated_roots(
    fitted: Fitted,
    point: Floats,
    hypotheses: Sequence[Sequence[Quantity]],
    streams: Streams,
    count: int = 0,
    budget: float = math.inf,
) -> tuple[list[RootLaw], int]:
    """Each root's law in data simulated at the point, and how many of the fits ran to a limit.

    It raises `OverBudget` if the refits are on course to take more than the budget for each hypothesis.
    """
    model, size = fitted.rows_for("Simulation"), len(hypotheses)
    directions = np.empty((0, len(point)))
    if _is_smooth(fitted):
        directions = (
            np.array([delta(fitted, each[0]).slopes[0] for each in hypotheses])
            @ fitted.curvature.working_cov[0]
        )
    count = count or _replicates(fitted, hypotheses)
    task = partial(_chunk_of_roots, model, point, hypotheses, fitted.lengths, directions, budget / count)
    table = np.hstack(in_chunks(task, count, model, streams))
    controls = table[size + 1 :].reshape(-1, size, table.shape[1]).swapaxes(0, 1)
    return list(map(RootLaw, table[:size], controls)), int(table[size].sum())


def _cutoffs(law: RootLaw, level: float, at_limit: int = 0) -> Cutoffs:
    if law.failed > 0.75 * law.replicates:
        return Cutoffs.plain(level, failed=law.failed)
    # An estimate that tends to run high calls for an interval that reaches low.
    return Cutoffs(-law.quantiles([(1 + level) / 2, (1 - level) / 2]), law.replicates, law.failed, at_limit)


def cutoffs_at_fit(
    fitted: Fitted, quantities: Sequence[Quantity], level: float, streams: Streams, budget: float = math.inf
) -> list[Cutoffs]:
    """Exact, up to simulation error, wherever the root is a pivot."""
    hypotheses = [[quantity] for quantity in quantities]
    laws, at_limit = simulated_roots(fitted, fitted.point, hypotheses, streams, budget=budget)
    return [_cutoffs(law, level, at_limit) for law in laws]


def cutoffs_at_ends(
    fitted: Fitted, quantity: Quantity, level: float, streams: Streams, budget: float = math.inf
) -> Cutoffs:
    """Each end's cut-off from data simulated at that end, which inverts a simulated test.

    Near a boundary, and for sparse counts, the root's law at the estimate says little of its law there.
    """
    result = Cutoffs.plain(level)
    # Data that point past a limit must not shrink the interval to nothing.
    at_limit = fitted.curvature.at_limit[0, quantity.reads].any()
    one_sided, is_closed = two_sided_quantile(max(2 * level - 1, 0)), np.ones(2, bool)

    def update(sides: Ints, count: int) -> Floats:
        before = result.offsets[sides]
        ends = profile_ends(fitted, [quantity], 0 * sides, 0 * sides, before)
        is_closed[sides] = closed = np.isfinite(ends.values)
        for side, point in zip(sides[closed], ends.points[closed], strict=True):
            share = budget / (6 if count else 3)
            found = _cutoffs(simulated_roots(fitted, point, [[quantity]], streams, count, share)[0][0], level)
            offset = found.offsets[side]
            result.offsets[side] = (
                np.copysign(max(abs(offset), one_sided), side - 0.5) if at_limit else offset
            )
            if not count:
                result.replicates = max(result.replicates, found.replicates)
                result.failed = max(result.failed, found.failed)
        return abs(result.offsets[sides] - before)

    moving = np.arange(2)
    for _ in range(_PILOTS):
        moving = moving[update(moving, _PILOT_REPLICATES) > _STEADY]
    update(np.flatnonzero(is_closed), 0)
    return result
