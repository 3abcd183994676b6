"""Parquet, and large regular text, through Arrow."""

import csv
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from thetahat.arrays import Flags, Floats, Ints
from thetahat.cli.files.grids import HEAD, Block, Grid, Row, is_blank
from thetahat.cli.files.spelling import MISSING_LABELS, reads_both_ways
from thetahat.errors import DataError

_MAX_ODD_ROWS = 10_000


@dataclass
class ArrowCells:
    array: Any

    def distinct(self) -> tuple[list[str], Ints]:
        encoded = self.array.cast(pa.large_string()).fill_null("").combine_chunks().dictionary_encode()
        return encoded.dictionary.to_pylist(), encoded.indices.to_numpy()

    def plain(self, mark: str, is_likely: bool) -> Floats | None:
        array, types = self.array, pa.types
        if not types.is_string(array.type):
            numeric = (types.is_integer, types.is_floating, types.is_decimal)
            return _floats(array) if any(is_a(array.type) for is_a in numeric) else None
        if (values := _parsed(array, mark)) is None or _shows_decimals(array[:HEAD], mark):
            return values
        marked = np.asarray(pc.match_substring(array, mark).fill_null(False))
        # Cells like 1.234 may be thousands, unless the mark is the likely one and every number has it.
        is_clear = not marked.any() or (is_likely and (marked | np.isnan(values)).all())
        return values if is_clear or _shows_decimals(array.filter(marked)[:HEAD], mark) else None


def _shows_decimals(cells: Any, mark: str) -> bool:
    return any(cell and mark in cell and not reads_both_ways(cell) for cell in cells.to_pylist())


def _parsed(array: Any, mark: str) -> Floats | None:
    if mark == ",":
        if pc.any(pc.match_substring(array, ".")).as_py():
            return None
        array = pc.replace_substring(array, ",", ".")
    # A cast that fails reads on to the end, and is slow at each fault, so the first cells are tried alone.
    if _floats(array[:HEAD]) is not None and (values := _floats(array)) is not None:
        return values
    return None if _floats(_with_nulls(array[:HEAD])) is None else _floats(_with_nulls(array))


def _with_nulls(array: Any) -> Any:
    trimmed = pc.ascii_trim_whitespace(array)
    return pc.if_else(pc.is_in(trimmed, pa.array(MISSING_LABELS)), None, trimmed)


def _floats(array: Any) -> Floats | None:
    try:
        return array.cast(pa.float64(), safe=False).to_numpy()  # type: ignore[no-any-return]
    except pa.ArrowInvalid:
        return None


def _blank(columns: Sequence[Any], length: int) -> Flags:
    flags = np.ones(length, bool)
    for column in columns:
        if flags.any():
            flags &= np.asarray(pc.equal(pc.utf8_trim_whitespace(column), ""))
    return flags


def packed(blocks: Iterable[tuple[list[list[str]], Ints]]) -> Block:
    """Lists of cells as Arrow's arrays, which take a fraction of their memory."""
    pieces = [([pa.array(cells, pa.string()) for cells in columns], rows) for columns, rows in blocks]
    columns = zip(*[arrays for arrays, _ in pieces], strict=True)
    return Block([ArrowCells(pa.chunked_array(x)) for x in columns], np.concatenate([x for _, x in pieces]))


@dataclass
class Text:
    """Delimited text whose rows under number `below` have `length` cells each, but for a few."""

    data: bytes
    encoding: str
    separator: str
    below: int
    length: int

    def __post_init__(self) -> None:
        self._is_quoted = b'"' in self.data
        self._odd: dict[int, Row] = {}

    def _set_aside(self, row: Any) -> str:
        self._odd[row.number] = next(csv.reader([row.text], delimiter=self.separator), [])
        return "skip" if len(self._odd) < _MAX_ODD_ROWS else "error"

    def _batches(self, places: Iterable[int]) -> Any:
        import pyarrow.csv as arrow_csv

        names = [*map(str, range(self.length))]
        return arrow_csv.open_csv(
            pa.BufferReader(self.data),
            arrow_csv.ReadOptions(
                column_names=names,
                skip_rows_after_names=self.below,
                encoding=self.encoding,
                use_threads=False,
            ),
            arrow_csv.ParseOptions(
                delimiter=self.separator,
                newlines_in_values=self._is_quoted,
                ignore_empty_lines=False,
                invalid_row_handler=self._set_aside,
            ),
            arrow_csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.string()), include_columns=[*map(str, places)]
            ),
        )

    def block(self, places: Sequence[int], width: int) -> Block | None:
        """None if the text is too irregular for Arrow, or has cells past `width`."""
        # Arrow takes a quote after a space as text, and one left open as closed by the end of the file.
        if self._is_quoted and (f'{self.separator} "'.encode() in self.data or self.data.count(b'"') % 2):
            return None
        try:
            table = self._batches([*places, *range(width, self.length)]).read_all()
            columns, spare = table.columns[: len(places)], table.columns[len(places) :]
            blank = _blank(columns, len(table))
            if blank.any() and len(places) < width:
                blank = np.concatenate(
                    [_blank(each.columns, len(each)) for each in self._batches(range(width))]
                )
        except (pa.ArrowException, UnicodeError, csv.Error):
            return None
        if not (_blank(spare, len(table)).all() and all(is_blank(row[width:]) for row in self._odd.values())):
            return None
        rows = np.arange(len(table) + len(self._odd)) + self.below + 1
        rows = np.delete(rows, np.array([*self._odd], int) - self.below - 1)[~blank]
        columns = [column.filter(~blank) for column in columns] if blank.any() else columns
        if short := {number: [*row, *[""] * width] for number, row in self._odd.items() if not is_blank(row)}:
            rows, more = (
                np.append(rows, [*short]),
                (pa.array([x[at] for x in short.values()]) for at in places),
            )
            columns = [pa.chunked_array([*column.chunks, next(more)]) for column in columns]
            if (np.diff(rows) < 0).any():
                order = np.argsort(rows, kind="stable")
                rows, columns = rows[order], [column.take(order) for column in columns]
        return Block([*map(ArrowCells, columns)], rows)


class Parquet(Grid):
    def __init__(self, data: bytes) -> None:
        import pyarrow.parquet

        try:
            self._file = pyarrow.parquet.ParquetFile(pa.BufferReader(data))
        except (pa.ArrowException, OSError) as error:
            raise DataError(f"This Parquet file is damaged: {error}") from None
        self._fields = self._file.schema_arrow
        super().__init__([], names=[x * (not x.startswith("__index_level_")) for x in self._fields.names])

    def block(self, places: Sequence[int], below: int, width: int) -> Block:
        fields = [self._fields.field(place) for place in places]
        for field in fields:
            if pa.types.is_nested(field.type) or re.search("binary|duration", str(field.type)):
                raise DataError(f"Column {field.name!r} holds {field.type}. Convert it to numbers or text.")
        try:
            table = self._file.read([field.name for field in fields])
        except (pa.ArrowException, OSError) as error:
            raise DataError(f"This Parquet file is damaged: {error}") from None
        return Block([ArrowCells(table[field.name]) for field in fields], np.arange(1, len(table) + 1))
