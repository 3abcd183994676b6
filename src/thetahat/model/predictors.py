"""How each of a family's parameters comes about, and the working coordinates that result."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import TypeAlias

import numpy as np

from thetahat.arrays import Value
from thetahat.calculus import Node, symbol, trace
from thetahat.errors import ModelError, unknown_name
from thetahat.families import Family
from thetahat.families.domains import Domain, Link, real

LEAST_VALUE = "least value"  # the constant that a parameter in `below_data` stays under
LINKED_REACH = 4.0


@dataclass(frozen=True)
class Fixed:
    """Its value is the constant `fixed_name(parameter)`."""


@dataclass(frozen=True)
class Scalar:
    """One value for all rows."""


@dataclass(frozen=True)
class Linear:
    """link(parameter) = design @ coefficients, plus the column `offset_name(parameter)`."""

    link: Link
    has_offset: bool


@dataclass(frozen=True)
class Nonlinear:
    """A traced function of columns and coefficients."""

    graph: Node
    coefficients: tuple[str, ...]


Predictor: TypeAlias = Fixed | Scalar | Linear | Nonlinear


def fixed_name(name: str) -> str:
    return f"fixed {name}"


def offset_name(name: str) -> str:
    return f"offset {name}"


def covariate_name(name: str) -> str:
    return f"covariate {name}"


def _coefficient(name: str) -> Node:
    return symbol(f"coefficient {name}")


def trace_function(
    function: Callable[..., Value],
    columns: Sequence[str],
    start: Mapping[str, float],
    fixed: Mapping[str, float],
) -> tuple[Nonlinear, list[str]]:
    """A user's function as a predictor, and the columns that it reads."""
    inputs, coefficients, read = [], [], []
    for name, parameter in inspect.signature(function).parameters.items():
        is_column, is_number = name in columns, name in start or name in fixed
        if is_column and is_number:
            raise ModelError(
                f"The function's argument {name!r} is both a column and a name in start= or fixed=. "
                "Rename one."
            )
        if is_column:
            inputs.append(symbol(covariate_name(name)))
            read.append(name)
        elif name in fixed:
            inputs.append(symbol(fixed_name(name)))
        elif is_number:
            inputs.append(_coefficient(name))
            coefficients.append(name)
        elif parameter.default is not parameter.empty:
            break
        else:
            raise ModelError(
                f"The function's argument {name!r} is neither a column nor a name in start=. "
                + unknown_name("name", name, [*columns, *start])
            )
    return Nonlinear(trace(function, *inputs), tuple(coefficients)), read


def _confines(link: Link, domain: Domain) -> bool:
    with np.errstate(all="ignore"):
        low, high = link.inverse(np.array([-np.inf, np.inf]))
    return bool(domain.low <= low and high <= domain.high)


class Layout:
    """A family's predictors. Coordinates are the linear predictors' in order, then the scalars."""

    def __init__(self, family: Family, predictors: tuple[Predictor, ...]) -> None:
        self.family = family
        self.predictors = dict(zip(family.parameters, predictors, strict=True))
        self.linear = {name: item for name, item in self.predictors.items() if isinstance(item, Linear)}
        self.etas = tuple(symbol(f"predictor {name}") for name in self.linear)
        # name -> its coordinate, its value in terms of that, and its link
        self.scalars: dict[str, tuple[Node, Node, Link | None]] = {}
        arguments = []
        for name, predictor in self.predictors.items():
            if isinstance(predictor, Fixed):
                arguments.append(symbol(fixed_name(name)))
            elif isinstance(predictor, Linear):
                eta = symbol(f"predictor {name}")
                arguments.append(
                    predictor.link.inverse(eta + symbol(offset_name(name)) if predictor.has_offset else eta)
                )
            elif isinstance(predictor, Nonlinear):
                for coefficient in predictor.coefficients:
                    if coefficient in family.parameters and isinstance(self.predictors[coefficient], Scalar):
                        raise ModelError(
                            f"The coefficient {coefficient!r} has the name of a parameter of "
                            f"{family.name}. Rename it."
                        )
                    self.scalars[coefficient] = (_coefficient(coefficient), _coefficient(coefficient), None)
                arguments.append(predictor.graph)
            else:
                coordinate, link = symbol(f"coordinate {name}"), family.parameters[name].link
                below = name in family.below_data
                value = symbol(LEAST_VALUE) - np.exp(coordinate) if below else link.inverse(coordinate)
                self.scalars[name] = (coordinate, value, link)
                arguments.append(value)
        # The parameters that their link or function could take out of range.
        self.unconfined = tuple(
            name
            for name, item in self.predictors.items()
            if family.parameters[name] != real
            and (
                isinstance(item, Nonlinear)
                or (isinstance(item, Linear) and not _confines(item.link, family.parameters[name]))
            )
        )
        self.arguments = (*arguments, *map(symbol, family.known))
        self.coordinates = tuple(coordinate for coordinate, _, _ in self.scalars.values())
        self.estimates = tuple(value for _, value, _ in self.scalars.values())
        self.nonlinear = tuple(item.graph for item in predictors if isinstance(item, Nonlinear))
        in_functions = [item.coefficients for item in predictors if isinstance(item, Nonlinear)]
        self.coefficients = list(dict.fromkeys(name for names in in_functions for name in names))
        self.below_data = [name for name in family.below_data if name in self.scalars]
        self.is_plain = all(isinstance(item, Fixed | Scalar) for item in predictors)
        self.is_free = all(isinstance(item, Scalar) for item in predictors)

    @cached_property
    def scalar_reach(self) -> list[float]:
        return [
            np.inf if value is coordinate else LINKED_REACH for coordinate, value, _ in self.scalars.values()
        ]


layout_of = lru_cache(maxsize=256)(Layout)
