"""A family is its log-density. Whatever else it does not supply is derived from that."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from thetahat.arrays import Flags, Floats, Value
from thetahat.calculus import Node, call, evaluate, number, primitive, where
from thetahat.calculus.stable import log1m_exp, seam
from thetahat.errors import ModelError
from thetahat.families import inversion
from thetahat.families.density import Density, Nodes, X, density_of, parameter_symbols
from thetahat.families.domains import Domain
from thetahat.families.sample import Sample

if TYPE_CHECKING:
    from thetahat.families.distribution import Distribution

Formula = Callable[..., Value]

_MANY = 32


@dataclass(frozen=True, eq=False, repr=False)
class Family:
    """A parametric family of distributions.

    Each formula takes its own argument, then the parameters in order, then `known` quantities such as
    the number of trials. Formulas are traced, and need only be right inside the support. `sampler`,
    `start` and the hooks after them get arrays.
    """

    name: str
    logpdf: Formula
    support: Domain
    parameters: Mapping[str, Domain]
    known: tuple[str, ...] = ()
    logcdf: Formula | None = None
    logsf: Formula | None = None
    quantile: Formula | None = None
    mean: Formula | None = None
    # (generator, size, *parameters) -> draws
    sampler: Formula | None = None
    # sample -> a tuple of parameters, or a list of such tuples to try side by side
    start: Callable[[Sample], Any] | None = None
    # sample -> a list of tuples, for maxima that `start` can miss. They are tried only in case of doubt.
    further_starts: Callable[[Sample], Any] | None = None
    # The parameterisation in which a formula acts, when it is another.
    regression: Callable[[], Family] | None = None
    # (*parameters) -> nodes, for families that know better than quadrature of their density
    nodes: Callable[..., Nodes] | None = None
    # (parameters (batch, p)) -> the same distributions with their parameters in the conventional order
    canonical: Callable[[Floats], Floats] | None = None
    # The parameters that are angles, which mean the same after a whole turn.
    angles: tuple[str, ...] = ()
    # (parameters (batch, p), sample) -> which of these local maxima are artefacts
    spurious: Callable[[Floats, Sample], Flags] | None = None
    # Parameters that must stay below every observation.
    below_data: tuple[str, ...] = ()
    # Whether the likelihood can have several maxima once a parameter is fixed or has a formula.
    multimodal: bool = False
    # A rule that ties parameters together: its wording, and (*parameters) -> whether it holds.
    constraint: tuple[str, Formula] | None = None
    # Whether a family that is otherwise continuous puts some probability on exactly 0.
    has_atom: bool = False
    # How many combinators deep the family is.
    depth: int = 0
    # Families of users' own that this one is made from, with their parameters as a function of its own.
    written_by_user: tuple[tuple[Family, Callable[..., Sequence[Value]]], ...] = ()
    _checked: dict[Node, list[list[float]]] = field(default_factory=dict, init=False)
    # The function and arguments that make the family anew in another process.
    origin: tuple[Callable[..., Family], tuple[Any, ...]] | None = field(default=None, init=False)

    def made_by(self, function: Callable[..., Family], *args: Any) -> Family:
        object.__setattr__(self, "origin", (function, args))
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        from thetahat.families.pickling import reduced

        return reduced(self)

    def __repr__(self) -> str:
        return f"<family {self.name}({', '.join(self.parameters)})>"

    def __call__(self, *args: Value, **kwargs: Value) -> Distribution:
        """The member of the family with these parameters."""
        from thetahat.families.distribution import Distribution

        return Distribution.of(self.refreshed(), args, kwargs)

    def reparameterize(self, mapping: Callable[..., Mapping[str, Value]], /, **domains: Domain) -> Family:
        """The same family in new parameters. `mapping` takes them by name and returns the old ones
        that they replace; the others stay."""
        from thetahat.families.rewriting import reparameterized

        return reparameterized(self, mapping, domains)

    @cached_property
    def arguments(self) -> tuple[str, ...]:
        return (*self.parameters, *self.known)

    @cached_property
    def symbols(self) -> list[Node]:
        return parameter_symbols(len(self.arguments))

    @cached_property
    def graph(self) -> Node:
        return number(self.logpdf(X, *self.symbols))

    def refreshed(self) -> Family:
        """The family, traced afresh if it is a user's: their code may read variables that have changed."""
        if self.written_by_user:
            for family in {self, *[part for part, _ in self.written_by_user]}:
                vars(family).pop("graph", None)
        return self

    @property
    def density(self) -> Density:
        return density_of(self.graph, len(self.arguments), self.support)

    def log_density(self, x: Value, *args: Value) -> Node:
        """The log-density anywhere: -inf outside the support."""
        return where(self.support.contains(number(x)), self.logpdf(x, *args), -math.inf)

    def log_tail(self, side: Literal["below", "above"], x: Value, *args: Value) -> Node:
        """log P(X <= x) or log P(X > x), for any x. Rows with x NaN cost nothing."""
        support, below = self.support, side == "below"
        x = np.floor(number(x)) if support.discrete else number(x)
        own, other = (self.logcdf, self.logsf) if below else (self.logsf, self.logcdf)
        if own:
            inside = own(x, *args)
        elif other:
            inside = log1m_exp(other(x, *args))
        else:
            inside = self.density.log_mass(*((-math.inf, x) if below else (x, math.inf)), *args)
        # A density may be positive at its lower end, but only an atom puts probability there.
        end_has_mass = (support.discrete or self.has_atom) and support.closed and support.low > -math.inf
        before = x < support.low if end_has_mass else x <= support.low
        none, everything = (-math.inf, 0) if below else (0, -math.inf)
        return where(seam(before), none, where(seam(x >= support.high), everything, inside))

    def quantile_graph(self, level: Value, *args: Value) -> Node:
        """Without a formula, the value is found numerically, and its derivatives from
        log-odds(x) = log-odds(level), by two Newton steps from the root with the gap's value taken out."""
        if self.quantile:
            return number(self.quantile(number(level), *args))
        x = primitive("hold", call(self._solve, level, *args))
        for _ in range(0 if self.support.discrete else 2):
            below, above = self.log_tail("below", x, *args), self.log_tail("above", x, *args)
            slope = np.exp(self.logpdf(x, *args) + np.logaddexp(-below, -above))
            x = x - primitive("change", below - above) / slope
        return x

    def _solve(self, *values: Value) -> Value:
        """Quantiles at (levels, *arguments): by quadrature, then to full precision if there is a cdf."""
        arrays = np.broadcast_arrays(*[np.asarray(value, dtype=np.float64) for value in values])
        levels, *args = (array.ravel() for array in arrays)
        support, inputs = self.support, [X, *self.symbols]
        if (self.logcdf or self.logsf) and len(levels) > _MANY and (levels == levels[0]).all():
            # Many distributions: one quadrature is a good enough guess for all.
            x = np.full(
                len(levels), np.nan_to_num(self.density.quantile(levels[:1], [arg[:1] for arg in args]))
            )
            x[np.isnan(sum(args))] = np.nan
        else:
            x = self.density.quantile(levels, args)
        if self.logcdf or self.logsf:
            graphs = [self.log_tail("below", *inputs), self.log_tail("above", *inputs), self.graph]
            solve = inversion.solve_discrete if support.discrete else inversion.solve_continuous
            x = solve(
                lambda rows, at: evaluate(graphs, inputs, [at, *[arg[rows] for arg in args]]),
                levels,
                x,
                support,
            )
        high = args[-1] if self.known and support.discrete else support.high
        x = np.where(levels == 0, support.low, np.where(levels == 1, high, x))
        return x.reshape(arrays[0].shape)[()]

    def mean_graph(self, *args: Value) -> Node:
        return number(self.mean(*args)) if self.mean else self.density.mean_graph(*args)

    @property
    def was_checked(self) -> bool:
        return bool(self._checked.get(self.graph))

    def compute(self, formula: Formula, x: Value, args: Sequence[Value]) -> Floats:
        """The values of a formula that takes (x, *arguments)."""
        return evaluate([number(formula(X, *self.symbols))], [X, *self.symbols], [x, *args])[0]

    def quantiles(self, levels: Value, args: Sequence[Value]) -> Floats:
        if self.quantile:
            return self.compute(self.quantile, levels, args)
        with np.errstate(all="ignore"):
            return np.asarray(self._solve(levels, *args))

    def draw(self, generator: np.random.Generator, size: tuple[int, ...], args: Sequence[Value]) -> Floats:
        if self.sampler:
            return np.asarray(self.sampler(generator, size, *args), dtype=np.float64)
        return self.quantiles(generator.random(size), args)

    def expectation_nodes(self, args: Sequence[Floats]) -> Nodes:
        """Nodes for each of the distributions whose arguments are in the equally long `args`."""
        return self.nodes(*args) if self.nodes else self.density.whole(args, len(args[0]) if args else 1)[1]

    def check_mass(self, args: Sequence[float]) -> None:
        """Refuse a user's density that does not integrate to 1 at these arguments."""
        for family, its_arguments in self.written_by_user:
            point = [float(value) for value in its_arguments(*args)]
            graph = family.graph
            passed = family._checked.setdefault(graph, [])
            if len(family._checked) > 16:  # code that reads a changing variable has ever new graphs
                family._checked.clear()
            if any(
                all(abs(a - b) <= 0.5 * abs(b) for a, b in zip(point, other, strict=True)) for other in passed
            ):
                continue
            mass = math.exp(min(family.density.whole([np.array([value]) for value in point], 1)[0][0], 700))
            if not abs(mass - 1) < 1e-4:
                at = ", ".join(
                    f"{name} = {value:.4g}" for name, value in zip(family.arguments, point, strict=True)
                )
                verb = "sums" if family.support.discrete else "integrates"
                raise ModelError(
                    f"The density of {family.name} {verb} to {mass:.6g}, not 1, over "
                    f"{family.support.describe('x')} at {at}. Check that the function returns the log of the "
                    "density and that the support is right, or pass normalize=True to th.family."
                )
            passed.append(point)
            del passed[:-32]


def for_regression(family: Family) -> Family:
    return family.regression() if family.regression else family
