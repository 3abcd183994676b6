"""`mlem`, `osem` and the result that they return."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from os import PathLike
from typing import Any, TypedDict, Unpack

import numpy as np
from numpy.typing import ArrayLike

from thetahat.arrays import Floats
from thetahat.errors import DataError, ModelError
from thetahat.tomography import checks
from thetahat.tomography.checks import Array
from thetahat.tomography.em import Problem, partial_loglik
from thetahat.tomography.files.images import save_image
from thetahat.tomography.priors import Prior
from thetahat.tomography.regions import RegionTotal, region_totals
from thetahat.tomography.runs import Run, progress_bar
from thetahat.tomography.systems import adapt

MAX_ITERATIONS = 10_000_000


class Reconstruction:
    """`image` is the estimate, and `unfiltered` the same before any post-filter."""

    def __init__(self, run: Run, packed: Array, trace: list[float]) -> None:
        self._run, self._packed, self._trace = run, packed, trace
        self.iterations, self.subsets = run.iterations, len(run.problem.subsets)
        self.unfiltered = run.unpack(packed)
        self.image = run.filtered(self.unfiltered)

    def __repr__(self) -> str:
        method = "MLEM" if self.subsets == 1 else f"OSEM with {self.subsets} subsets"
        size = " x ".join(map(str, self.image.shape))
        return (
            f"{method}, {self.iterations} iterations: image {size}, total {self.image.sum(dtype=float):.6g}"
        )

    @cached_property
    def loglik(self) -> Floats:
        """The log-likelihood after each iteration, with its constant, without the prior or the filter.

        MLEM has all but the last value in hand. OSEM never projects a whole image, so it is run again.
        Bins that no voxel and no background can reach are left out.
        """
        from scipy.special import gammaln

        run, trace = self._run, list(self._trace)
        for image in [self._packed] if self.subsets == 1 else run.images():
            expected = run.problem.expected(image)
            trace.append(partial_loglik(run.counts, expected))
        constant = gammaln(run.counts[expected > 0].astype(np.float64) + 1).sum()
        return np.array([value - constant for value in trace])

    def region(
        self, mask: ArrayLike, reps: int = 100, *, seed: Any = 0, progress: bool = False
    ) -> RegionTotal:
        """The total in a region, with its standard error, interval and bias from `reps` simulated scans."""
        return self.regions({"mask": mask}, reps, seed=seed, progress=progress)["mask"]

    def regions(
        self, masks: Mapping[Any, ArrayLike], reps: int = 100, *, seed: Any = 0, progress: bool = False
    ) -> dict[Any, RegionTotal]:
        """`region` for several named masks, at the cost of one."""
        return region_totals(self._run, self.image, masks, reps, seed, progress)

    def save(self, *paths: str | PathLike[str]) -> None:
        """Write .nii, .nii.gz, .npy or .png files. Existing ones are replaced once all are complete."""
        save_image(self.image, self._run.problem.system.affine, paths)


def osem(
    counts: ArrayLike,
    system: Any,
    iterations: int = 4,
    subsets: int = 8,
    *,
    background: ArrayLike | None = None,
    normalisation: ArrayLike | None = None,
    mask: ArrayLike | None = None,
    prior: Prior | None = None,
    filter_fwhm: float = 0.0,
    start: ArrayLike | None = None,
    shape: Sequence[int] | None = None,
    callback: Callable[[int, Array], Any] | None = None,
    progress: bool = False,
) -> Reconstruction:
    """Fit counts ~ Poisson(normalisation x (system image) + background), with image >= 0.

    system: a dense or sparse matrix, a `LinearOperator` or a `ParallelBeam`.
    subsets: how many interleaved groups the counts' first axis is dealt into.
    background, normalisation: for each bin, or anything that broadcasts to the counts.
    mask: the voxels that may be above zero.
    prior: `Quadratic(strength)` or `RelativeDifference(strength)`.
    filter_fwhm: the width of a Gaussian post-filter; mm for a `ParallelBeam`, else voxels.
    start: the first image; by default a flat one that accounts for the counts.
    shape: the image's shape when the system is a matrix or an operator.
    callback: called with the number and image of each iteration; returning True stops the run.
    """
    remedy = "Give the raw counts, and pass scatter or randoms as background instead of subtracting them."
    measured = checks.nonnegative("Counts", counts, remedy)
    model = adapt(system, measured.shape, shape)
    iterations = checks.whole("iterations", iterations, 1, MAX_ITERATIONS)
    subsets = checks.whole(f"With {len(measured)} views, subsets", subsets, 1, len(measured))
    filter_fwhm = checks.number("filter_fwhm", filter_fwhm, 0, checks.MAX_LENGTH_MM)
    if prior is not None and not isinstance(prior, Prior):
        raise ModelError(f"prior must be Quadratic(strength) or RelativeDifference(strength), not {prior!r}.")

    def per_bin(name: str, given: ArrayLike | None) -> Array | None:
        return None if given is None else model.pack_counts(checks.fitted(name, given, measured.shape))

    def per_voxel(name: str, given: ArrayLike | None) -> Array | None:
        return None if given is None else model.pack_image(checks.fitted(name, given, model.shape))

    first = per_voxel("start", start)
    if first is not None and not first.any():
        raise DataError("start is zero everywhere, and EM only multiplies. Give a positive image, or none.")
    weights, additive = per_bin("normalisation", normalisation), per_bin("background", background)
    problem = Problem(model, subsets, weights, additive, per_voxel("mask", mask))
    run = Run(problem, model.pack_counts(measured), first, prior, iterations, filter_fwhm)
    trace: list[float] = []
    with progress_bar("Reconstructing", iterations, progress) as advance:
        for done, packed in enumerate(run.images(trace), start=1):
            advance()
            answer = callback and callback(done, run.unpack(packed))
            if answer is True or answer is np.True_:
                break
    return Reconstruction(replace(run, iterations=done), packed, trace)


class _Options(TypedDict, total=False):
    background: ArrayLike | None
    normalisation: ArrayLike | None
    mask: ArrayLike | None
    prior: Prior | None
    filter_fwhm: float
    start: ArrayLike | None
    shape: Sequence[int] | None
    callback: Callable[[int, Array], Any] | None
    progress: bool


def mlem(counts: ArrayLike, system: Any, iterations: int = 50, **options: Unpack[_Options]) -> Reconstruction:
    """`osem` with one subset, and with the same options. No iteration lowers the likelihood."""
    return osem(counts, system, iterations, 1, **options)
