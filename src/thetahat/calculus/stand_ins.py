"""A copy of a function in which library calls that symbols cannot intercept are traceable.

NumPy hands a call over to its arguments, but not to the items of a list, and SciPy's pure-Python
functions never do. The copy sees stand-ins for those; the libraries themselves are left alone.
"""

import sys
from collections.abc import Callable
from types import CellType, FunctionType, ModuleType
from typing import Any

import numpy as np

from thetahat.arrays import Value
from thetahat.calculus.graph import BUILDERS, Node, Untraceable, substitute, symbol
from thetahat.calculus.operations import call, number, primitive
from thetahat.calculus.rules import derivative
from thetahat.calculus.vectors import REDUCTIONS, Vector, each, fold, holds_nodes, logsumexp

_LIBRARIES = ("numpy", "scipy", "scipy.special")


def _as_array(items: Value, dtype: object = float, axis: int = 0) -> Value:
    if np.dtype(dtype).kind != "f":  # type: ignore[call-overload]
        raise Untraceable("it converts its arguments to another type; use np.floor or np.where")
    return items if isinstance(items, Node) else Vector(items)


def _polygamma(n: int, x: Value) -> Node:
    place = symbol("polygamma's argument")
    return substitute([derivative(primitive("psi", place), *[place] * n)], {place: number(x)})[0]


def _zeta(x: Value, q: Value = 1) -> Node:
    from scipy.special import zeta

    return call(zeta, x, q)


def _factorial(n: Value) -> Node:
    return primitive("gamma", n + 1)


_NUMPY = {**REDUCTIONS, **dict.fromkeys(["array", "asarray", "stack", "vstack", "atleast_1d"], _as_array)}
_SPECIAL: dict[str, Callable[..., Value]] = {
    "logsumexp": logsumexp,
    "polygamma": _polygamma,
    "zeta": _zeta,
    "factorial": lambda n: each(_factorial, n) if holds_nodes(n) else _factorial(n),
    "comb": lambda n, k: BUILDERS["binom"](n, k),
}


def _switch(original: Callable[..., Value], traced: Callable[..., Value]) -> Callable[..., Value]:
    def switched(*args: Value, **kwargs: Value) -> Value:
        values = (*args, *kwargs.values())
        if any(map(holds_nodes, values)):
            return traced(*args, **kwargs)
        is_elementwise = traced not in (*REDUCTIONS.values(), logsumexp)
        return (traced if is_elementwise and holds_nodes(values) else original)(*args, **kwargs)

    return switched


class _Ufunc:
    def __init__(self, ufunc: np.ufunc) -> None:
        self._ufunc = ufunc
        self.reduce = _switch(ufunc.reduce, lambda items, axis=0: fold(ufunc, items, axis))

    def __call__(self, *args: Value, **kwargs: Value) -> Value:
        return self._ufunc(*[Vector(arg) if holds_nodes(arg) else arg for arg in args], **kwargs)


class _Library:
    def __init__(self, module: ModuleType) -> None:
        self._module = module

    def __getattr__(self, name: str) -> Any:
        return with_stand_ins(getattr(self._module, name))


def with_stand_ins(value: Any, copies: dict[int, Any] | None = None) -> Any:
    """The value as a traced function should see it. A user's own helpers are copied in turn."""
    if isinstance(value, ModuleType):
        return _Library(value) if value.__name__ in _LIBRARIES else value
    if isinstance(value, np.ufunc):
        return _Ufunc(value)
    name = getattr(value, "__name__", "") if callable(value) else ""
    for module, table in (("numpy", _NUMPY), ("scipy.special", _SPECIAL)):
        if name in table and module in sys.modules and value is getattr(sys.modules[module], name):
            return _switch(value, table[name])
    if not isinstance(value, FunctionType) or str(value.__module__).partition(".")[0] in _LIBRARIES:
        return value
    copies = {} if copies is None else copies
    if id(value) not in copies:
        cells = tuple(CellType() for _ in value.__closure__ or ())
        names = dict(value.__globals__)
        copy = copies[id(value)] = FunctionType(value.__code__, names, None, value.__defaults__, cells)
        copy.__kwdefaults__ = value.__kwdefaults__
        for cell, original in zip(cells, value.__closure__ or (), strict=True):
            cell.cell_contents = with_stand_ins(original.cell_contents, copies)
        for used in _names_in(value.__code__) & names.keys():
            names[used] = with_stand_ins(names[used], copies)
    return copies[id(value)]


def _names_in(code: Any) -> set[str]:
    inner = [_names_in(item) for item in code.co_consts if hasattr(item, "co_names")]
    return set(code.co_names).union(*inner)
