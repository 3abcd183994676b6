"""A file's cells, before anything is known of what they mean."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, islice
from typing import Protocol

import numpy as np

from thetahat.arrays import Floats, Ints
from thetahat.errors import DataError

HEAD, TAIL = 120, 12  # the rows at each end from which a table's layout is read
_PIECE = 20_000  # rows held as Python strings at one time
Row = Sequence[str]


class Cells(Protocol):
    """One column."""

    def distinct(self) -> tuple[list[str], Ints]:
        """The different texts in order of first appearance, and each cell's place among them."""

    def plain(self, mark: str, is_likely: bool) -> Floats | None:
        """All the numbers at once, if no cell needs a closer look. `is_likely` is of the decimal mark."""


@dataclass
class ListedCells:
    cells: list[str]

    def distinct(self) -> tuple[list[str], Ints]:
        places: dict[str, int] = {}
        codes = np.array([places.setdefault(cell, len(places)) for cell in self.cells], dtype=np.int64)
        return list(places), codes

    def plain(self, mark: str, is_likely: bool) -> None:
        return None


@dataclass
class Block:
    """Some columns of the rows that are not blank, and those rows' numbers."""

    columns: list[Cells]
    rows: Ints


@dataclass
class Grid:
    """`separator` is None unless the file is text."""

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


def _pieces(
    rows: Iterable[Row], places: Sequence[int], below: int, width: int
) -> Iterator[tuple[list[list[str]], Ints]]:
    filled = ((number, row) for number, row in enumerate(rows, 1) if number > below and not is_blank(row))
    while piece := list(islice(filled, _PIECE)):
        for number, row in piece:
            if len(row) > width and not is_blank(row[width:]):
                raise DataError(
                    f"Row {number} has {len(row)} cells, but the table has {width}: "
                    f"{list(row)!r:.80}. Quote cells that hold the separator, or name it with --sep."
                )
        columns = [[row[place] if place < len(row) else "" for _, row in piece] for place in places]
        yield columns, np.array([number for number, _ in piece])


def gathered(rows: Iterable[Row], places: Sequence[int], below: int, width: int) -> Block:
    """One pass over rows of any length, which keeps only the wanted cells."""
    pieces = _pieces(rows, places, below, width)
    empty: list[list[str]] = [[] for _ in places]
    columns, numbers = next(pieces, (empty, np.zeros(0, np.int64)))
    if len(numbers) < _PIECE:
        return Block([*map(ListedCells, columns)], numbers)
    from thetahat.cli.files.arrow import packed

    return packed(chain([(columns, numbers)], pieces))
