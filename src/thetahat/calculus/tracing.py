"""NumPy's and SciPy's other functions in terms of the primitives, and tracing of users' code."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from thetahat.arrays import Floats, Value
from thetahat.calculus.graph import BUILDERS, ONE, ZERO, Node, Untraceable
from thetahat.calculus.operations import call, number, primitive, weigh, where
from thetahat.calculus.stable import exprel, log1p_ratio


def _clip(a: Value, a_min: Value = None, a_max: Value = None) -> Value:
    a = a if a_min is None else np.maximum(a, a_min)
    return a if a_max is None else np.minimum(a, a_max)


def _select(conditions: Sequence[Value], choices: Sequence[Value], default: Value = 0) -> Value:
    for test, choice in reversed(list(zip(conditions, choices, strict=True))):
        default = where(test, choice, default)
    return default


BUILDERS.update(
    positive=number,
    greater=lambda a, b: number(b) < a,
    greater_equal=lambda a, b: number(b) <= a,
    bitwise_and=BUILDERS["logical_and"],
    bitwise_or=BUILDERS["logical_or"],
    invert=BUILDERS["logical_not"],
    isnan=lambda a: a != a,
    isfinite=lambda a: abs(a) < math.inf,
    isinf=lambda a: abs(a) == math.inf,
    fabs=BUILDERS["absolute"],
    float_power=BUILDERS["power"],
    square=lambda a: a * a,
    reciprocal=lambda a: 1 / a,
    floor_divide=lambda a, b: np.floor(number(a) / b),
    remainder=lambda a, b: a - b * np.floor(number(a) / b),
    clip=_clip,
    select=_select,
    zeros_like=lambda a, dtype=None: ZERO,
    ones_like=lambda a, dtype=None: ONE,
    full_like=lambda a, fill_value, dtype=None: number(fill_value),
    radians=lambda a: a * (math.pi / 180),
    deg2rad=lambda a: a * (math.pi / 180),
    exp2=lambda a: np.exp(a * math.log(2)),
    log2=lambda a: np.log(a) / math.log(2),
    log10=lambda a: np.log(a) / math.log(10),
    logit=lambda p: np.log(p) - np.log1p(-p),
    log_expit=lambda a: np.log(primitive("expit", a)),
    xlogy=lambda x, y: weigh(x, np.log(number(y))),
    xlog1py=lambda x, y: weigh(x, np.log1p(number(y))),
    exprel=exprel,
    boxcox=lambda x, power: np.log(number(x)) * exprel(power * np.log(number(x))),
    inv_boxcox=lambda y, power: np.exp(y * log1p_ratio(power * y)),
    erfc=lambda x: 2 * primitive("ndtr", -math.sqrt(2) * x),
    loggamma=lambda x: where(x < 0, math.nan, primitive("gammaln", x)),
    rgamma=lambda x: 1 / primitive("gamma", x),
    i0=lambda x: primitive("i0e", x) * np.exp(abs(x)),
    i1=lambda x: primitive("i1e", x) * np.exp(abs(x)),
    j0=lambda x: primitive("jv", 0, x),
    j1=lambda x: primitive("jv", 1, x),
    y0=lambda x: primitive("yv", 0, x),
    y1=lambda x: primitive("yv", 1, x),
    k0=lambda x: primitive("kv", 0, x),
    k1=lambda x: primitive("kv", 1, x),
    k0e=lambda x: primitive("kve", 0, x),
    k1e=lambda x: primitive("kve", 1, x),
)


class BlackBox:
    """A function that cannot be traced, called in the fastest way that it accepts."""

    def __init__(self, function: Callable[..., Value], reason: str) -> None:
        self.function = function
        self.reason = reason
        self._takes_arrays = True

    def __eq__(self, other: object) -> bool:
        return isinstance(other, BlackBox) and other.function is self.function

    def __hash__(self) -> int:
        return id(self.function)

    def _at_one_point(self, *args: float) -> float:
        try:
            result = self.function(*args)
        except (ValueError, ArithmeticError):  # how math reports a point outside its domain
            return math.nan
        return math.nan if isinstance(result, complex) else float(result)

    def _on_rows(self, args: Sequence[Value], shape: tuple[int, ...]) -> Floats:
        """One call for each problem, with whatever is constant along its row as a number."""
        result = np.empty(shape).reshape(-1, shape[-1])
        for index, row in enumerate(result):
            rows = [np.atleast_2d(arg)[index % len(np.atleast_2d(arg))] for arg in args]
            values = self.function(*[arg.copy() if len(arg) == len(row) else arg[0] for arg in rows])
            if np.shape(values) != row.shape:
                raise TypeError("not element by element")
            row[:] = values
        return result.reshape(shape)

    def __call__(self, *args: Value) -> Floats:
        shape = np.broadcast_shapes(*map(np.shape, args))
        if self._takes_arrays and shape and shape[-1] > 1:
            try:
                return self._on_rows(args, shape)
            except (TypeError, ValueError, IndexError):
                self._takes_arrays = False
        return np.asarray(np.frompyfunc(self._at_one_point, len(args), 1)(*args), dtype=float)


def trace(function: Callable[..., Value], *args: Any) -> Node:
    """The graph of function(*args), or one opaque node if the function cannot be traced."""
    try:
        return number(function(*map(number, args)))
    except Untraceable as error:
        reason = str(error)
    except (TypeError, AttributeError, ValueError, IndexError) as error:
        reason = f"it needs real numbers ({error}); use NumPy and scipy.special functions"
    return call(BlackBox(function, reason), *args)
