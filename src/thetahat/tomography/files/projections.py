"""A scan as read from a file: counts, with what the header says about the camera."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from thetahat.arrays import Floats
from thetahat.errors import DataError, ModelError
from thetahat.tomography import checks
from thetahat.tomography.beam import ParallelBeam, centred_affine
from thetahat.tomography.checks import Array
from thetahat.tomography.files.images import load_map
from thetahat.tomography.runs import smoothed

MAX_WINDOWS = 64
MAX_HEADS = 64
_OVERLAP_KEV = 1.0  # neighbouring windows are often rounded into each other


@dataclass(frozen=True)
class Window:
    """Counts (view, slice, bin) in an energy window, and its ranges in keV if the file gives them."""

    counts: Array = field(repr=False)
    ranges_kev: tuple[tuple[float, float], ...] = ()

    @property
    def width_kev(self) -> float:
        return sum(high - low for low, high in self.ranges_kev)

    @property
    def total(self) -> float:
        with np.errstate(all="ignore"):  # counts that are not finite are refused when they are used
            return float(self.counts.sum(dtype=float))

    def __str__(self) -> str:
        ranges = " and ".join(f"{low:g} to {high:g} keV" for low, high in self.ranges_kev)
        return f"{ranges or 'no energy limits'}, {self.total:,.0f} counts"


def check_heads_differ(angles: Sequence[Floats]) -> None:
    firsts = [round(float(own[0]), 3) % 360 for own in angles]
    if len(set(firsts)) < len(firsts):
        raise DataError(f"it has {len(firsts)} heads, but does not give each a start angle of its own.")


@dataclass(frozen=True, repr=False, eq=False)
class Projections:
    """`angles` follow `ParallelBeam`. Energy windows are numbered from 1, as in the files."""

    windows: tuple[Window, ...]
    angles: Floats
    pixel_mm: float
    slice_mm: float
    zero_angle: float  # where the file's angle 0 was taken to be, clockwise from the top
    window: int = 1
    radius_mm: Floats | None = None
    offset_mm: Floats | float = 0.0
    exposure: Floats | float = 1.0
    coincidence: bool = False
    turn: tuple[int, int, int] = (1, 1, 1)  # reverses R, A and S for a subject not supine and head first
    first_centre: Floats | None = None  # RAS position of the first slice's middle
    sized: bool = True  # False if the sizes of 1 mm only stand in for unknown ones
    notes: tuple[str, ...] = ()  # what had to be assumed

    @property
    def counts(self) -> Array:
        """The chosen window: (view, slice, bin), or (view, bin) from a 2-D array."""
        return self.windows[self.window - 1].counts

    @property
    def image_shape(self) -> tuple[int, ...]:
        return (*self.counts.shape[1:], self.counts.shape[-1])

    @property
    def affine(self) -> Floats:
        """From the image's (column, row, slice) to RAS millimetres."""
        affine = np.diag([*self.turn, 1.0]) @ centred_affine(self.image_shape, self.pixel_mm, self.slice_mm)
        if self.first_centre is not None:
            affine[2, 3] = 0
            affine[:3, 3] += self.first_centre
        return affine

    def __repr__(self) -> str:
        views, bins = len(self.counts), self.counts.shape[-1]
        kind = "PET" if self.coincidence else "SPECT"
        sizes = (
            f"{self.slice_mm:g} x {self.pixel_mm:g} mm" if self.sized else "of unknown size (taken as 1 mm)"
        )
        lines = [
            f"{kind}: {views} views of {self.counts[0].size // bins} x {bins} bins, {sizes}",
            f"angles: {', '.join(f'{angle:g}' for angle in self.angles[:2])} ... {self.angles[-1]:g} degrees "
            f"clockwise from the top (the file's zero is at {self.zero_angle:g})",
        ]
        if self.radius_mm is not None:
            ends = sorted({self.radius_mm.min(), self.radius_mm.max()})
            lines.append(f"radius: {' to '.join(f'{end:g}' for end in ends)} mm")
        if np.any(self.offset_mm):
            lines.append(f"axis offset: {', '.join(f'{mm:g}' for mm in np.unique(self.offset_mm)[:8])} mm")
        for number, window in enumerate(self.windows, start=1):
            used = " (used)" if number == self.window and len(self.windows) > 1 else ""
            lines.append(f"window {number}: {window}{used}")
        return "\n".join([*lines, *(f"note: {note}" for note in self.notes)])

    def system(
        self, attenuation: ArrayLike | None = None, blur: tuple[float, float] | None = None, **options: Any
    ) -> ParallelBeam:
        """The camera that took the scan. `options` go to `ParallelBeam`, and override the header."""
        if self.coincidence and blur is not None and np.ravel(blur)[0]:
            raise ModelError("PET has no collimator, so its blur has no slope. Give blur=(0, sigma_mm).")
        if not (self.sized or "pixel_mm" in options) and (attenuation is not None or blur is not None):
            raise ModelError("Attenuation and blur need the size of a bin, which .npy lacks. Give pixel_mm=.")
        names = ("angles", "pixel_mm", "slice_mm", "radius_mm", "offset_mm", "exposure", "coincidence")
        given = {"shape": self.image_shape, **{name: getattr(self, name) for name in names}, **options}
        if not self.sized:
            given["slice_mm"] = options.get("slice_mm")
        system = ParallelBeam(attenuation=attenuation, blur=blur, **given)
        if "affine" not in options:
            # Keep the subject's position, whatever has become of the grid.
            own = centred_affine(self.image_shape, self.pixel_mm, self.slice_mm)
            system.affine = self.affine @ np.linalg.solve(own, system.affine)
        return system

    def read_map(self, path: Any) -> Array:
        """An attenuation map or a mask from .npy or NIfTI, checked against the image's grid."""
        return load_map(path, self.image_shape, self.affine, located=self.first_centre is not None)

    def scatter(self, windows: Sequence[int] | None = None, *, filter_fwhm: float = 0.0) -> Array:
        """Scattered counts in the chosen window, to pass as `background`.

        This is the triple-window estimate of Ogawa and others: a trapezoid between the counts per keV just
        below and just above. A side with no window counts as zero. `windows` names those to use; by default
        they are the ones next to the chosen window. `filter_fwhm` (mm) smooths each view.
        """
        peak = self.windows[self.window - 1]
        if len(peak.ranges_kev) != 1:
            raise DataError(
                f"Scatter needs one energy range for window {self.window}, but the file gives "
                f"{len(peak.ranges_kev)}. Pass an estimate of your own with background=."
            )
        (low, high), numbers = peak.ranges_kev[0], range(1, len(self.windows) + 1)
        sides: dict[bool, Window] = {}
        for number in numbers if windows is None else windows:
            other = self.windows[checks.whole("A scatter window", number, 1, len(self.windows)) - 1]
            start, end = other.ranges_kev[0] if len(other.ranges_kev) == 1 else (np.nan, np.nan)
            gap = max(low - end, start - high)
            if windows is None and not (other is not peak and -_OVERLAP_KEV <= gap <= peak.width_kev / 4):
                continue
            if not gap >= -_OVERLAP_KEV or other is peak:
                raise DataError(f"Window {number} ({other}) is not one range beside {low:g} to {high:g} keV.")
            if sides.setdefault(start < low, other) is not other:
                raise DataError(
                    "Two scatter windows lie on the same side of the peak. Name one on each side."
                )
        if not sides:
            raise DataError(
                f"Scatter needs an energy window next to {low:g} to {high:g} keV; none was found."
            )
        estimate = np.sum([side.counts * (peak.width_kev / side.width_kev / 2) for side in sides.values()], 0)
        width = checks.number("filter_fwhm", filter_fwhm, 0, checks.MAX_LENGTH_MM)
        return smoothed(estimate, width, (self.slice_mm, self.pixel_mm))
