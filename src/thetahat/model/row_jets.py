"""A family model's derivatives, row by row."""

from __future__ import annotations

from collections.abc import Callable
from itertools import combinations
from typing import TYPE_CHECKING

import numpy as np

from thetahat.arrays import Floats, Ints
from thetahat.calculus.program import FIRST
from thetahat.model.protocol import RowDerivatives

if TYPE_CHECKING:
    from thetahat.model.rows import FamilyModel


def row_jets(model: FamilyModel, points: Floats, owners: Ints) -> Floats:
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
    axes, centre = np.diag(_steps(values, size)), values(np.zeros(size))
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


def as_rows(model: FamilyModel, jets: Floats) -> RowDerivatives:
    size, width = len(model.likelihood.variables), jets.shape[1]
    first_scalar = model.evaluator.first_scalar
    scalars = range(first_scalar, model.reach.size)
    designs = [design.matrix[0] for design in model.designs] + [np.ones((1, width)) for _ in scalars]
    places = model.evaluator.places + [slice(j, j + 1) for j in scalars]
    return RowDerivatives(
        jets[0], jets[1 : 1 + size], jets[1 + size :].reshape(size, size, width), designs, places
    )


def row_derivatives(model: FamilyModel, point: Floats) -> RowDerivatives:
    return as_rows(model, row_jets(model, point[None], FIRST)[0])
