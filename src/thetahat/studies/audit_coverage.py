"""How often each kind of interval covers, in fresh data simulated from the fit."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from thetahat.arrays import Floats
from thetahat.diagnostics.assessment import AUDITING, CALIBRATING, Assessment
from thetahat.diagnostics.choice import choose, doubts
from thetahat.inference.calibration import cutoffs_at_fit, refit_with_roots
from thetahat.inference.delta import delta
from thetahat.inference.fitted import Fitted
from thetahat.inference.laws import two_sided_quantile
from thetahat.inference.quantity import Quantity
from thetahat.inference.sandwich import sandwich
from thetahat.model.protocol import RowModel
from thetahat.resampling.chunks import Streams, in_chunks
from thetahat.resampling.replicates import moved_to


@dataclass(frozen=True)
class Coverage:
    """Shares of the replicates. One that gives no interval counts as a miss."""

    wald: float
    profile: float
    default: float
    error: float  # the simulation's standard error at the stated level


def _chunk(
    model: RowModel,
    parameters: Floats,
    quantities: Sequence[Quantity],
    lengths: Floats,
    with_sandwich: bool,
    generator: np.random.Generator,
    count: int,
) -> Floats:
    """(quantities, 5, replicates): the estimate, its miss, its two standard errors, and the root."""
    batch = model.simulate(moved_to(model, parameters)[0], generator, count)
    truth, owners = moved_to(batch, parameters), np.arange(count)
    solution, roots = refit_with_roots(batch, truth, [[quantity] for quantity in quantities], lengths)
    fitted = Fitted.at(batch, solution)
    robust = np.full_like(fitted.curvature.working_cov, np.nan)
    for index in owners[fitted.curvature.converged, None] if with_sandwich else ():
        robust[index] = sandwich(Fitted.at(batch.select(index), fitted.solution.take(index)), "HC3").working
    table = []
    for quantity, root in zip(quantities, roots, strict=True):
        linear = delta(fitted, quantity)
        estimates = np.where(fitted.solution.settled, quantity.at(fitted.curvature.values), np.nan)
        miss = linear.centre - quantity.linked(batch, truth[:1], owners[:1])
        table.append(
            [estimates, miss, linear.error(fitted.curvature.working_cov), linear.error(robust), root]
        )
    return np.array(table)


def simulated_coverage(
    assessment: Assessment, quantities: Sequence[Quantity], level: float, count: int, streams: Streams
) -> list[tuple[Floats, Coverage]]:
    """Each quantity's simulated estimates, and its coverage.

    The default keeps the method chosen for the real data. Its cut-offs come from other replicates.
    """
    fitted, depth = assessment.fitted, two_sided_quantile(level)
    model = fitted.rows_for("The audit")
    methods = [choose(assessment, quantity).method for quantity in quantities]
    robust = [
        "always" if method == "sandwich" else doubts(assessment, item)
        for item, method in zip(quantities, methods, strict=True)
    ]
    task = partial(_chunk, model, fitted.parameters, quantities, fitted.lengths, set(robust) != {"never"})
    table = np.concatenate(in_chunks(task, count, model, streams.for_purpose(AUDITING)), axis=2)
    offsets = dict.fromkeys(quantities, np.array([-depth, depth]))
    if calibrated := [
        item for item, method in zip(quantities, methods, strict=True) if method == "calibrated"
    ]:
        found = cutoffs_at_fit(fitted, calibrated, level, assessment.streams.for_purpose(CALIBRATING))
        offsets |= {item: cutoffs.offsets for item, cutoffs in zip(calibrated, found, strict=True)}
    results = []
    for quantity, method, doubt, (estimates, miss, error, robust_error, root) in zip(
        quantities, methods, robust, table, strict=True
    ):
        low, high = offsets[quantity]
        by_wald, by_profile = abs(miss) <= depth * error, abs(root) <= depth
        by_default = by_wald if method == "wald" else (low - 1e-4 <= -root) & (-root <= high + 1e-4)
        if doubt != "never":
            replaced = 2 * depth * robust_error > (high - low) * error * (doubt != "always")
            by_default = np.where(replaced, abs(miss) <= depth * robust_error, by_default)
        shares = [float(covered.mean()) for covered in (by_wald, by_profile, by_default)]
        results.append(
            (estimates, Coverage(shares[0], shares[1], shares[2], (level * (1 - level) / count) ** 0.5))
        )
    return results
