"""What a user may say about a file, and what the reader says back."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Reading:
    """Rows count from 1, as in a spreadsheet. A `header` of 0 means that there is none."""

    note: Callable[[str], None]
    sheet: str | None = None
    encoding: str | None = None
    separator: str | None = None
    decimal: str | None = None
    header: int | None = None
    skip: Sequence[range] = ()
    missing: Sequence[str] = ()
    not_missing: Sequence[str] = ()

    def skips(self, row: int) -> bool:
        return any(row in span for span in self.skip)
