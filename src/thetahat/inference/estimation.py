"""From a model to estimates and their covariance, by maximum likelihood or one of its variants."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from thetahat.arrays import Floats, Ints
from thetahat.calculus.program import FIRST
from thetahat.errors import ModelError, unknown_name
from thetahat.inference.curvature import invert
from thetahat.inference.fitted import Fitted
from thetahat.inference.sandwich import HETEROSKEDASTIC, Covariance, sandwich, score_products
from thetahat.model.penalised import unpenalised
from thetahat.model.protocol import Model, has_rows
from thetahat.solver import Solution

INFORMATION = ("observed", "expected", "opg")
MAX_PENALISED_PROFILE = 12  # coordinates; the penalty's derivatives take their square in passes


@dataclass(frozen=True)
class Estimator:
    """The keywords of `th.fit` that say what to do with the likelihood. `clusters` count from 0."""

    cov: str = "observed"
    clusters: Ints | None = None
    correlation: str | None = None
    bias: str | None = None
    prior: str = ""  # in words, where the model's objective includes one
    cov_was_named: bool = False


def named(kind: str, text: object, known: tuple[str, ...]) -> str:
    """The choice that the text names, in any letter case."""
    for name in known:
        if isinstance(text, str) and text.casefold() == name.casefold():
            return name
    raise ModelError(unknown_name(kind, text, known))


def information(fitted: Fitted, kind: str) -> Floats:
    """In working coordinates."""
    if kind == "observed":
        return -fitted.solution.hessian[0]  # type: ignore[no-any-return]
    model = fitted.sums_for(f"The {kind} information")
    if kind == "opg":
        return score_products(model, fitted.point)
    return model.expected_information(fitted.point[None], FIRST)[0]  # type: ignore[no-any-return]


class Estimation:
    """One problem's estimates (`fitted`), and the covariance that was asked for."""

    def __init__(self, model: Model, solution: Solution, estimator: Estimator) -> None:
        self.model, self.estimator, self.correlation = model, estimator, math.nan
        self.fitted = self._maximum = Fitted.at(model, solution)
        if estimator.bias:
            from thetahat.inference.bias import bias_reduced

            self.fitted = bias_reduced(self.fitted)
        if estimator.correlation and self.fitted.is_regular:
            self.covariance = self._solve_working_equations(estimator.correlation)
        else:
            self.covariance = self._covariance()

    @property
    def loglik(self) -> float:
        """At the estimates, without any prior."""
        if not self.estimator.prior:
            return self.fitted.loglik
        return float(unpenalised(self.model).objective.values(self.fitted.point[None], FIRST)[0])

    def _covariance(self) -> Covariance:
        fitted, kind = self.fitted, self.estimator.cov
        if kind in HETEROSKEDASTIC:
            return sandwich(fitted, kind, self.estimator.clusters)
        cov = fitted.curvature.working_cov[0]
        if kind != "observed" and fitted.solution.settled[0]:
            # Within the directions that the curvature still speaks for.
            strengths, axes = np.linalg.eigh(np.nan_to_num(cov / np.outer(fitted.lengths, fitted.lengths)))
            live = axes[:, strengths > 1e-14 * strengths.max(initial=0)] * fitted.lengths[:, None]
            cov = live @ invert(live.T @ information(fitted, kind) @ live) @ live.T
        return Covariance(kind, cov)

    def _solve_working_equations(self, structure: str) -> Covariance:
        from thetahat.inference.gee import WorkingEquations
        from thetahat.solver.equations import solve_equations

        assert self.estimator.clusters is not None
        model = self.fitted.rows_for("GEE")
        equations = WorkingEquations(model, self.estimator.clusters, structure)
        solution = solve_equations(equations, self.fitted.point, model.reach)
        terms, matrix = equations.by_cluster(solution.points[0])
        solution.jets[0] = [math.nan, *terms.sum(axis=1), *-matrix.ravel()]  # there is no likelihood
        self.fitted, self.correlation = Fitted.at(model, solution), equations.correlation
        half, count = invert(matrix) @ terms, terms.shape[1]
        return Covariance(f"GEE, {count:,} clusters", half @ half.T, True, count - 1)

    @cached_property
    def for_few_clusters(self) -> Covariance | None:
        """The covariance that default intervals and tests also heed, unless the user chose one."""
        from thetahat.inference.jackknife import is_worthwhile, jackknife

        fitted, model, estimator, clusters = self.fitted, self.model, self.estimator, self.estimator.clusters
        applies = fitted.is_regular and not (estimator.cov_was_named or model.objective.has_kinks)
        if clusters is None or not (
            applies and has_rows(model) and is_worthwhile(clusters, len(fitted.point))
        ):
            return None
        if estimator.correlation:
            from thetahat.inference.gee import WorkingEquations

            return jackknife(
                WorkingEquations(model, clusters, estimator.correlation).rows(fitted.point), 1, clusters
            )
        return jackknife(
            model.row_derivatives(fitted.point), 1 if model.weights is None else model.weights[0], clusters
        )

    def standard_errors(self) -> Floats:
        with np.errstate(all="ignore"):
            return self.fitted.curvature.se(self.covariance.working[None])[0]  # type: ignore[no-any-return]

    @cached_property
    def penalised(self) -> Fitted | None:
        """The maximum that a bias-reduced fit is, if it is one."""
        from thetahat.inference.bias import penalised_peak

        small = len(self.fitted.point) <= MAX_PENALISED_PROFILE
        return (
            penalised_peak(self.fitted) if self.estimator.bias and small and self.fitted.is_regular else None
        )

    def peak(self, purpose: str, plain: bool = False) -> Fitted:
        """The maximum that likelihood ratios refer to. A `plain` one has no penalty."""
        if self.estimator.correlation:
            raise ModelError(f"{purpose} needs a likelihood, and GEE has none. Use the Wald method.")
        return (self.estimator.bias and not plain and self.penalised) or self._maximum
