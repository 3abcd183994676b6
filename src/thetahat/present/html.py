"""HTML from the tables and sentences that the printouts use. The templates escape every value."""

from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

import jinja2

from thetahat.present import audit_text, text

Table = Sequence[Sequence[str]]  # header first; each row's first cell names it


@cache
def _templates() -> jinja2.Environment:
    return jinja2.Environment(
        loader=jinja2.PackageLoader("thetahat.present"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )


def render(template: str, **values: Any) -> str:
    return _templates().get_template(template).render(values)


def card(
    title: str,
    sections: Sequence[tuple[str, Table]],
    *,
    details: Sequence[str] = (),
    notes: Sequence[str] = (),
    findings: Sequence[Mapping[str, Any]] = (),
    verdict: str = "",
) -> str:
    """A result for a notebook's `_repr_html_`. Each section is a heading, which may be empty, and a table."""
    return render(
        "card.html",
        title=title,
        details=details,
        verdict=verdict,
        sections=sections,
        notes=[note for note in notes if note],
        findings=text.finding_texts(findings),
    )


def fit_parts(record: Mapping[str, Any]) -> dict[str, Any]:
    """What a fit's card and its report share."""
    return {
        "title": text.fit_title(record),
        "details": record["model"][1:],
        "sections": [("", text.estimate_rows(record["params"], record["intervals"], record["level"]))],
        "notes": [note for note in (text.fit_measures(record), *record["notes"]) if note],
    }


def fit_card(record: Mapping[str, Any]) -> str:
    return card(**fit_parts(record), findings=record["findings"])


def estimate_card(record: Mapping[str, Any]) -> str:
    name, interval = record["name"], record["interval"]
    rows = text.estimate_rows({name: record["value"]}, {name: interval}, interval["level"])
    return card("", [("", rows)], notes=[interval["note"]], findings=record["findings"])


def audit_card(record: Mapping[str, Any]) -> str:
    return card(
        f"Audit of the {record['model'][0]}",
        audit_text.sections(record),
        notes=audit_text.statements(record),
        findings=record["findings"],
        verdict=record["verdict"],
    )
