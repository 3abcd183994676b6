"""One pool of threads for work that releases the GIL.

Plain threads, unlike Numba's own threading layers, are safe under fork and concurrent callers.
"""

import os
import threading
from collections.abc import Callable, Sequence
from functools import cache
from typing import TYPE_CHECKING, TypeVar

import numpy as np

if TYPE_CHECKING:
    from concurrent.futures import ThreadPoolExecutor

Task = TypeVar("Task")
Result = TypeVar("Result")

_this_thread = threading.local()


@cache
def count() -> int:
    asked = os.environ.get("THETAHAT_THREADS", "")
    if asked.isdigit():
        return max(1, int(asked))
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@cache
def _pool() -> "ThreadPoolExecutor":
    from concurrent.futures import ThreadPoolExecutor

    return ThreadPoolExecutor(count() - 1, thread_name_prefix="thetahat")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)


def spread(work: Callable[[Task], Result], tasks: Sequence[Task]) -> list[Result]:
    """`work` on each task, on all cores, with the results in the tasks' order."""
    if len(tasks) < 2 or count() == 1 or getattr(_this_thread, "busy", False):
        return [work(task) for task in tasks]
    results: dict[int, Result] = {}
    waiting = list(reversed(range(len(tasks))))

    def drain() -> None:
        _this_thread.busy = True
        try:
            with np.errstate(all="ignore"):
                while True:
                    try:
                        index = waiting.pop()
                    except IndexError:
                        return
                    results[index] = work(tasks[index])
        finally:
            waiting.clear()  # an error or Ctrl-C in one thread stops the others
            _this_thread.busy = False

    helpers = [_pool().submit(drain) for _ in range(min(count(), len(tasks)) - 1)]
    drain()
    for helper in helpers:
        if not helper.cancel():
            helper.result()
    return [results[index] for index in range(len(tasks))]


def slices(length: int, size: int) -> list[slice]:
    return [slice(start, min(start + size, length)) for start in range(0, length, size)]
