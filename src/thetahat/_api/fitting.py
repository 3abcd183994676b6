"""`th.fit` and `th.maximize`."""

import warnings
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, cast

import numpy as np

from thetahat._api.calls import written_call
from thetahat._api.grouping import clusters_of
from thetahat._api.result import Fit
from thetahat.arrays import Ints
from thetahat.errors import FitWarning, ModelError
from thetahat.families import Family, resolve
from thetahat.families.domains import Domain
from thetahat.inference.estimation import INFORMATION, Estimation, Estimator, named
from thetahat.inference.sandwich import HETEROSKEDASTIC
from thetahat.model.assembly import assemble
from thetahat.model.maximum import find_maximum
from thetahat.model.protocol import SummedModel
from thetahat.model.reading import Options
from thetahat.model.refusals import check_result, check_user_density
from thetahat.model.simulation import scheme_named
from thetahat.model.tables import Rows, is_dask
from thetahat.native.background import workshop
from thetahat.resampling.chunks import checked_count

_PLAIN = Estimator()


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
    if findings := result._irregularities:
        more = f" See fit.findings for {len(findings) - 1} more." if len(findings) > 1 else ""
        warnings.warn(f"[{findings[0].code}] {findings[0].message}{more}", FitWarning, stacklevel=3)
    return result


def _estimator(
    cov: str | None, cluster: Any, correlation: str | None, bias: str | None, weights: Any
) -> Estimator:
    """What the keywords ask for, as yet without the clusters."""
    kind = named("cov=", cov or ("observed" if cluster is None else "HC0"), (*INFORMATION, *HETEROSKEDASTIC))
    correlation = correlation and named("correlation=", correlation, ("exchangeable", "ar1", "independence"))
    if cluster is not None and kind not in ("HC0", "HC1"):
        raise ModelError(f"cluster= goes with cov='HC0' (the default) or 'HC1', not {kind!r}.")
    if correlation and cluster is None:
        raise ModelError("correlation= needs cluster=, to say which rows belong together.")
    if correlation == "independence":
        correlation = None
    if correlation and (bias or weights is not None):
        raise ModelError("correlation= cannot be combined with bias= or weights=. Use cluster= alone.")
    return Estimator(kind, None, correlation, bias and named("bias=", bias, ("firth",)), "", bool(cov))


def _model_of(
    family: Family, data: Any, formula: str | None, options: Options, cluster: Any, estimator: Estimator
) -> tuple[SummedModel, Rows | None, Ints | None]:
    """The model, the rows that it kept if they are at hand, and their clusters."""
    if not is_dask(data):
        model, rows = assemble(family, data, formula, options)
        return model, rows, None if cluster is None else clusters_of(rows, model.rows, cluster)
    if estimator.bias or estimator.correlation:
        raise ModelError(
            f"{'bias' if estimator.bias else 'correlation'}= needs all rows in memory, and a Dask frame is "
            "read a partition at a time. Leave it out, or fit frame.compute()."
        )
    from thetahat.model.surveying import partitioned_model

    partitioned, count = partitioned_model(family, data, formula, options, cluster)
    return cast(SummedModel, partitioned), None, np.arange(count) if count else None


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
    cov: str | None = None,
    cluster: Any = None,
    correlation: str | None = None,
    bias: str | None = None,
    prior: Any = None,
    jacobian: bool = True,
    seed: int = 0,
) -> Fit:
    """Fit a family to data by maximum likelihood.

    Parameters
    ----------
    family
        A name such as "gamma" or "mixture(normal, normal)", or a `Family`.
    data, formula
        Numbers, or a data frame and a formula such as "y ~ x". It acts on the family's first parameter.
        A Dask frame is summed by partition, where it lives.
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
    cov, cluster, correlation
        The covariance: "observed" (default), "expected", "opg", or a sandwich, "HC0" to "HC3". `cluster`
        names a column of groups; with an "exchangeable" or "ar1" `correlation` the fit is by GEE.
    bias
        "firth" for bias-reduced estimates, which are finite under separation.
    prior, jacobian
        Estimate the posterior's mode: a dict of distributions or log-densities by name, one joint
        log-density, "jeffreys" or "flat". Where it is stated on parameters that `reparameterize` replaced,
        the mode is in the present ones, unless `jacobian` is False.
    seed
        For all that is later simulated from the fit.
    """
    call = written_call(fit, locals())
    workshop.note_job()
    options = model_options(vary, link, fixed, start, weights, offset, trials, event, upper, truncated)
    options.censoring = censoring and scheme_named(censoring)
    given, estimator = options.start, _PLAIN
    if cov or cluster is not None or correlation or bias:
        estimator = _estimator(cov, cluster, correlation, bias, weights)
        options.whole_weights = estimator.cov not in HETEROSKEDASTIC
        if prior is not None and (estimator.cov != "observed" or bias):
            raise ModelError("prior= cannot be combined with cov=, cluster=, correlation= or bias=.")
    with np.errstate(all="ignore"):
        model, rows, clusters = _model_of(resolve(family), data, formula, options, cluster, estimator)
        if clusters is not None:
            estimator = replace(estimator, clusters=clusters)
        check_user_density(model.sample, given)
        if prior is None:
            if rows is None and not np.ptp(
                model.sample.y
            ):  # spare a cluster the long search on constant data
                check_result(model.sample, find_maximum(model.sample, given))
            solution = find_maximum(model, given)
            check_result(model.sample, solution)
            estimation = Estimation(model, solution, estimator)
        else:
            from thetahat.inference.modes import posterior_mode

            estimation = posterior_mode(model, prior, jacobian, given)
        result = Fit(estimation, seed and checked_count("seed", seed, 0, 2**64), rows, call)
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
        result = Fit(Estimation(model, solution, _PLAIN), 0, None, written_call(maximize, locals()))
    return _warned(result)
