"""The Numba evaluator: a graph as the source of one fused loop.

Variables are numbered and constants are printed as numbers, so no user's text enters the source.
"""

import math
from collections.abc import Sequence

from thetahat.calculus.graph import Node, ordered
from thetahat.calculus.lowering import FOR_KERNELS, lower
from thetahat.calculus.operations import C_FUNCTIONS, SCIPY_FUNCTIONS
from thetahat.native.tier import Recipe

_TEMPLATES = {
    "add": "{} + {}",
    "subtract": "{} - {}",
    "multiply": "{} * {}",
    "divide": "{} / {}",
    "negative": "-{}",
    "less": "{} < {}",
    "less_equal": "{} <= {}",
    "equal": "{} == {}",
    "not_equal": "{} != {}",
    "logical_and": "{} & {}",
    "logical_or": "{} | {}",
    "logical_not": "~{}",
    "where": "select({}, {}, {})",
    **{name: name + "({})" for name in ("exp", "expm1", "log_abs", "log1p")},
}
_EXTERNAL = {
    **C_FUNCTIONS,
    **{name: f"llvm.{name}.f64" for name in ("sqrt", "floor", "ceil")},
    "absolute": "llvm.fabs.f64",
}


def _literal(value: float) -> str:
    return f"({value!r})" if math.isfinite(value) else f"({value}_)"


def recipe(
    variables: Sequence[Node],
    constants: Sequence[Node],
    columns: Sequence[Node],
    sums: list[Node],
    rows: list[Node],
) -> Recipe:
    """The kernel for a `Program`, whose docstring describes the arrays."""
    lowered = lower(sums + rows, FOR_KERNELS)
    sums, rows = lowered[: len(sums)], lowered[len(sums) :]
    by_row = {column.data for column in columns}
    reads = {node: f"point[{j}]" for j, node in enumerate(variables)}
    reads |= {node: f"known[{j}]" for j, node in enumerate(constants)}
    reads |= {node: f"column{j}[i]" for j, node in enumerate(columns)}
    helpers: dict[str, str] = {}
    names: dict[Node, str] = {}
    per_problem: list[str] = []
    per_row: list[str] = []
    for node in ordered(lowered):
        if node.op == "constant":
            names[node] = _literal(node.data)
            continue
        args = [names[arg] for arg in node.args]
        if node.op == "symbol":
            text = reads[node]
        elif node.op in _TEMPLATES:
            text = _TEMPLATES[node.op].format(*args)
        elif node.op == "polyval":
            made = f"polynomial([{', '.join(map(_literal, node.data))}])"
            text = f"{helpers.setdefault(made, f'f{len(helpers)}')}({args[0]})"
        else:
            made = f"external({_EXTERNAL.get(node.op, node.op)!r}, {len(args)}, {node.op in SCIPY_FUNCTIONS})"
            text = f"{helpers.setdefault(made, f'f{len(helpers)}')}(({', '.join(args)},))"
        names[node] = f"v{len(names)}"
        (per_row if node.symbols & by_row else per_problem).append(f"{names[node]} = {text}")

    totals = {node: f"total{j}" for j, node in enumerate(dict.fromkeys(sums)) if node.symbols & by_row}
    per_row += [f"{total} = accumulate({total}, {names[node]})" for node, total in totals.items()]
    per_row += [f"out[{j} * width + i] = {names[node]}" for j, node in enumerate(rows)]
    problem = [
        "point = row_of(points, b)",
        "known = row_of(constants, owner[b])",
        *[f"column{j} = row_of(matrix{j}, owner[b])" for j in range(len(columns))],
        "out = row_of(rows, b)",
        *per_problem,
        *[f"{total} = 0.0" for total in totals.values()],
        "for i in range(width):",
        *[f"    {line}" for line in per_row or ["pass"]],
        "out = row_of(sums, b)",
        *[f"out[{j}] = {totals.get(node, f'width * {names[node]}')}" for j, node in enumerate(sums)],
    ]
    arguments = [
        "points",
        "constants",
        "owners",
        "sums",
        "rows",
        *[f"matrix{j}" for j in range(len(columns))],
    ]
    lines = [
        *[f"{name} = {made}" for made, name in helpers.items()],
        "integers = array_reader('int64', 1)",
        f"def kernel({', '.join(arguments)}):",
        "    owner = integers(owners)",
        f"    width = {'width_of(matrix0)' if columns else '1'}",
        "    for b in range(len(owner)):",
        *[f"        {line}" for line in problem],
        "    return 0",
    ]
    return Recipe.from_source("\n".join(lines), len(arguments))
