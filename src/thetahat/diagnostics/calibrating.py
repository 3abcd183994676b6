"""Where to simulate for each quantity's cut-offs, at the fit or at the ends, and what to say of them."""

import math
from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from thetahat.diagnostics.assessment import CALIBRATING, Assessment
from thetahat.diagnostics.choice import PAST_BUDGET, affords_ends, is_sparse, work_allowed
from thetahat.inference.calibration import Cutoffs, cutoffs_at_ends, cutoffs_at_fit
from thetahat.inference.laws import two_sided_quantile
from thetahat.inference.quantity import Quantity
from thetahat.model.effort import OverBudget

_OFTEN_IRREGULAR = 0.02
_LAST_RESORT = 3  # times the budget, for the one simulation that has no cheaper stand-in


def calibration(
    assessment: Assessment, quantities: Sequence[Quantity], level: float, asked_for: bool = False
) -> list[Cutoffs]:
    """Unless it was asked for by name, a simulation that runs past the budget gives way to a cheaper one."""
    peak = assessment.estimation.peak("Calibration", plain=True)
    streams = assessment.streams.for_purpose(CALIBRATING)
    budgets = {item: math.inf if asked_for else work_allowed(assessment, item) for item in quantities}
    found: dict[Quantity, Cutoffs] = {}

    def at_fit(some: list[Quantity]) -> None:
        with suppress(OverBudget):
            if some:
                budget = _LAST_RESORT * min(budgets[item] for item in some)
                found.update(zip(some, cutoffs_at_fit(peak, some, level, streams, budget), strict=True))

    at_limit, sparse = peak.curvature.at_limit.any(), is_sparse(assessment)
    at_ends = [item for item in quantities if at_limit or (sparse and affords_ends(assessment, item))]
    at_fit([item for item in quantities if item not in at_ends])
    often_irregular = [
        item
        for item, cutoffs in found.items()
        if cutoffs.at_limit + cutoffs.failed > _OFTEN_IRREGULAR * cutoffs.replicates
        and affords_ends(assessment, item)
    ]
    for quantity in at_ends + often_irregular:
        with suppress(OverBudget):
            found[quantity] = cutoffs_at_ends(peak, quantity, level, streams, budgets[quantity])
    if not at_limit:  # data simulated at a limit say nothing of the way back from it
        at_fit([item for item in at_ends if item not in found])
    plain = Cutoffs(np.array([-1, 1]) * two_sided_quantile(level), 0, 0, afforded=False)
    return [found.get(quantity, plain) for quantity in quantities]


def calibration_note(quantity: Quantity, cutoffs: Cutoffs, at_edge: bool) -> str:
    if not cutoffs.afforded:
        return f"Calibrating the profile intervals {PAST_BUDGET}"
    if cutoffs.failed and not cutoffs.replicates:
        return (
            f"Most data simulated from the fit have no maximum, so the profile of {quantity.name} is not "
            "calibrated."
        )
    if cutoffs.offsets[0] * cutoffs.offsets[1] > 0:
        side = "below" if cutoffs.offsets[0] > 0 else "above"
        return (
            f"The interval of {quantity.name} leaves out the estimate, which "
            + ("as an edge of the data is always " if at_edge else "in simulated data nearly always falls ")
            + f"{side} the truth."
        )
    if cutoffs.failed > 0.01 * cutoffs.replicates:
        return (
            f"Up to {cutoffs.failed / cutoffs.replicates:.0%} of the simulated data sets had no maximum, "
            "and were left out."
        )
    return ""
