"""What follows from a log-density alone: the mass of an interval, expectations and quantiles.

The log-mass is a graph node with derivatives of any order. With m(a) the mean of D^a p / p over the
interval, the derivative of the log-mass in parameter j is m(j), and that of m(a) is
m(a + j) - m(a) m(j).
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import combinations

import numpy as np

from thetahat.arrays import Floats, Ints, Value
from thetahat.calculus import (
    ONE,
    ZERO,
    Node,
    NoDerivative,
    call,
    derivative,
    evaluate,
    number,
    primitive,
    substitute,
    symbol,
    where,
)
from thetahat.calculus.roughness import Roughness
from thetahat.calculus.stable import seam
from thetahat.families import quadrature
from thetahat.families.domains import Domain
from thetahat.native.threads import slices

X = symbol("x")

# Distances from an end such as 1, as minus their log: resolved to 7 digits, and resolved at all.
_RESOLVED, _LAST_FLOAT = 20.0, 36.0

_DECADES = 10.0 ** np.arange(-12, 13)
_REAL_GUESSES = np.concatenate([-_DECADES, [0, -1e30, 1e30], _DECADES])
_LINKED_GUESSES = np.concatenate([[-300, -100], np.arange(-40.0, 41, 4), [-2, -1, 1, 2, 100, 300]])
_WHOLE_GUESSES = np.concatenate([np.arange(8.0), 2.0 ** np.arange(3, 50)])

# (low, high, *parameters) -> the mass between, or NaN where it is not known in closed form
ExactMass = Callable[..., Floats]


def parameter_symbols(count: int) -> list[Node]:
    return [symbol(f"parameter {index}") for index in range(count)]


@dataclass
class Nodes:
    """Weighted points for many distributions: E[f] is the sum of probability * f(x) by owner."""

    owner: Ints
    x: Floats
    probability: Floats


class Density:
    """A log-density, as a graph in `X` and `parameter_symbols`, that need not integrate to 1."""

    def __init__(self, graph: Node, size: int, support: Domain, exact: ExactMass | None = None) -> None:
        self.graph, self.support, self.exact = graph, support, exact
        self.symbols = parameter_symbols(size)
        place = X if support.discrete else support.link.inverse(X)
        # Integrals run over the whole line, through the support's link.
        self._height = substitute([graph], {X: place})[0] + np.log(derivative(place, X))
        self._range = self._limits(_RESOLVED)

    def _limits(self, nearest: float) -> tuple[float, float]:
        """The support on the line. Floats resolve the way to 0 or infinity, but to other ends only so far."""
        support = self.support
        if support.discrete:
            return support.low, support.high
        if support.link.name == "identity":
            return -1e300, 1e300
        low, high = (700 if abs(end) in (0, math.inf) else nearest for end in (support.low, support.high))
        return -low, high

    def at(self, graph: Node, x: Value, parameters: Sequence[Value]) -> Node:
        replacements = dict(zip([X, *self.symbols], map(number, [x, *parameters]), strict=True))
        return substitute([graph], replacements)[0]

    def log_mass(self, low: Value, high: Value, *parameters: Value) -> Node:
        """The node for the log of the mass in (low, high]. Rows with a NaN limit cost nothing."""
        args = (low, high, *parameters)
        return call(_Moment(self, ()), call(_Prepare(self), *args), *args)

    def quantile_graph(self, level: Value, *parameters: Value) -> Node:
        """The node for a quantile. Its value is found numerically, and its derivatives from
        log-odds(x) = log-odds(level), by two Newton steps from the root with the gap's value taken out."""
        x = primitive("hold", call(self.quantile, level, *parameters))
        for _ in range(0 if self.support.discrete else 2):
            below, above = self.log_mass(-math.inf, x, *parameters), self.log_mass(x, math.inf, *parameters)
            slope = np.exp(self.at(self.graph, x, parameters) + np.logaddexp(-below, -above))
            x = x - primitive("change", below - above) / slope
        return x

    def mean_graph(self, *parameters: Value) -> Node:
        """The node for the mean: the masses of |x| p(x) above 0 and below it."""
        size, support = len(self.symbols), self.support
        total = ZERO
        for sign, low, high in (
            (1, max(support.low, 0), support.high),
            (-1, support.low, min(support.high, 0)),
        ):
            if low < high:
                side = density_of(
                    self.graph + np.log(sign * X), size, Domain(low, high, support.closed, support.discrete)
                )
                log_part = side.log_mass(-math.inf, math.inf, *parameters)
                # If most of it lies beyond any real value, the integral diverges.
                remote = side.log_mass(
                    *sorted([sign * 1e15 if support.discrete else sign * 1e100, sign * math.inf]), *parameters
                )
                diverges = seam(primitive("hold", remote - log_part) > -5)
                total = total + sign * where(diverges, math.inf, np.exp(log_part))
        return total

    @lru_cache(maxsize=256)  # noqa: B019  (densities are cached for good themselves)
    def relative_derivative(self, order: tuple[int, ...]) -> Node:
        """D^order p / p."""
        if not order:
            return ONE
        if Roughness(self.graph, [node.data for node in self.symbols], [X.data]):
            raise NoDerivative("its cdf is an integral over a moving kink or edge; give the family a logcdf")
        lower, variable = self.relative_derivative(order[1:]), self.symbols[order[0]]
        return derivative(lower, variable) + lower * derivative(self.graph, variable)

    def _height_for(self, parameters: Sequence[Floats]) -> quadrature.Height:
        def height(owner: Ints, t: Floats) -> Floats:
            [result] = evaluate(
                [self._height], [X, *self.symbols], [t, *[p[owner, None] for p in parameters]]
            )
            return np.where(result < np.inf, result, -np.inf)

        return height

    def locate(self, parameters: Sequence[Floats], count: int) -> tuple[Floats, Floats]:
        """The peak and its width on the line. Parameters are often near it, so they are guesses too."""
        support = self.support
        hints = [*parameters, *[(a + b) / 2 for a, b in combinations(parameters[:4], 2)]]
        if support.discrete:
            fixed, hints = support.low + _WHOLE_GUESSES, [np.round(hint) for hint in hints]
        else:
            fixed = _REAL_GUESSES if support.link.name == "identity" else _LINKED_GUESSES
            hints = [support.link.forward(hint) for hint in hints]
        guesses = np.column_stack([np.broadcast_to(fixed, (count, len(fixed))), *hints])
        guesses = np.clip(np.nan_to_num(guesses), *self._range)
        return quadrature.locate(self._height_for(parameters), guesses, support.discrete)

    def integrate(
        self, low: Floats, high: Floats, parameters: Sequence[Floats], peak: Floats, width: Floats
    ) -> tuple[Floats, Nodes]:
        """The log-mass in each (low, high], and nodes for the distribution within it."""
        height, count, support = self._height_for(parameters), len(low), self.support
        if support.discrete:
            ends = np.maximum(np.floor(low) + 1, support.low), np.minimum(np.floor(high), support.high)
            owner, x, _, log_masses = quadrature.cells(height, *ends, peak)
            log_scale = np.full(count, -np.inf)
            np.maximum.at(log_scale, owner, log_masses)
            mass = np.exp(log_masses - log_scale[owner])
        else:
            ends = tuple(support.link.forward(np.clip(end, support.low, support.high)) for end in (low, high))
            panels = quadrature.panels(height, *np.clip(ends, *self._range), peak, width)  # type: ignore[call-arg]
            parts, log_scale = [panels.nodes()], panels.log_scale
            for inward, end, limit in zip((1, -1), ends, self._range, strict=True):
                # Past the last point that floats resolve, a power law in x is exponential on the line.
                cut = np.flatnonzero(inward * end < inward * limit)
                if support.link.name != "identity" and len(cut):
                    outer, inner = height(cut, np.tile([limit, limit + inward], (len(cut), 1))).T
                    tail = np.where(inner > outer, np.exp(outer - log_scale[cut]) / (inner - outer), 0)
                    parts.append((cut, np.full(len(cut), limit), tail))
            owner, t, mass = (np.concatenate(part) for part in zip(*parts, strict=True))
            x = support.link.inverse(t)
        total = np.bincount(owner, mass, count)
        keep = mass > 1e-25 * total[owner]
        log_mass = np.where(total > 0, log_scale + np.log(total), -np.inf)
        return log_mass, Nodes(owner[keep], x[keep], mass[keep] / total[owner[keep]])

    def whole(self, parameters: Sequence[Floats], count: int) -> tuple[Floats, Nodes]:
        everywhere = np.full(count, np.inf)
        return self.integrate(-everywhere, everywhere, parameters, *self.locate(parameters, count))

    def quantile(self, levels: Value, *parameters: Value) -> Floats:
        shape = np.broadcast_shapes((1,), *map(np.shape, parameters))
        flat = [np.broadcast_to(p, shape).ravel() for p in parameters]
        levels, owner = np.broadcast_arrays(levels, np.arange(math.prod(shape)).reshape(shape))
        result = np.full(levels.shape, np.nan)
        for group in slices(math.prod(shape), 2048):
            asked = (owner >= group.start) & (owner < group.stop)
            result[asked] = self._invert(levels[asked], owner[asked] - group.start, [p[group] for p in flat])
        return result.reshape(np.broadcast_shapes(np.shape(levels), *map(np.shape, parameters)))

    def _invert(self, levels: Floats, owner: Ints, parameters: Sequence[Floats]) -> Floats:
        count, height = int(owner.max()) + 1, self._height_for(parameters)
        peak, width = self.locate(parameters, count)
        low, high = (np.full(count, end) for end in self._limits(_LAST_FLOAT))
        valid = np.isfinite(height(np.arange(count), peak[:, None])[:, 0])
        if not valid.all():
            result, kept = np.full(len(levels), np.nan), valid[owner]
            if kept.any():
                renumbered = np.cumsum(valid)[owner[kept]] - 1
                result[kept] = self._invert(levels[kept], renumbered, [p[valid] for p in parameters])
            return result
        if self.support.discrete:
            owners, middles, sizes, masses = quadrature.cells(height, low, high, peak)
            order = np.lexsort((middles, owners))
            cell, share = quadrature.find_cell(owners[order], np.exp(masses[order]), owner, levels)
            return np.round(middles[order[cell]] + (sizes[order[cell]] - 1) * (share - 0.5))  # type: ignore[no-any-return]
        panels = quadrature.panels(height, low, high, peak, width, tails=True)
        places = [panels.invert(owner[part], levels[part]) for part in slices(len(levels), 8192)]
        return self.support.link.inverse(np.concatenate(places))  # type: ignore[no-any-return]


density_of = lru_cache(maxsize=256)(Density)


class _Intervals:
    """The integrals that one block of rows asks for, shared by all their moments."""

    def __init__(self, density: Density, args: Sequence[Value]) -> None:
        self.density, self.args = density, args
        self.shape = np.broadcast_shapes(*map(np.shape, args))

    def flat(self, values: Sequence[Value]) -> list[Floats]:
        return [np.broadcast_to(value, self.shape).ravel() for value in values]

    def integrate(self, rows: Ints) -> tuple[Floats, Nodes, list[Floats]]:
        shape = np.broadcast_shapes((), *map(np.shape, self.args[2:]))
        distinct = [np.broadcast_to(value, shape).ravel() for value in self.args[2:]]
        used, back = np.unique(
            self.flat([np.arange(math.prod(shape)).reshape(shape)])[0][rows], return_inverse=True
        )
        peak, width = self.density.locate([value[used.astype(int)] for value in distinct], len(used))
        low, high, *parameters = (value[rows] for value in self.flat(self.args))
        return *self.density.integrate(low, high, parameters, peak[back], width[back]), parameters

    @cached_property
    def wanted(self) -> Ints:
        low, high = self.flat(self.args[:2])
        return np.flatnonzero(low < high)

    @cached_property
    def integrated(self) -> tuple[Floats, Nodes, list[Floats]]:
        return self.integrate(self.wanted)

    def log_mass(self) -> Floats:
        result = np.full(math.prod(self.shape), -np.inf)
        if self.density.exact and len(self.wanted):
            mass = self.density.exact(*[value[self.wanted] for value in self.flat(self.args)])
            result[self.wanted] = np.log(mass)
            if len(underflowed := self.wanted[~(mass > 1e-280)]):
                result[underflowed] = self.integrate(underflowed)[0]
        elif len(self.wanted):
            result[self.wanted] = self.integrated[0]
        return result.reshape(self.shape)

    def moment(self, order: tuple[int, ...]) -> Floats:
        result = np.zeros(math.prod(self.shape))
        if len(self.wanted):
            density, (_, nodes, parameters) = self.density, self.integrated
            inputs = [nodes.x, *[value[nodes.owner] for value in parameters]]
            [terms] = evaluate([density.relative_derivative(order)], [X, *density.symbols], inputs)
            result[self.wanted] = np.bincount(nodes.owner, nodes.probability * terms, len(self.wanted))
        return result.reshape(self.shape)


@dataclass(frozen=True)
class _Prepare:
    density: Density
    returns_object = True

    def __call__(self, *args: Value) -> _Intervals:
        return _Intervals(self.density, args)

    def partial(self, node: Node, index: int) -> Node:
        return ZERO


@dataclass(frozen=True)
class _Moment:
    """m(order), or the log-mass itself for the empty order."""

    density: Density
    order: tuple[int, ...]

    def __call__(self, intervals: _Intervals, *args: Value) -> Value:
        return (intervals.moment(self.order) if self.order else intervals.log_mass())[()]

    def partial(self, node: Node, index: int) -> Node:
        density, parameters = self.density, node.args[3:]

        def moment(*order: int) -> Node:
            density.relative_derivative(tuple(sorted(order)))  # a missing rule must show now
            return call(_Moment(density, tuple(sorted(order))), *node.args)

        if index >= 3:
            return moment(*self.order, index - 3) - (node * moment(index - 3) if self.order else 0)
        if density.support.discrete:
            return ZERO
        limit = node.args[index]
        share = np.exp(density.at(density.graph, limit, parameters) - moment())
        at_limit = density.at(density.relative_derivative(self.order), limit, parameters)
        change = where(seam(share > 0), share * (at_limit - node if self.order else 1), 0)
        return change if index == 2 else -change
