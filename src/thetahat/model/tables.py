"""Users' arrays and data frames as named columns, with errors that name the column and the row."""

import sys
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from thetahat.arrays import Flags, Floats, Ints
from thetahat.errors import DataError, unknown_name


def is_table(data: object) -> bool:
    return isinstance(data, Mapping | Table) or hasattr(data, "collect_schema") or hasattr(data, "columns")


def is_dask(data: object) -> bool:
    return hasattr(type(data), "__dask_graph__")


def _from_pandas(value: object) -> bool:
    return "pandas" in sys.modules and type(value).__module__.startswith("pandas")


@dataclass(frozen=True, eq=False)
class RowNames:
    """Rows as their owner knows them: by pandas label, by cell of a 2-D array, or by position from 0."""

    labels: Any = None
    width: int = 0
    kept: Flags | None = None

    def __call__(self, position: int) -> str:
        """The name of the row at this position among those kept."""
        position = position if self.kept is None else int(np.flatnonzero(self.kept)[position])
        if self.width:
            return f"row {position // self.width}, column {position % self.width}"
        return f"row {position if self.labels is None else self.labels[position]}"


class Table:
    """A mapping of columns, or a pandas, Polars or Arrow frame."""

    def __init__(self, data: Any, width: int = 0) -> None:
        """With a `width`, the rows are the cells of a 2-D array that wide."""
        labels = data.index if _from_pandas(data) else None
        if not (isinstance(data, Mapping) or _from_pandas(data)):
            import narwhals

            data = narwhals.from_native(data)
            data = data.collect() if isinstance(data, narwhals.LazyFrame) else data
        self._data = data
        self._columns: dict[str, Any] = {}
        self._keys = list(data if isinstance(data, Mapping) else data.columns)
        self.names: list[Any] = list(map(str, self._keys))
        if self._keys and isinstance(data, Mapping) and _from_pandas(first := data[self._keys[0]]):
            labels = getattr(first, "index", None)
        self.row = RowNames(labels, width)

    def _raw(self, name: str) -> Any:
        if name not in self.names:
            raise DataError(unknown_name("column", name, self.names))
        if self.names.count(name) > 1:
            raise DataError(
                f"There are {self.names.count(name)} columns called {name!r}. Rename all but one."
            )
        if name not in self._columns:
            self._columns[name] = self._data[self._keys[self.names.index(name)]]
        return self._columns[name]

    def is_numeric(self, name: str) -> bool:
        raw = self._raw(name)
        dtype = raw.dtype if hasattr(raw, "dtype") else np.asarray(raw).dtype
        return bool(dtype.is_numeric() if hasattr(dtype, "is_numeric") else dtype.kind in "iuf")

    def numbers(self, source: Any, role: str) -> Floats:
        """A column by name, or an array, as floats with NaN where missing. It may share the user's memory."""
        raw = self._raw(source) if isinstance(source, str) else source
        label = repr(source) if isinstance(source, str) else role
        if isinstance(raw, np.ma.MaskedArray):
            raw = np.ma.filled(raw.astype(float), np.nan)
        try:
            values = np.asarray(
                raw.to_numpy() if _from_pandas(raw) or hasattr(raw, "implementation") else raw
            )
        except ValueError:
            raise DataError(
                f"{label} must be one column of numbers, but its rows differ in length."
            ) from None
        if values.ndim == 2 and values.shape[1] == 1:
            values = values[:, 0]
        if values.ndim > 1:
            raise DataError(
                f"{label} must be one column of numbers, but has shape {values.shape}. "
                "To fit each row of an array, use th.fit_many."
            )
        if values.dtype.kind in "biuf":
            return values.astype(np.float64, copy=False)
        if values.dtype.kind not in "OUST":
            raise DataError(f"{label} must hold real numbers, not {values.dtype}. Convert it first.")
        if isinstance(raw, list | tuple):
            values = np.array(raw, dtype=object)
        return np.array([self._number(cell, row, label) for row, cell in enumerate(values.ravel().tolist())])

    def _number(self, cell: Any, position: int, label: str) -> float:
        if cell is None or type(cell).__name__ == "NAType":
            return np.nan
        try:
            return float(cell)
        except (TypeError, ValueError):
            raise DataError(
                f"{label} must hold numbers, but {self.row(position)} is {cell!r:.60}. "
                "Correct that value, or leave it empty."
            ) from None

    def series(self, name: str) -> Any:
        """A column of any type as a pandas Series, numbered from 0."""
        import pandas

        raw = self._raw(name)
        if hasattr(raw, "implementation"):
            levels = getattr(raw.dtype, "categories", None)
            values = raw.to_numpy() if raw.dtype.is_numeric() else raw.to_list()
            return pandas.Series(values if levels is None else pandas.Categorical(values, categories=levels))
        if np.ndim(raw) != 1:
            raise DataError(f"{name!r} must be one column, but has shape {np.shape(raw)}.")
        series = pandas.Series(raw).reset_index(drop=True)
        return series.infer_objects() if series.dtype == object else series

    def covariate(self, name: str) -> Any:
        """A column for a formula: numbers, or the levels of a factor."""
        import pandas

        series = self.series(name)
        held = pandas.api.types.infer_dtype(series)
        if held in ("decimal", "floating", "integer", "mixed-integer-float") and series.dtype == object:
            return pandas.Series(self.numbers(name, name))
        if held == "string" and series.dtype != object:
            return series.astype(str)  # formulaic takes nullable and Arrow text for numbers
        if held.startswith(("date", "time", "period", "complex")):
            raise DataError(
                f"Column {name!r} holds {held} values, such as {series.dropna().iloc[0]}. "
                "Convert it to numbers (days since a start, say), or to text for a factor."
            )
        return series

    def groups(self, by: Any) -> tuple[Ints, Any]:
        """Each row's place among the sorted labels, or -1 if it has none; and those labels.

        `by` is a column's name, a list of names, or an array.
        """
        import pandas

        names = [by] if isinstance(by, str) else by if isinstance(by, list | tuple) else []
        if names and (
            isinstance(by, str) or all(isinstance(name, str) and name in self.names for name in names)
        ):
            keys = pandas.DataFrame({name: self.series(name) for name in names})
        else:
            keys = pandas.DataFrame({"group": np.asarray(by)})
        grouped = keys.groupby(list(keys.columns), observed=True)
        return grouped.ngroup().fillna(-1).to_numpy(np.int64), grouped.size().index

    def missing(self, name: str) -> Flags:
        if not self.is_numeric(name):
            return self.series(name).isna().to_numpy()  # type: ignore[no-any-return]
        return np.isnan(self.numbers(name, name))


class Rows:
    """The rows of a table that a fit uses, so that errors can name them as the user would."""

    def __init__(self, table: Table, kept: Flags | None) -> None:
        self.table = table
        self.kept = kept

    @property
    def names(self) -> RowNames:
        return self.table.row if self.kept is None else replace(self.table.row, kept=self.kept)

    def select(self, values: Any) -> Any:
        return values if self.kept is None or np.ndim(values) == 0 else values[self.kept]

    def refuse(self, bad: Flags, rule: str, shown: Mapping[str, Any], remedy: str) -> None:
        """Raise if any row is bad: the rule, how many rows break it, the first of them, and the remedy."""
        if not bad.any():
            return
        positions = np.flatnonzero(bad) if self.kept is None else np.flatnonzero(self.kept)[bad]
        first, count, row = int(bad.argmax()), len(positions), self.table.row(int(positions[0]))
        values = ", ".join(
            f"{name} = {np.broadcast_to(value, bad.shape)[first]:.15g}" for name, value in shown.items()
        )
        culprit = (
            f"{row} has {values}" if count == 1 else f"{count:,} rows break that (first: {row}, {values})"
        )
        error = DataError(f"{rule}, but {culprit}. {remedy}")
        error.rows = positions
        raise error


def same_length(columns: Mapping[str, Any]) -> int:
    lengths = {name: len(values) for name, values in columns.items() if np.ndim(values)}
    if len(set(lengths.values())) > 1:
        listed = ", ".join(f"{name} has {length:,}" for name, length in lengths.items())
        raise DataError(f"Every column needs the same number of rows, but {listed}.")
    return next(iter(lengths.values()), 1)
