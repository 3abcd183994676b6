"""Interfile 3.3 SPECT projections, with STIR's and SIMIND's dialects, and STIR's PET sinograms."""

import re
from pathlib import Path

import numpy as np

from thetahat.arrays import Floats
from thetahat.errors import DataError
from thetahat.tomography import checks
from thetahat.tomography.files.header import MAX_HEADER_BYTES, Header, folded, numbers
from thetahat.tomography.files.projections import (
    MAX_HEADS,
    MAX_WINDOWS,
    Projections,
    Window,
    check_heads_differ,
)


def read_interfile(path: Path, data_file: Path | None) -> Projections:
    header = Header(path)
    if header.count("number of time frames", 1) > 1:
        raise DataError("it has several time frames. Save one frame in a file of its own.")
    kind = header.choice("type of data", ["Tomographic", "PET"], "Tomographic")
    return (_pet if kind == "PET" else _spect)(header, data_file)


def _turn(header: Header) -> tuple[int, int, int]:
    prone = -1 if folded(header.text("patient rotation", 0)) == "prone" else 1
    feet_first = -1 if folded(header.text("patient orientation", 0)) == "feetin" else 1
    return prone * feet_first, prone, feet_first


def _spect(header: Header, data_file: Path | None) -> Projections:
    if folded(header.text("process status")) == "reconstructed":
        raise DataError("it holds a reconstructed volume, not projections.")
    for key in ("collimator type", "collimator", "collimator name"):
        if re.search(
            "fan|cone|pinhole|converg|diverg|slant|astig", value := header.text(key, 0), re.IGNORECASE
        ):
            raise DataError(f"its collimator is {value[:40]!r}. Only parallel holes are modelled.")
    bins, slices = header.count("matrix size [1]"), header.count("matrix size [2]")
    views, heads = header.count("number of projections"), header.count("number of detector heads", 1)
    windows = header.count("number of energy windows", 1)
    if heads > MAX_HEADS or windows > MAX_WINDOWS:
        raise DataError(f"it claims {heads} heads and {windows} windows; the limits are {MAX_HEADS} of each.")
    total = header.count("total number of images", 0, least=0)
    if total == views * windows and len(header.every("start angle")) <= 1:
        heads = 1  # the heads have been merged into one sweep
    if total not in (0, views * heads * windows):
        raise DataError(
            f"'total number of images' is {total}, but {windows} windows x {heads} heads x "
            f"{views} projections make {views * heads * windows}."
        )
    checks.scan_size(views * heads, slices, bins, windows)

    # STIR leaves out a required key, has a number format of its own, and uses DICOM's angles.
    from_stir = not total or folded(header.text("number format")) == "float"
    notes = ["The header is in STIR's dialect, whose angle 0 is at the bottom."] if from_stir else []
    angles = [_angles(header, head, views, from_stir) for head in range(heads)]
    check_heads_differ(angles)
    radii = [own for head in range(heads) if (own := _radii(header, head, views, notes)) is not None]
    times = np.array([header.number("time per projection (sec)", 0, head) for head in range(heads)])
    pixel_mm = header.number("scaling factor (mm/pixel) [1]")
    counts = header.data((windows, heads * views, slices, bins), data_file)
    return Projections(
        tuple(Window(own, _ranges(header, index + 1, windows)) for index, own in enumerate(counts)),
        np.concatenate(angles),
        pixel_mm,
        header.number("scaling factor (mm/pixel) [2]", pixel_mm),
        zero_angle=180.0 if from_stir else 0.0,
        radius_mm=np.concatenate(radii) if len(radii) == heads else None,
        offset_mm=np.repeat([_offset(header, head) for head in range(heads)], views),
        exposure=np.repeat(times / times[0], views) if times.min() > 1e-9 else 1.0,
        turn=_turn(header),
        notes=tuple(dict.fromkeys(notes)),
    )


def _angles(header: Header, head: int, views: int, from_stir: bool) -> Floats:
    sense = 1 if header.choice("direction of rotation", ["CW", "CCW"], "CW", head) == "CW" else -1
    extent = header.number("extent of rotation", None, head)
    if extent <= 0:
        raise DataError(f"'extent of rotation' must be positive, not {extent:g}.")
    if header.text("start angle", head) or from_stir:
        start = header.number("start angle", 0, head)
        start = 180 - start if from_stir else start
    else:
        start = sense * header.number("first projection angle in data set", 0, head)
    return start + sense * extent / views * np.arange(views, dtype=np.float64)


def _offset(header: Header, head: int) -> float:
    kinds = ["Corrected", "Single_value"]
    if header.choice("Centre_of_rotation", kinds, "Single_value", head) == "Corrected":
        return 0.0
    if header.number("Y_offset", 0, head) != header.number("Y_offset", 0, 0):
        raise DataError("its heads have different values of 'Y_offset'. Shift their rows into line first.")
    # Only heads that are not corrected have the key.
    earlier = [folded(kind) for kind in header.every("Centre_of_rotation")[:head]].count("corrected")
    complete = len(header.every("X_offset")) >= len(header.every("Centre_of_rotation"))
    return header.number("X_offset", 0, head if complete else head - earlier)


def _radii(header: Header, head: int, views: int, notes: list[str]) -> Floats | None:
    radii = np.array(numbers("radii", header.text("radii", head)))
    circular = folded(header.text("orbit", head)) in ("", "circular")
    orbit_file = header.remark("Non-Uniform Orbit File")
    if not radii.size and not circular and orbit_file:
        try:
            radii = 10 * _first_column(header.beside(orbit_file))
        except DataError as error:
            notes.append(f"The orbit is unknown: {error}")
            return None
    if radii.size not in (0, views):
        raise DataError(f"it has {radii.size} radii for {views} projections.")
    if not radii.size:
        radius = header.number("radius", 0, head) or sum(numbers("radius", _simind_remark(header, "radius")))
        version = re.match(r"v?(\d{1,3})", folded(header.text("program version")))
        in_cm = _from_simind(header) and version is not None and int(version[1]) < 8
        radii = np.full(views, radius * (10.0 if in_cm else 1.0))
        if radius and not circular:
            notes.append("The orbit is not circular, but the header gives only one radius.")
    return radii if radii.any() else None


def _first_column(path: Path) -> Floats:
    if path.stat().st_size > MAX_HEADER_BYTES:
        raise DataError(f"the orbit file is larger than the limit of {MAX_HEADER_BYTES:,} bytes.")
    lines = path.read_text("utf-8-sig", "replace").splitlines()
    return np.array([numbers("orbit file", line.split()[0])[0] for line in lines if line.strip()])


def _from_simind(header: Header) -> bool:
    return "simind" in folded(header.text("originating system"))


def _simind_remark(header: Header, key: str) -> str:
    """In other writers' headers a commented key is one that was switched off."""
    return header.remark(key) if _from_simind(header) else ""


def _ranges(header: Header, number: int, windows: int) -> tuple[tuple[float, float], ...]:
    limits = []
    for key in ("energy window lower level", "energy window upper level"):
        value = header.text(f"{key} [{number}]", 0)
        if not value and windows == 1:
            value = header.text(key, 0) or _simind_remark(header, key)
        limits += numbers(key, value)
    return ((limits[0], limits[1]),) if len(limits) == 2 and 0 <= limits[0] < limits[1] - 1e-6 else ()


def _pet(header: Header, data_file: Path | None) -> Projections:
    labels = [folded(header.text(f"matrix axis label [{axis}]")) for axis in (4, 3, 2, 1)]
    wanted = ["segment", "view", "axialcoordinate", "tangentialcoordinate"]
    if header.count("number of dimensions", 4) != 4 or sorted(labels) != sorted(wanted):
        raise DataError(
            "its PET sinogram needs just the axes segment, view, axial coordinate and tangential coordinate."
        )
    if (segments := header.count(f"matrix size [{4 - labels.index('segment')}]")) != 1:
        raise DataError(f"it has {segments} segments. Rebin it to one, for example with STIR's SSRB.")
    corrections = folded(header.text("applied corrections"))
    if corrections and not re.search(r"(^|[{,])arccorrect", corrections):
        raise DataError(
            "its bins are not arc-corrected, so they are not evenly spaced. Arc-correct it first."
        )
    shape = tuple(header.count(f"matrix size [{axis}]") for axis in (4, 3, 2, 1))
    order = [labels.index(label) for label in wanted]
    _, views, slices, bins = (shape[axis] for axis in order)
    checks.scan_size(views, slices, bins)
    bin_cm = header.number("effective central bin size (cm)", 0) or header.number("Default bin size (cm)")
    least, most = (header.number(f"{end} ring difference per segment", 0) for end in ("minimum", "maximum"))
    # A segment that merges ring differences also has planes half way between the rings.
    slice_mm = 10 * header.number("Distance between rings (cm)") / (1 if least == most else 2)
    counts = np.ascontiguousarray(header.data(shape, data_file).transpose(order)[0])
    with np.errstate(all="ignore"):
        counts *= header.number("image scaling factor [1]", 1)
    return Projections(
        (Window(counts, _ranges(header, 1, 1)),),
        header.number("View offset (degrees)", 0) + 180 / views * np.arange(views, dtype=np.float64),
        10 * bin_cm,
        slice_mm,
        zero_angle=0.0,
        offset_mm=10 * bin_cm * (bins // 2 - (bins - 1) / 2),  # STIR's axis goes through a bin's middle
        coincidence=True,
        turn=_turn(header),
    )
