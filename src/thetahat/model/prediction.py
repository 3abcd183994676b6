"""A family model's distributions at new rows."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from thetahat.arrays import Floats, Value
from thetahat.calculus import Node, evaluate, number, substitute, symbol
from thetahat.calculus.program import FIRST
from thetahat.errors import DataError, ModelError, unknown_name
from thetahat.families.domains import Domain, unit
from thetahat.model.description import covariates_in
from thetahat.model.predictors import Linear, covariate_name, fixed_name
from thetahat.model.tables import Rows, Table, is_table, same_length

if TYPE_CHECKING:
    from thetahat.model.rows import FamilyModel


class NewRows:
    """What a model needs from new data: each design's raw columns, and the other inputs by symbol."""

    def __init__(self, model: FamilyModel, new: Any) -> None:
        if not is_table(new):
            raise DataError("New data must be a data frame or a dict of columns.")
        if isinstance(new, Mapping):
            lengths = [len(value) for value in new.values() if np.ndim(value)]
            new = {
                name: value if np.ndim(value) else [value] * max(lengths, default=1)
                for name, value in new.items()
            }
        table, origin, layout = Table(new), model.origin, model.layout
        self.inputs: dict[str, Value] = {fixed_name(name): value for name, value in origin.fixed.items()}
        missing = {name: table.missing(name) for terms in origin.terms.values() for name in terms.variables}
        for argument in layout.arguments:
            self.inputs |= {
                covariate_name(name): table.numbers(name, name) for name in covariates_in(argument)
            }
        self.lacking = ""  # the column of trials, which only some questions need
        for role, source in (("offset", origin.offset), ("trials", origin.trials)):
            # Values that the fit was given as an array are looked for under the keyword's own name.
            source = role if np.ndim(source) else source
            if role == "trials" and isinstance(source, str) and source not in table.names:
                self.inputs[role], self.lacking = np.nan, source
            elif source is not None:
                self.inputs[role] = table.numbers(source, role)
        self.length = same_length(
            {**missing, **self.inputs, **{name: table.missing(name) for name in table.names[:1]}}
        )
        kept = ~np.any([np.zeros(self.length, bool), *missing.values()], axis=0)
        self.columns: dict[str, dict[str, Floats]] = {}
        for index, name in enumerate(layout.predictors):
            if name in origin.terms:
                self.columns[name] = {}
                for label, values in zip(*origin.terms[name].evaluate(Rows(table, kept)), strict=True):
                    full = np.full(self.length, np.nan)
                    full[kept] = values
                    self.columns[name][f"{name}." * (index > 0) + label] = full

    def predictor(
        self, model: FamilyModel, name: str, parameters: Mapping[str, Value], rows: Any = slice(None)
    ) -> Value:
        """A linear predictor with its offset, for parameters that are numbers or nodes."""
        values = {**model.origin.fixed, **parameters}
        total = sum(column[rows] * values[label] for label, column in self.columns[name].items())
        if name == next(iter(model.layout.predictors)) and "offset" in self.inputs:
            total = total + np.broadcast_to(self.inputs["offset"], self.length)[rows]
        return total


def _argument_graphs(model: FamilyModel, parameters: Mapping[str, Node], at: Any) -> list[Node]:
    """The family's arguments at one new row, as graphs in the parameters."""
    if at is None and not (
        model.layout.is_plain
        or (
            all(not terms.variables for terms in model.origin.terms.values())
            and not any(map(covariates_in, model.layout.arguments))
            and model.origin.offset is None
        )
    ):
        raise ModelError(
            "This model has covariates, so say where: pass at={'x': value, ...} or a frame of one row."
        )
    new = NewRows(model, {} if at is None else at)
    if new.length != 1:
        raise DataError(f"at= takes one row, not {new.length:,}. For many rows, use fit.predict.")
    if new.lacking:
        raise DataError(f"The answer depends on the number of trials, so pass at={{{new.lacking!r}: ...}}.")
    known = {symbol(name): number(float(np.ravel(value)[0])) for name, value in new.inputs.items()}
    return _arguments(
        model, parameters, known, lambda name: number(new.predictor(model, name, parameters, 0))
    )


def feature(
    model: FamilyModel, kind: str, at: Any, argument: float, parameters: Mapping[str, Node]
) -> tuple[Node, Domain]:
    family, arguments = model.family, _argument_graphs(model, parameters, at)
    if kind == "sf":
        return number(np.exp(family.log_tail("above", argument, *arguments))), unit
    if kind == "mean":
        return family.mean_graph(*arguments), Domain(family.support.low, family.support.high)
    return family.quantile_graph(argument, *arguments), Domain(family.support.low, family.support.high)


def _arguments(
    model: FamilyModel,
    parameters: Mapping[str, Node],
    known: Mapping[Node, Node],
    predictor: Callable[[str], Node],
) -> list[Node]:
    layout = model.layout
    replacements = {**known, **{value: parameters[name] for name, (_, value, _) in layout.scalars.items()}}
    arguments = substitute(list(layout.arguments), replacements)
    for index, (name, item) in enumerate(layout.predictors.items()):
        if isinstance(item, Linear):
            arguments[index] = item.link.inverse(predictor(name))
    return arguments


def arguments_at(model: FamilyModel, parameters: Floats, new: Any) -> tuple[list[Floats], int]:
    """The family's arguments at new rows, or at the fitted ones, and the number of rows."""
    if new is None:
        rows = model.arguments(model.working(parameters[None], FIRST), FIRST)[0]
        arguments, length = list(rows), model.y.shape[1]
    else:
        rows_, values = NewRows(model, new), dict(zip(model.names, parameters.tolist(), strict=True))
        inputs = rows_.inputs | {
            f"predictor {name}": rows_.predictor(model, name, values) for name in rows_.columns
        }
        inputs |= {f"estimate {name}": values[name] for name in model.layout.scalars}
        estimates = {name: symbol(f"estimate {name}") for name in model.layout.scalars}
        graphs = _arguments(model, estimates, {}, lambda name: symbol(f"predictor {name}"))
        arguments, length = (
            evaluate(graphs, [symbol(name) for name in inputs], list(inputs.values())),
            rows_.length,
        )
    return arguments, length


def predict(model: FamilyModel, parameters: Floats, new: Any, what: str) -> Floats:
    """For each new row, or each fitted one: the mean, the median, or one of the family's parameters."""
    family = model.family
    if what not in ("mean", "median", *family.parameters):
        raise ModelError(
            unknown_name("prediction", what, dict.fromkeys(["mean", "median", *family.parameters]))
        )
    arguments, length = arguments_at(model, parameters, new)
    if what == "median":
        result = family.quantiles(0.5, arguments)
    elif what == "mean":
        if family.known and np.isnan(arguments[-1]).all():
            raise DataError(
                "The mean count needs the number of trials: add that column to the new data, or predict 'p'."
            )
        result = family.compute(lambda x, *args: family.mean_graph(*args), 0, arguments)
    else:
        result = arguments[list(family.parameters).index(what)]
    return np.broadcast_to(result, length).copy()
