"""A fit or an audit as a figure, as HTML for a notebook, or as a report."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from os import PathLike
from typing import TYPE_CHECKING, Any

import numpy as np

from thetahat.errors import ModelError
from thetahat.inference.laws import checked_level
from thetahat.model.measures import pass_cost
from thetahat.model.penalised import unpenalised
from thetahat.model.protocol import has_rows
from thetahat.present import html
from thetahat.writing import replacing, writable

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from thetahat._api.audits import Audit
    from thetahat._api.result import Fit

_AUDIT_WORK = 250_000  # in the units of `pass_cost`, for one replicate of each audited quantity
_AUDIT_PANEL = (2.9, 2.4)  # inches


@np.errstate(all="ignore")
def plot_fit(fit: Fit, kind: Any, of: Sequence[Any], ax: Any, options: Mapping[str, Any]) -> Figure:
    from thetahat._api.estimates import Estimate
    from thetahat._api.plots.choice import KINDS, kind_named, panels_of
    from thetahat.present import figures

    if isinstance(kind, Estimate) or (isinstance(kind, str) and kind in fit.params and kind not in KINDS):
        kind, of = "profile", (kind, *of)
    kind, axes = kind_named(kind), None if ax is None else figures.checked_axes(ax)
    while True:  # until nothing has moved the fit
        estimation, panels = fit._estimation, panels_of(fit, kind, of, options, len(axes) if axes else None)
        if estimation is fit._estimation:
            break
    if not panels:
        raise ModelError("This fit has neither data nor a likelihood to plot.")
    if not axes:
        codes = ", ".join(dict.fromkeys(finding.code for finding in fit._irregularities))
        title = "; ".join(fit._fitted.model.describe()) + f"\nNo ordinary maximum: {codes}" * bool(codes)
        return figures.figure(panels, title * (kind == "overview"))
    for each, panel in zip(axes, panels, strict=False):
        figures.draw(each, panel)
    return axes[0].figure.figure


@np.errstate(all="ignore")
def plot_audit(audit: Audit) -> Figure:
    from thetahat.present import figures
    from thetahat.present.audit_panels import audit_rows

    rows = audit_rows(audit._report)
    title = f"Audit of the {audit._model[0]}\n{audit.verdict}"
    return figures.figure([panel for row in rows for panel in row], title, len(rows[0]), _AUDIT_PANEL)


def fit_html(fit: Fit) -> str:
    return html.fit_card(fit._record(0.95, "auto"))


def audit_html(audit: Audit) -> str:
    return html.audit_card(audit._record())


def _why_no_audit(fit: Fit) -> str:
    from thetahat.studies.audit import MOST_QUANTITIES

    if not fit.params:
        return "Every parameter is fixed, so there are no error bars to check."
    if fit._estimation.estimator.prior:
        return "These estimates and intervals depend on the prior, and their coverage was not checked."
    model = unpenalised(fit._fitted.model)
    # Without rows there is nothing to simulate, and only the profiles take work.
    work = (
        pass_cost(model, simulated=True)
        * min(len(fit.params), MOST_QUANTITIES)
        / (1 if has_rows(model) else 10)
    )
    if work > _AUDIT_WORK and fit._fitted.solution.settled[0]:
        return (
            "Coverage was not checked, since simulating this fit takes long: run fit.check() if you can wait."
        )
    return ""


def _audit(fit: Fit, of: Sequence[Any], level: float) -> Audit:
    """Of the parameters, and of the other estimates on the page if there is room."""
    from thetahat._api.estimates import CountQuantile
    from thetahat.studies.audit import MOST_QUANTITIES

    named = [*fit.params, *[item for item in of if not isinstance(item, CountQuantile)]]
    return fit.check(*named if len(named) <= MOST_QUANTITIES else (), level=level)


@np.errstate(all="ignore")
def write_report(
    fit: Fit, path: str | PathLike[str], level: float, method: str, of: Sequence[Any] = (), command: str = ""
) -> None:
    """`of` are estimates to show below the parameters, and `command` is the line that asked for them."""
    from thetahat._api.plots.choice import overview
    from thetahat.present.report import report_page

    target, level = writable(path), checked_level(level)
    while True:  # until nothing has moved the fit
        estimation, excuse = fit._estimation, _why_no_audit(fit)
        record, audit = fit._record(level, method), None if excuse else _audit(fit, of, level)
        record["params"] = record["params"] | {item.name: item.value for item in of}
        record["intervals"] |= {item.name: vars(item.interval(level, method)) for item in of}
        panels = overview(fit, level=level)
        if estimation is fit._estimation:
            break
    evidence = (audit._record(), audit._report) if audit else excuse
    page = report_page(record, panels, evidence, fit._call, command)
    with replacing(target) as draft:
        draft.write_text(page, encoding="utf-8", errors="replace")
