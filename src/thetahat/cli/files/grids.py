"""A file's cells, before anything is known of what they mean."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np

from thetahat.arrays import Floats, Ints
from thetahat.errors import DataError

HEAD, TAIL = 120, 12  # the rows at each end from which a table's layout is read
Row = Sequence[str]


class Cells(Protocol):
    """One column."""

    def distinct(self) -> tuple[list[str], Ints]:
        """The different texts in order of first appearance, and each cell's place among them."""

    def plain(self, mark: str) -> Floats | None:
        """All the numbers at once, if nothing in the cells needs a closer look."""


@dataclass
class ListedCells:
    cells: list[str]

    def distinct(self) -> tuple[list[str], Ints]:
        places: dict[str, int] = {}
        codes = np.array([places.setdefault(cell, len(places)) for cell in self.cells], dtype=np.int64)
        return list(places), codes

    def plain(self, mark: str) -> None:
        return None


@dataclass
class Block:
    """Some columns of the rows that are not blank, and those rows' numbers."""

    columns: list[Cells]
    rows: Ints


@dataclass
class Grid:
    """`separator` is None where the format, and not a country's habit, says what is a number."""

    head: list[Row]
    tail: list[Row] = field(default_factory=list)
    separator: str | None = None
    names: list[str] | None = None  # if the format stores them apart from the rows
    remedy: str = ""  # for when a column's name is not found

    def block(self, places: Sequence[int], below: int, width: int) -> Block:
        """The columns at `places`, under row number `below`. No row may hold more than `width` cells."""
        raise NotImplementedError


def is_blank(row: Row) -> bool:
    return not any(map(str.strip, row))


def gathered(rows: Iterable[Row], places: Sequence[int], below: int, width: int) -> Block:
    """One pass over rows of any length, which keeps only the wanted cells."""
    columns: list[list[str]] = [[] for _ in places]
    numbers, pairs = [], list(zip(places, columns, strict=True))
    for number, row in enumerate(rows, 1):
        if number <= below or is_blank(row):
            continue
        if len(row) > width and not is_blank(row[width:]):
            raise DataError(
                f"Row {number} has {len(row)} cells, but the table has {width} column{'s' * (width > 1)}: "
                f"{list(row)!r:.80}. Quote cells that hold the separator, or name the separator with --sep."
            )
        numbers.append(number)
        for place, column in pairs:
            column.append(row[place] if place < len(row) else "")
    return Block([ListedCells(column) for column in columns], np.array(numbers, dtype=np.int64))
