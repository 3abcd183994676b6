"""A file as the table that `th.fit` reads. Only the columns that are used are read, or can be at fault."""

import csv
import keyword
import re
import sys
import unicodedata
from collections.abc import Container, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from thetahat.arrays import Flags, Floats, Ints
from thetahat.cli.files.columns import Column, Habits
from thetahat.cli.files.delimited import Delimited
from thetahat.cli.files.grids import Grid
from thetahat.cli.files.layout import decimal_marks, layout_of, mentions
from thetahat.cli.files.reading import Reading
from thetahat.cli.files.spelling import folded, is_number, tidy
from thetahat.errors import DataError, ModelError, unknown_name
from thetahat.model.tables import RowNames, Table

_PARQUET, _WORKBOOKS = b"PAR1", (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_OPENS_FACTOR, _CLOSES = re.compile(r"(?<![\w.])C\(\s*$"), re.compile(r"\s*[,)]")


def _grid(file: str, reading: Reading, asked: Sequence[str]) -> Grid:
    """A file's first bytes tell its format, whatever its name says."""
    if file == "-" and (sys.stdin is None or sys.stdin.isatty()):
        raise DataError("'-' reads standard input, but nothing is piped in.")
    if file != "-" and Path(file).is_char_device():
        raise DataError(f"{file} is a device, not a file.")
    data = sys.stdin.buffer.read() if file == "-" else Path(file).read_bytes()
    if data.startswith(_PARQUET) and b"\0" in data:
        from thetahat.cli.files.arrow import Parquet

        return Parquet(data)
    if data.startswith(_WORKBOOKS):
        from thetahat.cli.files.workbooks import sheet_of

        return sheet_of(data, reading, lambda sheet: mentions(sheet, asked))
    try:
        return Delimited(data, reading)
    except csv.Error as error:
        raise DataError(f"Cannot read this as a table: {error}.") from None


def spelled(name: str) -> str:
    """A column's name as a formula needs it."""
    is_word = name.isidentifier() and re.fullmatch(r"\w+", name) and not keyword.iskeyword(name)
    return name if is_word else f"`{name}`"


class FileTable(Table):
    """`asked` are the texts in which the user names columns. They show which row is the header."""

    def __init__(self, file: str, reading: Reading, asked: Sequence[str]) -> None:
        self._reading, self._grid = reading, _grid(file, reading, asked)
        self._layout = layout_of(self._grid, reading, asked)
        self._habits = Habits(
            self._grid.separator, cache(lambda: decimal_marks(self._grid, self._layout.below))
        )
        self.has_header = self._layout.has_header
        self._places = [place for place, name in enumerate(self._layout.names) if name]
        self.names = [self._layout.names[place] for place in self._places]
        self.used: set[str] = set()
        self._only_factor: dict[str, bool] = {}  # whether formulas use a column as C(name) alone
        self._numbers: dict[str, Floats] = {}
        self._has_dot = False  # in a formula, for all the other columns
        self._read: dict[str, Column] = {}
        self._columns = {}
        self.row = RowNames()

    def _find(self, name: str) -> int | None:
        """The place of the only column with that name, in that letter case if several differ by no more."""
        for key in (str, folded):
            places = [place for place, known in enumerate(self.names) if key(known) == key(name)]
            if len(places) > 1:
                found = ", ".join(repr(self.names[place]) for place in places[:5])
                raise DataError(
                    f"{name!r} could be any of {len(places)} columns: {found}. Rename all but one."
                )
            if places:
                return places[0]
        return 0 if not (self.has_header or self.used) and len(self.names) == 1 else None

    def is_used(self, name: str) -> bool:
        place = self._find(tidy(name))
        return place is not None and (self._has_dot or self.names[place] in self.used)

    def has(self, name: str) -> bool:
        return self._find(tidy(name)) is not None

    def column(self, name: str | None) -> str:
        """The name under which a column is known from now on: as the user first wrote it."""
        if name is None and len(self.names) != 1:
            raise ModelError(f"Name the column to fit. The file has: {', '.join(self.names):.300}.")
        name = self.names[0] if name is None else re.sub(r"^`(.*)`$", r"\1", tidy(name))
        if (place := self._find(name)) is None:
            raise DataError(unknown_name("column", name, self.names) + self._grid.remedy)
        if self.names[place] not in self.used:
            self.names[place] = name
            self.used.add(name)
        return str(self.names[place])

    def terms(self, text: str, spare: Container[str] = ()) -> str:
        """Part of a formula, with each column's name made one that the formula's parser takes."""
        text = tidy(text)
        within, has_calls = folded(text), re.search(r"\w\(", text)
        self._has_dot |= bool(re.search(r"(?<![^ (+])\.(?![^ )+-])", text))
        names = [name for name in self.names if folded(name) in within and re.search(r"\w", name)]
        names = sorted((name for name in names if not is_number(name)), key=len, reverse=True)
        known = "|".join(map(re.escape, names)) or "(?!)"
        # Not a function, an attribute or a keyword argument that happens to have a column's name.
        pattern = rf"""(`[^`]*`)|(?<![\w.])({known})(?![\w.(]|\s*=(?!=))|'[^']*'|"[^"]*\""""

        def replace(match: re.Match[str]) -> str:
            if not (written := match[1] or match[2]) or written in spare:
                return match[0]
            # Python evaluates a function's arguments, and takes their names in this normal form.
            name = self.column(unicodedata.normalize("NFKC", written) if has_calls else written)
            is_factor = _OPENS_FACTOR.search(text, 0, match.start()) and _CLOSES.match(text, match.end())
            self._only_factor[name] = self._only_factor.get(name, True) and bool(is_factor)
            return spelled(name)

        return re.sub(pattern, replace, text, flags=re.IGNORECASE)

    def define(self, name: str, values: Floats) -> None:
        """Add a column that was computed from others."""
        self.names.append(name)
        self._numbers[name] = values

    def _column(self, name: str) -> Column:
        if name not in self._read:
            if name not in self.names or self.names.count(name) > 1:
                self.column(name)
                raise DataError(unknown_name("column", name, self.names))
            wanted = self.used if name in self.used and not self._has_dot else {*self.names}
            wanted = wanted - {*self._read, *self._numbers}
            self._load([each for each in self.names if each in wanted])
        return self._read[name]

    def _load(self, names: list[str]) -> None:
        layout, reading = self._layout, self._reading
        places = [self._places[self.names.index(name)] for name in names]
        block = self._grid.block(places, layout.below, len(layout.names))
        kept = np.arange(len(block.rows)) < len(block.rows) - layout.footer
        last = block.rows[kept][-1:].tolist()
        for span in reading.skip:
            kept &= (block.rows < span.start) | (block.rows >= span.stop)
        if not kept.any():
            raise DataError("There are no rows of data below the header.")
        if layout.total and not (reading.skips(0) or reading.skips(last[0])):
            raise DataError(
                f"The last row says {layout.total!r}, so it may sum up the others. "
                f"Leave it out with --skip {last[0]}, or keep it with --skip 0."
            )
        selection = slice(None) if kept.all() else kept
        self.row = RowNames(rows := block.rows[selection])
        for name, cells in zip(names, block.columns, strict=True):
            self._read[name] = Column(name, cells, selection, rows, reading, self._habits)

    def _raw(self, name: str) -> Any:
        if name not in self._columns:
            column = self._column(name)
            self._columns[name] = (
                column.labels() if self._only_factor.get(name) else column.covariate(spelled(name))
            )
        return self._columns[name]

    def numbers(self, source: Any, role: str) -> Floats:
        if not isinstance(source, str):
            return super().numbers(source, role)
        if source not in self._numbers:
            known = self._columns.get(source)
            self._numbers[source] = known if isinstance(known, np.ndarray) else self._column(source).numbers()
        return self._numbers[source]

    def missing(self, name: str) -> Flags:
        if (gaps := super().missing(name)).all():
            raise DataError(f"Column {name!r} has no values.")
        return gaps

    def groups(self, by: Any) -> tuple[Ints, Any]:
        names = [by] if isinstance(by, str) else by
        return Table({name: self._column(name).labels() for name in names}).groups(by)

    def value(self, name: str, text: str) -> Any:
        """What the user typed for a covariate, as its column would hold it."""
        levels = getattr(self._raw(name), "categories", None)
        if levels is None:
            try:
                return float(text)
            except ValueError:
                raise DataError(f"{name} is a column of numbers, so it cannot be {text!r}.") from None
        for key in (str, folded):
            if found := [level for level in levels if key(str(level)) == key(tidy(text))]:
                return found[0]
        raise DataError(unknown_name(f"level of {name}", text, levels))

    def compared(self, name: str, text: str, equal: bool) -> Floats:
        """1 where column == text (or !=) holds, 0 where it does not, and NaN in the column's gaps."""
        return np.where(self.missing(name), np.nan, (self._raw(name) == self.value(name, text)) == equal)

    def part(self, positions: Ints) -> Table:
        return _Part(self, positions)


class _Part(Table):
    """Some of a table's rows, which keep their numbers."""

    def __init__(self, whole: Table, positions: Ints) -> None:
        self._whole, self._positions, self.names = whole, positions, whole.names
        self.row = RowNames(whole.row.labels[positions])

    def _raw(self, name: str) -> Any:
        return self._whole._raw(name)[self._positions]

    def numbers(self, source: Any, role: str) -> Floats:
        values = self._whole.numbers(source, role)
        return values[self._positions] if values.ndim else values

    def groups(self, by: Any) -> tuple[Ints, Any]:
        codes, labels = self._whole.groups(by)
        return codes[self._positions], labels
