"""Spikes: places, away from a regular maximum, where the likelihood grows without limit.

Such a maximum is still the useful answer, but users must hear that it is a local one.
"""

from dataclasses import dataclass

import numpy as np

from thetahat.arrays import Floats
from thetahat.calculus.program import FIRST
from thetahat.model.likelihood import UPPER
from thetahat.model.predictors import LEAST_VALUE, Fixed, Scalar, fixed_name, layout_of
from thetahat.model.probing import along_axes, values_around
from thetahat.model.protocol import Model
from thetahat.model.rows import FamilyModel
from thetahat.solver import Solution, newton

_RUNAWAY = 12.0  # on a log scale
_GAPS = np.array([1e-60, 1e-120])  # relative to the data's range
_LEAST_HEAP = 4
_NEIGHBOURS = 5
_ENOUGH_ROWS = 20_000


@dataclass(frozen=True)
class Spike:
    parameter: str
    value: float  # of the rows under the spike
    rows: float
    rise: float  # in log-likelihood: above the fit's for a heap, or else for each tenfold step closer
    is_heap: bool


def spike_coordinate(model: Model, solution: Solution, b: int) -> int | None:
    """The coordinate that was carrying unsettled problem b up a spike, if one was."""
    point, owner = solution.points[b : b + 1], np.array([b % model.count])
    if not np.isfinite(solution.values[b]):
        return point.size - 1 if solution.values[b] == np.inf else None  # on the pole itself
    moved = np.where(np.isfinite(model.reach[0]), abs(point[0] - solution.starts[b]), 0)
    slopes = abs(solution.jets[b, 1 : 1 + len(moved)])
    # Along a logarithmic spike the slope never fades, however far the search goes.
    if (spiking := (moved > _RUNAWAY) & ~(slopes < 0.05)).any():
        return int((moved * spiking).argmax())
    spurious = model.spurious(point, owner)
    if moved.max() > _RUNAWAY or (spurious is not None and spurious[0]):
        return int(moved.argmax()) if _at_pole(model, solution, b) or spurious is not None else None
    # Whether a density has a pole is a matter of its shape, which comes last.
    return len(moved) - 1 if _at_pole(model, solution, b) else None


def _at_pole(model: Model, solution: Solution, b: int) -> bool:
    """Whether the last digits change everything, or the climb goes on though pressed against a wall."""
    point, objective = solution.points[b : b + 1], model.objective
    if (np.nan_to_num(abs(solution.jets[b, 1 : 1 + point.size] * 1e-9 * point[0])) > 0.05).any():
        return True
    if objective.has_edges or objective.numerical:
        return False
    moves = along_axes(1e-3 * np.isfinite(model.reach))
    return not np.isfinite(values_around(objective, point, np.array([b % model.count]), moves)).all()


def _exact_rows(model: FamilyModel) -> Floats:
    y: Floats = model.y[0]
    return y[y == model.columns[UPPER.data][0]] if model.is_censored else y


def _at_least_value(model: FamilyModel) -> Spike | None:
    """Whether the least row can gain without limit as a threshold closes in on it.

    The others lose only the log of what it gains, but in a long sample the turn comes at gaps too
    small for a float. So a few rows stand for them all.
    """
    y, name = _exact_rows(model), model.layout.below_data[0]
    if not len(y) or y.min() > model.constants[LEAST_VALUE][0] or y.min() == y.max():
        return None
    few = np.quantile(y[:: 1 + len(y) // _ENOUGH_ROWS], np.linspace(0.2, 0.8, 4), method="lower")
    few = np.unique([y.min(), *few, y.max()])
    kinds = tuple(item if isinstance(item, Fixed) else Scalar() for item in model.layout.predictors.values())
    held = map(fixed_name, model.family.parameters)
    constants = {key: model.constants[key] for key in held if key in model.constants}
    small = FamilyModel(layout_of(model.family, kinds), {"y": few[None]}, constants)
    is_gap = np.array(small.names) == name
    starts = np.where(is_gap, np.log(_GAPS * np.ptp(few))[:, None], small.starts({})[0, :1])
    tops = newton(small.objective.jets, starts, np.zeros(2, np.int64), np.where(is_gap, 0, small.reach), 100)
    rise = float((tops.values[1] - tops.values[0]) / np.log10(_GAPS[0] / _GAPS[1]))
    if not (rise > 0.01 and tops.settled.all()):
        return None
    return Spike(name, float(few[0]), float((y == few[0]).sum()), rise, False)


def _heap(model: FamilyModel) -> float | None:
    """The value that is repeated far more often than those around it."""
    few = slice(None, None, 1 + model.rows // _ENOUGH_ROWS)
    y = model.y[0, few]
    weights = np.ones(len(y)) if model.weights is None else model.weights[0, few]
    values, places = np.unique(y, return_inverse=True)
    counts = np.bincount(places, weights * (y == model.columns.get(UPPER.data, model.y)[0, few]))
    top = int(counts.argmax())
    around = np.delete(counts, top)[max(0, top - _NEIGHBOURS) : top + _NEIGHBOURS].max(initial=0)
    stands_out = counts[top] >= max(_LEAST_HEAP, around + 3 * np.sqrt(around))
    return float(values[top]) if stands_out else None


def _on_heap(model: FamilyModel, loglik: float) -> Spike | None:
    """Whether a part of the model can collapse onto a heap of equal values."""
    if (value := _heap(model)) is None:
        return None
    weights = np.ones_like(model.y) if model.weights is None else model.weights
    rows = float(weights[model.y == value].sum())
    swamped = model.reweighted(weights * np.where(model.y == value, 1e3 * model.n / rows, 1))
    starts = swamped.starts({})[0]
    found = newton(model.objective.jets, starts, np.zeros(len(starts), np.int64), model.reach, 60)
    heights = np.where(found.settled, -np.inf, np.nan_to_num(found.values, nan=-np.inf))
    best = int(heights.argmax())
    if not heights[best] > loglik or (coordinate := spike_coordinate(model, found, best)) is None:
        return None
    position = int(abs(model.parameters(found.points[best : best + 1], FIRST)[1][0, :, coordinate]).argmax())
    return Spike(model.names[position], value, rows, heights[best] - loglik, True)


def spike_beside(model: FamilyModel, solution: Solution) -> Spike | None:
    """A spike that the model's structure allows and its likelihood confirms, for the first problem."""
    if not (model.layout.below_data or model.family.spurious):
        return None
    with np.errstate(all="ignore"):
        return _at_least_value(model) if model.layout.below_data else _on_heap(model, solution.values[0])
