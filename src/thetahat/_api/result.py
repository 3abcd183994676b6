"""The fit that users hold. Whatever takes work is imported and computed on first use."""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import numpy as np

from thetahat.arrays import Floats
from thetahat.diagnostics.maxima import Finding, irregularities
from thetahat.errors import FitWarning, ModelError, unknown_name
from thetahat.inference.estimation import INFORMATION, Estimation, information, named
from thetahat.inference.fitted import HigherMaximum
from thetahat.resampling.chunks import Streams, checked_count

if TYPE_CHECKING:
    from concurrent.futures import Executor
    from os import PathLike

    from thetahat._api.audits import Audit
    from thetahat._api.bayes import Posterior
    from thetahat._api.estimates import Estimate
    from thetahat._api.resampled import Bootstrap
    from thetahat.diagnostics.assessment import Assessment
    from thetahat.inference.curves import Region
    from thetahat.inference.hypotheses import Test
    from thetahat.inference.intervals import Interval
    from thetahat.inference.quantity import Quantity
    from thetahat.model.tables import Rows

Answer = TypeVar("Answer")
_LAZY = ("se", "cov", "findings", "_assessment")


class Step(NamedTuple):
    """A point on the Newton path. `decrement` is its squared distance from the top, in standard errors."""

    params: dict[str, float]
    loglik: float
    decrement: float


class Fit:
    """A maximum of a likelihood, and all that follows from it. `print` it for a summary."""

    def __init__(self, estimation: Estimation, seed: int, rows: Rows | None = None, call: str = "") -> None:
        self._seed, self._rows, self._call = seed, rows, call
        self._settle(estimation)

    def _settle(self, estimation: Estimation) -> None:
        self._estimation, self._fitted = estimation, (fitted := estimation.fitted)
        self.params: dict[str, float] = dict(zip(fitted.model.names, fitted.parameters.tolist(), strict=True))
        self.loglik, self.converged = estimation.loglik, bool(fitted.curvature.converged[0])
        self._irregularities = irregularities(fitted.model, fitted.solution, fitted.curvature)
        self._known_intervals: dict[tuple[Quantity, float, str], Interval] = {}

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_assessment"}

    def _ask(self, question: Callable[[Assessment], Answer]) -> Answer:
        """The answer about the highest maximum. If the question turns up a higher one, move there."""
        while True:
            try:
                with np.errstate(all="ignore"):
                    return question(self._assessment)
            except HigherMaximum as higher:
                model, before = self._estimation.model, self.loglik
                with np.errstate(all="ignore"):
                    self._settle(Estimation(model, higher.solution, self._estimation.estimator))
                for name in _LAZY:
                    vars(self).pop(name, None)
                message = (
                    f"A higher maximum turned up, at log-likelihood {self.loglik:.6g} against {before:.6g}. "
                    "The fit has moved there, so read its estimates again."
                )
                warnings.warn(message, FitWarning, stacklevel=3)

    @cached_property
    def _assessment(self) -> Assessment:
        from thetahat.diagnostics.assessment import Assessment

        return Assessment(self._estimation, Streams(self._seed))

    @cached_property
    def cov(self) -> Floats:
        """The estimates' covariance, in the order of `params`. It is NaN where it would mean nothing."""
        with np.errstate(all="ignore"):
            return self._fitted.curvature.cov(self._estimation.covariance.working[None])[0]  # type: ignore[no-any-return]

    @cached_property
    def se(self) -> dict[str, float]:
        return dict(zip(self.params, self._estimation.standard_errors().tolist(), strict=True))

    @property
    def n(self) -> float:
        return self._fitted.model.n

    @property
    def aic(self) -> float:
        return 2 * len(self._fitted.point) - 2 * self.loglik

    @property
    def bic(self) -> float:
        return len(self._fitted.point) * math.log(self.n) - 2 * self.loglik

    @property
    def trace(self) -> list[Step]:
        """The Newton path, from its start to the estimate."""
        solution, model = self._fitted.solution, self._fitted.model
        path = solution.paths[0, : solution.steps[0]] if len(solution.paths) else np.empty((0, 2))
        with np.errstate(all="ignore"):
            owners = np.zeros(len(path[:-1]), np.int64)
            values = model.parameters(path[:-1, :-2], owners)[0] if len(owners) else path[:0]
        steps = [
            Step(dict(zip(self.params, row.tolist(), strict=True)), *rest[-2:].tolist())
            for row, rest in zip(values, path, strict=False)
        ]
        return [*steps, Step(dict(self.params), self.loglik, float(solution.decrement[0]))]

    @cached_property
    def findings(self) -> list[Finding]:
        """What stands between this fit and the usual error bars, each with its evidence and a remedy."""
        from thetahat.diagnostics.cautions import cautions

        later = [] if self._estimation.estimator.prior else self._ask(cautions)
        return [*self._irregularities, *later]

    def information(self, kind: str = "observed") -> Floats:
        """The "observed", "expected" or "opg" (outer product) information, in the order of `params`."""
        with np.errstate(all="ignore"):
            working = information(self._fitted, named("information", kind, INFORMATION))
            jacobian = self._fitted.curvature.jacobian[0]
            sizes = abs(jacobian).max(axis=1, keepdims=True)
            inverse = np.linalg.pinv(jacobian / sizes, rcond=1e-15) / sizes.T
            return inverse.T @ working @ inverse  # type: ignore[no-any-return]

    def _quantity(self, of: str | Estimate | Callable[..., Any]) -> Quantity:
        from thetahat._api.estimates import Estimate

        if isinstance(of, Estimate):
            if of._fit is not self:
                raise ModelError(f"The estimate of {of.name} belongs to another fit.")
            return of._quantity
        if callable(of):
            return self.derive(of)._quantity
        if of not in self.params:
            raise ModelError(unknown_name("parameter", of, self.params))
        return self._ask(lambda assessment: assessment.parameters[list(self.params).index(of)])

    def __getitem__(self, name: str) -> Estimate:
        from thetahat._api.estimates import Estimate

        return Estimate(self, self._quantity(name))

    def derive(self, function: Callable[[Any], Any], name: str | None = None, domain: Any = None) -> Estimate:
        """Any function of the parameters, such as `lambda p: p["shape"] * p["scale"]`.

        With a `domain` such as `th.positive`, Wald intervals are made on its link scale.
        """
        from thetahat._api.deriving import derived

        return derived(self, function, name, domain)

    def quantile(self, q: float, at: Any = None) -> Estimate:
        """The value below which the share q falls. `at` gives covariates, as a dict or a frame of one row."""
        from thetahat._api.deriving import feature

        return feature(self, "quantile", q, at)

    def sf(self, t: float, at: Any = None) -> Estimate:
        """The chance of a value above t."""
        from thetahat._api.deriving import feature

        return feature(self, "sf", t, at)

    def mean(self, at: Any = None) -> Estimate:
        from thetahat._api.deriving import feature

        return feature(self, "mean", 0, at)

    def _intervals(self, quantities: Sequence[Quantity], level: float, method: str) -> list[Interval]:
        from thetahat.diagnostics import answers
        from thetahat.inference.laws import checked_level

        if self._estimation.estimator.prior:
            from thetahat._api.bayes import credible_intervals

            return credible_intervals(self, quantities, checked_level(level), method)
        how = checked_level(level), named("method", method, answers.INTERVAL_METHODS)

        def question(assessment: Assessment) -> list[Interval]:
            known = self._known_intervals
            if missing := [quantity for quantity in quantities if (quantity, *how) not in known]:
                found = answers.intervals(assessment, missing, *how)
                known.update(zip([(quantity, *how) for quantity in missing], found, strict=True))
            return [known[quantity, *how] for quantity in quantities]

        return self._ask(question)

    def intervals(self, level: float = 0.95, method: str = "auto") -> dict[str, Interval]:
        """Every parameter's interval, by name. The methods are those of `Estimate.interval`."""
        parameters = self._assessment.parameters
        return dict(zip(self.params, self._intervals(parameters, level, method), strict=True))

    def test(self, values: Mapping[Any, float], method: str = "auto") -> Test:
        """Test that parameters, estimates or functions of the parameters all have the given values.

        `method` is "auto", "lr", "wald", "score", "simulated" or "sandwich".
        """
        from thetahat._api.fitting import by_name
        from thetahat.diagnostics import answers

        self._refuse_prior("A test")
        method, numbers = named("method", method, answers.TEST_METHODS), by_name("test", values, numeric=True)
        quantities = [self._quantity(key) for key in numbers]
        return self._ask(lambda assessment: answers.test(assessment, quantities, [*numbers.values()], method))

    def region(self, x: str | Estimate, y: str | Estimate, level: float = 0.95, points: int = 41) -> Region:
        """The joint likelihood region of two quantities, on a grid with `points` a side."""
        from thetahat.inference.curves import region
        from thetahat.inference.laws import checked_level

        pair = self._quantity(x), self._quantity(y)
        if pair[0] is pair[1] or len(self._fitted.point) < 2:
            raise ModelError(
                "A region needs two different quantities, and a model with two parameters or more."
            )
        grid = checked_level(level), checked_count("points", points, 2, 1000)
        return self._ask(lambda assessment: region(assessment.estimation.peak("A region"), *pair, *grid))

    def bootstrap(
        self,
        reps: int = 2000,
        kind: str | None = None,
        *,
        m: int | None = None,
        cluster: Any = None,
        seed: int | None = None,
        executor: Executor | None = None,
    ) -> Bootstrap:
        """Refit resampled data: "parametric", "cases", "clusters" or "m-out-of-n".

        The default is clusters if the fit has them, cases under another sandwich, and else parametric.
        """
        from thetahat._api.resampled import resampled

        return resampled(self, reps, kind, m, cluster, self._streams(seed, executor))

    def check(
        self,
        *of: str | Estimate,
        level: float = 0.95,
        reps: int | None = None,
        seed: int | None = None,
        executor: Executor | None = None,
    ) -> Audit:
        """Audit the error bars by simulation: of the parameters, or of those names and estimates given."""
        from thetahat._api.audits import check

        return check(self, of, level, reps, self._streams(seed, executor))

    def posterior(self, draws: int | None = None, seed: int | None = None) -> Posterior:
        """The posterior under the fit's prior."""
        from thetahat._api.bayes import posterior

        return posterior(self, draws, self._streams(seed, None))

    def _refuse_prior(self, purpose: str) -> None:
        if self._estimation.estimator.prior:
            raise ModelError(
                f"{purpose} is about the likelihood alone. Use fit.posterior(), or fit without prior=."
            )

    def _streams(self, seed: int | None, executor: Executor | None) -> Streams:
        return Streams(
            self._seed if seed is None else checked_count("seed", seed, 0, 2**64), executor=executor
        )

    def predict(self, new: Any = None, what: str = "mean") -> Floats:
        """The "mean", the "median" or one of the family's parameters, for each new row or each fitted one."""
        with np.errstate(all="ignore"):
            return self._fitted.sums_for("Prediction").predict(self._fitted.parameters, new, what)

    def _record(self, level: float, method: str) -> dict[str, Any]:
        from thetahat.present.records import fit_record

        while True:  # until neither has moved the fit
            estimation, findings, intervals = self._estimation, self.findings, self.intervals(level, method)
            if estimation is self._estimation:
                break
        measures = {
            name: getattr(self, name) for name in ("n", "converged", "loglik", "aic", "bic", "params", "se")
        }
        return fit_record(estimation, measures, level, intervals, findings)

    def to_dict(self, level: float = 0.95, method: str = "auto") -> dict[str, Any]:
        """Plain JSON values. What is not finite is None."""
        from thetahat.present.records import strict

        return strict(self._record(level, method) | {"cov": self.cov.tolist()})  # type: ignore[no-any-return]

    def table(self, level: float = 0.95, method: str = "auto") -> Any:
        """A pandas frame with a row for each parameter. `se` is the one that goes with the interval."""
        import pandas

        intervals = self.intervals(level, method)
        rows = [
            [self.params[name], item.se, item.low, item.high, item.method] for name, item in intervals.items()
        ]
        return pandas.DataFrame(
            rows, index=list(intervals), columns=["estimate", "se", "low", "high", "method"]
        )

    def summary(self, level: float = 0.95, method: str = "auto") -> str:
        from thetahat.present.text import fit_text

        return fit_text(self._record(level, method))

    def plot(self, kind: str | None = None, *of: str | Estimate, ax: Any = None, **options: Any) -> Any:
        """A Matplotlib figure: an overview, or one kind of plot, which may be drawn on `ax`."""
        from thetahat._api import showing

        return showing.plot_fit(self, kind, of, ax, options)

    def report(self, path: str | PathLike[str], level: float = 0.95, method: str = "auto") -> None:
        """Write one self-contained HTML file: the verdict, estimates, findings and plots."""
        from thetahat._api import showing

        showing.write_report(self, path, level, method)

    def _repr_html_(self) -> str:
        from thetahat._api import showing

        return showing.fit_html(self)

    def __str__(self) -> str:
        return self.summary()

    def __repr__(self) -> str:
        values = ", ".join(f"{name}={value:.6g}" for name, value in list(self.params.items())[:8])
        return f"<{self._fitted.model.describe()[0]}: {values}{', ...' * (len(self.params) > 8)}>"
