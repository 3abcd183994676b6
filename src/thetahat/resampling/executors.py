"""Independent tasks, run here or by a user's executor."""

from __future__ import annotations

import pickle
import uuid
from collections.abc import Callable, Sequence
from functools import partial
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
    import cloudpickle  # type: ignore[import-untyped, unused-ignore]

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
    work: Callable[[Task], Result], tasks: Sequence[Task], executor: Executor, label: str
) -> list[Result]:
    from concurrent.futures import ThreadPoolExecutor, as_completed

    shared = b"" if isinstance(executor, ThreadPoolExecutor) else _packed(work)
    count = min(max(_SHARED_BYTES // (len(shared) + 1), _FEWEST_BUNDLES), _MOST_BUNDLES)
    bundles = [tasks[part] for part in slices(len(tasks), 1 + (len(tasks) - 1) // count)]
    futures: list[Future[list[Result]]] = []
    with progress(label, len(bundles)) as advance:
        try:
            for bundle in bundles:
                futures.append(
                    executor.submit(_run_packed, shared, _packed(bundle), uuid.uuid4().hex)
                    if shared
                    else executor.submit(partial(_run, work, bundle))
                )
            for future in as_completed(futures):
                future.result()
                advance()
        finally:
            for future in futures:  # after an error or Ctrl-C
                future.cancel()
    return [result for future in futures for result in future.result()]


def run_all(
    work: Callable[[Task], Result], tasks: Sequence[Task], executor: Any, in_threads: bool, label: str
) -> list[Result]:
    """`work` on each task, in order. With no executor it takes all cores if `in_threads`, or else one."""
    if executor is not None and (chosen := checked_executor(executor)):
        return _by_executor(work, tasks, chosen, label)
    with progress(label, len(tasks)) as advance:

        def counted(task: Task) -> Result:
            result = work(task)
            advance()
            return result

        return spread(counted, tasks) if in_threads else list(map(counted, tasks))
