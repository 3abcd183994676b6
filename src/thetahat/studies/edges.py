"""Expectations under a density that fades at a moving edge, where the scores grow without bound.

Much of the information can lie nearer to the edge than floats resolve. The integrand is a power of the
distance there, so shells that halve it make a geometric series, whose sum is known from its last terms.
"""

from collections.abc import Collection

import numpy as np

from thetahat.arrays import Floats
from thetahat.calculus.program import FIRST
from thetahat.model.likelihood import Y
from thetahat.model.rows import FamilyModel

_AGREEMENT = 1e-3  # between the sums from the last shells and from earlier ones


def _edge(model: FamilyModel, arguments: list[Floats], inside: float, side: int) -> float:
    """The last possible value on one side of a possible one."""
    places = inside + side * np.r_[0, np.spacing(abs(inside) + 1e-290) * 2.0 ** np.arange(1000)]
    for _ in range(12):
        possible = np.isfinite(model.family.compute(model.family.log_density, places, arguments))
        last = int(np.logical_and.accumulate(possible[:-1]).sum()) - 1
        places = np.linspace(places[last], places[last + 1], 65)
    return float(places[0])


def _rest(terms: Floats) -> Floats:
    """What follows the terms of a geometric series: NaN if it diverges."""
    ratio = np.nan_to_num(terms[..., -1] / terms[..., -2]).clip(0, None)
    return np.where(ratio < 1, terms[..., -1] * ratio / (1 - ratio), np.nan)


def products_to_edges(model: FamilyModel, point: Floats, sides: Collection[int]) -> Floats | None:
    """As `expected_rows` of the score's outer product in one row, or None if the series does not settle.

    `sides` has -1 if the support's lower end moves, and 1 if its upper end does.
    """
    arguments, density = list(model.arguments(point[None], FIRST)[0]), model.family.density
    low, middle, high = density.quantile(np.array([0.25, 0.5, 0.75]), [each.repeat(3) for each in arguments])
    cuts = {-1: np.array([-np.inf]), 1: np.array([np.inf])}
    for side in sides:
        edge = _edge(model, arguments, middle, side)
        gap = min(abs(edge - middle) / 2, high - low)
        # Half the digits go to reaching the power law, and half to resolving the distance.
        shells = max(6, int(np.log2(gap / np.spacing(max(abs(edge), abs(middle), gap))) / 2))
        cuts[side] = edge - side * gap * 0.5 ** np.arange(shells)
    ends = np.concatenate([cuts[-1][::-1], cuts[1]])
    each = [argument.repeat(len(ends) - 1) for argument in arguments]
    log_masses, nodes = density.integrate(ends[:-1], ends[1:], each, *density.locate(each, len(ends) - 1))
    scores = model.take(0 * nodes.owner).with_columns({Y.data: nodes.x[None]}).row_derivatives(point).first
    terms = np.nan_to_num(scores[:, None] * scores) * (nodes.probability * np.exp(log_masses[nodes.owner]))
    pieces = terms @ (nodes.owner[:, None] == np.arange(len(log_masses)))
    total: Floats = pieces.sum(axis=-1)
    for side in sides:
        outward = pieces[..., ::side]
        rest, sooner = _rest(outward), _rest(outward[..., :-2]) - outward[..., -2:].sum(axis=-1)
        total += np.where(np.isfinite(rest), rest, 0)
        if not (abs(rest - sooner).diagonal() <= _AGREEMENT * total.diagonal()).all():
            return None
    return total[..., None]
