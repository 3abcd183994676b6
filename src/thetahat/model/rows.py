"""The model of independent rows from a family: the `RowModel` behind `th.fit`."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from thetahat.arrays import Flags, Floats, Ints
from thetahat.calculus import Node
from thetahat.calculus.program import FIRST, NO_CONSTANTS
from thetahat.families import Family
from thetahat.families.domains import Domain, real
from thetahat.families.sample import Sample
from thetahat.model import (
    description,
    expectation,
    prediction,
    row_jets,
    shortening,
    simulation,
    starts,
    wide_starts,
)
from thetahat.model.design import Design
from thetahat.model.formulas import Terms
from thetahat.model.levels import levels
from thetahat.model.likelihood import UPPER, WEIGHT, Form, Kind, Likelihood, Y, likelihood_of
from thetahat.model.objective import Evaluator, RowObjective
from thetahat.model.predictors import LEAST_VALUE, LINKED_REACH, Layout, Linear, Nonlinear
from thetahat.model.protocol import RowDerivatives
from thetahat.model.symmetries import nearest_labelling
from thetahat.model.tables import RowNames

EXACT: frozenset[Kind] = frozenset({"exact"})


@dataclass(frozen=True)
class Origin:
    """What the user asked for, as far as printing, predicting and simulating need it."""

    response: str = "y"
    dropped: int = 0
    terms: Mapping[str, Terms] = field(default_factory=dict)  # by parameter
    fixed: Mapping[str, float] = field(default_factory=dict)
    offset: Any = None
    trials: Any = None
    censoring: str | None = None
    start: Mapping[str, float] = field(default_factory=dict)
    row_names: RowNames = field(default_factory=RowNames)
    clusters: Ints | None = None  # of a partition's rows, numbered across the whole frame


@lru_cache(maxsize=256)
def _likelihood(
    layout: Layout, graph: Any, constants: tuple[str, ...], columns: tuple[str, ...], kinds: frozenset[Kind]
) -> Likelihood:
    shape = (layout.arguments, layout.coordinates, layout.estimates, layout.etas, layout.nonlinear)
    return likelihood_of(Form(layout.family, graph, *shape, layout.unconfined, constants, columns, kinds))


@dataclass
class FamilyModel:
    """`columns` are (problems or 1, rows) and `constants` (problems or 1,), by their symbols' names.

    A censored row has y < upper, and stands for y < Y <= upper.
    """

    layout: Layout
    columns: dict[str, Floats]
    constants: dict[str, Floats]
    designs: Sequence[Design] = ()
    kinds: frozenset[Kind] = EXACT
    origin: Origin = Origin()

    def __post_init__(self) -> None:
        if self.layout.below_data and LEAST_VALUE not in self.constants:
            ends = Sample(self.columns.get(UPPER.data, self.y), self.weights)
            self.constants = self.constants | {LEAST_VALUE: ends.minimum}
        self.count = max(map(len, [*self.columns.values(), *self.constants.values()]))
        self.likelihood = _likelihood(
            self.layout, self.family.graph, tuple(self.constants), tuple(self.columns), self.kinds
        )
        table = NO_CONSTANTS
        if self.constants:
            table = np.column_stack(np.broadcast_arrays(*self.constants.values()))
        self.evaluator = Evaluator(self.likelihood, table, list(self.columns.values()), self.designs)
        reach = self.layout.scalar_reach
        for design, predictor in reversed(list(zip(self.designs, self.layout.linear.values(), strict=True))):
            reach = [np.inf if predictor.link.name == "identity" else 5 * LINKED_REACH] * design.size + reach
        self.reach = np.array([reach], dtype=np.float64)

    @property
    def family(self) -> Family:
        return self.layout.family

    @property
    def y(self) -> Floats:
        return self.columns[Y.data]

    @property
    def rows(self) -> int:
        return int(self.y.shape[1])

    @property
    def is_censored(self) -> bool:
        return self.kinds != EXACT

    @cached_property
    def domains(self) -> list[Domain]:
        own = {name for name, (_, _, link) in self.layout.scalars.items() if link}
        return [self.family.parameters[name] if name in own else real for name in self.names]

    @property
    def weights(self) -> Floats | None:
        return self.columns.get(WEIGHT.data)

    @property
    def has_fractional_weights(self) -> bool:
        return self.weights is not None and bool((self.weights != np.floor(self.weights)).any())

    @property
    def sample(self) -> FamilyModel:
        return self

    def summed(self, question: Callable[[FamilyModel], Floats], by_cluster: bool = False) -> Floats:
        return question(self)

    @property
    def n(self) -> float:
        total = self.y.shape[1] if self.weights is None else float(self.weights[0].sum())
        return int(total) if total == int(total) else total

    @cached_property
    def names(self) -> list[str]:
        """In the order of the family's parameters."""
        if not self.designs:
            return list(self.layout.scalars)
        designs = iter(self.designs)
        names: list[str] = []
        for name, predictor in self.layout.predictors.items():
            if isinstance(predictor, Linear):
                names += next(designs).names
            elif isinstance(predictor, Nonlinear):
                names += predictor.coefficients
            elif name in self.layout.scalars:
                names.append(name)
        return list(dict.fromkeys(names))

    @property
    def coefficients(self) -> list[str]:
        return [name for design in self.designs for name in design.names]

    @property
    def unidentified(self) -> list[str]:
        return [name for design in self.designs for name in design.unidentified]

    @cached_property
    def _positions(self) -> tuple[list[int], list[slice]]:
        """Where in `names` the scalars are, and each design's coefficients."""
        firsts = [self.names.index(design.names[0]) for design in self.designs]
        spans = [
            slice(first, first + len(design.names))
            for first, design in zip(firsts, self.designs, strict=True)
        ]
        return [self.names.index(name) for name in self.layout.scalars], spans

    def coordinates_of(self, scalars: Sequence[str]) -> list[int]:
        return [self.evaluator.first_scalar + list(self.layout.scalars).index(name) for name in scalars]

    def describe(self) -> list[str]:
        return description.describe(self)

    @cached_property
    def _tallied(self) -> FamilyModel | None:
        return shortening.tallied(self)

    @cached_property
    def objective(self) -> RowObjective:
        return RowObjective((self._tallied or self).evaluator, self.count, self.reach)

    def starts(self, given: Mapping[str, float]) -> Floats:
        return starts.first_starts(self._tallied or self, given)

    def more_starts(self, owners: Ints, given: Mapping[str, float]) -> Floats:
        return wide_starts.searched_starts((self._tallied or self).select(owners), given)

    def take(self, rows: Ints) -> FamilyModel:
        """The model on other rows: (rows,) for all problems, or (problems, rows) from a single one."""
        columns = {
            name: np.take(column, rows, axis=1) if rows.ndim == 1 else column[0][rows]
            for name, column in self.columns.items()
        }
        return replace(self, columns=columns, designs=[design.take(rows) for design in self.designs])

    def select(self, owners: Ints | slice) -> FamilyModel:
        """Some of the problems."""

        def pick(array: Floats) -> Floats:
            return array if len(array) == 1 else array[owners]

        return replace(
            self,
            columns={name: pick(column) for name, column in self.columns.items()},
            constants={name: pick(values) for name, values in self.constants.items()},
            designs=[replace(design, matrix=pick(design.matrix)) for design in self.designs],
        )

    def with_columns(self, changes: Mapping[str, Floats], **others: Any) -> FamilyModel:
        """The model with other data in its rows."""
        constants = {name: value for name, value in self.constants.items() if name != LEAST_VALUE}
        return replace(self, columns=self.columns | dict(changes), constants=constants, **others)

    def thinned(self) -> FamilyModel | None:
        return None if self._tallied else shortening.thinned(self)

    def parameters(self, points: Floats, owners: Ints) -> tuple[Floats, Floats, Floats]:
        count, size = points.shape
        first = self.evaluator.first_scalar
        scalars = self.likelihood.for_estimates.run(points[:, first:], owners, self.evaluator.constants, [])[
            0
        ]
        scalars = scalars.reshape(count, 3, size - first)
        derivatives = np.zeros((2, count, len(self.names), size))
        if not self.designs:
            derivatives.reshape(2, count, -1)[:, :, :: size + 1] = scalars[:, 1:].swapaxes(0, 1)
            return scalars[:, 0], derivatives[0], derivatives[1]
        positions, spans = self._positions
        values = np.empty((count, len(self.names)))
        values[:, positions] = scalars[:, 0]
        derivatives[:, :, positions, range(first, size)] = scalars[:, 1:].swapaxes(0, 1)
        for design, place, span in zip(self.designs, self.evaluator.places, spans, strict=True):
            values[:, span] = points[:, place] @ design.to_coefficients.T
            derivatives[0, :, span, place] = design.to_coefficients
        return values, derivatives[0], derivatives[1]

    def onto_rows(self, parameters: Floats, cornered: Flags, owners: Ints) -> Floats:
        """The parameters, with each cornered one that is a row's value but for rounding made exactly that."""
        if not self.layout.is_plain:
            return parameters
        y, parameters = self.y if len(self.y) == 1 else self.y[owners], parameters.copy()
        for j in np.flatnonzero(cornered.any(axis=0)).tolist():
            value, slack = parameters[:, j, None], 1e-13 * abs(parameters[:, j, None])
            close = (y >= value - slack) & (y <= value + slack)
            found = y[np.arange(len(close)) % len(y), close.argmax(axis=1)]
            parameters[:, j] = np.where(close.any(axis=1) & cornered[:, j], found, parameters[:, j])
        return parameters

    def scalar_coordinate(self, name: str, values: Floats, owners: Ints | slice) -> Floats:
        if name in self.layout.below_data:
            least = np.broadcast_to(self.constants[LEAST_VALUE], self.count)[owners]
            return np.log(least.reshape(-1, *[1] * (values.ndim - 1)) - values)
        link = self.layout.scalars[name][2]
        return link.forward(values) if link else values

    def working(self, parameters: Floats, owners: Ints) -> Floats:
        positions, spans = self._positions
        parts = [
            parameters[:, span] @ design.to_coordinates.T
            for design, span in zip(self.designs, spans, strict=True)
        ]
        for name, position in zip(self.layout.scalars, positions, strict=True):
            parts.append(self.scalar_coordinate(name, parameters[:, position], owners)[:, None])
        return np.hstack(parts) if parts else parameters

    def arguments(self, points: Floats, owners: Ints, span: slice = slice(None)) -> Floats:
        """(points, the family's arguments, rows), with one row if all rows share them."""
        if self.layout.is_plain and not set(self.family.known) & set(self.columns):
            span = slice(1)
        return self.evaluator.run(self.likelihood.for_arguments, points, owners, span)[1]

    def canonical(self, points: Floats, owners: Ints) -> Floats | None:
        if self.layout.nonlinear:
            return nearest_labelling(self, points)
        if self.family.canonical is None or not self.layout.is_free:
            return None
        values = self.parameters(points, owners)[0]
        ordered = self.family.canonical(values)
        return np.where((ordered == values).all(axis=1, keepdims=True), points, self.working(ordered, owners))

    def spurious(self, points: Floats, owners: Ints) -> Flags | None:
        if self.family.spurious is None:
            return None
        values = self.arguments(points, owners, slice(1))[:, : len(self.family.parameters), 0]
        return self.family.spurious(values, Sample(self.y, self.weights).take(owners))

    def check_mass(self, point: Floats) -> None:
        if self.family.written_by_user:
            self.family.check_mass(self.arguments(point[None], FIRST, slice(1))[0, :, 0].tolist())

    def row_derivatives(self, point: Floats) -> RowDerivatives:
        return row_jets.row_derivatives(self, point)

    def expected_rows(self, point: Floats, function: Callable[[Floats, Floats], Floats]) -> Floats:
        return expectation.expected_rows(self, point, function)

    def tails(self, points: Floats, owners: Ints) -> Floats:
        below = levels(self, points, owners)
        return np.array([below, 1 - below]).clip(1e-16, 1)

    def feature(
        self, kind: str, at: Any, argument: float, parameters: Mapping[str, Node]
    ) -> tuple[Node, Domain]:
        return prediction.feature(self, kind, at, argument, parameters)

    def expected_information(self, points: Floats, owners: Ints) -> Floats:
        model = self
        if self.layout.is_plain and set(self.columns) <= {Y.data, WEIGHT.data}:
            # All rows are alike, so one can carry the whole weight.
            total = np.full(1, float(self.rows)) if self.weights is None else self.weights.sum(axis=1)
            model = replace(self, columns={Y.data: self.y[:, :1], WEIGHT.data: total[:, None]})
        return expectation.information(model, points, owners)

    def simulate(self, point: Floats, generator: np.random.Generator, count: int) -> FamilyModel:
        return simulation.simulate(self, point, generator, count)

    def reweighted(self, weights: Floats) -> FamilyModel:
        return self.with_columns({WEIGHT.data: weights})

    def predict(self, parameters: Floats, new: Any, what: str) -> Floats:
        return prediction.predict(self, parameters, new, what)
