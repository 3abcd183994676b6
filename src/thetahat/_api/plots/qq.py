"""The Q-Q plot, with a band from data simulated from the fit and refitted."""

from functools import partial
from typing import Any, cast

import numpy as np
from scipy.special import betaincinv, ndtr, ndtri

from thetahat._api.plots.empirical import product_limit
from thetahat._api.plots.laws import Laws, exact_rows, quantile_residuals
from thetahat._api.plots.scene import Scene, spread, tail_ranks
from thetahat.arrays import Floats
from thetahat.calculus import ordered
from thetahat.families.density import X
from thetahat.model.measures import pass_cost, spread_rows
from thetahat.model.rows import FamilyModel
from thetahat.present.panels import (
    Axis,
    Band,
    Line,
    Mark,
    Panel,
    band_limits,
    censored_apart,
    percent,
)
from thetahat.resampling.chunks import checked_count, in_chunks
from thetahat.resampling.replicates import moved_to, refit

_MOST_ROWS, _MOST_ROWS_BY_QUADRATURE = 2_000_000, 5000
_BAND_WORK, _QUADRATURE_COST = 2_000_000, 60  # in the units of `pass_cost`
_FEWEST_REPLICATES, _MOST_REPLICATES = 100, 500


def _needs_quadrature(model: FamilyModel) -> bool:
    family = model.family
    cdf = family.log_tail("below", X, *family.symbols)
    integrated = [node.data.density for node in ordered([cdf]) if hasattr(node.data, "density")]
    return any(density.exact is None for density in integrated)


def _observations(model: FamilyModel) -> FamilyModel:
    """A row for each observation, or for an even share of very many. Fractional weights stay."""
    most = _MOST_ROWS_BY_QUADRATURE if _needs_quadrature(model) else _MOST_ROWS
    if model.has_fractional_weights:
        return model.take(spread(model.rows, most))
    if model.weights is None and model.rows <= most:
        return model
    return cast(FamilyModel, spread_rows(model, int(min(model.n, most))))


def _ordered(
    model: FamilyModel, points: Floats, generator: np.random.Generator, by_risk: bool
) -> list[tuple[Any, Floats, Floats]]:
    """For each problem: rows in the order of their residuals, those residuals, and the rows' masses."""
    scores = quantile_residuals(model, Laws.of(model, points), generator, by_risk)
    counted = np.broadcast_to(exact_rows(model) | (not by_risk), scores.shape)
    weights = np.ones(model.rows) if model.weights is None else model.weights[0]
    found = [product_limit(row, flags, weights) for row, flags in zip(scores, counted, strict=True)]
    return [(rows, row[rows], masses) for row, (rows, masses) in zip(scores, found, strict=True)]


def _simulated_quantiles(
    model: FamilyModel,
    parameters: Floats,
    levels: Floats,
    by_risk: bool,
    generator: np.random.Generator,
    count: int,
) -> Floats:
    """(refitted replicates, levels): the residuals' quantiles. Those that censoring hides are infinite."""
    batch = model.simulate(moved_to(model, parameters)[0], generator, count)
    solution = refit(batch, moved_to(batch, parameters))
    table = np.full((count, len(levels)), np.inf)
    for row, (_, scores, masses) in zip(
        table, _ordered(batch, solution.points, generator, by_risk), strict=True
    ):
        if len(masses):
            reached = levels <= masses.sum()
            row[reached] = np.interp(levels[reached], masses.cumsum() - masses / 2, scores)
    return table[solution.settled]


def _band(
    scene: Scene, model: FamilyModel, levels: Floats, by_risk: bool, level: float, reps: int | None
) -> tuple[Floats, str] | None:
    """Pointwise limits for the residuals' quantiles, and their label."""
    fit, tails = scene.fit, np.array([(1 - level) / 2, (1 + level) / 2])
    if reps is None:
        cost = pass_cost(model, simulated=True) + _QUADRATURE_COST * model.rows * _needs_quadrature(model)
        reps = min(int(_BAND_WORK / cost), _MOST_REPLICATES)
        reps *= reps >= _FEWEST_REPLICATES
    # Refits by maximum likelihood would not mimic another estimator.
    estimator = fit._estimation.estimator
    if reps and fit._fitted.solution.settled[0] and not (estimator.prior or estimator.bias):
        task = partial(_simulated_quantiles, model, fit._fitted.parameters, levels, by_risk)
        table = np.concatenate(in_chunks(task, reps, model, scene.streams.for_purpose(1)))
        if len(table := table[~np.isnan(table).any(axis=1)]) > reps / 2:
            ends = np.quantile(table, tails, axis=0, method="inverted_cdf")
            return ends, f"{percent(level)} band, simulated"
    if by_risk:
        return None
    count = model.rows if model.weights is None else model.n**2 / (model.weights**2).sum()
    ranks = levels * count + 0.5
    ends = ndtri(betaincinv(ranks, count + 1 - ranks, tails[:, None]))
    return ends, f"{percent(level)} band, fit taken as true"


def qq(scene: Scene, *, level: float = 0.95, reps: int | None = None) -> Panel:
    reps = None if reps is None else checked_count("reps", reps, 20, 100_000)
    model, laws = _observations(scene.model), scene.laws
    by_risk = model.kinds == {"exact", "right"} and laws.is_continuous
    [(rows, y, masses)] = _ordered(model, scene.point[None], scene.streams.generator(), by_risk)
    kept = tail_ranks(middles := masses.cumsum() - masses / 2)
    levels, y, exact = middles[kept], y[kept], exact_rows(model)[0, rows[kept]]
    x, band = ndtri(levels), _band(scene, model, levels, by_risk, level, reps)
    ends, label = band or (np.array([x, x]), "")
    own_scale = False
    if laws.are_alike and laws.is_continuous and exact.all():
        expected, seen = laws.quantile(levels).ravel(), scene.within_one_turn(model.y[0, rows[kept]])
        # Tails as heavy as Cauchy's would squeeze all other points into one.
        own_scale = scene.scale == "log" or np.ptp([expected, seen]) <= 3 * np.ptp(scene.span)
        if own_scale:
            x, y, ends = expected, seen, laws.quantile(ndtr(ends))
    scale = scene.scale if own_scale and x.min() > 0 else "linear"
    marks: list[Mark] = [Band(x, ends[0], ends[1], label)] if band else []
    marks += [Line(x[[0, -1]], x[[0, -1]], width=1.2), *censored_apart(x, y, exact)]
    names = ("fitted quantile", scene.response) if own_scale else ("normal quantile", "quantile residual")
    thinned = model.weights is None and model.rows < scene.model.n
    note = f"{model.rows:,} of the observations" * thinned
    vertical = Axis(names[1], scale, band_limits(np.append(x, y), ends, scale))
    return Panel("Q-Q", Axis(names[0], scale), vertical, marks, note, "upper left")
