"""A hash-consed expression graph: equal expressions are one object.

Operations are named after NumPy's and SciPy's ufuncs. A node takes Python's operators and NumPy's
functions, so running ordinary code on symbols traces it.
"""

from __future__ import annotations

import math
import os
import threading
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import Any, NoReturn
from weakref import WeakValueDictionary

from thetahat.arrays import Value
from thetahat.errors import ModelError

COMPARISONS = frozenset({"less", "less_equal", "equal", "not_equal"})
BOOLEAN = COMPARISONS | {"logical_and", "logical_or", "logical_not", "seam"}
_COMMUTATIVE = frozenset({"add", "multiply"})


class Untraceable(TypeError):
    """The code did something with a symbol that a graph cannot record."""


# NumPy's name for a function -> what builds its graph. `operations` and `tracing` fill it.
BUILDERS: dict[str, Callable[..., Any]] = {}


def _build(builder: Callable[..., Value], *args: Value) -> Value:
    for arg in args:
        if type(arg) is not Node and hasattr(arg, "__len__") and getattr(arg, "ndim", None) != 0:
            return BUILDERS["each"](builder, *args)
    return builder(*args)


def _operator(name: str, swapped: bool = False) -> Callable[..., Node]:
    def method(self: Node, *other: Value) -> Node:
        result: Node = _build(BUILDERS[name], *((*other, self) if swapped else (self, *other)))
        return result

    return method


def _refusal(reason: str) -> Callable[..., NoReturn]:
    def method(self: Node, *args: object, **kwargs: object) -> NoReturn:
        raise Untraceable(reason)

    return method


class Node:
    """One operation. `==` builds a comparison, so compare nodes with `is`."""

    __slots__ = ("__weakref__", "args", "data", "op", "rank", "symbols")
    op: str
    args: tuple[Node, ...]
    data: Any  # a constant's value, a symbol's name, or what else specifies the operation
    symbols: frozenset[str]
    rank: int  # a hash of the structure that is the same in every process

    __add__, __radd__ = _operator("add"), _operator("add", True)
    __sub__, __rsub__ = _operator("subtract"), _operator("subtract", True)
    __mul__, __rmul__ = _operator("multiply"), _operator("multiply", True)
    __truediv__, __rtruediv__ = _operator("divide"), _operator("divide", True)
    __pow__, __rpow__ = _operator("power"), _operator("power", True)
    __mod__, __rmod__ = _operator("remainder"), _operator("remainder", True)
    __floordiv__, __rfloordiv__ = _operator("floor_divide"), _operator("floor_divide", True)
    __and__, __rand__ = _operator("logical_and"), _operator("logical_and", True)
    __or__, __ror__ = _operator("logical_or"), _operator("logical_or", True)
    __lt__, __gt__ = _operator("less"), _operator("less", True)
    __le__, __ge__ = _operator("less_equal"), _operator("less_equal", True)
    __eq__, __ne__ = _operator("equal"), _operator("not_equal")  # type: ignore[assignment]
    __neg__, __pos__, __abs__ = _operator("negative"), _operator("positive"), _operator("absolute")
    __invert__ = _operator("logical_not")
    __hash__ = object.__hash__

    __bool__ = _refusal("it uses a Python `if`, `and`, `min` or `max` on data or parameters; use np.where")
    __float__ = __int__ = __index__ = _refusal("it calls math or float(); use NumPy or scipy.special")
    __array__ = _refusal(
        "it calls a function that needs real arrays, such as scipy.stats; "
        "write the formula with NumPy and scipy.special"
    )

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Value, **options: object) -> Value:
        if method != "__call__" or options or ufunc.nout != 1:
            raise Untraceable(f"it uses {ufunc.__name__} other than element by element")
        return _build(BUILDERS.get(ufunc.__name__) or partial(BUILDERS["call"], ufunc), *inputs)

    def __array_function__(self, function: Any, types: object, args: Any, kwargs: Any) -> Value:
        if function.__name__ not in BUILDERS:
            raise Untraceable(f"it calls np.{function.__name__}; use element-by-element functions")
        builder = partial(BUILDERS[function.__name__], **kwargs)
        return _build(builder, *args) if function.__name__ in ("where", "clip") else builder(*args)

    def astype(self, dtype: object) -> Node:
        result: Node = BUILDERS["astype"](self, dtype)
        return result

    def clip(self, min: Value = None, max: Value = None) -> Node:
        result: Node = BUILDERS["clip"](self, min, max)
        return result

    def __reduce__(self) -> tuple[Any, ...]:
        # A flat list, because graphs can be deeper than pickle can recurse.
        places = {node: place for place, node in enumerate(ordered([self]))}
        return _restored, ([(node.op, node.data, [places[arg] for arg in node.args]) for node in places],)


def _restored(steps: list[tuple[str, Any, list[int]]]) -> Node:
    nodes: list[Node] = []
    for op, data, args in steps:
        nodes.append(make(op, *[nodes[arg] for arg in args], data=data))
    return nodes[-1]


_nodes: WeakValueDictionary[tuple[object, ...], Node] = WeakValueDictionary()
_adding = threading.RLock()


def _renew_lock() -> None:
    global _adding
    _adding = threading.RLock()  # the thread that held it does not exist in a forked child


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_renew_lock)


class _Allowance(threading.local):
    left: float = math.inf
    message = ""


_allowance = _Allowance()


@contextmanager
def at_most(operations: int, message: str) -> Iterator[None]:
    """Raises a ModelError as soon as this thread has recorded more operations than that."""
    before = _allowance.left, _allowance.message
    _allowance.left, _allowance.message = min(operations, before[0]), message
    try:
        yield
    finally:
        _allowance.left, _allowance.message = before


def make(op: str, *args: Node, data: Any = None) -> Node:
    """The one node with this operation and these arguments."""
    if args:
        _allowance.left -= 1
        if _allowance.left < 0:
            raise ModelError(_allowance.message)
    if op in _COMMUTATIVE and args[0].rank > args[1].rank:
        args = args[::-1]
    key = (op, data.hex() if op == "constant" else data, *map(id, args))
    node = _nodes.get(key)
    if node is None:
        node = Node()
        node.op, node.args, node.data = op, args, data
        node.symbols = frozenset([data] if op == "symbol" else ()).union(*[arg.symbols for arg in args])
        label = op if op == "call" else f"{op}{data}"
        node.rank = hash((zlib.crc32(label.encode()), *[arg.rank for arg in args]))
        with _adding:
            node = _nodes.setdefault(key, node)
    return node


def symbol(name: str) -> Node:
    return make("symbol", data=name)


def constant(value: float) -> Node:
    return make("constant", data=float(value))


ZERO, ONE, MINUS_ONE = constant(0), constant(1), constant(-1)


def ordered(roots: Iterable[Node], stop: Callable[[Node], bool] = lambda node: False) -> list[Node]:
    """Every node under the roots, arguments first. The walk does not enter nodes where `stop` holds."""
    done: dict[Node, None] = {}
    stack = [(root, False) for root in roots][::-1]
    while stack:
        node, entered = stack.pop()
        if entered:
            done[node] = None
        elif node not in done:
            stack.append((node, True))
            if not stop(node):
                stack.extend([(arg, False) for arg in node.args[::-1] if arg not in done])
    return list(done)


def rebuild(node: Node, args: list[Node]) -> Node:
    """The node's operation on other arguments, simplified afresh."""
    if all(new is old for new, old in zip(args, node.args, strict=True)):
        return node
    return BUILDERS[node.op](*args) if node.data is None else make(node.op, *args, data=node.data)


def rewrite(roots: list[Node], rule: Callable[[Node, list[Node]], Node] = rebuild) -> list[Node]:
    """The roots with `rule(node, rewritten arguments)` in place of every node."""
    new: dict[Node, Node] = {}
    for node in ordered(roots):
        new[node] = rule(node, [new[arg] for arg in node.args])
    return [new[root] for root in roots]


def substitute(roots: list[Node], replacements: Mapping[Node, Node]) -> list[Node]:
    return rewrite(
        roots, lambda node, args: replacements[node] if node in replacements else rebuild(node, args)
    )


def has_call(roots: Iterable[Node]) -> bool:
    """Whether evaluating them calls back into Python, for quadrature or for a user's own code."""
    return any(node.op == "call" for node in ordered(roots))
