"""Short vectors inside a traced function: the terms of a series, or the components of a mixture.

A traced function is a formula for one observation, so a reduction runs over the vector alone.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial, reduce
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from thetahat.arrays import Value
from thetahat.calculus.graph import BUILDERS, Node, Untraceable
from thetahat.calculus.operations import number

MAX_LENGTH = 1000


def holds_nodes(value: object) -> bool:
    if isinstance(value, list | tuple):
        return any(isinstance(item, Node) for item in value)
    return isinstance(value, Vector)


def is_vector(value: object) -> bool:
    return isinstance(value, Vector | list | tuple) or (isinstance(value, np.ndarray) and value.ndim > 0)


class Vector(NDArrayOperatorsMixin):
    def __init__(self, items: Any) -> None:
        if len(items) > MAX_LENGTH:
            raise Untraceable(f"it combines its arguments with an array of over {MAX_LENGTH:,} numbers")
        self.items = [number(item) for item in items]

    def __len__(self) -> int:
        return len(self.items)

    def __iter__(self) -> Iterator[Node]:
        return iter(self.items)

    def __getitem__(self, index: int | slice) -> Value:
        return Vector(self.items[index]) if isinstance(index, slice) else self.items[index]

    def __array__(self, *args: object, **kwargs: object) -> Any:
        return self.items[0].__array__()

    def __array_ufunc__(self, ufunc: Any, method: Any, *inputs: Value, **options: Any) -> Value:
        if method == "reduce":
            return fold(ufunc, *inputs, **options)
        if method != "__call__" or any(target is not self for target in options.pop("out", ())) or options:
            raise Untraceable(f"it uses {ufunc.__name__} other than element by element")
        return each(ufunc, *inputs)

    def __array_function__(self, function: Any, types: object, args: Any, kwargs: Any) -> Value:
        if function.__name__ in REDUCTIONS:
            return REDUCTIONS[function.__name__](*args, **kwargs)
        if function.__name__ not in ("where", "clip"):
            raise Untraceable(f"it calls np.{function.__name__}; use element-by-element functions")
        return each(function, *args)

    def sum(self, axis: int | None = None) -> Value:
        return fold(np.add, self, axis)

    def max(self, axis: int | None = None) -> Value:
        return fold(np.maximum, self, axis)


def each(function: Callable[..., Value], *args: Value) -> Vector:
    """The function of each element, with single values repeated."""
    length = max(len(arg) for arg in args if is_vector(arg))
    columns = [Vector(arg).items if is_vector(arg) else [arg] * length for arg in args]
    return Vector([function(*row) for row in zip(*columns, strict=True)])


def fold(function: Callable[..., Value], items: Sequence[Value] | Vector, axis: int | None = None) -> Value:
    if axis not in (None, 0) and not (axis == -1 and isinstance(items, Vector)):
        raise Untraceable("it reduces along the rows; give each observation its own term")
    return reduce(function, Vector(items))


def logsumexp(a: Value, axis: int | None = None, b: Value = None) -> Value:
    terms = a if b is None else each(lambda term, weight: number(term) + np.log(number(weight)), a, b)
    return fold(np.logaddexp, terms, axis)


REDUCTIONS: dict[str, Callable[..., Value]] = {
    "sum": partial(fold, np.add),
    "prod": partial(fold, np.multiply),
    **dict.fromkeys(["max", "amax"], partial(fold, np.maximum)),
    **dict.fromkeys(["min", "amin"], partial(fold, np.minimum)),
    "mean": lambda items, axis=None: fold(np.add, items, axis) / len(items),
    "dot": lambda a, b: fold(np.add, Vector(a) * Vector(b)),
}
BUILDERS["each"] = each
