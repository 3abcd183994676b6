"""The expectations, over the data, of a family model's derivatives."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from thetahat.arrays import Floats, Ints
from thetahat.calculus.program import FIRST
from thetahat.errors import ModelError
from thetahat.model.design import Design
from thetahat.model.interpolation import interpolated
from thetahat.model.likelihood import SEEN_ABOVE, SEEN_UP_TO, WEIGHT, Y
from thetahat.model.predictors import offset_name
from thetahat.model.protocol import RowDerivatives
from thetahat.model.row_jets import as_rows, row_jets
from thetahat.native.gram import weighted_gram
from thetahat.native.threads import slices

if TYPE_CHECKING:
    from thetahat.families.density import Nodes
    from thetahat.model.rows import FamilyModel

_ROWS_AT_ONCE = 2048
_SIMULATED_CELLS, _CELLS_AT_ONCE = 400_000, 2**22
_ONE_COLUMN = Design([""], np.ones((1, 1, 1)), np.eye(1), np.eye(1))

# A row's first derivatives (variables, ...) and second ones (variables, variables, ...) -> any array
OfJets = Callable[[Floats, Floats], Floats]


def row_weights(model: FamilyModel, point: Floats, rows: RowDerivatives) -> RowDerivatives:
    """The rows' derivatives, with minus their weights in iterated least squares as the second ones."""
    if not model.layout.nonlinear:
        return rows
    if model.likelihood.numerical:
        return replace(rows, second=-expected_rows(model, point, outer_product))
    return as_rows(
        model, model.evaluator.run(model.likelihood.for_straight_row_jets, point[None], FIRST)[1][0]
    )


def outer_product(first: Floats, second: Floats) -> Floats:
    """Its expectation is the information."""
    return first[:, None] * first


def _nodes(model: FamilyModel, points: Floats, owners: Ints) -> Nodes:
    """For each point and row in turn, nodes of the response's distribution within its truncation limits."""
    shape, known = (len(points), model.rows), {**model.constants, **model.columns}
    arguments = [
        np.broadcast_to(each, shape).ravel() for each in model.arguments(points, owners).swapaxes(0, 1)
    ]
    if not known.keys() & {SEEN_ABOVE.data, SEEN_UP_TO.data}:
        return model.family.expectation_nodes(arguments)
    limits = [
        known.get(node.data, np.full(1, end)) for node, end in ((SEEN_ABOVE, -np.inf), (SEEN_UP_TO, np.inf))
    ]
    low, high = (
        np.broadcast_to(each.reshape(len(each), -1)[owners % len(each)], shape).ravel() for each in limits
    )
    density = model.family.density
    return density.integrate(low, high, arguments, *density.locate(arguments, len(low)))[1]


def node_pieces(model: FamilyModel, point: Floats) -> Iterator[tuple[Ints, Floats, FamilyModel]]:
    """Pieces of a model whose rows are quadrature nodes: each node's row, its probability, the model."""
    shared = model.layout.is_plain and set(model.columns) <= {Y.data, WEIGHT.data}
    for span in slices(1 if shared else model.rows, _ROWS_AT_ONCE):
        part = model.take(np.arange(span.start, span.stop))
        nodes = _nodes(part, point[None], FIRST)
        at_nodes = part.take(nodes.owner)
        yield (
            span.start + nodes.owner,
            nodes.probability,
            replace(at_nodes, columns=at_nodes.columns | {Y.data: nodes.x[None]}),
        )


def _applied(function: OfJets, model: FamilyModel, jets: Floats) -> Floats:
    size = len(model.likelihood.variables)
    values = function(jets[1 : 1 + size], jets[1 + size :].reshape(size, size, *jets.shape[1:]))
    return np.where(np.isfinite(values), values, 0)


def _sums(terms: Floats, owner: Ints, count: int) -> Floats:
    sums = [np.bincount(owner, term, count) for term in terms.reshape(-1, len(owner))]
    return np.reshape(sums, (*terms.shape[:-1], count))


def _by_simulation(model: FamilyModel, point: Floats, function: OfJets) -> Floats:
    model = replace(model, columns={key: item for key, item in model.columns.items() if key != WEIGHT.data})
    count, generator = max(100, _SIMULATED_CELLS // model.rows), np.random.default_rng(0)

    def total(size: int) -> Floats:
        simulated = model.simulate(point, generator, size)
        jets = row_jets(simulated, np.tile(point, (size, 1)), np.arange(size))
        return _applied(function, model, jets.swapaxes(0, 1)).sum(axis=-2)  # type: ignore[no-any-return]

    batches = slices(count, max(1, _SIMULATED_CELLS // model.rows))
    return np.asarray(sum(total(batch.stop - batch.start) / count for batch in batches))


def _row_by_row(model: FamilyModel, point: Floats, function: OfJets) -> Floats:
    pieces = []
    for rows, probability, at_nodes in node_pieces(model, point):
        terms = _applied(function, model, row_jets(at_nodes, point[None], FIRST)[0]) * probability
        pieces.append(_sums(terms, rows - rows.min(), int(np.ptp(rows)) + 1))
    return np.concatenate(pieces, axis=-1)


def has_one_law(model: FamilyModel) -> bool:
    """Whether the rows' distributions differ through nothing but their linear predictors."""
    offsets = map(offset_name, model.layout.linear)
    return not model.is_censored and set(model.columns) <= {Y.data, WEIGHT.data, *offsets}


def _at_variables(unit: FamilyModel, function: OfJets, variables: Floats) -> tuple[Floats, Floats]:
    """Expectations of the function and of its size, in a model of one row. Each node is a problem."""
    parts, owners = [], np.arange(variables.shape[1]) % unit.count
    for span in slices(len(owners), _ROWS_AT_ONCE):
        points = variables[:, span].T
        nodes = _nodes(unit, points, owners[span])
        own = unit.select(owners[span][nodes.owner])
        at_nodes = replace(own, columns=own.columns | {Y.data: nodes.x[:, None]})
        jets = row_jets(at_nodes, points[nodes.owner], np.arange(len(nodes.x)))[:, :, 0].T
        terms = _applied(function, unit, jets).reshape(-1, len(nodes.x)) * nodes.probability
        parts.append([_sums(each, nodes.owner, len(points)) for each in (terms, abs(terms))])
    values, sizes = np.concatenate(parts, axis=-1)
    return values, sizes


def _by_predictors(model: FamilyModel, points: Floats, owners: Ints, function: OfJets) -> Floats:
    """(..., points, rows or 1), where the model has one law: a smooth function of a row's few variables."""
    evaluator, width = model.evaluator, model.rows if model.designs else 1
    variables = np.empty((len(model.likelihood.variables), len(points), width))
    variables[len(model.designs) :] = points[:, evaluator.first_scalar :].T[:, :, None]
    columns = {Y.data: model.y[:1, :1]}
    for row, name, design, place in zip(
        variables, model.layout.linear, model.designs, evaluator.places, strict=False
    ):
        row[:] = design.predictor(points[:, place], owners)
        if (offset := model.columns.get(offset_name(name))) is not None:
            row += offset[owners % len(offset)]
            columns[offset_name(name)] = np.zeros((1, 1))
    constants = {
        name: item if len(item) == 1 else np.repeat(item[owners], width)
        for name, item in model.constants.items()
    }
    unit = replace(model, columns=columns, constants=constants, designs=[_ONE_COLUMN] * len(model.designs))
    expect, flat = partial(_at_variables, unit, function), variables.reshape(len(variables), -1)
    values = interpolated(expect, flat) if unit.count == 1 else expect(flat)[0]
    shape = function(np.zeros((len(flat), 1)), np.zeros((len(flat), len(flat), 1))).shape[:-1]
    return values.reshape(*shape, len(points), width)


def expected_rows(model: FamilyModel, point: Floats, function: OfJets) -> Floats:
    """(..., rows): the expectation in each row of function(first, second derivatives).

    It is a quadrature over the response. With censoring it is an average over simulated data.
    """
    if model.is_censored:
        return _by_simulation(model, point, function)
    if model.designs and has_one_law(model) and not model.likelihood.is_slow:
        return _by_predictors(model, point[None], FIRST, function)[..., 0, :]
    result = _row_by_row(model, point, function)
    return np.broadcast_to(result, (*result.shape[:-1], model.rows))


def _chained(model: FamilyModel, by_row: Floats, owners: Ints) -> Floats:
    """(points, coordinates, coordinates): the weighted sums of (variables, variables, points, rows or 1)."""
    if model.weights is not None:
        by_row = by_row * model.weights[owners % len(model.weights)]
    elif by_row.shape[-1] < model.rows:
        by_row = by_row * model.rows
    designs = [
        design.matrix if len(design.matrix) == 1 else design.matrix[owners] for design in model.designs
    ]
    designs += [np.ones((1, 1, by_row.shape[-1]))] * (len(by_row) - len(designs))

    def within(span: slice) -> Floats:
        parts = [design[..., span] for design in designs]
        return np.block(
            [
                [weighted_gram(left, right, each[:, span]) for right, each in zip(parts, row, strict=True)]
                for left, row in zip(parts, by_row, strict=True)
            ]
        )

    return np.asarray(sum(map(within, slices(by_row.shape[-1], 8 * _ROWS_AT_ONCE))))


def information(model: FamilyModel, points: Floats, owners: Ints) -> Floats:
    """The expected outer product of the score."""
    objective = model.objective
    if objective.has_edges and not (objective.has_kinks or model.layout.below_data):
        raise ModelError("The support moves with the parameters, so the expected information does not exist.")

    def for_batch(span: slice) -> Floats:
        if has_one_law(model) and not (model.likelihood.is_slow and (model.designs or len(points) == 1)):
            by_row = _by_predictors(model, points[span], owners[span], outer_product)
        else:
            each = [
                expected_rows(model.select(slice(owner, owner + 1)), point, outer_product)
                for point, owner in zip(points[span], owners[span].tolist(), strict=True)
            ]
            by_row = np.stack(each, axis=2)
        return _chained(model, by_row, owners[span])

    cells = model.rows * max(len(model.likelihood.variables) ** 2, model.reach.size)
    return np.concatenate([for_batch(span) for span in slices(len(points), max(1, _CELLS_AT_ONCE // cells))])
