"""A batch of problems at their maxima: what all inference starts from."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from thetahat.arrays import Floats
from thetahat.calculus.program import FIRST
from thetahat.errors import ModelError
from thetahat.inference.curvature import Curvature, examine
from thetahat.model.climbing import climb
from thetahat.model.maximum import find_maximum
from thetahat.model.probing import units
from thetahat.model.protocol import Model, RowModel, SummedModel, has_rows, has_sums
from thetahat.solver import Solution, Status

_NARROWEST = 1e-13  # a peak's relative width, below which floats cannot describe it


@dataclass
class Fitted:
    """Members in the singular refer to the first problem."""

    model: Model
    solution: Solution
    curvature: Curvature
    is_highest: bool = True  # so far as is known

    @classmethod
    def at(cls, model: Model, solution: Solution) -> "Fitted":
        return cls(model, solution, examine(model, solution))

    @property
    def point(self) -> Floats:
        return self.solution.points[0]  # type: ignore[no-any-return]

    @property
    def parameters(self) -> Floats:
        return self.curvature.values[0]  # type: ignore[no-any-return]

    @property
    def loglik(self) -> float:
        return float(self.solution.values[0])

    @property
    def is_regular(self) -> bool:
        return bool(self.solution.status[0] == Status.CONVERGED)

    @cached_property
    def lengths(self) -> Floats:
        """For each coordinate, a distance over which the log-likelihood changes appreciably."""
        if self.is_regular:
            return np.minimum(1 / np.sqrt(abs(self.solution.hessian[0].diagonal())), self.model.reach[0])  # type: ignore[no-any-return]
        return units(self.model.objective, self.point[None], FIRST, self.model.reach)[0]  # type: ignore[no-any-return]

    @cached_property
    def flat(self) -> dict[object, bool]:
        """What `is_flat` has found, since that may take a profile."""
        return {}

    def rows_for(self, purpose: str) -> RowModel:
        if not has_rows(self.model):
            raise ModelError(
                f"{purpose} needs the rows of the data, and a fit by th.maximize or on a Dask frame holds "
                "none. Use the Wald or profile methods, or give th.fit a family and data in memory."
            )
        return self.model

    def sums_for(self, purpose: str) -> SummedModel:
        """For work that a partition at a time will do."""
        return self.model if has_sums(self.model) else self.rows_for(purpose)

    def insist_on_highest(self, points: Floats) -> None:
        """Raise `HigherMaximum` if a proper maximum above this one lies uphill of any of the points."""
        owners = np.zeros(len(points), np.int64)
        found = climb(self.model.objective, points, owners, self.model.reach)
        spurious = self.model.spurious(found.points, owners)
        proper = found.settled if spurious is None else found.settled & ~spurious
        heights = np.where(proper, found.values, -np.inf)
        to_beat = self.loglik + 1e-5 + 1e-12 * abs(self.loglik)
        if heights.max() > to_beat:
            # A second climb may unmask a false top, and then the fit stays.
            solution = find_maximum(self.model, {}, found.points[heights.argmax(), None])
            there = examine(self.model, solution)
            is_needle = (there.se() < _NARROWEST * abs(there.values)).any()
            if solution.settled[0] and solution.values[0] > to_beat and not is_needle:
                solution.starts[0] = self.point  # the way that it came tells a limit from a ridge
                raise HigherMaximum(solution)


class HigherMaximum(Exception):
    """The fit was at a local maximum. Whoever holds it must move it to this one and ask again."""

    def __init__(self, solution: Solution) -> None:
        self.solution = solution
