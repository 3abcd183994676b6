"""What a model's structure says of the evidence that it holds and the work that it takes."""

import math
from dataclasses import dataclass, replace

import numpy as np

from thetahat.arrays import Floats, Value
from thetahat.model.likelihood import UPPER, WEIGHT
from thetahat.model.protocol import Model, RowModel, has_sums
from thetahat.model.rows import FamilyModel

_SIMPLE_GRAPH = 250  # operations
_SLOW_ROW = 300  # the cost of a row that needs quadrature or differences, against a compiled one's
_FEW_ROWS, _FEW_VARIED_ROWS, _FEW_MIXED_ROWS, _FEW_PROBLEMS = 16, 100, 1000, 32
_CALL, _FUNCTION_CALL, _REMOTE_PASS = 4000, 5000, 1_000_000


@dataclass(frozen=True)
class Evidence:
    """The count that information grows with, such as 7 "uncensored rows". It is NaN if unknown."""

    count: float
    unit: str = "observations"
    discrete: bool = False


def _tallies(part: FamilyModel) -> Floats:
    """Rows open above, rows open below, events and non-events."""
    y, tallies = part.y[0], np.zeros(4)

    def total(values: Floats) -> float:
        return float(values.sum() if part.weights is None else values @ part.weights[0])

    if part.is_censored:
        tallies[:2] = total(part.columns[UPPER.data][0] == np.inf), total(y == -np.inf)
    elif part.family.support.discrete:
        ceiling = {**part.constants, **part.columns}.get("trials", np.array(part.family.support.high))
        tallies[2:] = total(abs(y)), total(np.ravel(ceiling) - y) if np.isfinite(ceiling).all() else np.inf
    return tallies


def evidence(model: Model) -> Evidence:
    if not has_sums(model):
        return Evidence(math.nan)
    form, discrete = model.sample, model.sample.family.support.discrete
    if not (form.is_censored or discrete):
        return Evidence(model.n)
    open_above, open_below, events, others = model.summed(_tallies).tolist()
    if form.is_censored:
        return Evidence(model.n - max(open_above, open_below), "events", discrete)
    count, unit = (others, "non-events") if others < events else (events, "events")
    # One large count fixes a mean well, but not a dispersion.
    if len(form.likelihood.variables) > 1 and model.n < count:
        return Evidence(model.n, discrete=True)
    return Evidence(count, unit, discrete=True)


def pass_cost(model: Model, simulated: bool = False) -> float:
    """The work of one Newton step, in rows of a simple family. It is a count, so that choices repeat."""
    size = model.reach.size
    algebra = 30 + size**3 / 30
    if not isinstance(model, FamilyModel):
        return algebra + _FUNCTION_CALL * size**2 + (_REMOTE_PASS + model.n if model.n > 0 else 0)
    row = (_SLOW_ROW if model.likelihood.is_slow else 1) + bool(model.designs) * size**2 / 40
    return algebra + row * (model.n if simulated else model.rows)


def prices(model: Model) -> tuple[float, float]:
    """What a pass over simulated data costs before its first point, and for each point."""
    assert isinstance(model, FamilyModel)
    if model.likelihood.is_slow:
        return _CALL * _SLOW_ROW / 3, pass_cost(model, simulated=True)
    return _CALL, pass_cost(model, simulated=True) * max(1, model.likelihood.for_jets.size / _SIMPLE_GRAPH)


def is_multimodal(model: Model) -> bool:
    """Whether another start might end elsewhere. Of a user's own formulas nothing is known."""
    if not isinstance(model, FamilyModel):
        return True
    return model.family.multimodal or model.family.start is None or bool(model.layout.nonlinear)


def hides_peaks(model: Model, found_none: bool) -> bool:
    """Whether there may be peaks where no start looks, and it can afford to search. There may be if rows
    are few, or if the starts found no ordinary maximum."""
    if not isinstance(model, FamilyModel) or not model.family.multimodal or model.count > _FEW_PROBLEMS:
        return False
    if model.family.spurious or found_none:  # a small component can settle on any chance cluster
        return model.n * model.count <= _FEW_MIXED_ROWS
    return model.n <= (_FEW_ROWS if model.layout.is_plain and not model.is_censored else _FEW_VARIED_ROWS)


def angles(model: Model) -> dict[str, int]:
    """The parameters that are angles, with their coordinates."""
    if not isinstance(model, FamilyModel) or not model.family.angles:
        return {}
    scalars = enumerate(model.layout.scalars, model.evaluator.first_scalar)
    return {name: j for j, name in scalars if name in model.family.angles}


def turned_toward(angle: Value, other: Value) -> Value:
    """The same angle, within half a turn of the other."""
    return angle - math.tau * np.round((angle - other) / math.tau)


def shared_form(model: Model) -> object | None:
    """What models have in common whose parameters are the same functions of their coordinates."""
    is_plain = isinstance(model, FamilyModel) and not (model.designs or model.constants)
    return model.likelihood if is_plain else None  # type: ignore[attr-defined]


def leading_predictors(model: Model) -> list[int]:
    """The predictors of `RowDerivatives` that set the family's first varying parameter."""
    assert isinstance(model, FamilyModel)
    variables = model.likelihood.variables
    moving = [
        [index for index, variable in enumerate(variables) if variable.data in argument.symbols]
        for argument in model.layout.arguments
    ]
    return next(filter(None, moving), [])


def regression_parameters(model: Model) -> set[str]:
    """The coefficients of formulas with covariates, and of users' functions."""
    if not has_sums(model):
        return set()
    nonlinear = [name for name, (_, _, link) in model.sample.layout.scalars.items() if link is None]
    return {*model.coefficients, *nonlinear}


def spread_rows(model: RowModel, count: int) -> RowModel:
    """`count` unweighted rows spread evenly over the model's observations, with repeats if need be."""
    assert isinstance(model, FamilyModel)
    steps = np.arange(count)
    places = (steps + steps * 0.6180339887 % 1) * (model.n / count)  # uneven, for data sorted in cycles
    if model.weights is not None:
        places[:] = np.searchsorted(model.weights[0].cumsum(), places, side="right")
    columns = {name: column for name, column in model.columns.items() if name != WEIGHT.data}
    unweighted = model if model.weights is None else replace(model, columns=columns)
    return unweighted.take(np.minimum(places.astype(np.int64), model.rows - 1))
