"""Families from users' functions, and the same family in other parameters."""

import inspect
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from thetahat.arrays import Value
from thetahat.calculus import Node, number, trace
from thetahat.errors import ModelError, unknown_name
from thetahat.families.base import Family, Formula
from thetahat.families.density import X, density_of, parameter_symbols
from thetahat.families.domains import Domain, real
from thetahat.families.sample import Sample


def _check_domains(domains: Mapping[str, object], names: Sequence[str]) -> None:
    for name, domain in domains.items():
        if name not in names:
            raise ModelError(unknown_name("parameter", name, names))
        if not isinstance(domain, Domain) or domain.discrete:
            raise ModelError(
                f"The domain of {name} must be th.real, th.positive, th.unit or th.between(a, b), not {domain!r}."
            )


def _traced(function: Formula | None) -> Formula | None:
    return function and (lambda *args: trace(function, *args))  # type: ignore[truthy-function]


def family(
    function: Formula | None = None,
    /,
    *,
    support: Domain = real,
    normalize: bool = False,
    logcdf: Formula | None = None,
    logsf: Formula | None = None,
    quantile: Formula | None = None,
    sampler: Formula | None = None,
    **domains: Domain,
) -> Any:
    """Make a family from a log-density `f(x, *parameters)` written in NumPy.

    Name each parameter's domain as a keyword; the default is the real line. With `normalize=True` the
    density need only be known up to a factor. `logcdf`, `logsf`, `quantile` and
    `sampler(generator, size, *parameters)` are derived numerically unless given.
    """

    def build(logpdf: Formula) -> Family:
        label = getattr(logpdf, "__name__", "family")
        names = list(inspect.signature(logpdf).parameters)[1:]
        if not names:
            raise ModelError(f"{label} must take the data first, then at least one parameter.")
        if not isinstance(support, Domain):
            raise ModelError(f"support must be a domain such as th.positive or th.counts, not {support!r}.")
        _check_domains(domains, names)
        known = ("trials",) if names[-1] == "trials" and "trials" not in domains else ()

        def density(x: Value, *args: Value) -> Node:
            if not normalize:
                return trace(logpdf, x, *args)
            unscaled = density_of(trace(logpdf, X, *parameter_symbols(len(args))), len(args), support)
            total = unscaled.log_mass(-math.inf, math.inf, *args)
            return trace(logpdf, x, *args) - total

        parameters = {name: domains.get(name, real) for name in names if name not in known}
        made = Family(
            label, density, support, parameters, known, _traced(logcdf), _traced(logsf), _traced(quantile),
            sampler=sampler,
        )  # fmt: skip
        object.__setattr__(made, "written_by_user", ((made, lambda *args: args),))
        return made

    return build if function is None else build(function)


def in_parameters(
    base: Family,
    parameters: Mapping[str, Domain],
    to_base: Callable[..., Sequence[Value]],
    start: Callable[[Sample], Any] | None = None,
) -> Family:
    """`base` in new parameters, which `to_base` turns into its own, on nodes and on arrays."""
    count = len(parameters)

    def old(*args: Value) -> list[Value]:
        return [*to_base(*args[:count]), *args[count:]]

    def composed(formula: Formula | None, own: int) -> Any:
        return formula and (lambda *args: formula(*args[:own], *old(*args[own:])))  # type: ignore[truthy-function]

    def broadcast_nodes(*args: Value) -> Any:
        return base.expectation_nodes(np.broadcast_arrays(*old(*args), *args)[: len(base.arguments)])

    return Family(
        base.name,
        composed(base.logpdf, 1),
        base.support,
        parameters,
        base.known,
        logcdf=composed(lambda *args: base.log_tail("below", *args), 1),
        logsf=composed(lambda *args: base.log_tail("above", *args), 1),
        quantile=composed(base.quantile, 1),
        mean=composed(base.mean, 0),
        sampler=composed(base.sampler, 2),
        start=start,
        nodes=broadcast_nodes,
        multimodal=base.multimodal,
        written_by_user=tuple((part, composed(its, 0)) for part, its in base.written_by_user),
    )


def reparameterized(
    base: Family, mapping: Callable[..., Mapping[str, Value]], domains: Mapping[str, Domain]
) -> Family:
    names = list(inspect.signature(mapping).parameters)
    _check_domains(domains, names)
    new = {name: domains.get(name, base.parameters.get(name, real)) for name in names}
    with np.errstate(all="ignore"):
        probe = mapping(**{name: domain.link.inverse(np.float64(0.3)) for name, domain in new.items()})
    if not isinstance(probe, Mapping):
        raise ModelError("The mapping must return a dict of the old parameters, such as {'p': u**2}.")
    for name in probe:
        if name not in base.parameters:
            raise ModelError(unknown_name(f"parameter of {base.name}", name, base.parameters))
    parameters: dict[str, Domain] = {}
    for name, domain in base.parameters.items():
        parameters |= new if name in probe else {name: new.get(name, domain)}
    pieces = {
        name: (lambda *args, name=name: mapping(**dict(zip(names, args, strict=True)))[name])
        for name in probe
    }

    def to_base(*args: Value) -> list[Value]:
        values = dict(zip(parameters, args, strict=True))
        inputs = [values[name] for name in names]
        if any(isinstance(value, Node) for value in args):
            return [
                trace(pieces[name], *inputs) if name in probe else number(values[name])
                for name in base.parameters
            ]
        return [
            np.vectorize(pieces[name], otypes=[float])(*inputs) if name in probe else values[name]
            for name in base.parameters
        ]

    return replace(in_parameters(base, parameters, to_base), multimodal=True)
