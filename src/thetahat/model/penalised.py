"""A model whose objective has a further term in the parameters alone."""

from typing import Any, cast

from thetahat.arrays import Flags, Floats, Ints
from thetahat.model.protocol import Model, Objective
from thetahat.solver import Jets, Values


class _Sum:
    def __init__(self, objective: Objective, values: Values, jets: Jets) -> None:
        self._objective, self._values, self._jets = objective, values, jets
        self.numerical, self.has_kinks = objective.numerical, objective.has_kinks
        self.has_edges = objective.has_edges

    def values(self, points: Floats, owners: Ints) -> Floats:
        return self._objective.values(points, owners) + self._values(points, owners)

    def jets(self, points: Floats, owners: Ints) -> Floats:
        return self._objective.jets(points, owners) + self._jets(points, owners)

    def jagged(self, owners: Ints) -> Flags:
        return self._objective.jagged(owners)

    def smoothed(self, width: float, points: Floats, owners: Ints) -> Jets:
        smoothed = self._objective.smoothed(width, points, owners)
        return lambda points, owners: smoothed(points, owners) + self._jets(points, owners)


class _Penalised:
    def __init__(self, model: Model, objective: Objective) -> None:
        self._model, self.objective = model, objective

    def thinned(self) -> None:
        return None

    def __getattr__(self, name: str) -> Any:
        return getattr(self._model, name)


def penalised(model: Model, values: Values, jets: Jets) -> Model:
    """The model with the term added to its objective. All else, its rows included, is as it was."""
    return cast(Model, _Penalised(model, _Sum(model.objective, values, jets)))


def unpenalised(model: Model) -> Model:
    return model._model if isinstance(model, _Penalised) else model
