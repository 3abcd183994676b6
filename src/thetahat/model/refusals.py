"""Models and data that are refused only once a search has begun: improper densities and constant data."""

from collections.abc import Mapping

import numpy as np

from thetahat.arrays import Floats
from thetahat.errors import DataError, ModelError
from thetahat.model.likelihood import UPPER
from thetahat.model.rows import FamilyModel
from thetahat.solver import Solution, Status

_LOG_NARROW = 14.0


def check_user_density(model: FamilyModel, start: Mapping[str, float]) -> None:
    """An improper density may have no maximum at all, so a new one is checked before the search too."""
    if any(not part.was_checked for part, _ in model.family.written_by_user):
        first = model.select(slice(1))
        point = (first.thinned() or first).starts(start)[0, 0]
        if np.isfinite(first.objective.values(point[None], np.zeros(1, np.int64))[0]):
            first.check_mass(point)


def _refuse_outside_fixed_support(model: FamilyModel, rows: Floats) -> None:
    origin, outside = model.origin, np.flatnonzero(rows == -np.inf)
    if len(outside) and origin.fixed and model.layout.is_plain:
        first = int(outside[0])
        held = ", ".join(f"{name} = {value:g}" for name, value in origin.fixed.items())
        raise DataError(
            f"With {held} fixed, {origin.response} = {model.y[0, first]:.15g} ({origin.row_names(first)}) "
            f"lies outside the support of {model.family.name}. Change the fixed value, or drop such rows."
        )


def _refuse_constant(model: FamilyModel, solution: Solution) -> None:
    y, family = model.y[0], model.family
    if "exact" not in model.kinds or family.support.discrete or y.min() < y.max():
        return
    # A search that only rounding has stopped ends with a density far narrower than the value itself.
    exact = model.n * (np.mean(y == model.columns[UPPER.data][0]) if model.is_censored else 1)
    if solution.settled[0] and solution.values[0] / exact + np.log(abs(y[0]) or 1) < _LOG_NARROW:
        return
    count = "There is one observation" if len(y) == 1 else f"All {len(y):,} values are the same"
    raise DataError(
        f"{count} ({model.origin.response} = {y[0]:.15g}). On constant data the {family.name} likelihood is "
        "unbounded, as the spread shrinks to 0. Fix the spread with fixed=, or give rounded values as "
        "intervals with upper=."
    )


def check_result(model: FamilyModel, solution: Solution) -> None:
    """Refuse a single fit whose search shows that the model or the data are at fault."""
    status = solution.status[0]
    if status == Status.INFEASIBLE:
        rows = model.row_derivatives(solution.points[0]).values
        _refuse_outside_fixed_support(model, rows)
        _refuse_constant(model, solution)
        bad = np.flatnonzero(~np.isfinite(rows))[:1].tolist()
        where = "".join(f", as in {model.origin.row_names(row)}" for row in bad)
        raise ModelError(
            f"The log-likelihood is not finite at any start that was tried{where}. "
            "Check the support, or pass start=."
        )
    if status > Status.CONVERGED or model.is_censored:
        _refuse_constant(model, solution)
    if status <= Status.CORNER:
        model.check_mass(solution.points[0])
