"""Elementary functions without calls or branches, so that loops over them vectorise.

Each is within 2 ulp, and right for 0, subnormals, infinities and NaN.
"""

import math
from collections.abc import Sequence
from typing import Any

from llvmlite import ir
from numba import types

from thetahat.native.compiler import external, inlined, intrinsic

_LN2_HIGH = float.fromhex("0x1.62e42fee00000p-1")  # short enough for exact multiples
_LN2_LOW = 1.90821492927058770002e-10
_LOG2_E = 1 / math.log(2)
_ROUNDER = 1.5 * 2.0**52  # adding it leaves the nearest integer in the low bits
_ROUNDER_BITS = 0x4338000000000000
_ROOT_HALF_BITS = 0x3FE6A09E667F3BCD
_SMALLEST_NORMAL = 2.0**-1022
_INF, _NAN = math.inf, math.nan

_fma = external("llvm.fmuladd.f64", 3)


@intrinsic
def select(typing: Any, condition: Any, yes: Any, no: Any) -> Any:
    signature = types.float64(types.boolean, types.float64, types.float64)
    return signature, lambda context, builder, _, args: builder.select(*args)


@intrinsic
def accumulate(typing: Any, total: Any, term: Any) -> Any:
    """The one addition that LLVM may reorder, which lets it keep a partial sum in each lane."""
    signature = types.float64(types.float64, types.float64)
    return signature, lambda context, builder, _, args: builder.fadd(*args, flags=["reassoc"])


@intrinsic
def accumulate_product(typing: Any, total: Any, a: Any, b: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        product = builder.fmul(args[1], args[2], flags=["contract"])
        return builder.fadd(args[0], product, flags=["reassoc", "contract"])

    return types.float64(types.float64, types.float64, types.float64), generate


@intrinsic
def _bits(typing: Any, number: Any) -> Any:
    return types.int64(types.float64), lambda context, builder, _, args: builder.bitcast(
        *args, ir.IntType(64)
    )


@intrinsic
def _from_bits(typing: Any, bits: Any) -> Any:
    return types.float64(types.int64), lambda context, builder, _, args: builder.bitcast(
        *args, ir.DoubleType()
    )


def polynomial(coefficients: Sequence[float]) -> Any:
    """An intrinsic for the polynomial with these coefficients, highest power first."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        double = ir.DoubleType()
        fma = builder.module.declare_intrinsic(
            "llvm.fmuladd", [double], ir.FunctionType(double, [double] * 3)
        )
        # Estrin's scheme: its short chains of dependent steps keep the vector units busy.
        terms, power = [double(coefficient) for coefficient in reversed(coefficients)], args[0]
        while len(terms) > 1:
            pairs = zip(terms[::2], terms[1::2], strict=False)
            terms = [builder.call(fma, [high, power, low]) for low, high in pairs] + terms[
                len(terms) // 2 * 2 :
            ]
            power = builder.fmul(power, power)
        return terms[0]

    return intrinsic(lambda typing, x: (types.float64(types.float64), generate))


_exp_tail = polynomial([1 / math.factorial(k) for k in range(13, 1, -1)])
_atanh_tail = polynomial([2 / (2 * k + 1) for k in range(10, 0, -1)])


@inlined
def _exp_parts(x: float) -> tuple[float, float, float]:
    """(q, a, b) with exp(x) = (1 + q) a b. Two powers of 2 reach the subnormals and overflow."""
    x = select(x < -750.0, -750.0, select(x > 710.0, 710.0, x))
    rounded = _fma((x, _LOG2_E, _ROUNDER))
    k = rounded - _ROUNDER
    r = _fma((k, -_LN2_LOW, _fma((k, -_LN2_HIGH, x))))
    power = _bits(rounded) - _ROUNDER_BITS
    half = power >> 1
    return (
        _fma((r * r, _exp_tail(r), r)),
        _from_bits((half + 1023) << 52),
        _from_bits((power - half + 1023) << 52),
    )


@inlined
def exp(x: float) -> Any:
    q, a, b = _exp_parts(x)
    return (1.0 + q) * a * b


@inlined
def expm1(x: float) -> Any:
    q, a, b = _exp_parts(x)
    scale = a * b
    return select(x > 40.0, (1.0 + q) * a * b, select(x == 0.0, x, _fma((q, scale, scale - 1.0))))


@inlined
def _log_plus(size: float, extra: float) -> Any:
    """log(size) + extra for size >= 0 and a tiny extra, by the series of atanh."""
    subnormal = size < _SMALLEST_NORMAL
    bits = _bits(select(subnormal, size * 2.0**54, size))
    exponent = (bits - _ROOT_HALF_BITS) >> 52
    f = _from_bits(bits - (exponent << 52)) - 1.0
    k = _from_bits(exponent + _ROUNDER_BITS) - select(subnormal, _ROUNDER + 54.0, _ROUNDER)
    s = f / (2.0 + f)
    half_square = 0.5 * f * f
    small = _fma((s, _fma((s * s, _atanh_tail(s * s), half_square)), _fma((k, _LN2_LOW, extra))))
    result = _fma((k, _LN2_HIGH, f - (half_square - small)))
    return select(size == 0.0, -_INF, select(size < _INF, result, size))


@inlined
def log_abs(x: float) -> Any:
    return _log_plus(abs(x), 0.0)


@inlined
def log1p(x: float) -> Any:
    total = 1.0 + x
    return select(total < 0.0, _NAN, select(x == 0.0, x, _log_plus(total, (x - (total - 1.0)) / total)))
