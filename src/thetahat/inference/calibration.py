"""Cut-offs for the profile, from the signed likelihood root in simulated data."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from thetahat.arrays import Floats
from thetahat.calculus.program import FIRST
from thetahat.inference.constraint import maximum_given
from thetahat.inference.fitted import Fitted
from thetahat.inference.laws import mid_quantiles, two_sided_quantile
from thetahat.inference.profile import profile_ends
from thetahat.inference.quantity import Quantity
from thetahat.model.measures import pass_cost
from thetahat.model.protocol import RowModel
from thetahat.resampling.chunks import Streams, in_chunks
from thetahat.resampling.replicates import moved_to, refit
from thetahat.solver import Solution, Status

_ROUNDS = 3
_STEADY = 0.06  # a change of cut-off that is within its simulation error
_CHEAP = 400  # the cost of a pass below which twice the replicates go unnoticed


@dataclass
class Cutoffs:
    """The offsets of an interval's ends; how many replicates had no maximum, or had it at a limit."""

    offsets: Floats
    replicates: int
    failed: int
    at_limit: int = 0


def replicates_for(model: RowModel) -> int:
    return 4000 if pass_cost(model, simulated=True) <= _CHEAP else 2000


def roots_at_truth(
    model: RowModel, solution: Solution, truth: Floats, hypothesis: Sequence[Quantity], lengths: Floats
) -> Floats:
    """Each problem's likelihood root for the quantities' values at its true point.

    For one quantity it has the sign of the estimate's error. It is NaN where either fit failed.
    """
    owners = np.arange(model.count)
    targets = np.column_stack([quantity.jets(model, truth, owners)[0] for quantity in hypothesis])
    held = maximum_given(model, hypothesis, targets, truth[:, None], owners, lengths)
    roots = np.sqrt(2 * np.maximum(solution.values - held.values, 0))
    if len(hypothesis) == 1:
        roots = np.copysign(roots, hypothesis[0].jets(model, solution.points, owners)[0] - targets[:, 0])
    return np.where(solution.settled & np.isfinite(roots), roots, np.nan)


def _chunk_of_roots(
    model: RowModel,
    point: Floats,
    hypotheses: Sequence[Sequence[Quantity]],
    lengths: Floats,
    generator: np.random.Generator,
    count: int,
) -> Floats:
    replicates = model.simulate(point, generator, count)
    truth = moved_to(replicates, model.parameters(point[None], FIRST)[0][0])
    solution = refit(replicates, truth)
    roots = [roots_at_truth(replicates, solution, truth, each, lengths) for each in hypotheses]
    return np.array([*roots, solution.status == Status.FLAT])


def simulated_roots(
    fitted: Fitted, point: Floats, hypotheses: Sequence[Sequence[Quantity]], streams: Streams
) -> tuple[Floats, int]:
    """The roots (hypotheses, replicates) in data simulated at the point, and how many fits ran to a limit."""
    model = fitted.rows_for("Simulation")
    task = partial(_chunk_of_roots, model, point, hypotheses, fitted.lengths)
    table = np.hstack(in_chunks(task, replicates_for(model), model, streams))
    return table[:-1], int(table[-1].sum())


def _cutoffs(roots: Floats, level: float) -> Cutoffs:
    usable = roots[~np.isnan(roots)]
    if len(usable) < len(roots) / 4:
        return Cutoffs(np.array([-1, 1]) * two_sided_quantile(level), 0, len(roots) - len(usable))
    # An estimate that tends to run high calls for an interval that reaches low.
    offsets = -mid_quantiles(usable, [(1 + level) / 2, (1 - level) / 2])
    return Cutoffs(offsets, len(roots), len(roots) - len(usable))


def cutoffs_at_fit(
    fitted: Fitted, quantities: Sequence[Quantity], level: float, streams: Streams
) -> list[Cutoffs]:
    """Exact, up to simulation error, wherever the root is a pivot."""
    roots, at_limit = simulated_roots(fitted, fitted.point, [[quantity] for quantity in quantities], streams)
    return [replace(_cutoffs(row, level), at_limit=at_limit) for row in roots]


def cutoffs_at_ends(fitted: Fitted, quantity: Quantity, level: float, streams: Streams) -> Cutoffs:
    """Each end's cut-off from data simulated at that end, which inverts a simulated test.

    Near a boundary, and for sparse counts, the root's law at the estimate says little of its law there.
    """
    result = Cutoffs(np.array([-1, 1]) * two_sided_quantile(level), 0, 0)
    moving, one_sided = np.arange(2), two_sided_quantile(max(2 * level - 1, 0))
    for _ in range(_ROUNDS):
        ends = profile_ends(fitted, [quantity], 0 * moving, 0 * moving, result.offsets[moving])
        changes = np.zeros(len(moving))
        for place in np.flatnonzero(np.isfinite(ends.values)).tolist():
            side = moving[place]
            [roots], _ = simulated_roots(fitted, ends.points[place], [[quantity]], streams)
            found = _cutoffs(roots, level)
            if fitted.curvature.at_limit[0, quantity.reads].any():
                # Data that point past the limit must not shrink the interval to nothing.
                found.offsets[side] = np.copysign(max(abs(found.offsets[side]), one_sided), side - 0.5)
            changes[place] = found.offsets[side] - result.offsets[side]
            result.offsets[side] = found.offsets[side]
            result.replicates = max(result.replicates, found.replicates)
            result.failed = max(result.failed, found.failed)
        if not len(moving := moving[abs(changes) > _STEADY]):
            break
    return result
