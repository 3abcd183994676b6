"""Sufficient statistics: a sum over rows as a formula in a few moments of the data.

If a row's term is at most quadratic in some functions T of the data, its sum is exactly its Taylor
expansion about any values of T. The expansion keeps the author's formula, and is about the means of
some rows, so no digits are lost. An edge that the rows must keep within is decided by the two extremes.
"""

import math
from collections.abc import Sequence
from itertools import combinations_with_replacement

import numpy as np

from thetahat.arrays import Floats
from thetahat.calculus.graph import ONE, ZERO, Node, ordered, rebuild, rewrite, substitute, symbol
from thetahat.calculus.operations import number, weigh, where
from thetahat.calculus.program import Program
from thetahat.calculus.rules import derivative

_NOT_QUADRATIC = 3
_MAX_STATISTICS = 6
_CENTRING_ROWS = 2048
# Below this variance, log(x) and x cancel so closely that their separate means lose digits.
_LEAST_LOG_VARIANCE = 1e-3
# Past this size of a statistic, the plain formula of a `refined` node loses too many.
_LARGEST_PLAIN = 1e5


def _degree(node: Node, degrees: list[int]) -> int:
    if node.op in ("add", "subtract", "negative") or (node.op == "where" and not degrees[0]):
        return max(degrees)
    if node.op in ("multiply", "weigh"):
        return sum(degrees)
    if node.op == "divide" and not degrees[1]:
        return degrees[0]
    return _NOT_QUADRATIC if any(degrees) else 0


class Reduction:
    """`total`, a graph in the `statistics` symbols, equals the sum of weight * term over the rows."""

    def __init__(self, term: Node, weight: Node, constants: Sequence[Node], columns: Sequence[Node]) -> None:
        self._by_row = {node.data for node in columns}
        self._known = self._by_row | {node.data for node in constants}
        self._anchors: dict[Node, Node] = {}
        self._split_logs: set[Node] = set()
        [plain] = rewrite([term], lambda node, args: args[1] if node.op == "refined" else rebuild(node, args))
        self._largest = math.inf if plain is term else _LARGEST_PLAIN
        inside, plain = self._without_edge(plain, columns[0])
        [term] = rewrite([plain], self._split_log)
        nodes = ordered([term], stop=self._is_data)
        atoms = [node for node in nodes if self._is_data(node)]
        degrees: dict[Node, int] = {}
        for node in nodes:
            is_atom = self._is_data(node)
            degrees[node] = 1 if is_atom else _degree(node, [degrees[arg] for arg in node.args])
        self.exists = (
            degrees[term] < _NOT_QUADRATIC
            and (bool(atoms) or inside is not None)
            and len(atoms) <= _MAX_STATISTICS
        )
        if not self.exists:
            return
        means = [symbol(f"mean {index}") for index in range(len(atoms))]
        [centre] = substitute([term], dict(zip(atoms, means, strict=True)))
        deviations = {mean: atom - mean for atom, mean in zip(atoms, means, strict=True)}
        orders: list[tuple[Node, ...]] = [(), *[(mean,) for mean in means]]
        orders += [
            pair for pair in combinations_with_replacement(means, 2) if derivative(centre, *pair) is not ZERO
        ]
        moments = [symbol(f"moment {index}") for index in range(len(orders))]
        self.total, products = ZERO, []
        for order, moment in zip(orders, moments, strict=True):
            repeats = 2 if len(order) == 2 and order[0] is order[1] else 1
            self.total = self.total + derivative(centre, *order) * (moment / repeats)
            products.append(math.prod([deviations[mean] for mean in order], start=ONE))
        checks = [
            deviations[mean] ** 2 for atom, mean in zip(atoms, means, strict=True) if atom in self._split_logs
        ]
        self._checked = [1 + index for index, atom in enumerate(atoms) if atom in self._split_logs]
        anchors, extremes = list(self._anchors.values()), [symbol("least row"), symbol("greatest row")]
        self._has_edge = inside is not None
        self._weights = next((index for index, column in enumerate(columns) if column is weight), None)
        if inside is not None:
            low, high = (substitute([inside], {columns[0]: extreme})[0] for extreme in extremes)
            self.total = where(low & high, self.total, -math.inf)
        self.statistics = [*constants, *anchors, *means, *moments, *extremes * self._has_edge]
        self._count = len(moments)
        self._passes = (
            Program([], constants, columns, sums=list(self._anchors)),
            Program(
                [], [*constants, *anchors], columns, sums=[weigh(weight, node) for node in (ONE, *atoms)]
            ),
            Program(
                [],
                [*constants, *anchors, *means],
                columns,
                [weigh(weight, node) for node in products + checks],
            ),
        )

    def _is_data(self, node: Node) -> bool:
        known = node.symbols <= self._known and not node.symbols.isdisjoint(self._by_row)
        return known and number(node) is node and not hasattr(node.data, "returns_object")

    def _without_edge(self, term: Node, column: Node) -> tuple[Node | None, Node]:
        """A test that holds on an interval of the column, outside which the term is -inf; and the rest."""

        def is_interval(test: Node) -> bool:
            if test.op == "logical_and":
                return all(map(is_interval, test.args))
            degrees: dict[Node, int] = {}
            for node in ordered(test.args):
                degrees[node] = 1 if node is column else _degree(node, [degrees[arg] for arg in node.args])
            is_straight = max(map(degrees.__getitem__, test.args), default=0) <= 1
            return test.op in ("less", "less_equal") and is_straight

        if term.op != "where" or term.args[2].op != "constant" or term.args[2].data != -math.inf:
            return None, term
        test, inside, _ = term.args
        is_edge = test.symbols & self._by_row == {column.data} and is_interval(test)
        return (test, inside) if is_edge else (None, term)

    def _split_log(self, node: Node, args: list[Node]) -> Node:
        """log(x / scale) as log(x / x0) + log(x0 / scale), where x0 is the first row's x."""
        node = rebuild(node, args)
        if node.op != "log" or node.args[0].op not in ("multiply", "divide") or self._is_data(node):
            return node
        inner = node.args[0]
        for side, data in enumerate(inner.args):
            if self._is_data(data) and inner.args[1 - side].symbols.isdisjoint(self._by_row):
                anchor = self._anchors.setdefault(data, symbol(f"anchor {len(self._anchors)}"))
                self._known.add(anchor.data)
                relative = number(np.log(anchor / data if side and inner.op == "divide" else data / anchor))
                self._split_logs.add(relative)
                return relative + np.log(substitute([inner], {data: anchor})[0])
        return node

    def measure(self, constants: Floats, columns: Sequence[Floats]) -> Floats | None:
        """Each problem's statistics, or None if they would not do the rows justice."""
        owners = np.arange(max(len(array) for array in (constants, *columns)))
        nothing = np.empty((len(owners), 0))
        known = np.broadcast_to(constants, (len(owners), constants.shape[1])).copy()
        first_rows = [np.ascontiguousarray(column[:, :1]) for column in columns]
        if self._anchors:
            known = np.hstack([known, self._passes[0].run(nothing, owners, known, first_rows)[0]])
        stride = max(1, columns[0].shape[1] // _CENTRING_ROWS)
        sums = self._passes[1].run(nothing, owners, known, [column[:, ::stride] for column in columns])[0]
        centres = sums[:, 1:] / sums[:, :1]
        known = np.hstack([known, centres])
        moments = self._passes[2].run(nothing, owners, known, columns)[0]
        averages = moments / moments[:, :1]
        variances = averages[:, self._count :] - averages[:, self._checked] ** 2
        means = centres + averages[:, 1 : 1 + centres.shape[1]]
        known = np.hstack([known, moments[:, : self._count], *self._extremes(columns, len(owners))])
        is_sound = (variances > _LEAST_LOG_VARIANCE).all() and (abs(means) <= self._largest).all()
        return known if is_sound and np.isfinite(known).all() else None

    def _extremes(self, columns: Sequence[Floats], count: int) -> list[Floats]:
        if not self._has_edge:
            return []
        rows = (
            columns[0] if self._weights is None else np.where(columns[self._weights] > 0, columns[0], np.nan)
        )
        return [
            np.broadcast_to(end.reduce(rows, axis=1, keepdims=True), (count, 1)) for end in (np.fmin, np.fmax)
        ]
