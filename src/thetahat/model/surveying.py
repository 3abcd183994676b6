"""From a Dask frame to its model. A first pass checks the rows and brings back a small sample of them."""

from __future__ import annotations

import contextlib
import inspect
import re
import warnings
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import dask
import numpy as np
import pandas
from dask.dataframe.dispatch import concat

from thetahat.arrays import Floats
from thetahat.errors import DataError, ModelError, unknown_name
from thetahat.families import Family
from thetahat.model import formulas, responses
from thetahat.model.likelihood import Y
from thetahat.model.partitioned import PartitionedModel, on_each
from thetahat.model.partitions import Recipe, Survey, notable_rows, rows_outside_span, survey
from thetahat.model.reading import Options
from thetahat.model.rows import FamilyModel
from thetahat.model.tables import is_dask

SAMPLE_ROWS = 4096
_SPLINE = re.compile(r"\b(bs|cc|cr|cs)\(")
_BY_ROW = ("weights", "offset", "trials", "event", "upper")


def _as_frame(data: Any, formula: str | None) -> tuple[Any, str | None]:
    """A series or an array becomes a frame of one column."""
    if data.ndim == 2 and hasattr(data, "columns"):
        return data, str(data.columns[0]) if formula is None and len(data.columns) == 1 else formula
    if data.ndim != 1:
        raise DataError(f"A Dask array must be one column of numbers, but has shape {data.shape}.")
    if formula is not None and formulas.split(formula)[1] != "1":
        raise ModelError("A formula needs its columns by name: pass a Dask data frame.")
    series = data if hasattr(data, "to_frame") else data.to_dask_dataframe(columns="y")
    name = series.name if isinstance(series.name, str) and series.name else "y"
    return series.to_frame(name), name


def _with_named_sources(frame: Any, recipe: Recipe, cluster: Any) -> tuple[Any, Recipe]:
    """Each Dask series among the options becomes a column."""
    added = {}

    def named(keyword: str, source: Any, label: str = "") -> Any:
        if is_dask(source) and hasattr(source, "to_frame"):
            added[label := f"{label or keyword}="] = source
            return label
        if np.ndim(source):
            raise ModelError(
                f"With a Dask frame, {keyword}= takes a column's name or a Dask series, not an array."
            )
        return source

    options = replace(recipe.options, **{key: named(key, getattr(recipe.options, key)) for key in _BY_ROW})
    if isinstance(options.truncated, tuple | list) and len(options.truncated) == 2:
        low, high = options.truncated
        options.truncated = named("truncated", low, "low"), named("truncated", high, "high")
    if not isinstance(cluster, str | None):
        raise ModelError("With a Dask frame, cluster= takes the name of one column.")
    recipe = replace(recipe, options=options, cluster=cluster)
    return frame.assign(**added) if added else frame, recipe


def _needed(frame: Any, recipe: Recipe) -> Any:
    """Only the columns that the model reads, so that no others are loaded."""
    vary, known = recipe.options.vary.values(), list(frame.columns)
    texts = [text for text in (recipe.formula, *vary) if isinstance(text, str)]
    if recipe.cluster and recipe.cluster not in known:
        raise DataError(unknown_name("column", recipe.cluster, known))
    if recipe.formula is None or any(formulas.has_dot(text.replace("~", " ")) for text in texts):
        return frame
    names = {*responses.column_names(recipe.options).values(), recipe.cluster}
    names.update(name for item in vary if callable(item) for name in inspect.signature(item).parameters)
    return frame[[name for name in known if name in names or any(str(name) in text for text in texts)]]


def _joined(frames: Sequence[Any]) -> Any:
    """As `compute` would join them, so that categories keep the same order."""
    return concat([frame for frame in frames if len(frame)], uniform=True)


def _totals(surveys: Sequence[Survey], recipe: Recipe) -> Survey:
    dropped, filled = sum(item.dropped for item in surveys), [item for item in surveys if item.rows]
    if not filled:
        cause = f"{dropped:,} have a missing value, and no other has a weight" if dropped else "it is empty"
        raise DataError(f"The Dask frame has no rows to fit: {cause}.")
    notable, labels = _joined([item.notable for item in filled]), None
    if recipe.cluster:
        labels = pandas.Index(_joined([item.labels for item in filled]).unique())
        if len(labels) < 2:
            raise DataError("All rows are in one cluster, so nothing shows how clusters vary.")
    return Survey(
        dropped,
        sum(item.rows for item in filled),
        sum(item.n for item in filled),
        sum(item.censored for item in filled),
        any(item.has_fractional_weights for item in filled),
        _joined([*[item.spread for item in filled], notable.iloc[notable_rows(recipe.read(notable))]]),
        labels=labels,
    )


def _raw(model: FamilyModel) -> Floats:
    """(columns, rows): all that formulas computed."""
    designs = [design.to_coordinates.T @ design.matrix[0] for design in model.designs]
    offsets = [column for name, column in model.columns.items() if name.startswith("offset")]
    return np.vstack([model.columns[Y.data], *offsets, *designs])


def _reads_other_rows(recipe: Recipe, frame: Any, sample: FamilyModel) -> bool:
    """Whether a row's values change when it is alone, or among the other rows in other proportions."""
    generator, expected = np.random.default_rng(0), np.nan_to_num(_raw(sample))
    mixed = generator.permutation(np.r_[: len(frame), generator.integers(0, 1 + len(frame) // 3, len(frame))])
    trials = [(recipe.following(sample), row[None]) for row in generator.integers(0, len(frame), 3)]
    for trial, rows in [(recipe, mixed), *trials]:
        try:
            found = np.nan_to_num(_raw(trial.model(frame.iloc[rows])))
        except DataError:
            return True
        slack = 1e-7 * np.ptp(expected, axis=1, keepdims=True) + 1e-12 * abs(expected[:, rows]) + 1e-12
        if found.shape != (len(expected), len(rows)) or (abs(found - expected[:, rows]) > slack).any():
            return True
    return False


def _refuse_terms_that_read_other_rows(recipe: Recipe, frame: Any, sample: FamilyModel) -> None:
    # A spline may place its knots among the distinct values, which no change of proportions would show.
    places_knots = any(
        _SPLINE.search(name) and "knots" not in name for name in [*sample.coefficients, *sample.origin.fixed]
    )
    if places_knots or _reads_other_rows(recipe, frame, sample):
        texts = [sample.origin.response, *[terms.text for terms in sample.origin.terms.values()]]
        raise ModelError(
            f"A term among {', '.join(map(repr, texts))} needs all rows at once, as center, scale, poly and "
            "splines with df= do, but a Dask frame is read a partition at a time. Compute that column "
            "first, or give its constants: I(x - 3.2), poly(x, 2, raw=True), bs(x, knots=[1, 2])."
        )


def partitioned_model(
    family: Family, data: Any, formula: str | None, options: Options, cluster: Any
) -> tuple[PartitionedModel, int]:
    """The model, and the number of clusters, if it has any."""
    frame, formula = _as_frame(data, formula)
    frame, recipe = _with_named_sources(frame, Recipe(family, formula, options), cluster)
    # On no rows, a fault in the model shows before any work is done.
    with contextlib.suppress(responses.NoRows), warnings.catch_warnings(action="ignore"):
        recipe.read(frame._meta)
    partitions = _needed(frame, recipe).to_delayed()
    quota = max(1, SAMPLE_ROWS // len(partitions))
    totals = _totals(dask.compute(*on_each(partial(survey, recipe, quota), partitions)), recipe)
    rows, rank = totals.spread, 0
    sample = recipe.model(rows)
    _refuse_terms_that_read_other_rows(recipe, rows, sample)
    while sample.unidentified and sample.reach.size > rank:  # perhaps only in the sample
        found = dask.compute(*on_each(partial(rows_outside_span, recipe.following(sample)), partitions))
        rows, rank = _joined([rows, *found]), sample.reach.size
        sample = recipe.model(rows)
    model = PartitionedModel(partitions, recipe.following(sample), sample, replace(totals, spread=None))
    return model, 0 if totals.labels is None else len(totals.labels)
