"""DICOM NM projections, after PS3.3 C.8.4.8 to C.8.4.12.

DICOM's angles belong to the subject, so images come out with the front at the top and the head first,
however the subject lay. Errors complete "FILE: ...".
"""

import io
import warnings
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from thetahat.arrays import Floats, Ints
from thetahat.errors import DataError
from thetahat.tomography import checks
from thetahat.tomography.checks import Array
from thetahat.tomography.files.projections import (
    MAX_HEADS,
    MAX_WINDOWS,
    Projections,
    Window,
    check_heads_differ,
)

MAX_FILE_BYTES = 2**31
_PREAMBLE_BYTES = 132
_FROM_THE_CAMERA = (1, 0, 0, 0, 0, -1)  # the front view, which writers also give for frames at other angles
_ALIGNED = 0.99


class _Frames(NamedTuple):
    """Where each frame belongs, counted from 0."""

    window: Ints
    head: Ints
    rotation: Ints
    view: Ints


class _Head(NamedTuple):
    angles: Floats
    radii: Floats
    offsets: Floats
    durations: Floats
    mirrored: bool
    upside_down: bool
    first_centre: Floats | None  # in DICOM's LPS


def read_dicom(path: Path) -> Projections:
    pydicom = checks.optional("pydicom", "Reading DICOM")
    if path.stat().st_size > MAX_FILE_BYTES:
        raise DataError(f"it is larger than the limit of {MAX_FILE_BYTES:,} bytes.")
    try:
        with warnings.catch_warnings(), np.errstate(all="ignore"):
            warnings.simplefilter("ignore")  # about fields that play no part here; ours are checked
            # From memory, since reading a file reserves whatever length a damaged field claims.
            stream = io.BytesIO(path.read_bytes())
            stream.seek(_PREAMBLE_BYTES)
            meta = pydicom.filereader.read_dataset(
                stream, False, True, stop_when=lambda tag, *_: tag.group != 2
            )
            if meta.TransferSyntaxUID.is_deflated:
                raise DataError("it is deflated as a whole, which hides its size. Save it uncompressed.")
            stream.seek(0)
            return _projections(pydicom.dcmread(stream))
    except (DataError, PermissionError):
        raise
    except Exception as error:  # pydicom parses fields on use, and damage surfaces as any kind of error
        raise DataError(
            f"it cannot be read as DICOM ({type(error).__name__}: {str(error)[:300]})."
        ) from error


def _numbers(keyword: str, *items: Any) -> Floats:
    """The field from the first item that has it; empty if none has."""
    for item in items:
        if item is not None and (value := item.get(keyword)) not in (None, "", []):
            values = np.array(value, np.float64, ndmin=1)
            if not (abs(values) < 1e15).all():
                raise DataError(f"{keyword} is not a usable number.")
            return values
    return np.empty(0)


def _number(keyword: str, *items: Any, default: float | None = None) -> float:
    values = _numbers(keyword, *items)
    if values.size:
        return float(values[0])
    if default is None:
        raise DataError(f"it has no {keyword}.")
    return default


def _words(dataset: Any, keyword: str) -> list[str]:
    return [str(word).strip().upper() for word in np.atleast_1d(dataset.get(keyword) or [])]


def _item(items: Any, index: int) -> Any:
    return items[index] if items and index < len(items) else None


def _projections(dataset: Any) -> Projections:
    kind = (*_words(dataset, "ImageType"), "", "", "")[2]
    if kind != "TOMO":
        known = {"RECON TOMO": "a reconstructed volume", "GATED TOMO": "gated: sum or split its time slots"}
        raise DataError(
            f"its Image Type is {kind[:40]!r} ({known.get(kind, 'not SPECT projections')}), not TOMO."
        )
    detectors = dataset.get("DetectorInformationSequence")
    for detector in detectors or []:
        if (collimator := _words(detector, "CollimatorType")) not in ([], ["PARA"], ["UNKN"]):
            raise DataError(
                f"its collimator is {collimator[0][:40]!r}. Only parallel holes (PARA) are modelled."
            )
    count, slices, bins = (int(_number(name, dataset)) for name in ("NumberOfFrames", "Rows", "Columns"))
    checks.scan_size(1, slices, bins, count)
    _check_length(dataset, count, slices, bins)
    frames = _frames(dataset, count)
    order = _order(frames)
    checks.scan_size(order.shape[1], slices, bins)
    spacing = _numbers("PixelSpacing", dataset)
    if spacing.size != 2:
        raise DataError("it needs two values of PixelSpacing.")

    corrected, notes = _words(dataset, "CorrectedImage"), []
    if done := [word for word in ("ATTN", "SCAT") if word in corrected]:
        notes.append(f"The values are already corrected ({', '.join(done)}), so they are not Poisson counts.")
    first = _Frames(*(vector[order[0]] for vector in frames))
    extent = (spacing[0] * (slices - 1), spacing[1] * (bins - 1))
    heads = [_head(dataset, first, int(index), extent, notes) for index in np.unique(first.head)]
    check_heads_differ([head.angles for head in heads])
    centres = [head.first_centre for head in heads if head.first_centre is not None]
    if centres and np.ptp([centre[2] for centre in centres]) > spacing[0]:
        raise DataError(
            "its heads have different positions along the body. Shift their rows into line first."
        )

    counts = _values(dataset).reshape(count, slices, bins)[order]
    for index, head in zip(np.unique(first.head), heads, strict=True):
        axes = tuple(axis for axis, flipped in ((2, head.upside_down), (3, head.mirrored)) if flipped)
        if axes:
            counts[:, first.head == index] = np.flip(counts[:, first.head == index], axes)
    angles, radii, offsets, durations = (
        np.concatenate(parts) for parts in zip(*(h[:4] for h in heads), strict=True)
    )
    energies = dataset.get("EnergyWindowInformationSequence")
    return Projections(
        tuple(
            Window(own, _ranges(_item(energies, index)))
            for own, index in zip(counts, np.unique(frames.window), strict=True)
        ),
        angles,
        float(spacing[1]),
        float(spacing[0]),
        zero_angle=180.0,
        radius_mm=radii if radii.min() > 0 else None,
        offset_mm=0.0 if "COR" in corrected else offsets,
        exposure=durations / durations[0] if durations.min() > 0 else 1.0,
        first_centre=centres[0] * (-1, -1, 1) if centres else None,
        notes=tuple(dict.fromkeys(notes)),
    )


def _check_length(dataset: Any, count: int, slices: int, bins: int) -> None:
    held, bits = len(dataset.get("PixelData") or b""), int(_number("BitsAllocated", dataset))
    if _number("SamplesPerPixel", dataset, default=1) != 1 or bits not in (8, 16, 32):
        raise DataError("its pixels are not single counts of 8, 16 or 32 bits.")
    needed = count * slices * bins * bits // 8
    # A compressed frame takes at least its item's tag and length.
    fits = held >= 8 * count if dataset.file_meta.TransferSyntaxUID.is_compressed else 0 <= held - needed <= 1
    if not fits:
        raise DataError(
            f"it claims {count} frames of {slices} x {bins} ({needed:,} bytes), but holds {held:,}."
        )


def _values(dataset: Any) -> Array:
    from pydicom.pixels.utils import iter_pixels

    # A frame at a time, so that a false size fails before memory is taken for all of them.
    values = np.array([*iter_pixels(dataset)], np.float32)
    values *= _number("RescaleSlope", dataset, default=1)
    values += _number("RescaleIntercept", dataset, default=0)
    return values


def _frames(dataset: Any, count: int) -> _Frames:
    def vector(keyword: str, total: str, most: int) -> Ints:
        values = _numbers(keyword, dataset).astype(np.int64)
        if not values.size and _number(total, dataset, default=1) > 1:
            raise DataError(f"{total} is above 1, but it has no {keyword} to say which frame is which.")
        if values.size and (values.size != count or values.min() < 1 or values.max() > most):
            raise DataError(f"{keyword} needs a number from 1 to {most} for each of its {count} frames.")
        return values - 1 if values.size else np.zeros(count, np.int64)

    if count > checks.MAX_VIEWS * MAX_WINDOWS:
        raise DataError(
            f"it claims {count:,} frames; the limit is {checks.MAX_VIEWS:,} in each energy window."
        )
    window = vector("EnergyWindowVector", "NumberOfEnergyWindows", MAX_WINDOWS)
    head = vector("DetectorVector", "NumberOfDetectors", MAX_HEADS)
    rotation = vector("RotationVector", "NumberOfRotations", checks.MAX_VIEWS)
    if _numbers("AngularViewVector", dataset).size:
        return _Frames(
            window, head, rotation, vector("AngularViewVector", "NumberOfFrames", checks.MAX_VIEWS)
        )
    # Without the vector, each sweep's frames can only be in the order of their angles.
    sweep = np.ravel_multi_index((window, head, rotation), (MAX_WINDOWS, MAX_HEADS, checks.MAX_VIEWS))
    order = np.argsort(sweep, kind="stable")
    view = np.empty(count, np.int64)
    view[order] = np.arange(count) - np.searchsorted(sweep[order], sweep[order])
    return _Frames(window, head, rotation, view)


def _order(frames: _Frames) -> Ints:
    """The frame for each (window, view), with views sorted by head, rotation and angle."""
    order, windows = np.lexsort(frames[::-1]), len(np.unique(frames.window))
    if len(np.unique(frames, axis=1).T) < len(order):
        raise DataError("two of its frames have the same energy window, detector, rotation and view.")
    if len(np.unique(frames[1:], axis=1).T) * windows != len(order):
        raise DataError("its energy windows do not all have the same views.")
    return order.reshape(windows, -1)


def _ranges(window: Any) -> tuple[tuple[float, float], ...]:
    items = window.get("EnergyWindowRangeSequence") or [] if window is not None else []
    ranges = [
        (
            _number("EnergyWindowLowerLimit", item, default=-1),
            _number("EnergyWindowUpperLimit", item, default=-1),
        )
        for item in items
    ]
    return tuple(ranges) if all(0 <= low < high - 1e-6 for low, high in ranges) else ()


def _axes(detector: Any) -> Floats | None:
    """The directions of a frame's bins and rows, if they are those of a projection."""
    cosines = _numbers("ImageOrientationPatient", detector)
    return cosines if cosines.size == 6 and abs(cosines[5]) > _ALIGNED else None


def _lead(detectors: Any, index: int, first_start: float) -> float:
    """How far counter-clockwise a head stands from the rotation's start angle."""
    own = _numbers("StartAngle", _item(detectors, index))
    if own.size:
        return float(own[0]) - first_start
    # The standard would have heads told apart by their orientation alone.
    axes, leading = _axes(_item(detectors, index)), _axes(_item(detectors, 0))
    if axes is None or leading is None:
        return 0.0
    return float(np.degrees(np.arctan2(leading[1], leading[0]) - np.arctan2(axes[1], axes[0])))


def _head(dataset: Any, frames: _Frames, index: int, extent: tuple[float, float], notes: list[str]) -> _Head:
    detectors, rotations = (
        dataset.get("DetectorInformationSequence"),
        dataset.get("RotationInformationSequence"),
    )
    detector, sweeps = _item(detectors, index), []
    for number in np.unique(frames.rotation[frames.head == index]):
        rotation = _item(rotations, number)
        if rotation is None:
            raise DataError(f"its RotationInformationSequence has no item for rotation {number + 1}.")
        traverses = [_number("TableTraverse", item, default=0) for item in (rotation, rotations[0])]
        if abs(traverses[0] - traverses[1]) > 1:
            raise DataError("its rotations are at different bed positions. Save each in a file of its own.")
        views = frames.view[(frames.head == index) & (frames.rotation == number)]
        starts = [_number("StartAngle", item, _item(detectors, 0)) for item in (rotation, rotations[0])]
        start = starts[0] + _lead(detectors, index, starts[1])
        # Some cameras give each head's radii in a rotation item of its own.
        per_head = _item(rotations, index) if not frames.rotation.any() else None
        holders = (rotation, detector) if frames.rotation.any() else (detector, per_head, rotation)
        radii = _numbers("RadialPosition", *holders)
        if radii.size > 1 and radii.size <= views.max():
            raise DataError(f"it has {radii.size} values of RadialPosition for {views.max() + 1} views.")
        sweeps.append(
            np.broadcast_arrays(
                180 - start + _clockwise_step(rotation, len(views)) * views,
                radii[views] if radii.size > 1 else radii.sum(),
                _number("CenterOfRotationOffset", detector, rotation, default=0),
                _number("ActualFrameDuration", rotation, default=0),
            )
        )
    angles, radii, offsets, durations = np.concatenate(sweeps, axis=1)
    axes = _axes(detector)
    if axes is None:
        notes.append(
            "No usable Image Orientation: frames are taken as seen from the camera, head at the top."
        )
        return _Head(angles, radii, offsets, durations, False, False, None)
    first = np.radians(angles[0])
    mirrored = bool(axes[0] * np.cos(first) + axes[1] * np.sin(first) < -_ALIGNED)
    if mirrored and np.allclose(axes, _FROM_THE_CAMERA, atol=1e-3):
        mirrored = False
        notes.append(
            "Image Orientation is a front view's for a head behind: frames are taken as the camera's."
        )
    upside_down, corner = bool(axes[5] > 0), _numbers("ImagePositionPatient", detector)
    centre = (
        corner + axes[:3] * extent[1] / 2 + axes[3:] * extent[0] * upside_down if corner.size == 3 else None
    )
    return _Head(angles, radii, -offsets if mirrored else offsets, durations, mirrored, upside_down, centre)


def _clockwise_step(rotation: Any, views: int) -> float:
    direction = _words(rotation, "RotationDirection")
    if direction not in (["CW"], ["CC"], ["CCW"]):
        raise DataError(f"its RotationDirection must be CW or CC, not {' '.join(direction)[:40]!r}.")
    count = max(_number("NumberOfFramesInRotation", rotation, default=views), 1)
    step, arc = (abs(_number(name, rotation, default=0)) for name in ("AngularStep", "ScanArc"))
    # The step is nominal, and its rounding would add up over the views.
    if not step or abs(arc / count - step) < min(0.051, step / count / 2):
        step = arc / count
    if not step:
        raise DataError("it has neither AngularStep nor ScanArc.")
    return step if direction == ["CW"] else -step
