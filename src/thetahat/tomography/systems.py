"""Matrices, linear operators and cameras behind the one interface that the EM loop uses.

The loop holds images and counts packed in the layout that suits the system. Subsets interleave the first
axis of the counts.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from thetahat.arrays import Floats
from thetahat.errors import DataError, ModelError
from thetahat.tomography import checks
from thetahat.tomography.beam import ParallelBeam
from thetahat.tomography.checks import Array

_NOISE = 1e-13  # of an operator that works by FFT, relative to its largest output
_NEGATIVE = 1e-4  # likewise: too far below zero to be noise, even in float32


class Part(NamedTuple):
    """A system restricted to one subset."""

    forward: Callable[[Array], Array]
    adjoint: Callable[[Array, Array], None]  # writes into its second argument
    sensitivity: Callable[[Array | None], Array]  # the adjoint of weights or ones; may need broadcasting


class System(Protocol):
    shape: tuple[int, ...]
    counts_shape: tuple[int, ...]
    packed_shape: tuple[int, ...]
    dtype: Any
    spacing: tuple[float, ...]  # along the axes of `shape`
    packed_spacing: tuple[float, ...]
    affine: Floats | None

    def pack_image(self, image: Array) -> Array: ...
    def unpack_image(self, packed: Array) -> Array: ...
    def pack_counts(self, counts: Array) -> Array: ...
    def part(self, views: slice) -> Part: ...


class _Camera:
    def __init__(self, beam: ParallelBeam) -> None:
        self._beam = beam
        self.shape, self.counts_shape = beam.shape, beam.counts_shape
        self.packed_shape: tuple[int, ...] = (*beam.shape[-2:], math.prod(beam.shape[:-2]))
        self.dtype: Any = np.float32
        self.spacing = (beam.slice_mm, beam.pixel_mm, beam.pixel_mm)[-len(beam.shape) :]
        self.packed_spacing: tuple[float, ...] = (beam.pixel_mm, beam.pixel_mm, beam.slice_mm)
        self.affine: Floats | None = beam.affine

    def pack_image(self, image: Array) -> Array:
        # A mask that repeats one slice stays one slice.
        return self._beam.pack_image(image[0] if image.ndim == 3 and image.strides[0] == 0 else image)

    def unpack_image(self, packed: Array) -> Array:
        return self._beam.unpack_image(packed)

    def pack_counts(self, counts: Array) -> Array:
        return self._beam.pack_counts(counts)

    def part(self, views: slice) -> Part:
        beam = self._beam

        def sensitivity(weights: Array | None) -> Array:
            if weights is None:
                slices = 1 if beam.slices_alike else self.packed_shape[2]
                weights = np.ones((len(beam.angles[views]), self.counts_shape[-1], slices), np.float32)
            out = np.empty((*self.packed_shape[:2], weights.shape[2]), np.float32)
            beam.back_project(weights, views, out)
            return out

        return Part(
            lambda image: beam.project(image, views),
            lambda counts, out: beam.back_project(counts, views, out),
            sensitivity,
        )


class _Matrix:
    """A dense or sparse matrix."""

    def __init__(self, matrix: Any, counts_shape: tuple[int, ...], shape: Sequence[int] | None) -> None:
        bins, voxels = matrix.shape
        if not bins or not voxels:
            raise ModelError(f"The system is empty: its shape is {matrix.shape}.")
        if math.prod(counts_shape) != bins or not counts_shape:
            raise DataError(f"The system has {bins:,} rows, but the counts have shape {counts_shape}.")
        sides = [voxels] if shape is None else np.ravel(shape).tolist()
        self.shape = tuple(checks.whole("Each side of shape", side, 1, voxels) for side in sides)
        if math.prod(self.shape) != voxels:
            raise ModelError(f"The system has {voxels:,} columns, which do not fill shape {self.shape}.")
        self._matrix, self.counts_shape, self.packed_shape = matrix, counts_shape, self.shape
        self.spacing = self.packed_spacing = (1.0,) * len(self.shape)
        self.dtype: Any = np.float64
        self.affine: Floats | None = None

    def pack_image(self, image: Array) -> Array:
        return np.array(image, np.float64, order="C")

    def unpack_image(self, packed: Array) -> Array:
        return packed.copy()

    def pack_counts(self, counts: Array) -> Array:
        return np.array(counts, np.float64, order="C")

    def part(self, views: slice) -> Part:
        first_bins = np.arange(self.counts_shape[0])[views, None] * math.prod(self.counts_shape[1:])
        rows = (first_bins + np.arange(math.prod(self.counts_shape[1:]))).reshape(-1, *self.counts_shape[1:])
        times, transposed = self._products(rows.ravel())

        def adjoint(counts: Array, out: Array) -> None:
            out[...] = transposed(counts.ravel()).reshape(self.shape)

        def sensitivity(weights: Array | None) -> Array:
            flat = np.ones(rows.size) if weights is None else weights.ravel()
            return self._denoised(transposed(flat)).reshape(self.shape)

        return Part(lambda image: times(image.ravel()).reshape(rows.shape), adjoint, sensitivity)

    def _products(self, rows: Array) -> tuple[Callable[[Array], Array], Callable[[Array], Array]]:
        block = self._matrix if len(rows) == self._matrix.shape[0] else self._matrix[rows]
        return block.dot, block.T.dot

    def _denoised(self, sensitivity: Array) -> Array:
        return sensitivity


class _Operator(_Matrix):
    """A LinearOperator has no rows to pick, so each subset costs a whole product."""

    def _products(self, rows: Array) -> tuple[Callable[[Array], Array], Callable[[Array], Array]]:
        def transposed(counts: Array) -> Array:
            padded = np.zeros(self._matrix.shape[0])
            padded[rows] = counts
            try:
                return self._checked(self._matrix.rmatvec(padded))
            except NotImplementedError as error:
                raise ModelError(
                    "The LinearOperator needs rmatvec, the product with its transpose."
                ) from error

        return lambda image: self._checked(self._matrix.matvec(image))[rows], transposed

    @staticmethod
    def _checked(product: Any) -> Array:
        values = checks.real_array("The operator's output", product).astype(np.float64).ravel()
        if not np.isfinite(values).all() or values.min() < -_NEGATIVE * values.max():
            raise ModelError(
                f"The operator turned non-negative input into {values.min():.4g} to {values.max():.4g}. "
                "A Poisson system needs finite, non-negative entries."
            )
        return np.maximum(values, 0, out=values)

    def _denoised(self, sensitivity: Array) -> Array:
        return np.where(sensitivity > _NOISE * sensitivity.max(), sensitivity, 0.0)


def adapt(system: Any, counts_shape: tuple[int, ...], shape: Sequence[int] | None) -> System:
    if isinstance(system, ParallelBeam):
        if counts_shape != system.counts_shape:
            raise DataError(
                f"The counts have shape {counts_shape}, but the system gives {system.counts_shape}: "
                "(view, [slice,] bin)."
            )
        if shape is not None and tuple(np.ravel(shape)) != system.shape:
            raise ModelError(f"shape is {shape}, but the system's images have shape {system.shape}.")
        return _Camera(system)
    if hasattr(system, "matvec"):
        return _Operator(system, counts_shape, shape)
    remedy = "Its entries are the chances that an emission is counted in each bin."
    if hasattr(system, "tocsr") and system.ndim == 2:
        matrix = system.tocsr()
        checks.nonnegative("The system's stored entries", matrix.data, remedy)
    elif np.ndim(system) == 2:
        matrix = checks.nonnegative("The system", system, remedy)
    else:
        raise ModelError(
            f"system must be a 2-D matrix, a LinearOperator or a ParallelBeam, not {type(system).__name__}."
        )
    return _Matrix(matrix.astype(np.float64, copy=False), counts_shape, shape)
