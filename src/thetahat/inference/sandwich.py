"""Covariances from the rows' scores, which do not rely on the model being right. They follow R's sandwich."""

import math
from dataclasses import dataclass

import numpy as np

from thetahat.arrays import Floats, Ints
from thetahat.inference.curvature import invert
from thetahat.inference.fitted import Fitted
from thetahat.model.expectation import row_weights
from thetahat.model.measures import leading_predictors
from thetahat.model.protocol import RowDerivatives, SummedModel, has_rows
from thetahat.model.rows import FamilyModel

HETEROSKEDASTIC = ("HC0", "HC1", "HC2", "HC3")


@dataclass(frozen=True)
class Covariance:
    """Of the working coordinates. Intervals take Student's t with `df` degrees of freedom."""

    kind: str
    working: Floats
    is_sandwich: bool = False
    df: float = math.inf


def _curvatures(part: FamilyModel, point: Floats, rows: RowDerivatives) -> tuple[RowDerivatives, Floats]:
    """The leading predictors, and one observation's weight in iterated least squares."""
    leading = row_weights(part, point, rows).only(leading_predictors(part))
    curvatures = -leading.second if len(leading.first) > 1 else np.maximum(-leading.second, 0)
    if not curvatures.any():  # on a kink all rows count alike
        curvatures = curvatures + np.eye(len(curvatures))[:, :, None]
    return leading, curvatures


def score_products(
    model: SummedModel, point: Floats, kind: str = "HC0", clusters: Ints | None = None
) -> Floats:
    """The sum of the scores' outer products, with the kind's small-sample correction."""
    fractional, inverse = model.has_fractional_weights, None
    at_hand = model.row_derivatives(point) if has_rows(model) else None
    groups = 0 if clusters is None else int(clusters.max()) + 1

    def bends(part: FamilyModel) -> Floats:
        leading, curvatures = _curvatures(part, point, at_hand or part.row_derivatives(point))
        return leading.total(curvatures if part.weights is None else curvatures * part.weights[0])

    def products(part: FamilyModel) -> Floats:
        rows, weights = (
            at_hand or part.row_derivatives(point),
            1.0 if part.weights is None else part.weights[0],
        )
        first = rows.first
        if inverse is not None:
            leading, curvatures = _curvatures(part, point, rows)
            leverages = (leading.predictor_covariances(inverse) * curvatures).sum(axis=(0, 1))
            rest = 1 - np.clip(leverages * weights if fractional else leverages, 0, 1)
            # A row that is fitted exactly has no residual to inflate.
            first = first * np.where(rest > 1e-9, rest ** (-0.5 if kind == "HC2" else -1), 0)
        if clusters is None:
            # A frequency stands for that many rows; a sampling weight scales one row's score.
            return rows.total(first[:, None] * (first * weights ** (1 + fractional)))
        own = part.origin.clusters
        sums = rows.by_group(first * weights, clusters if own is None else own)
        return np.pad(sums, [(0, 0), (0, groups - sums.shape[1])])

    if kind in ("HC2", "HC3"):
        inverse = invert(total := model.summed(bends))
        if not np.isfinite(inverse).all():
            inverse[:] = np.linalg.pinv(total)
    meat = model.summed(products, by_cluster=bool(groups))
    if groups:
        meat = groups / (groups - 1) * meat @ meat.T
    if kind == "HC1":
        form, n = model.sample, model.rows if fractional else model.n
        designs = form.designs
        coefficients = sum(designs[j].size if j < len(designs) else 1 for j in leading_predictors(form))
        meat *= np.divide(n - bool(groups), n - max(coefficients, len(model.coefficients)))
    return meat


def sandwich(fitted: Fitted, kind: str, clusters: Ints | None = None) -> Covariance:
    meat = score_products(fitted.sums_for("A sandwich"), fitted.point, kind, clusters)
    bread = fitted.curvature.working_cov[0]
    if clusters is None:
        return Covariance(kind, bread @ meat @ bread, True)
    count = int(clusters.max()) + 1
    return Covariance(f"{kind}, {count:,} clusters", bread @ meat @ bread, True, count - 1)
