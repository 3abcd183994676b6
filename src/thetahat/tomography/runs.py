"""A reconstruction's recipe, which can be followed again for a trace or for simulated counts."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice

import numpy as np

from thetahat.tomography.checks import Array
from thetahat.tomography.em import Problem
from thetahat.tomography.priors import Prior

FWHM_PER_SIGMA = float(np.sqrt(8 * np.log(2)))


def smoothed(values: Array, fwhm: float, spacing: tuple[float, ...]) -> Array:
    """A Gaussian filter over the last axes, one for each spacing. Edges reflect, which keeps the total."""
    if not fwhm:
        return values
    from scipy.ndimage import gaussian_filter

    axes = range(values.ndim - len(spacing), values.ndim)
    sigmas = [fwhm / FWHM_PER_SIGMA / step for step in spacing]
    # Twice the axis's length is as good as flat, and bounds the filter's own length.
    sigmas = [min(sigma, 2 * values.shape[axis]) for sigma, axis in zip(sigmas, axes, strict=True)]
    return gaussian_filter(values, sigmas, mode="reflect", axes=tuple(axes))  # type: ignore[no-any-return]


@contextmanager
def progress_bar(label: str, total: int, shown: bool) -> Iterator[Callable[[], None]]:
    """A function to call after each step. The bar goes to stderr."""
    if not shown:
        yield lambda: None
        return
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), redirect_stdout=False) as bar:
        task = bar.add_task(label, total=total)
        yield lambda: bar.advance(task)


@dataclass(frozen=True)
class Run:
    problem: Problem
    counts: Array  # packed, as is the start
    start: Array | None
    prior: Prior | None
    iterations: int
    filter_fwhm: float

    def images(self, trace: list[float] | None = None) -> Iterator[Array]:
        return islice(self.problem.iterate(self.counts, self.start, self.prior, trace), self.iterations)

    def unpack(self, packed: Array) -> Array:
        return self.problem.unpack(packed, self.problem.flat_level(self.counts))

    def filtered(self, image: Array) -> Array:
        return smoothed(image, self.filter_fwhm, self.problem.system.spacing)
