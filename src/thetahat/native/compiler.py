"""Numba's side: compile a recipe, and read NumPy arrays from inside the compiled code."""

from collections.abc import Callable
from typing import Any

import llvmlite.binding as llvm
import numba
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic as numba_intrinsic
from numba.np.arrayobj import populate_array

from thetahat.native.loader import SCIPY_PREFIX, link_scipy
from thetahat.native.tier import Recipe

# No exceptions and no allocation, so that the code needs nothing of Numba's runtime.
OPTIONS = {"error_model": "numpy", "_nrt": False, "forceinline": True, "boundscheck": False}

Decorator = Callable[[Callable[..., Any]], Any]
intrinsic: Decorator = numba_intrinsic
inlined: Decorator = numba.njit(no_cpython_wrapper=True, no_cfunc_wrapper=True, **OPTIONS)

_WORD = ir.IntType(64)
# Byte offsets of PyArrayObject's fields, which are part of NumPy's stable C interface.
_DATA, _SHAPE, _STRIDES = (object.__basicsize__ + offset for offset in (0, 16, 24))


def optimized_module(recipe: Recipe) -> tuple[Any, str]:
    """The recipe as an optimised LLVM module, and the name of its entry point."""
    compiled = numba.cfunc(types.int64(*[types.voidptr] * recipe.arity), **OPTIONS)(recipe.function())
    module = llvm.parse_assembly(compiled.inspect_llvm())
    for function in module.functions:
        # An unresolved symbol would abort the process at load time.
        if function.is_declaration and function.name.startswith(("numba_", "NRT_")):
            raise RuntimeError(f"compiled code depends on Numba's runtime ({function.name})")
    return module, compiled.native_name


def _word(builder: Any, address: Any, offset: int) -> Any:
    return builder.load(builder.inttoptr(builder.add(address, _WORD(offset)), _WORD.as_pointer()))


def _header(builder: Any, array: Any, ndim: int) -> tuple[Any, list[Any], list[Any]]:
    address = builder.ptrtoint(array, _WORD)
    shape, strides = _word(builder, address, _SHAPE), _word(builder, address, _STRIDES)
    return (
        _word(builder, address, _DATA),
        [_word(builder, shape, 8 * axis) for axis in range(ndim)],
        [_word(builder, strides, 8 * axis) for axis in range(ndim)],
    )


def array_reader(dtype: str, ndim: int) -> Any:
    """An intrinsic that views a pointer to a C-contiguous NumPy array as a Numba array."""
    kind = types.Array(getattr(types, dtype), ndim, "C")

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        data, shape, strides = _header(builder, args[0], ndim)
        view = context.make_array(kind)(context, builder)
        pointer = builder.inttoptr(data, view.data.type)
        populate_array(view, pointer, shape, strides, _WORD(kind.dtype.bitwidth // 8), meminfo=None)
        return view._getvalue()

    return intrinsic(lambda typing, array: (kind(array), generate))


@intrinsic
def row_of(typing: Any, matrix: Any, index: Any) -> Any:
    """A pointer to a row of a float64 matrix. A matrix of one row serves every index."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        data, shape, strides = _header(builder, args[0], 1)
        stride = builder.select(builder.icmp_signed("==", shape[0], _WORD(1)), _WORD(0), strides[0])
        return builder.inttoptr(builder.add(data, builder.mul(args[1], stride)), ir.DoubleType().as_pointer())

    return types.CPointer(types.float64)(matrix, types.int64), generate


@intrinsic
def width_of(typing: Any, matrix: Any) -> Any:
    return types.int64(matrix), lambda context, builder, signature, args: _header(builder, args[0], 2)[1][1]


def external(name: str, arity: int, from_scipy: bool = False) -> Any:
    """An intrinsic that calls a function of doubles in LLVM, the C library or SciPy."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        arguments = cgutils.unpack_tuple(builder, args[0])
        if from_scipy:
            arguments.append(ir.IntType(32)(0))  # Cython's skip_dispatch flag
            link_scipy(SCIPY_PREFIX + name)
        kind = ir.FunctionType(ir.DoubleType(), [argument.type for argument in arguments])
        symbol = SCIPY_PREFIX + name if from_scipy else name
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, symbol), arguments)

    return intrinsic(lambda typing, args: (types.float64(types.UniTuple(types.float64, arity)), generate))
