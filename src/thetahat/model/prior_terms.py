"""Sums of graphs in a model's parameters, with exact derivatives in its working coordinates."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from thetahat.arrays import Floats, Ints
from thetahat.calculus import Node, NoDerivative, derivative, evaluate, jet, substitute, symbol, trace
from thetahat.calculus.program import FIRST
from thetahat.calculus.roughness import Roughness
from thetahat.model.charts import parameter_symbol
from thetahat.model.likelihood import LEAST
from thetahat.model.predictors import LEAST_VALUE
from thetahat.model.probing import units
from thetahat.model.rows import FamilyModel
from thetahat.solver import Jets, NumericalJets, Values

_BARRIER = symbol("barrier")


class Differenced:
    """Jets from values. A prior may be level, so steps are bounded by the scale of the likelihood."""

    def __init__(self, values: Values, model: FamilyModel) -> None:
        self._values, first = values, model.select(slice(1))
        self._units = units(first.objective, first.starts(model.origin.start)[0, :1], FIRST, model.reach)[0]
        self._jets = NumericalJets(self._scaled, model.count, np.ones_like(model.reach))

    def _scaled(self, points: Floats, owners: Ints) -> Floats:
        return self._values(points * self._units, owners)

    def __call__(self, points: Floats, owners: Ints) -> Floats:
        lengths = self._units
        return self._jets(points / lengths, owners) / np.r_[1, lengths, np.outer(lengths, lengths).ravel()]  # type: ignore[no-any-return]


def log_stretches(model: FamilyModel) -> list[Node]:
    """log |d parameter / d coordinate| for each scalar. For coefficients it is a constant."""
    logs = []
    for name, (coordinate, value, _) in model.layout.scalars.items():
        slope = derivative(value, coordinate)
        size = -slope if name in model.layout.below_data else slope
        logs.append(trace(lambda _, size=size: np.log(size), coordinate))
    return logs


@dataclass
class _Group:
    """One graph, applied to each row of `places`. So a prior on 500 coefficients is one small graph."""

    graph: Node
    slots: list[Node]
    places: Ints  # (copies, slots), among the inputs

    @cached_property
    def jet(self) -> list[Node]:
        return jet(self.graph, self.slots)

    @cached_property
    def roughness(self) -> Roughness:
        names = [slot.data for slot in self.slots]
        return Roughness(self.graph, names, names)

    @cached_property
    def smoothed(self) -> tuple[list[Node], list[Node]]:
        """The jet, and the symbols that it takes beyond the slots."""
        widths = {kink: symbol(f"width {index}") for index, kink in enumerate(self.roughness.kinks)}
        return jet(self.roughness.smoothed(widths, _BARRIER), self.slots), [_BARRIER, *widths.values()]

    def at(
        self,
        outputs: Sequence[Node],
        inputs: Floats,
        more: Sequence[Node] = (),
        values: Sequence[Floats] = (),
    ) -> Floats:
        """(outputs, points, copies)"""
        columns = [inputs[:, place] for place in self.places.T]
        return np.array(evaluate(outputs, [*self.slots, *more], [*columns, *values]))


class GraphPenalty:
    """A `Penalty`. Its inputs are coefficients and scalars' coordinates, which are linear in a point.

    Working in coordinates keeps log(1 - p) exact where p rounds to 1.
    """

    def __init__(self, model: FamilyModel, graphs: Sequence[Node]) -> None:
        layout, size = model.layout, model.reach.size
        nodes = [*map(parameter_symbol, model.coefficients), *layout.coordinates, LEAST]
        place_of = {node.data: index for index, node in enumerate(nodes)}
        self._map, at = np.zeros((len(nodes), size)), 0
        for design, place in zip(model.designs, model.evaluator.places, strict=True):
            self._map[at : at + len(design.names), place] = design.to_coefficients
            at += len(design.names)
        self._map[at:-1, model.evaluator.first_scalar :] = np.eye(len(layout.coordinates))
        self._least, self._count = model.constants.get(LEAST_VALUE, np.zeros(1)), model.count
        estimates = {parameter_symbol(name): value for name, (_, value, _) in layout.scalars.items()}
        copies: dict[Node, list[list[int]]] = {}
        for graph in substitute(list(graphs), estimates):
            if places := sorted(place_of[name] for name in graph.symbols):
                slots = {nodes[place]: symbol(f"slot {index}") for index, place in enumerate(places)}
                copies.setdefault(substitute([graph], slots)[0], []).append(places)
        self._groups = [
            _Group(graph, [symbol(f"slot {index}") for index in range(len(places[0]))], np.array(places))
            for graph, places in copies.items()
        ]
        self.has_kinks = any(group.roughness.kinks for group in self._groups)
        self.has_edges = any(group.roughness.edges for group in self._groups)
        self.numerical, self._differences = "", None
        try:
            for group in self._groups:
                assert group.jet
        except NoDerivative as error:
            self.numerical, self._differences = f"in the prior, {error}", Differenced(self.values, model)

    def _inputs(self, points: Floats, owners: Ints) -> Floats:
        inputs = points @ self._map.T
        inputs[:, -1] = self._least[owners % len(self._least)]
        return inputs

    def values(self, points: Floats, owners: Ints) -> Floats:
        inputs, total = self._inputs(points, owners), np.zeros(len(points))
        for group in self._groups:
            total += group.at([group.graph], inputs)[0].sum(axis=1)
        return np.where(total < np.inf, total, -np.inf)

    def _chained(self, count: int, by_group: Sequence[Floats]) -> Floats:
        size = self._map.shape[1]
        jets = np.zeros((count, 1 + size + size * size))
        for group, parts in zip(self._groups, by_group, strict=True):
            maps, slots = self._map[group.places.T], len(group.slots)
            flat = maps.reshape(-1, size)
            bends = parts[1 + slots :].reshape(slots, slots, count, -1)
            jets[:, 0] += parts[0].sum(axis=1)
            jets[:, 1 : 1 + size] += parts[1 : 1 + slots].swapaxes(0, 1).reshape(count, -1) @ flat
            halves = np.einsum("jkbc,kcx->bjcx", bends, maps).reshape(count, -1, size)
            jets[:, 1 + size :] += (flat.T @ halves).reshape(count, -1)
        jets[~(jets[:, 0] < np.inf), 0] = -np.inf
        return jets

    def jets(self, points: Floats, owners: Ints) -> Floats:
        if self._differences:
            return self._differences(points, owners)
        inputs = self._inputs(points, owners)
        return self._chained(len(points), [group.at(group.jet, inputs) for group in self._groups])

    def _kink_sizes(self, group: _Group, inputs: Floats) -> list[Floats]:
        """The distance from each kink over which the log-density changes by about 1, at most."""
        sizes = []
        for kink in group.roughness.kinks:
            slopes = [derivative(node, slot) for node in (kink, group.graph) for slot in group.slots]
            place, *rest = group.at([kink, *slopes], inputs)
            own, whole = np.linalg.norm(np.reshape(rest, (2, len(group.slots), *place.shape)), axis=1)
            size = np.fmin(
                own / whole, abs(place) + own * np.linalg.norm(self._map[group.places], axis=(1, 2))
            )
            sizes.append(np.where((size > 0) & (size < np.inf), size, 1))
        return sizes

    def smoothed(self, width: float, points: Floats, owners: Ints) -> Jets:
        extras = []
        for group in self._groups:
            extra = np.full((1 + len(group.roughness.kinks), self._count, len(group.places)), width)
            for row, size in zip(
                extra[1:], self._kink_sizes(group, self._inputs(points, owners)), strict=True
            ):
                row[owners] = width * size
            extras.append(extra)

        def jets(points: Floats, owners: Ints) -> Floats:
            inputs = self._inputs(points, owners)
            parts = [
                group.at(group.smoothed[0], inputs, group.smoothed[1], list(extra[:, owners]))
                for group, extra in zip(self._groups, extras, strict=True)
            ]
            return self._chained(len(points), parts)

        return jets
