"""The compiled parallel-beam projector. Importing this module imports Numba.

A view is a shear and then a warp. The image is cut into lines (rows or columns, whichever face the
camera). Each line is shifted so that the rays run straight across the lines, and added to a fine grid
with PHASES points a voxel. That needs no gathers: with slices innermost, a line is one run of memory.
The warp then shares each fine point among three bins, by the area of the voxel that each bin sees.

Blur is a diffusion of the detector plane in equal steps of variance, or levels. A voxel enters the plane
at the two levels around its own variance, and is blurred by all the steps that remain.

One function walks the geometry in both directions with the same weights, so the adjoint is matched.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numba import types

from thetahat.native.compiler import array_reader, inlined, intrinsic

Pointer = Any
single = np.float32

_singles = array_reader("float32", 1)
_volume = array_reader("float32", 3)
_numbers = array_reader("float64", 1)
_table = array_reader("float64", 2)


class Frame(NamedTuple):
    """One view in the coordinates of its lines. Lengths are in voxels."""

    lines: int
    length: int
    slices: int
    line_stride: int
    voxel_stride: int
    bin_step: float  # movement across the detector, for a step along a line
    shear: float  # shift of one line against the last
    nearer_along: float  # movement towards the camera, for a step along a line
    nearer_across: float  # and for a step to the next line
    margin: int  # keeps every shift positive
    axis_bin: float
    radius: float


class Settings(NamedTuple):
    back: bool
    attenuated: bool
    phases: int
    tile: int  # this many positions of the fine grid stay in the first-level cache
    padded_bins: int
    slope: float  # slope and sigma give the blur in units whose square is one level
    sigma: float


@intrinsic
def _start(typing: Any, array: Any) -> Any:
    """Pointers, unlike arrays, have no negative indices to test for, which would stop vectorisation."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return context.make_array(array)(context, builder, args[0]).data

    return types.CPointer(array.dtype)(array), generate


@intrinsic
def _ahead(typing: Any, pointer: Any, count: Any) -> Any:
    return pointer(pointer, types.int64), lambda context, builder, _, args: builder.gep(args[0], [args[1]])


@intrinsic
def _in_wide_vectors(typing: Any) -> Any:
    """Let the calling function use AVX-512 where there is one. Its loops are bound by their stores."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        set.update(
            builder.function.attributes, ['"prefer-vector-width"="512"', '"min-legal-vector-width"="512"']
        )
        return context.get_dummy_value()

    return types.none(), generate


@inlined
def _clear(values: Pointer, count: int) -> None:
    for i in range(count):
        values[i] = 0


@inlined
def _copy(target: Pointer, source: Pointer, count: int) -> None:
    for i in range(count):
        target[i] = source[i]


@inlined
def _decay(depth: Any) -> Any:
    """exp(-depth) without calls or branches: to 3e-6 up to depth 5, and positive and falling beyond."""
    x = depth * single(1 / 16)
    tail = single(1 / 24) + x * (single(1 / 120) + x * single(1 / 720))
    root = single(1) / (single(1) + x * (single(1) + x * (single(1 / 2) + x * (single(1 / 6) + x * tail))))
    for _ in range(4):
        root *= root
    return root


@inlined
def _shift(frame: Frame, line: int) -> float:
    return (line - (frame.lines - 1) / 2) * frame.shear + frame.margin


@inlined
def _transmit(frame: Frame, attenuation: Pointer, path: Pointer, transmission: Pointer) -> None:
    """The share of each voxel's photons that reach the camera, summing lines from its side inwards."""
    size, step = frame.length * frame.slices, single(1 / abs(frame.bin_step))
    _clear(path, size + (2 * frame.margin + 1) * frame.slices)
    for turn in range(frame.lines):
        line = turn if frame.nearer_across < 0 else frame.lines - 1 - turn
        shift = _shift(frame, line)
        upper = single(shift - int(shift))
        lower = single(1) - upper
        low = _ahead(path, int(shift) * frame.slices)
        high = _ahead(low, frame.slices)
        own, out = _ahead(attenuation, line * size), _ahead(transmission, line * size)
        for i in range(size):
            out[i] = _decay(lower * low[i] + upper * high[i] + single(0.5) * step * own[i])
        for i in range(size):
            low[i] += lower * step * own[i]
        for i in range(size):
            high[i] += upper * step * own[i]


@inlined
def _level_at(settings: Settings, distance: float) -> float:
    return (settings.slope * max(distance, 0.0) + settings.sigma) ** 2


@inlined
def _lines_in_level(frame: Frame, settings: Settings, level: int, first: int, count: int) -> tuple[int, int]:
    """A range of lines that holds all of a tile's voxels within one level of this one."""
    if settings.slope == 0:
        return 0, frame.lines
    reach = float(frame.lines + frame.length)
    near = (math.sqrt(max(level - 1, 0)) - settings.sigma) / settings.slope
    far = (math.sqrt(level + 1) - settings.sigma) / settings.slope
    highest = frame.radius - near if near > 0 else reach
    middle = (first + count / 2 - frame.margin - (frame.length - 1) / 2) * frame.nearer_along
    slack = (count / 2 + 1) * abs(frame.nearer_along)
    per_line = frame.nearer_across - frame.nearer_along * frame.shear
    one = (frame.radius - far - middle - slack) / per_line + (frame.lines - 1) / 2
    other = (highest - middle + slack) / per_line + (frame.lines - 1) / 2
    start, stop = max(min(one, other), 0.0), min(max(one, other) + 1, float(frame.lines))
    return int(min(start, reach)), int(max(stop, 0.0))


@inlined
def _exchange(
    settings: Settings, voxels: Pointer, passing: Pointer, low: Pointer, high: Pointer,
    lower: Any, upper: Any, count: int,
) -> None:  # fmt: skip
    """Add a run of voxels to two phases of the fine grid, or the reverse."""
    _in_wide_vectors()
    if settings.back and settings.attenuated:
        for i in range(count):
            voxels[i] += (lower * low[i] + upper * high[i]) * passing[i]
    elif settings.back:
        for i in range(count):
            voxels[i] += lower * low[i] + upper * high[i]
    elif settings.attenuated:
        for i in range(count):
            value = voxels[i] * passing[i]
            low[i] += lower * value
            high[i] += upper * value
    else:
        for i in range(count):
            value = voxels[i]
            low[i] += lower * value
            high[i] += upper * value


@inlined
def _shear(
    frame: Frame, settings: Settings, image: Pointer, transmission: Pointer, fine: Pointer,
    level: int, first: int, count: int, lines: tuple[int, int],
) -> None:  # fmt: skip
    """Between the image and one tile of the fine grid."""
    slices = frame.slices
    whole_runs = settings.slope == 0 and frame.voxel_stride == slices
    for line in range(*lines):
        position = _shift(frame, line)
        shift = int(position)
        phase = int((position - shift) * settings.phases)
        upper = (position - shift) * settings.phases - phase
        voxel, stop = max(first - shift, 0), min(first + count - shift, frame.length)
        run = stop - voxel if whole_runs else 1
        distance = frame.radius - (line - (frame.lines - 1) / 2) * frame.nearer_across
        while voxel < stop:
            nearer = (voxel - (frame.length - 1) / 2) * frame.nearer_along
            share = 1 - abs(_level_at(settings, distance - nearer) - level)
            if share > 0:
                low = _ahead(fine, (phase * settings.tile + voxel + shift - first) * slices)
                _exchange(
                    settings,
                    _ahead(image, line * frame.line_stride + voxel * frame.voxel_stride),
                    _ahead(transmission, (line * frame.length + voxel) * slices),
                    low,
                    _ahead(low, settings.tile * slices),
                    single(share * (1 - upper)),
                    single(share * upper),
                    run * slices,
                )
            voxel += run


@inlined
def _beyond(edge: float, wide: float, narrow: float) -> Any:
    """The part of a voxel's shadow, a trapezoid, that lies past an edge this far from its middle."""
    rest = max((wide + narrow) / 2 - edge, 0.0)
    sloping = min(rest, narrow)
    return single((rest - sloping + sloping * sloping * (0.5 / max(narrow, 1e-300))) * (1 / wide))


@inlined
def _warp(frame: Frame, settings: Settings, fine: Pointer, plane: Pointer, first: int, count: int) -> None:
    """Between one tile of the fine grid and the detector plane."""
    _in_wide_vectors()
    slices, wide, narrow = frame.slices, abs(frame.bin_step), abs(frame.bin_step * frame.shear)
    for phase in range(settings.phases + 1):
        origin = first + phase / settings.phases - frame.margin - (frame.length - 1) / 2
        for point in range(count):
            position = frame.axis_bin + (origin + point) * frame.bin_step
            if not 1 <= position < settings.padded_bins - 2:
                continue
            nearest = int(position + 0.5)
            before = _beyond(0.5 + position - nearest, wide, narrow)
            after = _beyond(0.5 - position + nearest, wide, narrow)
            within = single(1) - before - after
            values = _ahead(fine, (phase * settings.tile + point) * slices)
            middle = _ahead(plane, nearest * slices)
            left, right = _ahead(middle, -slices), _ahead(middle, slices)
            if settings.back:
                for i in range(slices):
                    values[i] = before * left[i] + within * middle[i] + after * right[i]
            else:
                for i in range(slices):
                    value = values[i]
                    left[i] += before * value
                    middle[i] += within * value
                    right[i] += after * value


@inlined
def _mix(target: Pointer, source: Pointer, stride: int, side: Any, count: int) -> None:
    before, after, middle = _ahead(source, -stride), _ahead(source, stride), single(1) - side - side
    for i in range(count):
        target[i] = middle * source[i] + side * (before[i] + after[i])


@inlined
def _diffuse(plane: Pointer, spare: Pointer, bins: int, slices: int, lateral: Any, axial: Any) -> None:
    """One level of blur. The end slices reflect, as if the object went on beyond them."""
    inner, spare, size = _ahead(plane, slices), _ahead(spare, slices), (bins - 2) * slices
    _clear(plane, slices)
    _clear(_ahead(inner, size), slices)
    _mix(spare, inner, slices, lateral, size)
    if slices == 1 or axial == 0:
        _copy(inner, spare, size)
        return
    _mix(inner, spare, 1, axial, size)
    for row in range(bins - 2):
        first, last = row * slices, (row + 1) * slices - 1
        inner[first] = spare[first] + axial * (spare[first + 1] - spare[first])
        inner[last] = spare[last] + axial * (spare[last - 1] - spare[last])


@inlined
def _frame(view: Any, rows: int, columns: int, slices: int, transposed: bool) -> Frame:
    by_columns, cos, sin, axis_bin, radius = view[0], view[1], view[2], view[3], view[4]
    if by_columns:
        lines, length, step, shear, along, across = columns, rows, sin, cos / sin, -cos, sin
    else:
        lines, length, step, shear, along, across = rows, columns, cos, sin / cos, sin, -cos
    strides = (slices, lines * slices) if by_columns and not transposed else (length * slices, slices)
    margin = int(abs(shear) * (lines - 1) / 2) + 1
    return Frame(
        lines, length, slices, strides[0], strides[1], step, shear, along, across, margin, axis_bin, radius
    )


def project(
    by_rows: Any, by_columns: Any, map_by_rows: Any, map_by_columns: Any, counts: Any, views: Any,
    options: Any, fine_grid: Any, planes: Any, paths: Any, transmissions: Any,
) -> int:  # fmt: skip
    """Fill `counts` from the image, or add their back projection to it. `projector` lays out the arrays."""
    rows, columns, slices = _volume(by_rows).shape
    bins, given = _volume(counts).shape[1], _numbers(options)
    transposed, padding, lateral, axial = given[0] != 0, int(given[1]), single(given[2]), single(given[3])
    settings = Settings(
        given[4] != 0, given[5] != 0, int(given[6]), int(given[7]), bins + 2 * padding, given[8], given[9]
    )
    fine, plane = _start(_singles(fine_grid)), _start(_singles(planes))
    transmission, plane_size = _start(_singles(transmissions)), settings.padded_bins * slices
    for index in range(_table(views).shape[0]):
        view = _table(views)[index]
        frame = _frame(view, rows, columns, slices, transposed)
        image = _start(_singles(by_columns if view[0] else by_rows))
        measured = _ahead(_start(_singles(counts)), index * bins * slices)
        if settings.attenuated:
            attenuation = _start(_singles(map_by_columns if view[0] else map_by_rows))
            _transmit(frame, attenuation, _start(_singles(paths)), transmission)
        _clear(plane, plane_size)
        if settings.back:
            _copy(_ahead(plane, padding * slices), measured, bins * slices)
        depth = (frame.length * abs(frame.nearer_along) + frame.lines * abs(frame.nearer_across)) / 2
        lowest = int(_level_at(settings, frame.radius - depth))
        highest = math.ceil(_level_at(settings, frame.radius + depth))
        width = frame.length + 2 * frame.margin
        for turn in range(highest + 1):
            level = turn if settings.back else highest - turn
            if turn:
                _diffuse(plane, _ahead(plane, plane_size), settings.padded_bins, slices, lateral, axial)
            for tile in range(math.ceil(width / settings.tile) if level >= lowest else 0):
                first = tile * settings.tile
                count = min(settings.tile, width - first)
                lines = _lines_in_level(frame, settings, level, first, count)
                if lines[0] >= lines[1]:
                    continue
                for phase in range(settings.phases + 1):
                    _clear(_ahead(fine, phase * settings.tile * slices), count * slices)
                for stage in range(2):
                    if stage == settings.back:
                        _shear(frame, settings, image, transmission, fine, level, first, count, lines)
                    else:
                        _warp(frame, settings, fine, plane, first, count)
        if not settings.back:
            _copy(measured, _ahead(plane, padding * slices), bins * slices)
    return 0
