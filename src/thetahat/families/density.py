"""What follows from a log-density alone: the mass of an interval, expectations and quantiles."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import combinations, permutations
from typing import Any

import numpy as np

from thetahat.arrays import Floats, Ints, Value
from thetahat.calculus import (
    ONE,
    ZERO,
    Node,
    NoDerivative,
    derivative,
    evaluate,
    number,
    ordered,
    substitute,
    symbol,
    where,
)
from thetahat.calculus.opaque import BlackBox
from thetahat.calculus.roughness import Roughness
from thetahat.calculus.stable import seam
from thetahat.families import masses, quadrature, summation, tails
from thetahat.families.domains import Domain
from thetahat.families.peaks import Height, Peaks, other_peaks, zoom
from thetahat.native.threads import slices

X = symbol("x")

# Distances from an end such as 1, as minus their log: resolved to 7 digits, and resolved at all.
_RESOLVED, _LAST_FLOAT = 20.0, 36.0

_DECADES = 10.0 ** np.arange(-12, 13)
_REAL_GUESSES = np.concatenate([-_DECADES, [0, -1e30, 1e30], _DECADES])
_LINKED_GUESSES = np.concatenate([[-300, -100], np.arange(-40.0, 41, 4), [-2, -1, 1, 2, 100, 300]])
_WHOLE_GUESSES = np.concatenate([np.arange(8.0), 2.0 ** np.arange(3, 50)])
_SMALL_COUNT = 2.0**10  # opaque code may take time in proportion to a count, as math.factorial does

# (low, high, *parameters) with one end infinite -> the log-probability, or NaN where no closed form is good.
# A density that has one must be proper, on the whole line, with one peak.
ExactMass = Callable[..., Floats]


def parameter_symbols(count: int) -> list[Node]:
    return [symbol(f"parameter {index}") for index in range(count)]


@dataclass
class Nodes:
    """Weighted points for many distributions: E[f] is the sum of probability * f(x) by owner."""

    owner: Ints
    x: Floats
    probability: Floats


def _can_make_modes(node: Node) -> bool:
    """Whether the node is a sum of densities, a wave, or the square of a square."""
    if node.op == "log":
        return (
            any(part.op == "exp" and X.data in part.symbols for part in ordered([node]))
            or node.args[0].op == "add"
        )
    if node.op == "multiply" and node.args[0] is node.args[1]:
        return any(
            part.op == "multiply" and all(X.data in arg.symbols for arg in part.args)
            for part in ordered(node.args)
        )
    return node.op in ("logaddexp", "maximum", "sin", "cos")


class Density:
    """A log-density, as a graph in `X` and `parameter_symbols`, that need not integrate to 1."""

    def __init__(self, graph: Node, size: int, support: Domain, exact: ExactMass | None = None) -> None:
        self.graph, self.support, self.exact = graph, support, exact
        self.symbols = parameter_symbols(size)
        place = X if support.discrete else support.link.inverse(X)
        # Integrals run over the whole line, through the support's link.
        self._height = substitute([graph], {X: place})[0] + np.log(derivative(place, X))
        self._range = self._limits(_RESOLVED)
        nodes = [node for node in ordered([graph]) if X.data in node.symbols]
        self._is_opaque = any(isinstance(node.data, BlackBox) for node in nodes)
        self._may_have_modes = self._is_opaque or any(map(_can_make_modes, nodes))

    def __reduce__(self) -> tuple[Any, ...]:
        return density_of, (self.graph, len(self.symbols), self.support, self.exact)

    def _limits(self, nearest: float) -> tuple[float, float]:
        """The support on the line. Floats resolve the way to 0 or infinity, but to other ends only so far."""
        support = self.support
        if support.discrete:
            return support.low, support.high
        if support.link.name == "identity":
            return -1e300, 1e300
        unit = support.high - support.low if support.link.name == "logit" else 1
        low, high = (
            700 if abs(end) in (0, math.inf) else nearest - math.log(abs(end) / unit)
            for end in (support.low, support.high)
        )
        return -low, high

    def at(self, graph: Node, x: Value, parameters: Sequence[Value]) -> Node:
        replacements = dict(zip([X, *self.symbols], map(number, [x, *parameters]), strict=True))
        return substitute([graph], replacements)[0]

    def compute(self, graph: Node, x: Value, parameters: Sequence[Value]) -> Floats:
        return evaluate([graph], [X, *self.symbols], [x, *parameters])[0]

    def log_mass(self, low: Value, high: Value, *parameters: Value) -> Node:
        """The node for the log of the mass in (low, high]. Rows with a NaN limit cost nothing."""
        return masses.log_mass(self, low, high, *parameters)

    def tail_moments(self, low: Floats, high: Floats, *parameters: Floats) -> Floats:
        return tails.tail_moments(self, X, low, high, *parameters)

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
                diverges = seam(log_part > 33) if support.discrete else False  # as far as counts are summed
                if math.isinf(low if sign < 0 else high) and not support.discrete:
                    # The integral diverges if its remote stretches do not shrink.
                    marks = [sign * mark for mark in (1e60, 1e100, 1e140)]
                    near, far = (side.log_mass(*sorted(marks[k : k + 2]), *parameters) for k in (0, 1))
                    diverges = seam((far - near > -1e-4) & (far - log_part > -300))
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

    def _height_for(self, parameters: Sequence[Floats]) -> Height:
        def height(owner: Ints, t: Floats) -> Floats:
            result = self.compute(self._height, t, [p[owner, None] for p in parameters])
            return np.where(result < np.inf, result, -np.inf)

        return height

    def _guesses(self, parameters: Sequence[Floats], count: int) -> Floats:
        """Places on the line. A peak or a narrow support is often at a simple function of the parameters."""
        support, few = self.support, parameters[:4]
        hints = [*parameters, *[(a + b) / 2 for a, b in combinations(few, 2)]]
        hints += [a + b / 2 for a, b in permutations(few, 2)]
        if self._may_have_modes:
            hints += [
                f(a, b)
                for a, b in permutations(parameters[:6], 2)
                for f in (np.add, np.subtract, np.multiply)
            ]
            hints += [-a for a in few]
        if support.discrete:
            fixed, hints = support.low + _WHOLE_GUESSES, [np.round(hint) for hint in hints]
        elif support.link.name == "identity":
            fixed = _REAL_GUESSES
        else:
            fixed, hints = _LINKED_GUESSES, [*map(support.link.forward, hints), *parameters]
        guesses = np.column_stack([np.broadcast_to(fixed, (count, len(fixed))), *hints])
        return np.clip(np.nan_to_num(guesses), *self._range)  # type: ignore[no-any-return]

    def locate(self, parameters: Sequence[Floats], count: int) -> Peaks:
        """Where on the line each distribution's mass lies."""
        height, everyone, whole = self._height_for(parameters), np.arange(count), self.support.discrete
        guesses, limits = self._guesses(parameters, count), self._range
        if whole and self._is_opaque:
            reach = limits[0] + _SMALL_COUNT
            while (
                reach < min(limits[1], 2**50)
                and (np.diff(height(everyone, np.tile([reach - 1, reach], (count, 1)))) > 0).any()
            ):
                reach *= 4
            limits = limits[0], min(limits[1], reach)
        guesses = np.clip(guesses, *limits)
        place, width = zoom(height, everyone, guesses, whole)
        if not self._may_have_modes:
            return Peaks(place, width, np.empty((count, 0)))
        return Peaks(place, width, other_peaks(height, guesses, place, width, limits, whole))

    def _beyond(self, height: Height, rows: Ints, limit: float, inward: int) -> tuple[Floats, Floats]:
        """The log-mass past the last point that floats resolve, and the rate at which it falls away.

        A power law in x is exponential on the line.
        """
        if self.support.link.name == "identity" or not len(rows):
            return np.full(len(rows), -np.inf), np.ones(len(rows))
        outer, inner = height(rows, np.tile([limit, limit + inward], (len(rows), 1))).T
        rate = np.fmax(np.where(outer > -np.inf, inner - outer, 1), 1e-9)
        return outer - np.log(rate), rate

    def _on_line(
        self, height: Height, low: Floats, high: Floats, peaks: Peaks
    ) -> tuple[Floats, Ints, Floats, Floats]:
        """Each integral's log-scale; and for each node its integral, its place and its scaled mass."""
        first, last = self._range
        panels = quadrature.panels(height, np.clip(low, first, last), np.clip(high, first, last), peaks)
        log_scale, ends = np.fmax(panels.log_scale, -np.inf), []
        for inward, limit, near, far in ((1, first, high, low), (-1, last, low, high)):
            rows = np.flatnonzero((inward * (limit - far) > 0) & (low < high))
            log_mass, rate = self._beyond(height, rows, limit, inward)
            gap = np.maximum(inward * (limit - near[rows]), 0)
            length = inward * (limit - far[rows]) - gap
            log_mass += np.log(-np.expm1(-rate * length)) - rate * gap
            log_scale[rows] = np.where(log_scale[rows] > -np.inf, log_scale[rows], log_mass)
            centre = limit - inward * (gap + np.minimum(1 / rate, length / 2))
            ends.append(
                (rows, np.clip(centre, *self._limits(30)), np.nan_to_num(np.exp(log_mass - log_scale[rows])))
            )
        owner, t, mass = (np.concatenate(part) for part in zip(panels.nodes(), *ends, strict=True))
        return log_scale, owner, t, mass

    def integrate(
        self, low: Floats, high: Floats, parameters: Sequence[Floats], *located: Floats
    ) -> tuple[Floats, Nodes]:
        """The log-mass in each (low, high] and nodes for the distribution there, given `locate`'s result."""
        height, count, support, peaks = self._height_for(parameters), len(low), self.support, Peaks(*located)
        if support.discrete:
            ends = np.maximum(np.floor(low) + 1, support.low), np.minimum(np.floor(high), support.high)
            owner, x, _, log_masses = summation.cells(height, *ends, peaks)
            log_scale = np.full(count, -np.inf)
            np.maximum.at(log_scale, owner, log_masses)
            mass = np.exp(log_masses - log_scale[owner])
        else:
            low, high = (support.link.forward(np.clip(end, support.low, support.high)) for end in (low, high))
            log_scale, owner, t, mass = self._on_line(height, low, high, peaks)
            x = support.link.inverse(t)
        total = np.bincount(owner, mass, count)
        keep = mass > 1e-25 * total[owner]
        log_mass = np.where(total > 0, log_scale + np.log(total), -np.inf)
        return log_mass, Nodes(owner[keep], x[keep], mass[keep] / total[owner[keep]])

    def whole(self, parameters: Sequence[Floats], count: int) -> tuple[Floats, Nodes]:
        everywhere = np.full(count, np.inf)
        return self.integrate(-everywhere, everywhere, parameters, *self.locate(parameters, count))

    def quantile(self, levels: Floats, parameters: Sequence[Floats]) -> Floats:
        """For flat arrays of one length. Levels that share their parameters share one integral."""
        members, owner, count = masses.distinct(parameters, len(levels))
        order, result = np.argsort(owner, kind="stable"), np.empty(len(levels))
        ranked = owner[order]
        for group in slices(count, 256 if self.support.discrete else 2048):
            asked = order[slice(*np.searchsorted(ranked, [group.start, group.stop]))]
            result[asked] = self._invert(
                levels[asked], owner[asked] - group.start, [p[group] for p in members]
            )
        return result

    def _invert(self, levels: Floats, owner: Ints, parameters: Sequence[Floats]) -> Floats:
        count, height, support = int(owner.max()) + 1, self._height_for(parameters), self.support
        peaks, everyone, limits = self.locate(parameters, count), np.arange(count), self._limits(_LAST_FLOAT)
        low, high = np.full(count, limits[0], float), np.full(count, limits[1], float)
        valid = np.isfinite(height(everyone, peaks.place[:, None])[:, 0])
        if not valid.all():
            result, kept = np.full(len(levels), np.nan), valid[owner]
            if kept.any():
                renumbered = np.cumsum(valid)[owner[kept]] - 1
                result[kept] = self._invert(levels[kept], renumbered, [p[valid] for p in parameters])
            return result
        if support.discrete:
            cells = summation.cells(height, low, high, peaks)
            owners, middles, sizes, log_masses = cells.in_order()
            top = height(everyone, peaks.place[:, None])[owners, 0]
            cell, share = quadrature.find_cell(owners, np.exp(log_masses - top), owner, levels)
            return np.round(middles[cell] + (sizes[cell] - 1) * (share - 0.5))
        panels = quadrature.panels(height, low, high, peaks, tails=True)
        log_inside = panels.log_scale + np.log(np.bincount(*panels.nodes()[::2], count))
        below = np.exp(self._beyond(height, everyone, limits[0], 1)[0] - log_inside)
        above = np.exp(self._beyond(height, everyone, limits[1], -1)[0] - log_inside)
        levels = np.clip(levels + (levels * above[owner] - (1 - levels) * below[owner]), 0, 1)
        places = [panels.invert(owner[part], levels[part]) for part in slices(len(levels), 8192)]
        x = support.link.inverse(np.concatenate(places))
        return np.clip(x, np.nextafter(support.low, np.inf), np.nextafter(support.high, -np.inf))  # type: ignore[no-any-return]


@lru_cache(maxsize=256)
def density_of(graph: Node, size: int, support: Domain, exact: ExactMass | None = None) -> Density:
    return Density(graph, size, support, exact)
