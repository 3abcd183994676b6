"""How two family models relate: whether they share their data, and how near one can come to the other."""

from dataclasses import replace

import numpy as np

from thetahat.arrays import Floats, Value
from thetahat.calculus.program import FIRST
from thetahat.model.likelihood import SEEN_ABOVE, SEEN_UP_TO, UPPER, WEIGHT
from thetahat.model.rows import EXACT, FamilyModel
from thetahat.model.simulation import one_row_each

_DATA = ("y", UPPER.data, WEIGHT.data, SEEN_ABOVE.data, SEEN_UP_TO.data)
_ROWS = 600


def same_data(first: FamilyModel, second: FamilyModel) -> bool:
    """Whether the two likelihoods are of the same observations, in any order."""

    def table(model: FamilyModel) -> Floats:
        known = {**model.constants, **model.columns}
        defaults: tuple[Value, ...] = (model.y, model.y, 1.0, -np.inf, np.inf)
        columns = np.vstack(
            np.broadcast_arrays(
                *[known.get(name, usual) for name, usual in zip(_DATA, defaults, strict=True)]
            )
        )
        return columns[:, np.lexsort(columns)]

    return first.y.shape == second.y.shape and np.array_equal(table(first), table(second))


def _plainly_observed(model: FamilyModel) -> FamilyModel:
    columns = {name: column for name, column in model.columns.items() if name not in _DATA[1:]}
    constants = {name: value for name, value in model.constants.items() if name not in _DATA}
    return replace(model, columns=columns, constants=constants, kinds=EXACT)


def imitation(model: FamilyModel, truth: FamilyModel, point: Floats) -> tuple[FamilyModel, float] | None:
    """`model` on the ideal data that `truth` gives at the point, and the truth's own log-likelihood there.

    No model can beat that, and only one that holds the truth can equal it. None if the supports differ.
    """
    model, truth, width = _plainly_observed(model), _plainly_observed(truth), model.y.shape[1]
    shared = model.layout.is_plain and truth.layout.is_plain and len(truth.columns) == 1
    rows = np.arange(0, width, width if shared else 1 + width // _ROWS)
    for design in (*model.designs, *truth.designs):  # so that no rare level is missed
        rows = np.union1d(rows, [design.matrix[0].argmin(axis=1), design.matrix[0].argmax(axis=1)])
    truth = truth.take(rows)
    arguments = truth.arguments(point[None], FIRST)[0] * np.ones(len(rows))
    nodes = truth.family.expectation_nodes(list(arguments))
    keep = nodes.probability > 1e-12
    owner, x, weights = (
        nodes.owner[keep],
        nodes.x[None, keep],
        nodes.probability[None, keep] * 1000 / len(rows),
    )
    if not model.family.support.contains(x).all():
        return None
    best = truth.family.compute(truth.family.logpdf, x, list(arguments[:, owner]))
    return model.take(rows[owner]).with_columns({"y": x, WEIGHT.data: weights}), float((weights * best).sum())


def on_responses_of(model: FamilyModel, simulated: FamilyModel) -> FamilyModel:
    """`model` on data that were simulated from another model of the same rows."""
    responses = {name: column for name, column in simulated.columns.items() if name in _DATA[:2]}
    return one_row_each(model).with_columns(responses, kinds=simulated.kinds)
