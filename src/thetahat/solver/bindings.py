"""Numba bindings: loops in place of the LAPACK calls of `algebra`, and the compiled steps' entries."""

import math
from collections.abc import Callable
from types import FunctionType
from typing import Any

from numba.extending import overload, register_jitable

from thetahat.arrays import Floats
from thetahat.native.compiler import OPTIONS, array_reader
from thetahat.solver import algebra, level_step, step
from thetahat.solver.algebra import SINGULAR


def _binds(loop: Callable[..., Any]) -> None:
    overload(getattr(algebra, loop.__name__), jit_options=OPTIONS, strict=False)(lambda *types: loop)


@_binds
def unpack(jet: Floats, reach: Floats, gradient: Floats, curvature: Floats) -> bool:
    size = len(reach)
    total = jet[0]
    for j in range(size):
        gradient[j] = jet[1 + j] if reach[j] else 0.0
        total += gradient[j]
        for k in range(size):
            curvature[j, k] = -jet[1 + size * (j + 1) + k] if reach[j] and reach[k] else 1.0 * (j == k)
            total += curvature[j, k]
    return math.isfinite(total)


@_binds
def invert(matrix: Floats, inverse: Floats, pivots: Floats) -> bool:
    """Gauss-Jordan elimination in place."""
    size = len(pivots)
    for j in range(size):
        for k in range(size):
            inverse[j, k] = matrix[j, k]
    for j in range(size):
        pivots[j] = inverse[j, j]
        if not pivots[j] > SINGULAR * abs(matrix[j, j]):
            return False
        reciprocal = 1 / pivots[j]
        inverse[j, j] = 1.0
        for k in range(size):
            inverse[j, k] *= reciprocal
        for i in range(size):
            if i != j:
                factor = inverse[i, j]
                inverse[i, j] = 0.0
                for k in range(size):
                    inverse[i, k] -= factor * inverse[j, k]
    return True


@_binds
def multiply(matrix: Floats, vector: Floats, out: Floats) -> float:
    form = 0.0
    for j in range(len(vector)):
        total = 0.0
        for k in range(len(vector)):
            total += matrix[j, k] * vector[k]
        out[j] = total
        form += total * vector[j]
    return form


@_binds
def decompose(matrix: Floats, scale: Floats, values: Floats, vectors: Floats, scratch: Floats) -> None:
    """Cyclic Jacobi rotations."""
    size = len(values)
    a = scratch
    for j in range(size):
        for k in range(size):
            a[j, k] = matrix[j, k] / scale[j] / scale[k]
            vectors[j, k] = 1.0 * (j == k)
    for _ in range(40):
        rotated = False
        for j in range(size):
            for k in range(j):
                if abs(a[j, k]) > 1e-17 * (abs(a[j, j]) + abs(a[k, k])):
                    rotated = True
                    angle = (a[k, k] - a[j, j]) / (2 * a[j, k])
                    tangent = (1.0 if angle >= 0 else -1.0) / (abs(angle) + math.sqrt(angle * angle + 1))
                    cos = 1 / math.sqrt(tangent * tangent + 1)
                    sin = tangent * cos
                    for i in range(size):
                        a[i, j], a[i, k] = cos * a[i, j] - sin * a[i, k], sin * a[i, j] + cos * a[i, k]
                        left, right = vectors[i, j], vectors[i, k]
                        vectors[i, j], vectors[i, k] = cos * left - sin * right, sin * left + cos * right
                    for i in range(size):
                        a[j, i], a[k, i] = cos * a[j, i] - sin * a[k, i], sin * a[j, i] + cos * a[k, i]
                    a[j, k] = a[k, j] = 0.0
        if not rotated:
            break
    for j in range(size):
        values[j] = a[j, j]


@_binds
def project(vectors: Floats, vector: Floats, out: Floats) -> None:
    for k in range(len(vector)):
        out[k] = 0.0
        for j in range(len(vector)):
            out[k] += vector[j] * vectors[j, k]


@_binds
def copy(source: Floats, target: Floats) -> None:
    for j in range(len(source)):
        target[j] = source[j]


for _module in (step, level_step):
    for _function in vars(_module).values():
        if isinstance(_function, FunctionType) and _function.__module__ == _module.__name__:
            register_jitable(**OPTIONS)(_function)

_matrix, _stack, _integers = array_reader("float64", 2), array_reader("float64", 3), array_reader("int64", 2)
_advance, _approach = step.advance, level_step.advance


def _climb(a: Any, b: Any, c: Any, d: Any, e: Any, f: Any, g: Any, h: Any, i: Any, j: Any, k: Any) -> int:
    return _advance(
        _matrix(a), _matrix(b), _integers(c), _matrix(d), _matrix(e), _stack(f), _stack(g), _matrix(h),
        _stack(i), _matrix(j), _stack(k),
    )  # fmt: skip


def _descend(a: Any, b: Any, c: Any, d: Any, e: Any, f: Any, g: Any, h: Any) -> int:
    return _approach(
        _matrix(a), _matrix(b), _integers(c), _stack(d), _matrix(e), _stack(f), _stack(g), _matrix(h)
    )


ENTRIES: dict[object, Callable[..., int]] = {step: _climb, level_step: _descend}
