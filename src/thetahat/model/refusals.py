"""Models and data that are refused only once a search has begun: improper densities and constant data."""

from collections.abc import Mapping

import numpy as np

from thetahat.errors import DataError, ModelError
from thetahat.model.rows import FamilyModel
from thetahat.solver import Solution, Status


def check_user_density(model: FamilyModel, start: Mapping[str, float]) -> None:
    """An improper density may have no maximum at all, so a new one is checked before the search too."""
    if any(not part.was_checked for part, _ in model.family.written_by_user):
        first = model.select(slice(1))
        point = (first.thinned() or first).starts(start)[0, 0]
        if np.isfinite(first.objective.values(point[None], np.zeros(1, np.int64))[0]):
            first.check_mass(point)


def _refuse_hopeless(model: FamilyModel, solution: Solution) -> None:
    y, name, family = model.y[0], model.origin.response, model.family
    if model.kinds == {"exact"} and not family.support.discrete and y.min() == y.max():
        count = "There is one observation" if len(y) == 1 else f"All {len(y):,} values are the same"
        raise DataError(
            f"{count} ({name} = {y[0]:.15g}). On constant data the {family.name} likelihood is unbounded, as the "
            "spread shrinks to 0. Fix the spread with fixed=, or give rounded values as intervals with upper=."
        )
    if solution.status[0] == Status.INFEASIBLE:
        rows = model.row_derivatives(solution.points[0]).values
        bad = np.flatnonzero(~np.isfinite(rows))
        if len(bad) and model.origin.fixed and model.layout.is_plain:
            raise DataError(
                f"With {model.describe()[1]}, {name} = {y[bad[0]]:.15g} ({model.origin.row_names(int(bad[0]))}) lies outside the "
                f"support of {family.name}. Change the fixed value, or drop such rows."
            )
        example = f", as for {name} = {y[bad[0]]:.15g}" if len(bad) else ""
        raise ModelError(
            f"The log-likelihood is not finite at any start that was tried{example}. Check the support, or pass start=."
        )


def check_result(model: FamilyModel, solution: Solution) -> None:
    """Refuse a single fit whose search shows that the model or the data are at fault."""
    if solution.status[0] > Status.CONVERGED and not (
        solution.settled[0] and solution.values[0] < 20 * model.n
    ):
        _refuse_hopeless(model, solution)
    if solution.status[0] <= Status.CORNER:
        model.check_mass(solution.points[0])
