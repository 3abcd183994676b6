"""From checked rows to a `FamilyModel`: its designs, predictors and constants."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from thetahat.arrays import Floats
from thetahat.errors import DataError, ModelError, unknown_name
from thetahat.families import Family
from thetahat.families.domains import LINKS
from thetahat.model import formulas
from thetahat.model.design import Design, conditioned
from thetahat.model.formulas import Terms
from thetahat.model.predictors import (
    Fixed,
    Linear,
    Predictor,
    Scalar,
    fixed_name,
    layout_of,
    offset_name,
)
from thetahat.model.reading import Options, Reading, read_rows
from thetahat.model.rows import FamilyModel, Origin
from thetahat.model.starts import check_given
from thetahat.model.tables import Rows

_SCALAR, _FIXED = Scalar(), Fixed()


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
