"""How numbers, gaps and labels are written in a cell."""

import re
import unicodedata
from typing import NamedTuple

MARKS = (".", ",")
# Words such as "None" and "-" are levels in a column of text, and gaps only among numbers.
MISSING_LABELS = frozenset({"", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null", "\\N", "."})
_DASHES = {"-", "--", "---", "\N{EN DASH}", "\N{EM DASH}"}
_MISSING_NUMBERS = {
    *map(str.casefold, MISSING_LABELS),
    *_DASHES,
    "none",
    "missing",
    "n.a.",
    "-nan",
    "?",
    "..",
}
TRUTHS = {"true": 1.0, "yes": 1.0, "false": 0.0, "no": 0.0}

_INVISIBLE = re.compile(r"\x1b\[[\d;]*m|[\x00-\x08\x0e-\x1b\x7f-\x84\x86-\x9f\u200b\ufeff]")
_PLAIN = re.compile(r"[+-]?(?:(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?|(?i:inf|infinity))", re.ASCII)
_EITHER = re.compile(r"[^\d.,]*[1-9]\d{0,2}[.,]\d{3}[^\d.,]*")
_LONGEST_NUMBER = 400  # which also bounds the patterns' backtracking
_CURRENCY = "[$€£¥₩]"


def _pattern(mark: str, other: str) -> re.Pattern[str]:
    whole = rf"\d*|[1-9]\d{{0,2}}(?P<group>[{other} '\u2019])\d{{3}}(?:(?P=group)\d{{3}})*"
    return re.compile(
        rf"(?P<sign>[+-]?)(?P<before>{_CURRENCY}?) ?(?=[{mark}]?\d)(?P<whole>{whole})"
        rf"(?:[{mark}](?P<fraction>\d*))?(?P<power>[eE][+-]?\d+)? ?(?P<after>%|{_CURRENCY}|)",
        re.ASCII,
    )


_NUMBER = {".": _pattern(".", ","), ",": _pattern(",", ".")}


class Numeral(NamedTuple):
    value: float
    unit: str = ""


def tidy(cell: str) -> str:
    """The text as it looks: no stray spaces or control characters, and accents stored one way."""
    if not (cell.isascii() and cell.isprintable()):
        cell = unicodedata.normalize("NFC", _INVISIBLE.sub("", cell))
    return " ".join(cell.split())


def folded(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold()


def is_gap(cell: str) -> bool:
    return cell.casefold() in _MISSING_NUMBERS


def numeral(cell: str, mark: str) -> Numeral | None:
    """The number in a tidy cell whose decimal mark is `mark`, if it holds one."""
    if len(cell) > _LONGEST_NUMBER:
        return None
    if (mark == "." or "." not in cell) and _PLAIN.fullmatch(cell):
        return Numeral(float(cell))
    if not cell.isascii():
        # Wide characters only: the same normal form would read a superscript as a digit.
        narrow = (folded(c) if unicodedata.east_asian_width(c) == "F" else c for c in cell)
        cell = "".join(narrow).replace("\N{MINUS SIGN}", "-")
    if not (match := _NUMBER[mark].fullmatch(cell)):
        return None
    whole = match["whole"].replace(match["group"] or " ", "")
    value = float(f"{match['sign']}{whole}.{match['fraction'] or 0}{match['power'] or ''}")
    return Numeral(value / 100 if match["after"] == "%" else value, match["before"] + match["after"])


def marks_of(cell: str) -> list[str]:
    """The decimal marks under which the cell is a number."""
    return [mark for mark in MARKS if numeral(cell, mark)]


def is_number(cell: str) -> bool:
    return any(numeral(cell, mark) for mark in MARKS)


def reads_both_ways(cell: str) -> bool:
    """Whether it is like 1,234: a thousand in one country and just over one in the next."""
    return bool(_EITHER.fullmatch(cell))
