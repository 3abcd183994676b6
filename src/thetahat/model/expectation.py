"""A family model's derivatives row by row, and their expectations over the data."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import combinations
from typing import TYPE_CHECKING

import numpy as np

from thetahat.arrays import Floats, Ints
from thetahat.calculus.program import FIRST
from thetahat.errors import ModelError
from thetahat.model.likelihood import SEEN_ABOVE, SEEN_UP_TO, WEIGHT
from thetahat.model.protocol import RowDerivatives
from thetahat.native.threads import slices

if TYPE_CHECKING:
    from thetahat.model.rows import FamilyModel

_ROWS_AT_ONCE = 2048
_SIMULATED_CELLS = 400_000


def _row_jets(model: FamilyModel, points: Floats, owners: Ints, steps: Floats | None = None) -> Floats:
    """(points, jet, rows): each row's jet in the predictors and scalars."""
    evaluator, likelihood = model.evaluator, model.likelihood
    if not likelihood.numerical:
        return evaluator.run(likelihood.for_row_jets, points, owners)[1]
    program, count = likelihood.for_row_jets, len(model.designs)
    etas = [
        design.predictor(points[:, place], owners)
        for design, place in zip(model.designs, evaluator.places, strict=True)
    ]
    columns = [column if len(column) == 1 else column[owners] for column in evaluator.prepared(program)]
    constants = evaluator.constants[owners % len(evaluator.constants)]

    def values(shift: Floats) -> Floats:
        moved = [eta + shift[j] for j, eta in enumerate(etas)]
        scalars = points[:, evaluator.first_scalar :] + shift[count:]
        return program.run(scalars, np.arange(len(points)), constants, columns + moved)[1][:, 0]

    size = len(likelihood.variables)
    axes, centre = np.diag(_steps(values, size) if steps is None else steps), values(np.zeros(size))
    lengths = axes.diagonal()
    up, down = ([values(sign * axis) for axis in axes] for sign in (1, -1))
    first = [(up[j] - down[j]) / (2 * lengths[j]) for j in range(size)]
    bends = [up[j] + down[j] - 2 * centre for j in range(size)]
    second = {(j, j): bends[j] / lengths[j] ** 2 for j in range(size)}
    for j, k in combinations(range(size), 2):
        both = values(axes[j] + axes[k]) + values(-axes[j] - axes[k]) - 2 * centre
        second[j, k] = second[k, j] = (both - bends[j] - bends[k]) / (2 * lengths[j] * lengths[k])
    return np.stack([centre, *first, *[second[j, k] for j in range(size) for k in range(size)]], axis=1)


def _steps(values: Callable[[Floats], Floats], size: int) -> Floats:
    """Steps that change a typical row's log-likelihood by about 1e-4."""
    steps, centre = np.full(size, 1e-4), values(np.zeros(size))
    for j in range(size):
        for _ in range(12):
            change = abs(values(np.eye(size)[j] * steps[j]) - centre)
            typical = np.median(np.where(np.isfinite(change), change, 1))
            steps[j] *= np.clip(1e-4 / (typical + 1e-300), 1e-4, 1e4)
            if 1e-5 < typical < 1e-3:
                break
    return steps


def _as_rows(model: FamilyModel, jets: Floats, owner: int = 0) -> RowDerivatives:
    size, width = len(model.likelihood.variables), jets.shape[1]
    first_scalar = model.evaluator.first_scalar
    scalars = range(first_scalar, model.reach.size)
    designs = [design.matrix[owner % len(design.matrix)] for design in model.designs] + [
        np.ones((1, width)) for _ in scalars
    ]
    places = model.evaluator.places + [slice(j, j + 1) for j in scalars]
    return RowDerivatives(
        jets[0], jets[1 : 1 + size], jets[1 + size :].reshape(size, size, width), designs, places
    )


def row_derivatives(model: FamilyModel, point: Floats) -> RowDerivatives:
    return _as_rows(model, _row_jets(model, point[None], FIRST)[0])


def row_weights(model: FamilyModel, point: Floats, rows: RowDerivatives) -> RowDerivatives:
    """The rows' derivatives, with minus their weights in iterated least squares as the second ones."""
    if not model.layout.nonlinear:
        return rows
    if model.likelihood.numerical:
        return replace(
            rows, second=-expected_rows(model, point, lambda first, second: first[:, None] * first)
        )
    return _as_rows(
        model, model.evaluator.run(model.likelihood.for_straight_row_jets, point[None], FIRST)[1][0]
    )


def node_pieces(model: FamilyModel, point: Floats) -> Iterator[tuple[Ints, Floats, FamilyModel]]:
    """Pieces of a model whose rows are quadrature nodes: each node's row, its probability, the model."""
    shared = model.layout.is_plain and set(model.columns) <= {"y", WEIGHT.data}
    for span in slices(1 if shared else model.y.shape[1], _ROWS_AT_ONCE):
        part = model.take(np.arange(span.start, span.stop))
        arguments = list(
            np.broadcast_to(
                part.arguments(point[None], FIRST)[0], (len(model.family.arguments), part.y.shape[1])
            )
        )
        limits = [{**part.constants, **part.columns}.get(node.data) for node in (SEEN_ABOVE, SEEN_UP_TO)]
        if limits[0] is None and limits[1] is None:
            nodes = model.family.expectation_nodes(arguments)
        else:
            low, high = (
                np.broadcast_to(end if limit is None else limit.ravel(), part.y.shape[1])
                for limit, end in zip(limits, (-np.inf, np.inf), strict=True)
            )
            density = model.family.density
            nodes = density.integrate(low, high, arguments, *density.locate(arguments, len(low)))[1]
        at_nodes = part.take(nodes.owner)
        yield (
            span.start + nodes.owner,
            nodes.probability,
            replace(at_nodes, columns=at_nodes.columns | {"y": nodes.x[None]}),
        )


def expected_rows(model: FamilyModel, point: Floats, function: Callable[[Floats, Floats], Floats]) -> Floats:
    """(..., rows): the expectation in each row of function(first, second derivatives).

    It is a quadrature over the response. With censoring it is an average over simulated data.
    """
    size, width = len(model.likelihood.variables), model.y.shape[1]

    def apply(jets: Floats) -> Floats:
        values = function(jets[1 : 1 + size], jets[1 + size :].reshape(size, size, *jets.shape[1:]))
        return np.where(np.isfinite(values), values, 0)

    if model.kinds != {"exact"}:
        count = max(100, _SIMULATED_CELLS // width)
        single = replace(
            model, columns={name: column for name, column in model.columns.items() if name != WEIGHT.data}
        )
        generator, total = np.random.default_rng(0), 0.0
        for batch in slices(count, max(1, _SIMULATED_CELLS // width)):
            simulated = (model if model.n == width else single).simulate(
                point, generator, batch.stop - batch.start
            )
            jets = _row_jets(simulated, np.tile(point, (simulated.count, 1)), np.arange(simulated.count))
            total += apply(jets.swapaxes(0, 1)).sum(axis=-2)
        return total / count  # type: ignore[return-value]
    pieces = []
    for rows, probability, at_nodes in node_pieces(model, point):
        terms = apply(_row_jets(at_nodes, point[None], FIRST)[0]) * probability
        sums = [np.bincount(rows - rows.min(), term) for term in terms.reshape(-1, len(rows))]
        pieces.append(np.reshape(sums, (*terms.shape[:-1], -1)))
    result = np.concatenate(pieces, axis=-1)
    return np.broadcast_to(result, (*result.shape[:-1], width))


def information(model: FamilyModel, points: Floats, owners: Ints) -> Floats:
    """The expected outer product of the score."""
    objective = model.objective
    if objective.has_edges and not (objective.has_kinks or model.layout.below_data):
        raise ModelError("The support moves with the parameters, so the expected information does not exist.")
    weights = np.ones_like(model.y[:1]) if model.weights is None else model.weights
    totals = np.broadcast_to(weights.sum(axis=1), model.count)[owners]
    if (
        model.layout.is_plain
        and set(model.columns) <= {"y", WEIGHT.data}
        and model.count > 1
        and not model.constants.keys() & {SEEN_ABOVE.data, SEEN_UP_TO.data}
    ):
        parts = slices(len(points), _ROWS_AT_ONCE)
        each = np.concatenate([_plain_information(model, points[part], owners[part]) for part in parts])
        return each * totals[:, None, None]  # type: ignore[no-any-return]
    matrices = []
    for point, owner in zip(points, owners.tolist(), strict=True):
        one = model.select(slice(owner, owner + 1)) if model.count > 1 else model
        by_row = expected_rows(one, point, lambda first, second: first[:, None] * first)
        frame = _as_rows(one, np.empty((1 + len(by_row) * (1 + len(by_row)), by_row.shape[-1])))
        matrices.append(frame.total(by_row * weights[owner % len(weights)]))
    return np.array(matrices)


def _plain_information(model: FamilyModel, points: Floats, owners: Ints) -> Floats:
    """One observation's information for each of many problems, with every node as a problem of one row."""
    nodes = model.family.expectation_nodes(list(model.arguments(points, owners)[:, :, 0].T))
    constants = {
        name: values if len(values) == 1 else values[owners[nodes.owner]]
        for name, values in model.constants.items()
    }
    at_nodes = replace(model, columns={"y": nodes.x[:, None]}, constants=constants)
    size = points.shape[1]
    scores = np.nan_to_num(
        _row_jets(at_nodes, points[nodes.owner], np.arange(len(nodes.x)))[:, 1 : 1 + size, 0]
    )
    sums = [
        np.bincount(nodes.owner, a * b * nodes.probability, len(points)) for a in scores.T for b in scores.T
    ]
    return np.array(sums, float).T.reshape(-1, size, size)
