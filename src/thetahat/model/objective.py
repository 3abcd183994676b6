"""A likelihood bound to data: values and jets in working coordinates, for a batch of problems."""

from collections.abc import Callable, Sequence
from functools import cached_property, partial
from itertools import islice

import numpy as np

from thetahat.arrays import Flags, Floats, Ints
from thetahat.calculus import Program
from thetahat.model.design import Design
from thetahat.model.effort import charge
from thetahat.model.likelihood import Likelihood
from thetahat.native.gram import MAX_ROWS, product, weighted_gram
from thetahat.native.threads import slices, spread
from thetahat.solver import Jets, NumericalJets

_PASSES = 5  # in a typical fit
_REDUCE_FROM = 2048  # rows; below this, a pass costs less than calling for it
_TILE = 32768  # cells of a regression: enough that threads seldom wait for the GIL
_MOST_TOGETHER = 48
_MAX_PRODUCT_CELLS = 2**18


def _rows_of(array: Floats, owners: Ints) -> Floats:
    return array if len(array) == 1 else array[owners]


class Evaluator:
    """Runs a likelihood's programs at points whose coordinates are each design's, then the scalars."""

    def __init__(
        self, likelihood: Likelihood, constants: Floats, columns: Sequence[Floats], designs: Sequence[Design]
    ) -> None:
        self.likelihood, self.constants, self.columns, self.designs = likelihood, constants, columns, designs
        self.places: list[slice] = []
        self.first_scalar = 0
        for design in designs:
            self.places.append(slice(self.first_scalar, self.first_scalar + design.size))
            self.first_scalar += design.size
        self._prepared: dict[Program, list[Floats]] = {}

    def prepared(self, program: Program) -> list[Floats]:
        if program not in self._prepared:
            self._prepared[program] = program.prepare(self.constants, self.columns)
        return self._prepared[program]

    def run(
        self,
        program: Program,
        points: Floats,
        owners: Ints,
        span: slice = slice(None),
        constants: Floats | None = None,
    ) -> tuple[Floats, Floats]:
        constants = self.constants if constants is None else constants
        columns = [column[:, span] for column in self.prepared(program)]
        if not self.designs:
            return program.run(points, owners, constants, columns, _PASSES)
        passes = _PASSES * self.columns[0].shape[1] / columns[0].shape[1]
        columns = [_rows_of(column, owners) for column in columns]
        columns += [
            design.predictor(points[:, place], owners, span)
            for design, place in zip(self.designs, self.places, strict=True)
        ]
        return program.run(
            points[:, self.first_scalar :],
            np.arange(len(owners)),
            _rows_of(constants, owners),
            columns,
            passes,
        )

    def _tiled(
        self,
        tile: Callable[[Floats, Ints, slice], Floats],
        points: Floats,
        owners: Ints,
        program: Program,
        together: int = 1,
    ) -> Floats:
        """The sum over rows of what `tile` returns, a cache-sized piece at a time.

        At least `together` points share each reading of the design.
        """
        width = self.columns[0].shape[1]
        spans = slices(width, _TILE // together)
        batches = slices(len(points), max(together, _TILE // width))
        if len(spans) == len(batches) == 1:
            return tile(points, owners, spans[0])
        jobs = [(batch, span) for batch in batches for span in spans]

        def task(job: tuple[slice, slice]) -> Floats:
            return tile(points[job[0]], owners[job[0]], job[1])

        self.prepared(program)
        # Wide designs are left to BLAS, which has threads of its own.
        threads = points.shape[1] <= MAX_ROWS and program.is_compiled(_PASSES * len(points) * width)
        parts = iter(spread(task, jobs)) if threads else map(task, jobs)
        return np.vstack([sum(islice(parts, len(spans))) for _ in batches])

    def sums(self, program: Program, points: Floats, owners: Ints) -> Floats:
        if not self.designs:
            return self.run(program, points, owners)[0]
        together = max(1, min(len(points), _MOST_TOGETHER))
        return self._tiled(lambda *args: self.run(program, *args)[0], points, owners, program, together)

    def jets(self, program: Program, points: Floats, owners: Ints, constants: Floats | None = None) -> Floats:
        """The jets from a `Likelihood.jet_program`, by the chain rule through the designs."""
        if not self.designs:
            return self.run(program, points, owners, constants=constants)[0]

        def tile(points: Floats, owners: Ints, span: slice) -> Floats:
            return self._chain(*self.run(program, points, owners, span, constants), owners, span)

        return self._tiled(tile, points, owners, program)

    @cached_property
    def _products(self) -> dict[tuple[int, int], Floats]:
        return {}

    def _weighted_gram(self, j: int, k: int, weights: Floats, matrices: list[Floats]) -> Floats:
        left, right = matrices[j], matrices[k]
        shared = len(self.designs[j].matrix) == 1 and left.shape[2] == self.columns[0].shape[1]
        if len(weights) > 1 and shared and left.size * right.shape[1] <= _MAX_PRODUCT_CELLS:
            # Many problems on one small design: one product with its columns' pairwise products.
            if (j, k) not in self._products:
                self._products[j, k] = (left[0, :, None] * right[0]).reshape(-1, left.shape[2]).T.copy()
            return (weights @ self._products[j, k]).reshape(len(weights), left.shape[1], -1)
        return weighted_gram(left, right, weights)

    def _chain(self, sums: Floats, rows: Floats, owners: Ints, span: slice) -> Floats:
        count, first = len(sums), self.first_scalar
        scalars = len(self.likelihood.form.scalars)
        size = first + scalars
        jets = np.empty((count, 1 + size + size * size))
        gradient, hessian = jets[:, 1 : 1 + size], jets[:, 1 + size :].reshape(count, size, size)
        jets[:, 0], gradient[:, first:] = sums[:, 0], sums[:, 1 : 1 + scalars]
        hessian[:, first:, first:] = sums[:, 1 + scalars :].reshape(count, scalars, scalars)
        matrices = [_rows_of(design.matrix[:, :, span], owners) for design in self.designs]
        at = 0
        for j, (matrix, place) in enumerate(zip(matrices, self.places, strict=True)):
            if len(matrix) == 1:
                gradient[:, place] = product(rows[:, at], matrix[0].T)
            else:
                gradient[:, place] = (matrix @ rows[:, at, :, None])[:, :, 0]
            for k, other in enumerate(self.places[: j + 1]):
                block = self._weighted_gram(j, k, rows[:, at + 1 + k], matrices)
                hessian[:, place, other], hessian[:, other, place] = block, block.swapaxes(1, 2)
            at += j + 2
            if scalars:
                cross = product(rows[:, at : at + scalars], matrix.swapaxes(1, 2))
                hessian[:, first:, place], hessian[:, place, first:] = cross, cross.swapaxes(1, 2)
            at += scalars
        return jets


class RowObjective:
    """The `Objective` of a sum over rows."""

    def __init__(self, evaluator: Evaluator, count: int, reach: Floats) -> None:
        self._evaluator = evaluator
        self._likelihood = likelihood = evaluator.likelihood
        self.numerical = likelihood.numerical
        self.has_kinks, self.has_edges = bool(likelihood.roughness.kinks), likelihood.has_edges
        self._differences = NumericalJets(self.values, count, reach) if self.numerical else None
        self._count = count
        # The program for the jets with its constants and columns, where no design is involved.
        self._direct: tuple[Program, Floats, list[Floats]] | None = None
        self.is_reduced = False
        if evaluator.columns[0].shape[1] >= _REDUCE_FROM and likelihood.reduced:
            statistics = likelihood.reduced[0].measure(evaluator.constants, evaluator.columns)
            if statistics is not None:
                self._direct, self.is_reduced = (likelihood.reduced[1], statistics, []), True
        if not (self._direct or self.numerical or evaluator.designs):
            program = likelihood.for_jets
            self._direct = program, evaluator.constants, evaluator.prepared(program)

    def values(self, points: Floats, owners: Ints) -> Floats:
        charge(len(owners))
        return self._values(points, owners)[:, 0]

    @cached_property
    def _values(self) -> Jets:
        evaluator, program = self._evaluator, self._likelihood.for_values
        if self.is_reduced:
            return self._jets
        if evaluator.designs:
            return partial(evaluator.sums, program)
        return program.summing(evaluator.constants, evaluator.prepared(program), _PASSES)

    def jets(self, points: Floats, owners: Ints) -> Floats:
        charge(len(owners))
        return self._jets(points, owners)

    @cached_property
    def _jets(self) -> Jets:
        if self._direct:
            program, constants, columns = self._direct
            return program.summing(constants, columns, _PASSES)
        return self._differences or partial(self._evaluator.jets, self._likelihood.for_jets)

    def __getstate__(self) -> dict[str, object]:
        return {name: value for name, value in vars(self).items() if name not in ("_jets", "_values")}

    def jagged(self, owners: Ints) -> Flags:
        return self._differences.jagged[owners] if self._differences else np.zeros(len(owners), bool)

    def smoothed(self, width: float, points: Floats, owners: Ints) -> Jets:
        evaluator, likelihood = self._evaluator, self._likelihood
        sizes = evaluator.sums(likelihood.for_kink_sizes, points, owners)
        extra = np.ones((self._count, sizes.shape[1]))
        extra[owners] = np.column_stack([1 / np.sqrt(sizes[:, 0]), sizes[:, 1:] / sizes[:, :1]])
        known = np.broadcast_to(evaluator.constants, (self._count, evaluator.constants.shape[1]))
        constants = np.hstack([known, width * extra])

        def jets(points: Floats, owners: Ints) -> Floats:
            charge(len(owners))
            return evaluator.jets(likelihood.for_smoothed_jets, points, owners, constants)

        return jets
