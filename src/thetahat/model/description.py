"""A family model in the user's terms: its equations in words, and the columns that it reads."""

from __future__ import annotations

from typing import TYPE_CHECKING

from thetahat.calculus import Node
from thetahat.model.likelihood import SEEN_ABOVE, SEEN_UP_TO, UPPER
from thetahat.model.predictors import Linear, Nonlinear, covariate_name

if TYPE_CHECKING:
    from thetahat.model.rows import FamilyModel


def describe(model: FamilyModel) -> list[str]:
    origin = model.origin
    lines = [f"{model.family.name} fit to {origin.response}"]
    for index, (name, predictor) in enumerate(model.layout.predictors.items()):
        if isinstance(predictor, Linear):
            left = name if predictor.link.name == "identity" else f"{predictor.link.name}({name})"
            lines.append(
                f"{left} ~ {origin.terms[name].text}"
                + " + offset" * (index == 0 and origin.offset is not None)
            )
        elif isinstance(predictor, Nonlinear):
            inputs = [*covariates_in(predictor.graph), *predictor.coefficients]
            lines.append(f"{name} = f({', '.join(inputs)})")
    if origin.fixed:
        lines.append("fixed: " + ", ".join(f"{name} = {value:g}" for name, value in origin.fixed.items()))
    notes = []
    if UPPER.data in model.columns:
        censored = (model.y[0] < model.columns[UPPER.data][0]) * (
            1 if model.weights is None else model.weights[0]
        )
        notes.append(f"{censored.sum():,.0f} censored")
    if any(node.data in {*model.columns, *model.constants} for node in (SEEN_ABOVE, SEEN_UP_TO)):
        notes.append("truncated")
    if origin.dropped:
        notes.append(f"{origin.dropped:,} row{'s' * (origin.dropped > 1)} with missing values dropped")
    return [*lines, ", ".join(notes)] if notes else lines


def covariates_in(graph: Node) -> list[str]:
    prefix = covariate_name("")
    return sorted(name.removeprefix(prefix) for name in graph.symbols if name.startswith(prefix))


def covariates(model: FamilyModel) -> list[str]:
    """The columns that the model's formulas and functions read."""
    in_formulas = [name for terms in model.origin.terms.values() for name in terms.variables]
    in_functions = [name for argument in model.layout.arguments for name in covariates_in(argument)]
    return list(dict.fromkeys(in_formulas + in_functions))
