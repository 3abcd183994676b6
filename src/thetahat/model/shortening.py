"""Shorter stand-ins for a long model."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from thetahat.arrays import Floats
from thetahat.model.likelihood import WEIGHT, Y
from thetahat.native.threads import slices, spread

if TYPE_CHECKING:
    from thetahat.model.rows import FamilyModel

_THIN_FROM, _THINNING = 40_000, 20
_TALLY_FROM, _TALLY_BLOCK = 512, 2**17


def tallied(model: FamilyModel) -> FamilyModel | None:
    """The same likelihood on a table of counts, where data repeat and that is shorter."""
    y = model.y
    tallies = model.family.support.discrete and model.count == 1 and y.shape[1] >= _TALLY_FROM
    if not tallies or model.designs or set(model.columns) - {Y.data, WEIGHT.data}:
        return None
    largest = min(4 * y.shape[1], _TALLY_BLOCK)

    def tally(span: slice) -> Floats:
        if y[0, span].max() > largest:
            return np.empty(0)
        weights = None if model.weights is None else model.weights[0, span]
        return np.bincount(y[0, span].astype(np.intp), weights).astype(float)

    parts = spread(tally, slices(y.shape[1], _TALLY_BLOCK))
    if not all(map(len, parts)):
        return None
    counts = np.zeros(max(map(len, parts)))
    for part in parts:
        counts[: len(part)] += part
    values = np.flatnonzero(counts)
    table = {Y.data: values[None].astype(float), WEIGHT.data: counts[None, values].astype(float)}
    return replace(model, columns=table) if 2 * len(values) < y.shape[1] else None


def thinned(model: FamilyModel) -> FamilyModel | None:
    """A part of the rows, whose maximum is a good start; None if passes are cheap already."""
    rows = model.y.shape[1]
    if rows < max(_THIN_FROM, 30 * _THINNING * model.reach.size):
        return None
    objective = model.objective
    if objective.is_reduced or (
        model.layout.is_plain and (objective.has_kinks or objective.has_edges) and not model.layout.below_data
    ):
        return None
    # An uneven stride, so that data sorted in cycles are sampled fairly.
    steps = np.arange(rows // _THINNING)
    return model.take(steps * _THINNING + (steps * 0.6180339887 % 1 * _THINNING).astype(np.int64))
