"""The posterior that users hold, and the credible intervals of a fit with a prior."""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary

import numpy as np

from thetahat.diagnostics.credibility import METHODS, Beliefs
from thetahat.errors import FitWarning, ModelError
from thetahat.inference.estimation import Estimation, named
from thetahat.inference.intervals import Interval, wald_interval
from thetahat.inference.laws import checked_level
from thetahat.inference.marginals import Law
from thetahat.inference.posterior_density import NoPosterior
from thetahat.inference.quantity import Quantity
from thetahat.present.panels import Axis, Band, Line, Panel, percent
from thetahat.present.text import columns, number, remarks
from thetahat.resampling.chunks import Streams, checked_count

if TYPE_CHECKING:
    from thetahat._api.estimates import Estimate
    from thetahat._api.result import Fit

_MOST_CELLS = 2**26  # draws times parameters
_MOST_PLOTTED = 12
_BINS = {"quadrature": 240, "importance": 40}
_BELIEFS: WeakKeyDictionary[Estimation, Beliefs] = WeakKeyDictionary()


def _each(function: Callable[[float], float], values: Any) -> Any:
    with np.errstate(all="ignore"):
        return np.vectorize(function, otypes=[float])(values)[()]


class Marginal:
    """The posterior of one quantity. `mean` and `sd` are NaN where the tails are too heavy for them."""

    def __init__(self, name: str, law: Law, method: str, note: str) -> None:
        self.name, self._law, self._method, self._note = name, law, method, note
        with np.errstate(all="ignore"):
            self.mean, self.sd, self.median = law.mean, law.sd, law.quantile(0.5)

    def cdf(self, x: Any) -> Any:
        """The chance that the quantity is at most x."""
        return _each(self._law.cdf, x)

    def quantile(self, q: Any) -> Any:
        if not np.all(np.greater(q, 0) & np.less(q, 1)):
            raise ModelError(f"A quantile's level must lie between 0 and 1, not {q!r:.60}.")
        return _each(self._law.quantile, q)

    def interval(self, level: float = 0.95) -> Interval:
        """The credible interval with equal tails, which is the same in any parameterisation."""
        tail = (1 - checked_level(level)) / 2
        low, high = self.quantile([tail, 1 - tail]).tolist()
        return Interval(low, high, level, self._method, self.sd, self._note)

    def _panel(self, level: float) -> Panel:
        low, high = self.interval(level)
        tail = min(0.0005, (1 - level) / 4)
        edges = np.linspace(self.quantile(tail), self.quantile(1 - tail), _BINS[self._method] + 1)
        x, density = (edges[1:] + edges[:-1]) / 2, np.diff(self.cdf(edges)) / np.diff(edges)
        inside = np.r_[low, x[(x > low) & (x < high)], high]
        band = Band(inside, 0 * inside, np.interp(inside, x, density), f"{percent(level)} credible")
        return Panel(
            "Posterior", Axis(self.name), Axis("density", limits=(0, None)), [Line(x, density), band]
        )

    def __repr__(self) -> str:
        return f"<posterior of {self.name}: mean {self.mean:.6g}, sd {self.sd:.4g}, {self.interval()}>"


def _marginal(beliefs: Beliefs, quantity: Quantity) -> Marginal:
    with np.errstate(all="ignore"):
        return Marginal(quantity.name, beliefs.law(quantity), beliefs.method, beliefs.note)


class Posterior:
    """Index it by a parameter's name, an `Estimate` or a function of the parameters.

    `method` is "quadrature" or "importance". The weights of the second have the diagnostics
    `effective_draws` and `pareto_k`, which `reliable` sums up.
    """

    def __init__(self, fit: Fit, beliefs: Beliefs) -> None:
        self._fit, self._beliefs, self.method = fit, beliefs, beliefs.method
        self._marginals = {name: _marginal(beliefs, fit._quantity(name)) for name in fit.params}
        self.mean = {name: item.mean for name, item in self._marginals.items()}
        self.sd = {name: item.sd for name, item in self._marginals.items()}
        self.median = {name: item.median for name, item in self._marginals.items()}
        self.effective_draws, self.pareto_k, self.reliable = math.nan, math.nan, True
        if self.method == "importance":
            draws = beliefs.draws
            self.effective_draws, self.pareto_k, self.reliable = (
                draws.effective,
                draws.shape,
                draws.is_reliable,
            )

    def __getitem__(self, of: str | Estimate | Callable[..., Any]) -> Marginal:
        known = self._marginals.get(of) if isinstance(of, str) else None
        return known or _marginal(self._beliefs, self._fit._quantity(of))

    def interval(self, of: str | Estimate | Callable[..., Any], level: float = 0.95) -> Interval:
        return self[of].interval(level)

    def intervals(self, level: float = 0.95) -> dict[str, Interval]:
        return {name: item.interval(level) for name, item in self._marginals.items()}

    def _rows(self, level: float) -> dict[str, list[float]]:
        return {
            name: [item.mean, item.sd, item.median, *item.interval(level)]
            for name, item in self._marginals.items()
        }

    def table(self, level: float = 0.95) -> Any:
        import pandas

        names = ["mean", "sd", "median", "low", "high"]
        return pandas.DataFrame.from_dict(self._rows(level), orient="index", columns=names)

    def plot(self, *of: str | Estimate | Callable[..., Any], ax: Any = None, level: float = 0.95) -> Any:
        """A Matplotlib figure of the densities of those given, or of the first parameters.

        `ax` is one axes or several, which take a density each.
        """
        from thetahat.present import figures

        axes = [] if ax is None else figures.checked_axes(ax)
        if axes and len(of) > len(axes):
            raise ModelError(f"{len(of)} densities need as many axes, but ax= has {len(axes)}.")
        panels = [self[each]._panel(level) for each in of or [*self._marginals][: len(axes) or _MOST_PLOTTED]]
        if not axes:
            return figures.figure(panels)
        for each, panel in zip(axes, panels, strict=False):
            figures.draw(each, panel)
        return axes[0].figure

    def __repr__(self) -> str:
        rows = [[name, *map(number, row)] for name, row in self._rows(0.95).items()]
        title = f"posterior of the {self._fit._fitted.model.describe()[0]}, by {self.method}"
        notes = [
            f"Under {self._fit._estimation.estimator.prior}, with equal-tailed credible intervals.",
            self._beliefs.note,
        ]
        table = columns([["", "mean", "sd", "median", "95% low", "95% high"], *rows])
        return "\n".join(
            [title + " sampling" * (self.method == "importance"), "", *table, *remarks(notes, [])]
        )


def _own_beliefs(fit: Fit) -> Beliefs:
    if fit._estimation not in _BELIEFS:
        _BELIEFS[fit._estimation] = Beliefs(fit._fitted, Streams(fit._seed))
    return _BELIEFS[fit._estimation]


def posterior(fit: Fit, draws: int | None, streams: Streams) -> Posterior:
    if not fit._estimation.estimator.prior:
        raise ModelError(
            "A posterior needs a prior. Give th.fit prior=: a dict of distributions, 'jeffreys' or 'flat'."
        )
    beliefs = _own_beliefs(fit)
    if draws is not None or streams.seed != fit._seed:
        most = _MOST_CELLS // len(fit.params)
        beliefs = Beliefs(
            fit._fitted, streams, None if draws is None else checked_count("draws", draws, 100, most)
        )
    result = Posterior(fit, beliefs)
    if not result.reliable:
        warnings.warn(beliefs.note, FitWarning, stacklevel=3)
    return result


def credible_intervals(fit: Fit, quantities: Sequence[Quantity], level: float, method: str) -> list[Interval]:
    """Where the posterior is improper they are NaN, with a note that says so."""
    method, beliefs = named("method for a fit with a prior", method, METHODS), _own_beliefs(fit)
    if method in ("quadrature", "importance") and method != beliefs.method:
        raise ModelError(
            f"A posterior of {len(fit._fitted.point)} parameters takes method={beliefs.method!r}."
        )
    with np.errstate(all="ignore"):
        if method in ("laplace", "wald"):
            covariance = fit._estimation.covariance
            found = [wald_interval(fit._fitted, covariance, quantity, level) for quantity in quantities]
            return [replace(interval, method="laplace") for interval in found]
        try:
            if method == "auto" and not beliefs.is_affordable:
                return [beliefs.laplace_interval(quantity, level) for quantity in quantities]
            return [_marginal(beliefs, quantity).interval(level) for quantity in quantities]
        except NoPosterior as error:
            return [Interval(math.nan, math.nan, level, "none", note=str(error))] * len(quantities)
