"""Where a family model's search begins."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from thetahat.arrays import Floats
from thetahat.errors import ModelError, unknown_name
from thetahat.families import Family
from thetahat.families.sample import Sample
from thetahat.families.search import own_starts, search
from thetahat.model.likelihood import UPPER
from thetahat.model.predictors import Fixed, offset_name
from thetahat.solver import newton

if TYPE_CHECKING:
    from thetahat.model.rows import FamilyModel

SEARCHED = 8


def as_exact(model: FamilyModel) -> Sample:
    """The data as if exact: a censored row stands at its finite end, or midway between two."""
    y, trials = model.y, None
    if UPPER.data in model.columns:
        low, high = np.broadcast_arrays(y, model.columns[UPPER.data])
        support = model.family.support
        middle = np.maximum(low, support.low) / 2 + np.minimum(high, support.high) / 2
        y = np.where(np.isfinite(middle), middle, np.where(np.isfinite(low), low, high))
        y = np.ceil(y) if support.discrete else y
        inside = support.contains(y)
        y = np.where(inside, y, np.where(inside, y, np.inf).min(axis=1, keepdims=True))
    if model.family.known:
        trials = model.columns.get("trials")
        trials = model.constants["trials"][:, None] * np.ones((1, y.shape[1])) if trials is None else trials
    if len(y) < model.count:
        y = np.broadcast_to(y, (model.count, y.shape[1]))
    return Sample(y, model.weights, trials)


def held_values(model: FamilyModel, given: Mapping[str, float]) -> dict[str, float]:
    values = {**given, **model.origin.fixed}
    plain = (
        name
        for name, item in model.layout.predictors.items()
        if isinstance(item, Fixed) or name in model.layout.scalars
    )
    return {name: values[name] for name in plain if name in values}


def _tamed(coordinates: Floats) -> Floats:
    """Closed-form starts land on a boundary for degenerate samples; begin a little inside instead."""
    return np.nan_to_num(coordinates, nan=0.0, posinf=3.0, neginf=-3.0)


def points_at(
    model: FamilyModel, values: Floats, given: Mapping[str, float], trend: Floats | None = None
) -> Floats:
    """(problems, candidates, coordinates) for the family's parameters `values`, the same in every row
    but for the first predictor's `trend`."""
    count, candidates, _ = values.shape
    layout, everyone, support_link = model.layout, slice(None), model.family.support.link
    by_name = {name: values[:, :, j] for j, name in enumerate(layout.predictors)}
    points = np.empty((count, candidates, model.reach.size))
    for j, name in enumerate(layout.scalars, model.evaluator.first_scalar):
        value = np.full((count, 1), given[name]) if name in given else by_name[name]
        points[:, :, j] = model.scalar_coordinate(name, value, everyone)
    for (name, predictor), design, place in zip(
        layout.linear.items(), model.designs, model.evaluator.places, strict=True
    ):
        level = _tamed(predictor.link.forward(by_name[name]))
        points[:, :, place] = (
            level[:, :, None] * design.least_squares(np.ones_like(model.y[:1]), model.weights)[:, None]
        )
        if trend is not None and place.start == 0:
            points[:, :, place] += trend[:, None]
        elif trend is not None and model.objective.has_edges and predictor.link is support_link:
            # Both ends of a support must follow the trend, or they would cross.
            along = model.designs[0].predictor(trend, slice(None))
            points[:, :, place] += design.least_squares(along, model.weights)[:, None]
        elif predictor.has_offset:
            offset = model.columns[offset_name(name)]
            typical = Sample(offset, model.weights).mean(
                np.exp if predictor.link.name == "log" else lambda x: x
            )
            typical = _tamed(np.log(typical)) if predictor.link.name == "log" else typical
            points[:, :, place] -= design.least_squares(
                typical[:, None] * np.ones_like(offset), model.weights
            )[:, None]
    if not np.isfinite(points).all():
        points = _tamed(points)
    if model.designs and not given.keys().isdisjoint(model.coefficients):
        owners = np.repeat(np.arange(count), candidates)
        parameters = model.parameters(points.reshape(len(owners), -1), owners)[0]
        for name in given.keys() & set(model.coefficients):
            parameters[:, model.names.index(name)] = given[name]
        points = model.working(parameters, owners).reshape(points.shape)
    return points


def _widened(model: FamilyModel, sample: Sample) -> Sample:
    """A little extra spread, which keeps every row strictly inside a support that moves."""
    support = model.family.support
    if support.discrete:
        return sample
    on_line = _tamed(support.link.forward(sample.y))
    level = sample.average(on_line)[:, None]
    return Sample(support.link.inverse(level + 1.05 * (on_line - level)), sample.weights)


def has_trend(model: FamilyModel) -> bool:
    family, layout = model.family, model.layout
    return next(iter(layout.predictors)) in layout.linear and not family.known and family.support.high != 1


def on_the_line(model: FamilyModel, sample: Sample) -> tuple[Floats, Floats | float]:
    """The response on the scale where its support is the line, and the first predictor's offset."""
    support = model.family.support
    on_line = np.log(sample.y + 0.5) if support.discrete else _tamed(support.link.forward(sample.y))
    return on_line, model.columns.get(offset_name(next(iter(model.layout.linear))), 0.0)


def detrended(
    model: FamilyModel, sample: Sample, given: Mapping[str, float], starts: Callable[[Family, Sample], Floats]
) -> Floats:
    """Starts that take the first predictor to be a location on the scale where the support is the line."""
    support, design, (on_line, offset) = model.family.support, model.designs[0], on_the_line(model, sample)
    level = sample.average(on_line)[:, None]
    trend = design.least_squares(on_line - offset - level, model.weights)
    residual = on_line - design.predictor(trend, slice(None)) - offset
    flattened = (
        np.round(np.maximum(np.exp(residual) - 0.5, 0))
        if support.discrete
        else support.link.inverse(residual)
    )
    flat = Sample(np.asarray(flattened, dtype=np.float64), sample.weights)
    flat = _widened(model, flat) if model.objective.has_edges else flat
    return points_at(model, starts(model.family, flat), given, trend)


def _best(model: FamilyModel, points: Floats) -> Floats:
    owners = np.repeat(np.arange(len(points)), points.shape[1])
    values = model.objective.values(points.reshape(len(owners), -1), owners).reshape(points.shape[:2])
    return np.take_along_axis(
        points, np.where(values < np.inf, values, -np.inf).argmax(axis=1)[:, None, None], axis=1
    )


def descended(model: FamilyModel, points: Floats) -> Floats:
    """The points improved by turns: Gauss-Newton on the nonlinear coefficients, then Newton on the rest."""
    is_coefficient = np.isin(np.arange(model.reach.size), model.coordinates_of(model.layout.coefficients))
    owners = np.repeat(np.arange(len(points)), points.shape[1])
    flat, objective = points.reshape(len(owners), -1), model.objective
    for turn in range(1 if objective.numerical or objective.has_kinks else 5):
        if turn % 2:
            jets = partial(model.evaluator.jets, model.likelihood.for_gauss_newton)
            flat = newton(jets, flat, owners, np.where(is_coefficient, model.reach, 0)).points
        else:
            flat = newton(objective.jets, flat, owners, np.where(is_coefficient, 0, model.reach), 60).points
    return flat.reshape(points.shape)


def check_given(model: FamilyModel, given: Mapping[str, float]) -> None:
    for name, value in given.items():
        if name not in model.names:
            raise ModelError(unknown_name("parameter in start=", name, model.names))
        domain = model.family.parameters.get(name) if name in model.layout.scalars else None
        if not np.isfinite(value) or (
            domain and name not in model.layout.coefficients and not domain.contains(value)
        ):
            rule = domain.describe(name) if domain else f"finite {name}"
            raise ModelError(f"start= needs {rule}, but {name} = {value}.")


def first_starts(model: FamilyModel, given: Mapping[str, float]) -> Floats:
    family, layout, sample = model.family, model.layout, as_exact(model)
    as_given = sample
    if model.designs and model.objective.has_edges:
        sample = _widened(model, sample)
    held = held_values(model, given) if given or model.origin.fixed else {}
    if held and family.start is None:
        values = search(family, sample, held, keep=3)
    else:
        values = own_starts(family, sample)
        if family.multimodal and model.origin.fixed and layout.is_plain:
            values = np.concatenate([values, search(family, sample, held, SEARCHED)], axis=1)
    points = points_at(model, values[:, :1] if len(given) == len(model.names) else values, given)
    if has_trend(model):
        points = np.concatenate([detrended(model, as_given, given, own_starts), points], axis=1)
        if not (family.multimodal or family.start is None):
            points = _best(model, points)
    return descended(model, points) if layout.coefficients else points
