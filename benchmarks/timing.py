"""How the benchmarks measure and print."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field


@dataclass
class Job:
    """Each callable does the job and returns its log-likelihood, or another number to compare."""

    ours: Callable[[], float]
    peers: dict[str, Callable[[], float]]
    target: float
    # For a peer that is timed on a part of the job: how many such parts make the whole.
    parts: dict[str, float] = field(default_factory=dict)


def once(function):
    started = time.perf_counter()
    result = function()
    return time.perf_counter() - started, result


def warm(function, seconds=1.0):
    """The median time after a warm-up as long as the measurement, and the result."""
    for _ in range(2):
        times, deadline = [], time.perf_counter() + seconds
        while len(times) < (3 if not times or times[-1] < 1 else 1) or time.perf_counter() < deadline:
            elapsed, result = once(function)
            times.append(elapsed)
    return sorted(times)[len(times) // 2], result


def duration(seconds):
    for unit, size in (("s", 1), ("ms", 1e-3), ("us", 1e-6)):
        if seconds >= size or unit == "us":
            return f"{seconds / size:.3g} {unit}"
    raise AssertionError
