"""The log-mass of an interval as a graph node, with derivatives of any order.

With m(a) the mean of D^a p / p over the interval, the derivative of the log-mass in parameter j is
m(j), and that of m(a) is m(a + j) - m(a) m(j).
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from thetahat.arrays import Floats, Ints, Value
from thetahat.calculus import ZERO, Node, call, where
from thetahat.calculus.stable import seam
from thetahat.families import tails

if TYPE_CHECKING:
    from thetahat.families.density import Density, Nodes

_NODES_AT_ONCE, _NODES_KEPT = 500_000, 4_000_000


def distinct(columns: Sequence[Floats], length: int) -> tuple[list[Floats], Ints, int]:
    """The different rows of a table, the place of each row among them, and their number."""
    varying = [column for column in columns if (column != column[:1]).any()]
    if not varying:
        return [column[:1] for column in columns], np.zeros(length, np.int64), min(length, 1)
    order = np.lexsort(varying)
    is_new = np.append(True, np.any([column[order[1:]] != column[order[:-1]] for column in varying], axis=0))
    back = np.empty(length, np.int64)
    back[order] = is_new.cumsum() - 1
    return [column[order[is_new]] for column in columns], back, int(is_new.sum())


def log_mass(density: Density, low: Value, high: Value, *parameters: Value) -> Node:
    args = (low, high, *parameters)
    return call(_Moment(density, ()), call(_Prepare(density), *args), *args)


class _Intervals:
    """The integrals that one block of rows asks for, shared by all their moments."""

    def __init__(self, density: Density, args: Sequence[Value]) -> None:
        self._density, self._shape = density, np.broadcast_shapes(*map(np.shape, args))
        flat = [np.broadcast_to(value, self._shape).ravel() for value in args]
        self._wanted = np.flatnonzero(flat[0] < flat[1])
        self._table, self._back, self._count = distinct(
            [row[self._wanted] for row in flat], len(self._wanted)
        )
        self._kept: tuple[Ints, list[tuple[Ints, Floats, Nodes]]] | None = None
        self._tails: Floats | None = None

    def _integrate(self, rows: Ints, table: Sequence[Floats]) -> Iterator[tuple[Ints, Floats, Nodes]]:
        """Some rows at a time, with their log-masses and nodes, so that memory stays bounded."""
        size = 32 if self._density.support.discrete else 1024
        while len(rows):
            some, rows = rows[:size], rows[size:]
            low, high, *parameters = (column[some] for column in table)
            members, back, count = distinct(parameters, len(some))
            peaks = self._density.locate(members, count).take(back)
            log_masses, nodes = self._density.integrate(low, high, parameters, *peaks)
            size = min(4 * size, 1 + _NODES_AT_ONCE * len(some) // (1 + len(nodes.x)), 2048)
            yield some, log_masses, nodes

    def _integrals(self, rows: Ints) -> Iterator[tuple[Ints, Floats, Nodes]]:
        if self._kept is not None and np.array_equal(self._kept[0], rows):
            yield from self._kept[1]
            return
        parts, total = [], 0
        for part in self._integrate(rows, self._table):
            total += len(part[2].x)
            parts += [part] * (total <= _NODES_KEPT)
            yield part
        self._kept = (rows, parts) if total <= _NODES_KEPT else None

    def _by_row(self, values: Floats, otherwise: float) -> Floats:
        result = np.full(math.prod(self._shape), otherwise)
        result[self._wanted] = values[self._back]
        return result.reshape(self._shape)

    def log_mass(self) -> Floats:
        exact = self._density.exact
        if exact is None:
            parts = [found for _, found, _ in self._integrals(np.arange(self._count))]
            return self._by_row(np.concatenate([[], *parts]), -np.inf)
        values = exact(*self._table)
        if np.isnan(values).any():
            values = np.where(np.isnan(values), self._by_fixed_rule(()), values)
        unknown = np.flatnonzero(~(values > -600))
        for rows, found, _ in self._integrate(unknown, self._table):
            values[rows] = found
        if len(nearly_all := unknown[values[unknown] > -0.01]):
            low, high, *parameters = self._table
            rest = [np.where(low > -np.inf, -np.inf, high), np.where(low > -np.inf, low, np.inf), *parameters]
            for rows, found, _ in self._integrate(nearly_all, rest):
                values[rows] = np.log1p(-np.exp(found))
        return self._by_row(values, -np.inf)

    def _by_fixed_rule(self, order: tuple[int, ...]) -> Floats:
        """The moments that the quick rule is sure of, and NaN for the rest."""
        density = self._density
        if density.exact is None or len(order) > 2 or not self._count:
            return np.full(self._count, np.nan)
        if self._tails is None:
            self._tails = density.tail_moments(*self._table)
        return np.array(self._tails[tails.orders(len(density.symbols)).index(order)])

    def moment(self, order: tuple[int, ...]) -> Floats:
        values = self._by_fixed_rule(order)
        for rows, _, nodes in self._integrals(np.flatnonzero(np.isnan(values))):
            parameters = [column[rows][nodes.owner] for column in self._table[2:]]
            terms = self._density.compute(self._density.relative_derivative(order), nodes.x, parameters)
            values[rows] = np.bincount(nodes.owner, nodes.probability * terms, len(rows))
        return self._by_row(values, 0.0)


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
