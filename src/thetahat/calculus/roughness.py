"""Where a graph is not smooth in its variables, and a smooth graph that tends to it."""

import math
from collections.abc import Collection, Mapping

import numpy as np

from thetahat.calculus.graph import ZERO, Node, ordered, rebuild, rewrite

_ORDERINGS = ("less", "less_equal")


def _is_void(node: Node) -> bool:
    return node.op == "constant" and not node.data > -math.inf


def _margins(test: Node, holds: bool) -> list[Node]:
    """Quantities that are all positive just where the test has the given outcome."""
    if test.op in _ORDERINGS:
        return [test.args[holds] - test.args[not holds]]
    if test.op == "logical_not":
        return _margins(test.args[0], not holds)
    if test.op == ("logical_and" if holds else "logical_or"):
        return [margin for part in test.args for margin in _margins(part, holds)]
    return []


def _kink(node: Node) -> Node | None:
    """The quantity whose change of sign switches the node's formula."""
    if node.op == "absolute":
        return node.args[0]
    if node.op in ("maximum", "minimum"):
        return node.args[0] - node.args[1]
    if node.op == "where" and node.args[0].op in _ORDERINGS and not any(map(_is_void, node.args[1:])):
        return _margins(node.args[0], True)[0]
    return None


def _edges(node: Node) -> list[Node]:
    """The quantities that must stay positive for the node to be finite."""
    if node.op == "where" and _is_void(node.args[1]) != _is_void(node.args[2]):
        return _margins(node.args[0], _is_void(node.args[2]))
    return []


class Roughness:
    """The kinks and edges of a graph whose places depend on both the variables and the rows."""

    def __init__(self, root: Node, variables: Collection[str], rows: Collection[str]) -> None:
        self._root = root

        def moves(place: Node | None) -> bool:
            return place is not None and not (
                place.symbols.isdisjoint(variables) or place.symbols.isdisjoint(rows)
            )

        nodes = ordered([root])
        self.kinks = [
            place for place in dict.fromkeys(map(_kink, nodes)) if place is not None and moves(place)
        ]
        self.edges = list(dict.fromkeys(place for node in nodes for place in _edges(node) if moves(place)))

    def __bool__(self) -> bool:
        return bool(self.kinks or self.edges)

    def smoothed(self, widths: Mapping[Node, Node], barrier: Node) -> Node:
        """The root with each kink rounded over its width, and a logarithmic barrier at each edge."""
        edges = set(self.edges)

        def smooth(node: Node, args: list[Node]) -> Node:
            new = rebuild(node, args)
            old_place, place = _kink(node), _kink(new)
            if place is not None and old_place is not None and old_place in widths:
                size: Node = np.sqrt(place * place + widths[old_place] ** 2)  # type: ignore[assignment]
                if node.op == "absolute":
                    return size
                if node.op == "where":  # where the sides meet, this is as convex as the rounded |x|
                    return 0.5 * (
                        args[1] + args[2] + (args[1] - args[2]) * (place / (size + widths[old_place]))
                    )
                return 0.5 * (args[0] + args[1] + (size if node.op == "maximum" else -size))
            walls = [np.log(margin) for margin in _edges(node) if margin in edges]
            return new + barrier * sum(walls, ZERO)

        return rewrite([self._root], smooth)[0]
