"""`th.fit` and `th.maximize`."""

import warnings
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from thetahat._api.result import Fit
from thetahat.errors import DataError, FitWarning, ModelError
from thetahat.families import Family, resolve
from thetahat.families.domains import Domain
from thetahat.inference.curvature import examine
from thetahat.model.assembly import Options, assemble
from thetahat.model.maximum import find_maximum
from thetahat.model.rows import FamilyModel
from thetahat.model.simulation import scheme_named
from thetahat.solver import Solution, Status


def by_name(keyword: str, values: Any, numeric: bool = False) -> dict[str, Any]:
    if values is None:
        return {}
    if not isinstance(values, Mapping):
        raise ModelError(f"{keyword}= takes a dict by parameter name, not {values!r:.60}.")
    try:
        return {name: float(value) for name, value in values.items()} if numeric else dict(values)
    except (TypeError, ValueError):
        raise ModelError(f"{keyword}= takes one number for each name, not {dict(values)!r:.80}.") from None


def model_options(vary: Any, link: Any, fixed: Any, start: Any, *by_row: Any) -> Options:
    numbers = by_name("fixed", fixed, numeric=True), by_name("start", start, numeric=True)
    return Options(by_name("vary", vary), by_name("link", link), *numbers, *by_row)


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
                f"With {model.describe()[1]}, {name} = {y[bad[0]]:.15g} (row {bad[0]} of those used) lies outside the "
                f"support of {family.name}. Change the fixed value, or drop such rows."
            )
        example = f", as for {name} = {y[bad[0]]:.15g}" if len(bad) else ""
        raise ModelError(
            f"The log-likelihood is not finite at any start that was tried{example}. Check the support, or pass start=."
        )


def _warned(result: Fit) -> Fit:
    if result.findings:
        first = result.findings[0]
        more = f" See fit.findings for {len(result.findings) - 1} more." if len(result.findings) > 1 else ""
        warnings.warn(f"[{first.code}] {first.message}{more}", FitWarning, stacklevel=3)
    return result


def fit(
    family: Family | str,
    data: Any,
    formula: str | None = None,
    *,
    vary: Mapping[str, str | Callable[..., Any]] | None = None,
    link: Mapping[str, str] | None = None,
    fixed: Mapping[str, float] | None = None,
    start: Mapping[str, float] | None = None,
    weights: Any = None,
    offset: Any = None,
    trials: Any = None,
    event: Any = None,
    upper: Any = None,
    truncated: tuple[Any, Any] | None = None,
    censoring: str | None = None,
) -> Fit:
    """Fit a family to data by maximum likelihood.

    Parameters
    ----------
    family
        A name such as "gamma" or "mixture(normal, normal)", or a `Family`.
    data, formula
        Numbers, or a data frame and a formula such as "y ~ x". It acts on the family's first parameter.
    vary, link
        By parameter: another formula, or a function of columns and of names in `start`; and its link.
    fixed, start
        Values by name. Fixed parameters are left out of the result.
    weights, offset, trials, event, upper
        A column's name or an array. Weights are frequencies; `event` is 1 if observed and 0 if
        right-censored; `upper` makes the response the lower end of an interval.
    truncated
        (low, high): a row was seen only because low < y <= high.
    censoring
        "type1", "type2" or "random": the scheme to simulate, if not the one that the data suggest.
    """
    options = model_options(vary, link, fixed, start, weights, offset, trials, event, upper, truncated)
    options.censoring = censoring and scheme_named(censoring)
    given = options.start
    with np.errstate(all="ignore"):
        model, _ = assemble(resolve(family), data, formula, options)
        check_user_density(model, given)
        solution = find_maximum(model, given)
        if solution.status[0] > Status.CONVERGED and not (
            solution.settled[0] and solution.values[0] < 20 * model.n
        ):
            _refuse_hopeless(model, solution)
        if solution.status[0] <= Status.CORNER:
            model.check_mass(solution.points[0])
        result = Fit(model, solution, examine(model, solution))
    return _warned(result)


def maximize(
    loglik: Callable[..., Any], start: Mapping[str, float], domains: Mapping[str, Domain] | None = None
) -> Fit:
    """Maximise any function of named parameters, by numerical derivatives.

    `loglik` takes the names in `start` as keywords and returns the log-likelihood.
    """
    from thetahat.model.function import FunctionModel

    given = by_name("start", start, numeric=True)
    with np.errstate(all="ignore"):
        model = FunctionModel(loglik, given, by_name("domains", domains))
        solution = find_maximum(model, given)
        result = Fit(model, solution, examine(model, solution))
    return _warned(result)
