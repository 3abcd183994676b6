"""Scatter plots of the rows: their quantile residuals, and the response beside its fit."""

from dataclasses import replace
from typing import Any

import numpy as np

from thetahat._api.plots.laws import Laws, quantile_residuals
from thetahat._api.plots.scene import Scene, spread
from thetahat.arrays import Floats
from thetahat.errors import DataError
from thetahat.inference.laws import two_sided_quantile
from thetahat.model.prediction import arguments_at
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
    censored_apart,
    percent,
)

_MOST_POINTS = 3000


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
        *censored_apart(x + jitter, y, scene.exact[rows]),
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
    marks += censored_apart(x + _jitter(scene, axis, len(x)), y[rows], scene.exact[rows])
    return Panel("Data and fit", axis, response, marks, note)
