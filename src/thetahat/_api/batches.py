"""`th.fit_many`: one fit for each row of an array, or for each group of a table."""

import warnings
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from thetahat._api.fitting import model_options
from thetahat.arrays import Flags, Floats, Ints
from thetahat.errors import FitWarning, ModelError
from thetahat.families import Family, resolve
from thetahat.inference.curvature import Curvature, examine
from thetahat.model import batches
from thetahat.model.maximum import find_maximum
from thetahat.model.refusals import check_user_density
from thetahat.model.rows import FamilyModel
from thetahat.model.spikes import spike_coordinate
from thetahat.model.tables import RowNames
from thetahat.native.background import workshop
from thetahat.native.threads import slices
from thetahat.resampling.executors import run_each
from thetahat.solver import Solution, Status

_OUTCOMES = np.array(
    ["converged", "nonregular", "boundary", "unidentified", "unbounded", "not_converged", "bad_data"]
)
_CONVERGED, _NONREGULAR, _BOUNDARY, _UNIDENTIFIED, _UNBOUNDED, _NOT_CONVERGED, _BAD_DATA = range(7)
_CELLS_PER_TASK = 131_072


@dataclass(frozen=True)
class Fits:
    """Many fits of one model. Every array has one entry for each of `groups`."""

    groups: Any
    params: dict[str, Floats]
    se: dict[str, Floats]
    loglik: Floats
    converged: Flags
    n: Floats
    _outcomes: Ints

    @property
    def status(self) -> NDArray[np.str_]:
        """One of converged, nonregular, boundary and unidentified, or for a fit with no estimates one of
        unbounded, not_converged and bad_data."""
        return _OUTCOMES[self._outcomes]

    def __len__(self) -> int:
        return len(self.loglik)

    def __repr__(self) -> str:
        counts = ", ".join(
            f"{count:,} {status}" for status, count in Counter(self.status.tolist()).most_common()
        )
        return f"<{len(self):,} fits of ({', '.join(self.params)}): {counts}>"

    def table(self) -> Any:
        """A pandas frame with a row for each fit."""
        import pandas

        columns: list[tuple[str, Any]] = [
            *self.params.items(),
            *[(f"se({name})", se) for name, se in self.se.items()],
        ]
        columns += [("loglik", self.loglik), ("n", self.n), ("status", self.status)]
        table = pandas.DataFrame(dict(enumerate(values for _, values in columns)), index=self.groups)
        return table.set_axis([name for name, _ in columns], axis=1)


def _parts(pieces: list[batches.Piece]) -> Iterator[batches.Piece]:
    for places, model in pieces:
        # A part may travel to a worker, which needs nothing that is as long as the whole table.
        model = replace(model, origin=replace(model.origin, offset=None, trials=None, row_names=RowNames()))
        for part in slices(model.count, max(1, min(_CELLS_PER_TASK // model.y.shape[1], 4096))):
            yield places[part], model.select(part)


def _outcomes(model: FamilyModel, solution: Solution, curvature: Curvature) -> Ints:
    outcomes = np.full(model.count, _CONVERGED)
    if solution.worst > Status.CONVERGED or model.unidentified:
        outcomes[curvature.at_edge.any(axis=1)] = _NONREGULAR
        outcomes[curvature.on_ridge.any(axis=1)] = _UNIDENTIFIED
        outcomes[curvature.at_limit.any(axis=1)] = _BOUNDARY
        for b in np.flatnonzero(~solution.settled).tolist():
            outcomes[b] = _NOT_CONVERGED if spike_coordinate(model, solution, b) is None else _UNBOUNDED
    return outcomes


def _fit_part(start: Mapping[str, float], model: FamilyModel) -> tuple[Floats, Floats, Floats, Flags, Ints]:
    solution = find_maximum(model, start)
    curvature = examine(model, solution)
    return (
        np.where(solution.settled, curvature.values.T, np.nan),
        curvature.se().T,
        np.where(solution.settled, solution.values, np.nan),
        curvature.converged,
        _outcomes(model, solution, curvature),
    )


def _fit_all(batch: batches.Batch, start: Mapping[str, float], executor: Any) -> Fits:
    first, count = batch.pieces[0][1], len(batch.groups)
    params, se = np.full((2, len(first.names), count), np.nan)
    loglik, converged, outcomes = np.full(count, np.nan), np.zeros(count, bool), np.full(count, _BAD_DATA)
    check_user_density(first, start)
    places, parts = zip(*_parts(batch.pieces), strict=True)
    in_threads = executor is None and first.likelihood.runs_in_threads(len(parts) * _CELLS_PER_TASK)

    def receive(index: int, results: tuple[Floats, Floats, Floats, Flags, Ints]) -> None:
        at = places[index]
        params[:, at], se[:, at], loglik[at], converged[at], outcomes[at] = results

    run_each(partial(_fit_part, start), parts, receive, executor, in_threads, "Fitting")
    by_name = (dict(zip(first.names, table, strict=True)) for table in (params, se))
    return Fits(batch.groups, next(by_name), next(by_name), loglik, converged, batch.sizes, outcomes)


def fit_many(
    family: Family | str,
    data: Any,
    formula: str | None = None,
    by: Any = None,
    *,
    vary: Mapping[str, str | Callable[..., Any]] | None = None,
    link: Mapping[str, str] | None = None,
    fixed: Mapping[str, float] | None = None,
    start: Mapping[str, float] | None = None,
    weights: Any = None,
    offset: Any = None,
    trials: Any = None,
    event: Any = None,
    upper: Any = None,
    truncated: tuple[Any, Any] | None = None,
    executor: Any = None,
) -> Fits:
    """Fit each row of a 2-D array, or each group of a data frame, as one batch.

    `by` is a column, a list of columns or an array of labels. The other keywords are those of `fit`.
    A fit that fails has its own status and NaN for its estimates, and spoils no other. `executor` is a
    `concurrent.futures.Executor` or a Dask client, to share out the fits.
    """
    workshop.note_job()
    options = model_options(vary, link, fixed, start, weights, offset, trials, event, upper, truncated)
    if by is None and formula is not None:
        raise ModelError("With a formula, name the groups with by=. For a single fit, use th.fit.")
    with np.errstate(all="ignore"):
        if by is None:
            batch = batches.from_array(resolve(family), data, options)
        else:
            batch = batches.from_groups(resolve(family), data, formula, by, options)
        result = _fit_all(batch, options.start, executor)
    if failures := int((result._outcomes >= _UNBOUNDED).sum()):
        message = f"{failures:,} of {len(result):,} fits failed; see .status. {batch.first_fault}".strip()
        warnings.warn(message, FitWarning, stacklevel=2)
    return result
