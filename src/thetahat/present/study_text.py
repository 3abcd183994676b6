"""A study's tables and its printout."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from thetahat.present.audit_text import Section
from thetahat.present.text import columns, number, remarks

Row = Mapping[str, Any]


def measured(value: float, error: float) -> str:
    """The value with its simulation error in brackets, both rounded to the error's second digit."""
    if not (math.isfinite(value) and 0 < error < math.inf):
        return number(value, 4)
    places = 1 - math.floor(math.log10(error))
    if -3 <= places <= 6 and abs(value) < 1e6:
        shown = [f"{round(each, places):.{max(places, 0)}f}" for each in (value, error)]
        return f"{shown[0]} ({shown[1]})"
    digits = math.floor(math.log10(max(abs(value), error))) + places
    return f"{value:.{min(digits, 6)}e} ({error:.1e})"


def _cell(row: Row, key: str) -> str:
    if key == "failures":
        return f"{row[key]:,}" + f" ({row['failures_se']:.1f})" * bool(row[key])
    if key == "coverage":
        return "-" if math.isnan(row[key]) else f"{100 * row[key]:.1f}% ({100 * row['coverage_se']:.1f})"
    if f"{key}_se" in row:
        return measured(row[key], row[f"{key}_se"])
    return f"{row[key]:,}" if key == "n" else row[key] if isinstance(row[key], str) else number(row[key])


def _table(rows: Sequence[Row], keys: Sequence[str]) -> list[list[str]]:
    keys = [key for key in keys if key not in ("n", "estimator") or len({row[key] for row in rows}) > 1]
    header = ["", *[{"mse": "MSE", "width": "median width"}.get(key, key) for key in keys]]
    return [header, *[[row["parameter"], *[_cell(row, key) for key in keys]] for row in rows]]


def heading(record: Mapping[str, Any]) -> list[str]:
    sizes, (family, *details) = ", ".join(map(str, record["n"])), record["model"]
    return [f"{record['reps']:,} samples of n = {sizes} from {record['truth']}", f"model: {family}", *details]


def sections(record: Mapping[str, Any]) -> list[Section]:
    tables = (
        ("", "estimators", ("estimator", "n", "truth", "bias", "variance", "mse", "efficiency", "failures")),
        (f"{100 * record['level']:g}% intervals", "intervals", ("method", "n", "coverage", "width")),
        ("Convergence: the root MSE falls as n^-rate", "rates", ("estimator", "rate")),
    )
    return [(title, _table(record[part], keys)) for title, part, keys in tables if record[part]]


def notes(record: Mapping[str, Any]) -> list[str]:
    rows = record["estimators"]
    legend = "Simulation errors are in brackets."
    legend += " Efficiency is the bound over the variance." * any(row["bound"] > 0 for row in rows)
    if any(row["failures"] for row in rows):
        legend += " A failure gave no finite estimate, and is left out of bias, variance and MSE."
    legend += " A sample with no interval counts as a miss." * bool(record["intervals"])
    return [legend, *record["notes"]]


def study_text(record: Mapping[str, Any]) -> str:
    lines = heading(record)
    for title, rows in sections(record):
        words = [index for index, cell in enumerate(rows[0]) if cell in ("", "estimator", "method")]
        lines += ["", *[title] * bool(title), *columns(rows, left=words)]
    return "\n".join(lines + remarks(notes(record), []))
