"""The primitive operations, and the few simplifications made while a graph is built.

A simplification either is exact or moves to a more stable form. Nothing is rearranged.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, ParamSpec

import numpy as np

from thetahat.arrays import Value
from thetahat.calculus.graph import (
    BOOLEAN,
    BUILDERS,
    COMPARISONS,
    MINUS_ONE,
    ONE,
    ZERO,
    Node,
    Untraceable,
    constant,
    make,
)

# Operation -> its name in the C library.
C_FUNCTIONS = {
    **{name: name for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh", "cbrt", "hypot")},
    **{f"arc{name}": f"a{name}" for name in ("sin", "cos", "tan", "tan2", "sinh", "cosh", "tanh")},
}
SCIPY_FUNCTIONS = frozenset(
    {"gammaln", "gamma", "psi", "betaln", "beta", "erf", "erfinv", "ndtri", "erfcx", "exp1", "expi", "dawsn"}
    | {"i0e", "i1e", "iv", "ive", "kv", "kve", "jv", "yv", "owens_t"}
)
_NUMPY_FUNCTIONS = {*C_FUNCTIONS, "sqrt", "floor", "ceil", "sign", "exp", "expm1", "maximum", "minimum"}
# Primitives that `lowering` writes out once they have been differentiated.
# "hold" has its argument's value and no derivative; "change" has its derivatives and the value 0.
_COMPOSITES = ("expit", "softplus", "logaddexp", "ndtr", "log_ndtr", "mills", "hold", "change")


def number(value: Value) -> Node:
    """Any scalar or node as a numeric node. Comparisons count as 0 or 1."""
    if type(value) is Node:
        return make("where", value, ONE, ZERO) if value.op in BOOLEAN else value
    if type(value) is not float and (np.ndim(value) or np.asarray(value).dtype.kind not in "biuf"):
        raise Untraceable("it combines its arguments with an array or with something that is not a number")
    return constant(value)


def condition(value: Value) -> Node:
    if type(value) is Node and value.op in BOOLEAN:
        return value
    return make("not_equal", number(value), ZERO)


def _apply(op: str, *args: Node) -> Node:
    if not any(arg.symbols for arg in args) and all(arg.op == "constant" for arg in args) and hasattr(np, op):
        with np.errstate(all="ignore"):
            return constant(getattr(np, op)(*[arg.data for arg in args]))
    return make(op, *args)


def primitive(op: str, *args: Value) -> Node:
    return _apply(op, *map(number, args))


Arguments = ParamSpec("Arguments")


def builds(function: Callable[Arguments, Node]) -> Callable[Arguments, Node]:
    BUILDERS[function.__name__] = function
    return function


@builds
def negative(value: Value) -> Node:
    a = number(value)
    return ZERO if a is ZERO else a.args[0] if a.op == "negative" else _apply("negative", a)


@builds
def add(left: Value, right: Value) -> Node:
    if type(left) is type(right) is Node and left.op in BOOLEAN and right.op in BOOLEAN:
        return make("logical_or", left, right)  # as NumPy adds booleans
    a, b = number(left), number(right)
    if a is ZERO or b is ZERO:
        return b if a is ZERO else a
    if b.op == "negative" or a.op == "negative":
        return subtract(a, b.args[0]) if b.op == "negative" else subtract(b, a.args[0])
    return _apply("add", a, b)


@builds
def subtract(left: Value, right: Value) -> Node:
    a, b = number(left), number(right)
    if a is ZERO or b is ZERO:
        return a if b is ZERO else negative(b)
    if a is ONE and b.op in ("expit", "ndtr"):
        return make(b.op, negative(b.args[0]))
    if b.op == "negative":
        inner = b.args[0]
        return make("exp", *inner.args) if a is ONE and inner.op == "expm1" else add(a, inner)
    return _apply("subtract", a, b)


@builds
def multiply(left: Value, right: Value) -> Node:
    a, b = number(left), number(right)
    if a is ZERO or b is ZERO:
        return ZERO
    for unit, other in ((a, b), (b, a)):
        if unit is ONE or unit is MINUS_ONE:
            return other if unit is ONE else negative(other)
        if unit.op == "negative":
            return negative(multiply(unit.args[0], other))
    return _apply("multiply", a, b)


@builds
def divide(left: Value, right: Value) -> Node:
    a, b = number(left), number(right)
    if a is ZERO or b is ONE:
        return a
    return negative(divide(a.args[0], b)) if a.op == "negative" else _apply("divide", a, b)


@builds
def power(left: Value, right: Value) -> Node:
    a, b = number(left), number(right)
    if b.op == "constant" and a.op != "constant":
        if b.data == 0.5:
            return make("sqrt", a)
        if b.data in (0, 1):
            return a if b.data else ONE
        if b.data in (-1, -2, -3, -4):
            return divide(ONE, power(a, -b.data))
        if b.data in (2, 3, 4, 5, 6, 7, 8):
            return multiply(power(a, b.data // 2), power(a, b.data - b.data // 2))
    return _apply("power", a, b)


@builds
def absolute(a: Value) -> Node:
    a = number(a)
    return _apply("absolute", a.args[0] if a.op == "negative" else a)


@builds
def log(value: Value) -> Node:
    a = number(value)
    if a.op == "exp":
        return a.args[0]
    if a.op == "expit":
        return negative(make("softplus", negative(a.args[0])))
    if a.op == "add" and any(arg is ONE for arg in a.args):
        return log1p(a.args[a.args[0] is ONE])
    return make("log_ndtr", *a.args) if a.op == "ndtr" else _apply("log", a)


@builds
def log1p(value: Value) -> Node:
    a = number(value)
    if a.op in ("exp", "expm1"):
        return make("softplus", *a.args) if a.op == "exp" else a.args[0]
    if a.op == "negative" and a.args[0].op in ("expit", "ndtr"):
        return log(add(ONE, a))
    return _apply("log1p", a)


@builds
def where(test: Value, yes: Value, no: Value) -> Node:
    a, b = number(yes), number(no)
    if type(test) is not Node or test.op == "constant":
        return a if number(test).data else b
    return a if a is b else make("where", condition(test), a, b)


@builds
def weigh(weight: Value, a: Value) -> Node:
    """weight * a, except that a zero weight wins over an infinite or undefined `a`."""
    weight, a = number(weight), number(a)
    if weight.op == "constant" or (a.op == "constant" and np.isfinite(a.data)):
        return multiply(weight, a)
    if weight.op == "negative":
        return negative(weigh(weight.args[0], a))
    return make("weigh", weight, a)


@builds
def polyval(coefficients: Any, x: Value) -> Node:
    terms = [number(term) for term in coefficients]
    if len(terms) > 2 and all(term.op == "constant" for term in terms):
        return make("polyval", number(x), data=tuple(term.data for term in terms))
    total = ZERO
    for term in terms:
        total = add(multiply(total, x), term)
    return total


@builds
def refined(precise: Value, plain: Value) -> Node:
    """Two formulas for one function: the first gives its value, and the simpler second its derivatives."""
    value = number(precise)
    return make("refined", value if value.op == "hold" else make("hold", value), number(plain))


@builds
def call(function: Any, *args: Value) -> Node:
    """An element-by-element function of arrays that the graph cannot see into.

    It is differentiable if it has a method `partial(node, index)`.
    """
    return make("call", *map(number, args), data=function)


def _logical(op: str, *args: Value) -> Node:
    return make(op, *map(condition, args))


def _comparison(op: str, a: Value, b: Value) -> Node:
    return make(op, number(a), number(b))


for _op in (*_NUMPY_FUNCTIONS, *SCIPY_FUNCTIONS, *_COMPOSITES, "log_abs"):
    BUILDERS[_op] = partial(primitive, _op)
for _op in BOOLEAN:
    BUILDERS[_op] = partial(_comparison if _op in COMPARISONS else _logical, _op)
