"""A fit's printout, for Python and the command alike."""

import math
import textwrap
import unicodedata
from collections.abc import Mapping, Sequence
from itertools import starmap
from typing import Any

_WIDTH = 88
_ALIKE = {"misspecified", "nonquadratic", "separation", "unidentified"}


def number(value: float | None, digits: int = 5) -> str:
    if value is None or math.isnan(value):
        return "-"
    return f"{value:.0f}" if 10**digits <= abs(value) < 1e12 else f"{value:.{digits}g}"


def _digits(value: float, error: float) -> int:
    """Enough digits to show the error's second one, and at least five."""
    resolvable = math.isfinite(value) and value != 0 and 0 < error < math.inf
    return min(15, max(5, math.ceil(math.log10(abs(value) / error)) + 2)) if resolvable else 5


def _width(cell: str) -> int:
    """In a terminal, where an East Asian character takes two places and an accent none."""
    if cell.isascii():
        return len(cell)
    spacing = (letter for letter in cell if unicodedata.category(letter) != "Mn")
    return sum(1 + (unicodedata.east_asian_width(letter) in ("W", "F")) for letter in spacing)


def columns(rows: Sequence[Sequence[str]], left: Sequence[int] = (0,)) -> list[str]:
    widths = [max(map(_width, column)) for column in zip(*rows, strict=True)]

    def aligned(place: int, cell: str) -> str:
        gap = " " * (widths[place] - _width(cell))
        return cell + gap if place in left else gap + cell

    return ["  ".join(starmap(aligned, enumerate(row))).rstrip() for row in rows]


def _paragraph(text: str) -> list[str]:
    return ["", *textwrap.wrap(text, _WIDTH, subsequent_indent="  ")]


def estimate_rows(values: Mapping[str, float], intervals: Mapping[str, Any], level: float) -> list[list[str]]:
    """The table of estimates, header first, as text and HTML both show it."""
    percent = f"{100 * level:g}%"
    rows = [["", "estimate", "std. error", f"{percent} low", f"{percent} high", "method"]]
    for name, value in values.items():
        interval = intervals[name]
        error = interval["se"] if interval["se"] > 0 else (interval["high"] - interval["low"]) / 4
        ends = [number(end, _digits(value, error)) for end in (value, interval["low"], interval["high"])]
        rows.append([name, ends[0], number(interval["se"], 4), *ends[1:], interval["method"]])
    return rows


def finding_texts(findings: Sequence[Mapping[str, Any]]) -> list[tuple[str, str]]:
    """(code, message), with those that say the same of several parameters folded into the first."""
    groups: dict[object, list[Mapping[str, Any]]] = {}
    for index, finding in enumerate(findings):
        groups.setdefault(finding["code"] if finding["code"] in _ALIKE else index, []).append(finding)
    texts = []
    for first, *rest in groups.values():
        others = ", ".join(item["parameter"] for item in rest[:8])
        others += f" and {len(rest) - 8:,} more" * (len(rest) > 8)
        texts.append((first["code"], first["message"] + f" The same goes for {others}." * bool(rest)))
    return texts


def remarks(notes: Sequence[str], findings: Sequence[Mapping[str, Any]]) -> list[str]:
    texts = [*notes, *[f"[{code}] {message}" for code, message in finding_texts(findings)]]
    return [line for text in texts if text for line in _paragraph(text)]


def estimate_text(record: Mapping[str, Any]) -> str:
    name, interval = record["name"], record["interval"]
    rows = estimate_rows({name: record["value"]}, {name: interval}, interval["level"])
    return "\n".join(columns(rows, left=(0, 5)) + remarks([interval["note"]], record["findings"]))


def fit_title(record: Mapping[str, Any]) -> str:
    return str(record["model"][0]) + f", n = {record['n']:,}" * math.isfinite(record["n"])


def fit_measures(record: Mapping[str, Any]) -> str:
    labels = {"loglik": "log-likelihood", "aic": "AIC", "bic": "BIC"}
    return ", ".join(
        f"{label} {record[key]:z.2f}" for key, label in labels.items() if math.isfinite(record[key])
    )


def fit_text(record: Mapping[str, Any]) -> str:
    lines = [fit_title(record), *record["model"][1:], ""]
    lines += columns(estimate_rows(record["params"], record["intervals"], record["level"]), left=(0, 5))
    if measures := fit_measures(record):
        lines += ["", measures]
    return "\n".join(lines + remarks(record["notes"], record["findings"]))
