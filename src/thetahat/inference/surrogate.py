"""Many constrained fits for a quantity that is slow to evaluate, such as a quantile by quadrature.

They climb under its second-order expansion. One exact value at each result then shows how far the
expansion was off: a small miss is made up by moving the target, and a large one is fitted exactly.
"""

from dataclasses import replace

import numpy as np

from thetahat.arrays import Floats
from thetahat.calculus import Node, number, symbol
from thetahat.families.domains import Domain, positive, real
from thetahat.inference.constraint import Held, maximum_given
from thetahat.inference.quantity import Quantity
from thetahat.model.protocol import Model

_SMALL_MISS = 0.05  # standard errors


def _move(node: Node, domain: Domain, centre: float, turn: float) -> tuple[Node, float]:
    """A measure of an input's change that has slope 1 at the centre, and its second derivative there.

    For a positive input it is the power that comes nearest to having `turn` for that derivative.
    """
    if domain != positive:
        return node - centre, 0.0
    power = float(np.clip(np.nan_to_num(1 + turn * centre, nan=1), -2, 2)) + 1e-9
    return number(centre / power * np.expm1(power * np.log(node / centre))), (power - 1) / centre


def _expansion(quantity: Quantity, model: Model, parameters: Floats) -> Quantity | None:
    """Powers take up most of the curvature, so that it is exact in a location or a scale, and levels off
    where the quantity does."""
    [value], [slopes], [bends] = quantity.in_inputs(parameters[None])
    if not np.isfinite(value + slopes.sum() + bends.sum()):
        return None
    moves = []
    for index, row in enumerate(quantity.mix):
        read = np.flatnonzero(row)
        domain = model.domains[read[0]] if row[read].tolist() == [1] else real
        centre, turn = float(row[read] @ parameters[read]), bends[index, index] / slopes[index]
        move, taken = _move(symbol(f"input {index}"), domain, centre, turn)
        bends[index, index] -= taken * slopes[index]
        moves.append(move)
    graph = number(value)
    for move, slope, halves in zip(moves, slopes.tolist(), (bends / 2).tolist(), strict=True):
        graph += move * (slope + sum(half * other for half, other in zip(halves, moves, strict=True)))
    return replace(quantity, domain=real, graph=graph, row=None)


def maximum_at_truth(model: Model, quantity: Quantity, target: float, truth: Floats, lengths: Floats) -> Held:
    """Each problem's maximum with the quantity at the target, which is its value at each true point."""
    owners, targets = np.arange(len(truth)), np.full((len(truth), 1), target)
    near = _expansion(quantity, model, model.parameters(truth[:1], owners[:1])[0][0])
    if near is None:
        return maximum_given(model, [quantity], targets, truth[:, None], owners, lengths)
    rough = maximum_given(model, [near], targets, truth[:, None], owners, lengths)
    misses = quantity.linked(model, rough.points, owners) - target
    error = np.linalg.norm(near.jets(model, truth[:1], owners[:1])[1][0] * lengths)
    small = rough.settled & (abs(misses) < _SMALL_MISS * error)
    result, starts = Held.not_found(truth), np.stack([rough.points, truth], axis=1)
    if len(index := owners[small]):
        moved = targets[index] - misses[index, None]
        result.improve(index, maximum_given(model, [near], moved, starts[index, :1], index, lengths))
    if len(index := owners[~small]):
        result.improve(
            index, maximum_given(model, [quantity], targets[index], starts[index, ::-1], index, lengths)
        )
    return result
