"""Limits, and the checks that arguments and files share."""

import importlib
import math
from numbers import Real
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from thetahat.errors import DataError, ModelError

Array: TypeAlias = NDArray[Any]

MAX_SIDE = 4096  # rows, columns, slices or bins
MAX_VIEWS = 16384
MAX_VOXELS = 2**27  # 512^3
MAX_BINS = 2**28  # over all views, heads and energy windows
MAX_VALUE = 1e20  # leaves room for sums and ratios in float32
MAX_LENGTH_MM = 1e6
MIN_LENGTH_MM = 1e-6


def real_array(name: str, given: Any) -> Array:
    if np.ma.is_masked(given):
        raise DataError(f"{name} has masked entries. Fill them; normalisation=0 leaves a bin out.")
    try:
        values = np.asarray(given)
    except (TypeError, ValueError) as error:
        raise DataError(f"{name} must be an array of numbers: {error}") from error
    if values.dtype.kind not in "biuf":
        raise DataError(f"{name} must hold real numbers, not {values.dtype}.")
    return values


def nonnegative(name: str, given: Any, remedy: str = "", most: float = MAX_VALUE) -> Array:
    """The array, if every entry is finite and between 0 and `most`."""
    values = real_array(name, given)
    if values.size == 0 or (float(values.min()) >= 0 and float(values.max()) <= most):
        return values
    if (bad := ~np.isfinite(values)).any():
        need, remedy = "finite", "Replace them."
    elif (bad := values < 0).any():
        need = "non-negative"
    else:
        bad, need = values > np.float64(most), f"at most {most:g}"
    first = tuple(int(index) for index in np.unravel_index(bad.argmax(), bad.shape))
    place = f" at {list(first)}" if first else ""
    raise DataError(
        f"{name} must be {need}, but {np.count_nonzero(bad):,} of {bad.size:,} values are not "
        f"(first: {values[first]:.4g}{place}). {remedy}".rstrip()
    )


def fitted(name: str, given: Any, shape: tuple[int, ...]) -> Array:
    """Non-negative values, broadcast to a shape."""
    values = real_array(name, given)
    try:
        spread = np.broadcast_to(values, shape)
    except ValueError:
        raise DataError(f"{name} has shape {values.shape}, which does not fit {shape}.") from None
    nonnegative(name, values)
    return spread


def whole(name: str, given: Any, least: int, most: int) -> int:
    if isinstance(given, bool) or not isinstance(given, int | np.integer) or not least <= given <= most:
        raise ModelError(f"{name} must be a whole number from {least} to {most:,}, not {given!r}.")
    return int(given)


def number(name: str, given: Any, least: float, most: float) -> float:
    if not isinstance(given, Real) or not least <= float(given) <= most:
        raise ModelError(f"{name} must be a number from {least:g} to {most:g}, not {given!r}.")
    return float(given)


def length(name: str, given: Any) -> float:
    return number(name, given, MIN_LENGTH_MM, MAX_LENGTH_MM)


def scan_size(views: int, slices: int, bins: int, windows: int = 1) -> None:
    """Refuse projections that are too large, or whose image would be, before any memory is taken."""
    for name, size, most in (
        ("views", views, MAX_VIEWS),
        ("slices", slices, MAX_SIDE),
        ("bins", bins, MAX_SIDE),
        ("values", math.prod((views, slices, bins, windows)), MAX_BINS),
        ("voxels in its image", slices * bins * bins, MAX_VOXELS),
    ):
        if not 1 <= size <= most:
            raise DataError(f"The scan claims {size:,} {name}; the limits are 1 and {most:,}.")


def optional(module: str, purpose: str) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise ModelError(
            f"{purpose} needs {module}. Install thetahat's `tomography` extra, or run: pip install {module}"
        ) from error
