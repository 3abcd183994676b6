"""How a posterior is computed: by quadrature, by importance sampling, or past a budget by Laplace alone."""

import math
from dataclasses import replace
from functools import cached_property
from typing import cast
from weakref import WeakKeyDictionary

from thetahat.diagnostics.shape import other_peaks
from thetahat.inference.fitted import Fitted, HigherMaximum
from thetahat.inference.importance import DRAWS, Draws, weighted_draws
from thetahat.inference.intervals import Interval, wald_interval
from thetahat.inference.marginals import Law
from thetahat.inference.posterior_density import PosteriorDensity, summit
from thetahat.inference.posterior_quadrature import integrated
from thetahat.inference.quantity import Quantity
from thetahat.inference.sandwich import Covariance
from thetahat.model.measures import pass_cost
from thetahat.model.penalised import unpenalised
from thetahat.model.priors import WithPrior
from thetahat.resampling.chunks import Streams

METHODS = ("auto", "posterior", "quadrature", "importance", "laplace", "wald")
_BUDGET = 300_000_000  # values of the density, times the cost of a pass
_FEWEST_DRAWS = 2048
_VALUES = {1: 200, 2: 20_000}  # that quadrature takes, by the number of parameters


class Beliefs:
    """All that follows from the posterior with this mode. Its members may raise `NoPosterior`."""

    def __init__(self, mode: Fitted, streams: Streams, draws: int | None = None) -> None:
        self._mode, self._streams, likelihood = mode, streams, unpenalised(mode.model)
        self._cost = 1 if getattr(likelihood.objective, "is_reduced", False) else pass_cost(likelihood)
        self._cost += cast(WithPrior, mode.model).prior.cost
        affordable = 2 ** int(math.log2(1 + 3 * _BUDGET / self._cost))
        self._count = draws or min(max(affordable, _FEWEST_DRAWS), DRAWS)
        self.method = "quadrature" if len(mode.point) in _VALUES else "importance"
        self._laws: WeakKeyDictionary[Quantity, Law] = WeakKeyDictionary()

    @cached_property
    def _density(self) -> PosteriorDensity:
        top = summit(self._mode)
        while True:
            try:
                return PosteriorDensity(top, other_peaks(top))
            except HigherMaximum as higher:
                top = Fitted.at(top.model, higher.solution)

    @cached_property
    def draws(self) -> Draws:
        return weighted_draws(self._density, self._count, self._streams)

    def law(self, quantity: Quantity) -> Law:
        if quantity not in self._laws:
            by_quadrature = self.method == "quadrature"
            self._laws[quantity] = (
                integrated(self._density, quantity) if by_quadrature else self.draws.law(quantity)
            )
        return self._laws[quantity]

    @property
    def note(self) -> str:
        if self.method == "quadrature":
            return ""
        draws = self.draws
        text = (
            f"The {self._count:,} importance draws are worth {draws.effective:,.0f} independent ones, "
            f"and the tail of their weights has Pareto k = {draws.shape:.2f}."
        )
        return text + (
            " That is too uneven to trust the credible intervals: the posterior is far from normal, or "
            "improper. Try more draws in fit.posterior(), firmer priors or fewer parameters."
        ) * (not draws.is_reliable)

    @property
    def is_affordable(self) -> bool:
        """Whether a printout should wait for it. Without a regular peak there is nothing cheaper."""
        work = _VALUES.get(len(self._mode.point), self._count) * self._cost
        return work <= _BUDGET or not self._density.top.is_regular

    def laplace_interval(self, quantity: Quantity, level: float) -> Interval:
        top = self._density.top
        interval = wald_interval(top, Covariance("observed", top.curvature.working_cov[0]), quantity, level)
        note = (
            "Integrating the posterior is past the budget of work, so the intervals are from Laplace's "
            "normal approximation; ask for fit.posterior() if you can wait."
        )
        return replace(interval, method="laplace", note=note)
