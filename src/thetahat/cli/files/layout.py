"""Where the table lies among a file's titles, units and footnotes."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from thetahat.cli.files.grids import Grid, Row
from thetahat.cli.files.reading import Reading
from thetahat.cli.files.spelling import folded, is_gap, is_number, marks_of, tidy
from thetahat.errors import DataError

_TOTAL = re.compile(r"(?:(?:grand )?totals?|sum|summe|gesamt|mean|average|合計|総計|平均|합계|평균):?")
_PREAMBLE = re.compile(r"sep=.?|```\w*")  # Excel's hint, or a Markdown fence
Numbered = list[tuple[int, list[str]]]


@dataclass(frozen=True)
class Layout:
    names: list[str]
    has_header: bool
    below: int = 0  # the number of the last row before the data
    footer: int = 0  # how many rows at the end are not data, blank ones aside
    total: str = ""  # the word that makes the last row look like a sum of the others


def _numbered(rows: Sequence[Row]) -> Numbered:
    tidied = ([*map(tidy, row)] for row in rows)
    return [(number, row) for number, row in enumerate(tidied, 1) if any(row)]


def _filled(row: Row) -> int:
    return sum(map(bool, row))


def _extent(row: Row) -> int:
    return max((place for place, cell in enumerate(row, 1) if cell), default=0)


def _is_words(row: Row) -> bool:
    return not any(map(is_number, row)) and not all(map(is_gap, row))


def _mentions(row: Row, asked: Sequence[str]) -> int:
    """How many of the row's cells the user has named."""
    texts = [folded(tidy(text)) for text in asked]
    joined = "\n".join(texts)
    found = {cell for cell in map(folded, row) if cell and cell in joined}
    return sum(
        cell in texts or f"`{cell}`" in joined
        if is_number(cell) or not any(map(str.isalnum, cell))
        else bool(re.search(rf"(?<!\w){re.escape(cell)}(?!\w)", joined))
        for cell in found
    )


def mentions(grid: Grid, asked: Sequence[str]) -> int:
    return max((_mentions(row, asked) for _, row in _numbered(grid.head)), default=0)


def _header(rows: Numbered, asked: Sequence[str]) -> int | None:
    """The place of the row that has the names asked for, or else of the first full row of words."""
    lower = sorted(_filled(row) for _, row in rows[len(rows) // 2 :])
    usual = lower[len(lower) // 2]
    # pandas and R leave the cell over their row names empty.
    sizes = [_filled(row) + (not row[0] and bool(rows[-1][1][0])) for _, row in rows]
    scores = [
        (_mentions(row, asked) * (2 * size > usual), size) for (_, row), size in zip(rows, sizes, strict=True)
    ]
    if (best := max(scores))[0]:
        return scores.index(best)
    if max(_filled(row) for _, row in rows) > 1:
        full = [place for place, size in enumerate(sizes) if size >= max(2, usual - 1)]
        first = next((place for place in full if any(map(is_number, rows[place][1]))), len(rows))
        # A row of words well below the start of the numbers is a fault in the data.
        early = [place for place in full if place < max(first + 1, len(rows) // 4)]
        return next((place for place in early if _is_words(rows[place][1])), None)
    first = next((place for place, (_, row) in enumerate(rows) if any(map(is_number, row))), 1)
    words = [place for place in range(first) if _is_words(rows[place][1])]
    if len(words) > 1:
        (upper, above), (number, under) = rows[words[-2]], rows[words[-1]]
        if upper + 1 == number and max(above).count(" ") < 2:
            raise DataError(
                f"The header may be row {upper} ({max(above)!r:.40}) or row {number} ({max(under)!r:.40}). "
                "Name the column, or give --header."
            )
    return words[-1] if words else None


def _is_units(row: Row, body: Numbered) -> bool:
    """Words over every column of numbers. One word alone is a stray, unless it is in brackets."""
    over_numbers = [
        cell
        for place, cell in enumerate(row)
        if any(place < len(other) and is_number(other[place]) for _, other in body[:5])
    ]
    if over_numbers and {*row} - {""} == {"-"}:
        return True
    words = [cell for cell in over_numbers if not is_gap(cell)]
    return _is_words(row) and (len(words) > 1 or any(re.fullmatch(r"\(.+\)|\[.+]", cell) for cell in words))


def _footer(tail: Sequence[Row], width: int) -> Numbered:
    """Lone cells of words at the end: after a blank row, or plainly a comment."""
    rows, footer = _numbered(tail), 0
    for count in range(1, len(rows)):
        (number, row), before = rows[-count], rows[-count - 1][0]
        if _filled(row) > 1 or not _is_words(row):
            break
        if max(row).startswith(("#", "```")) and not re.fullmatch(r"#[A-Z/0]+[!?]", max(row)):
            footer = count
        elif before < number - 1 and (width > 1 or " " in max(row)):
            return rows[-count:]
    return rows[len(rows) - footer :]


def _total(tail: Sequence[Row], footer: int) -> str:
    rows = [row for _, row in _numbered(tail)]
    *others, last = rows[: len(rows) - footer] or [[]]
    words = [cell for cell in last if _TOTAL.fullmatch(folded(cell))]
    return next((word for word in words if others and not any(word in row for row in others)), "")


def _unnamed(width: int) -> list[str]:
    return ["y"] if width == 1 else [f"V{place}" for place in range(1, width + 1)]


def layout_of(grid: Grid, reading: Reading, asked: Sequence[str]) -> Layout:
    if grid.names is not None:
        return Layout([*map(tidy, grid.names)], True)
    rows = [(number, row) for number, row in _numbered(grid.head) if not reading.skips(number)]
    if rows and _PREAMBLE.fullmatch(rows[0][1][0]):
        del rows[0]
    if not rows:
        raise DataError(
            "The file is empty." if len(grid.head) < 100 else "The file's first rows are all blank."
        )
    if reading.header is None:
        place = _header(rows, asked)
    else:
        place = next((place for place, (number, _) in enumerate(rows) if number == reading.header), None)
        if place is None and reading.header:
            raise DataError(
                f"--header {reading.header} is a blank row, or not among the first {len(grid.head)}."
            )
    if place is None:
        start = next((at for at, (_, row) in enumerate(rows) if reading.header == 0 or not _is_words(row)), 0)
        below, names = rows[start][0] - 1, _unnamed(max(_extent(row) for _, row in rows[start:]))
    else:
        (below, names), body, start = rows[place], rows[place + 1 :], place
        if body and _is_units(body[0][1], body[1:]):
            below = body[0][0]
            reading.note(f"Row {below} is taken as units and left out: {', '.join(body[0][1]):.60}")
        if grid.separator in (" ", "\t") and {_extent(row) - len(names) for _, row in body} == {1}:
            names = ["", *names]  # R writes no heading over its row names
        if grid.separator is not None and all(_extent(row) <= _extent(names) for _, row in body):
            names = names[: _extent(names)]
    if start:
        shown = f"{start} row{'s' * (start > 1)}"
        reading.note(f"The table starts at row {rows[start][0]}; {shown} above it left out.")
    if footer := _footer(grid.tail, sum(map(bool, names))):
        reading.note(f"The text below the table is left out: {max(footer[0][1])!r:.60}")
    return Layout(names, place is not None, below, len(footer), _total(grid.tail, len(footer)))


def decimal_marks(grid: Grid, below: int) -> set[str]:
    """The marks that some cell proves to be decimal, as 4,03 does and 4,030 does not."""
    cells = {tidy(cell) for row in grid.head[below:] for cell in row}
    return {marks[0] for marks in map(marks_of, cells) if len(marks) == 1}
