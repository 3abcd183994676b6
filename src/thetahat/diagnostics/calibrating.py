"""Where to simulate for each quantity's cut-offs, at the fit or at the ends, and what to say of them."""

import math
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from thetahat.arrays import Floats
from thetahat.diagnostics.assessment import CALIBRATING, Assessment
from thetahat.diagnostics.choice import PAST_BUDGET, affords_ends, is_sparse, work_allowed
from thetahat.inference.calibration import Cutoffs, cutoffs_at_ends, cutoffs_at_fit
from thetahat.inference.quantity import Quantity
from thetahat.model.effort import OverBudget

_OFTEN_IRREGULAR = 0.02
_LAST_RESORT = 3  # times the budget, for the one simulation that has no cheaper stand-in
_COLLAPSED = 0.05  # of the usual distance between the cut-offs


class Calibration(NamedTuple):
    offsets: Floats
    method: str
    note: str


def calibration(
    assessment: Assessment, quantities: Sequence[Quantity], level: float, asked_for: bool = False
) -> list[Calibration]:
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
    return [
        _verdict(item, found.get(item), level, peak.curvature.at_edge[0, item.reads].any())
        for item in quantities
    ]


def _verdict(quantity: Quantity, cutoffs: Cutoffs | None, level: float, at_edge: np.bool_) -> Calibration:
    plain, name = Cutoffs.plain(level).offsets, quantity.name
    if cutoffs is None:
        return Calibration(plain, "profile", f"Calibrating the profile intervals {PAST_BUDGET}")
    has_failed = cutoffs.failed and not cutoffs.replicates
    if has_failed or np.ptp(cutoffs.offsets) < _COLLAPSED * np.ptp(plain):
        cause = "have no maximum" if has_failed else "are alike"
        note = f"Most data simulated from the fit {cause}, so the profile of {name} is not calibrated."
        return Calibration(plain, "profile", note)
    note = ""
    if cutoffs.offsets[0] * cutoffs.offsets[1] > 0:
        how = "as an edge of the data is always" if at_edge else "in simulated data nearly always falls"
        side = "below" if cutoffs.offsets[0] > 0 else "above"
        note = f"The interval of {name} leaves out the estimate, which {how} {side} the truth."
    elif cutoffs.failed > 0.01 * cutoffs.replicates:
        share = cutoffs.failed / cutoffs.replicates
        note = f"Up to {share:.0%} of the simulated data sets had no maximum, and were left out."
    return Calibration(cutoffs.offsets, "calibrated", note)
