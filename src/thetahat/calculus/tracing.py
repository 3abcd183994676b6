"""NumPy's and SciPy's other functions in terms of the primitives, and tracing of users' code."""

import math
from collections.abc import Callable, Collection, Sequence
from typing import Any

import numpy as np

from thetahat.arrays import Value
from thetahat.calculus.graph import BUILDERS, ONE, ZERO, Node, Untraceable, at_most, ordered, substitute
from thetahat.calculus.opaque import BlackBox
from thetahat.calculus.operations import call, number, primitive, weigh, where
from thetahat.calculus.stable import exprel, log1p_ratio, seam
from thetahat.calculus.stand_ins import with_stand_ins
from thetahat.errors import ModelError

MAX_OPERATIONS = 50_000


def _clip(
    a: Value, a_min: Value = None, a_max: Value = None, *, min: Value = None, max: Value = None
) -> Value:
    a_min, a_max = min if a_min is None else a_min, max if a_max is None else a_max
    a = a if a_min is None else np.maximum(a, a_min)
    return a if a_max is None else np.minimum(a, a_max)


def _select(conditions: Sequence[Value], choices: Sequence[Value], default: Value = 0) -> Value:
    for test, choice in reversed(list(zip(conditions, choices, strict=True))):
        default = where(test, choice, default)
    return default


def _size(x: Node) -> Node:
    """|x| where it cancels the kink of a scaled Bessel function, and so must not count as one."""
    return x * np.sign(x)


def _trunc(a: Node) -> Node:
    return where(seam(a < 0), np.ceil(a), np.floor(a))


def _astype(a: Node, dtype: Any) -> Node:
    kind = np.dtype(dtype).kind
    if kind not in "biuf":
        raise Untraceable(f"it converts to {np.dtype(dtype)}; use real numbers")
    return a != 0 if kind == "b" else number(a) if kind == "f" else _trunc(number(a))


def _binom(n: Value, k: Value) -> Node:
    """In logs, so that it does not overflow. The gamma function's poles make it 0 for whole k > n."""
    n, k = number(n), number(k)
    top, left, right = (_log_of(primitive("gamma", x + 1), ()) for x in (n, k, n - k))
    return top[0] * left[0] * right[0] * np.exp(top[1] - left[1] - right[1])


BUILDERS.update(
    astype=_astype,
    trunc=_trunc,
    heaviside=lambda a, at_zero: where(number(a) < 0, 0, where(number(a) == 0, at_zero, 1)),
    fmax=lambda a, b: where((number(a) < b) | (number(a) != a), b, a),
    fmin=lambda a, b: where((number(b) < a) | (number(a) != a), b, a),
    degrees=lambda a: a * (180 / math.pi),
    rad2deg=lambda a: a * (180 / math.pi),
    erfcinv=lambda a: -math.sqrt(0.5) * primitive("ndtri", a / 2),
    binom=_binom,
    boxcox1p=lambda x, power: np.log1p(number(x)) * exprel(power * np.log1p(number(x))),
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
    i0=lambda x: primitive("i0e", x) * np.exp(_size(x)),
    i1=lambda x: primitive("i1e", x) * np.exp(_size(x)),
    j0=lambda x: primitive("jv", 0, x),
    j1=lambda x: primitive("jv", 1, x),
    y0=lambda x: primitive("yv", 0, x),
    y1=lambda x: primitive("yv", 1, x),
    k0=lambda x: primitive("kv", 0, x),
    k1=lambda x: primitive("kv", 1, x),
    k0e=lambda x: primitive("kve", 0, x),
    k1e=lambda x: primitive("kve", 1, x),
)


def _log_of(a: Node, given: Collection[Node], depth: int = 6) -> tuple[Node, Node]:
    """(rest, log) with a = rest exp(log). The log holds the factors that could overflow or underflow."""
    if a in given:
        return a, ZERO
    if a.op in ("exp", "expit", "ndtr"):
        return ONE, number(np.log(a))
    if a.op == "gamma":
        [x] = a.args
        return where(seam((x < 0) & (np.floor(x) % 2 == 1)), -1, 1), primitive("gammaln", x)
    if a.op in ("iv", "kv"):
        return primitive(a.op + "e", *a.args), _size(a.args[1]) if a.op == "iv" else -a.args[1]
    if a.op in ("multiply", "divide") and depth:
        (left, left_log), (right, right_log) = (_log_of(arg, given, depth - 1) for arg in a.args)
        if a.op == "multiply":
            return left * right, left_log + right_log
        return left / right, left_log - right_log
    return a, ZERO


def _stabilized(root: Node, args: Sequence[Node]) -> Node:
    """The log of a density written as a product, as a sum. The arguments themselves are left whole."""
    given = set(args)
    logs = [node for node in ordered([root], stop=given.__contains__) if node.op == "log"]
    parts = {node: _log_of(node.args[0], given) for node in logs if node not in given}
    swaps = {node: log + np.log(rest) for node, (rest, log) in parts.items() if log is not ZERO}
    return substitute([root], swaps)[0] if swaps else root


def trace(function: Callable[..., Value], *args: Any) -> Node:
    """The graph of function(*args), or one opaque node if the function cannot be traced."""
    nodes = [number(arg) for arg in args]
    too_long = (
        f"{getattr(function, '__name__', 'The function')} takes over {MAX_OPERATIONS:,} operations for one "
        "observation, which is the limit. Shorten its loops, or use th.maximize."
    )
    for as_written in (True, False):
        try:
            with at_most(MAX_OPERATIONS, too_long):
                result = (function if as_written else with_stand_ins(function))(*nodes)
                return _stabilized(number(result), nodes)
        except ModelError:
            raise
        except Untraceable as error:
            reason = str(error)
        except (TypeError, AttributeError, ValueError, IndexError) as error:
            reason = f"it needs real numbers ({error}); use NumPy and scipy.special functions"
    return call(BlackBox(function, reason), *nodes)
