"""One partition of a Dask frame: what a survey learns from it, and its share of a sum. Workers run this."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from thetahat.arrays import Floats, Ints, Value
from thetahat.errors import DataError
from thetahat.families import Family
from thetahat.model.assembly import assemble
from thetahat.model.design import Design
from thetahat.model.formulas import Terms
from thetahat.model.likelihood import UPPER, WEIGHT, Y
from thetahat.model.reading import Options, Reading, read_rows
from thetahat.model.responses import NoRows
from thetahat.model.rows import FamilyModel


@dataclass(frozen=True)
class Recipe:
    """All that makes a model of a partition. The terms, designs and constants are those of the sample."""

    family: Family
    formula: str | None
    options: Options
    cluster: str | None = None
    labels: Any = None  # of all clusters, where a sum is by cluster
    terms: Mapping[str, Terms] = field(default_factory=dict)
    designs: Sequence[Design] = ()
    constants: Mapping[str, Floats] = field(default_factory=dict)

    def read(self, frame: Any) -> Reading:
        return read_rows(self.family, frame, self.formula, self.options, self.terms)

    def following(self, sample: FamilyModel) -> Recipe:
        designs = [design.take(np.arange(0)) for design in sample.designs]
        return replace(self, terms=sample.origin.terms, designs=designs, constants=sample.constants)

    def model(self, frame: Any) -> FamilyModel:
        model, rows = assemble(self.family, frame, self.formula, self.options, self.terms, self.designs)
        origin = model.origin
        if self.labels is not None:
            origin = replace(origin, clusters=self.labels.get_indexer(rows.select(frame[self.cluster])))
        return replace(model, constants=model.constants | dict(self.constants), origin=origin)


@contextmanager
def _in_partition(number: int) -> Iterator[None]:
    try:
        with np.errstate(all="ignore"):
            yield
    except NoRows:
        raise
    except DataError as error:
        raise DataError(f"In partition {number}: {error}") from None


def notable_rows(reading: Reading) -> Ints:
    """Among the rows kept: one with each level of each factor, and those with each column's extremes."""
    columns = [column[0] for column in reading.columns.values()]
    if UPPER.data in reading.columns:
        columns.append(np.nan_to_num(reading.columns[UPPER.data][0] - reading.columns[Y.data][0], posinf=0))
    found = [pick(column) for column in columns for pick in (np.argmin, np.argmax)]
    return np.unique(
        np.hstack([found, *[item.telling_rows(reading.rows) for item in reading.terms.values()]])
    )


@dataclass
class Survey:
    """Counts are of the rows kept, but for `dropped`. `spread` and `notable` are frames of a few of them."""

    dropped: int
    rows: int = 0
    n: float = 0
    censored: float = 0
    has_fractional_weights: bool = False
    spread: Any = None
    notable: Any = None
    labels: Any = None


def survey(recipe: Recipe, quota: int, frame: Any, number: int) -> Survey:
    try:
        with _in_partition(number):
            reading = recipe.read(frame)
            notable, labels = notable_rows(reading), None
            if recipe.cluster:
                labels, remedy = reading.rows.select(frame[recipe.cluster]), "Fill it in, or drop that row."
                reading.rows.refuse(
                    labels.isna().to_numpy(), "Every row needs a cluster", {"cluster": np.nan}, remedy
                )
    except NoRows as error:
        return Survey(error.dropped)
    y, places = reading.columns[Y.data][0], reading.rows.select(np.arange(len(frame)))
    weights = reading.columns.get(WEIGHT.data, np.ones((1, len(y))))[0]
    spread = np.sort(np.random.default_rng(number).choice(len(y), min(quota, len(y)), replace=False))
    return Survey(
        reading.dropped,
        len(y),
        float(weights.sum()),
        float(weights @ (y < reading.columns.get(UPPER.data, y[None])[0])),
        bool((weights != np.floor(weights)).any()),
        frame.iloc[places[np.setdiff1d(spread, notable)]],
        frame.iloc[places[notable]],
        None if labels is None else labels.drop_duplicates(),
    )


def rows_outside_span(recipe: Recipe, frame: Any, number: int) -> Any:
    """For each column that the sample could not tell from the others, the row that differs most, if any."""
    try:
        with _in_partition(number):
            reading, found = recipe.read(frame), []
            for name, design in zip(reading.terms, recipe.designs, strict=True):
                named = reading.named_columns(name)
                raw = np.array(
                    [np.broadcast_to(named[label], reading.length) for label in design.names], float
                )
                round_trip = design.to_coordinates.T @ design.to_coefficients.T
                misses = abs(raw - round_trip @ raw)
                sizes = (abs(round_trip) + np.eye(len(raw))) @ abs(raw).max(axis=1)
                found += misses.argmax(axis=1)[misses.max(axis=1) > 1e-11 * sizes].tolist()
    except NoRows:
        return frame.iloc[:0]
    return frame.iloc[reading.rows.select(np.arange(len(frame)))[sorted(set(found))]]


def share(recipe: Recipe, question: Callable[[FamilyModel], Value], frame: Any, number: int) -> Value:
    try:
        with _in_partition(number):
            return question(recipe.model(frame))
    except NoRows:
        return 0.0
