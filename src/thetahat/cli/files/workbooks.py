"""Excel and OpenDocument workbooks."""

import io
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import Any

from python_calamine import CalamineError, CalamineWorkbook, CellError, SheetTypeEnum, SheetVisibleEnum

from thetahat.cli.files.grids import HEAD, TAIL, Block, Grid, Row, gathered
from thetahat.cli.files.reading import Reading
from thetahat.cli.files.spelling import folded, reads_both_ways
from thetahat.errors import DataError, unknown_name


class Sheet(Grid):
    def __init__(self, sheet: Any, mark: str) -> None:
        self.name, self._sheet, self._mark = sheet.name, sheet, mark
        last = islice(self._values(), max(0, sheet.total_height + 1 - TAIL), None)
        super().__init__(list(islice(self._rows(self._values()), HEAD)), list(self._rows(last)))

    def _values(self) -> Iterator[list[Any]]:
        return self._sheet.iter_rows(preserve_errors=True) if self._sheet.height else iter(())

    def _text(self, value: Any) -> str:
        if type(value) is float:
            text = repr(value).removesuffix(".0").replace(".", self._mark)
            return text + "0" * reads_both_ways(text)  # only a number stored as text is in doubt
        if isinstance(value, CellError):
            return value.value
        return str(value).upper() if isinstance(value, bool) else str(value)

    def _rows(self, values: Iterator[list[Any]]) -> Iterator[Row]:
        return ([*map(self._text, row)] for row in values)

    def block(self, places: Sequence[int], below: int, width: int) -> Block:
        return gathered(self._rows(self._values()), places, below, width)


def sheet_of(data: bytes, reading: Reading, suits: Callable[[Grid], int]) -> Sheet:
    """The sheet asked for, or else the first that `suits` scores highest."""
    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(data))
        names = book.sheet_names
        if reading.sheet is None:
            shown = (SheetTypeEnum.WorkSheet, SheetVisibleEnum.Visible)
            names = [item.name for item in book.sheets_metadata if (item.typ, item.visible) == shown]
        elif not (names := [name for name in names if folded(name) == folded(reading.sheet)]):
            raise DataError(unknown_name("sheet", reading.sheet, book.sheet_names))
        loaded = (book.get_sheet_by_name(name, load_merged_cells=False) for name in names)
        sheets = [Sheet(sheet, reading.decimal or ".") for sheet in loaded if sheet.height]
    except CalamineError as error:
        raise DataError(f"Cannot open this as a workbook: {error}. Save it again as .xlsx or CSV.") from None
    if not sheets:
        raise DataError("The workbook has no data." if reading.sheet is None else "That sheet is empty.")
    chosen = max(sheets, key=suits)
    if others := ", ".join(repr(sheet.name) for sheet in sheets if sheet is not chosen):
        reading.note(f"Read sheet {chosen.name!r}. --sheet chooses another: {others:.200}.")
    return chosen
