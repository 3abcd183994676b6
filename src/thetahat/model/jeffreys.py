"""Jeffreys' prior in working coordinates: half the log-determinant of the expected information."""

from dataclasses import replace

import numpy as np

from thetahat.arrays import Floats, Ints
from thetahat.errors import ModelError
from thetahat.model.climbing import units
from thetahat.model.likelihood import WEIGHT, Y
from thetahat.model.penalised import SmoothPenalty
from thetahat.model.prior_terms import Differenced
from thetahat.model.rows import FamilyModel


class _HalfLogInformation:
    def __init__(self, model: FamilyModel) -> None:
        self._model = self._expecting = model
        if model.count == 1 and model.layout.is_plain and set(model.columns) <= {Y.data, WEIGHT.data}:
            # A batch of problems takes all its points in one quadrature; n is only a constant factor.
            self._expecting = replace(model, columns={Y.data: np.repeat(model.y[:, :1], 2, axis=0)})
        self._is_canonical = self._observed_is_expected()

    def _observed(self, points: Floats, owners: Ints) -> Floats:
        size = points.shape[1]
        return -self._model.objective.jets(points, owners)[:, 1 + size :].reshape(-1, size, size)

    def _observed_is_expected(self) -> bool:
        """With a canonical link the Hessian has no response in it, which spares the quadrature."""
        model, owners = self._model, np.array([0, self._model.count - 1])
        points = model.starts(model.origin.start)[owners, 0]
        noise = np.random.default_rng(0).uniform(0.2, 0.6, points.shape) * [[1], [-1]]
        points = points + noise * units(model.objective, points, owners, model.reach)
        expected = model.expected_information(points, owners)
        scales = np.sqrt(np.einsum("bii->bi", expected))
        gaps = abs(self._observed(points, owners) - expected)
        return not model.objective.numerical and bool((gaps < 1e-8 * scales[:, None] * scales[..., None]).all())

    def __call__(self, points: Floats, owners: Ints) -> Floats:
        values, finite = np.full(len(points), -np.inf), np.isfinite(points).all(axis=1)
        if finite.any():
            information = self._observed if self._is_canonical else self._expecting.expected_information
            sign, logarithm = np.linalg.slogdet(information(points[finite], owners[finite]))
            values[finite] = np.where((sign > 0) & (logarithm < np.inf), logarithm / 2, -np.inf)
        return values


def jeffreys(model: FamilyModel) -> SmoothPenalty:
    if model.is_censored:
        raise ModelError(
            "With censoring, Jeffreys' prior depends on how every row would have been censored, which the "
            "data do not say. State a prior for each parameter, such as lambda scale: -np.log(scale)."
        )
    if model.unidentified:
        raise ModelError(
            f"Jeffreys' prior does not exist, since the design cannot tell {', '.join(model.unidentified[:8])} "
            "apart. Drop a term, or state a prior for each coefficient."
        )
    values = _HalfLogInformation(model)
    return SmoothPenalty(values, Differenced(values, model))
