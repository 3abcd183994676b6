"""Refits of resampled data, and the intervals that they give."""

import math
from dataclasses import dataclass
from functools import partial
from statistics import NormalDist

import numpy as np

from thetahat.arrays import Flags, Floats, Ints
from thetahat.errors import ModelError
from thetahat.inference.delta import delta
from thetahat.inference.estimation import Estimation, Estimator
from thetahat.inference.fitted import Fitted
from thetahat.inference.intervals import Interval
from thetahat.inference.laws import mid_tail
from thetahat.inference.quantity import Quantity
from thetahat.model.measures import spread_rows
from thetahat.model.protocol import RowModel
from thetahat.resampling.chunks import Streams, checked_count, in_chunks
from thetahat.resampling.replicates import moved_to, refit, resampled_cases, resampled_clusters

KINDS = ("parametric", "cases", "clusters", "m-out-of-n")
METHODS = ("percentile", "bca", "studentised")
_MOST_CELLS = 400_000_000  # of results kept
_FULL_COVARIANCE_UP_TO = 16


@dataclass(frozen=True)
class Plan:
    kind: str
    draws: int = 0  # observations in a replicate of cases
    clusters: Ints | None = None


@dataclass
class Replicates:
    """`values` are NaN for a replicate with no maximum, and far out for one that ran to a limit."""

    estimation: Estimation
    plan: Plan
    values: Floats  # (replicates, parameters)
    spreads: Floats  # their covariances, or just their variances where there are many parameters
    converged: Flags


def _chunk(
    model: RowModel,
    parameters: Floats,
    bias: str | None,
    plan: Plan,
    generator: np.random.Generator,
    count: int,
) -> tuple[Floats, Floats, Flags]:
    if plan.kind == "parametric":
        batch = model.simulate(moved_to(model, parameters)[0], generator, count)
    elif plan.clusters is not None:
        batch = resampled_clusters(model, generator, count, plan.clusters)
    else:
        batch = resampled_cases(model, generator, count, plan.draws)
    solution = refit(batch, moved_to(batch, parameters))
    for index in np.arange(count)[:, None] if bias else ():
        one = Estimation(batch.select(index), solution.take(index), Estimator(bias=bias))
        solution.put(index, one.fitted.solution)
    curvature = Fitted.at(batch, solution).curvature
    lost = ~solution.settled[:, None] | curvature.on_ridge
    spreads = curvature.cov() if len(parameters) <= _FULL_COVARIANCE_UP_TO else curvature.se() ** 2
    identified = ~curvature.on_ridge[:, ~np.isin(model.names, model.unidentified)].any(axis=1)
    return np.where(lost, np.nan, curvature.values), spreads, curvature.converged & identified


def planned(estimation: Estimation, kind: str | None, m: int | None, clusters: Ints | None) -> Plan:
    """Without a kind: clusters if there are any, cases under a sandwich, and otherwise parametric."""
    fitted, estimator = estimation.fitted, estimation.estimator
    model, at_edge = fitted.rows_for("The bootstrap"), fitted.curvature.at_edge.any()
    clusters = estimator.clusters if clusters is None else clusters
    if estimator.correlation:
        raise ModelError("A GEE fit cannot be bootstrapped. Leave out correlation= to resample clusters.")
    if not fitted.solution.settled[0]:
        raise ModelError("The fit reached no maximum, so there is nothing to bootstrap. See fit.findings.")
    if kind is None:
        kind = "cases" if estimation.covariance.is_sandwich else "parametric"
        kind = "m-out-of-n" if m is not None else "clusters" if clusters is not None else kind
    if kind == "clusters" and clusters is None:
        raise ModelError("Resampling clusters needs cluster=, here or in th.fit.")
    if kind == "clusters" or (kind == "cases" and model.has_fractional_weights):
        return Plan(kind, clusters=clusters if kind == "clusters" else np.arange(model.rows))
    if kind != "m-out-of-n":
        return Plan(kind, int(model.n))
    # The extreme observation must seldom be drawn; a regular estimate needs enough rows to be stable.
    usual = min(model.n, max(model.n ** (1 / 2 if at_edge else 2 / 3), 3 * len(fitted.point)))
    return Plan(kind, checked_count("m", math.ceil(usual) if m is None else m, 1, math.ceil(model.n)))


def resample(estimation: Estimation, plan: Plan, count: int, streams: Streams) -> Replicates:
    fitted = estimation.fitted
    model, size = fitted.rows_for("The bootstrap"), len(fitted.parameters)
    kept = size * (1 + (size if size <= _FULL_COVARIANCE_UP_TO else 1))
    count = checked_count("reps", count, 2, _MOST_CELLS // max(kept, 4))
    task = partial(_chunk, model, fitted.parameters, estimation.estimator.bias, plan)
    values, spreads, converged = map(
        np.concatenate, zip(*in_chunks(task, count, model, streams), strict=True)
    )
    return Replicates(estimation, plan, values, spreads, converged)


def shrinkage(replicates: Replicates, quantity: Quantity) -> float:
    """What scales the errors of m observations to those of n: the rate is n at an edge, else root n."""
    fitted = replicates.estimation.fitted
    if replicates.plan.kind != "m-out-of-n":
        return 1.0
    rate = 1 if fitted.curvature.at_edge[0, quantity.reads].all() else 0.5
    return float((replicates.plan.draws / fitted.model.n) ** rate)


def _acceleration(replicates: Replicates, quantity: Quantity) -> float:
    """A sixth of the skewness of the quantity's influence."""
    fitted, plan = replicates.estimation.fitted, replicates.plan
    model, copies = fitted.rows_for("BCa"), 1.0
    if plan.kind == "parametric":
        copies = 20_000 / model.n
        model = spread_rows(model, 20_000).simulate(fitted.point, Streams().generator(), 1)
    rows = model.row_derivatives(moved_to(model, fitted.parameters)[0])
    direction = delta(fitted, quantity).slopes @ fitted.curvature.working_cov[0]
    influence = (rows.along(direction)[:, 0] * rows.first).sum(axis=0)
    weights = np.ones(model.rows) if model.weights is None else model.weights[0]
    if plan.clusters is not None:
        influence = np.bincount(plan.clusters, influence * weights)
        weights = np.ones(len(influence))
    skew = (weights @ influence**3) / (weights @ influence**2) ** 1.5 * math.sqrt(copies)
    return float(skew / 6) if math.isfinite(skew) else 0.0


def _errors(quantity: Quantity, values: Floats, spreads: Floats) -> tuple[Floats, Floats]:
    """The quantity in each replicate on its link scale, and its standard error there."""
    linked, slopes, _ = quantity.in_inputs(values)
    reads = np.flatnonzero(quantity.reads)
    slopes = slopes @ quantity.mix[:, reads]
    if spreads.ndim == 2:
        if len(reads) > 1:
            raise ModelError(
                f"Past {_FULL_COVARIANCE_UP_TO} parameters only they can be studentised. Use 'bca'."
            )
        return linked, np.sqrt((slopes**2 * spreads[:, reads]).sum(axis=1))
    return linked, np.sqrt(np.einsum("bi,bij,bj->b", slopes, spreads[:, reads][:, :, reads], slopes))


def bootstrap_interval(
    replicates: Replicates, quantity: Quantity, level: float, method: str | None
) -> Interval:
    """Without a method: BCa, except at an edge or for m out of n, where the errors are turned round."""
    fitted, link = replicates.estimation.fitted, quantity.domain.link
    levels, draws = np.array([1 - level, 1 + level]) / 2, quantity.at(replicates.values)
    value, draws = quantity.at(fitted.curvature.values)[0], draws[~np.isnan(draws)]
    scale, at_edge = shrinkage(replicates, quantity), fitted.curvature.at_edge[0, quantity.reads].any()
    if replicates.plan.kind == "m-out-of-n" or (at_edge and method is None):
        method = "basic"
    if len(draws) < 2:
        ends = np.full(2, np.nan)
    elif method == "basic":
        centre = link.forward(value)
        ends = link.inverse(centre - scale * (np.quantile(link.forward(draws), levels[::-1]) - centre))
    elif method == "studentised":
        linked, errors = _errors(quantity, replicates.values, replicates.spreads)
        [centre], [error] = _errors(quantity, fitted.curvature.values, fitted.curvature.cov())
        pivots = (linked - centre) / errors
        pivots = pivots[~np.isnan(pivots)]
        ends = link.inverse(
            centre - error * (np.quantile(pivots, levels[::-1]) if len(pivots) else np.nan * levels)
        )
    else:
        if method != "percentile":
            method, normal = "bca", NormalDist()
            size = max(abs(value), draws.std())
            median = -normal.inv_cdf(mid_tail(draws / size * 1e3, value / size * 1e3))
            shifted = median + np.array([normal.inv_cdf(each) for each in levels])
            stretch = np.maximum(1 - _acceleration(replicates, quantity) * shifted, 1e-3)
            levels = np.array([normal.cdf(each) for each in median + shifted / stretch])
        ends = np.quantile(draws, levels)
    failed = int((~replicates.converged).sum())
    note = f"{replicates.plan.kind} bootstrap, {method}, {len(replicates.values):,} replicates"
    note += f", of which {failed:,} had no finite maximum" * bool(failed)
    return Interval(
        float(ends[0]), float(ends[1]), level, "bootstrap", standard_error(replicates, quantity), note + "."
    )


def standard_error(replicates: Replicates, quantity: Quantity) -> float:
    draws = quantity.at(replicates.values[replicates.converged])
    return float(draws.std(ddof=1)) * shrinkage(replicates, quantity) if len(draws) > 1 else math.nan
