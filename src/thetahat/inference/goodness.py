"""Goodness of fit: the Anderson-Darling statistic, against its law when the parameters are estimated."""

from dataclasses import replace
from functools import partial

import numpy as np

from thetahat.arrays import Floats
from thetahat.inference.fitted import Fitted
from thetahat.inference.hypotheses import Test
from thetahat.inference.laws import mid_tail
from thetahat.model.likelihood import UPPER
from thetahat.model.measures import spread_rows
from thetahat.model.protocol import RowModel, has_rows
from thetahat.model.rows import EXACT, FamilyModel
from thetahat.resampling.chunks import Streams, in_chunks
from thetahat.resampling.replicates import moved_to, refit

_MOST_ROWS, _MOST_SLOW_ROWS = 2000, 200  # the second where a censored row takes a quadrature in each pass


def _distances(model: RowModel, parameters: Floats) -> Floats:
    """Each problem's statistic at its own estimate, or NaN if it has none."""
    solution = refit(model, moved_to(model, parameters))
    below, above = model.tails(solution.points, np.arange(model.count))
    # An observation on an edge of the support would otherwise decide the whole statistic.
    floor = 1e-3 / model.rows if model.objective.has_edges else 0
    logs = np.log(np.sort(below, axis=1) + floor) + np.log(np.sort(above, axis=1) + floor)
    distances = -model.rows - logs @ np.arange(1, 2 * model.rows, 2) / model.rows
    return np.where(solution.settled, distances, np.nan)


def _chunk_of_distances(
    model: RowModel, parameters: Floats, generator: np.random.Generator, count: int
) -> Floats:
    return _distances(model.simulate(moved_to(model, parameters)[0], generator, count), parameters)


def _thinned(model: RowModel) -> RowModel:
    assert isinstance(model, FamilyModel)
    most = _MOST_SLOW_ROWS if model.is_censored and model.likelihood.is_slow else _MOST_ROWS
    rows = spread_rows(model, int(min(model.n, most)))
    assert isinstance(rows, FamilyModel)
    if rows.is_censored and (rows.y == rows.columns[UPPER.data]).all():  # the few censored rows were missed
        columns = {name: column for name, column in rows.columns.items() if name != UPPER.data}
        return replace(rows, columns=columns, kinds=EXACT)
    return rows


def goodness_of_fit(fitted: Fitted, replicates: int, streams: Streams) -> Test | None:
    """Long data are thinned. Censored rows are spread over the places that they may have."""
    model = fitted.model
    if not has_rows(model) or model.has_fractional_weights or not fitted.solution.settled[0]:
        return None
    rows = _thinned(model)
    observed = float(_distances(rows, fitted.parameters)[0])
    task = partial(_chunk_of_distances, rows, fitted.parameters)
    distances = np.concatenate(in_chunks(task, replicates, rows, streams))
    usable = distances[~np.isnan(distances)]
    if np.isnan(observed) or not len(usable):
        return None
    law = f"{len(usable):,} refitted replicates" + f" of {rows.rows:,} rows" * (rows.rows < model.n)
    return Test("the family fits", observed, 0, mid_tail(usable, observed), "Anderson-Darling", law)
