"""Graphs made ready to run over a batch of problems, on whichever evaluator pays."""

import math
from collections.abc import Callable, Sequence
from functools import cached_property, lru_cache
from time import thread_time
from typing import Any

import numpy as np

from thetahat.arrays import Floats, Ints, Value
from thetahat.calculus.graph import Node, has_call, make, ordered, rewrite, symbol
from thetahat.calculus.interpreter import Tape
from thetahat.calculus.lowering import FOR_BOTH, lower
from thetahat.calculus.operations import C_FUNCTIONS, SCIPY_FUNCTIONS, number
from thetahat.errors import ModelError
from thetahat.native.threads import slices, spread
from thetahat.native.tier import Recipe, Tier, packed

MAX_NODES = 200_000
_MAX_KERNEL_NODES = 6000  # beyond this, compiling takes minutes
_BLOCK = 12_288  # cells whose live arrays fit the second-level cache
_TASK = 131_072  # cells handed to a thread at a time; fixed, so sums do not depend on the core count
_SECONDS_PER_CELL_STEP = 4e-10
_COSTLY = {*C_FUNCTIONS, *SCIPY_FUNCTIONS, "call"}

NO_CONSTANTS = _NO_ROWS = np.empty((1, 0))
FIRST = np.zeros(1, np.int64)


class Program:
    """Sums over rows, and values by row, for many problems at once.

    Each evaluated point has an owner: the problem whose data it is evaluated on.
      variables  (points, p)             one value for each point
      constants  (problems or 1, q)      one value for each problem
      columns    (problems or 1, rows)   one value for each row
    Costly nodes that depend on data alone are hoisted: `prepare` computes them once.
    """

    def __init__(
        self,
        variables: Sequence[Node],
        constants: Sequence[Node],
        columns: Sequence[Node],
        sums: Sequence[Node] = (),
        rows: Sequence[Node] = (),
        varying: Sequence[Node] = (),
        settings: Sequence[Node] = (),
    ) -> None:
        """`varying` columns and `settings` constants come last, and may change from pass to pass."""
        self._variables, self._constants = list(variables), [*constants, *settings]
        outputs = lower([*sums, *rows], FOR_BOTH)
        hoisted = _costly_data_nodes(outputs, columns, constants) if variables or varying else []
        self._hoister = Program([], constants, columns, rows=hoisted) if hoisted else None
        stand_ins = [symbol(f"hoisted {index}") for index in range(len(hoisted))]
        if swaps := dict(zip(hoisted, stand_ins, strict=True)):
            outputs = rewrite(
                outputs,
                lambda node, args: swaps[node] if node in swaps else make(node.op, *args, data=node.data),
            )
        self._columns = [*columns, *stand_ins, *varying]
        self._sums, self._rows = outputs[: len(sums)], outputs[len(sums) :]
        nodes = ordered(outputs)
        if len(nodes) > MAX_NODES:
            raise ModelError(
                f"The model's derivatives take {len(nodes):,} operations; the limit is {MAX_NODES:,}."
            )
        self.size = len(nodes)
        compilable = self.size <= _MAX_KERNEL_NODES and not has_call(outputs)
        self._tier = Tier(self.recipe, 0.7 + 0.002 * self.size) if compilable else None

    def is_compiled(self, cells: float) -> bool:
        """Whether a job of this many cells runs as machine code, which frees the GIL for other threads."""
        return bool(self._tier and self._tier.compiled(cells * self.size * _SECONDS_PER_CELL_STEP))

    def recipe(self) -> Recipe:
        from thetahat.calculus import kernel

        return kernel.recipe(self._variables, self._constants, self._columns, self._sums, self._rows)

    def prepare(self, constants: Floats, columns: Sequence[Floats]) -> list[Floats]:
        """The columns as `run` takes them: checked for layout, with the hoisted ones added."""
        ready = [np.ascontiguousarray(column, dtype=np.float64) for column in columns]
        if self._hoister is None:
            return ready
        owners = np.arange(max(len(array) for array in (constants, *ready)))
        hoisted = self._hoister.run(np.empty((len(owners), 0)), owners, constants, ready)[1]
        return ready + [hoisted[:, index] for index in range(hoisted.shape[1])]

    def run(
        self, points: Floats, owners: Ints, constants: Floats, columns: Sequence[Floats], passes: float = 1
    ) -> tuple[Floats, Floats]:
        """The sums (points, m) and the rows (points, r, rows). `passes` is the job's length in such runs."""
        count, width = len(owners), columns[0].shape[1] if columns else 1
        seconds = passes * count * width * self.size * _SECONDS_PER_CELL_STEP
        kernel = self._tier.compiled(seconds) if self._tier else None
        sums, rows = np.empty((count, len(self._sums))), np.empty((count, len(self._rows), width))
        points = np.ascontiguousarray(points, np.float64)
        if kernel:
            owners = np.ascontiguousarray(owners, np.int64)
            constants, columns = _laid_out(constants, columns, width)
            if count * width <= _TASK:
                kernel(points, constants, owners, sums, rows, *columns)
                return sums, rows
        started = thread_time()
        self._run_in_tiles(kernel, points, owners, constants, columns, sums, rows)
        if self._tier and not kernel:
            self._tier.spent += thread_time() - started
        return sums, rows

    def summing(
        self, constants: Floats, columns: Sequence[Floats], passes: float
    ) -> Callable[[Floats, Ints], Floats]:
        """(points, owners) -> the sums on these data, which are laid out for the kernel only once."""
        width = columns[0].shape[1] if columns else 1
        kernel = self._tier and self._tier.compiled(0)
        if not kernel or self._rows:
            return lambda points, owners: self.run(points, owners, constants, columns, passes)[0]
        known, ready = _laid_out(constants, columns, width)

        def sums(points: Floats, owners: Ints) -> Floats:
            if len(owners) * width > _TASK:
                return self.run(points, owners, known, ready)[0]
            result = np.empty((len(owners), len(self._sums)))
            points, owners = np.ascontiguousarray(points, np.float64), np.ascontiguousarray(owners, np.int64)
            kernel(points, known, owners, result, _NO_ROWS, *ready)
            return result

        return sums

    @np.errstate(all="ignore")  # both sides of a `where` are computed
    def _run_in_tiles(
        self,
        kernel: Callable[..., Any] | None,
        points: Floats,
        owners: Ints,
        constants: Floats,
        columns: Sequence[Floats],
        sums: Floats,
        rows: Floats,
    ) -> None:
        count, _, width = rows.shape
        cells = _TASK if kernel else _BLOCK
        across = slices(width, cells)
        partial_sums = np.empty((len(across), *sums.shape))

        def run_tile(tile: tuple[slice, int]) -> None:
            batch, span = tile[0], across[tile[1]]
            inputs = (points[batch], constants, owners[batch])
            pieces = [column[:, span] for column in columns]
            out = rows[batch, :, span]
            direct = np.empty(out.shape) if kernel and not out.flags.c_contiguous else out
            (kernel or self._interpret)(*inputs, partial_sums[tile[1], batch], direct, *pieces)
            if direct is not out:
                out[:] = direct

        batches = slices(count, max(1, cells // max(1, width)))
        tiles = [(batch, index) for batch in batches for index in range(len(across))]
        if kernel:
            spread(run_tile, tiles)
        else:
            for tile in tiles:
                run_tile(tile)
        partial_sums.sum(axis=0, out=sums)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_tape"}

    @cached_property
    def _tape(self) -> tuple[Tape, list[int]]:
        distinct = {node: index for index, node in enumerate(dict.fromkeys(self._sums))}
        inputs = [*self._variables, *self._constants, *self._columns]
        return Tape(inputs, [*distinct, *self._rows]), [distinct[node] for node in self._sums]

    def _interpret(
        self, points: Floats, constants: Floats, owners: Ints, sums: Floats, rows: Floats, *columns: Floats
    ) -> None:
        tape, places = self._tape
        if len(owners) == 1:
            values = [*points[0], *constants[owners[0] % len(constants)]]
            values += [column[owners[0] % len(column)] for column in columns]
        else:
            values = [*points.T[:, :, None], *constants[owners % len(constants)].T[:, :, None]]
            values += [column if len(column) == 1 else column[owners] for column in columns]
        results = tape(values)
        width, split = rows.shape[2], len(results) - len(self._rows)
        totals = np.empty((split, len(owners)))
        for index, result in enumerate(results[:split]):
            totals[index] = (
                result.sum(axis=-1) * (width // result.shape[-1]) if result.ndim else result * width
            )
        sums[:] = totals[places].T
        for index, result in enumerate(results[split:]):
            rows[:, index] = result


def _laid_out(constants: Floats, columns: Sequence[Floats], width: int) -> tuple[Floats, list[Floats]]:
    """Machine code trusts the layout."""
    return np.ascontiguousarray(constants, np.float64), [
        packed(column if column.shape[1] == width else np.broadcast_to(column, (len(column), width)))
        for column in columns
    ]


def _costly_data_nodes(outputs: list[Node], columns: Sequence[Node], constants: Sequence[Node]) -> list[Node]:
    """The largest nodes that depend on data alone and hold a scalar call.

    Cheaper ones are computed in each pass, which takes less time than storing and reading them.
    """
    by_row = {node.data for node in columns}
    known = by_row | {node.data for node in constants}

    def is_data(node: Node) -> bool:
        return node.symbols <= known and number(node) is node and not hasattr(node.data, "returns_object")

    return [
        node
        for node in ordered(outputs, stop=is_data)
        if is_data(node) and node.symbols & by_row and any(part.op in _COSTLY for part in ordered([node]))
    ]


@lru_cache(maxsize=512)
def _elementwise(
    constants: tuple[Node, ...], columns: tuple[Node, ...], outputs: tuple[Node, ...]
) -> Program:
    return Program([], constants, columns, rows=outputs)


def evaluate(outputs: Sequence[Node], inputs: Sequence[Node], values: Sequence[Value]) -> list[Floats]:
    """The outputs, element by element, at values of the input symbols that broadcast together."""
    arrays = dict(zip(inputs, [np.asarray(value, dtype=np.float64) for value in values], strict=True))
    shape = np.broadcast_shapes(*[array.shape for array in arrays.values()])
    if not (size := math.prod(shape)):
        return [np.empty(shape) for _ in outputs]
    # In a long job, single numbers are not spread over the rows.
    single = {node: arrays.pop(node).item() for node in inputs if size > _BLOCK and arrays[node].size == 1}
    columns = [
        np.ascontiguousarray(np.broadcast_to(array, shape)).reshape(1, -1) for array in arrays.values()
    ]
    program = _elementwise(tuple(single), tuple(arrays), tuple(outputs))
    rows = program.run(NO_CONSTANTS, FIRST, np.array([[*single.values()]]), columns)[1]
    return [row.reshape(shape) for row in rows[0]]
