"""The EM loop for counts ~ Poisson(normalisation x (A image) + background), over ordered subsets."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from thetahat.errors import ModelError
from thetahat.tomography.checks import Array
from thetahat.tomography.priors import Prior
from thetahat.tomography.projector import aligned, in_blocks
from thetahat.tomography.systems import Part, System

_KEPT_BYTES = 2**28  # sensitivities past this are computed again at each visit


class _Tiny(NamedTuple):
    """Relative sizes that keep products clear of overflow and of slow subnormal numbers."""

    voxel: float
    expectation: float
    sensitivity: float


_TINY = {np.float32: _Tiny(1e-15, 1e-25, 1e-12), np.float64: _Tiny(1e-100, 1e-200, 1e-100)}


@dataclass
class _Subset:
    views: slice
    part: Part
    normalisation: Array | None
    background: Array | None
    kept_sensitivity: Array | None = None

    def sensitivity(self) -> Array:
        if self.kept_sensitivity is None:
            return self.part.sensitivity(self.normalisation)
        return self.kept_sensitivity

    def expected(self, image: Array) -> Array:
        counts = self.part.forward(image)
        if self.normalisation is not None:
            counts *= self.normalisation
        if self.background is not None:
            counts += self.background
        return counts


def partial_loglik(counts: Array, expected: Array) -> float:
    """The Poisson log-likelihood without its constant, over the bins where something is expected."""

    def block(rows: slice) -> float:
        mean = expected[rows].astype(np.float64)
        return float((counts[rows] * np.log(np.where(mean > 0, mean, 1.0)) - mean).sum())

    return sum(in_blocks(block, counts))


class Problem:
    """All that does not depend on the counts, so that replicates share it. Arrays are packed."""

    def __init__(
        self,
        system: System,
        subsets: int,
        normalisation: Array | None,
        background: Array | None,
        mask: Array | None,
    ) -> None:
        self.system, self._tiny = system, _TINY[system.dtype]
        self.subsets: list[_Subset] = []
        total: Array = np.zeros((), system.dtype)
        for index in range(subsets):
            views = slice(index, None, subsets)
            own = [None if values is None else values[views] for values in (normalisation, background)]
            subset = _Subset(views, system.part(views), *own)
            sensitivity = subset.sensitivity()
            total = total + sensitivity
            if (index + 1) * sensitivity.nbytes <= _KEPT_BYTES:
                subset.kept_sensitivity = sensitivity
            self.subsets.append(subset)
        self._blind = max(self._tiny.sensitivity * float(total.max()) / subsets, np.finfo(system.dtype).tiny)
        self.support = total > subsets * self._blind
        if mask is not None:
            self.support = self.support & (mask > 0)
        if not self.support.any():
            raise ModelError("No voxel is seen by any bin. Check the system, the mask and the normalisation.")
        self._counts_per_unit = float(
            np.broadcast_to(total * self.support, system.packed_shape).sum(dtype=np.float64)
        )

    def expected(self, image: Array) -> Array:
        parts = [subset.expected(image) for subset in self.subsets]
        counts = np.empty((sum(map(len, parts)), *parts[0].shape[1:]), self.system.dtype)
        for subset, part in zip(self.subsets, parts, strict=True):
            counts[subset.views] = part
        return counts

    def flat_level(self, counts: Array) -> float:
        """The uniform image that accounts for all the counts."""
        return float(counts.sum(dtype=np.float64)) / self._counts_per_unit

    def unpack(self, image: Array, level: float) -> Array:
        """The image as users see it, with zeros for the voxels held at the floor."""
        unpacked = self.system.unpack_image(image)
        unpacked *= unpacked > 2 * self._tiny.voxel * level
        return unpacked

    def iterate(
        self, counts: Array, start: Array | None, prior: Prior | None, trace: list[float] | None = None
    ) -> Iterator[Array]:
        """The image after each pass over the subsets: always the same array, changed in place.

        With one subset each pass projects the whole of the last image, and `trace` gets its log-likelihood.
        """
        dtype, level = self.system.dtype, self.flat_level(counts)
        image, back = (aligned(self.system.packed_shape, dtype) for _ in range(2))
        image[...] = self.support * (dtype(level) if start is None else start)
        # At exactly zero a voxel could never recover from one subset that had no counts along its rays.
        floor = self.support * dtype(self._tiny.voxel * level)
        least = self._tiny.expectation * float(counts.max())
        started = False
        while True:
            for subset in self.subsets:
                expected, seen = subset.expected(image), counts[subset.views]
                if trace is not None and started and len(self.subsets) == 1:
                    trace.append(partial_loglik(seen, expected))
                ratio = _ratio(seen, expected, least)
                if subset.normalisation is not None:
                    ratio *= subset.normalisation
                subset.part.adjoint(ratio, back)
                self._update(image, back, subset.sensitivity(), floor, prior)
            started = True
            yield image

    def _update(
        self, image: Array, back: Array, sensitivity: Array, floor: Array, prior: Prior | None
    ) -> None:
        penalised = prior is not None and prior.strength > 0
        if prior is not None and penalised:
            gradient, curvature = prior.parabola(image, self.support, self.system.packed_spacing)

        def block(rows: slice) -> None:
            old, gain, seen = image[rows], back[rows], sensitivity[rows]
            if penalised:
                shares = (part[rows].astype(np.float64) / len(self.subsets) for part in (gradient, curvature))
                old[...] = _penalised_maximum(old, gain, seen, *shares)
            else:
                # A voxel that this subset does not see keeps its value.
                gain *= 1 / np.maximum(seen, self._blind)
                if seen.min() <= self._blind:
                    np.copyto(gain, 1, where=seen <= self._blind)
                old *= gain
            np.maximum(old, floor[rows], out=old)

        in_blocks(block, image)


def _ratio(seen: Array, expected: Array, least: float) -> Array:
    """Counts over expectations, or 0 where next to nothing is expected. It overwrites the expectations."""
    if not expected.min() > least:
        expected[~(expected > least)] = np.inf
    return np.divide(seen, expected, out=expected)


def _penalised_maximum(
    old: Array, back: Array, sensitivity: Array, gradient: Array, curvature: Array
) -> Array:
    """The x >= 0 that maximises old back log(x) - sensitivity x, less the prior's parabola about `old`."""
    emitted = old * back
    linear = sensitivity + gradient - curvature * old
    root = np.sqrt(linear**2 + 4 * curvature * emitted)
    # Each form of the quadratic's root is free of cancellation on its own side.
    above = np.where(linear > 0, 2 * emitted, root - linear)
    below = np.where(linear > 0, root + linear, 2 * curvature)
    return np.divide(above, below, out=old.astype(np.float64), where=below > 0)  # type: ignore[no-any-return]
