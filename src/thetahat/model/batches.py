"""Many data sets as a few rectangular models. Short ones are padded with rows of weight 0."""

from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np

from thetahat.arrays import Floats, Ints
from thetahat.errors import DataError
from thetahat.families import Family
from thetahat.model.assembly import assemble
from thetahat.model.likelihood import WEIGHT
from thetahat.model.reading import Options
from thetahat.model.rows import FamilyModel
from thetahat.model.tables import Table, is_table

# The places of some data sets among all, and their model.
Piece: TypeAlias = tuple[Ints, FamilyModel]

_GROWTH = 1.5  # of the width from one piece to the next, which bounds the padding


@dataclass
class Batch:
    groups: Any
    sizes: Floats
    pieces: list[Piece]
    first_fault: str = ""


def _apart(places: Ints, model: FamilyModel) -> list[Piece]:
    """A group that fills a tiny corner of the common design would lose digits, so it gets its own."""
    cramped = np.any(
        [np.zeros(len(places), bool), *[design.is_cramped() for design in model.designs]], axis=0
    )
    if not cramped.any():
        return [(places, model)]
    pieces = [] if cramped.all() else [(places[~cramped], model.select(np.flatnonzero(~cramped)))]
    for b in np.flatnonzero(cramped).tolist():
        one = model.select(slice(b, b + 1))
        pieces.append(
            (places[b : b + 1], replace(one, designs=[part.reconditioned() for part in one.designs]))
        )
    return pieces


def _grouped(
    family: Family, data: Any, formula: str | None, options: Options, groups: Any, codes: Ints
) -> Batch:
    """`codes` gives each row's place in `groups`, or -1."""
    usable, first_fault = codes >= 0, ""
    while True:
        try:
            model, kept = assemble(family, data, formula, replace(options, usable=usable))
            break
        except DataError as error:
            # A bad value spoils its own group alone, unless that leaves none.
            if error.rows is None or not (usable := usable & ~np.isin(codes, codes[error.rows])).any():
                raise
            first_fault = first_fault or str(error)
    codes = kept.select(codes)
    lengths = np.bincount(codes, minlength=len(groups))
    order, firsts = np.argsort(codes, kind="stable"), np.cumsum(lengths) - lengths
    classes = np.where(lengths > 0, np.ceil(np.log(np.maximum(lengths, 16)) / np.log(_GROWTH)), -1)
    pieces = []
    for size_class in np.unique(classes[classes >= 0]):
        places = np.flatnonzero(classes == size_class)
        steps = np.arange(lengths[places].max())
        real = steps < lengths[places, None]
        piece = model.take(order[firsts[places, None] + np.where(real, steps, 0)])
        weights = np.where(real, 1.0 if piece.weights is None else piece.weights, 0.0)
        pieces += _apart(places, piece.reweighted(weights))
    sizes = np.bincount(codes, None if model.weights is None else model.weights[0], len(groups))
    return Batch(groups, sizes, pieces, first_fault)  # type: ignore[arg-type]


def from_groups(family: Family, data: Any, formula: str | None, by: Any, options: Options) -> Batch:
    table = data if isinstance(data, Table) else Table(data if is_table(data) else {})
    codes, groups = table.groups(by)
    if not len(groups):
        raise DataError("There are no groups to fit: every label in by= is missing.")
    return _grouped(family, data, formula, options, groups, codes)


def from_array(family: Family, data: Any, options: Options) -> Batch:
    """Each row is a data set. Options that have a number for each observation broadcast against the array."""
    try:
        y = (
            np.ma.filled(data.astype(float), np.nan)
            if np.ma.isMaskedArray(data)
            else np.asarray(data, dtype=np.float64)
        )
    except (TypeError, ValueError) as error:
        raise DataError(f"fit_many takes a 2-D array of numbers, or a data frame with by=: {error}") from None
    if y.ndim != 2 or not y.size:
        raise DataError(
            f"fit_many takes a 2-D array with a data set in each row, but this has shape {y.shape}."
        )

    def flat(value: Any) -> Any:
        if value is None or np.ndim(value) == 0:
            return value
        try:
            return np.broadcast_to(value, y.shape).ravel()
        except ValueError:
            raise DataError(
                f"An option of shape {np.shape(value)} does not match data of shape {y.shape}."
            ) from None

    by_row = {
        name: flat(getattr(options, name)) for name in ("weights", "offset", "trials", "event", "upper")
    }
    limits = options.truncated and tuple(map(flat, options.truncated))
    options = replace(options, **by_row, truncated=limits)
    count, width = y.shape
    groups, cells = np.arange(count), Table({"y": y.ravel()}, width)
    try:
        model, kept = assemble(family, cells, None, options)
        if kept.kept is None and not model.designs:
            model = model.with_columns(
                {name: column.reshape(y.shape) for name, column in model.columns.items()}
            )
            sizes = (
                model.columns[WEIGHT.data].sum(axis=1)
                if WEIGHT.data in model.columns
                else np.full(count, width)
            )
            return Batch(groups, sizes, [(groups, model)])
    except DataError as error:
        if error.rows is None:
            raise
    return _grouped(family, cells, None, options, groups, np.repeat(groups, width))
