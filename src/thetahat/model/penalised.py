"""A model whose objective has further terms in the parameters alone."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol, cast

from thetahat.arrays import Flags, Floats, Ints
from thetahat.model.protocol import Model, Objective
from thetahat.solver import Jets, Values


class Penalty(Protocol):
    """As in `Objective`."""

    numerical: str
    has_kinks: bool
    has_edges: bool

    def values(self, points: Floats, owners: Ints, /) -> Floats: ...

    def jets(self, points: Floats, owners: Ints, /) -> Floats: ...

    def smoothed(self, width: float, points: Floats, owners: Ints, /) -> Jets: ...


@dataclass
class SmoothPenalty:
    values: Values
    jets: Jets
    numerical: str = ""
    has_kinks: bool = False
    has_edges: bool = False

    def smoothed(self, width: float, points: Floats, owners: Ints) -> Jets:
        return self.jets


class _Sum:
    def __init__(self, objective: Objective, penalties: Sequence[Penalty]) -> None:
        self._objective = objective
        self._parts: list[Penalty] = [objective, *penalties]
        self.numerical = next((part.numerical for part in self._parts if part.numerical), "")
        self.has_kinks = any(part.has_kinks for part in self._parts)
        self.has_edges = any(part.has_edges for part in self._parts)

    def values(self, points: Floats, owners: Ints) -> Floats:
        return cast(Floats, sum(part.values(points, owners) for part in self._parts))

    def jets(self, points: Floats, owners: Ints) -> Floats:
        return cast(Floats, sum(part.jets(points, owners) for part in self._parts))

    def jagged(self, owners: Ints) -> Flags:
        return self._objective.jagged(owners)

    def smoothed(self, width: float, points: Floats, owners: Ints) -> Jets:
        parts = [
            part.smoothed(width, points, owners) if part.has_kinks or part.has_edges else part.jets
            for part in self._parts
        ]
        return lambda points, owners: cast(Floats, sum(part(points, owners) for part in parts))


class Penalised:
    """The model with the terms added to its objective. All else, its rows included, is as it was."""

    def __init__(self, model: Model, penalties: Sequence[Penalty]) -> None:
        self._model, self.objective = model, _Sum(model.objective, penalties)

    def thinned(self) -> None:
        return None

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):  # unpickling asks before there is a model to ask
            raise AttributeError(name)
        return getattr(self._model, name)


def penalised(model: Model, values: Values, jets: Jets) -> Model:
    return cast(Model, Penalised(model, [SmoothPenalty(values, jets)]))


def unpenalised(model: Model) -> Model:
    return model._model if isinstance(model, Penalised) else model
