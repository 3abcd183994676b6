"""Replicates in chunks, each with its own random stream, so that results do not depend on who runs them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, TypeVar

import numpy as np

from thetahat.errors import ModelError
from thetahat.model.protocol import RowModel
from thetahat.native.threads import slices
from thetahat.resampling.executors import run_each

if TYPE_CHECKING:
    from concurrent.futures import Executor

Result = TypeVar("Result")

MAX_REPLICATES = 100_000_000
_CELLS, _MOST_PROBLEMS = 131_072, 1000


@dataclass(frozen=True)
class Streams:
    """A seed, the purposes that set this use of it apart from others, and who runs the chunks."""

    seed: int = 0
    purposes: tuple[int, ...] = ()
    executor: "Executor | None" = None

    def for_purpose(self, *purposes: int) -> "Streams":
        return Streams(self.seed, (*self.purposes, *purposes), self.executor)

    def generator(self, chunk: int = 0) -> np.random.Generator:
        sequence = np.random.SeedSequence(self.seed, spawn_key=(*self.purposes, chunk))
        return np.random.Generator(np.random.SFC64(sequence))


def checked_count(what: str, count: object, least: int = 1, most: int = MAX_REPLICATES) -> int:
    if not isinstance(count, int | float | np.number) or not least <= count <= most or count != int(count):
        raise ModelError(f"{what} must be a whole number from {least:,} to {most:,}, not {count!r}.")
    return int(count)


def chunk_sizes(count: int, model: RowModel, most: int = _MOST_PROBLEMS) -> list[int]:
    size = int(np.clip(_CELLS // (model.n + model.reach.size**2), 1, most))
    return [part.stop - part.start for part in slices(count, size)]


def _chunk(
    task: Callable[[np.random.Generator, int], Result], streams: Streams, chunk: tuple[int, int]
) -> Result:
    return task(streams.generator(chunk[0]), chunk[1])


def in_chunks(
    task: Callable[[np.random.Generator, int], Result], count: int, model: RowModel, streams: Streams
) -> list[Result]:
    """task(generator, size) for chunks that add up to `count` replicates of the model, in order."""
    work = partial(_chunk, task, replace(streams, executor=None))
    chunks = list(enumerate(chunk_sizes(count, model)))
    results: dict[int, Result] = {}
    in_threads = not model.objective.numerical  # a user's untraced function need not be safe in threads
    run_each(work, chunks, results.__setitem__, streams.executor, in_threads, "Simulating")
    return [results[index] for index in range(len(chunks))]
