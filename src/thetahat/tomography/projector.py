"""Running the compiled projector on all cores.

Here images are (row, column, slice) and counts (view, bin, slice), float32 and contiguous.
"""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from thetahat.arrays import Floats
from thetahat.native import threads
from thetahat.native.tier import Recipe
from thetahat.tomography.checks import Array

_PHASES = 4  # interpolating between these adds 0.01 bin^2 to the variance of a voxel's shadow
_TILE_VALUES = 1152  # all phases fit a 32 kB cache, and do not lie a multiple of 4 kB apart
_BLURRED_TILE = 16  # a wider tile would cross many levels of blur
_THIN = 16  # with fewer slices a voxel is too short a run, so columns are read from a transposed copy
_WORK_PER_THREAD = 500_000  # voxels times views
_SCRATCH_BYTES = 2**29  # fewer threads are used if their private images would take more
_BLOCK = 2**17
_NOTHING = np.zeros(1, np.float32)


def recipe() -> Recipe:
    def function() -> Callable[..., int]:
        from thetahat.tomography import kernel

        return kernel.project

    return Recipe(Path(__file__).with_name("kernel.py").read_text(), 11, function)


@cache
def _compiled() -> Any:
    from thetahat.native import loader

    return loader.obtain(recipe(), build=True)


def aligned(shape: tuple[int, ...], dtype: Any = np.float32) -> Array:
    """Zeros that start on a cache line, so that vectors do not straddle two."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    memory: Array = np.zeros(size + 64, np.uint8)
    skip = -memory.ctypes.data % 64
    return np.ndarray(shape, dtype, memory, skip)


def in_blocks(work: Callable[[slice], Any], array: Array) -> list[Any]:
    """`work` on cache-sized ranges of the array's first axis, on all cores."""
    return threads.spread(work, threads.slices(len(array), max(1, _BLOCK * len(array) // array.size)))


@dataclass(frozen=True)
class Blur:
    """A Gaussian of slope x distance + sigma, in pixels. `aspect` is pixel over slice size, or 0 for 2-D."""

    slope: float = 0.0
    sigma: float = 0.0
    aspect: float = 0.0

    @property
    def level(self) -> float:
        """The variance of one step. At 1/3, three taps also match a Gaussian's fourth moment."""
        return 1 / (3 * max(1.0, self.aspect**2))

    def widest(self, radius: float, rows: int, columns: int) -> float:
        return self.slope * (radius + math.hypot(rows, columns) / 2) + self.sigma


class _Scratch:
    """The memory that one thread works in."""

    def __init__(self, shape: tuple[int, ...], padded_bins: int, tile: int, attenuated: bool) -> None:
        rows, columns, slices = shape
        self.image = aligned(shape)
        self.transposed = aligned((columns, rows, slices)) if slices < _THIN else _NOTHING
        self.buffers = (
            aligned((_PHASES + 1, tile, slices)),
            aligned((2, padded_bins, slices)),
            aligned((rows + columns + 3, slices)),
            aligned(shape) if attenuated else _NOTHING,
        )


class Projector:
    """Lengths are in pixels, and attenuation is per pixel. Without it, any number of slices will do."""

    def __init__(
        self,
        plane: tuple[int, int],
        bins: int,
        degrees: Floats,
        offsets: Floats,
        radii: Floats,
        blur: Blur,
        attenuation: Array | None,
    ) -> None:
        self._plane, self._bins, self._blur = plane, bins, blur
        # Photons from just off the detector are blurred onto it.
        self._padding = 3 + math.ceil(3 * blur.widest(radii.max(), *plane))
        cos, sin = (np.round(part(np.radians(degrees % 360)), 14) for part in (np.cos, np.sin))
        axis_bins = self._padding + (bins - 1) / 2 + offsets
        self._views = np.column_stack([abs(sin) > abs(cos), cos, sin, axis_bins, radii])
        self.attenuated = attenuation is not None
        self._maps = (_NOTHING, _NOTHING)
        if attenuation is not None:
            self._maps = (attenuation, np.ascontiguousarray(attenuation.swapaxes(0, 1)))
        self._idle: dict[int, list[_Scratch]] = {}

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_idle": {}}

    def forward(self, image: Array, views: slice) -> Array:
        table, slices = np.ascontiguousarray(self._views[views]), image.shape[2]
        counts = np.empty((len(table), self._bins, slices), np.float32)
        with self._team(len(table), slices) as team:
            by_columns = image
            if slices < _THIN:
                by_columns = team[0][1].transposed
                by_columns[...] = image.swapaxes(0, 1)

            def work(member: tuple[slice, _Scratch]) -> None:
                share, scratch = member
                self._run(False, image, by_columns, counts[share], table[share], scratch)

            threads.spread(work, team)
        return counts

    def adjoint(self, counts: Array, views: slice, out: Array) -> None:
        table, slices = np.ascontiguousarray(self._views[views]), counts.shape[2]
        with self._team(len(table), slices) as team:

            def work(member: tuple[slice, _Scratch]) -> None:
                share, scratch = member
                image = scratch.image if share.start else out
                by_columns = scratch.transposed if slices < _THIN else image
                image.fill(0)
                scratch.transposed.fill(0)
                self._run(True, image, by_columns, counts[share], table[share], scratch)
                if slices < _THIN:
                    image += by_columns.swapaxes(0, 1)

            def gather(rows: slice) -> None:
                for _, scratch in team[1:]:
                    out[rows] += scratch.image[rows]

            threads.spread(work, team)
            if len(team) > 1:
                in_blocks(gather, out)

    def _tile(self, slices: int) -> int:
        tile = max(4, _TILE_VALUES // slices)
        return min(tile, _BLURRED_TILE) if self._blur.slope else tile

    @contextmanager
    def _team(self, views: int, slices: int) -> Iterator[list[tuple[slice, _Scratch]]]:
        """A share of the views for each thread, with scratch memory that no other caller is using."""
        _compiled()
        shape = (*self._plane, slices)
        voxels = math.prod(shape)
        size = min(threads.count(), voxels * views // _WORK_PER_THREAD, _SCRATCH_BYTES // (8 * voxels))
        idle, team = self._idle.setdefault(slices, []), []
        for share in threads.slices(views, math.ceil(views / max(size, 1))):
            try:
                scratch = idle.pop()
            except IndexError:
                scratch = _Scratch(shape, self._bins + 2 * self._padding, self._tile(slices), self.attenuated)
            team.append((share, scratch))
        yield team
        # After an interruption a thread may still be writing, so its memory is not lent again.
        idle.extend(scratch for _, scratch in reversed(team))

    def _run(
        self, back: bool, image: Array, by_columns: Array, counts: Array, table: Floats, scratch: _Scratch
    ) -> None:
        blur, slices = self._blur, image.shape[2]
        # The kernel trusts its arguments, so a slip here must not reach it.
        assert all(array.dtype == np.float32 and array.flags.c_contiguous for array in (image, counts))
        assert image.shape[:2] == self._plane and counts.shape == (len(table), self._bins, slices)
        assert not self.attenuated or self._maps[0].shape == image.shape
        unit = math.sqrt(blur.level)
        options = [
            *(slices < _THIN, self._padding, blur.level / 2, blur.level * blur.aspect**2 / 2),
            *(back, self.attenuated, _PHASES, self._tile(slices), blur.slope / unit, blur.sigma / unit),
        ]
        _compiled()(image, by_columns, *self._maps, counts, table, np.array(options), *scratch.buffers)
