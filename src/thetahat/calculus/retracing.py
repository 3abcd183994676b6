"""Tracing a user's function again only if what it reads may have changed."""

from collections.abc import Callable
from functools import lru_cache
from types import CodeType, FunctionType, ModuleType

import numpy as np

from thetahat.arrays import Value
from thetahat.calculus.graph import Node
from thetahat.calculus.operations import number
from thetahat.calculus.tracing import trace

_STEADY_MODULES = {"numpy", "scipy", "scipy.special", "math"}
_STEADY_BUILTINS = {"abs", "float", "range"}


def _is_steady(value: object) -> bool:
    if isinstance(value, ModuleType):
        return value.__name__ in _STEADY_MODULES
    return type(value) in (int, float, np.float64, np.ufunc)


@lru_cache(maxsize=256)
def _names_read(code: CodeType) -> list[str] | None:
    """The global names that the code reads, or None if it can reach further than those."""
    import dis

    steps = list(dis.get_instructions(code))
    if any(step.opname in ("IMPORT_NAME", "MAKE_FUNCTION") or step.argval == "random" for step in steps):
        return None
    return [step.argval for step in steps if step.opname == "LOAD_GLOBAL"]


def _surroundings(function: object) -> tuple[object, ...] | None:
    """Everything outside that the function reads, or None if some of that can change in place."""
    if not isinstance(function, FunctionType) or function.__closure__ or function.__kwdefaults__:
        return None
    if (names := _names_read(function.__code__)) is None:
        return None
    known = function.__globals__
    values = [known.get(name) for name in names if name in known or name not in _STEADY_BUILTINS]
    values += function.__defaults__ or ()
    return (function.__code__, *values) if all(map(_is_steady, values)) else None


@lru_cache(maxsize=256)
def _remembered(function: Callable[..., Value], surroundings: tuple[object, ...], *args: Node) -> Node:
    return trace(function, *args)


def retrace(function: Callable[..., Value], *args: Value) -> Node:
    """As `trace`."""
    if (surroundings := _surroundings(function)) is None:
        return trace(function, *args)
    return _remembered(function, surroundings, *map(number, args))
