"""Further starts, for a model whose first ones found no maximum or may have missed one."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

from thetahat.arrays import Floats
from thetahat.families.sample import Sample
from thetahat.families.search import further_starts, own_starts, search
from thetahat.model.likelihood import UPPER
from thetahat.model.starts import (
    SEARCHED,
    as_exact,
    descended,
    detrended,
    has_trend,
    held_values,
    on_the_line,
    points_at,
)

if TYPE_CHECKING:
    from thetahat.model.rows import FamilyModel

_TRIED_SUBSETS, _MOST_ROWS_TO_TRY = 200, 400


def _through_few_rows(model: FamilyModel, sample: Sample, points: Floats) -> Floats:
    """The points with the first predictor run exactly through random rows, as a minority's may be."""
    design, (on_line, offset) = model.designs[0], on_the_line(model, sample)
    affordable = model.count == 1 and model.rows <= _MOST_ROWS_TO_TRY and not model.likelihood.is_slow
    if not (affordable and design.size < model.rows and points.size):
        return points[:, :0]
    rows = np.random.default_rng(0).random((_TRIED_SUBSETS, model.rows)).argsort(axis=1)[:, : design.size]
    points = points[:, np.arange(_TRIED_SUBSETS) % points.shape[1]]
    exact = np.linalg.pinv(design.matrix[0].T[rows]) @ (on_line - offset)[0, rows, None]
    points[0, :, : design.size] = exact[:, :, 0]
    return points


def _within_intervals(model: FamilyModel) -> list[Floats]:
    """Starts as narrow as the commonest intervals, on which a density may pile up for a finite gain."""
    ends = np.column_stack([model.y[0], model.columns[UPPER.data][0]])
    ends, counts = np.unique(
        ends[np.isfinite(ends).all(axis=1) & (ends[:, 0] < ends[:, 1])], axis=0, return_counts=True
    )
    low, high = ends[np.argsort(-counts, kind="stable")[:SEARCHED]].T[:, :, None]
    inside = low + (high - low) * np.linspace(0.1, 0.9, 5)
    if not len(inside) or model.family.support.discrete or model.family.spurious:
        return []
    return [own_starts(model.family, Sample(inside))[None, :, 0]]


def searched_starts(model: FamilyModel, given: Mapping[str, float]) -> Floats:
    """A wider net, which sets aside the user's start for all but nonlinear coefficients."""
    sample, coefficients = as_exact(model), model.layout.coefficients
    kept = {name: given[name] for name in coefficients}
    values = [
        further_starts(model.family, sample),
        search(model.family, sample, held_values(model, {}), SEARCHED),
    ]
    if model.family.multimodal and model.count == 1 and "interval" in model.kinds:
        values += _within_intervals(model)
    points = points_at(model, np.concatenate(values, axis=1), kept)
    if not coefficients:
        if model.family.multimodal and has_trend(model):
            trending = detrended(model, sample, {}, further_starts)
            return np.concatenate([points, trending, _through_few_rows(model, sample, trending)], axis=1)
        return points
    points = np.repeat(points[:, :1], 4 * SEARCHED, axis=1)
    columns = model.coordinates_of(coefficients)
    noise = np.random.default_rng(0).standard_normal((points.shape[1], len(columns)))
    spreads = np.linspace(0.2, 2.5, points.shape[1])[:, None]
    points[:, :, columns] = np.where(
        points[:, :, columns], points[:, :, columns] * np.exp(spreads * noise), spreads * noise
    )
    return descended(model, points)
