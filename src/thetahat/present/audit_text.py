"""An audit's tables and its printout."""

import math
from collections.abc import Mapping
from typing import Any

from thetahat.present.text import columns, number, remarks

# A heading, and the rows of a table with its header first.
Section = tuple[str, list[list[str]]]


def _span(interval: Mapping[str, Any] | None) -> str:
    if interval is None or math.isnan(interval["low"]):
        return "-"
    return f"{number(interval['low'])} to {number(interval['high'])}"


def sections(record: Mapping[str, Any]) -> list[Section]:
    quantities, percent = record["quantities"], f"{100 * record['level']:g}%"
    intervals = [["", "estimate", "Wald", "likelihood ratio", "default", "method"]] + [
        [
            item["name"],
            number(item["value"]),
            *[_span(item[key]) for key in ("wald", "ratio", "default")],
            item["default"]["method"],
        ]
        for item in quantities
    ]
    found = [(f"{percent} intervals", intervals)]
    if record["replicates"]:
        error = 100 * quantities[0]["coverage"]["error"]
        heading = (
            f"Coverage in {record['replicates']:,} data sets simulated from the fit (simulation error "
            f"{error:.1f} points)"
        )
        rows = [
            [item["name"], *[f"{item['coverage'][key]:.1%}" for key in ("wald", "profile", "default")]]
            for item in quantities
        ]
        found.append((heading, [["", "Wald", "likelihood ratio", "default"], *rows]))
    header = ["", "errors to boundary", "sandwich / model", "information-matrix p", "most normal scale"]
    rows = [
        [
            item["name"],
            *[number(item[key], 3) for key in ("to_boundary", "sandwich_ratio", "identity_pvalue")],
            item["normal_scale"] or "-",
        ]
        for item in quantities
    ]
    return [*found, ("Conditions", [header, *rows])]


def statements(record: Mapping[str, Any]) -> list[str]:
    evidence, goodness, lines = record["evidence"], record["goodness"], []
    if math.isfinite(evidence["count"]):
        lines.append(
            f"Information: {evidence['count']:,g} {evidence['unit']}; {record['per_parameter']:,.1f} "
            "observations for each parameter."
        )
    if goodness:
        lines.append(
            f"Goodness of fit: Anderson-Darling {goodness['statistic']:.3g}, p = {goodness['pvalue']:.2g} "
            f"from {goodness['law']}."
        )
    moves = [
        f"without {item['row']}, {item['parameter']} moves by {item['shift']:+.1f} standard errors"
        for item in record["influential"]
    ]
    if moves or record["replicates"]:
        lines.append(f"Influential rows: {'; '.join(moves) or 'none'}.")
    return [*lines, *record["limits"]]


def audit_text(record: Mapping[str, Any]) -> str:
    lines = [f"Audit of the {record['model'][0]}"]
    for heading, rows in sections(record):
        lines += ["", heading, *columns(rows)]
    lines += remarks(statements(record), record["findings"])
    return "\n".join(lines + remarks([f"Verdict: {record['verdict']}"], []))
