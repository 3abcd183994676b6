"""The model behind `th.maximize`: any Python function of named parameters."""

import inspect
import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from thetahat.arrays import Flags, Floats, Ints
from thetahat.calculus import derivative, evaluate, symbol
from thetahat.errors import ModelError, unknown_name
from thetahat.families.domains import Domain, real
from thetahat.model.predictors import LINKED_REACH
from thetahat.solver import Jets, NumericalJets


def _caller(function: Callable[..., Any], names: list[str]) -> Callable[[dict[str, float]], Any]:
    """The function takes its parameters as keywords, or else as one mapping."""
    signature = inspect.signature(function)
    try:
        signature.bind(**dict.fromkeys(names))
    except TypeError as error:
        if (
            len(signature.parameters) == 1
            and len(names) + (next(iter(signature.parameters)) not in names) > 1
        ):
            return function
        raise ModelError(f"start= must name the function's arguments {signature}: {error}.") from None
    return lambda values: function(**values)


class FunctionModel:
    """A `Model` and its own `Objective`. It has no rows, so nothing that needs data applies to it."""

    count, n = 1, math.nan
    unidentified = coefficients = ()
    numerical = "th.maximize takes any function, so it does not look inside"
    has_kinks = has_edges = False

    def __init__(
        self, function: Callable[..., Any], start: Mapping[str, float], domains: Mapping[str, Domain]
    ) -> None:
        self.names = list(start)
        for name in domains:
            if name not in start:
                raise ModelError(unknown_name("parameter in domains=", name, start))
        self.domains = [domains.get(name, real) for name in start]
        for (name, value), domain in zip(start.items(), self.domains, strict=True):
            if not isinstance(domain, Domain):
                raise ModelError(
                    f"The domain of {name} must be th.real, th.positive, th.unit or th.between(a, b)."
                )
            if not domain.contains(value):
                raise ModelError(f"start= needs {domain.describe(name)}, but {name} = {value}.")
        self._call = _caller(function, self.names)
        self._title = f"maximum of {getattr(function, '__name__', 'a function')}"
        self.reach = np.array([[np.inf if domain == real else LINKED_REACH for domain in self.domains]])
        self._differences = NumericalJets(self.values, 1, self.reach)
        if not np.isfinite(np.sum(self._call(dict(start)))):
            raise ModelError(f"The log-likelihood is not finite at start={dict(start)}. Start where it is.")

    @property
    def objective(self) -> "FunctionModel":
        return self

    def _value(self, parameters: list[float]) -> float:
        try:
            value = self._call(dict(zip(self.names, parameters, strict=True)))
            return float(value if isinstance(value, float) else np.sum(value))
        except (ValueError, ArithmeticError):  # how math and LAPACK report a point outside their domain
            return math.nan

    def values(self, points: Floats, owners: Ints) -> Floats:
        natural = np.transpose(
            [domain.link.inverse(column) for domain, column in zip(self.domains, points.T, strict=True)]
        )
        return np.array([self._value(row) for row in natural.tolist()])

    def jets(self, points: Floats, owners: Ints) -> Floats:
        return self._differences(points, owners)

    def jagged(self, owners: Ints) -> Flags:
        return self._differences.jagged[owners]

    def smoothed(self, width: float, points: Floats, owners: Ints) -> Jets:
        return self.jets

    def describe(self) -> list[str]:
        return [self._title]

    def starts(self, given: Mapping[str, float]) -> Floats:
        return self.working(np.array([[given[name] for name in self.names]], dtype=float), np.zeros(1, int))[
            None
        ]

    def more_starts(self, owners: Ints, given: Mapping[str, float]) -> Floats:
        start = self.starts(given)
        noise = np.random.default_rng(0).standard_normal((3, len(self.names)))
        return start + noise * np.where(np.isfinite(self.reach) | (start == 0), 1, 0.5 * abs(start))

    def thinned(self) -> None:
        return None

    def parameters(self, points: Floats, owners: Ints) -> tuple[Floats, Floats, Floats]:
        t = symbol("coordinate")
        jets = np.array(
            [
                evaluate(
                    [derivative(domain.link.inverse(t), *[t] * order) for order in range(3)], [t], [column]
                )
                for domain, column in zip(self.domains, points.T, strict=True)
            ]
        ).transpose(1, 2, 0)
        eye = np.eye(len(self.names))
        return jets[0], jets[1, :, :, None] * eye, jets[2, :, :, None] * eye

    def working(self, parameters: Floats, owners: Ints) -> Floats:
        return np.transpose(
            [domain.link.forward(column) for domain, column in zip(self.domains, parameters.T, strict=True)]
        )

    def canonical(self, points: Floats, owners: Ints) -> None:
        return None

    def spurious(self, points: Floats, owners: Ints) -> None:
        return None
