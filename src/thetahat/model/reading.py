"""From what the user passed to checked rows, with each parameter's formula or function."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from thetahat.arrays import Flags, Floats
from thetahat.errors import DataError, ModelError, unknown_name
from thetahat.families import Family
from thetahat.families.domains import LINKS
from thetahat.model import formulas, responses
from thetahat.model.formulas import Terms
from thetahat.model.likelihood import Kind
from thetahat.model.predictors import (
    Nonlinear,
    covariate_name,
    trace_function,
)
from thetahat.model.rows import EXACT
from thetahat.model.tables import Rows, Table, is_table, same_length


@dataclass
class Options:
    """The keywords of `th.fit` that shape the model."""

    vary: Mapping[str, str | Callable[..., Any]] = field(default_factory=dict)
    link: Mapping[str, str] = field(default_factory=dict)
    fixed: Mapping[str, float] = field(default_factory=dict)
    start: Mapping[str, float] = field(default_factory=dict)
    weights: Any = None
    offset: Any = None
    trials: Any = None
    event: Any = None
    upper: Any = None
    truncated: tuple[Any, Any] | None = None
    censoring: str | None = None
    usable: Flags | None = None  # rows to use, if not all
    whole_weights: bool = True


def _table_and_formula(data: Any, formula: str | None) -> tuple[Table, str, str]:
    if is_table(data):
        table = data if isinstance(data, Table) else Table(data)
        if formula is None and len(table.names) != 1:
            raise ModelError(f"Name the column to fit, as in '{table.names[0] if table.names else 'y'} ~ 1'.")
        if formula in table.names:
            return table, formula, "1"  # type: ignore[return-value]
        return (table, table.names[0], "1") if formula is None else (table, *formulas.split(formula))
    if formula is not None and formulas.split(formula)[1] != "1":
        raise ModelError("A formula needs its columns by name: pass a data frame or a dict of columns.")
    if isinstance(data, str) or data is None:
        raise DataError(
            f"The data must be numbers or a data frame, not {data!r:.60}. Read a file with pandas first."
        )
    name = data.name if isinstance(getattr(data, "name", None), str) and data.name else "y"
    if not (hasattr(data, "__getitem__") and hasattr(data, "__len__")):
        data = [data] if np.isscalar(data) else list(data)
    return Table({name: data}), name, "1"


def _response(table: Table, text: str) -> Floats:
    if text in table.names or "(" not in text:
        return table.numbers(text, text)
    _, columns = Terms.of(f"0 + {text}", table).evaluate(Rows(table, None))
    if len(columns) != 1:
        raise ModelError(f"The response {text!r} must be one column of numbers.")
    return np.asarray(columns[0], dtype=np.float64)


def _equations(family: Family, right: str, options: Options) -> tuple[Family, dict[str, Any]]:
    """The family in the parameters that formulas act on, and each varying parameter's formula or function."""
    regression = right != "1" or options.offset is not None or bool(options.link)
    if family.regression and (regression or not set(options.vary) <= set(family.parameters)):
        family = family.regression()
    for keyword, names in (("vary=", options.vary), ("link=", options.link)):
        for name in names:
            if name not in family.parameters:
                raise ModelError(
                    unknown_name(f"parameter of {family.name} in {keyword}", name, family.parameters)
                )
    for name, item in options.vary.items():
        if not (callable(item) or isinstance(item, str)):
            raise ModelError(
                f"vary= takes a formula or a function, but {name} has {item!r:.60}. "
                "For a constant, use fixed=."
            )
    equations = {
        name: item if callable(item) else formulas.split(item)[1] if "~" in str(item) else item
        for name, item in options.vary.items()
    }
    first = next(iter(family.parameters))
    if first in equations and (right != "1" or (options.offset is not None and callable(equations[first]))):
        raise ModelError(
            f"{first} has both a formula and an entry in vary=. Keep one, and write 'y ~ 1' with vary=."
        )
    if right != "1" or options.offset is not None:
        equations.setdefault(first, right)
    for name, link in options.link.items():
        if link not in LINKS:
            raise ModelError(unknown_name("link", link, LINKS))
        if callable(equations.setdefault(name, "1")):
            raise ModelError(f"A function in vary= returns {name} on its own scale, so it takes no link.")
    for name in equations.keys() & options.fixed.keys():
        raise ModelError(f"{name} cannot be both fixed and given a formula.")
    return family, equations


@dataclass
class Reading:
    """The checked rows of a table, before any design is built. `terms` and `functions` are by parameter."""

    family: Family
    response: str
    terms: dict[str, Terms]
    functions: dict[str, Nonlinear]
    rows: Rows
    dropped: int
    columns: dict[str, Floats]
    constants: dict[str, Floats]
    kinds: frozenset[Kind]

    @property
    def length(self) -> int:
        return int(self.columns["y"].shape[1])

    def named_columns(self, parameter: str, rows: Rows | None = None) -> dict[str, Floats]:
        """A formula's columns by their coefficients' names."""
        prefix = "" if parameter == next(iter(self.family.parameters)) else f"{parameter}."
        names, columns = self.terms[parameter].evaluate(rows or self.rows)
        return {prefix + name: column for name, column in zip(names, columns, strict=True)}


def read_rows(
    family: Family, data: Any, formula: str | None, options: Options, known: Mapping[str, Terms] | None = None
) -> Reading:
    """`known` are terms that have their levels and knots already."""
    table, response, right = _table_and_formula(data, formula)
    family, equations = _equations(family, right, options)
    fixed = options.fixed
    for name, value in fixed.items():
        own = family.parameters.get(name)
        if not math.isfinite(value) or (own and not own.contains(value)):
            rule = own.describe(name) if own else f"a finite {name}"
            raise ModelError(f"fixed= needs {rule}, but {name} = {value}.")
    terms: dict[str, Terms] = {}
    functions: dict[str, Nonlinear] = {}
    numbers = responses.gather(table, _response(table, response), options, family)
    for name, equation in equations.items():
        if callable(equation):
            functions[name], read = trace_function(equation, table.names, options.start, fixed)
            numbers |= {covariate_name(column): table.numbers(column, column) for column in read}
        else:
            terms[name] = (known or {}).get(name) or Terms.of(
                formulas.with_other_columns(
                    equation, table, [response, *responses.column_names(options).values()]
                ),
                table,
            )
    is_bare = len(numbers) == 1 and not terms and options.usable is None
    if is_bare and (y := responses.copy_if_clean(family.support, numbers["y"])) is not None:
        return Reading(family, response, terms, functions, Rows(table, None), 0, {"y": y[None]}, {}, EXACT)
    missing = {name: table.missing(name) for item in terms.values() for name in item.variables}
    if options.usable is not None:
        missing["the groups"] = ~options.usable
    if len(numbers) > 1 or missing:
        same_length({**missing, **numbers})
    rows, dropped = responses.usable_rows(table, numbers, missing, response)
    checked = responses.checked(family, rows, numbers, response, options)
    terms = {name: terms[name] for name in family.parameters if name in terms} if len(terms) > 1 else terms
    return Reading(family, response, terms, functions, rows, dropped, *checked)
