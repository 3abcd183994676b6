"""Error bars for the total in a region, from reconstructions of simulated counts."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from thetahat.arrays import Floats
from thetahat.errors import DataError
from thetahat.tomography import checks
from thetahat.tomography.checks import Array
from thetahat.tomography.runs import Run, progress_bar

MAX_REPS = 100_000
_LONGER = 10  # the image that stands in for the truth gets this many times the iterations,
_LEAST_UPDATES = 500  # and at least this many updates
_MAX_MEAN = 1e18  # NumPy's Poisson sampler goes no higher


class Interval(NamedTuple):
    low: float
    high: float
    level: float
    method: str


@dataclass(frozen=True)
class RegionTotal:
    """`se` and `interval` describe the counting noise in `value`.

    `bias` is how far such totals lie from the truth on average, through stopping early, the prior and
    the filter. It is not taken off the value or the interval.
    """

    value: float
    se: float
    bias: float
    replicates: Floats = field(repr=False, compare=False)

    def interval(self, level: float = 0.95) -> Interval:
        """Student's interval on the square-root scale, where Poisson totals have a steady spread."""
        from scipy.special import stdtrit

        level = checks.number("level", level, 1e-6, 1 - 1e-12)
        reach = stdtrit(len(self.replicates) - 1, (1 + level) / 2) * np.sqrt(self.replicates).std(ddof=1)
        root = np.sqrt(self.value)
        return Interval(float(max(root - reach, 0) ** 2), float((root + reach) ** 2), level, "simulated")

    def __str__(self) -> str:
        low, high, *_ = self.interval()
        text = f"total {self.value:.6g}, se {self.se:.3g}, 95% interval {low:.6g} to {high:.6g}"
        caution = " (larger than the se, and not in the interval)" if abs(self.bias) > self.se else ""
        return f"{text}, bias {self.bias:+.3g}{caution}"


def voxels_and_weights(name: Any, region: Any, shape: tuple[int, ...]) -> tuple[Array, Array]:
    remedy = "A region is a mask, or the fraction of each voxel that lies inside."
    weights = checks.nonnegative(f"Region {name!r}", region, remedy, most=1)
    if weights.shape != shape:
        raise DataError(f"Region {name!r} has shape {weights.shape}, but the image has {shape}.")
    voxels = np.flatnonzero(weights)
    if not voxels.size:
        raise DataError(f"Region {name!r} has no voxels.")
    return voxels, weights.ravel()[voxels].astype(np.float64)


def region_totals(
    run: Run, image: Array, regions: Mapping[Any, Any], reps: int, seed: Any, progress: bool
) -> dict[Any, RegionTotal]:
    reps = checks.whole("reps", reps, 2, MAX_REPS)
    chosen = [voxels_and_weights(name, region, image.shape) for name, region in regions.items()]
    if not chosen:
        return {}
    generator = np.random.default_rng(seed)

    def totals(of: Array) -> list[float]:
        return [float((of.ravel()[voxels] * weights).sum()) for voxels, weights in chosen]

    # An image that stopped early is smooth and so easy to recover: simulating from it would hide the bias.
    longer = max(_LONGER * run.iterations, -(-_LEAST_UPDATES // len(run.problem.subsets)))
    with progress_bar("Converging", longer, progress) as advance:
        for truth in replace(run, prior=None, iterations=longer).images():  # noqa: B007
            advance()
    expected = checks.nonnegative("Counts to simulate", run.problem.expected(truth), most=_MAX_MEAN)
    replicates = np.empty((reps, len(chosen)))
    with progress_bar("Simulating", reps, progress) as advance:
        for row in replicates:
            again = replace(run, counts=generator.poisson(expected).astype(expected.dtype))
            *_, last = again.images()
            row[:] = totals(again.filtered(again.unpack(last)))
            advance()
    columns = zip(regions, totals(image), totals(run.unpack(truth)), replicates.T, strict=True)
    return {
        name: RegionTotal(value, float(draws.std(ddof=1)), float(draws.mean() - true), draws)
        for name, value, true, draws in columns
    }
