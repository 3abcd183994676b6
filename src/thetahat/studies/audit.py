"""The audit of a fit: whether its error bars can be trusted, with the evidence."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from thetahat.arrays import Floats
from thetahat.diagnostics import answers
from thetahat.diagnostics.assessment import TESTING_FIT, Assessment
from thetahat.diagnostics.maxima import Finding
from thetahat.families.domains import Domain
from thetahat.inference.curves import Profile, profile_curve
from thetahat.inference.goodness import goodness_of_fit
from thetahat.inference.hypotheses import Test
from thetahat.inference.intervals import Interval
from thetahat.inference.quantity import Quantity
from thetahat.model.measures import Evidence, pass_cost
from thetahat.model.protocol import has_rows
from thetahat.resampling.chunks import Streams
from thetahat.studies.audit_coverage import Coverage, simulated_coverage

MOST_QUANTITIES = 8
_WORK = 40_000_000  # in the units of `pass_cost`, over all replicates
_INFLUENTIAL = 0.75  # standard errors
_POOR_FIT = 0.01


@dataclass(frozen=True)
class Audited:
    """One quantity. What could not be measured is None or NaN."""

    name: str
    value: float
    wald: Interval
    ratio: Interval | None  # the plain likelihood-ratio interval
    default: Interval
    profile: Profile | None
    draws: Floats | None  # its estimates in data simulated from the fit
    coverage: Coverage | None
    to_boundary: float  # in standard errors
    sandwich_ratio: float  # the sandwich's standard error over the model's
    identity_pvalue: float
    normal_scale: str


@dataclass(frozen=True)
class Influence:
    """Leaving out this row would move the parameter by about `shift` standard errors."""

    row: str
    parameter: str
    shift: float


@dataclass(frozen=True)
class Report:
    level: float
    replicates: int
    quantities: list[Audited]
    evidence: Evidence
    per_parameter: float
    goodness: Test | None
    influential: list[Influence]
    findings: list[Finding]
    limits: list[str]  # what this audit could not do


def _normal_scale(draws: Floats | None, domain: Domain) -> str:
    """The scale on which the simulated estimates lie nearest to a normal Q-Q line."""
    if draws is None or len(draws := np.sort(draws[np.isfinite(draws)])) < 50 or draws[0] == draws[-1]:
        return ""
    scales = {"identity": draws}
    if domain.link.name != "identity":
        scales[domain.link.name] = domain.link.forward(draws)
    if domain.low == 0:
        scales |= {"square root": np.sqrt(draws), "cube root": np.cbrt(draws), "reciprocal": -1 / draws}
    picks = np.linspace(0.005, 0.995, 100)
    scores, places = [NormalDist().inv_cdf(level) for level in picks], (picks * len(draws)).astype(int)
    misfits = {name: 1 - np.corrcoef(scores, values[places])[0, 1] for name, values in scales.items()}
    best = np.fmin.reduce(list(misfits.values()))
    # Among near equals, the most familiar.
    return next((name for name, misfit in misfits.items() if misfit <= best + 3e-4), "")


def _influential(assessment: Assessment, row_name: Callable[[int], str]) -> list[Influence]:
    fitted, model = assessment.fitted, assessment.model
    if not (has_rows(model) and fitted.is_regular and assessment.size):
        return []
    rows, cov = model.row_derivatives(fitted.point), fitted.curvature.working_cov[0]
    distances = np.einsum("jr,jkr,kr->r", rows.first, rows.predictor_covariances(cov), rows.first)
    directions = fitted.curvature.jacobian[0] @ cov / fitted.curvature.se()[0][:, None]
    found = []
    for row in np.argsort(-distances)[:5].tolist():
        score = np.concatenate(
            [design[:, row] * first[row] for design, first in zip(rows.designs, rows.first, strict=True)]
        )
        shifts = np.nan_to_num(-directions @ score)
        if abs(shifts[worst := int(abs(shifts).argmax())]) > _INFLUENTIAL:
            found.append(Influence(row_name(row), model.names[worst], float(shifts[worst])))
    return found


def _limits(assessment: Assessment) -> tuple[bool, list[str]]:
    """Whether coverage can be simulated, and what the audit cannot speak for."""
    estimator, model = assessment.estimation.estimator, assessment.model
    if not assessment.fitted.solution.settled[0]:
        return False, ["There is no maximum to simulate from."]
    if not has_rows(model):
        return False, [
            "Coverage, goodness of fit and influence need the rows of the data, which this fit does not hold."
        ]
    if estimator.bias or estimator.clusters is not None:
        return False, ["Coverage is not simulated for clustered or bias-reduced fits."]
    return True, []


def _to_boundary(domain: Domain, value: float, error: float) -> float:
    distance = min(value - domain.low, domain.high - value)
    return distance / error if error > 0 else 0.0 if distance < math.inf else math.inf


def audit(
    assessment: Assessment,
    quantities: Sequence[Quantity],
    defaults: Sequence[Interval],
    findings: list[Finding],
    replicates: int | None,
    streams: Streams,
    row_name: Callable[[int], str],
) -> Report:
    """`defaults` are the quantities' default intervals. It may raise `HigherMaximum`."""
    fitted, estimation, level = assessment.fitted, assessment.estimation, defaults[0].level
    simulates, limits = _limits(assessment)
    count = replicates or int(np.clip(_WORK / pass_cost(assessment.model, True) / len(quantities), 200, 2000))
    simulated = simulated_coverage(assessment, quantities, level, count, streams) if simulates else None
    has_peak = bool(fitted.solution.settled[0] and not estimation.estimator.correlation)
    walds = answers.intervals(assessment, quantities, level, "wald")
    ratios = answers.intervals(assessment, quantities, level, "profile") if has_peak else None
    identities, audited = assessment.identity(quantities), []
    for index, quantity in enumerate(quantities):
        value = float(quantity.at(fitted.curvature.values)[0])
        draws, coverage = simulated[index] if simulated else (None, None)
        variance_ratio, pvalue = identities[index] if assessment.tests_identity else (math.nan, math.nan)
        curve = profile_curve(estimation.peak("A profile"), quantity, None, 41) if has_peak else None
        audited.append(
            Audited(
                quantity.name, value, walds[index], ratios[index] if ratios else None, defaults[index], curve,
                draws, coverage, _to_boundary(quantity.domain, value, walds[index].se),
                math.sqrt(max(variance_ratio, 0)), pvalue, _normal_scale(draws, quantity.domain),
            )
        )  # fmt: skip
    plain = estimation.estimator.clusters is None and not estimation.estimator.bias
    goodness = goodness_of_fit(fitted, min(count, 1000), streams.for_purpose(TESTING_FIT)) if plain else None
    per_parameter, influential = (
        assessment.model.n / max(assessment.size, 1),
        _influential(assessment, row_name),
    )
    return Report(
        level,
        count * simulates,
        audited,
        assessment.evidence,
        per_parameter,
        goodness,
        influential,
        findings,
        limits,
    )


def _short(report: Report, method: str) -> list[tuple[float, str]]:
    """The quantities whose intervals of this kind cover clearly too seldom, worst first."""
    measured = [
        (getattr(item.coverage, method), item.coverage.error, item.name)
        for item in report.quantities
        if item.coverage
    ]
    return sorted(
        (share, name) for share, error, name in measured if share < report.level - max(3 * error, 0.01)
    )


def verdict(report: Report) -> str:
    """One plain sentence or two: the worst thing found, and what to do."""
    by_code = {finding.code: finding for finding in reversed(report.findings)}
    for code, why in (
        ("not_converged", "the search reached no maximum"),
        ("unbounded", "the likelihood has no highest point"),
    ):
        if code in by_code and report.quantities[0].default.method == "none":
            return f"Do not report this fit: {why}."
    for code, why in (
        ("unidentified", "the data do not determine {}"),
        ("separation", "{} has no finite estimate"),
        ("unbounded", "this is only a local maximum, since the likelihood is unbounded in {}"),
        ("multimodal", "a second peak supports other values of {}"),
    ):
        if code in by_code:
            return (
                f"Take care: {why.format(by_code[code].parameter)}. Report intervals, not estimates, and "
                "see the finding."
            )
    if short := _short(report, "default"):
        return (
            f"Take care: even the default interval of {short[0][1]} covers only {short[0][0]:.1%} in "
            "simulation. Treat it as too narrow."
        )
    if "misspecified" in by_code or (report.goodness and report.goodness.pvalue < _POOR_FIT):
        return (
            "The model does not describe these data. Its intervals are about its closest match to the "
            "truth, so look for a better model before you report them."
        )
    if not report.replicates:
        return "Coverage was not checked by simulation. " + (
            "See the findings." if by_code else "Nothing else speaks against the default intervals."
        )
    if short := _short(report, "wald"):
        return (
            "Report the default intervals: they hold their level, while Wald's covers only "
            f"{short[0][0]:.1%} for {short[0][1]}."
        )
    return (
        "The intervals can be trusted: they hold their level in simulation, and the data do not contradict "
        "the model."
    )
