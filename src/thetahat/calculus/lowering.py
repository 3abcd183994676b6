"""Write composite operations out in simpler ones, after differentiation.

A function and its derivatives then share their costly part: a logistic row takes one exp.
"""

import math
from collections.abc import Callable, Mapping

import numpy as np

from thetahat.arrays import Value
from thetahat.calculus.graph import ZERO, Node, make, rewrite
from thetahat.calculus.operations import primitive, where
from thetahat.calculus.rules import gap
from thetahat.calculus.stable import HALF_LOG_2PI

# (1 + 2x) erfcx(x) in powers of (x - 4) / (x + 4), from mpmath's chebyfit with 24 terms.
_ERFCX = (
    9.655408225482863e-10, 1.5712153638319064e-09, -1.2544825403855518e-08, -1.6357383982124768e-08,
    1.0683442926744586e-07, 7.111912428010423e-08, -8.218020654813044e-07, 2.980596055322769e-07,
    5.707239573693257e-06, -1.1225140354449658e-05, -2.439811794207995e-05, 0.0001506231178516207,
    -0.00019925700412184815, -0.0007577737141838885, 0.005031970032548695, -0.01619773397992426,
    0.0371675155318432, -0.06633036582050367, 0.09373283499865172, -0.10103906603585294, 0.0680970542546862,
    0.015379652102610162, -0.1396211168405625, 1.2329951186255526,
)  # fmt: skip

Table = Mapping[str, Callable[..., Value]]


def _decay(x: Node) -> Value:
    return np.exp(-abs(x))


def _scaled_tail(x: Node) -> Node:
    """P(Z > |x|) exp(x^2 / 2) for a standard normal Z."""
    return 0.5 * primitive("erfcx", abs(abs(x) * math.sqrt(0.5)))


def _tail(x: Node) -> Value:
    return _scaled_tail(x) * np.exp(-0.5 * (x * x))


def _mills(x: Node) -> Value:
    above = np.exp(-0.5 * (x * x)) / (1 - _tail(x))
    return math.exp(-HALF_LOG_2PI) * where(x < 0, 1 / _scaled_tail(x), above)


def _log_ndtr(x: Node) -> Value:
    below = x < 0
    return where(below, np.log(_scaled_tail(x)) - 0.5 * (x * x), np.log1p(-_tail(x)))


def _erfcx(x: Node) -> Value:
    size = x if x.op == "absolute" else abs(x)
    positive = np.polyval(_ERFCX, 1 - 8 / (size + 4)) / (1 + 2 * size)
    return positive if size is x else where(x < 0, 2 * np.exp(x * x) - positive, positive)


def _power(a: Node, b: Node) -> Value:
    exponent = where((b == 0) | (abs(a) == 1), 0, b * primitive("log_abs", a))
    sign = where(np.floor(b) == b, where(np.floor(b / 2) == b / 2, 1, -1), where(a == -math.inf, 1, math.nan))
    return np.exp(exponent) * where(a < 0, sign, 1)


# make("log1p", ...) keeps the simplifier from folding the expansion back into a softplus.
FOR_BOTH: Table = {
    "hold": lambda x: x,
    "refined": lambda precise, plain: precise,
    "change": lambda x: ZERO,
    "seam": lambda test: test,
    "weigh": lambda w, a: where(w == 0, 0, w * a),
    "expit": lambda x: where(x < 0, _decay(x), 1) * (1 / (1 + _decay(x))),
    "softplus": lambda x: where(x < 0, 0, x) + make("log1p", _decay(x)),
    "logaddexp": lambda a, b: np.maximum(a, b) + make("log1p", _decay(gap(a, b))),
    "ndtr": lambda x: where(x < 0, _tail(x), 1 - _tail(x)),
    "log_ndtr": _log_ndtr,
    "mills": _mills,
}

# NumPy has these as vector loops already; in a kernel they would be scalar calls.
FOR_KERNELS: Table = {
    "log": lambda x: where(x < 0, math.nan, primitive("log_abs", x)),
    "power": _power,
    "erfcx": _erfcx,
    "sign": lambda x: where(x < 0, -1, where(x > 0, 1, x)),
    "maximum": lambda a, b: where((a < b) | (b != b), b, a),
    "minimum": lambda a, b: where((b < a) | (b != b), b, a),
}


def lower(roots: list[Node], table: Table) -> list[Node]:
    def expand(node: Node, args: list[Node]) -> Node:
        if node.op in table:
            return table[node.op](*args)  # type: ignore[no-any-return]
        if node.op in ("multiply", "divide") and any(
            arg is ZERO for arg in args[: 1 + (node.op == "multiply")]
        ):
            return ZERO
        return make(node.op, *args, data=node.data)

    return rewrite(roots, expand)
