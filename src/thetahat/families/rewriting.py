"""Families from users' functions, and the same family in other parameters."""

import inspect
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from thetahat.arrays import Value
from thetahat.calculus import Node, evaluate, number, trace
from thetahat.calculus.retracing import retrace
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
                f"The domain of {name} must be th.real, th.positive, th.unit or th.between(a, b), "
                f"not {domain!r:.60}."
            )


def _names(function: Callable[..., Any], role: str) -> list[str]:
    try:
        arguments = list(inspect.signature(function).parameters.values())
    except (TypeError, ValueError):
        raise ModelError(f"{role} must be a Python function, not {function!r:.60}.") from None
    for argument in arguments:
        if argument.kind in (argument.VAR_POSITIONAL, argument.VAR_KEYWORD):
            raise ModelError(f"{role} must name each of its parameters, so it cannot take {argument}.")
    # A keyword-only argument with a default is a setting, such as one that functools.partial has bound.
    return [item.name for item in arguments if item.kind != item.KEYWORD_ONLY or item.default is item.empty]


def _by_position(function: Formula, names: Sequence[str]) -> Formula:
    arguments = inspect.signature(function).parameters
    count = sum(arguments[name].kind != inspect.Parameter.KEYWORD_ONLY for name in names)
    if count == len(names):
        return function
    return lambda *args: function(*args[:count], **dict(zip(names[count:], args[count:], strict=True)))


def _traced(function: Formula | None) -> Formula | None:
    return None if function is None else partial(trace, function)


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

    given = {"logcdf": logcdf, "logsf": logsf, "quantile": quantile, "sampler": sampler}

    def build(logpdf: Formula) -> Family:
        return _written(logpdf, support, normalize, given, domains)

    return build if function is None else build(function)


def _written(
    function: Formula,
    support: Domain,
    normalize: bool,
    given: Mapping[str, Formula | None],
    domains: Mapping[str, Domain],
) -> Family:
    label = getattr(function, "__name__", "family").strip("<>")
    everything = _names(function, "A log-density")
    logpdf, names = _by_position(function, everything), everything[1:]
    known = ("trials",) if names[-1:] == ["trials"] and "trials" not in domains else ()
    if len(names) == len(known):
        raise ModelError(f"{label} must take the data first, then at least one parameter.")
    if not isinstance(support, Domain):
        raise ModelError(f"support must be a domain such as th.positive or th.counts, not {support!r:.60}.")
    _check_domains(domains, names)
    for role, formula in given.items():
        if not (formula is None or callable(formula)):
            raise ModelError(f"{role}= must be a function, not {formula!r:.60}.")

    def density(x: Value, *args: Value) -> Node:
        if not normalize:
            return retrace(logpdf, x, *args)
        unscaled = density_of(trace(logpdf, X, *parameter_symbols(len(args))), len(args), support)
        return trace(logpdf, x, *args) - unscaled.log_mass(-math.inf, math.inf, *args)

    made = Family(
        label,
        density,
        support,
        {name: domains.get(name, real) for name in names if name not in known},
        known,
        logcdf=_traced(given["logcdf"]),
        logsf=_traced(given["logsf"]),
        quantile=_traced(given["quantile"]),
        sampler=given["sampler"],
    )
    object.__setattr__(made, "written_by_user", ((made, lambda *args: args),))
    return made.made_by(_written, function, support, normalize, given, domains)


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
        return None if formula is None else lambda *args: formula(*args[:own], *old(*args[own:]))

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
        quantile=composed(base.quantile_graph, 1),
        mean=composed(base.mean_graph, 0),
        sampler=composed(lambda generator, size, *args: base.draw(generator, size, args), 2),
        start=start,
        nodes=broadcast_nodes,
        multimodal=base.multimodal,
        constraint=base.constraint and (base.constraint[0], composed(base.constraint[1], 0)),
        has_atom=base.has_atom,
        depth=base.depth,
        written_by_user=tuple((part, composed(its, 0)) for part, its in base.written_by_user),
    )


def reparameterized(
    base: Family, mapping: Callable[..., Mapping[str, Value]], domains: Mapping[str, Domain]
) -> Family:
    names = _names(mapping, "The mapping")
    _check_domains(domains, names)
    new = {name: domains.get(name, base.parameters.get(name, real)) for name in names}
    with np.errstate(all="ignore"):
        probe = mapping(**{name: domain.link.inverse(np.float64(0.3)) for name, domain in new.items()})
    if not (isinstance(probe, Mapping) and probe):
        raise ModelError("The mapping must return a dict of the old parameters, such as {'p': u**2}.")
    for name in probe:
        if name not in base.parameters:
            raise ModelError(unknown_name(f"parameter of {base.name}", name, base.parameters))
    parameters: dict[str, Domain] = {}
    for name, domain in base.parameters.items():
        parameters |= new if name in probe else {name: new.get(name, domain)}

    def piece(name: str) -> Formula:
        return lambda *args: mapping(**dict(zip(names, args, strict=True)))[name]

    pieces = {name: piece(name) for name in probe}

    def to_base(*args: Value) -> list[Value]:
        values = dict(zip(parameters, args, strict=True))
        inputs = [values[name] for name in names]
        if any(isinstance(value, Node) for value in args):
            return [
                trace(pieces[name], *inputs) if name in probe else number(values[name])
                for name in base.parameters
            ]
        symbols = parameter_symbols(len(args))
        return evaluate(to_base(*symbols), symbols, args)

    angles = tuple(name for name in base.angles if name not in probe)
    made = replace(in_parameters(base, parameters, to_base), multimodal=True, angles=angles)
    return made.made_by(reparameterized, base, mapping, domains)
