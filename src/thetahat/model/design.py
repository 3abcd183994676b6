"""A design matrix in well-conditioned coordinates, so that uncentred or collinear columns lose no digits."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from thetahat.arrays import Flags, Floats, Ints
from thetahat.native.gram import product
from thetahat.native.threads import slices, spread

_SAMPLE_ROWS = 2048
_WELL_CONDITIONED = 1e-3  # the least eigenvalue of a correlation matrix that needs no rotation
_ROUNDING, _CRAMPED = 1e-13, 1e-4  # spans of a coordinate of unit size
_ALIASED = 1e-10  # the share of a centred column's length that must be its own


@dataclass(frozen=True)
class Design:
    """coefficients @ columns = coordinates @ matrix, where coefficients = to_coefficients @ coordinates."""

    names: Sequence[str]
    matrix: Floats  # (problems or 1, coordinates, rows), with nearly orthogonal rows of unit size
    to_coefficients: Floats
    to_coordinates: Floats
    unidentified: Sequence[str] = ()

    @property
    def size(self) -> int:
        return int(self.matrix.shape[1])

    def take(self, rows: Any) -> "Design":
        """The design on other rows: (rows,) for all problems, or (problems, rows) from a single one."""
        matrix = (
            np.take(self.matrix, rows, axis=2) if rows.ndim == 1 else self.matrix[0][:, rows].swapaxes(0, 1)
        )
        return replace(self, matrix=np.ascontiguousarray(matrix))

    def on(self, columns: Sequence[Floats], length: int) -> "Design | None":
        """The design of other rows in the same coordinates, or None if a value is not finite."""
        matrix = np.empty((self.size, length))
        for span in slices(length, 16_384):
            block = np.broadcast_arrays(*[column[span] if column.ndim else column for column in columns])
            matrix[:, span] = self.to_coefficients.T @ np.array(block, np.float64).reshape(len(columns), -1)
        return replace(self, matrix=matrix[None]) if np.isfinite(matrix.sum()) else None

    def is_cramped(self) -> Flags:
        """For each problem, whether some coordinate varies, but by a tiny part of what it does among all."""
        spans = np.ptp(self.matrix, axis=2)
        return np.asarray(((spans > _ROUNDING) & (spans < _CRAMPED)).any(axis=1))

    def reconditioned(self) -> "Design":
        """The design of a single problem, conditioned on its own rows."""
        own = conditioned(self.names[: self.size], list(self.matrix[0]), self.matrix.shape[2])
        if own is None or own.size < self.size:
            return self
        forward, back = self.to_coefficients @ own.to_coefficients, own.to_coordinates @ self.to_coordinates
        return replace(self, matrix=own.matrix, to_coefficients=forward, to_coordinates=back)

    def predictor(self, coordinates: Floats, owners: Any, span: slice = slice(None)) -> Floats:
        if len(self.matrix) == 1:
            return product(coordinates, self.matrix[0, :, span])
        return (coordinates[:, None] @ self.matrix[owners, :, span])[:, 0]

    def least_squares(self, target: Floats, weights: Floats | None) -> Floats:
        """The coordinates whose predictor is nearest to each problem's target."""
        weighted = self.matrix if weights is None else self.matrix * weights[:, None]
        gram = weighted @ self.matrix.swapaxes(1, 2)
        gram += 1e-13 * np.trace(gram, axis1=1, axis2=2)[:, None, None] * np.eye(self.size) + 1e-300
        return np.asarray(np.linalg.solve(gram, weighted @ target[:, :, None])[:, :, 0], dtype=np.float64)


def _triangle(matrix: Floats) -> Floats:
    """R of the QR factorisation of matrix.T, a block of rows at a time."""
    triangle = np.empty((0, len(matrix)))
    for span in slices(matrix.shape[1], max(4096, 4 * len(matrix))):
        triangle = np.asarray(np.linalg.qr(np.vstack([triangle, matrix[:, span].T]), mode="r"))
    return triangle


def _independent(triangle: Floats, floors: Floats) -> list[int]:
    """The columns that are not combinations of earlier ones."""
    size = triangle.shape[1]
    if len(triangle) == size and (abs(triangle.diagonal()) > floors).all():
        return list(range(size))
    basis, kept = np.empty((0, len(triangle))), []
    for j, column in enumerate(triangle.T):
        for _ in range(2):
            column = column - (basis @ column) @ basis
        if (length := np.linalg.norm(column)) > floors[j]:
            basis = np.vstack([basis, column / length])
            kept.append(j)
    return kept


def conditioned(
    names: Sequence[str], columns: Sequence[Floats], length: int, places: Ints | None = None
) -> Design | None:
    """The design with these columns, at `places` if given, or None if a value is not finite.

    Columns are centred and scaled. Only if a sample of rows then looks collinear are they rotated too.
    """

    def part(j: int, span: slice) -> Floats:
        return columns[j][span if places is None else places[span]] if columns[j].ndim else columns[j]

    size = len(columns)
    stride = max(1, length // max(_SAMPLE_ROWS, 8 * size))
    sample = np.empty((size, len(range(0, length, stride))))
    for j in range(size):
        sample[j] = part(j, slice(None, None, stride))
    intercept = next((j for j, name in enumerate(names) if name.split(".")[-1] == "Intercept"), None)
    centres = np.zeros(size) if intercept is None else sample.mean(axis=1) * (np.arange(size) != intercept)
    sample -= centres[:, None]
    largest = abs(sample).max(axis=1)
    spreads = largest * np.sqrt(((sample / largest[:, None]) ** 2).mean(axis=1))
    scales = np.exp2(-np.round(np.log2(np.where(spreads > 0, spreads, 1))))  # powers of 2 scale exactly
    matrix = np.empty((size, length))

    def fill(j: int) -> bool:
        for span in slices(length, 131_072):
            np.subtract(part(j, span), centres[j], out=matrix[j, span])
            matrix[j, span] *= scales[j]
            if not np.isfinite(matrix[j, span].sum()):
                return False
        return True

    if not all(spread(fill, range(size)) if length > 20_000 else map(fill, range(size))):
        return None
    centring = np.diag(scales)
    if intercept is not None:
        centring[intercept] -= centres * scales
    restore = np.linalg.inv(centring / scales) / scales[:, None]
    sample *= scales[:, None]
    if np.linalg.eigvalsh(sample @ sample.T / sample.shape[1])[0] > _WELL_CONDITIONED:
        return Design(names, matrix[None], centring, restore)

    triangle = _triangle(matrix) / np.sqrt(length)
    # Centring exposes the rounding of a column that was far from 0.
    kept = _independent(triangle, _ALIASED * np.linalg.norm(triangle, axis=0) + 1e-14 * abs(centres) * scales)
    basis, factor = np.linalg.qr(triangle[:, kept])
    rotation = np.zeros((size, len(kept)))
    rotation[kept] = np.linalg.inv(factor)
    for span in slices(length, 4096):
        matrix[: len(kept), span] = rotation.T @ matrix[:, span]
    projection = basis.T @ triangle
    null = centring @ np.delete(np.eye(size) - rotation @ projection, kept, axis=1)
    sizes = abs(null) * np.where(largest + abs(centres) > 0, largest + abs(centres), 1)[:, None]
    aliased = (sizes > 1e-7 * sizes.max(axis=0, initial=0)).any(axis=1)
    unidentified = [name for name, flag in zip(names, aliased, strict=True) if flag]
    return Design(names, matrix[None, : len(kept)], centring @ rotation, projection @ restore, unidentified)
