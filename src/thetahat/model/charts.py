"""The quantities that a prior may be stated on: a model's parameters, and those that they replaced."""

import inspect
from collections.abc import Callable, Collection, Mapping, Sequence

import numpy as np

from thetahat.calculus import ONE, ZERO, Node, NoDerivative, derivative, evaluate, number, symbol, trace
from thetahat.errors import ModelError, unknown_name
from thetahat.families.domains import Domain
from thetahat.families.rewriting import reparameterized
from thetahat.model.rows import FamilyModel


def parameter_symbol(name: str) -> Node:
    return symbol(f"parameter named {name}")


def _determinant(rows: Sequence[Sequence[Node]]) -> Node:
    """By cofactors: a change of parameters involves few, and most entries are 0."""
    if not rows:
        return ONE
    i = min(range(len(rows)), key=lambda i: sum(entry is not ZERO for entry in rows[i]))
    rest = [*rows[:i], *rows[i + 1 :]]
    terms = (
        (-1) ** (i + j) * entry * _determinant([[*row[:j], *row[j + 1 :]] for row in rest])
        for j, entry in enumerate(rows[i])
        if entry is not ZERO
    )
    return sum(terms, ZERO)


class Chart:
    """`graphs` has each quantity in terms of the present parameters, whose names win over older ones."""

    def __init__(self, model: FamilyModel) -> None:
        self._model, family, fixed = model, model.family, model.origin.fixed
        self.graphs = {name: parameter_symbol(name) for name in model.names}
        self.domains: dict[str, Domain] = dict(zip(model.names, model.domains, strict=True))
        self._scalars = [name for name in family.parameters if name in model.layout.scalars]
        self._inputs = [parameter_symbol(name) for name in self._scalars]
        self._oldest_first: list[Node] = []
        self._varying = set(family.parameters) - set(model.names) - set(fixed)
        values = {
            name: number(fixed[name]) if name in fixed else parameter_symbol(name)
            for name in family.parameters
        }
        while family.origin and family.origin[0] is reparameterized:
            family, values = family.origin[1][0], self._replaced(family.origin[1][1], values)
            for name, domain in family.parameters.items():
                if not values[name].symbols <= {node.data for node in self._inputs}:
                    self._varying.add(name)
                elif values[name].symbols:
                    self.graphs.setdefault(name, values[name])
                    self.domains.setdefault(name, domain)
                    self._oldest_first.insert(0, values[name])

    def _replaced(
        self, mapping: Callable[..., Mapping[str, object]], values: dict[str, Node]
    ) -> dict[str, Node]:
        names = [name for name in inspect.signature(mapping).parameters if name in values]

        def old(*args: object) -> dict[str, object]:
            return dict(mapping(**dict(zip(names, args, strict=True))))

        def piece(name: str) -> Node:
            return trace(lambda *args: old(*args)[name], *[values[each] for each in names])

        return values | {name: piece(name) for name in old(*[np.float64(0.3)] * len(names))}

    def check(self, name: object) -> None:
        if name in self.graphs:
            return
        if name in self._model.origin.fixed:
            raise ModelError(f"{name} cannot be both fixed and given a prior.")
        if name in self._varying:
            raise ModelError(
                f"{name} varies from row to row, so put the prior on its coefficients, which are among: "
                f"{', '.join(self._model.names[:12])}."
            )
        raise ModelError(unknown_name("parameter in prior=", name, self.graphs))

    def log_jacobian(self, named: Collection[str] | None) -> Node:
        """log |d stated / d present|. `named` are the quantities with a prior; None is the original ones.

        A prior that names an older parameter is flat in the older ones that it leaves out.
        """
        if not self._oldest_first or (named is not None and set(named) <= set(self._model.names)):
            return ZERO
        wanted = [self.graphs[name] for name in named or ()]
        wanted = [node for node in wanted if node in {*self._inputs, *self._oldest_first}]
        generator = np.random.default_rng(0)
        probe = [self.domains[name].link.inverse(generator.uniform(0.1, 0.9)) for name in self._scalars]
        rows: list[list[Node]] = []
        basis = np.empty((0, len(probe)))
        for index, node in enumerate([*wanted, *self._oldest_first, *self._inputs]):
            try:
                row = [derivative(node, each) for each in self._inputs]
            except NoDerivative as error:
                raise ModelError(
                    f"The prior's Jacobian needs the derivative of reparameterize's mapping, but {error}."
                ) from None
            slopes = np.nan_to_num(np.array(evaluate(row, self._inputs, probe)))
            wider = np.vstack([basis, slopes / (np.linalg.norm(slopes) or 1)])
            if np.linalg.matrix_rank(wider, 1e-12) > len(basis):
                rows, basis = [*rows, row], wider
            elif index < len(wanted):
                raise ModelError(
                    f"The prior names {', '.join(named or ())}, but some of these decide the others. "
                    "State it on fewer of them."
                )
        determinant = _determinant(rows)
        return number(np.log(determinant * determinant)) / 2
