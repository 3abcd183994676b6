"""The bootstrap that users hold."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from thetahat._api.estimates import Estimate
from thetahat._api.grouping import clusters_of
from thetahat.arrays import Floats
from thetahat.diagnostics.assessment import BOOTSTRAPPING
from thetahat.inference import bootstrap
from thetahat.inference.estimation import named
from thetahat.inference.intervals import Interval
from thetahat.inference.laws import checked_level
from thetahat.present.text import columns, number
from thetahat.resampling.chunks import Streams

if TYPE_CHECKING:
    from thetahat._api.result import Fit


class Bootstrap:
    """Refits of resampled data.

    `failed` replicates had no finite maximum. Those that ran to a limit count as extreme values in
    intervals; none of them counts in `se` or `bias`.
    """

    def __init__(self, fit: Fit, replicates: bootstrap.Replicates) -> None:
        self._fit, self._replicates = fit, replicates
        self.kind, self.reps = replicates.plan.kind, len(replicates.values)
        self.failed = int((~replicates.converged).sum())
        self.estimates: dict[str, Floats] = dict(zip(fit.params, replicates.values.T, strict=True))

    @np.errstate(all="ignore")
    def values(self, of: str | Estimate) -> Floats:
        """A parameter, or an estimate from the same fit, in each replicate."""
        return self._fit._quantity(of).at(self._replicates.values)

    @property
    def se(self) -> dict[str, float]:
        return {
            name: bootstrap.standard_error(self._replicates, self._fit._quantity(name))
            for name in self.estimates
        }

    @property
    def bias(self) -> dict[str, float]:
        converged, found = self._replicates.converged, {}
        for name, value in self._fit.params.items():
            scale = bootstrap.shrinkage(self._replicates, self._fit._quantity(name))
            mean = self.estimates[name][converged].mean() if converged.any() else np.nan
            # Bias falls as 1 / n, at an edge or not.
            found[name] = float(mean - value) * (
                self._replicates.plan.draws / self._fit.n if scale != 1 else 1
            )
        return found

    @np.errstate(all="ignore")
    def interval(self, of: str | Estimate, level: float = 0.95, method: str | None = None) -> Interval:
        """`method` is "bca" (the usual default), "percentile" or "studentised"."""
        method = method and named("bootstrap interval", method.replace("ized", "ised"), bootstrap.METHODS)
        return bootstrap.bootstrap_interval(
            self._replicates, self._fit._quantity(of), checked_level(level), method
        )

    def intervals(self, level: float = 0.95, method: str | None = None) -> dict[str, Interval]:
        return {name: self.interval(name, level, method) for name in self.estimates}

    def _rows(self, level: float, method: str | None) -> dict[str, list[float]]:
        bias = self.bias
        return {
            name: [self._fit.params[name], bias[name], interval.se, *interval]
            for name, interval in self.intervals(level, method).items()
        }

    def table(self, level: float = 0.95, method: str | None = None) -> Any:
        import pandas

        names = ["estimate", "bias", "se", "low", "high"]
        return pandas.DataFrame.from_dict(self._rows(level, method), orient="index", columns=names)

    def _summary(self) -> tuple[str, list[list[str]]]:
        rows = [[name, *map(number, row)] for name, row in self._rows(0.95, None).items()]
        title = f"{self.kind} bootstrap, {self.reps:,} replicates, {self.failed:,} failed"
        return title, [["", "estimate", "bias", "std. error", "95% low", "95% high"], *rows]

    def __repr__(self) -> str:
        title, rows = self._summary()
        return "\n".join([title, "", *columns(rows)])

    def _repr_html_(self) -> str:
        from thetahat.present.html import card

        title, rows = self._summary()
        return card(title, [("", rows)])


def resampled(
    fit: Fit, reps: int, kind: str | None, m: int | None, cluster: Any, streams: Streams
) -> Bootstrap:
    fit._refuse_prior("The bootstrap")
    if isinstance(kind, str):
        kind = kind.replace("_", "-")
        kind = {"cluster": "clusters", "case": "cases"}.get(kind, kind)
    kind = kind and named("kind of bootstrap", kind, bootstrap.KINDS)
    with np.errstate(all="ignore"):
        length = fit._fitted.rows_for("The bootstrap").rows
        clusters = None if cluster is None or fit._rows is None else clusters_of(fit._rows, length, cluster)
        plan = bootstrap.planned(fit._estimation, kind, m, clusters)
        return Bootstrap(
            fit, bootstrap.resample(fit._estimation, plan, reps, streams.for_purpose(BOOTSTRAPPING))
        )
