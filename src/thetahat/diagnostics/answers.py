"""Intervals and tests by a method's name, `auto` among them. Either may raise `HigherMaximum`."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from thetahat.arrays import Floats
from thetahat.diagnostics.assessment import BOOTSTRAPPING, CALIBRATING, Assessment
from thetahat.diagnostics.calibrating import calibration
from thetahat.diagnostics.choice import Choice, choose, doubts
from thetahat.errors import ModelError
from thetahat.inference import bootstrap
from thetahat.inference.fitted import Fitted
from thetahat.inference.hypotheses import Hypothesis, Test
from thetahat.inference.intervals import Interval, edge_offsets, inflation, profile_limits, wald_interval
from thetahat.inference.laws import two_sided_quantile
from thetahat.inference.quantity import Quantity
from thetahat.model.protocol import has_rows

INTERVAL_METHODS = ("auto", "wald", "profile", "calibrated", "sandwich", "bootstrap")
TEST_METHODS = ("auto", "lr", "wald", "score", "simulated", "sandwich")


def _walds(assessment: Assessment, quantities: Sequence[Quantity], level: float) -> list[Interval]:
    covariance = assessment.estimation.covariance
    return [wald_interval(assessment.fitted, covariance, quantity, level) for quantity in quantities]


def _sandwiches(assessment: Assessment, quantities: Sequence[Quantity], level: float) -> list[Interval]:
    found = [
        wald_interval(assessment.fitted, assessment.sandwich, quantity, level) for quantity in quantities
    ]
    return [replace(interval, method="sandwich") for interval in found]


def _at_offsets(
    assessment: Assessment,
    peak: Fitted,
    quantities: Sequence[Quantity],
    offsets: Floats,
    level: float,
    method: str,
) -> list[Interval]:
    pairs = zip(profile_limits(peak, quantities, offsets), quantities, strict=True)
    return [Interval(low, high, level, method, assessment.error(item)) for (low, high), item in pairs]


def _profiles(assessment: Assessment, quantities: Sequence[Quantity], level: float) -> list[Interval]:
    peak, covariance = assessment.estimation.peak("A profile"), assessment.estimation.covariance
    depth = two_sided_quantile(level, covariance.df)
    depths = [depth * inflation(assessment.fitted, covariance, quantity) for quantity in quantities]
    return _at_offsets(
        assessment, peak, quantities, np.array([(-each, each) for each in depths]), level, "profile"
    )


def _calibrated(
    assessment: Assessment, quantities: Sequence[Quantity], level: float, asked_for: bool = False
) -> list[Interval]:
    peak = assessment.estimation.peak("Calibration", plain=True)
    found = calibration(assessment, quantities, level, asked_for)
    offsets = np.array([each.offsets for each in found])
    pairs = zip(_at_offsets(assessment, peak, quantities, offsets, level, "calibrated"), found, strict=True)
    return [replace(interval, method=each.method, note=each.note) for interval, each in pairs]


def _bootstrapped(assessment: Assessment, quantities: Sequence[Quantity], level: float) -> list[Interval]:
    estimation = assessment.estimation
    plan = bootstrap.planned(estimation, None, None, None)
    replicates = bootstrap.resample(estimation, plan, 2000, assessment.streams.for_purpose(BOOTSTRAPPING))
    return [bootstrap.bootstrap_interval(replicates, quantity, level, None) for quantity in quantities]


def _missing(assessment: Assessment, quantities: Sequence[Quantity], level: float) -> list[Interval]:
    return [Interval(math.nan, math.nan, level, "none")] * len(quantities)


_BY_METHOD = {
    "wald": _walds,
    "sandwich": _sandwiches,
    "profile": _profiles,
    "calibrated": _calibrated,
    "bootstrap": _bootstrapped,
    "none": _missing,
}


def _with_other_peaks(assessment: Assessment, quantity: Quantity, interval: Interval) -> Interval:
    """Widened to take in what other peaks put above the cut-off."""
    peaks, depth = assessment.other_peaks, two_sided_quantile(interval.level)
    for index in range(0 if peaks is None else len(peaks.points)):
        assert peaks is not None
        room = depth**2 - 2 * (assessment.fitted.loglik - peaks.values[index])
        if room > 0:
            lower = replace(Fitted.at(assessment.model, peaks.take(np.array([index]))), is_highest=False)
            [[low, high]] = profile_limits(lower, [quantity], np.sqrt(room) * np.array([[-1, 1]]))
            if low < interval.low or high > interval.high:
                note = f"The interval of {quantity.name} spans more than one peak."
                interval = replace(
                    interval, low=min(low, interval.low), high=max(high, interval.high), note=note
                )
    return interval


def _final(assessment: Assessment, quantity: Quantity, choice: Choice, interval: Interval) -> Interval:
    fitted, level = assessment.fitted, interval.level
    interval = replace(interval, note=interval.note or choice.note)
    is_edge = quantity.reads.sum() == 1 and fitted.curvature.at_edge[0, quantity.reads].all()
    if is_edge and interval.method == "profile" and not fitted.curvature.at_limit[0].any():
        offsets = edge_offsets(fitted, quantity, level)[None]
        [interval] = _at_offsets(assessment, fitted, [quantity], offsets, level, "profile")
        return replace(
            interval, note=f"The interval of {quantity.name} follows the exponential law of an edge."
        )
    if choice.method == "sandwich" and (careful := assessment.estimation.for_few_clusters):
        other = wald_interval(fitted, careful, quantity, level)
        if other.se > interval.se:
            return replace(
                other, method="sandwich", note="With few clusters, intervals use the cluster jackknife."
            )
    if choice.method in ("profile", "calibrated"):
        interval = _with_other_peaks(assessment, quantity, interval)
    if (doubt := doubts(assessment, quantity)) != "never":
        [robust] = _sandwiches(assessment, [quantity], level)
        # Widths are compared where the sandwich is symmetric.
        ends = quantity.domain.link.forward(np.array([*robust, *interval]))
        if ends[1] - ends[0] > (0 if doubt == "always" else ends[3] - ends[2]):
            return robust
    return interval


def intervals(
    assessment: Assessment, quantities: Sequence[Quantity], level: float, method: str
) -> list[Interval]:
    if not (quantities and assessment.fitted.solution.settled[0]):
        return _missing(assessment, quantities, level)
    if method == "calibrated":
        return _calibrated(assessment, quantities, level, asked_for=True)
    if method != "auto":
        return _BY_METHOD[method](assessment, quantities, level)
    if not assessment.estimation.covariance.is_sandwich:
        assessment.asymmetries(quantities)  # as one batch
    choices = {quantity: choose(assessment, quantity) for quantity in quantities}
    found: dict[Quantity, Interval] = {}
    for name in dict.fromkeys(choice.method for choice in choices.values()):
        alike = [quantity for quantity, choice in choices.items() if choice.method == name]
        found.update(zip(alike, _BY_METHOD[name](assessment, alike, level), strict=True))
    return [_final(assessment, quantity, choices[quantity], found[quantity]) for quantity in quantities]


def _chosen_test(assessment: Assessment, hypothesis: Hypothesis) -> str:
    """The test that goes with the most demanding of the quantities' intervals."""
    methods = {choose(assessment, quantity).method for quantity in hypothesis.quantities}
    if "sandwich" in methods:
        return "lr" if hypothesis.on_boundary or "profile" in methods else "sandwich"
    if "calibrated" in methods or (
        hypothesis.on_boundary and hypothesis.may_lose_parameters() and has_rows(assessment.model)
    ):
        return "simulated"
    return "lr" if "profile" in methods or hypothesis.on_boundary else "wald"


def test(
    assessment: Assessment, quantities: Sequence[Quantity], values: Sequence[float], method: str
) -> Test:
    if not quantities:
        raise ModelError("Name the values to test, as in fit.test({'shape': 1}).")
    hypothesis = Hypothesis(assessment.estimation, quantities, values)
    run: dict[str, Callable[[], Test]] = {
        "lr": hypothesis.likelihood_ratio,
        "wald": lambda: hypothesis.wald(assessment.estimation.covariance),
        "sandwich": lambda: hypothesis.wald(assessment.sandwich, "sandwich"),
        "score": hypothesis.score,
        "simulated": lambda: hypothesis.simulated(assessment.streams.for_purpose(CALIBRATING)),
    }
    if method != "auto":
        return run[method]()
    result = run[_chosen_test(assessment, hypothesis)]()
    if result.method == "sandwich" and (careful := assessment.estimation.for_few_clusters):
        return max(result, hypothesis.wald(careful, "sandwich"), key=lambda each: each.pvalue)
    doubt = {"never"} if hypothesis.on_boundary else {doubts(assessment, quantity) for quantity in quantities}
    if doubt == {"never"}:
        return result
    robust = run["sandwich"]()
    # Of two tests, the wider interval's is the one with the larger standard error.
    is_wider = robust.statistic < run["wald"]().statistic and robust.pvalue > result.pvalue
    return robust if is_wider or doubt == {"always"} else result
