"""The parallel-beam camera."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from thetahat.arrays import Floats
from thetahat.errors import DataError, ModelError
from thetahat.tomography import checks
from thetahat.tomography.checks import Array
from thetahat.tomography.projector import Blur, Projector, aligned

MAX_ATTENUATION = 50.0  # per cm; lead has about half of this at 140 keV
MAX_BLUR = 40.0  # standard deviation in voxels; time grows with its square
_ALL = slice(None)


def _per_view(name: str, given: ArrayLike, views: int, least: float, most: float) -> Floats:
    values = checks.real_array(name, given).astype(np.float64)
    if values.shape not in ((), (1,), (views,)):
        raise ModelError(
            f"{name} needs one value or one for each of {views} views, not shape {values.shape}."
        )
    for extreme in (values.min(), values.max()):
        checks.number(name, float(extreme), least, most)
    return np.broadcast_to(values, views)


def centred_affine(shape: Sequence[int], pixel_mm: float, slice_mm: float) -> Floats:
    """(column, row, slice) to RAS millimetres for a supine subject seen from the feet, head first."""
    slices, rows, columns = (1, *shape)[-3:]
    affine = np.diag([-pixel_mm, -pixel_mm, -slice_mm, 1.0])
    affine[:3, 3] = -affine[:3, :3] @ (np.array([columns, rows, slices]) - 1) / 2
    return affine


class ParallelBeam:
    """A camera with parallel holes that turns about the middle of the image.

    Images are ([slice,] row, column) and counts (view, [slice,] bin). With x and y the column and row
    measured from the middle, a point lands x cos(angle) + y sin(angle) from the middle bin. With row 0 drawn
    at the top, the camera is at the top at 0 degrees and moves clockwise. Bins are one pixel wide, and
    without attenuation a voxel of value 1 gives one count in every view.

    attenuation: a map in 1/cm with the image's shape, or one slice for all.
    blur: (slope, sigma_mm), a Gaussian of standard deviation slope x distance + sigma_mm.
    radius_mm: from the axis to the collimator's face; one value, or one a view.
    offset_mm: where the axis lands, from the middle of the detector towards higher bins; likewise.
    exposure: the relative counting time; likewise.
    slice_mm, bins: by default `pixel_mm`, and the image's longer side.
    axial_blur: False keeps the blur within each slice.
    coincidence: True for PET, where a pair of photons is attenuated along the whole line.
    affine: from (column, row, slice) to RAS millimetres, for saved images.
    """

    def __init__(
        self,
        shape: Sequence[int],
        angles: ArrayLike,
        pixel_mm: float = 1.0,
        attenuation: ArrayLike | None = None,
        blur: tuple[float, float] | None = None,
        radius_mm: ArrayLike | None = None,
        *,
        offset_mm: ArrayLike = 0.0,
        exposure: ArrayLike = 1.0,
        slice_mm: float | None = None,
        bins: int | None = None,
        axial_blur: bool = True,
        coincidence: bool = False,
        affine: ArrayLike | None = None,
    ) -> None:
        if np.shape(shape) not in ((2,), (3,)):
            raise ModelError(f"shape must be (rows, columns) or (slices, rows, columns), not {shape!r}.")
        self.shape = tuple(checks.whole("Each side of shape", side, 1, checks.MAX_SIDE) for side in shape)
        slices, rows, columns = (1, *self.shape)[-3:]
        bins = checks.whole("bins", max(rows, columns) if bins is None else bins, 1, checks.MAX_SIDE)
        given = checks.real_array("angles", angles)
        if given.ndim != 1 or not given.size or not np.isfinite(given).all():
            raise ModelError("angles must be a list of finite degrees, one for each view.")
        views = len(given)
        checks.scan_size(views, slices, max(bins, math.isqrt(rows * columns)))
        self.angles = given.astype(np.float64)
        self.angles.flags.writeable = False
        self.counts_shape = (views, *self.shape[:-2], bins)
        self.pixel_mm = checks.length("pixel_mm", pixel_mm)
        self.slice_mm = self.pixel_mm if slice_mm is None else checks.length("slice_mm", slice_mm)
        self.affine = centred_affine(self.shape, self.pixel_mm, self.slice_mm)
        if affine is not None:
            self.affine = checks.real_array("affine", affine).astype(np.float64)
            if self.affine.shape != (4, 4) or not np.isfinite(self.affine).all():
                raise ModelError("affine must be a finite 4 x 4 matrix.")

        far = checks.MAX_LENGTH_MM
        self._offsets = _per_view("offset_mm", offset_mm, views, -far, far) / self.pixel_mm
        if (worst := abs(self._offsets).max()) > bins / 2:
            raise ModelError(f"offset_mm of {worst * self.pixel_mm:g} puts the axis off the detector.")
        radii = np.zeros(views)
        if radius_mm is not None:
            radii = _per_view("radius_mm", radius_mm, views, checks.MIN_LENGTH_MM, far) / self.pixel_mm
        spread = Blur() if blur is None else self._blur(blur, radii.max(), axial_blur and slices > 1)
        absorbing = None if attenuation is None else self._attenuation(attenuation)
        geometry = ((rows, columns), bins, self.angles, self._offsets, radii)
        self._projector = Projector(*geometry, spread, None if coincidence else absorbing)

        self._factors: Array | None = None
        exposures = _per_view("exposure", exposure, views, 0, 1e9).astype(np.float32)[:, None, None]
        if coincidence and absorbing is not None:
            self._factors = exposures * np.exp(-Projector(*geometry, Blur(), None).forward(absorbing, _ALL))
        elif (exposures != 1).any():
            self._factors = exposures

    def __repr__(self) -> str:
        return f"ParallelBeam(image {self.shape}, counts {self.counts_shape}, {self.pixel_mm:g} mm pixels)"

    def forward(self, image: ArrayLike) -> Array:
        """The expected counts from an image, as float32."""
        packed = self.pack_image(self._shaped("The image", image, self.shape))
        return self.unpack_counts(self.project(packed, _ALL))

    def adjoint(self, counts: ArrayLike) -> Array:
        """The back projection, which is the transpose of `forward`."""
        packed = self.pack_counts(self._shaped("The counts", counts, self.counts_shape))
        image = aligned((*self.shape[-2:], packed.shape[2]))
        self.back_project(packed, _ALL, image)
        return self.unpack_image(image)

    @property
    def field_of_view(self) -> Array:
        """The cylinder of voxels whose middles stay on the detector through a whole turn."""
        y, x = (np.arange(side) - (side - 1) / 2 for side in self.shape[-2:])
        radius = self.counts_shape[-1] / 2 - abs(self._offsets).max()
        return np.broadcast_to(np.hypot(y[:, None], x) <= radius, self.shape)

    # The reconstruction loop works with slices innermost, through the methods below.

    def pack_image(self, image: Array) -> Array:
        moved = np.moveaxis(image.reshape(-1, *image.shape[-2:]), 0, 2)
        packed = aligned(moved.shape)
        packed[...] = moved
        return packed

    def unpack_image(self, packed: Array) -> Array:
        return np.moveaxis(packed, 2, 0).copy().reshape(self.shape)

    def pack_counts(self, counts: Array) -> Array:
        return counts.reshape(len(counts), -1, counts.shape[-1]).swapaxes(1, 2).astype(np.float32, order="C")

    def unpack_counts(self, packed: Array) -> Array:
        return np.ascontiguousarray(packed.swapaxes(1, 2)).reshape(self.counts_shape)

    @property
    def slices_alike(self) -> bool:
        """Whether one slice's sensitivity serves for all."""
        return not self._projector.attenuated and (self._factors is None or self._factors.shape[2] == 1)

    def project(self, packed: Array, views: slice) -> Array:
        counts = self._projector.forward(packed, views)
        if self._factors is not None:
            counts *= self._factors[views]
        return counts

    def back_project(self, packed: Array, views: slice, out: Array) -> None:
        weighted = packed if self._factors is None else packed * self._factors[views]
        self._projector.adjoint(np.ascontiguousarray(weighted), views, out)

    @staticmethod
    def _shaped(name: str, given: ArrayLike, shape: tuple[int, ...]) -> Array:
        values = checks.real_array(name, given)
        if values.shape != shape:
            raise DataError(f"{name} must have shape {shape} for this system, not {values.shape}.")
        return values

    def _blur(self, given: Any, radius: float, axial: bool) -> Blur:
        if np.shape(given) != (2,):
            raise ModelError(f"blur must be (slope, sigma_mm), such as (0.0163, 1.466), not {given!r}.")
        slope = checks.number("The blur's slope", given[0], 0, 1)
        sigma = checks.number("The blur's sigma_mm", given[1], 0, checks.MAX_LENGTH_MM) / self.pixel_mm
        if slope and not radius:
            raise ModelError("Blur that grows with distance needs the orbit's radius. Give radius_mm=.")
        blur = Blur(slope, sigma, self.pixel_mm / self.slice_mm if axial else 0.0)
        widest = blur.widest(radius, *self.shape[-2:]) * max(1.0, blur.aspect)
        if widest > MAX_BLUR:
            raise ModelError(
                f"The blur reaches a standard deviation of {widest:.3g} voxels; the limit is {MAX_BLUR:g}. "
                "Check that the pixel size, the radius and the blur's sigma are all in millimetres."
            )
        return blur

    def _attenuation(self, given: ArrayLike) -> Array:
        values = checks.real_array("The attenuation map", given)
        if values.shape not in (self.shape, self.shape[-2:]):
            raise DataError(
                f"The attenuation map has shape {values.shape}, but the image has {self.shape}. "
                "Resample the map onto the image's grid."
            )
        remedy = "It is in 1/cm (water has 0.15 at 140 keV), not in Hounsfield units."
        checks.nonnegative("The attenuation map", values, remedy, MAX_ATTENUATION)
        packed = self.pack_image(np.broadcast_to(values, self.shape))
        packed *= self.pixel_mm / 10
        return packed
