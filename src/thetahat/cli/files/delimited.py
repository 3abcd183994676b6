"""CSV and its kin."""

import codecs
import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice

from thetahat.cli.files.grids import HEAD, TAIL, Block, Grid, Row, gathered, is_blank
from thetahat.cli.files.reading import Reading
from thetahat.cli.files.spelling import is_gap, is_number, tidy
from thetahat.errors import DataError

ARROW_FROM_BYTES = 400_000  # below this, the csv module is done before Arrow is imported
ONE_COLUMN = "\x1f"  # a separator that no text holds

_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-32", "cp932", "cp949", "cp1252")
_WIDE = ("utf-16", "utf-32")
_SEPARATORS = "\t;|,"


def _encoding(data: bytes) -> str:
    """Only the lines that are not ASCII say anything about it."""
    if data.isascii():
        return "utf-8"
    import chardet

    telling = b"".join(islice((line for line in io.BytesIO(data) if not line.isascii()), 200))
    return codecs.lookup(chardet.detect(telling, include_encodings=_ENCODINGS)["encoding"] or "utf-8").name


def _records(lines: Iterable[str], separator: str) -> Iterator[Row]:
    lines = map(str.strip, lines) if separator == " " else lines
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def _digits_in_numbers(lines: list[str], separator: str) -> int | None:
    """How much of the text this separator turns into numbers, or None if it makes no table of it."""
    rows = [[*map(tidy, row[:HEAD])] for row in _records(lines, separator) if not is_blank(row)]
    numbers = [[*filter(is_number, row)] for row in rows]
    widths = Counter(len(row) for row, found in zip(rows, numbers, strict=True) if found or not any(numbers))
    if max(widths, key=lambda width: (widths[width], width), default=0) < 2:
        return None
    return sum(sum(map(str.isdigit, cell)) for found in numbers for cell in found)


def _separator(lines: list[str], decimal: str | None) -> str:
    if lines and (declared := re.fullmatch(r'"?sep=(.)"?[\r\n]+', lines[0])):
        return declared[1]
    # Lines such as 4,03 are one number each, unless a heading has two cells too.
    whole = [line for line in (tidy(line.replace("\t", ";")) for line in lines) if not is_gap(line)]
    numbers = [*filter(is_number, whole)]
    if numbers and len(numbers) >= len(whole) / 2:
        above, commas = whole[: whole.index(numbers[0])], sum("," in line for line in numbers)
        pairs = all(re.fullmatch(r"-?\d+,(0|[1-9]\d*)", line) for line in numbers)
        if pairs and not (above or decimal):
            raise DataError(
                f"The line {numbers[0]!r} may be one number or two. "
                "Add --decimal , for one, or --sep , for two."
            )
        mark = "," if 2 * commas > len(numbers) else " " if all(" " in line for line in numbers) else None
        # A comma and a space are prose, as in "Level, m", unless the lines below could be pairs.
        splits = mark and above and mark in (above[-1] if pairs else above[-1].replace(", ", " "))
        if (decimal and decimal == mark) or not (splits or (pairs and not above)):
            return ONE_COLUMN
    for candidates in (_SEPARATORS, " "):
        scores = {
            each: score for each in candidates if (score := _digits_in_numbers(lines, each)) is not None
        }
        if scores:
            return max(scores, key=scores.__getitem__)
    return ONE_COLUMN


class Delimited(Grid):
    def __init__(self, data: bytes, reading: Reading) -> None:
        self._data, self._encoding = data, reading.encoding or _encoding(data)
        if not self._encoding.startswith(_WIDE) and data[:4096].count(0) > data[:4096].count(b"\n"):
            raise DataError(
                "This is not a text, Excel or Parquet table. Unpack it if it is compressed; "
                "if it is UTF-16 with no byte-order mark, add --encoding utf-16-le."
            )
        self._separator = reading.separator or _separator([*islice(self._lines(), HEAD)], reading.decimal)
        super().__init__(list(islice(self._rows(), HEAD)), separator=self._separator)
        if len(data) < ARROW_FROM_BYTES:
            self.tail = list(self._rows())[-TAIL:]
        else:
            end = data[: 4 * self._encoding.startswith(_WIDE)] + data[-(2**16) :]
            last = io.StringIO(end.decode(self._encoding, "replace"), newline="").readlines()[1:][-TAIL:]
            self.tail = list(_records(last, self._separator))
        if not (reading.encoding or self._encoding.startswith("utf")):
            self.remedy = f" The text was read as {self._encoding}; if it looks wrong, give --encoding."

    def _lines(self) -> Iterator[str]:
        encoding = "utf-8-sig" if self._encoding == "utf-8" else self._encoding
        try:
            yield from io.TextIOWrapper(io.BytesIO(self._data), encoding, newline="")
        except UnicodeError as error:
            cause = getattr(error, "reason", error)
            raise DataError(
                f"The text is not {self._encoding} ({cause}). Name its encoding, as in --encoding cp1251."
            ) from None

    def _rows(self) -> Iterator[Row]:
        """A blank line is put last. A quote left open takes it in, with all the rows before it."""
        number, row = 0, None
        try:
            for row in _records(chain(self._lines(), ["\n"]), self._separator):
                number += 1
                yield row
        except csv.Error as error:
            raise DataError(f"Cannot read row {number + 1} ({error}). Is a quote left open?") from None
        if row:
            raise DataError(f"A quote in row {number} is never closed: {row[-1]!r:.60}. Close or remove it.")

    def _for_arrow(self) -> bytes | None:
        """Arrow ends a cell at every separator, so the spaces that align columns must go first."""
        if self._separator != " ":
            return self._data
        if self._encoding.startswith(_WIDE) or b"\t" in self._data:
            return None
        return b"\n".join(b" ".join(line.split()) for line in self._data.splitlines())

    def block(self, places: Sequence[int], below: int, width: int) -> Block:
        if len(self._data) >= ARROW_FROM_BYTES and below < len(self.head) and (data := self._for_arrow()):
            from thetahat.cli.files import arrow

            length = Counter(map(len, self.head[below:])).most_common(1)[0][0]
            text = arrow.Text(data, self._encoding, self._separator, below, length)
            if length >= width and (block := text.block(places, width)):
                return block
        return gathered(self._rows(), places, below, width)
