"""Findings about a fit that has a maximum, but whose usual error bars would mislead."""

import math
from collections.abc import Iterator
from itertools import islice

import numpy as np

from thetahat.diagnostics.assessment import Assessment
from thetahat.diagnostics.maxima import Finding
from thetahat.diagnostics.shape import CLEARLY_BENT
from thetahat.inference.quantity import Quantity

RIVAL_PEAK = 12.0  # the deviance within which another peak is worth a word
_PER_CODE = 8


def _least_determined(assessment: Assessment) -> str:
    asymmetries = assessment.asymmetries(assessment.parameters)
    return assessment.model.names[int(np.argmax(asymmetries))]


def _near_boundary(assessment: Assessment) -> Iterator[Finding]:
    fitted = assessment.fitted
    errors = np.sqrt(fitted.curvature.cov(assessment.estimation.covariance.working[None])[0].diagonal())
    for name, value, error, domain in zip(
        fitted.model.names, fitted.parameters, errors, fitted.model.domains, strict=True
    ):
        distance, end = min((abs(value - end), end) for end in (domain.low, domain.high))
        if distance < 2 * error:
            text = (
                f"{name} = {value:.4g} is only {distance / error:.1f} standard errors from {end:g}, the end "
                "of its range. Report its interval rather than the estimate plus or minus its standard "
                "error."
            )
            yield Finding("boundary", name, text)


def _multimodal(assessment: Assessment) -> Iterator[Finding]:
    fitted, peaks = assessment.fitted, assessment.other_peaks
    if peaks is not None and (fall := fitted.loglik - peaks.values[0]) < RIVAL_PEAK / 2:
        values = fitted.model.parameters(peaks.points[:1], np.zeros(1, np.int64))[0][0]
        position = int(np.nan_to_num(abs(values - fitted.parameters) / fitted.curvature.se()[0]).argmax())
        name = fitted.model.names[position]
        text = (
            f"The likelihood has another peak at {name} = {values[position]:.4g}, only {max(fall, 0):.2g} "
            f"lower in log-likelihood than this one at {fitted.parameters[position]:.4g}. The data support "
            f"both; look at fit[{name!r}].profile() before you report either."
        )
        yield Finding("multimodal", name, text)


def _nonquadratic(assessment: Assessment) -> Iterator[Finding]:
    fitted = assessment.fitted
    pairs = zip(
        assessment.asymmetries(assessment.parameters),
        fitted.model.names,
        fitted.curvature.se()[0],
        strict=True,
    )
    for miss, name, error in sorted(pairs, reverse=True):
        if miss > CLEARLY_BENT and not math.isnan(error):
            size = (
                f"misplaces an end of its interval by {miss:.0%} of the way"
                if miss < 10
                else "hides that one end is open or far off"
            )
            text = (
                f"The likelihood of {name} is lopsided, so that going two standard errors each way {size}. "
                "Report the default interval, which follows the likelihood."
            )
            yield Finding("nonquadratic", name, text)


def _low_information(assessment: Assessment) -> Iterator[Finding]:
    count, unit, size = assessment.evidence.count, assessment.evidence.unit, assessment.size
    if size and (count < 10 or (count < 10 * size and count < assessment.model.n)):
        name = _least_determined(assessment)
        unit = unit.removesuffix("s" * (count == 1))
        among = f" among {assessment.model.n:,g} rows" * (count < assessment.model.n)
        text = (
            f"The fit rests on {count:g} {unit}{among}, for {size} parameter{'s' * (size > 1)}. That is too "
            f"few for large-sample error bars, above all for {name}. Report the default intervals, or get "
            "more data."
        )
        yield Finding("low_information", name, text)


def _many_parameters(assessment: Assessment) -> Iterator[Finding]:
    if assessment.has_many_parameters:
        name = assessment.others[0].name if assessment.others else _least_determined(assessment)
        n, size = assessment.model.n, assessment.size
        text = (
            f"There are {size:,} parameters for {n:,g} observations, {n / size:.1f} each. The fit follows "
            f"the noise, which biases {name} and makes standard errors too small. Report calibrated "
            "intervals, use bias='firth', or fit fewer parameters."
        )
        yield Finding("many_parameters", name, text)


def _misspecified(assessment: Assessment) -> Iterator[Finding]:
    for name, (ratio, pvalue) in sorted(assessment.misfits.items(), key=lambda item: item[1][1]):
        chance = f"p = {pvalue:.1g}" if pvalue > 1e-6 else "p < 1e-06"
        text = (
            f"The data do not scatter as the model says: the standard error of {name} should be "
            f"{math.sqrt(max(ratio, 0)):.2f} times the model's ({chance}). The sandwich interval mends that "
            "spread, but the estimate aims at the model's closest match to the truth (the pseudo-true "
            "value). Try another family or more covariates."
        )
        yield Finding("misspecified", name, text)


def cautions(assessment: Assessment) -> list[Finding]:
    """The findings that take further work. It may raise `HigherMaximum`."""
    if not (assessment.fitted.solution.settled[0] and assessment.size):
        return []
    checks = (_near_boundary, _multimodal, _low_information, _many_parameters, _misspecified, _nonquadratic)
    return [finding for check in checks for finding in islice(check(assessment), _PER_CODE)]


def flat_derivative(assessment: Assessment, quantity: Quantity) -> list[Finding]:
    if not assessment.is_flat(quantity):
        return []
    text = (
        f"{quantity.name} = {quantity.at(assessment.fitted.curvature.values)[0]:.4g} bends more than it "
        "slopes within a standard error of the estimate, so the usual delta method fails. Its standard "
        "error includes the second-order term; report the profile interval."
    )
    return [Finding("flat_derivative", quantity.name, text)]
