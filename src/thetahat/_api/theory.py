"""`th.information`, `th.cramer_rao`, `th.pseudo_true`, `th.moments` and `th.shrink`."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from thetahat._api.batches import Fits
from thetahat._api.fitting import by_name, model_options
from thetahat._api.result import Fit
from thetahat._api.truths import function_quantity, model_for, population_of
from thetahat.arrays import Floats
from thetahat.errors import DataError, ModelError, unknown_name
from thetahat.families import Distribution, Family, resolve
from thetahat.inference.quantity import parameter_quantities
from thetahat.model.assembly import assemble
from thetahat.model.refusals import check_user_density
from thetahat.model.rows import FamilyModel
from thetahat.studies import bounds
from thetahat.studies.matching import matched, telling_orders
from thetahat.studies.population import Population, working_model
from thetahat.studies.projection import project
from thetahat.studies.shrinkage import james_stein


def _member(distribution: Distribution, n: float, fixed: Any) -> tuple[FamilyModel, Floats]:
    if not isinstance(distribution, Distribution):
        raise ModelError(
            "This takes a distribution such as th.families.gamma(shape=2, scale=3), not "
            f"{distribution!r:.60}. For a fit, use fit.information('expected')."
        )
    if not isinstance(n, int | float | np.number) or not 0 < n < np.inf:
        raise ModelError(f"n must be a positive number, not {n!r:.60}.")
    population = Population.of(distribution)
    if isinstance(fixed, Mapping):
        held = by_name("fixed", fixed, numeric=True)
    else:
        names = [fixed] if isinstance(fixed, str) else fixed or ()
        held = {name: population.values.get(name, np.nan) for name in names}
    model = working_model(population, None, held)
    if not population.lies_in(model):
        raise ModelError(f"fixed= must agree with {distribution}. Give just the names of what is known.")
    return model, population.parameters_of(model)


@np.errstate(all="ignore")
def information(distribution: Distribution, n: float = 1, *, fixed: Collection[str] | None = None) -> Floats:
    """The expected Fisher information in n observations, in the order of the family's parameters.

    `fixed` names those that are known, which are left out.
    """
    return bounds.expected_information(*_member(distribution, n, fixed), n)


@np.errstate(all="ignore")
def cramer_rao(
    distribution: Distribution,
    n: float = 1,
    target: str | Callable[[Any], Any] | None = None,
    *,
    fixed: Collection[str] | None = None,
) -> float:
    """The least variance of an unbiased estimate from n observations, with all but `fixed` unknown.

    `target` is a parameter's name, or a function such as `lambda p: 1 / p["rate"]`.
    """
    model, parameters = _member(distribution, n, fixed)
    covariance = bounds.least_covariance(model, parameters, n)
    if callable(target):
        quantity = function_quantity("target", target, model, parameters)
    else:
        name = model.names[0] if target is None and len(model.names) == 1 else target
        if name not in model.names:
            raise ModelError(unknown_name("target", name, model.names))
        quantity = parameter_quantities(model)[model.names.index(name)]
    return bounds.variance_of(quantity, parameters, covariance)


@np.errstate(all="ignore")
def pseudo_true(
    family: Family | str | Fit, truth: Distribution | Fit, *, fixed: Mapping[str, float] | None = None
) -> dict[str, float]:
    """What the family's estimates converge to in data from `truth`: its Kullback-Leibler projection."""
    population = population_of(truth)
    model, is_right = model_for(population, family, fixed)
    values = population.estimands(model) if is_right else project(population, model).parameters
    return dict(zip(model.names, values.tolist(), strict=True))


@np.errstate(all="ignore")
def moments(
    family: Family | str, y: Any, *, fixed: Mapping[str, float] | None = None, trials: int | None = None
) -> dict[str, float]:
    """The parameters that match the sample's lowest moments, which have the divisor n."""
    if trials is not None and np.ndim(trials):
        raise ModelError("The method of moments needs the same trials in every row: give one number.")
    options = replace(model_options(None, None, fixed, None), trials=trials)
    model, _ = assemble(resolve(family), y, None, options)
    if not model.names:
        return {}
    check_user_density(model, {})
    orders = telling_orders(model)
    [values] = matched(model, orders)
    if np.isnan(values).any():
        raise DataError(
            f"No {model.family.name} distribution was found with this sample's moments of order "
            f"{', '.join(map(str, orders))} (mean {model.y.mean():.6g}, variance {model.y.var():.6g}). "
            "Use th.fit, or another family."
        )
    return dict(zip(model.names, values.tolist(), strict=True))


def _numbers(what: str, values: Any) -> Floats:
    try:
        return np.asarray(values, dtype=np.float64)
    except (TypeError, ValueError):
        raise DataError(f"{what} must be numbers, not {values!r:.60}.") from None


@np.errstate(all="ignore")
def shrink(estimates: Any, se: Any = None, toward: Any = 0.0) -> Floats:
    """Positive-part James-Stein estimates, from independent ones and their standard errors.

    `toward` is a number, one for each estimate, or "mean". Each row of a 2-D array is shrunk by itself.
    For a result of `fit_many`, give a parameter's name in place of `se`.
    """
    if isinstance(estimates, Fits):
        name = next(iter(estimates.params)) if se is None and len(estimates.params) == 1 else se
        if not isinstance(name, str) or name not in estimates.params:
            raise ModelError(f"Name the parameter to shrink, as one of: {', '.join(estimates.params)}.")
        estimates, se = estimates.params[name], estimates.se[name]
    if se is None:
        raise DataError("th.shrink needs the standard errors: one number, or one for each estimate.")
    if isinstance(toward, str) and toward != "mean":
        raise ModelError(f"toward= takes numbers or 'mean', not {toward!r}.")
    values, errors = np.atleast_1d(_numbers("The estimates", estimates)), _numbers("se", se)
    target = None if isinstance(toward, str) else _numbers("toward=", toward)
    for what, array in (("se", errors), ("toward=", target)):
        if array is not None and array.size != 1 and array.shape != values.shape[-array.ndim :]:
            raise DataError(f"{what} has shape {array.shape}, but the estimates have {values.shape}.")
    if (errors <= 0).any():
        raise DataError(f"Standard errors must be positive, but one is {errors[errors <= 0][0]:g}.")
    if target is not None and not np.isfinite(target).all():
        raise DataError("toward= must be finite.")
    if not values.size:
        raise DataError("There are no estimates to shrink.")
    return james_stein(values, errors, target)
