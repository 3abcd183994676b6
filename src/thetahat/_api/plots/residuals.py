"""Checks of the rows against the model: the Q-Q plot, quantile residuals, and the fitted response."""

from dataclasses import replace
from functools import partial
from typing import Any, cast

import numpy as np
from scipy.special import betaincinv, ndtr, ndtri

from thetahat._api.plots.empirical import product_limit
from thetahat._api.plots.laws import Laws, exact_rows, quantile_residuals
from thetahat._api.plots.scene import Scene, spread, tail_ranks
from thetahat.arrays import Flags, Floats
from thetahat.calculus import ordered
from thetahat.errors import DataError
from thetahat.families.density import X
from thetahat.inference.laws import two_sided_quantile
from thetahat.model.measures import pass_cost, spread_rows
from thetahat.model.prediction import arguments_at
from thetahat.model.rows import FamilyModel
from thetahat.present.panels import (
    APPROXIMATE,
    GUIDE,
    Axis,
    Band,
    Line,
    Mark,
    Panel,
    Points,
    Rule,
    band_limits,
    percent,
)
from thetahat.resampling.chunks import checked_count, in_chunks
from thetahat.resampling.replicates import moved_to, refit

_MOST_ROWS, _MOST_ROWS_BY_QUADRATURE, _MOST_POINTS = 2_000_000, 5000, 3000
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
    return ndtri(
        betaincinv(ranks, count + 1 - ranks, tails[:, None])
    ), f"{percent(level)} band, fit taken as true"


def _marked(x: Floats, y: Floats, exact: Flags) -> list[Mark]:
    if exact.all():
        return [Points(x, y)]
    return [Points(x[exact], y[exact]), Points(x[~exact], y[~exact], "censored", hollow=True)]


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
    marks += [Line(x[[0, -1]], x[[0, -1]], width=1.2), *_marked(x, y, exact)]
    names = ("fitted quantile", scene.response) if own_scale else ("normal quantile", "quantile residual")
    thinned = model.weights is None and model.rows < scene.model.n
    note = f"{model.rows:,} of the observations" * thinned
    vertical = Axis(names[1], scale, band_limits(np.append(x, y), ends, scale))
    return Panel("Q-Q", Axis(names[0], scale), vertical, marks, note, "upper left")


def _positions(scene: Scene, name: str) -> tuple[Floats, Axis]:
    """A column as positions: its numbers, or its levels in order."""
    column = scene.column(name)
    if column.dtype.kind in "iuf":
        return column.to_numpy(float, na_value=np.nan), Axis(name)
    codes, levels = column.factorize(sort=True)
    names = [*map(str, levels)] if len(levels) <= 12 else []
    return np.where(codes < 0, np.nan, codes), Axis(name, limits=(-0.6, len(levels) - 0.4), names=names)


def _jitter(scene: Scene, axis: Axis, count: int) -> Floats:
    """Small shifts that part the rows of each level of a factor."""
    return scene.streams.for_purpose(2).generator().uniform(-0.2, 0.2, count) * bool(axis.names)


def _some_rows(scene: Scene) -> tuple[Any, str]:
    """Rows to scatter, each as often as its frequency, and a note if some are left out."""
    total = scene.model.rows if scene.model.has_fractional_weights else int(scene.model.n)
    rows = spread(total, _MOST_POINTS)
    if total != scene.model.rows:
        rows = np.searchsorted(scene.weights.cumsum(), rows, side="right")
    return rows, f"{len(rows):,} of {total:,} observations" * (len(rows) < total)


def _flat(values: Floats, count: int) -> Floats:
    return np.broadcast_to(np.ravel(values), count)


def _is_binary(scene: Scene) -> bool:
    support = scene.model.family.support
    return support.discrete and support.high - support.low == 1


def _centres(laws: Laws, count: int) -> tuple[Floats, Axis]:
    name, centres = laws.centre()
    centres = _flat(centres, count)
    return centres, Axis(f"fitted {name}", "log" if 0 < 100 * centres.min() < centres.max() > 1 else "linear")


def _trend(x: Floats, y: Floats) -> tuple[Floats, Floats]:
    """Means in a few groups of neighbours. Equal positions share a group."""
    x, y = x[np.isfinite(x)], y[np.isfinite(x)]
    count = int(np.clip(np.sqrt(len(x)) / 2, 2, 15))
    cuts = np.quantile(x, np.arange(1, count) / count) if len(np.unique(x)) > count else np.unique(x)
    groups = np.unique(np.searchsorted(cuts, x), return_inverse=True)[1]
    return np.bincount(groups, x) / np.bincount(groups), np.bincount(groups, y) / np.bincount(groups)


def residuals(scene: Scene, *, against: str | None = None, level: float = 0.95) -> Panel:
    rows, note = _some_rows(scene)
    laws = scene.laws.take(rows)
    y = quantile_residuals(scene.model.take(rows), laws, scene.streams.generator())[0]
    if against is not None or len(scene.covariates) == 1:
        x, axis = _positions(scene, scene.covariates[0] if against is None else against)
        x = x[rows]
    elif not laws.are_alike:
        x, axis = _centres(laws, len(rows))
    else:
        x, axis = rows.astype(float), Axis("row", whole=True)
    if np.isnan(x).all():
        raise DataError(f"Column {against!r} has no value in the fitted rows.")
    jitter = _jitter(scene, axis, len(x))
    depth = two_sided_quantile(level)
    reach = 1.08 * max(3, depth, np.nanmax(abs(y), initial=0))
    across = np.array([np.nanmin(x + jitter), np.nanmax(x + jitter)])
    marks: list[Mark] = [
        Band(across, np.full(2, -depth), np.full(2, depth), f"should hold {percent(level)}", GUIDE),
        Rule("y", 0),
        *_marked(x + jitter, y, scene.exact[rows]),
    ]
    if len(x) >= 20:
        marks.append(Line(*_trend(x, y), "local mean"))
    return Panel("Quantile residuals", axis, Axis("normal score", limits=(-reach, 1.45 * reach)), marks, note)


def _laws_along(scene: Scene, x: Floats, is_factor: bool) -> tuple[Floats, Laws] | None:
    """The fitted distributions along the only covariate, if nothing else sets rows apart."""
    model, laws = scene.model, scene.laws
    if model.origin.offset is not None or np.size(laws.low + laws.high) > 1:
        return None
    if is_factor:  # a flat stretch for each level, and a gap
        levels, rows = np.unique(x, return_index=True)
        return np.add.outer(levels, [-0.3, 0.3, np.nan]).ravel(), laws.take(rows.repeat(3))
    grid = np.linspace(x.min(), x.max(), 150)
    try:
        arguments, _ = arguments_at(model, scene.fit._fitted.parameters, {scene.covariates[0]: grid})
    except DataError:  # its numbers are the levels of a factor
        return None
    return grid, Laws(model.family, arguments, laws.low, laws.high)


def fitted(scene: Scene, *, level: float = 0.95) -> Panel:
    """The response against the only covariate, or against its fitted value."""
    rows, note = _some_rows(scene)
    y, along = np.where(np.isfinite(scene.low), scene.low, scene.high), None
    response = Axis(scene.response, scene.scale)
    if len(scene.covariates) == 1:
        x, axis = _positions(scene, scene.covariates[0])
        along = _laws_along(scene, x, bool(axis.names))
    marks: list[Mark] = []
    if along is None:
        x, axis = _centres(scene.laws.take(rows), len(rows))
        line = (np.geomspace if axis.scale == "log" else np.linspace)(x.min(), x.max(), 60)
        marks.append(Line(line, line, axis.label))
    else:
        x, (grid, laws) = x[rows], along
        if "trials" in scene.model.columns:
            y, response = y / scene.model.columns["trials"][0], Axis(f"{scene.response} per trial")
            laws = replace(laws, arguments=[*laws.arguments[:-1], np.ones(1)])
        elif not _is_binary(scene):
            low, high = (_flat(laws.quantile((1 + side * level) / 2), len(grid)) for side in (-1, 1))
            marks.append(Band(grid, low, high, f"should hold {percent(level)}"))
        name, centres = laws.centre()
        marks.append(Line(grid, _flat(centres, len(grid)), f"fitted {name}"))
    if _is_binary(scene) and len(rows) >= 20:  # zeros and ones alone are hard to read
        marks.append(Points(*_trend(x, y[rows]), "local mean", APPROXIMATE, "D"))
    marks += _marked(x + _jitter(scene, axis, len(x)), y[rows], scene.exact[rows])
    return Panel("Data and fit", axis, response, marks, note)
