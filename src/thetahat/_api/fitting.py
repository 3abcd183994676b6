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
from thetahat.model.refusals import check_result, check_user_density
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
        check_result(model, solution)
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
