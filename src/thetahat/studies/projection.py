"""What a wrong model converges to: its member nearest the truth in Kullback-Leibler divergence.

That is a weighted fit to the truth's quadrature nodes, and the sandwich there is the estimate's variance
(White, 1982).
"""

import math
from dataclasses import dataclass

import numpy as np

from thetahat.arrays import Floats
from thetahat.calculus.program import FIRST
from thetahat.errors import ModelError
from thetahat.inference.fitted import Fitted
from thetahat.model.expectation import node_pieces
from thetahat.model.likelihood import SEEN_ABOVE, SEEN_UP_TO, UPPER, WEIGHT, Y
from thetahat.model.maximum import find_maximum
from thetahat.model.rows import FamilyModel
from thetahat.resampling.chunks import Streams
from thetahat.solver import Status
from thetahat.studies.population import Population, resized, rows_are_alike

_TOTAL = 1e6  # the nodes' weight: the solver stops within a small part of a standard error
_MOST_INTEGRATED_ROWS, SIMULATED_ROWS = 2000, 2_000_000
_NEGLIGIBLE, _REMOTE = 1e-9, 1e-18  # probabilities


class NoLimit(ModelError):
    """The model can be fitted to every sample, but its estimates settle nowhere."""


@dataclass(frozen=True)
class Projection:
    parameters: Floats
    covariance: Floats  # times n; NaN where the sandwich does not apply
    is_simulated: bool


def _weighted(rows: FamilyModel, y: Floats, shares: Floats) -> FamilyModel:
    return rows.with_columns({Y.data: y[None], WEIGHT.data: shares[None] * (_TOTAL / shares.sum())})


def _supported(nodes: FamilyModel, population: Population) -> FamilyModel:
    support, y = nodes.family.support, nodes.y[0]
    inside = support.contains(y) | (y < nodes.columns.get(UPPER.data, nodes.y)[0])
    if (lost := nodes.columns[WEIGHT.data][0, ~inside].sum() / _TOTAL) > _NEGLIGIBLE:
        raise ModelError(
            f"{nodes.family.name} needs {support.describe('y')}, which {100 * lost:.3g}% of draws from "
            f"{population.words} are not. Take a model whose support holds the truth's."
        )
    return nodes.take(np.flatnonzero(inside)).with_columns({})


def _nodes(population: Population, model: FamilyModel) -> FamilyModel:
    pieces = [(rows, at.y[0], share) for rows, share, at in node_pieces(population.model, population.point)]
    rows, y, shares = map(np.concatenate, zip(*pieces, strict=True))
    return _weighted(model.take(rows), y, shares)


def _simulated(population: Population, model: FamilyModel) -> FamilyModel:
    n = model.rows * math.ceil(SIMULATED_ROWS / model.rows)
    drawn = population.resized(n).draw(resized(model, n), Streams().generator(), 1)
    return _weighted(drawn, drawn.y[0], np.ones(n))


def _cut_at(population: Population, model: FamilyModel, cuts: Floats) -> FamilyModel:
    """Nodes of one distribution, from a quadrature of its own between each pair of cuts."""
    source, known = population.model, population.model.constants
    low, high = np.ravel(known.get(SEEN_ABOVE.data, -np.inf)), np.ravel(known.get(SEEN_UP_TO.data, np.inf))
    ends = np.unique(np.concatenate([low, np.clip(cuts, low, high), high]))
    arguments = list(np.repeat(source.arguments(population.point[None], FIRST)[0], len(ends) - 1, axis=1))
    density = source.family.density
    masses, nodes = density.integrate(
        ends[:-1], ends[1:], arguments, *density.locate(arguments, len(ends) - 1)
    )
    return _weighted(model.take(0 * nodes.owner), nodes.x, nodes.probability * np.exp(masses[nodes.owner]))


def _fitted(nodes: FamilyModel, near: Floats | None = None) -> Fitted:
    point = None if near is None else nodes.working(near[None], FIRST)
    return Fitted.at(nodes, find_maximum(nodes, nodes.origin.start, point))


def _between_nodes(population: Population, model: FamilyModel, fitted: Fitted) -> Fitted:
    """A maximum on a kink, such as a median, falls on a node. So the nodes are made ever closer there."""
    rows = fitted.rows_for("The projection")
    assert isinstance(rows, FamilyModel)
    quartiles = np.quantile(
        rows.y[0], [0.25, 0.75], weights=rows.columns[WEIGHT.data][0], method="inverted_cdf"
    )
    for width in np.ptp(quartiles) * 0.02 ** np.arange(4):
        cuts = fitted.parameters[:, None] + width * np.linspace(-0.2, 0.2, 21)
        fitted = _fitted(_supported(_cut_at(population, model, cuts.ravel()), population))
    return fitted


def _sandwich(fitted: Fitted, nodes: FamilyModel) -> Floats:
    if nodes.objective.has_kinks:  # the curvature is the true density at the kink, which no node shows
        return np.full((len(nodes.names),) * 2, np.nan)
    rows, bread = nodes.row_derivatives(fitted.point), fitted.curvature.working_cov
    meat = rows.total(rows.first[:, None] * rows.first * nodes.columns[WEIGHT.data][0])
    return fitted.curvature.cov(bread @ meat @ bread)[0] * _TOTAL  # type: ignore[no-any-return]


def project(population: Population, model: FamilyModel) -> Projection:
    """`model` has the population's rows."""
    if alike := rows_are_alike(population.model) and rows_are_alike(model):
        population, model = population.resized(1), resized(model, 1)
    plain = population.model.layout.is_plain and set(population.model.columns) == {Y.data}
    simulates = model.is_censored or model.rows > _MOST_INTEGRATED_ROWS or plain != alike
    nodes = _supported((_simulated if simulates else _nodes)(population, model), population)
    fitted = _fitted(nodes)
    if fitted.solution.status[0] == Status.INFEASIBLE:
        raise ModelError(
            f"No member of {model.family.name} allows every value of {population.words}. "
            "Check the supports, and fixed=."
        )
    bulk = np.flatnonzero(nodes.columns[WEIGHT.data][0] > _REMOTE * _TOTAL / model.rows)
    trimmed = fitted if len(bulk) == nodes.rows else _fitted(nodes.take(bulk), fitted.parameters)
    if not (fitted.solution.settled[0] and abs(trimmed.loglik - fitted.loglik) < 0.02 * _TOTAL):
        raise NoLimit(
            f"{model.family.name} has no pseudo-true value under {population.words}: the expected "
            "log-likelihood has no finite maximum, so the estimates settle nowhere."
        )
    covariance = _sandwich(fitted, nodes)
    if alike and model.objective.has_kinks and not population.model.family.support.discrete:
        fitted = _between_nodes(population, model, fitted)
    runs_off = fitted.curvature.at_limit[0] & ~fitted.curvature.converged[0]
    heading = fitted.parameters - nodes.parameters(fitted.solution.starts, FIRST)[0][0]
    ends = [domain.high if up > 0 else domain.low for domain, up in zip(model.domains, heading, strict=True)]
    return Projection(np.where(runs_off, ends, fitted.parameters), covariance, simulates)
