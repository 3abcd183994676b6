"""A function of the parameters, with its derivatives in working coordinates.

Inference works on a quantity's link scale: the log of a positive one, the logit of a chance.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TypeAlias
from weakref import WeakKeyDictionary

import numpy as np

from thetahat.arrays import Flags, Floats, Ints
from thetahat.calculus import Node, NoDerivative, evaluate, has_call, jet, ordered, substitute, symbol
from thetahat.families.domains import Domain, real
from thetahat.model.measures import shared_form
from thetahat.model.protocol import Model

# Values (points,), gradients (points, coordinates), and Hessians unless they are 0.
QuantityJets: TypeAlias = tuple[Floats, Floats, Floats | None]

_ONLY_INPUT = symbol("input 0")
_by_form: WeakKeyDictionary[object, list["Quantity"]] = WeakKeyDictionary()


@dataclass(frozen=True, eq=False)
class Quantity:
    """`graph` in terms of a few inputs, `mix @ parameters`, so that it does not grow with a design."""

    name: str
    domain: Domain
    graph: Node
    mix: Floats
    row: Floats | None = None  # where the quantity on its link scale is just row @ point
    steps: Floats | None = None  # for each input, where the graph has no derivative rule

    @cached_property
    def _inputs(self) -> list[Node]:
        return [symbol(f"input {index}") for index in range(len(self.mix))]

    @cached_property
    def _jet(self) -> list[Node] | None:
        try:
            return jet(self.domain.link.forward(self.graph), self._inputs)
        except NoDerivative:
            return None

    @cached_property
    def reads(self) -> Flags:
        """The parameters that it depends on."""
        return self.mix.any(axis=0)  # type: ignore[return-value]

    def _mixed(self, parameters: Floats) -> Floats:
        return parameters[:, self.reads] @ self.mix[:, self.reads].T  # the others may be infinite

    def at(self, parameters: Floats) -> Floats:
        """Its values, on its own scale, at each row of parameters."""
        inputs = self._mixed(parameters)
        return (
            inputs[:, 0]
            if self.graph is _ONLY_INPUT
            else evaluate([self.graph], self._inputs, [*inputs.T])[0]
        )

    def linked(self, model: Model, points: Floats, owners: Ints) -> Floats:
        """Its values on the link scale, without derivatives."""
        if self.row is not None:
            return points @ self.row
        return self.domain.link.forward(self.at(model.parameters(points, owners)[0]))  # type: ignore[no-any-return]

    @cached_property
    def is_slow(self) -> bool:
        """Whether it takes quadrature, or a call to a user's function."""
        return has_call([self.graph])

    def _differenced(self, inputs: Floats) -> Floats:
        assert self.steps is not None
        size, axes = len(self.steps), np.diag(self.steps)

        def around(offsets: Floats) -> Floats:
            moved = inputs[:, None] + offsets.reshape(-1, size)
            values = evaluate([self.graph], self._inputs, list(np.moveaxis(moved, 2, 0)))[0]
            return self.domain.link.forward(values)  # type: ignore[no-any-return]

        sums, gaps = axes[:, None] + axes, axes[:, None] - axes
        first = (8 * (around(axes) - around(-axes)) - around(2 * axes) + around(-2 * axes)) / 12
        second = (around(sums) + around(-sums) - around(gaps) - around(-gaps)) / 4
        scales = np.outer(self.steps, self.steps).ravel()
        return np.hstack([around(np.zeros(size)), first / self.steps, second / scales])

    def in_inputs(self, parameters: Floats) -> tuple[Floats, Floats, Floats]:
        """The jet on the link scale with respect to the inputs."""
        inputs, size = self._mixed(parameters), len(self.mix)
        if self._jet is None:
            jets = self._differenced(inputs)
        else:
            jets = np.transpose(evaluate(self._jet, self._inputs, [*inputs.T]))
        return jets[:, 0], jets[:, 1 : 1 + size], jets[:, 1 + size :].reshape(-1, size, size)

    def jets(self, model: Model, points: Floats, owners: Ints) -> QuantityJets:
        if self.row is not None:
            return points @ self.row, np.broadcast_to(self.row, points.shape), None
        parameters, first, second = model.parameters(points, owners)
        values, slopes, bends = self.in_inputs(parameters)
        mix = self.mix[:, self.reads]
        first, second = mix @ first[:, self.reads], mix @ second[:, self.reads]
        hessians = first.swapaxes(1, 2) @ bends @ first
        hessians += (slopes[:, None] @ second) * np.eye(points.shape[1])
        return values, (slopes[:, None] @ first)[:, 0], hessians


def stacked(
    quantities: Sequence[Quantity], which: Ints, model: Model
) -> Callable[[Floats, Ints, Ints | slice], QuantityJets]:
    """(points, owners, members) -> the jets of a batch whose member i is about quantities[which[i]]."""
    if all(quantity.row is not None for quantity in quantities):
        rows = np.array([quantity.row for quantity in quantities])[which]
        return lambda points, owners, members: (np.vecdot(points, rows[members]), rows[members], None)

    def jets(points: Floats, owners: Ints, members: Ints | slice) -> QuantityJets:
        values, slopes = np.empty(len(points)), np.empty(points.shape)
        bends = np.zeros((*points.shape, points.shape[1]))
        for index in np.unique(which[members]).tolist():
            mine = which[members] == index
            values[mine], slopes[mine], bend = quantities[index].jets(model, points[mine], owners[mine])
            bends[mine] = 0 if bend is None else bend
        return values, slopes, bends

    return jets


def parameter_quantities(model: Model) -> list[Quantity]:
    """Each parameter as a quantity."""
    if (form := shared_form(model)) is None:
        return _parameter_quantities(model)
    if form not in _by_form:
        _by_form[form] = _parameter_quantities(model)
    return _by_form[form]


@np.errstate(all="ignore")
def _parameter_quantities(model: Model) -> list[Quantity]:
    probes = np.zeros((2, model.reach.size))
    probes[1] = 0.5
    values, slopes, _ = model.parameters(probes, np.zeros(2, np.int64))
    for position, domain in enumerate(model.domains):
        if domain != real:
            slopes[:, position] /= domain.slope(values[:, position, None])
    straight = (abs(slopes[1] - slopes[0]) <= 1e-9 * abs(slopes[0])).all(axis=1).tolist()
    picks = np.eye(len(model.names))[:, None]
    return [
        Quantity(name, domain, _ONLY_INPUT, pick, row if is_straight else None)
        for name, domain, pick, row, is_straight in zip(
            model.names, model.domains, picks, slopes[0], straight, strict=True
        )
    ]


def _linear_forms(graph: Node, symbols: Sequence[Node]) -> dict[Node, Floats]:
    """The nodes that are linear combinations of the symbols, with their coefficients."""
    forms: dict[Node, Floats] = dict(zip(symbols, np.eye(len(symbols)), strict=True))
    for node in ordered([graph]):
        parts = [forms[arg] for arg in node.args if arg in forms]
        numbers = [arg.data for arg in node.args if arg.op == "constant"]
        if node.op in ("add", "subtract") and len(parts) == 2:
            forms[node] = parts[0] + parts[1] if node.op == "add" else parts[0] - parts[1]
        elif node.op == "negative" and parts:
            forms[node] = -parts[0]
        elif node.op == "multiply" and parts and numbers:
            forms[node] = parts[0] * numbers[0]
    return forms


def derived_quantity(
    name: str,
    build: Callable[[Mapping[str, Node]], tuple[Node, Domain]],
    parameters: Sequence[Quantity],
    sizes: Floats,
) -> Quantity:
    """The quantity whose graph and range `build` makes from the parameters' symbols.

    `sizes` are changes in each parameter that matter, such as standard errors.
    """
    symbols = [symbol(f"parameter {index}") for index in range(len(parameters))]
    graph, domain = build({item.name: node for item, node in zip(parameters, symbols, strict=True)})
    forms = _linear_forms(graph, symbols)
    leaves = [node for node in ordered([graph], stop=forms.__contains__) if node in forms]
    mix = np.array([forms[leaf] for leaf in leaves] or [np.zeros(len(symbols))])
    [graph] = substitute([graph], {leaf: symbol(f"input {index}") for index, leaf in enumerate(leaves)})
    row = None
    if graph is _ONLY_INPUT:
        terms = [(weight, item) for weight, item in zip(mix[0], parameters, strict=True) if weight]
        if len(terms) == 1 and terms[0][0] == 1:
            domain, row = terms[0][1].domain, terms[0][1].row
        elif domain == real and all(item.domain == real and item.row is not None for _, item in terms):
            row = np.sum([weight * item.row for weight, item in terms], axis=0)
    return Quantity(name, domain, graph, mix, row, 1e-3 * np.sqrt(mix**2 @ sizes**2))
