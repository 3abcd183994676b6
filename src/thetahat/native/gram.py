"""Weighted products of two short, wide matrices.

BLAS spends longer repacking such matrices than multiplying them, so long jobs get a compiled loop.
"""

from collections.abc import Callable
from time import thread_time
from typing import Any

import numpy as np

from thetahat.arrays import Floats
from thetahat.native.tier import Recipe, Tier, packed

_SIDE = 4  # a block of 4 x 4 sums stays in registers
MAX_ROWS = 64  # taller matrices are BLAS's home ground
_MIN_WIDTH = 512


def _recipe() -> Recipe:
    side = range(_SIDE)
    cells = [(a, b) for a in side for b in side]
    block = [
        *[f"left{a} = row_of(left, min(j + {a}, height - 1))" for a in side],
        *[f"right{b} = row_of(right, min(k + {b}, breadth - 1))" for b in side],
        *[f"sum{a}{b} = 0.0" for a, b in cells],
        "for i in range(numba.uint64(first), numba.uint64(min(first + 1024, width))):",
        *[f"    weighted{a} = left{a}[i] * weight[i]" for a in side],
        *[f"    sum{a}{b} = accumulate_product(sum{a}{b}, weighted{a}, right{b}[i])" for a, b in cells],
        *[f"row_of(out, j + {a})[k + {b}] += sum{a}{b}" for a, b in cells],
    ]
    lines = [
        "def kernel(left, right, weights, out, sizes):",
        "    size, weight, width = row_of(sizes, 0), row_of(weights, 0), width_of(left)",
        "    height, breadth = int(size[0]), int(size[1])",
        "    for first in range(0, width, 1024):",
        f"        for j in range(0, height, {_SIDE}):",
        f"            for k in range(0, j + 1 if size[2] else breadth, {_SIDE}):",
        *[f"                {line}" for line in block],
        "    return 0",
    ]
    return Recipe.from_source("\n".join(lines), 5)


_tier = Tier(_recipe, compile_seconds=1.0)


def _compiled(kernel: Callable[..., Any], left: Floats, right: Floats, weights: Floats) -> Floats:
    height, breadth, symmetric = len(left), len(right), left is right
    left, right, weights = (packed(array) for array in (left, right, weights))
    out = np.zeros((height + _SIDE, breadth + _SIDE))
    kernel(left, right, weights[None], out, np.array([[height, breadth, symmetric]], dtype=np.float64))
    out = out[:height, :breadth]
    return np.where(np.tri(height, dtype=bool), out, out.T) if symmetric else out


def product(thin: Floats, matrix: Floats) -> Floats:
    """thin @ matrix. For one long vector BLAS would start threads, which fight with ours."""
    if len(thin) == 1 and max(matrix.shape[-2:]) >= 4096 and min(matrix.shape[-2:]) <= MAX_ROWS:
        return np.einsum("...ij,...jk->...ik", thin, matrix)  # type: ignore[no-any-return]
    return thin @ matrix


def weighted_gram(left: Floats, right: Floats, weights: Floats) -> Floats:
    """(left * weights) @ right.T for each problem: (b or 1, p, n), (b or 1, q, n), (b, n) -> (b, p, q)."""
    suits = left.shape[2] >= _MIN_WIDTH and max(left.shape[1], right.shape[1]) <= MAX_ROWS
    if suits and (kernel := _tier.compiled(0)):
        lefts = list(left) * (len(weights) // len(left))
        rights = lefts if left is right else list(right) * (len(weights) // len(right))
        return np.array([_compiled(kernel, *arrays) for arrays in zip(lefts, rights, weights, strict=True)])
    started = thread_time()
    product = (left * weights[:, None]) @ right.swapaxes(1, 2)
    _tier.spent += suits * (thread_time() - started)
    return product
