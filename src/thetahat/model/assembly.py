"""From what the user passed to a checked `FamilyModel`."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from thetahat.arrays import Flags, Floats
from thetahat.errors import DataError, ModelError, unknown_name
from thetahat.families import Family
from thetahat.families.domains import LINKS
from thetahat.model import formulas, responses
from thetahat.model.design import Design, conditioned
from thetahat.model.formulas import Terms
from thetahat.model.likelihood import Kind
from thetahat.model.predictors import (
    Fixed,
    Linear,
    Nonlinear,
    Predictor,
    Scalar,
    covariate_name,
    fixed_name,
    layout_of,
    offset_name,
    trace_function,
)
from thetahat.model.rows import EXACT, FamilyModel, Origin
from thetahat.model.starts import check_given
from thetahat.model.tables import Rows, Table, is_table, same_length

_SCALAR, _FIXED = Scalar(), Fixed()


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


def _design(
    reading: Reading, parameter: str, fixed: Mapping[str, float], like: Design | None
) -> tuple[Design, list[str], Floats | None]:
    """The design of the free coefficients, the names of the fixed ones, and their part of the predictor."""
    terms, rows, length = reading.terms[parameter], reading.rows, reading.length
    # Plain columns are read in place, even where rows are dropped.
    places = np.flatnonzero(rows.kept) if terms.plain and rows.kept is not None and not like else None
    named = reading.named_columns(parameter, None if places is None else Rows(rows.table, None))
    free = {name: column for name, column in named.items() if name not in fixed}
    held = [name for name in named if name in fixed]
    if not free:
        raise ModelError(
            f"The formula {terms.text!r} leaves no coefficient to estimate. Add a term, or free one."
        )
    if len(free) > formulas.MAX_COEFFICIENTS:
        raise ModelError(
            f"{len(free):,} coefficients are too many; the limit is {formulas.MAX_COEFFICIENTS:,}."
        )
    columns = list(free.values())
    design = like.on(columns, length) if like else conditioned(list(free), columns, length, places)
    if places is not None:
        named = {name: rows.select(named[name]) for name in (held if design else named)}
    for name in held if design else named:
        rows.refuse(
            ~np.isfinite(np.broadcast_to(named[name], length)),
            "Covariates must be finite",
            {name: named[name]},
            "Correct or drop such rows.",
        )
    if design is None:
        raise DataError(f"The columns of {terms.text!r} are too large to work with. Rescale them.")
    return design, held, sum(fixed[name] * named[name] for name in held) * np.ones(length) if held else None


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


def assemble(
    family: Family,
    data: Any,
    formula: str | None,
    options: Options,
    known_terms: Mapping[str, Terms] | None = None,
    like: Sequence[Design] = (),
) -> tuple[FamilyModel, Rows]:
    """The model, and the rows that it kept. With another's terms and designs, it has the same coordinates."""
    reading = read_rows(family, data, formula, options, known_terms)
    family, response, terms, functions, rows, dropped, columns, constants, kinds = vars(reading).values()
    first, fixed = next(iter(family.parameters)), options.fixed
    predictors: list[Predictor] = []
    designs: list[Design] = []
    used = set()
    for name, domain in family.parameters.items():
        if name in terms:
            design, held, known = _design(reading, name, fixed, like[len(designs)] if like else None)
            offsets = [
                part
                for part in (known, columns.pop("offset", None) if name == first else None)
                if part is not None
            ]
            if offsets:
                columns[offset_name(name)] = np.atleast_2d(sum(offsets))
            designs.append(design)
            used.update(held)
            predictors.append(
                Linear(LINKS[options.link[name]] if name in options.link else domain.link, bool(offsets))
            )
        else:
            predictors.append(functions.get(name) or (_FIXED if name in fixed else _SCALAR))
    layout = layout_of(family, tuple(predictors))
    for name, value in fixed.items():
        if any(fixed_name(name) in argument.symbols for argument in layout.arguments):
            constants[fixed_name(name)] = np.array([value], dtype=np.float64)
        elif name not in used:
            free = [*[name for design in designs for name in design.names], *layout.scalars]
            raise ModelError(unknown_name("parameter in fixed=", name, free))
    origin = Origin(
        response,
        dropped,
        terms,
        dict(fixed),
        options.offset,
        options.trials,
        options.censoring,
        options.start,
        rows.names,
    )
    model = FamilyModel(layout, columns, constants, designs, kinds, origin)
    if designs and len(model.names) < len(model.coefficients) + len(layout.scalars):
        twice = next(
            name
            for name in model.coefficients
            if name in layout.scalars or model.coefficients.count(name) > 1
        )
        raise ModelError(
            f"The column {twice!r} has the name of a parameter of {family.name}. "
            f"Rename it, or write I({twice})."
        )
    check_given(model, options.start)
    return model, rows
