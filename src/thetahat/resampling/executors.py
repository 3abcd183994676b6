"""Independent tasks, run here or by a user's executor."""

from __future__ import annotations

import pickle
import uuid
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from thetahat.errors import ModelError
from thetahat.native.threads import slices, spread
from thetahat.resampling.progress import progress

if TYPE_CHECKING:
    from concurrent.futures import Executor, Future

Task = TypeVar("Task")
Result = TypeVar("Result")

# Tasks travel in bundles, each with a copy of what they share.
_FEWEST_BUNDLES, _MOST_BUNDLES, _SHARED_BYTES = 8, 256, 2**28


def checked_executor(executor: Any) -> Executor | None:
    """The executor, or that of a Dask client."""
    from concurrent.futures import Executor

    if executor is None or isinstance(executor, Executor):
        return executor
    if hasattr(executor, "get_executor") and not isinstance(executor, type):
        return executor.get_executor()  # type: ignore[no-any-return]
    raise ModelError(
        f"executor= takes a concurrent.futures.Executor or a distributed.Client, not {executor!r:.60}."
    )


def _packed(value: object) -> bytes:
    """Users' lambdas and closures go by value, which the standard pickle refuses."""
    import cloudpickle

    try:
        return cloudpickle.dumps(value)  # type: ignore[no-any-return]
    except (pickle.PicklingError, TypeError) as error:
        raise ModelError(
            f"The work cannot be sent to another process: {error}. Let your functions refer only to "
            "what can be pickled, or use a ThreadPoolExecutor."
        ) from error


def _run(work: Callable[[Task], Result], tasks: Sequence[Task]) -> list[Result]:
    with np.errstate(all="ignore"), progress("", 0):  # so that the work shows no bar of its own
        return [work(task) for task in tasks]


def _run_packed(work: bytes, tasks: bytes, ticket: str) -> list[Any]:
    """The ticket keeps Dask from taking this call for an earlier one, which it may be cancelling."""
    return _run(pickle.loads(work), pickle.loads(tasks))


def _by_executor(
    work: Callable[[Task], Result],
    tasks: Sequence[Task],
    receive: Callable[[int, Result], None],
    executor: Executor,
    label: str,
) -> None:
    from concurrent.futures import ThreadPoolExecutor, as_completed

    shared = b"" if isinstance(executor, ThreadPoolExecutor) else _packed(work)
    count = min(max(_SHARED_BYTES // (len(shared) + 1), _FEWEST_BUNDLES), _MOST_BUNDLES)
    bundles = slices(len(tasks), 1 + len(tasks) // count)
    firsts: dict[Future[list[Result]], int] = {}
    with progress(label, len(bundles)) as advance:
        try:
            for bundle in bundles:
                if shared:
                    future = executor.submit(_run_packed, shared, _packed(tasks[bundle]), uuid.uuid4().hex)
                else:
                    future = executor.submit(_run, work, tasks[bundle])
                firsts[future] = bundle.start
            for future in as_completed(firsts):
                for index, result in enumerate(future.result(), firsts.pop(future)):
                    receive(index, result)
                advance()
        finally:
            for future in firsts:  # after an error or Ctrl-C
                future.cancel()


def run_each(
    work: Callable[[Task], Result],
    tasks: Sequence[Task],
    receive: Callable[[int, Result], None],
    executor: Any,
    in_threads: bool,
    label: str,
) -> None:
    """Call receive(index, work(task)) for each task, in any order and from any thread of this process.

    With no executor the work takes all cores if `in_threads`, or else one.
    """
    if executor is not None and (chosen := checked_executor(executor)):
        _by_executor(work, tasks, receive, chosen, label)
        return
    with progress(label, len(tasks)) as advance:

        def run(index: int) -> None:
            receive(index, work(tasks[index]))
            advance()

        if in_threads:
            spread(run, range(len(tasks)))
        else:
            for index in range(len(tasks)):
                run(index)
