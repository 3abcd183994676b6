"""Formulas as columns of numbers. Plain sums of numeric columns skip formulaic and its copies."""

import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import lru_cache
from math import prod
from typing import Any

import numpy as np

from thetahat.arrays import Floats, Ints
from thetahat.errors import DataError, ModelError, unknown_name
from thetahat.model.tables import Rows, Table

MAX_COEFFICIENTS = 2000
MAX_FORMULA_LENGTH = 50_000

_DOT = re.compile(r"(?<![^\s(+*:-])\.(?![^\s)+*:^-])")
_FACTOR = re.compile(r"C\(\s*((?:`[^`]*`|\([^()]*\)|[^,()`])*?)\s*[,)]")
_BASIS = re.compile(r"(?:bs|cr|cs|cc|poly)\([^,]*,(?:.*\b(?:df|degree)\s*=)?\s*(\d+)")
_MANY_LEVELS = 20


def split(formula: str) -> tuple[str, str]:
    """The two sides of a formula. A bare name is a response with no covariates."""
    if not isinstance(formula, str):
        raise ModelError(f"A formula must be text such as 'y ~ x', not {formula!r:.60}.")
    if len(formula) > MAX_FORMULA_LENGTH:
        raise ModelError(
            f"A formula has at most {MAX_FORMULA_LENGTH:,} characters; this has {len(formula):,}."
        )
    sides = re.fullmatch(r"((?:`[^`]*`|[^~])*)~(.*)", formula, re.DOTALL)
    left, right = sides.groups() if sides else (formula, "1")
    return re.sub(r"^`([^`]*)`$", r"\1", left.strip()), right.strip()


def has_dot(text: str) -> bool:
    return "." in text and bool(_DOT.search(text))


def with_other_columns(text: str, table: Table, used: list[str]) -> str:
    """The formula with a lone dot written out as every column that has no other role."""
    if not has_dot(text):
        return text
    taken = {*used, *_words(used[0])}
    others = [name if name.isidentifier() else f"`{name}`" for name in table.names if name not in taken]
    total = " + ".join(others) or "1"
    return total if text.strip() == "." else _DOT.sub(lambda _: f"({total})", text)


def _words(text: str) -> set[str]:
    """The names in a formula that are not functions or keywords."""
    pairs = re.findall(r"`([^`]*)`|(?<![\w.'\"])([^\W\d]\w*)\b(?!\s*(?:\(|=(?!=))|\.)", text)
    return {name for pair in pairs for name in pair}


@contextmanager
def _explained(text: str) -> Iterator[None]:
    from formulaic.errors import DataMismatchWarning, FormulaicError

    try:
        with warnings.catch_warnings():
            warnings.simplefilter("error", DataMismatchWarning)
            yield
    except (FormulaicError, DataMismatchWarning, SyntaxError) as error:
        cause = re.sub(r"\x1b\[[\d;]*m", "", str(error)).splitlines()[0]
        kind = DataError if "categor" in cause else ModelError
        raise kind(f"Cannot evaluate the formula {text!r}: {cause}") from None


@lru_cache(maxsize=128)
def _parsed(text: str) -> Any:
    from formulaic import Formula, SimpleFormula

    with _explained(text):
        formula = Formula(text)
    if not isinstance(formula, SimpleFormula):
        raise ModelError(
            f"The formula {text!r} has several parts. Give each parameter its own, through vary=."
        )
    return formula


def _compact(column: Any, frame: Any) -> Any:
    """A design's column in the least memory, since a conditioned copy of it is about to be made."""
    if column.name in frame and frame[column.name].dtype == np.float64:
        return frame[column.name].to_numpy()
    values = column.to_numpy(np.float64, na_value=np.nan)
    return flags if ((flags := values.astype(bool)) == values).all() else values


def _computed(expression: str, frame: Any) -> Any:
    """The values of a computed factor, such as C(x // 10), or None if the expression gives numbers."""
    import pandas
    from formulaic.transforms import TRANSFORMS
    from formulaic.utils.stateful_transforms import stateful_eval

    try:
        values = stateful_eval(expression, {**TRANSFORMS, **frame}, {}, {}, None)
    except Exception:  # building the design will explain it
        return None
    is_declared = expression.startswith("C(")
    values = getattr(values, "__wrapped__", values)
    if np.ndim(values) != 1:
        return None
    series = pandas.Series(values)
    return series if is_declared or series.dtype.kind not in "iuf" else None


def _refuse_stray_text(column: Any, rows: Rows) -> None:
    """One mistyped number turns a column into text, which would be fitted as a factor."""
    import pandas

    is_text = pandas.to_numeric(column, errors="coerce").isna().to_numpy()
    if 0 < is_text.mean() < 0.1:
        first = int(is_text.argmax())
        raise DataError(
            f"Column {column.name!r} holds numbers, but {rows.names(first)} is {column.iloc[first]!r:.60}. "
            f"Correct that value or leave it empty; to use the column as a factor, write C({column.name})."
        )


@dataclass
class Terms:
    """The right side of a formula. Once evaluated, it remembers its levels and knots for new data."""

    text: str
    variables: list[str]
    plain: bool
    _spec: Any = None
    _levels: dict[str, set[Any]] = field(default_factory=dict)

    @classmethod
    def of(cls, text: str, table: Table) -> "Terms":
        names = list(dict.fromkeys(part.strip() for part in text.split("+")))
        columns = [name for name in names if name != "1"]
        if all(name.isidentifier() and name in table.names and table.is_numeric(name) for name in columns):
            return cls(text, columns, True)
        variables = sorted(
            {
                str(name) if name in table.names else str(name.root)
                for name in _parsed(text).required_variables
            }
        )
        # formulaic cuts a name in backticks at its first dot, so those are taken from the text.
        quoted, bare = re.findall(r"`([^`]*)`", text), re.sub(r"`[^`]*`", " ", text)
        variables = [
            *quoted,
            *[name for name in variables if not quoted or name in _words(bare) or f"{name}(" in bare],
        ]
        for name in variables:
            if name not in table.names and re.search(rf"\b{re.escape(name)}\s*\(", text):
                raise ModelError(
                    f"The formula {text!r} calls {name}, which is unknown. Use a NumPy function such as "
                    "np.log, or C, I, bs, cr, poly, center or scale; or compute the column first."
                )
            if name not in table.names:
                raise DataError(unknown_name("column", name, table.names))
        # formulaic leaves out the arguments of some transforms, such as splines.
        words = _words(text)
        return cls(text, sorted({*variables, *[name for name in table.names if name in words]}), False)

    def evaluate(self, rows: Rows) -> tuple[list[str], list[Floats]]:
        """The design's names and columns. A column may be one number, boolean, or the user's own array."""
        if self.plain:
            values = [rows.select(rows.table.numbers(name, name)) for name in self.variables]
            return ["Intercept", *self.variables], [np.ones(()), *values]
        import pandas

        series = {name: rows.select(rows.table.covariate(name)) for name in self.variables}
        frame = pandas.DataFrame(
            {
                name: s.cat.remove_unused_categories() if hasattr(s, "cat") else s
                for name, s in series.items()
            },
            copy=False,
        )
        (self._check_width if self._spec is None else self._check_levels)(frame, rows)
        with _explained(self.text), np.errstate(all="ignore"):
            if self._spec is None:
                matrix = _parsed(self.text).get_model_matrix(
                    frame, na_action="ignore", output="pandas", context={}
                )
                self._spec = matrix.model_spec
            else:
                matrix = self._spec.get_model_matrix(frame, context={})
        return list(matrix.columns), [_compact(column, frame) for _, column in matrix.items()]

    def telling_rows(self, rows: Rows) -> Ints:
        """Rows that show all levels and ranges: the first of each level, and those with the extremes."""
        import pandas

        frame = pandas.DataFrame(
            {name: rows.select(rows.table.covariate(name)) for name in self.variables}, copy=False
        ).reset_index(drop=True)
        declared = {name.strip("`") for name in _FACTOR.findall(self.text)}
        factors = [frame[name] for name in frame if frame[name].dtype.kind not in "iuf" or name in declared]
        with _explained(self.text):
            for part in (
                set() if self.plain else {part for term in _parsed(self.text) for part in term.factors}
            ):
                if part.expr not in frame and _words(part.expr) & set(frame):
                    values = _computed(part.expr, frame)
                    factors += [] if values is None else [values]
        found = [np.flatnonzero(~levels.duplicated())[: MAX_COEFFICIENTS + 2] for levels in factors]
        numeric = [frame[name] for name in frame if frame[name].dtype.kind in "iuf"]
        ends = [end for column in numeric for end in (column.argmin(), column.argmax())]
        return np.hstack([np.array(ends, np.int64), *found])

    def _check_width(self, frame: Any, rows: Rows) -> None:
        """Note each factor's levels, and refuse a design too wide to build."""
        declared = {name.strip("`") for name in _FACTOR.findall(self.text)}
        factors = [name for name in frame if frame[name].dtype.kind not in "biuf" or name in declared]
        self._levels = {name: set(frame[name].unique()) for name in factors}
        counts = {name: len(levels) for name, levels in self._levels.items()}
        for expression in declared - set(frame):
            with _explained(self.text), np.errstate(all="ignore"):
                inner = _parsed(f"0 + I({expression})")
                if frame[list(_words(expression) & set(frame))].dtypes.map(lambda t: t.kind in "iuf").all():
                    values = inner.get_model_matrix(frame, na_action="ignore", output="sparse", context={})
                    counts[expression] = (
                        len(np.unique(values.data)) if values.shape[1] == 1 else values.shape[1]
                    )
        for name in set(factors) - declared:
            if counts[name] > _MANY_LEVELS and not hasattr(frame[name], "cat"):
                _refuse_stray_text(frame[name], rows)

        unspaced = {name.replace(" ", ""): count for name, count in counts.items()}

        def width(expression: str) -> int:
            if basis := _BASIS.match(expression):
                return int(basis[1])
            factor = _FACTOR.match(expression)
            return max(
                unspaced.get((factor[1] if factor else expression).strip("`").replace(" ", ""), 0) - 1, 1
            )

        total = sum(prod(width(part.expr) for part in term.factors) for term in _parsed(self.text))
        if total > MAX_COEFFICIENTS:
            widest = max(counts, key=counts.__getitem__, default=None)
            cause = f" Column {widest!r} has {counts[widest]:,} levels." if widest else ""
            raise ModelError(
                f"{self.text!r} needs {total:,} coefficients; the limit is {MAX_COEFFICIENTS:,}.{cause} "
                "Merge levels or drop terms; for a fit to each group, use th.fit_many."
            )

    def _check_levels(self, frame: Any, rows: Rows) -> None:
        """Refuse a level that the fit never saw."""
        for name, levels in self._levels.items():
            unseen = ~frame[name].isin(levels)
            if unseen.any():
                position = unseen.idxmax()
                raise DataError(
                    f"Column {name!r}, {rows.table.row(position)}: the fit never saw this level. "
                    + unknown_name("level", frame[name].astype(object)[position], sorted(map(str, levels)))
                )
