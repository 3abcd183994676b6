"""From a command line to the table, formula and keywords that `th.fit` takes."""

import inspect
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from thetahat.cli import console, user_code, values
from thetahat.cli.files.spelling import folded
from thetahat.cli.files.table import FileTable, spelled
from thetahat.errors import ModelError

_BY_ROW = ("weights", "offset", "trials", "event", "upper")
_AS_GIVEN = ("censoring", "cov", "correlation", "bias", "seed")
_COMPARISON = re.compile(r"(.+?)\s*([!=]?=)\s*(.+)")


@dataclass(frozen=True)
class Request:
    table: FileTable
    formula: str
    keywords: dict[str, Any]
    sources: dict[str, Any]  # of the keywords that have a value in each row, before they were evaluated

    def place(self, written: Mapping[str, str]) -> dict[str, Any] | None:
        """The row that --at describes, with the offset and trials that follow from it."""
        for name in written:
            if not self.table.is_used(name):
                raise ModelError(f"The model does not use {self.table.column(name)}, so --at cannot set it.")
        names = [self.table.column(name) for name in written]
        row = {name: self.table.value(name, text) for name, text in zip(names, written.values(), strict=True)}
        for role in ("offset", "trials"):
            source = self.sources.get(role)
            needed = _columns_of(source)
            if absent := [name for name in needed if name not in row]:
                raise ModelError(f"--{role} uses {absent[0]}, so add --at {absent[0]}=VALUE.")
            if callable(source) and needed:
                row[role] = float(source(*[row[name] for name in needed]))
        return row or None


def _columns_of(source: Any) -> list[str]:
    return [*inspect.signature(source).parameters] if callable(source) else [source] * isinstance(source, str)


def _of_columns(
    text: str, table: FileTable, known: Mapping[str, float], is_curve: bool = False
) -> Callable[..., Any]:
    """An expression or file.py:name as a function whose arguments are columns, or are `known`."""
    if user_code.is_reference(text):
        function = user_code.load(text)
        for name in inspect.signature(function).parameters:
            if name not in known and table.has(name):
                table.column(name)
        return function  # type: ignore[no-any-return]
    # Names such as `body mass` are not Python's, so stand-ins take their places in the expression.
    quoted = dict.fromkeys(re.findall(r"`[^`]*`", text := table.terms(text, spare=known)))
    stand_ins = {f"column_{index}_": name for index, name in enumerate(quoted)}
    for stand_in, name in stand_ins.items():
        text = text.replace(name, stand_in)
    function, names = user_code.function(text, [*known, *table.names])
    for name in names if is_curve else ():
        if name not in known and name not in stand_ins and not table.has(name):
            raise ModelError(f"{name} is not a column. If it is a coefficient, add --start {name}=VALUE.")
    arguments = [name if name in known else table.column(stand_ins.get(name, name)) for name in names]
    function.__name__ = text
    function.__signature__ = inspect.Signature([*map(_Argument, arguments)])  # type: ignore[attr-defined]
    return function


class _Argument(inspect.Parameter):
    """One whose name need not be an identifier."""

    def __init__(self, name: str) -> None:
        super().__init__("column", self.POSITIONAL_ONLY)
        self._name = name


def _has_coefficients(text: str, table: FileTable, known: Mapping[str, float]) -> bool:
    bare = re.sub(r"`[^`]*`|'[^']*'", " ", table.terms(text, spare=known))
    words = re.findall(r"(?<![\w.])[^\W\d]\w*(?![\w.(]|\s*=)", bare)
    return any(word in known or not table.has(word) for word in words)


def _vary(texts: list[str], table: FileTable, known: Mapping[str, float]) -> dict[str, Any]:
    equations: dict[str, Any] = {}
    for text in texts:
        if not (match := re.fullmatch(r"\s*(\w+)\s*(=\s*~|~|=)\s*(.+)", text, re.DOTALL)):
            raise ModelError(
                f'--vary takes "sd ~ x", "mean = a * exp(b * x)" or mean=file.py:name, not {text!r}.'
            )
        name, sign, right = match.groups()
        if name in equations:
            raise ModelError(f"--vary names {name} twice.")
        if sign == "=" and (user_code.is_reference(right) or _has_coefficients(right, table, known)):
            equations[name] = _of_columns(right, table, known, is_curve=True)
        else:
            equations[name] = f"~ {table.terms(right)}"
    return equations


def _source(text: str | None, table: FileTable) -> Any:
    """A number, a column's name, a comparison of a column with a value, or a function of columns."""
    if text is None or (table.has_header and table.has(text)):
        return text and table.column(text)
    if (number := values.number(text)) is not None:
        return number
    if (match := _COMPARISON.fullmatch(text)) and table.has(match[1].strip("`")):
        return table.column(match[1]), match[3].strip("'\" "), match[2] != "!="
    return _of_columns(text, table, {}) if re.search(r"[-+*/^(<>]", text) else table.column(text)


def _evaluated(source: Any, table: FileTable) -> Any:
    if isinstance(source, tuple):
        return table.compared(*source)
    if not callable(source):
        return source
    columns = [table.numbers(name, name) for name in _columns_of(source)]
    with np.errstate(all="ignore"):
        result = np.asarray(source(*columns), dtype=float)
    if not columns:
        return float(result)
    gaps = np.isnan(columns).any(axis=0)
    if (undefined := np.isnan(result) & ~gaps).any():
        raise ModelError(f"{source.__name__} has no value in {table.row(int(undefined.argmax()))}.")
    return np.where(gaps, np.nan, result)


def _sides(formula: str | None, table: FileTable) -> tuple[str | None, str | None]:
    if formula is None or "~" not in formula or (table.has_header and table.has(formula)):
        return formula, None
    left, right = (side.strip() for side in formula.split("~", 1))
    if not (left and right):
        raise ModelError(
            f"The formula {formula!r} needs a response, a ~ and terms, as in 'y ~ x' or 'y ~ 1'."
        )
    return left, right


def _response(text: str | None, table: FileTable) -> Any:
    """A column's name, a call for the formula's parser, or a source to evaluate."""
    if text is None or table.has(text.strip("`")) or values.number(text) is not None:
        return table.column(text)
    if re.fullmatch(r"[\w.]+\([^()]*\)", text):
        return table.terms(text)
    # A name that is mistyped may have a hyphen or brackets, and should not be taken for arithmetic.
    table.terms(text)
    return _source(text, table) if table.used else table.column(text)


def _links(texts: list[str], family: Any) -> dict[str, str]:
    """A link given alone is that of the parameter on which a formula acts."""
    from thetahat.families.base import for_regression

    first = next(iter(for_regression(family).parameters), "")
    return values.pairs(
        "--link", [x if "=" in x else f"{first}={x}" for x in values.listed(texts)], "p=probit"
    )


def request(given: Mapping[str, Any], family: Any = None) -> Request:
    """`given` has a command's arguments by name. Keywords that were not given are left out."""
    keywords: dict[str, Any] = {name: given.get(name) for name in _AS_GIVEN}
    keywords |= {name: values.numbers(f"--{name}", given.get(name)) for name in ("fixed", "start")}
    keywords |= {
        "prior": values.prior(given.get("prior")),
        "link": given.get("link") and _links(given["link"], family),
    }
    by_row = {name: given[name] for name in _BY_ROW if given.get(name) is not None}
    ends = [None if folded(end) in ("none", "") else end for end in given.get("truncated") or ()]
    vary = given.get("vary") or []
    asked = [given["formula"], *by_row.values(), *ends, *vary, given.get("cluster"), *(given.get("by") or ())]

    reading = values.reading(given, console.notes(given["quiet"]))
    table = FileTable(given["file"], reading, [text for text in asked if text])
    left, right = _sides(given["formula"], table)
    response = _response(left, table)
    terms = "1" if right is None else table.terms(right)
    keywords["vary"] = _vary(vary, table, keywords["start"] | keywords["fixed"])
    keywords["cluster"] = given.get("cluster") and table.column(given["cluster"])
    keywords["by"] = [
        table.column(name)
        for text in given.get("by") or ()
        for name in ([text] if table.has(text) else values.parts(text))
    ]
    # Every column is named before any is evaluated, so that the file is read once.
    sources = {name: _source(text, table) for name, text in by_row.items()}
    limits = [_source(end, table) for end in ends]
    keywords["truncated"] = tuple(_evaluated(limit, table) for limit in limits)
    keywords = {name: value for name, value in keywords.items() if value}
    keywords |= {name: _evaluated(source, table) for name, source in sources.items()}
    if not isinstance(response, str):
        table.define(name := str(left).replace("`", ""), _evaluated(response, table))
        response = name
    formula = f"{spelled(response) if response in table.names else response} ~ {terms}"
    if given.get("no_jacobian"):
        keywords["jacobian"] = False
    return Request(table, formula, keywords, sources)
