"""The NumPy evaluator: a graph as a list of array operations. It starts at once."""

import operator
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from thetahat.arrays import Value
from thetahat.calculus.graph import Node, ordered
from thetahat.calculus.operations import SCIPY_FUNCTIONS


def _horner(coefficients: Sequence[float], x: Value) -> Value:
    total = coefficients[0] * x
    for coefficient in coefficients[1:-1]:
        total += coefficient
        total *= x
    return total + coefficients[-1]


def _where(test: Value, yes: Value, no: Value) -> Value:
    return (yes if test else no) if type(test) is np.bool_ else np.where(test, yes, no)


# Python's operators are several times faster than ufuncs on NumPy scalars.
_FUNCTIONS: dict[str, Callable[..., Value]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": operator.truediv,
    "negative": operator.neg,
    "less": operator.lt,
    "where": _where,
}


def _function(node: Node) -> Callable[..., Value]:
    if node.op == "call":
        return node.data  # type: ignore[no-any-return]
    if node.op == "polyval":
        return partial(_horner, node.data)
    if node.op in SCIPY_FUNCTIONS:
        import scipy.special

        return getattr(scipy.special, node.op)  # type: ignore[no-any-return]
    return _FUNCTIONS.get(node.op) or getattr(np, node.op)


class Tape:
    """Computes `outputs` from values of the `inputs`, freeing each array after its last use."""

    def __init__(self, inputs: Sequence[Node], outputs: Sequence[Node]) -> None:
        slots = {node: slot for slot, node in enumerate(inputs)}
        nodes = [node for node in ordered(outputs, stop=slots.__contains__) if node not in slots]
        constants = [node for node in nodes if node.op == "constant"]
        slots.update({node: len(inputs) + index for index, node in enumerate(constants)})
        self._blank: list[Value] = [np.float64(node.data) for node in constants]
        last_user = {arg: node for node in nodes for arg in node.args if arg.args}
        for node in (*outputs, *inputs):
            last_user.pop(node, None)
        free: list[int] = []
        self._steps = []
        for node in nodes:
            if node.op == "constant":
                continue
            free.extend({slots[arg] for arg in node.args if last_user.get(arg) is node})
            if not free:
                free.append(len(inputs) + len(self._blank))
                self._blank.append(None)
            slots[node] = free.pop()
            self._steps.append((_function(node), slots[node], [slots[arg] for arg in node.args]))
        self._outputs = [slots[node] for node in outputs]

    def __len__(self) -> int:
        return len(self._steps)

    def __call__(self, values: Sequence[Value]) -> list[Value]:
        slots = [*values, *self._blank]
        for function, target, args in self._steps:
            if len(args) == 2:
                slots[target] = function(slots[args[0]], slots[args[1]])
            else:
                slots[target] = function(*[slots[arg] for arg in args])
        return [slots[slot] for slot in self._outputs]
