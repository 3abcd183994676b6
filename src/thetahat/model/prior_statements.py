"""From what the user passed as prior= to log-densities in the model's parameters."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from thetahat.calculus import Node, number, trace
from thetahat.errors import ModelError, unknown_name
from thetahat.families import Family
from thetahat.families.distribution import Distribution
from thetahat.model.charts import Chart

_NAMED = {"jeffreys": "Jeffreys' prior", "flat": "a flat prior"}
_SHOWN = 6


@dataclass
class Statement:
    words: str
    is_jeffreys: bool = False
    names: list[str] = field(default_factory=list)
    log_densities: list[Node] = field(default_factory=list)
    medians: dict[str, float] = field(default_factory=dict)


class _Lookup(dict[str, Any]):
    """The parameters by key or by attribute, as `Fit.derive` gives them."""

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return self[name]


def _typical(chart: Chart, name: str) -> Any:
    chart.check(name)
    return chart.domains[name].link.inverse(np.float64(0.3))


def _names_read(function: Callable[..., Any], chart: Chart) -> list[str]:
    class Recorder(_Lookup):
        def __missing__(self, name: str) -> Any:
            return self.setdefault(name, _typical(chart, name))

    function(read := Recorder())
    return list(read)


def _joint(function: Callable[..., Any], chart: Chart) -> Statement:
    """It takes the parameters that it concerns by name, or one mapping of them all."""
    arguments = inspect.signature(function).parameters
    names = [name for name, item in arguments.items() if name in chart.graphs or item.default is item.empty]
    by_keyword = len(names) != 1 or names[0] in chart.graphs
    if by_keyword:
        typical = {name: _typical(chart, name) for name in names}
        try:
            function(**typical)
        except (IndexError, TypeError, AttributeError):  # lambda p: p["p"]
            if len(names) != 1:
                raise
            by_keyword = False
        except (ValueError, ArithmeticError):  # outside its support
            pass
    if not by_keyword:
        argument = names[0]
        try:
            names = _names_read(function, chart)
        except TypeError:
            raise ModelError(unknown_name("parameter in prior=", argument, chart.graphs)) from None

    def log_prior(*values: Any) -> Any:
        given = _Lookup(zip(names, values, strict=True))
        return function(**given) if by_keyword else function(given)

    label = getattr(function, "__name__", "<lambda>")
    words = "the given prior" if label == "<lambda>" else f"the prior {label}"
    return Statement(words, False, names, [trace(log_prior, *[chart.graphs[name] for name in names])])


def _member(distribution: Distribution, name: str, chart: Chart) -> Node:
    family, domain, value = distribution.family, chart.domains[name], chart.graphs[name]
    support, arguments = family.support, list(distribution.params.values())
    if any(map(np.ndim, arguments)):
        raise ModelError(f"The prior of {name} must have one number for each of its own parameters.")
    if support.discrete or family.has_atom:
        raise ModelError(f"{name} is continuous, so its prior must be too, but {distribution} is not.")
    if support.high <= domain.low or support.low >= domain.high:
        raise ModelError(f"The prior {distribution} gives no chance to {domain.describe(name)}.")
    # A test that always holds would fail where a probability rounds to 1.
    covers = support.low <= domain.low and domain.high <= support.high
    return number((family.logpdf if covers else family.log_density)(value, *map(number, arguments)))


def _listed(names: list[str]) -> str:
    return ", ".join(names[:_SHOWN]) + f" and {len(names) - _SHOWN:,} more" * (len(names) > _SHOWN)


def _independent(priors: Mapping[Any, Any], chart: Chart, free: list[str]) -> Statement:
    statement = Statement("")
    by_text: dict[str, list[str]] = {}
    for key, prior in priors.items():
        for name in key if isinstance(key, tuple) else [key]:
            chart.check(name)
            if name in statement.names:
                raise ModelError(f"prior= names {name} twice.")
            function = getattr(prior, "logpdf", prior)
            if isinstance(prior, Distribution):
                graph, text = _member(prior, name, chart), repr(prior)
                statement.medians[name] = float(prior.quantile(0.5))
            elif callable(function) and not isinstance(prior, Family):
                graph, text = trace(function, chart.graphs[name]), "the given density"
            else:
                raise ModelError(
                    f"The prior of {name} must be a distribution, such as th.families.normal(mean=0, sd=1), "
                    f"or a function that returns a log-density, not {prior!r:.60}."
                )
            statement.names.append(name)
            statement.log_densities.append(graph)
            by_text.setdefault(text, []).append(name)
    parts = [f"{_listed(names)} ~ {text}" for text, names in by_text.items()]
    parts = parts if len(parts) <= _SHOWN else [*parts[:_SHOWN], f"and {len(parts) - _SHOWN:,} more"]
    flat = "; flat in the rest" * (len(statement.names) < len(free))
    statement.words = f"the prior {'; '.join(parts)}{flat}"
    return statement


def statement_of(prior: Any, chart: Chart, free: list[str]) -> Statement:
    if isinstance(prior, str):
        if (kind := prior.casefold()) not in _NAMED:
            raise ModelError(unknown_name("prior", prior, _NAMED))
        return Statement(_NAMED[kind], kind == "jeffreys")
    if isinstance(prior, Mapping) and prior:
        return _independent(prior, chart, free)
    if callable(prior) and not isinstance(prior, Family):
        return _joint(prior, chart)
    raise ModelError(
        f"prior= takes a dict such as {{{free[0]!r}: th.families.normal(mean=0, sd=1)}}, a function that "
        f"returns a log-density, 'jeffreys' or 'flat', not {prior!r:.60}."
    )
