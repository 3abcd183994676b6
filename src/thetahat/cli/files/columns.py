"""One column's cells as numbers or as labels. Nothing is guessed that would change a result."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from thetahat.arrays import Flags, Floats, Ints
from thetahat.cli.files import spelling
from thetahat.cli.files.grids import Cells
from thetahat.cli.files.reading import Reading
from thetahat.cli.files.spelling import MARKS, MISSING_LABELS, TRUTHS, Numeral, folded, numeral, tidy
from thetahat.errors import DataError

_MANY_LEVELS = 12


@dataclass(frozen=True)
class Habits:
    """What the whole file says about its numbers."""

    separator: str | None
    proven_marks: Callable[[], set[str]]


@dataclass
class Column:
    name: str
    cells: Cells
    kept: Flags | slice
    rows: Ints  # the numbers of those kept
    reading: Reading
    habits: Habits

    @cached_property
    def _distinct(self) -> tuple[list[str], Ints]:
        """Tidy texts, with "" for those that the user has called missing."""
        texts, codes = self.cells.distinct()
        codes, missing = codes[self.kept], self.reading.missing
        used = (np.bincount(codes, minlength=len(texts)) > 0).tolist()
        tidied = (tidy(text) if is_used else "" for text, is_used in zip(texts, used, strict=True))
        return ["" if text in missing else text for text in tidied], codes

    def _first(self, place: int) -> str:
        texts, codes = self._distinct
        return f"row {self.rows[(codes == place).argmax()]} is {texts[place]!r:.60}"

    def _count(self, flags: Any) -> int:
        return int(np.array(flags, dtype=bool)[self._distinct[1]].sum())

    @cached_property
    def _marks(self) -> tuple[str, ...]:
        """The decimal marks to try, the likelier first."""
        if self.reading.decimal:
            return (self.reading.decimal,)
        return MARKS[::-1] if self.habits.separator == ";" else MARKS

    @cached_property
    def _gaps(self) -> list[bool]:
        return [spelling.is_gap(text) and text not in self.reading.not_missing for text in self._distinct[0]]

    @cached_property
    def _numerals(self) -> tuple[str, list[Numeral | None]]:
        """The mark under which most cells are numbers, and each distinct cell under it."""
        texts, found = self._distinct[0], {}
        for mark in self._marks:
            found[mark] = [numeral(text, mark) for text in texts]
            if all(item or gap for item, gap in zip(found[mark], self._gaps, strict=True)):
                return mark, found[mark]
        return max(found.items(), key=lambda pair: self._count([item is not None for item in pair[1]]))

    def _settled(self, mark: str, found: list[Numeral | None]) -> list[Numeral | None]:
        """The same reading, or the other if every marked cell is like 1,234 and the file shows that it is."""
        texts, separator = self._distinct[0], self.habits.separator
        marked = [place for place, text in enumerate(texts) if found[place] and ("." in text or "," in text)]
        if (
            self.reading.decimal
            or not marked
            or not all(spelling.reads_both_ways(texts[at]) for at in marked)
        ):
            return found
        sign, other = MARKS if "." in texts[marked[0]] else MARKS[::-1]
        readings = {each: [numeral(text, each) for text in texts] for each in MARKS}
        sizes = [abs(item.value) if item else 0 for item in readings[sign]]
        # Among 306, 455 and 1.010, the last is hardly just over one.
        dwarfed = max(sizes) > 10 * max(sizes[place] for place in marked)
        if sign == self._marks[0] and (separator == "," or not dwarfed):
            return found
        proven = self.habits.proven_marks()
        if proven == {sign} or (proven == {other} and (separator, other) != (";", ".")):
            return readings[next(iter(proven))]
        small, large = (readings[each][marked[0]] or Numeral(math.nan) for each in (sign, other))
        raise DataError(
            f"In column {self.name!r}, {self._first(marked[0])}, which may be {small.value:g} or "
            f"{large.value:g}. Add --decimal {sign} for the first, or --decimal {other} for the second."
        )

    @cached_property
    def _plain(self) -> Floats | None:
        marks = () if self.reading.not_missing else self._marks
        found = (self.cells.plain(mark, mark == marks[0]) for mark in marks)
        return next((values[self.kept] for values in found if values is not None), None)

    def _values(self, or_else: str) -> Floats:
        if self._plain is not None:
            return self._plain
        texts, codes = self._distinct
        if all(gap or text.casefold() in TRUTHS for text, gap in zip(texts, self._gaps, strict=True)):
            return np.array([TRUTHS.get(text.casefold(), math.nan) for text in texts])[codes]
        mark, found = self._numerals
        unit = next((item.unit for item in found if item), "")
        strays = [
            not (gap or (item and item.unit == unit)) for item, gap in zip(found, self._gaps, strict=True)
        ]
        if any(strays):
            first, more = strays.index(True), self._count(strays) - 1
            like = next((place for place, item in enumerate(found) if item), first)
            if like != first and spelling.is_number(texts[first]):
                raise DataError(
                    f"Column {self.name!r} writes numbers in two ways: {self._first(like)}, "
                    f"but {self._first(first)}. Write them all one way."
                )
            if not any(found):
                raise DataError(
                    f"Column {self.name!r} holds text, not numbers: {self._first(first)}. "
                    f'For 1 at that value and 0 at others, write "{self.name} == {texts[first]:.60}".'
                )
            raise DataError(
                f"Column {self.name!r} must hold numbers, but {self._first(first)}"
                + f" (and {more:,} more cells are not numbers)" * (more > 0)
                + f". Correct it, or if it marks a gap, name it with --missing{or_else}."
            )
        return np.array([item.value if item else math.nan for item in self._settled(mark, found)])[codes]

    def numbers(self, or_else: str = "") -> Floats:
        values = self._values(or_else)
        codes = [item.value for text in self.reading.missing if (item := numeral(text, self._marks[0]))]
        return np.where(np.isin(values, codes), math.nan, values) if codes else values

    @cached_property
    def holds_numbers(self) -> bool:
        """Whether at least half of the cells that hold anything do."""
        if self._plain is not None:
            return True
        numbers = self._count([item is not None for item in self._numerals[1]])
        return 2 * numbers >= len(self.rows) - self._count(self._gaps)

    def labels(self) -> Any:
        """A pandas Categorical. Labels are numbers only if all are, and no two are then the same."""
        import pandas

        texts, codes = self._distinct
        found, gaps = self._numerals[1], self._gaps
        keys: list[Any] = [None if item is None else item.value for item in found]
        if all(key is not None or gap for key, gap in zip(keys, gaps, strict=True)) and (
            len({*keys} - {None}) == len({text for text, gap in zip(texts, gaps, strict=True) if not gap})
            and all(abs(key or 0) < 2**53 for key in keys)
        ):
            if all(key is None or key.is_integer() for key in keys):
                keys = [key if key is None else int(key) for key in keys]
        else:
            missing = MISSING_LABELS.difference(self.reading.not_missing)
            keys = [None if text in missing else text for text in texts]
            if spelled := sorted(missing.intersection(texts) - {""}):
                self.reading.note(
                    f"In column {self.name!r}, {spelled[0]!r} is taken as missing; see --not-missing."
                )
        places = {level: place for place, level in enumerate(sorted({*keys} - {None}))}
        return pandas.Categorical.from_codes(
            np.array([places.get(key, -1) for key in keys], int)[codes], [*places]
        )

    def covariate(self, spelled: str) -> Any:
        """Numbers, or a factor whose levels are not slips. `spelled` is its name in a formula."""
        as_it_is = f"to keep every value as a level, write C({spelled})"
        if self.holds_numbers:
            return self.numbers(f"; {as_it_is}")
        texts, factor = self._distinct[0], self.labels()
        levels = list(factor.categories)
        if sum(bool(re.match(r"\W{0,2}\d", level)) for level in levels) > max(_MANY_LEVELS, len(levels) / 2):
            place = next(place for place, text in enumerate(texts) if text in levels)
            raise DataError(
                f"Column {self.name!r} looks like dates or measurements, not numbers: {self._first(place)}. "
                f"Convert it to plain numbers; {as_it_is}."
            )
        alike: dict[str, str] = {}
        for level in levels:
            if (twin := alike.setdefault(folded(level).rstrip("."), level)) != level:
                first, second = sorted(map(texts.index, (twin, level)))
                raise DataError(
                    f"Column {self.name!r} spells a level in two ways: {self._first(first)}, "
                    f"but {self._first(second)}. Make them the same; {as_it_is}."
                )
        return factor
