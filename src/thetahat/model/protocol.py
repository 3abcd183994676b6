"""What the layers above know of a model. They never name a family."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, TypeGuard

import numpy as np

from thetahat.arrays import Flags, Floats, Ints
from thetahat.calculus import Node
from thetahat.families.domains import Domain
from thetahat.solver import Jets


class Objective(Protocol):
    """The log-likelihoods of a batch of problems, in working coordinates."""

    # Why the derivatives are numerical, or "" if they are exact.
    numerical: str
    # Whether it has kinks or edges, so far as its structure shows.
    has_kinks: bool
    has_edges: bool

    def values(self, points: Floats, owners: Ints) -> Floats: ...

    def jets(self, points: Floats, owners: Ints) -> Floats: ...

    def jagged(self, owners: Ints) -> Flags:
        """Whether the last numerical derivatives for these problems met a kink."""

    def smoothed(self, width: float, points: Floats, owners: Ints) -> Jets:
        """Jets with kinks and edges rounded off, to a width relative to their size at the points."""


@dataclass
class RowDerivatives:
    """Each row's log-likelihood for one observation, differentiated in its few predictors.

    A predictor is one coordinate, whose design is a row of ones, or a linear combination of several.
    """

    values: Floats  # (rows,)
    first: Floats  # (predictors, rows)
    second: Floats  # (predictors, predictors, rows)
    designs: list[Floats]  # for each predictor, (its coordinates, rows)
    places: list[slice]  # for each predictor, its coordinates

    def scores(self) -> Floats:
        """(coordinates, rows)"""
        scores = np.empty((sum(len(design) for design in self.designs), len(self.values)))
        for first, design, place in zip(self.first, self.designs, self.places, strict=True):
            scores[place] = design * first
        return scores

    def total(self, by_row: Floats) -> Floats:
        """The sum over rows of a (predictors, predictors, rows) array, as a matrix in coordinates."""
        size = sum(len(design) for design in self.designs)
        total = np.empty((size, size))
        for j, (left, here) in enumerate(zip(self.designs, self.places, strict=True)):
            for k, (right, there) in enumerate(zip(self.designs, self.places, strict=True)):
                total[here, there] = (left * by_row[j, k]) @ right.T
        return total


class Model(Protocol):
    """A batch of likelihoods that share their form. A fit holds a batch of one.

    A point is a vector of working coordinates, which are unconstrained. Parameters are what users see.
    """

    @property
    def names(self) -> Sequence[str]: ...

    @property
    def count(self) -> int:
        """The number of problems."""

    @property
    def n(self) -> float:
        """The number of observations in the first problem, or NaN if the model has no rows."""

    @property
    def objective(self) -> Objective: ...

    @property
    def reach(self) -> Floats:
        """(1, coordinates): the longest sensible step. It is finite just for logs, logits and the like."""

    @property
    def unidentified(self) -> Sequence[str]:
        """Parameters that the design cannot tell apart."""

    @property
    def coefficients(self) -> Sequence[str]:
        """The parameters that multiply a column of a design."""

    @property
    def domains(self) -> Sequence[Domain]:
        """Each parameter's range."""

    def describe(self) -> list[str]:
        """A title, then a line for each equation and each feature of the data."""

    def starts(self, given: Mapping[str, float]) -> Floats:
        """(problems, candidates, coordinates)"""

    def more_starts(self, owners: Ints, given: Mapping[str, float]) -> Floats:
        """Other candidates, for problems whose first ones led nowhere."""

    def thinned(self) -> "Model | None":
        """A small part of a long model, whose maximum is a good start; None if passes are cheap already."""

    def parameters(self, points: Floats, owners: Ints) -> tuple[Floats, Floats, Floats]:
        """The parameters at the points, with their first derivatives and their second derivatives in
        each coordinate, both (points, parameters, coordinates). There are no mixed ones."""

    def working(self, parameters: Floats, owners: Ints) -> Floats:
        """The points with these parameters."""

    def canonical(self, points: Floats, owners: Ints) -> Floats | None:
        """The conventional ones among equivalent points, or None if there is no choice."""

    def spurious(self, points: Floats, owners: Ints) -> Flags | None:
        """Which of these local maxima are artefacts, such as a collapsed component."""


class RowModel(Model, Protocol):
    """A model of independent rows. Methods that take one point refer to the first problem."""

    @property
    def rows(self) -> int: ...

    @property
    def is_censored(self) -> bool: ...

    @property
    def weights(self) -> Floats | None:
        """(problems or 1, rows): each row's frequency."""

    def row_derivatives(self, point: Floats) -> RowDerivatives: ...

    def expected_rows(self, point: Floats, function: Callable[[Floats, Floats], Floats]) -> Floats:
        """(..., rows): the expectation in each row of function(first, second), as in `RowDerivatives`."""

    def tails(self, points: Floats, owners: Ints) -> Floats:
        """(2, points, rows): the chance of a value below each exact row's, and above it. Ties count half."""

    def select(self, owners: Ints | slice) -> "RowModel":
        """Some of the problems."""

    def feature(
        self, kind: str, at: Any, argument: float, parameters: Mapping[str, Node]
    ) -> tuple[Node, Domain]:
        """The graph and range of a "quantile", "sf" or "mean" of the distribution at one new row."""

    def expected_information(self, points: Floats, owners: Ints) -> Floats: ...

    def simulate(self, point: Floats, generator: np.random.Generator, count: int) -> "RowModel":
        """`count` new data sets from the model at the point, with the same design."""

    def reweighted(self, weights: Floats) -> "RowModel":
        """One problem for each row of frequencies."""

    def predict(self, parameters: Floats, new: Any, what: str) -> Floats: ...


def has_rows(model: Model) -> TypeGuard[RowModel]:
    return hasattr(model, "row_derivatives")
