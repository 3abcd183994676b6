"""How often each kind of interval covers, in fresh data simulated from the fit."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from thetahat.arrays import Flags, Floats, Ints
from thetahat.diagnostics.assessment import AUDITING, CALIBRATING, Assessment
from thetahat.diagnostics.calibrating import calibration
from thetahat.diagnostics.choice import choose, doubts
from thetahat.inference.calibration import cutoffs_at_fit, refit_with_roots
from thetahat.inference.delta import delta
from thetahat.inference.fitted import Fitted
from thetahat.inference.laws import two_sided_quantile
from thetahat.inference.quantity import Quantity
from thetahat.inference.sandwich import sandwich
from thetahat.model.protocol import RowModel
from thetahat.resampling.chunks import Streams, chunk_sizes, in_chunks
from thetahat.resampling.replicates import moved_to, refit
from thetahat.solver import Solution
from thetahat.studies.trials import as_for_one_fit

_TIE = 1e-4  # between a root and a cut-off
# With fewer replicates, simulation error hides how cut-offs move with the estimate: the fit's own will do.
_ENOUGH_TO_RECALIBRATE = 1000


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
    generator: np.random.Generator,
    count: int,
) -> tuple[Floats, Floats]:
    """The maxima (coordinates, replicates), and (quantities, 4, replicates): the estimate, its miss, its
    standard error and the root."""
    batch = model.simulate(moved_to(model, parameters)[0], generator, count)
    truth, owners = moved_to(batch, parameters), np.arange(count)
    solution, roots = refit_with_roots(batch, truth, [[quantity] for quantity in quantities], lengths)
    fitted, table = Fitted.at(batch, solution), []
    for quantity, root in zip(quantities, roots, strict=True):
        linear = delta(fitted, quantity)
        estimates = np.where(fitted.solution.settled, quantity.at(fitted.curvature.values), np.nan)
        miss = linear.centre - quantity.linked(batch, truth[:1], owners[:1])
        table.append([estimates, miss, linear.error(fitted.curvature.working_cov), root])
    return solution.points.T, np.array(table)


class _Replicates:
    """Data sets from the fit. They are not kept: those that need a closer look are drawn again."""

    def __init__(
        self, assessment: Assessment, quantities: Sequence[Quantity], count: int, streams: Streams
    ) -> None:
        self._assessment, self._streams, fitted = assessment, streams, assessment.fitted
        self._model = fitted.rows_for("The audit")
        task = partial(_chunk, self._model, fitted.parameters, quantities, fitted.lengths)
        parts = zip(*in_chunks(task, count, self._model, streams), strict=True)
        points, self.table = (np.concatenate(part, axis=-1) for part in parts)
        self._points = points.T

    def _again(self, wanted: Ints) -> Iterator[tuple[int, RowModel, Solution]]:
        model, first = self._model, 0
        point = moved_to(model, self._assessment.fitted.parameters)[0]
        for chunk, size in enumerate(chunk_sizes(len(self._points), model)):
            if len(own := wanted[(wanted >= first) & (wanted < first + size)]):
                batch = model.simulate(point, self._streams.generator(chunk), size).select(own - first)
                solution = refit(batch, self._points[own])
                for number, index in zip(own.tolist(), np.arange(len(own))[:, None], strict=True):
                    yield number, batch.select(index), solution.take(index)
            first += size

    def offsets(self, quantity: Quantity, roots: Floats, level: float) -> Floats:
        """Each side's cut-off in a typical one of the replicates that barely hold the truth on that side.

        Those decide the coverage, and they calibrate at their own estimates, which are far from the fit's.
        """
        plain: Floats = np.array([-1, 1]) * two_sided_quantile(level)

        def own_offsets(assessment: Assessment) -> Floats:
            calibrates = choose(assessment, quantity).method == "calibrated"
            return calibration(assessment, [quantity], level)[0].offsets if calibrates else plain

        order = np.argsort(-roots)[: np.isfinite(roots).sum()]
        offsets, tail = plain.copy(), (1 - level) / 2 * len(order)
        for side, inward in enumerate((order, order[::-1]) if len(order) else ()):
            near = inward[int(tail / 2) : int(1.5 * tail) + 1]
            distances = abs(self._points[near] - np.median(self._points[near], axis=0))
            typical = (distances / self._assessment.fitted.lengths).sum(axis=1).argmin()
            [(_, model, solution)] = self._again(near[typical, None])
            offsets[side] = as_for_one_fit(model, solution, self._assessment.streams, own_offsets)[side]
        return offsets

    def sandwich_errors(self, quantities: Sequence[Quantity], wanted: Flags) -> Floats:
        """(quantities, replicates), with NaN for a replicate that is not wanted or has no maximum."""
        errors = np.full((len(quantities), len(wanted)), np.nan)
        for number, model, solution in self._again(np.flatnonzero(wanted)):
            if (fitted := Fitted.at(model, solution)).curvature.converged[0]:
                cov = sandwich(fitted, "HC3").working[None]
                errors[:, number] = [delta(fitted, quantity).error(cov)[0] for quantity in quantities]
        return errors


def simulated_coverage(
    assessment: Assessment, quantities: Sequence[Quantity], level: float, count: int, streams: Streams
) -> list[tuple[Floats, Coverage]]:
    """Each quantity's simulated estimates and coverage. The default keeps the method of the real data."""
    replicates = _Replicates(assessment, quantities, count, streams.for_purpose(AUDITING))
    (estimates, misses, errors, roots), depth = replicates.table.swapaxes(0, 1), two_sided_quantile(level)
    by_wald, by_profile = abs(misses) <= depth * errors, abs(roots) <= depth
    by_default = by_profile.copy()
    # The half-width past which a sandwich's interval takes the place of the model's.
    beaten = np.full(errors.shape, np.inf)
    methods = {quantity: choose(assessment, quantity).method for quantity in quantities}
    calibrated = [quantity for quantity in quantities if methods[quantity] == "calibrated"]
    if count >= _ENOUGH_TO_RECALIBRATE or not calibrated:
        found = [replicates.offsets(item, roots[quantities.index(item)], level) for item in calibrated]
    else:
        streams = assessment.streams.for_purpose(CALIBRATING)
        found = [each.offsets for each in cutoffs_at_fit(assessment.fitted, calibrated, level, streams)]
    offsets = dict(zip(calibrated, found, strict=True))
    for j, quantity in enumerate(quantities):
        method, (low, high) = methods[quantity], offsets.get(quantity, (-depth, depth))
        by_default[j] = (
            by_wald[j] if method == "wald" else (low - _TIE <= -roots[j]) & (-roots[j] <= high + _TIE)
        )
        doubt = "always" if method == "sandwich" else doubts(assessment, quantity)
        if doubt != "never":
            beaten[j] = (high - low) / 2 * errors[j] * (doubt != "always")
    # Where the model's interval covers and any wider one would too, the costly sandwich changes nothing.
    matters = (beaten < np.inf) & ~(by_default & (abs(misses) <= beaten))
    robust = depth * replicates.sandwich_errors(quantities, matters.any(axis=0))
    by_default = np.where(robust > beaten, abs(misses) <= robust, by_default)
    error = (level * (1 - level) / count) ** 0.5
    shares = np.mean([by_wald, by_profile, by_default], axis=2).T.tolist()
    return [
        (draws, Coverage(wald, profile, default, error))
        for draws, (wald, profile, default) in zip(estimates, shares, strict=True)
    ]
