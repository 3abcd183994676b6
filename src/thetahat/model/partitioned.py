"""The model of a Dask frame: each pass over the rows is a sum over its partitions.

Workers keep nothing between passes, so memory does not grow with the data and any of them may be lost.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from thetahat.arrays import Flags, Floats, Ints, Value
from thetahat.errors import ModelError
from thetahat.model.likelihood import UPPER, WEIGHT
from thetahat.model.partitions import Recipe, Survey, share
from thetahat.model.rows import FamilyModel
from thetahat.model.tables import is_dask
from thetahat.native.threads import slices
from thetahat.solver import Jets, NumericalJets

_TERMS_AT_ONCE = 16
# What does not depend on which rows there are, or only guides a search.
_FROM_SAMPLE = {
    "names", "count", "reach", "unidentified", "coefficients", "domains", "starts", "more_starts",
    "parameters", "working", "canonical", "spurious", "feature",
}  # fmt: skip


def _added(*terms: Value) -> Value:
    with np.errstate(all="ignore"):
        return sum(terms)


def on_each(task: Callable[[Any, int], Any], partitions: Sequence[Any]) -> list[Any]:
    """task(frame, number) for each partition, not yet computed."""
    import dask

    call = dask.delayed(task, name="thetahat", pure=False)
    return [call(partition, number) for number, partition in enumerate(partitions)]


def _of_objective(method: str, points: Floats, owners: Ints, part: FamilyModel) -> Value:
    return getattr(part.objective, method)(points, owners)


def _smoothed(anchor: tuple[float, Floats, Ints], points: Floats, owners: Ints, part: FamilyModel) -> Floats:
    return part.objective.smoothed(*anchor)(points, owners)


class _SummedObjective:
    def __init__(self, model: PartitionedModel) -> None:
        own, self._summed = model.sample.objective, model.summed
        self.numerical, self.has_kinks, self.has_edges = own.numerical, own.has_kinks, own.has_edges
        self._differences = NumericalJets(self.values, 1, model.reach) if self.numerical else None

    def values(self, points: Floats, owners: Ints) -> Floats:
        return self._summed(partial(_of_objective, "values", points, owners))

    def jets(self, points: Floats, owners: Ints) -> Floats:
        if self._differences:
            return self._differences(points, owners)
        return self._summed(partial(_of_objective, "jets", points, owners))

    def jagged(self, owners: Ints) -> Flags:
        return self._differences.jagged[owners] if self._differences else np.zeros(len(owners), bool)

    def smoothed(self, width: float, points: Floats, owners: Ints) -> Jets:
        anchor = width, points.copy(), owners.copy()
        return lambda points, owners: self._summed(partial(_smoothed, anchor, points, owners))


class PartitionedModel:
    """A `SummedModel`. Its `sample` has every level and extreme, and sets the coordinates for all parts."""

    def __init__(
        self, partitions: Sequence[Any], recipe: Recipe, sample: FamilyModel, totals: Survey
    ) -> None:
        self._partitions, self._recipe, self.sample, self._totals = partitions, recipe, sample, totals
        self.rows, self.has_fractional_weights = totals.rows, totals.has_fractional_weights
        self.n = int(totals.n) if totals.n == int(totals.n) else totals.n
        self.objective = _SummedObjective(self)

    def __getattr__(self, name: str) -> Any:
        if name not in _FROM_SAMPLE:
            raise AttributeError(name)
        return getattr(self.sample, name)

    def summed(self, question: Callable[[FamilyModel], Value], by_cluster: bool = False) -> Floats:
        import dask

        recipe = replace(self._recipe, labels=self._totals.labels) if by_cluster else self._recipe
        terms = on_each(partial(share, recipe, question), self._partitions)
        while len(terms) > 1:  # a fixed tree, so that rounding does not depend on the workers
            terms = [dask.delayed(_added)(*terms[span]) for span in slices(len(terms), _TERMS_AT_ONCE)]
        return np.array(terms[0].compute(), np.float64)

    def thinned(self) -> FamilyModel:
        return self.sample

    def describe(self) -> list[str]:
        shown = replace(self.sample, origin=replace(self.sample.origin, dropped=self._totals.dropped))
        if shown.is_censored:
            each = self._totals.censored / (shown.y < shown.columns[UPPER.data]).sum()
            shown = shown.with_columns({WEIGHT.data: np.full(shown.y.shape, each)})
        count = len(self._partitions)
        return [*shown.describe(), f"summed over {count:,} partition{'s' * (count > 1)}"]

    def expected_information(self, points: Floats, owners: Ints) -> Floats:
        return self.summed(lambda part: part.expected_information(points, owners))

    def predict(self, parameters: Floats, new: Any, what: str) -> Floats:
        if new is None or is_dask(new):
            raise ModelError(
                "A prediction for every row of a Dask frame needs all rows in memory. Pass new rows in a "
                "pandas frame, or use frame.map_partitions(fit.predict)."
            )
        return self.sample.predict(parameters, new, what)
