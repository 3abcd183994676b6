"""New data from a fitted family model, with the same design, truncation and kind of censoring."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from thetahat.arrays import Flags, Floats
from thetahat.calculus.program import FIRST
from thetahat.errors import ModelError, unknown_name
from thetahat.model.likelihood import SEEN_ABOVE, SEEN_UP_TO, UPPER, WEIGHT, kinds_of

if TYPE_CHECKING:
    from thetahat.model.rows import FamilyModel

SCHEMES = ("type1", "type2", "random")
_MAX_DRAWS = 50_000_000


def scheme_named(text: str) -> str:
    name = "".join(text.lower().split()).replace("_", "").replace("-", "")
    name = {"typei": "type1", "typeii": "type2", "i": "type1", "ii": "type2"}.get(name, name)
    if name not in SCHEMES:
        raise ModelError(unknown_name("censoring scheme", text, SCHEMES))
    return name


def one_row_each(model: FamilyModel) -> FamilyModel:
    """The model with a row of weight w as w rows. Fractional weights stay as they are."""
    weights = model.weights
    if weights is None or (weights != np.floor(weights)).any():
        return model
    if weights.sum() > _MAX_DRAWS:
        raise ModelError(f"Simulating {weights.sum():,.0f} observations is past the limit of {_MAX_DRAWS:,}.")
    unweighted = replace(
        model, columns={name: column for name, column in model.columns.items() if name != WEIGHT.data}
    )
    return unweighted.take(np.repeat(np.arange(weights.shape[1]), weights[0].astype(np.int64)))


def _draw(model: FamilyModel, point: Floats, generator: np.random.Generator, count: int) -> Floats:
    family, shape = model.family, (count, model.y.shape[1])
    arguments = list(model.arguments(point[None], FIRST)[0])
    known = {**model.constants, **model.columns}
    if SEEN_ABOVE.data not in known and SEEN_UP_TO.data not in known:
        return family.draw(generator, shape, arguments)
    low, high = np.ravel(known.get(SEEN_ABOVE.data, -np.inf)), np.ravel(known.get(SEEN_UP_TO.data, np.inf))
    below, up_to = (
        np.exp(family.compute(lambda *args: family.log_tail("below", *args), end, arguments))
        for end in (low, high)
    )
    levels = below + (up_to - below) * generator.random(shape)
    least = np.floor(low) + 1 if family.support.discrete else np.nextafter(low, np.inf)
    return np.clip(family.quantiles(np.minimum(levels, 1 - 1e-16), arguments), least, high)


def _later_censoring(times: Floats, censored: Flags, generator: np.random.Generator, count: int) -> Floats:
    """Censoring times: a censored row's own, and for the others a later one from reverse Kaplan-Meier."""
    moments, counts = np.unique(times[censored], return_counts=True)
    # At a tie the failure comes first, so it is no longer at risk of being censored.
    at_risk = len(times) - np.searchsorted(np.sort(times), moments, side="right") + counts
    remaining = np.cumprod(1 - counts / at_risk)
    so_far = np.append(1.0, remaining)[np.searchsorted(moments, times)]
    chosen = np.searchsorted(-remaining, -so_far * generator.random((count, len(times))))
    return np.where(censored, times, np.append(moments, np.inf)[chosen])


def _right_censored(
    model: FamilyModel, draws: Floats, generator: np.random.Generator
) -> tuple[Floats, Floats]:
    times, censored = model.y[0], model.columns[UPPER.data][0] == np.inf
    last_failure, stops = times[~censored].max(initial=-np.inf), np.unique(times[censored])
    scheme = model.origin.censoring
    if scheme is None:
        is_one_stop = len(stops) == 1 and stops[0] >= last_failure
        scheme = ("type2" if stops[0] == last_failure else "type1") if is_one_stop else "random"
    if scheme == "type2":
        failures = max(int((~censored).sum()), 1)
        limits = np.partition(draws, failures - 1, axis=1)[:, failures - 1, None]
    else:
        limits = stops[-1] if scheme == "type1" else _later_censoring(times, censored, generator, len(draws))
    return np.minimum(draws, limits), np.where(draws <= limits, draws, np.inf)


def _inspected(model: FamilyModel, draws: Floats, generator: np.random.Generator) -> tuple[Floats, Floats]:
    """Rows that were left- or interval-censored, or mixed with such."""
    low, high = model.y[0], model.columns[UPPER.data][0]
    if "interval" not in model.kinds and "exact" in model.kinds:
        # Limits of detection: left censoring is right censoring of -y.
        floor = np.full(draws.shape, -np.inf)
        if (left := low == -np.inf).any():
            floor = -_later_censoring(-np.where(high == np.inf, low, high), left, generator, len(draws))
        ceiling = np.full(draws.shape, np.inf)
        if (right := high == np.inf).any():
            ceiling = _later_censoring(np.where(left, high, low), right, generator, len(draws))
        return (
            np.where(draws <= floor, -np.inf, np.minimum(draws, ceiling)),
            np.where(draws > ceiling, np.inf, np.maximum(draws, floor)),
        )
    inspected = low < high
    times = np.unique(np.concatenate([low[inspected], high[inspected], [-np.inf, np.inf]]))
    closed = inspected & np.isfinite(low) & np.isfinite(high)
    if (
        closed.any()
        and (np.searchsorted(times, high[closed]) - np.searchsorted(times, low[closed]) == 1).all()
    ):
        # No interval holds another's end, so all rows share one schedule of inspections.
        index = np.searchsorted(times, draws)
        new_low, new_high = times[index - 1], times[index]
    else:
        # A row's own schedule: its two inspections, continued at the same spacing.
        gap = np.where(closed, high - low, np.nan)
        periods = np.ceil((draws - low) / gap)
        cut = np.where(np.isfinite(low), low, high)
        new_low = np.where(closed, low + (periods - 1) * gap, np.where(draws <= cut, -np.inf, cut))
        new_high = np.where(closed, low + periods * gap, np.where(draws <= cut, cut, np.inf))
    return np.where(inspected, new_low, draws), np.where(inspected, new_high, draws)


def simulate(model: FamilyModel, point: Floats, generator: np.random.Generator, count: int) -> FamilyModel:
    model = one_row_each(model)
    draws = _draw(model, point, generator, count)
    if UPPER.data not in model.columns:
        return model.with_columns({"y": draws})
    low, high = (_right_censored if model.kinds <= {"exact", "right"} else _inspected)(
        model, draws, generator
    )
    known = {**model.constants, **model.columns}
    low = np.where(low < high, np.maximum(low, known.get(SEEN_ABOVE.data, -np.inf)), low)
    high = np.minimum(high, known.get(SEEN_UP_TO.data, np.inf))
    return model.with_columns({"y": low, UPPER.data: high}, kinds=model.kinds | kinds_of(low, high))
