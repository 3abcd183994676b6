"""Estimates of functions of the parameters."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from thetahat._api.estimates import CountQuantile, Estimate
from thetahat.calculus import Node, trace
from thetahat.errors import ModelError, unknown_name
from thetahat.families.domains import Domain, real
from thetahat.inference.quantity import Quantity, derived_quantity

if TYPE_CHECKING:
    from thetahat._api.result import Fit
    from thetahat.diagnostics.assessment import Assessment


class Parameters(dict[str, Any]):
    """What a user's function is given: the parameters by key, or by attribute."""

    def __missing__(self, name: str) -> Any:
        raise ModelError(unknown_name("parameter", name, self))

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return self[name]


def _quantity(fit: Fit, name: str, build: Callable[[Mapping[str, Node]], tuple[Node, Domain]]) -> Quantity:
    def question(assessment: Assessment) -> Quantity:
        errors = np.array(list(fit.se.values()))
        sizes = np.where(errors > 0, errors, 1e-2 * abs(assessment.fitted.parameters) + 1e-150)
        return derived_quantity(name, build, assessment.parameters, sizes)

    return fit._ask(question)


def derived(fit: Fit, function: Callable[[Any], Any], name: str | None, domain: Domain | None) -> Estimate:
    if not callable(function) or not isinstance(domain, Domain | None):
        raise ModelError(
            "derive takes a function such as lambda p: p['a'] / p['b'], and a domain such as th.positive."
        )
    label = name or getattr(function, "__name__", "<lambda>").replace("<lambda>", "derived")
    with np.errstate(all="ignore"):
        value = function(Parameters({key: np.float64(item) for key, item in fit.params.items()}))
    if np.ndim(value) or not isinstance(value, int | float | np.number | np.ndarray):
        raise ModelError(f"The function must return one number, not {value!r:.60}.")
    if fit.converged and not (domain or real).low <= value <= (domain or real).high:
        raise ModelError(
            f"At the estimates the function gives {value}, but it must give {(domain or real).describe('x')}."
        )

    def build(symbols: Mapping[str, Node]) -> tuple[Node, Domain]:
        graph = trace(
            lambda *values: function(Parameters(zip(symbols, values, strict=True))), *symbols.values()
        )
        return graph, domain or real

    return Estimate(fit, _quantity(fit, label, build))


def feature(fit: Fit, kind: str, argument: float, at: Any) -> Estimate:
    """A "quantile", "sf" or "mean" of the fitted distribution."""
    model = fit._fitted.sums_for(f"fit.{kind}")
    if not isinstance(argument, int | float | np.number) or math.isnan(argument):
        raise ModelError(f"fit.{kind} takes one number, not {argument!r:.60}.")
    if kind == "quantile" and not 0 < argument < 1:
        raise ModelError(f"A quantile's level must lie between 0 and 1, not {argument}.")
    name = "mean" if kind == "mean" else f"{kind}({argument:g})"
    quantity = _quantity(fit, name, lambda symbols: model.feature(kind, at, float(argument), symbols))
    if kind == "quantile" and fit._assessment.evidence.discrete:
        return CountQuantile(fit, quantity, 1 - argument, lambda count: fit.sf(count, at))
    return Estimate(fit, quantity)
