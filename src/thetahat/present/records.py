"""Results as plain values, from which every kind of output is made."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

from thetahat.diagnostics.maxima import Finding
from thetahat.inference.estimation import Estimation
from thetahat.inference.intervals import Interval


def strict(value: Any) -> Any:
    """The same values with None for those that JSON cannot hold."""
    if isinstance(value, Mapping):
        return {key: strict(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [strict(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def estimate_record(
    name: str, value: float, se: float, interval: Interval, findings: Sequence[Finding]
) -> dict[str, Any]:
    return {
        "name": name,
        "value": value,
        "se": se,
        "interval": asdict(interval),
        "findings": [*map(asdict, findings)],
    }


def method_notes(estimation: Estimation) -> list[str]:
    """What a reader must know of how the estimates and their errors came about."""
    covariance, estimator, notes = estimation.covariance, estimation.estimator, []
    if estimator.prior:
        notes.append(
            f"Estimates are the posterior's mode under {estimator.prior}, and intervals are credible "
            "intervals."
        )
    if estimator.bias:
        notes.append("Estimates are bias-reduced by Firth's method.")
    if estimator.correlation:
        notes.append(f"Working correlation: {estimator.correlation}, {estimation.correlation:.4g}.")
    if covariance.is_sandwich:
        quantiles = f", with t quantiles on {covariance.df:,} df" * math.isfinite(covariance.df)
        notes.append(f"Standard errors are from the sandwich ({covariance.kind}){quantiles}.")
    elif covariance.kind != "observed":
        source = "expected information" if covariance.kind == "expected" else "outer product of the scores"
        notes.append(f"Standard errors are from the {source}.")
    model = estimation.fitted.model
    if reason := model.objective.numerical:
        faster = " Traced code gets exact derivatives and runs many times faster." * math.isfinite(model.n)
        notes.append(f"Derivatives are numerical: {reason}.{faster}")
    return notes


def fit_record(
    estimation: Estimation,
    measures: Mapping[str, Any],
    level: float,
    intervals: Mapping[str, Interval],
    findings: Sequence[Finding],
) -> dict[str, Any]:
    notes = dict.fromkeys(interval.note for interval in intervals.values() if interval.note)
    return {
        "model": estimation.fitted.model.describe(),
        **measures,
        "level": level,
        "intervals": {name: dict(vars(interval)) for name, interval in intervals.items()},
        "notes": [*method_notes(estimation), *notes],
        "findings": [asdict(finding) for finding in findings],
    }
