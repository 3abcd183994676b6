"""Covariances from the rows' scores, which do not rely on the model being right. They follow R's sandwich."""

import math
from dataclasses import dataclass

import numpy as np

from thetahat.arrays import Floats, Ints
from thetahat.inference.curvature import invert
from thetahat.inference.fitted import Fitted
from thetahat.model.measures import leading_predictors
from thetahat.model.protocol import RowDerivatives, RowModel

HETEROSKEDASTIC = ("HC0", "HC1", "HC2", "HC3")


@dataclass(frozen=True)
class Covariance:
    """Of the working coordinates. Intervals take Student's t with `df` degrees of freedom."""

    kind: str
    working: Floats
    is_sandwich: bool = False
    df: float = math.inf


def has_fractional_weights(model: RowModel) -> bool:
    return model.weights is not None and bool((model.weights != np.floor(model.weights)).any())


def _leverages(model: RowModel, rows: RowDerivatives) -> Floats:
    """Each observation's share in its own fitted value, weighted as in iterated least squares."""
    leading = rows.only(leading_predictors(model))
    curvatures = -leading.second if len(leading.first) > 1 else np.maximum(-leading.second, 0)
    if not curvatures.any():  # on a kink all rows count alike
        curvatures = curvatures + np.eye(len(curvatures))[:, :, None]
    weighted = curvatures if model.weights is None else curvatures * model.weights[0]
    total = leading.total(weighted)
    inverse = invert(total)
    if not np.isfinite(inverse).all():
        inverse[:] = np.linalg.pinv(total)
    shares = leading.predictor_covariances(inverse) * (
        weighted if has_fractional_weights(model) else curvatures
    )
    return np.clip(shares.sum(axis=(0, 1)), 0, 1)  # type: ignore[no-any-return]


def score_products(model: RowModel, point: Floats, kind: str = "HC0", clusters: Ints | None = None) -> Floats:
    """The sum of the scores' outer products, with the kind's small-sample correction."""
    rows, fractional = model.row_derivatives(point), has_fractional_weights(model)
    first, factor = rows.first, 1.0
    if kind in ("HC2", "HC3"):
        rest = 1 - _leverages(model, rows)
        # A row that is fitted exactly has no residual to inflate.
        first = first * np.where(rest > 1e-9, rest ** (-0.5 if kind == "HC2" else -1), 0)
    if kind == "HC1":
        n = model.rows if fractional else model.n
        coefficients = sum(len(rows.designs[j]) for j in leading_predictors(model))
        factor = np.divide(n - (clusters is not None), n - max(coefficients, len(model.coefficients)))
    weights = 1.0 if model.weights is None else model.weights[0]
    if clusters is None:
        # A frequency stands for that many rows; a sampling weight scales one row's score.
        return factor * rows.total(first[:, None] * (first * weights ** (1 + fractional)))
    sums = rows.by_group(first * weights, clusters)
    return factor * sums.shape[1] / (sums.shape[1] - 1) * sums @ sums.T  # type: ignore[no-any-return]


def sandwich(fitted: Fitted, kind: str, clusters: Ints | None = None) -> Covariance:
    meat = score_products(fitted.rows_for("A sandwich"), fitted.point, kind, clusters)
    bread = fitted.curvature.working_cov[0]
    if clusters is None:
        return Covariance(kind, bread @ meat @ bread, True)
    count = int(clusters.max()) + 1
    return Covariance(f"{kind}, {count:,} clusters", bread @ meat @ bread, True, count - 1)
