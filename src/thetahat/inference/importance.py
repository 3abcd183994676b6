"""A posterior in any dimension: draws from Laplace's approximation with heavy tails, and their weights."""

import math
import warnings
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from thetahat.arrays import Floats
from thetahat.inference.marginals import Law
from thetahat.inference.posterior_density import PosteriorDensity
from thetahat.inference.quantity import Quantity
from thetahat.resampling.chunks import Streams

DRAWS = 2**14
_ADAPTATIONS, _GOOD_SHARE = 6, 0.6
# Past this shape no practical number of draws helps (Vehtari et al., Pareto smoothed importance sampling).
_WORST_SHAPE, _FEWEST_EFFECTIVE = 0.7, 400


def tail_shape(weights: Floats) -> float:
    """The generalised Pareto shape of the largest weights, by the estimator of Zhang and Stephens (2009)."""
    count = int(min(len(weights) / 5, 3 * math.sqrt(len(weights))))
    largest = np.sort(weights)[-count - 1 :]
    excess, grid = largest[1:] - largest[0], np.arange(30 + math.isqrt(count)) + 0.5
    rates = 1 / excess[-1] + (1 - np.sqrt(len(grid) / grid)) / (3 * excess[count // 4])
    shapes = np.log1p(-rates[:, None] * excess).mean(axis=1)
    logliks = count * (np.log(-rates / shapes) - shapes)
    rate = np.average(rates, weights=np.exp(logliks - logliks.max()))
    return float(np.nan_to_num(np.log1p(-rate * excess).mean(), nan=np.inf))


@dataclass
class Draws:
    density: PosteriorDensity
    points: Floats
    weights: Floats  # they add up to 1

    @cached_property
    def effective(self) -> float:
        return float(1 / (self.weights @ self.weights))

    @cached_property
    def shape(self) -> float:
        return tail_shape(self.weights)

    @property
    def is_reliable(self) -> bool:
        # The shape is blind to scale, so it may be large for weights that hardly vary.
        even = self.weights.max() * len(self.weights) < 20
        return (even or self.shape <= _WORST_SHAPE) and self.effective >= _FEWEST_EFFECTIVE

    def law(self, quantity: Quantity) -> Law:
        return Law(quantity.domain, self.density.linked(quantity, self.points), self.weights)


@dataclass
class _Proposal:
    """A Student t at each peak."""

    centres: Floats
    scales: Floats
    shares: Floats

    def draw(
        self, density: PosteriorDensity, count: int, generator: np.random.Generator
    ) -> tuple[Draws, Floats]:
        """The draws, and how much of each is owed to each peak."""
        from scipy.special import chdtri, ndtri, softmax
        from scipy.stats import qmc

        size = density.size
        df = 3 + size  # with fewer, the radius alone would waste most draws in many dimensions
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # of counts that are not 2^m
            uniform = qmc.Sobol(size + 2, seed=generator).random(count) + 2.0**-31
        standard = ndtri(uniform[:, 2:]) * np.sqrt(df / chdtri(df, uniform[:, :1]))
        owners, roots = (
            np.searchsorted(self.shares.cumsum()[:-1], uniform[:, 1]),
            np.linalg.cholesky(self.scales),
        )
        points, logs = np.empty(standard.shape), np.empty((len(roots), count))
        for peak, root in enumerate(roots):
            points[owners == peak] = self.centres[peak] + standard[owners == peak] @ root.T
        for peak, root in enumerate(roots):
            distances = (np.linalg.solve(root, (points - self.centres[peak]).T) ** 2).sum(axis=0)
            height = np.log(self.shares[peak]) - np.log(root.diagonal()).sum()
            logs[peak] = height - (df + size) / 2 * np.log1p(distances / df)
        weights = softmax(density.logs(points) - np.logaddexp.reduce(logs))
        return Draws(density, points, weights), softmax(logs, axis=0)

    def moved_toward(self, draws: Draws, owed: Floats) -> "_Proposal":
        """Toward the weighted moments, as far as the effective number of draws supports."""
        centres, scales, size = self.centres.copy(), self.scales.copy(), draws.density.size
        masses = owed @ draws.weights
        for peak in np.flatnonzero(masses > 1e-6).tolist():
            # Capped, so that a few draws cannot collapse the proposal.
            weights = np.minimum(owed[peak] * draws.weights / masses[peak], len(draws.weights) ** -0.5)
            weights /= weights.sum()
            effective, mean = 1 / (weights @ weights), weights @ draws.points
            spread = (draws.points - mean).T * weights @ (draws.points - mean)
            centres[peak] += effective / (effective + size) * (mean - centres[peak])
            scales[peak] += effective / (effective + size**2) * (spread - scales[peak])
        return _Proposal(centres, scales, 0.9 * masses + 0.1 / len(masses))


def weighted_draws(density: PosteriorDensity, count: int, streams: Streams) -> Draws:
    peaks = len(density.peaks)
    proposal = best = _Proposal(density.peaks, density.covariances, np.full(peaks, 1 / peaks))
    pilot, most = max(256, min(count, DRAWS) // 4), 0.0
    for attempt in range(1, _ADAPTATIONS + 1):
        draws, owed = proposal.draw(density, pilot, streams.generator(attempt))
        if draws.effective > most:
            best, most = proposal, draws.effective
        if not draws.effective < _GOOD_SHARE * pilot:
            break
        proposal = proposal.moved_toward(draws, owed)
    draws = best.draw(density, count, streams.generator())[0]
    density.refuse_mass_at_walls(draws.points, draws.weights)
    return draws
