"""`read`: any supported file, recognised by its first bytes."""

from dataclasses import replace
from os import PathLike
from pathlib import Path

import numpy as np

from thetahat.errors import DataError, ModelError
from thetahat.tomography import checks
from thetahat.tomography.files.dicom import read_dicom
from thetahat.tomography.files.header import is_interfile
from thetahat.tomography.files.images import map_array, regular_file
from thetahat.tomography.files.interfile import read_interfile
from thetahat.tomography.files.projections import Projections, Window


def read(
    path: str | PathLike[str],
    *,
    window: int | None = None,
    zero_angle: float | None = None,
    arc: float | None = None,
    pixel_mm: float | None = None,
    data_file: str | PathLike[str] | None = None,
) -> Projections:
    """Projections from an Interfile header, a DICOM NM file or a .npy array of (view, [slice,] bin).

    window: the energy window, from 1; by default the photopeak, if that is clear.
    zero_angle: where the file's angle 0 lies, in degrees clockwise from the top; by default, by its format.
    arc: for .npy, the degrees that the views cover, negative if counter-clockwise.
    pixel_mm: the size of bins and slices for .npy (default 1), or in place of the header's bin size.
    data_file: Interfile's data, if they are not in the header's folder under the name that it gives.
    """
    path = regular_file(path)
    with path.open("rb") as file:
        start = file.read(4096)
    is_array, is_dicom = start.startswith(np.lib.format.MAGIC_PREFIX), start[128:132] == b"DICM"
    if not (is_array or is_dicom or is_interfile(start)):
        raise DataError(
            f"{path} is not DICOM, .npy or an Interfile header (UTF-8 text that opens with '!INTERFILE :='). "
            "For Interfile, give the header and not the data."
        )
    if arc is not None and not is_array:
        raise ModelError(f"arc= is for .npy files; {path} has its own angles.")
    if data_file is not None and (is_array or is_dicom):
        raise ModelError(f"data_file= is for Interfile headers; {path} holds its own data.")
    if is_array:
        scan = _from_array(path, arc)
    else:
        try:
            scan = (
                read_dicom(path) if is_dicom else read_interfile(path, Path(data_file) if data_file else None)
            )
            _check_geometry(scan)
        except DataError as error:
            raise DataError(f"{path}: {error}") from error
    if pixel_mm is not None:
        size = checks.length("pixel_mm", pixel_mm)
        scan = replace(scan, pixel_mm=size, slice_mm=size if is_array else scan.slice_mm, sized=True)
    zero = scan.zero_angle if zero_angle is None else checks.number("zero_angle", zero_angle, -360, 360)
    return _with_window(
        replace(scan, angles=(scan.angles + zero - scan.zero_angle) % 360, zero_angle=zero), window
    )


def _from_array(path: Path, arc: float | None) -> Projections:
    stored = map_array(path)
    if stored.ndim not in (2, 3):
        raise DataError(f"{path} has shape {stored.shape}, but must be (view, bin) or (view, slice, bin).")
    checks.scan_size(len(stored), stored.shape[1] if stored.ndim == 3 else 1, stored.shape[-1])
    if not arc:
        raise ModelError(
            f"{path} has no angles. Give arc=, the degrees that its views cover: 360 or 180, say."
        )
    angles = checks.number("arc", arc, -1e6, 1e6) / len(stored) * np.arange(len(stored), dtype=np.float64)
    with np.errstate(all="ignore"):
        return Projections(
            (Window(np.array(stored, np.float32)),), angles, 1.0, 1.0, zero_angle=0.0, sized=False
        )


def _check_geometry(scan: Projections) -> None:
    radii = [] if scan.radius_mm is None else [scan.radius_mm.min(), scan.radius_mm.max()]
    for name, lengths in (("pixel size", [scan.pixel_mm, scan.slice_mm]), ("radius", radii)):
        for size in lengths:
            if not checks.MIN_LENGTH_MM <= size <= checks.MAX_LENGTH_MM:
                raise DataError(f"it gives a {name} of {size:g} mm.")


def _with_window(scan: Projections, window: int | None) -> Projections:
    if window is not None:
        return replace(scan, window=checks.whole("window", window, 1, len(scan.windows)))
    if len(scan.windows) == 1:
        return scan
    totals = [own.total for own in scan.windows]
    chosen = int(np.argmax(totals))
    # A wide scatter window can have more counts than the peak, so most counts needs a second sign.
    if chosen and all(own.ranges_kev for own in scan.windows):
        heights = [total / own.width_kev for total, own in zip(totals, scan.windows, strict=True)]
        starts = [own.ranges_kev[0][0] for own in scan.windows]
        flanked = len(starts) == 3 and min(starts) < starts[chosen] < max(starts)
        if not flanked and heights[chosen] < max(heights):
            listed = "; ".join(f"{number}: {own}" for number, own in enumerate(scan.windows, start=1))
            raise ModelError(
                f"It is not clear which window is the photopeak. Name it with window=. {listed}."
            )
    note = f"Window {chosen + 1}, which has most counts, is taken as the photopeak."
    return replace(scan, window=chosen + 1, notes=(*scan.notes, note))
