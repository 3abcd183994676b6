"""Parquet, and large regular text, through Arrow."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from thetahat.arrays import Flags, Floats, Ints
from thetahat.cli.files.grids import HEAD, Block, Grid
from thetahat.cli.files.spelling import MISSING_LABELS, reads_both_ways
from thetahat.errors import DataError


@dataclass
class ArrowCells:
    array: Any

    def distinct(self) -> tuple[list[str], Ints]:
        encoded = self.array.cast(pa.large_string()).fill_null("").combine_chunks().dictionary_encode()
        return encoded.dictionary.to_pylist(), encoded.indices.to_numpy()

    def plain(self, mark: str) -> Floats | None:
        array, types = self.array, pa.types
        if types.is_string(array.type):
            array = pc.ascii_trim_whitespace(array)
            if pc.any(gaps := pc.is_in(array, pa.array(MISSING_LABELS))).as_py():
                array = pc.if_else(gaps, None, array)
            marked = array.filter(pc.match_substring(array, mark))[:HEAD].to_pylist()
            if marked and all(map(reads_both_ways, marked)):
                return None
            if mark == ",":
                if pc.any(pc.match_substring(array, ".")).as_py():
                    return None
                array = pc.replace_substring(array, ",", ".")
        elif not any(is_a(array.type) for is_a in (types.is_integer, types.is_floating, types.is_decimal)):
            return None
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


def delimited(
    data: bytes, encoding: str, separator: str, places: Sequence[int], below: int, width: int, length: int
) -> Block | None:
    """None unless every row has `length` cells, of which those past `width` are empty."""
    import pyarrow.csv as csv

    names = [str(place) for place in range(length)]

    def options(wanted: Sequence[int]) -> tuple[Any, ...]:
        return (
            csv.ReadOptions(column_names=names, skip_rows_after_names=below, encoding=encoding),
            csv.ParseOptions(separator, newlines_in_values=quoted, ignore_empty_lines=False),
            csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.string()), include_columns=[*map(str, wanted)]
            ),
        )

    quoted = b'"' in data
    # Arrow takes a quote after a space as text, and a quote left open as closed by the end of the file.
    if quoted and (f'{separator} "'.encode() in data or data.count(b'"') % 2):
        return None
    try:
        table = csv.read_csv(pa.BufferReader(data), *options([*places, *range(width, length)]))
        wanted, spare = table.columns[: len(places)], table.columns[len(places) :]
        if not _blank(spare, len(table)).all():
            return None
        blank = _blank(wanted, len(table))
        if blank.any() and len(places) < width:
            batches = csv.open_csv(pa.BufferReader(data), *options(range(width)))
            blank = np.concatenate([_blank(batch.columns, len(batch)) for batch in batches])
    except (pa.ArrowException, UnicodeError):
        return None
    columns = [column.filter(~blank) for column in wanted] if blank.any() else wanted
    return Block([*map(ArrowCells, columns)], np.flatnonzero(~blank) + below + 1)


class Parquet(Grid):
    def __init__(self, data: bytes) -> None:
        import pyarrow.parquet

        try:
            self._file = pyarrow.parquet.ParquetFile(pa.BufferReader(data))
        except (pa.ArrowException, OSError) as error:
            raise DataError(f"This Parquet file is damaged: {error}") from None
        self._fields = self._file.schema_arrow
        super().__init__([], names=self._fields.names)

    def block(self, places: Sequence[int], below: int, width: int) -> Block:
        fields = [self._fields.field(place) for place in places]
        for field in fields:
            if pa.types.is_nested(field.type):
                raise DataError(f"Column {field.name!r} holds {field.type}, not one value in each row.")
        try:
            table = self._file.read([field.name for field in fields])
        except (pa.ArrowException, OSError) as error:
            raise DataError(f"This Parquet file is damaged: {error}") from None
        return Block([ArrowCells(table[field.name]) for field in fields], np.arange(1, len(table) + 1))
