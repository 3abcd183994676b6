"""What the layers above know of a model. They never name a family."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate, combinations_with_replacement, pairwise
from typing import Any, Protocol, TypeGuard

import numpy as np

from thetahat.arrays import Flags, Floats, Ints
from thetahat.calculus import Node
from thetahat.families.domains import Domain
from thetahat.native.gram import MAX_ROWS, weighted_gram
from thetahat.native.threads import slices, spread
from thetahat.solver import Jets

_ROWS_AT_ONCE = 4096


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

    @property
    def size(self) -> int:
        return sum(len(design) for design in self.designs)

    def only(self, predictors: Sequence[int]) -> "RowDerivatives":
        """The derivatives in some of the predictors, with the coordinates numbered afresh."""
        designs, picked = [self.designs[j] for j in predictors], list(predictors)
        edges = accumulate(map(len, designs), initial=0)
        places = [slice(start, stop) for start, stop in pairwise(edges)]
        return RowDerivatives(
            self.values, self.first[picked], self.second[np.ix_(picked, picked)], designs, places
        )

    def take(self, rows: Ints) -> "RowDerivatives":
        designs = [np.take(design, rows, axis=1) for design in self.designs]
        return RowDerivatives(
            self.values[rows], self.first[:, rows], self.second[..., rows], designs, self.places
        )

    def along(self, directions: Floats) -> Floats:
        """(predictors, directions, rows): how each predictor moves along (directions, coordinates)."""
        pairs = zip(self.designs, self.places, strict=True)
        return np.array([directions[:, place] @ design for design, place in pairs])

    def by_group(self, by_row: Floats, groups: Ints) -> Floats:
        """(coordinates, groups): each group's sum of a (predictors, rows) array, in coordinates."""
        pairs = zip(self.designs, by_row, strict=True)
        return np.array(
            [np.bincount(groups, column * values) for design, values in pairs for column in design]
        )

    def total(self, by_row: Floats) -> Floats:
        """The sum over rows of a symmetric (predictors, predictors, rows) array, in coordinates."""

        def within(span: slice) -> Floats:
            total, parts = (
                np.zeros((self.size, self.size)),
                [design[None, :, span] for design in self.designs],
            )
            for j, k in combinations_with_replacement(range(len(parts)), 2):
                total[self.places[j], self.places[k]] = weighted_gram(
                    parts[j], parts[k], by_row[None, j, k, span]
                )[0]
            return total

        total = sum(self._by_span(within), np.zeros((self.size, self.size)))
        return np.triu(total) + np.triu(total, 1).T

    def predictor_covariances(self, cov: Floats) -> Floats:
        """(predictors, predictors, rows), from the covariance of the coordinates."""
        result = np.empty(self.second.shape)
        for span in slices(len(self.values), _ROWS_AT_ONCE):
            for j, k in combinations_with_replacement(range(len(self.designs)), 2):
                moved = cov[self.places[j], self.places[k]] @ self.designs[k][:, span]
                result[j, k, span] = result[k, j, span] = np.einsum(
                    "cr,cr->r", self.designs[j][:, span], moved
                )
        return result

    def _by_span(self, work: Callable[[slice], Floats]) -> Iterable[Floats]:
        """Wide designs are left to BLAS, which has threads of its own."""
        spans = slices(len(self.values), 4 * _ROWS_AT_ONCE)
        return spread(work, spans) if self.size <= MAX_ROWS else map(work, spans)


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


class SummedModel(Model, Protocol):
    """A sum over independent rows, which may be in partitions on other machines."""

    @property
    def rows(self) -> int: ...

    @property
    def has_fractional_weights(self) -> bool: ...

    @property
    def sample(self) -> Any:
        """A `FamilyModel` in the same coordinates: on all rows if they are at hand, or else on a few."""

    def summed(self, question: Callable[[Any], Floats], by_cluster: bool = False) -> Floats:
        """The sum of the answers about each partition's `FamilyModel`, which knows its clusters if asked."""

    def feature(
        self, kind: str, at: Any, argument: float, parameters: Mapping[str, Node]
    ) -> tuple[Node, Domain]:
        """The graph and range of a "quantile", "sf" or "mean" of the distribution at one new row."""

    def expected_information(self, points: Floats, owners: Ints) -> Floats: ...

    def predict(self, parameters: Floats, new: Any, what: str) -> Floats: ...


class RowModel(SummedModel, Protocol):
    """A model whose rows are at hand. Methods that take one point refer to the first problem."""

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

    def simulate(self, point: Floats, generator: np.random.Generator, count: int) -> "RowModel":
        """`count` new data sets from the model at the point, with the same design."""

    def reweighted(self, weights: Floats) -> "RowModel":
        """One problem for each row of frequencies."""


def has_sums(model: Model) -> TypeGuard[SummedModel]:
    return hasattr(model, "summed")


def has_rows(model: Model) -> TypeGuard[RowModel]:
    return hasattr(model, "row_derivatives")
