"""Saving images, and loading maps that must lie on an image's grid."""

import math
import os
import zlib
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np

from thetahat.arrays import Floats
from thetahat.errors import DataError, ModelError
from thetahat.tomography import checks
from thetahat.tomography.checks import Array
from thetahat.writing import replacing, writable

_NIFTI = (".nii", ".nii.gz")
_PANELS = 16


def regular_file(path: str | os.PathLike[str]) -> Path:
    """Opening a pipe or a device could wait or read for ever."""
    path = Path(path)
    path.stat()
    if not path.is_file():
        raise DataError(f"{path} is not a regular file.")
    return path


def map_array(path: Path) -> Array:
    """A .npy file, mapped and not read, so that what its header claims costs nothing."""
    try:
        with np.errstate(all="ignore"):
            mapped = np.lib.format.open_memmap(regular_file(path), mode="r")
    except (OSError, DataError):
        raise
    except Exception as error:  # NumPy's header parser lets several kinds through
        raise DataError(f"{path} is not a complete .npy file of numbers ({error}).") from error
    return checks.real_array(str(path), mapped)


def check_output(path: str | os.PathLike[str]) -> Path:
    """Raise now whatever would stop an image being saved there."""
    path = Path(path)
    if not path.name.lower().endswith((*_NIFTI, ".npy", ".png")):
        raise ModelError(f"Cannot tell the format of {path}. End its name in .nii, .nii.gz, .npy or .png.")
    if path.name.lower().endswith(_NIFTI):
        checks.optional("nibabel", "Writing NIfTI")
    return writable(path)


def save_image(image: Array, affine: Floats | None, paths: Sequence[str | os.PathLike[str]]) -> None:
    targets = [check_output(path) for path in paths]
    with ExitStack() as drafts:
        for target in targets:
            draft = drafts.enter_context(replacing(target))
            if draft.suffix == ".npy":
                np.save(draft, image)
            elif image.ndim > 3:
                raise ModelError(f"An image with {image.ndim} axes can only be saved as .npy.")
            else:
                volume = image.reshape((1, 1, *image.shape)[-3:])
                (_draw if draft.suffix == ".png" else _write_nifti)(volume, affine, draft)


def _write_nifti(volume: Array, affine: Floats | None, path: Path) -> None:
    nibabel = checks.optional("nibabel", "Writing NIfTI")
    nifti = nibabel.Nifti1Image(volume.T, affine)
    if affine is not None:
        nifti.set_qform(affine, "scanner")
        nifti.set_sform(affine, "scanner")
        nifti.header.set_xyzt_units("mm")
    nifti.to_filename(path)


def _draw(volume: Array, affine: Floats | None, path: Path) -> None:
    """Evenly spaced slices on one grey scale, with row 0 at the top."""
    from matplotlib.figure import Figure

    count = min(len(volume), _PANELS)
    shown = ((np.arange(count) + 0.5) * len(volume) / count).astype(int)
    across = math.ceil(math.sqrt(count))
    down = math.ceil(count / across)
    side = max(2.4, 5 / across)
    figure = Figure(figsize=(side * across + 1, side * down + 0.3), layout="constrained")
    panels = list(figure.subplots(down, across, squeeze=False).flat)
    if volume.shape[:2] == (1, 1):
        panels[0].plot(volume[0, 0], drawstyle="steps-mid")
    else:
        # A few hot voxels should not leave the rest black.
        top = float(np.quantile(volume[shown], 0.9995, method="higher")) or float(volume.max()) or 1.0
        for panel in panels:
            panel.set_axis_off()
        for panel, index in zip(panels, shown, strict=False):
            picture = panel.imshow(volume[index], cmap="gray", vmin=0, vmax=top, interpolation="nearest")
            panel.set_title(f"slice {index}", fontsize=9)
        figure.colorbar(picture, ax=panels, shrink=0.6, extend="max" if volume.max() > top else "neither")
        if affine is not None:
            sizes = " x ".join(f"{size:.3g}" for size in np.linalg.norm(affine[:3, :3], axis=0))
            right, up = _towards(affine[:3, 0]), _towards(-affine[:3, 1])
            figure.suptitle(f"{sizes} mm; {up} at the top, subject's {right} at the right", fontsize=9)
    figure.savefig(path, dpi=110)


def _towards(direction: Floats) -> str:
    axis = int(abs(direction).argmax())
    return (("left", "right"), ("back", "front"), ("feet", "head"))[axis][int(direction[axis] > 0)]


def load_map(path: str | os.PathLike[str], shape: tuple[int, ...], affine: Floats, located: bool) -> Array:
    """A .npy array as it is, or a NIfTI volume turned to the image's axes.

    Origins are compared only if the scan is `located`, that is, if its file said where it lies.
    """
    path = regular_file(path)
    if path.suffix.lower() == ".npy":
        return map_array(path)
    if not path.name.lower().endswith(_NIFTI):
        raise DataError(f"{path} must be a .npy, .nii or .nii.gz file.")
    nibabel = checks.optional("nibabel", "Reading NIfTI")
    unreadable = (nibabel.filebasedimages.ImageFileError, nibabel.spatialimages.HeaderDataError)
    try:
        return _on_grid(nibabel, nibabel.load(path), (1, *shape)[-3:], affine, located).reshape(shape)
    except (*unreadable, ValueError, OSError, EOFError, OverflowError, zlib.error) as error:
        raise DataError(f"Cannot use {path}: {error}") from error


def _on_grid(nibabel: Any, nifti: Any, shape: tuple[int, ...], affine: Floats, located: bool) -> Array:
    remedy = "Resample it onto the grid of a saved reconstruction."
    sides = (*nifti.shape, 1, 1)[:3]
    if math.prod(nifti.shape) != math.prod(shape) or sorted(sides) != sorted(shape):
        raise DataError(f"its shape is {nifti.shape}, but the image's is {shape[::-1]}. {remedy}")
    if not (nifti.header["sform_code"] or nifti.header["qform_code"]):
        raise DataError("it does not say how it is oriented. Give it an affine, or save it as .npy.")
    turning = nibabel.orientations
    turn = turning.ornt_transform(turning.io_orientation(nifti.affine), turning.io_orientation(affine))
    own = nifti.affine @ turning.inv_ornt_aff(turn, sides)
    own[:3] *= {"meter": 1000, "micron": 0.001}.get(nifti.header.get_xyzt_units()[0], 1)
    sizes, wanted = (np.linalg.norm(matrix[:3, :3], axis=0) for matrix in (own, affine))
    if not np.allclose(own[:3, :3], affine[:3, :3], rtol=0, atol=0.005 * wanted.min()):
        raise DataError(
            f"its voxels ({sizes.round(3)} mm) differ in size or tilt from the image's "
            f"({wanted.round(3)} mm). {remedy}"
        )
    if located and (gap := np.linalg.norm(own[:3, 3] - affine[:3, 3])) > wanted.min() / 2:
        raise DataError(f"it lies {gap:.3g} mm away from the image. {remedy}")
    values: Array = turning.apply_orientation(np.asarray(nifti.dataobj).reshape(sides), turn).T
    if values.shape != shape:
        raise DataError(f"turned to the image's axes it has shape {values.shape}, not {shape}. {remedy}")
    return values
