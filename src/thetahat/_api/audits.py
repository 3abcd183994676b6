"""The audit that users hold."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from thetahat._api.estimates import CountQuantile
from thetahat.errors import ModelError
from thetahat.present.audit_text import audit_text
from thetahat.present.records import strict
from thetahat.resampling.chunks import Streams, checked_count
from thetahat.studies import audit

if TYPE_CHECKING:
    from thetahat._api.result import Fit
    from thetahat.diagnostics.assessment import Assessment
    from thetahat.diagnostics.maxima import Finding
    from thetahat.inference.intervals import Interval


class Audit:
    """Whether a fit's error bars can be trusted. `print` it, or `plot` it."""

    def __init__(self, model: list[str], report: audit.Report) -> None:
        self._model, self._report = model, report
        self.verdict, self.findings = audit.verdict(report), report.findings
        self.quantities = {item.name: item for item in report.quantities}
        self.coverage = {item.name: item.coverage for item in report.quantities if item.coverage}
        self.goodness, self.influential = report.goodness, report.influential

    def _record(self) -> dict[str, Any]:
        record = {"model": self._model, "verdict": self.verdict, **asdict(self._report)}
        for item in record["quantities"]:
            del item["draws"], item["profile"]
        return record

    def to_dict(self) -> dict[str, Any]:
        """Plain JSON values. What is not finite is None."""
        return strict(self._record())  # type: ignore[no-any-return]

    def __repr__(self) -> str:
        return audit_text(self._record())

    def plot(self) -> Any:
        """A Matplotlib figure: each quantity's profile, intervals, simulated estimates and coverage."""
        from thetahat._api import showing

        return showing.plot_audit(self)

    def _repr_html_(self) -> str:
        from thetahat._api import showing

        return showing.audit_html(self)


def check(fit: Fit, of: Sequence[Any], level: float, reps: int | None, streams: Streams) -> Audit:
    fit._refuse_prior("The audit")
    reps = None if reps is None else checked_count("reps", reps, 20, 1_000_000)
    if not fit.params:
        raise ModelError("Every parameter is fixed, so there are no error bars to audit.")
    if any(isinstance(item, CountQuantile) for item in of):
        raise ModelError("A count's quantile moves in steps, so it has no audit. Check fit.sf at a count.")
    quantities = [fit._quantity(item) for item in of or fit.params]
    if not of and len(quantities) > audit.MOST_QUANTITIES:
        bent = fit._ask(lambda assessment: assessment.asymmetries(quantities))
        flagged = {finding.parameter for finding in fit.findings}
        order = np.argsort(
            [-(miss + (item.name in flagged)) for item, miss in zip(quantities, bent, strict=True)],
            kind="stable",
        )
        quantities = [quantities[index] for index in sorted(order[: audit.MOST_QUANTITIES].tolist())]

    def row_name(position: int) -> str:
        rows = fit._rows
        assert rows is not None
        return rows.table.row(position if rows.kept is None else int(np.flatnonzero(rows.kept)[position]))

    def question(defaults: list[Interval], findings: list[Finding], assessment: Assessment) -> audit.Report:
        return audit.audit(assessment, quantities, defaults, findings, reps, streams, row_name)

    while True:  # until nothing has moved the fit
        estimation, findings, defaults = (
            fit._estimation,
            fit.findings,
            fit._intervals(quantities, level, "auto"),
        )
        report = fit._ask(partial(question, defaults, findings))
        if estimation is fit._estimation:
            break
    if len(quantities) < len(fit.params) and not of:
        report.limits.append(
            f"Shown are the {len(quantities)} least regular of {len(fit.params):,} parameters; name others "
            "in check()."
        )
    return Audit(fit._fitted.model.describe(), report)
