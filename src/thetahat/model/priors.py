"""A model with a prior: its maximum is the posterior's mode."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np

from thetahat.arrays import Floats, Ints
from thetahat.errors import ModelError
from thetahat.model.charts import Chart
from thetahat.model.design import Design
from thetahat.model.jeffreys import jeffreys
from thetahat.model.penalised import Penalised, Penalty
from thetahat.model.prior_statements import statement_of
from thetahat.model.prior_terms import GraphPenalty, log_stretches
from thetahat.model.protocol import Model, SummedModel
from thetahat.model.rows import FamilyModel

_SCATTERED = 256
_CELLS = 2**20


def _with_aliased(design: Design) -> Design:
    """With coordinates for the directions that the rows say nothing of, since a prior may."""
    if design.size == len(design.names):
        return design
    sizes = abs(design.to_coordinates).max(axis=0, initial=0)
    sizes = np.where(sizes > 0, sizes, 1)
    null = np.linalg.svd(design.to_coordinates / sizes)[2][design.size :]
    forward = np.hstack([design.to_coefficients, null.T / sizes[:, None]])
    matrix = np.pad(design.matrix, [(0, 0), (0, len(null)), (0, 0)])
    return Design(design.names, matrix, forward, np.linalg.inv(forward))


@dataclass(frozen=True)
class Prior:
    """`measure` are the terms of its density in working coordinates. `cost` is as for `pass_cost`."""

    words: str
    measure: Sequence[Penalty]
    medians: Mapping[str, float]
    cost: float


class WithPrior(Penalised):
    def __init__(self, model: Model, penalties: Sequence[Penalty], prior: Prior) -> None:
        super().__init__(model, penalties)
        self.prior = prior

    def in_coordinates(self) -> Model:
        """The model whose objective is the posterior's log-density in working coordinates."""
        return cast(Model, WithPrior(self._model, self.prior.measure, self.prior))

    def _at_medians(self, points: Floats, owners: Ints) -> Floats:
        parameters = self._model.parameters(points, owners)[0]
        for position, name in enumerate(self._model.names):
            parameters[:, position] = self.prior.medians.get(name, parameters[:, position])
        moved = self._model.working(parameters, owners)
        return np.where(np.isfinite(moved), moved, points)

    def _allowed(self, points: Floats, owners: Ints) -> Floats:
        """The points, with each that is ruled out moved to the best of many scattered about it."""
        generator, points = np.random.default_rng(0), points.copy()
        spreads = np.geomspace(0.03, 30, _SCATTERED)[:, None]
        lost = np.flatnonzero(~np.isfinite(self.objective.values(points, owners)))
        for _ in range(8):
            if not len(lost):
                break
            noise = spreads * generator.standard_normal((_SCATTERED, points.shape[1]))
            noise *= generator.random(noise.shape) < 0.7
            for part in np.array_split(lost, 1 + len(lost) * noise.size // _CELLS):
                sizes = np.where(np.isfinite(self.reach), 1, abs(points[part]) + 1)
                tried = points[part, None] + sizes[:, None] * noise
                values = self.objective.values(
                    tried.reshape(-1, points.shape[1]), np.repeat(owners[part], _SCATTERED)
                ).reshape(tried.shape[:2])
                values = np.where(np.isfinite(values), values, -np.inf)
                best = tried[np.arange(len(part)), values.argmax(axis=1)]
                points[part] = np.where(values.max(axis=1, keepdims=True) > -np.inf, best, points[part])
            lost = lost[~np.isfinite(self.objective.values(points[lost], owners[lost]))]
        return points

    def starts(self, given: Mapping[str, float]) -> Floats:
        """Where the data point, and where the prior does: in a conflict there may be a mode near each."""
        starts, owners = self._model.starts(given), np.arange(self._model.count)
        if self.prior.medians:
            starts = np.concatenate([starts, self._at_medians(starts[:, 0], owners)[:, None]], axis=1)
        values = self.objective.values(
            starts.reshape(-1, starts.shape[2]), np.repeat(owners, starts.shape[1])
        )
        if len(lost := np.flatnonzero(~np.isfinite(values).reshape(starts.shape[:2]).any(axis=1))):
            starts[lost, -1] = self._allowed(starts[lost, -1], lost)
        return starts

    def canonical(self, points: Floats, owners: Ints) -> Floats | None:
        """Points that are equivalent for the likelihood stay so only under a symmetric prior."""
        moved = self._model.canonical(points, owners)
        if moved is None:
            return None
        before, after = (self.objective.values(each, owners) for each in (points, moved))
        return np.where((after >= before - 1e-9 * (1 + abs(before)))[:, None], moved, points)


def with_prior(model: Model, prior: Any, jacobian: bool = True) -> Model:
    """The model times the prior, for one problem or a batch.

    Where a design is collinear the result has more coordinates than `model`.
    """
    if not isinstance(jacobian, bool | np.bool_):
        raise ModelError(f"jacobian= takes True or False, not {jacobian!r:.60}.")
    form = cast(FamilyModel, cast(SummedModel, model).sample)
    chart = Chart(form)
    statement = statement_of(prior, chart, form.names)
    if form is not model and (statement.is_jeffreys or model.unidentified):
        cause = "Jeffreys' prior" if statement.is_jeffreys else "A prior on collinear columns"
        raise ModelError(f"{cause} needs the rows in memory. State another prior, or compute the frame.")
    stretches, words, cost = log_stretches(form), statement.words, 0.0
    if statement.is_jeffreys:
        half_log_information, cost = jeffreys(form)
        measure: list[Penalty] = [half_log_information]
        change = chart.log_jacobian(None) if not jacobian else None
        terms = [-term for term in stretches] + ([] if change is None else [-change])
        mode = [*measure, GraphPenalty(form, terms)]
    else:
        if model.unidentified:
            model = form = replace(form, designs=[_with_aliased(design) for design in form.designs])
        change = chart.log_jacobian(statement.names)
        measure = [GraphPenalty(form, [*statement.log_densities, change, *stretches])]
        mode = [GraphPenalty(form, [*statement.log_densities, *[change] * bool(jacobian)])]
    if not jacobian and change is not None and change.symbols:
        words += " (with no Jacobian)"
    return cast(Model, WithPrior(model, mode, Prior(words, measure, statement.medians, cost)))
