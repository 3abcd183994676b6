"""The derivative rules. They are written in the primitives, so they apply to any order."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from thetahat.arrays import Value
from thetahat.calculus.graph import BOOLEAN, ONE, ZERO, Node, ordered
from thetahat.calculus.operations import number, primitive, weigh, where
from thetahat.calculus.stable import HALF_LOG_2PI, seam, trigamma

_2_BY_ROOT_PI = 2 / math.sqrt(math.pi)
_FLAT = BOOLEAN | {"floor", "ceil", "sign", "hold"}
MAX_JET_NODES = 100_000

# Series, highest power first, for where a rule's two terms cancel.
_MILLS_SLOPE = (1435330, -89782, 6354, -518, 50, -6, 1, -1)  # in 1 / x^2
_ODD_FACTORIALS = (2027025, 135135, 10395, 945, 105, 15, 3, 1, 0)
_BESSEL_RATIO = (-103 / 32, -1073 / 1024, -13 / 32, -25 / 128, -1 / 8, -1 / 8, -1 / 2, 0)  # I1 / I0 - 1
_I1_OVER_X = tuple(0.5 / (4**k * math.factorial(k) * math.factorial(k + 1)) for k in range(10, -1, -1))


class NoDerivative(Exception):
    """The graph holds an operation that has no rule; the message says which."""


def _psi(x: Value) -> Node:
    return primitive("psi", x)


def _neighbours(op: str, order: Node, x: Node, sign: int) -> Node:
    return 0.5 * (primitive(op, order - 1, x) + sign * primitive(op, order + 1, x))


def _normal_density(x: Node) -> Value:
    return np.exp(-0.5 * (x * x) - HALF_LOG_2PI)


def _mills_slope(y: Node, x: Node) -> Node:
    return where(seam(x < -30), np.polyval(_MILLS_SLOPE, (1 / x) ** 2), -y * (x + y))


def _tail_series(x: Node, sign: int) -> Value:
    """The sum over k >= 1 of (2k - 1)!! (sign / (2 x^2))^k."""
    return np.polyval(_ODD_FACTORIALS, (0.5 * sign) * (1 / x) ** 2)


def _i0e_slope(y: Node, x: Node) -> Node:
    far = y * np.polyval(_BESSEL_RATIO, 1 / abs(x)) * np.sign(x)
    return where(seam(x * x > 300**2), far, primitive("i1e", x) - np.sign(x) * y)


def _i1e_slope(y: Node, x: Node) -> Node:
    over_x = where(seam(x * x < 1), np.exp(-abs(x)) * np.polyval(_I1_OVER_X, x * x), y / x)
    return primitive("i0e", x) - np.sign(x) * y - over_x


# Operation -> for each argument, the partial derivative given the result y and the arguments.
PARTIALS: dict[str, tuple[Callable[..., Value] | None, ...]] = {
    "exp": (lambda y, x: y,),
    "expm1": (lambda y, x: np.exp(x),),
    "log1p": (lambda y, x: 1 / (1 + x),),
    "absolute": (lambda y, x: np.sign(x),),
    "cbrt": (lambda y, x: 1 / (3 * y * y),),
    "sin": (lambda y, x: np.cos(x),),
    "cos": (lambda y, x: -np.sin(x),),
    "tan": (lambda y, x: 1 + y * y,),
    "sinh": (lambda y, x: np.cosh(x),),
    "cosh": (lambda y, x: np.sinh(x),),
    "tanh": (lambda y, x: 4 * primitive("expit", 2 * x) * primitive("expit", -(2 * x)),),
    "arcsin": (lambda y, x: 1 / np.sqrt((1 - x) * (1 + x)),),
    "arccos": (lambda y, x: -1 / np.sqrt((1 - x) * (1 + x)),),
    "arctan": (lambda y, x: 1 / (1 + x * x),),
    "arcsinh": (lambda y, x: 1 / np.hypot(1, x),),
    "arccosh": (lambda y, x: 1 / np.sqrt((x - 1) * (x + 1)),),
    "arctanh": (lambda y, x: 1 / ((1 - x) * (1 + x)),),
    "arctan2": (lambda y, a, b: b / (a * a + b * b), lambda y, a, b: -a / (a * a + b * b)),
    "hypot": (lambda y, a, b: a / y, lambda y, a, b: b / y),
    "ndtr": (lambda y, x: _normal_density(x),),
    "log_ndtr": (lambda y, x: primitive("mills", x),),
    "mills": (_mills_slope,),
    "ndtri": (lambda y, x: 1 / _normal_density(y),),
    "erf": (lambda y, x: _2_BY_ROOT_PI * np.exp(-x * x),),
    "erfinv": (lambda y, x: np.exp(y * y) / _2_BY_ROOT_PI,),
    "erfcx": (
        lambda y, x: _2_BY_ROOT_PI * where(seam(x > 30), _tail_series(x, -1), x * y * math.sqrt(math.pi) - 1),
    ),
    "dawsn": (lambda y, x: where(seam(x * x > 900), -_tail_series(x, 1), 1 - 2 * x * y),),
    "exp1": (lambda y, x: -np.exp(-x) / x,),
    "expi": (lambda y, x: np.exp(x) / x,),
    "gammaln": (lambda y, x: _psi(x),),
    "gamma": (lambda y, x: y * _psi(x),),
    "psi": (lambda y, x: trigamma(x),),
    "betaln": (lambda y, a, b: _psi(a) - _psi(a + b), lambda y, a, b: _psi(b) - _psi(a + b)),
    "beta": (lambda y, a, b: y * (_psi(a) - _psi(a + b)), lambda y, a, b: y * (_psi(b) - _psi(a + b))),
    "i0e": (_i0e_slope,),
    "i1e": (_i1e_slope,),
    "iv": (None, lambda y, v, x: _neighbours("iv", v, x, 1)),
    "ive": (None, lambda y, v, x: _neighbours("ive", v, x, 1) - np.sign(x) * y),
    "kv": (None, lambda y, v, x: -_neighbours("kv", v, x, 1)),
    "kve": (None, lambda y, v, x: y - _neighbours("kve", v, x, 1)),
    "jv": (None, lambda y, v, x: _neighbours("jv", v, x, -1)),
    "yv": (None, lambda y, v, x: _neighbours("yv", v, x, -1)),
    "owens_t": (
        lambda y, h, a: -0.5 * _normal_density(h) * primitive("erf", a * h / math.sqrt(2)),
        lambda y, h, a: np.exp(-0.5 * h * h * (1 + a * a)) / (2 * math.pi * (1 + a * a)),
    ),
    "polyval": (lambda y, x: np.polyval(np.polyder(y.data), x),),
}


def _exact_ratio(change: Node, a: Node) -> Node | None:
    """change / a, where `a` is a visible factor of `change`. Log scales make that common."""
    if change is ZERO or change is a:
        return ONE if change is a else ZERO
    if change.op == "negative":
        inner = _exact_ratio(change.args[0], a)
        return None if inner is None else -inner
    if change.op == "multiply" and any(factor is a for factor in change.args):
        return change.args[change.args[0] is a]
    return None


def _ratio(change: Node, a: Node) -> Node:
    exact = _exact_ratio(change, a)
    return change * (1 / a) if exact is None else exact


def _product(y: Node, a: Node, b: Node, da: Node, db: Node) -> Node:
    if a is b:
        return (2 * da) * a
    relative_a, relative_b = _exact_ratio(da, a), _exact_ratio(db, b)
    if relative_a is not None and relative_b is not None:
        return y * (relative_a + relative_b)
    return da * b + a * db


def _quotient(y: Node, a: Node, b: Node, da: Node, db: Node) -> Node:
    relative = _exact_ratio(da, a)
    return da * (1 / b) - y * _ratio(db, b) if relative is None else y * (relative - _ratio(db, b))


def _power(y: Node, a: Node, b: Node, da: Node, db: Node) -> Node:
    relative = _exact_ratio(da, a)
    through_base = weigh(da, b * a ** (b - 1)) if relative is None else y * (b * relative)
    return through_base + weigh(y, np.log(a) * db)


def _root(y: Node, a: Node, da: Node) -> Node:
    relative = _exact_ratio(da, a)
    return weigh(da, 0.5 / y) if relative is None else y * (0.5 * relative)


def _expit(x: Node) -> Node:
    return primitive("expit", x)


def gap(a: Node, b: Node) -> Node:
    """a - b, which is 0 rather than NaN for equal infinities."""
    return where(a - b == a - b, a - b, 0)


def _log_sum(y: Node, a: Node, b: Node, da: Node, db: Node) -> Node:
    return weigh(_expit(gap(a, b)), da) + weigh(_expit(-gap(a, b)), db)


# Operation -> the change in the result y, given the arguments and then their changes.
TANGENTS: dict[str, Callable[..., Node]] = {
    "add": lambda y, a, b, da, db: da + db,
    "subtract": lambda y, a, b, da, db: da - db,
    "negative": lambda y, a, da: -da,
    "change": lambda y, a, da: da,
    "refined": lambda y, a, b, da, db: db,
    "multiply": _product,
    "divide": _quotient,
    "power": _power,
    "sqrt": _root,
    "log": lambda y, a, da: _ratio(da, a),
    "weigh": lambda y, w, a, dw, da: weigh(dw, a) + weigh(w, da),
    "where": lambda y, test, a, b, dtest, da, db: where(test, da, db),
    "maximum": lambda y, a, b, da, db: where(a < b, db, da),
    "minimum": lambda y, a, b, da, db: where(b < a, db, da),
    "expit": lambda y, x, dx: weigh(y * _expit(-x), dx),
    "softplus": lambda y, x, dx: weigh(_expit(x), dx),
    "logaddexp": _log_sum,
}


def _partial(node: Node, index: int) -> Node:
    if node.op == "call":
        if hasattr(node.data, "partial"):
            return number(node.data.partial(node, index))
        name = getattr(node.data, "__name__", "a function")
        raise NoDerivative(getattr(node.data, "reason", f"{name} has no derivative rule; avoid it"))
    rule = PARTIALS[node.op][index]
    if rule is None:
        raise NoDerivative(f"{node.op} has no derivative in its order; fix the order")
    return number(rule(node, *node.args))


def differentiate(roots: Sequence[Node], variable: Node) -> list[Node]:
    """The derivative of each root with respect to a symbol."""
    change = {variable: ONE}
    for node in ordered(roots, stop=lambda node: node.op in _FLAT or variable.data not in node.symbols):
        changes = [change.get(arg, ZERO) for arg in node.args]
        if node.op in _FLAT or all(item is ZERO for item in changes):
            continue
        if node.op in TANGENTS:
            change[node] = TANGENTS[node.op](node, *node.args, *changes)
        else:
            moving = [index for index, item in enumerate(changes) if item is not ZERO]
            change[node] = sum((_partial(node, index) * changes[index] for index in moving), ZERO)
    return [change.get(root, ZERO) for root in roots]


def derivative(root: Node, *variables: Node) -> Node:
    for variable in variables:
        [root] = differentiate([root], variable)
    return root


def jet(root: Node, variables: Sequence[Node]) -> list[Node]:
    """The value, the gradient, and the Hessian row by row."""
    seen: set[Node] = set()

    def counted(roots: list[Node]) -> list[Node]:
        seen.update(ordered(roots, stop=seen.__contains__))
        if len(seen) > MAX_JET_NODES:
            raise NoDerivative(f"its exact derivatives take over {MAX_JET_NODES:,} operations; shorten it")
        return roots

    gradient = [counted(differentiate([root], variable))[0] for variable in variables]
    lower = [counted(differentiate(gradient[: j + 1], variable)) for j, variable in enumerate(variables)]
    size = range(len(variables))
    return [root, *gradient, *[lower[max(j, k)][min(j, k)] for j in size for k in size]]
