"""Jeffreys' prior in working coordinates: half the log-determinant of the expected information."""

import numpy as np

from thetahat.arrays import Floats, Ints
from thetahat.calculus.program import FIRST
from thetahat.errors import ModelError
from thetahat.model.expectation import has_one_law
from thetahat.model.interpolation import interpolated
from thetahat.model.measures import pass_cost
from thetahat.model.penalised import SmoothPenalty
from thetahat.model.prior_terms import Differenced
from thetahat.model.probing import units
from thetahat.model.rows import FamilyModel

_ROUNDING = 1e-14  # in the eigenvalues of a matrix with a unit diagonal
# In rows' work: one row's expectation by interpolation and by quadrature, and a call for one point.
_SERIES, _NODES, _CALL = 20, 200, 200_000
_LOG_SIZE = 10.0  # what the error of an interpolated log-density is relative to


def _log_determinants(matrices: Floats) -> Floats:
    """-inf where rounding is all that is left of one. Along an endless ridge that would add up to much."""
    scales = np.sqrt(np.einsum("bii->bi", matrices))
    scaled = np.nan_to_num(matrices / scales[:, None] / scales[..., None], posinf=0, neginf=0)
    logs = (np.log(np.linalg.eigvalsh(scaled) - _ROUNDING) + 2 * np.log(scales)).sum(axis=1)
    return np.where(logs < np.inf, logs, -np.inf)


class _HalfLogInformation:
    def __init__(self, model: FamilyModel) -> None:
        self._model = model
        self._is_canonical = self._observed_is_expected()
        if self._is_canonical:
            self.cost = pass_cost(model)
        elif model.layout.is_plain and has_one_law(model):
            self.cost = _NODES * pass_cost(model.take(FIRST))
        elif has_one_law(model) and len(model.likelihood.variables) <= 2 and not model.likelihood.is_slow:
            self.cost = _SERIES * pass_cost(model)
        else:
            self.cost = _NODES * pass_cost(model) + _CALL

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
        return not model.objective.numerical and bool(
            (gaps < 1e-8 * scales[:, None] * scales[..., None]).all()
        )

    def _each(self, points: Floats, owners: Ints) -> Floats:
        # Where the likelihood is nothing there may be no distribution to take expectations under.
        values, finite = np.full(len(points), -np.inf), self._model.objective.values(points, owners) > -1e100
        if finite.any():
            information = self._observed if self._is_canonical else self._model.expected_information
            values[finite] = _log_determinants(information(points[finite], owners[finite])) / 2
        return values

    def _for_interpolation(self, coordinates: Floats) -> tuple[Floats, Floats]:
        values = self._each(coordinates.T, np.zeros(coordinates.shape[1], np.int64))[None]
        return values, np.full(values.shape, _LOG_SIZE)

    def __call__(self, points: Floats, owners: Ints) -> Floats:
        if self._is_canonical or self._model.count > 1:
            return self._each(points, owners)
        return interpolated(self._for_interpolation, points.T)[0]  # type: ignore[no-any-return]


def jeffreys(model: FamilyModel) -> tuple[SmoothPenalty, float]:
    """The prior, and the work of one of its values in the units of `pass_cost`."""
    if model.is_censored:
        raise ModelError(
            "With censoring, Jeffreys' prior depends on how every row would have been censored, which the "
            "data do not say. State a prior for each parameter, such as lambda scale: -np.log(scale)."
        )
    if model.unidentified:
        raise ModelError(
            "Jeffreys' prior does not exist, since the design cannot tell "
            f"{', '.join(model.unidentified[:8])} apart. Drop a term, or state a prior for each coefficient."
        )
    values = _HalfLogInformation(model)
    return SmoothPenalty(values, Differenced(values, model)), values.cost
