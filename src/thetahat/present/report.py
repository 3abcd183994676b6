"""A fit's report: one page that asks for nothing outside itself."""

import base64
import platform
from collections.abc import Iterable, Mapping, Sequence
from importlib.metadata import version
from typing import Any

from thetahat.present import audit_text, figures, html, text
from thetahat.present.audit_panels import audit_rows
from thetahat.present.panels import Panel
from thetahat.studies.audit import Report

_LIBRARIES = ("numpy", "scipy", "numba", "formulaic", "pandas", "matplotlib")


def _pictures(panels: Iterable[Panel | None]) -> list[tuple[str, str]]:
    """Each panel's description and its SVG in base 64. As an image it can run nothing."""
    return [
        (
            f"{panel.title}: {' against '.join(filter(None, [panel.y.label, panel.x.label]))}",
            base64.b64encode(figures.svg(panel)).decode(),
        )
        for panel in panels
        if panel
    ]


def report_page(
    fit: Mapping[str, Any],
    panels: Sequence[Panel],
    audit: tuple[Mapping[str, Any], Report] | str,
    call: str,
    command: str = "",
) -> str:
    """`audit` is its record and its report, or a sentence on why there is none."""
    findings, evidence = text.finding_texts(fit["findings"]), None
    if isinstance(audit, str):
        codes = ", ".join(dict.fromkeys(code for code, _ in findings))
        verdict = f"Take care: see the findings ({codes}). " * bool(codes) + audit
    else:
        record, report = audit
        rows = zip(report.quantities, audit_rows(report), strict=True)
        verdict, evidence = record["verdict"], {
            "sections": audit_text.sections(record),
            "notes": audit_text.statements(record),
            "pictures": [(item.name, _pictures(row)) for item, row in rows if any(row)],
        }  # fmt: skip
    versions = {"thetahat": version("thetahat"), "Python": platform.python_version()}
    return html.render(
        "report.html",
        **html.fit_parts(fit),
        verdict=verdict,
        findings=findings,
        pictures=_pictures(panels),
        audit=evidence,
        call=call,
        command=command,
        level=fit["level"],
        versions=versions | {name: version(name) for name in _LIBRARIES},
    )
