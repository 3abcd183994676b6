"""Compiling in a second process, so that a small job never waits for it and the next run finds it cached."""

import atexit
import os
import sys
import threading
from collections.abc import Callable, Hashable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from subprocess import Popen

_JOBS_OF_GRACE = 2  # a program that goes on to more fits than this is better off waiting


class Workshop:
    """Takes orders for machine code, and runs one process at a time that puts it in the cache."""

    def __init__(self) -> None:
        # In a frozen program, or one that embeds Python, the executable is that program.
        is_python = os.path.basename(sys.executable or "").lower().startswith("python")
        self.is_open = is_python and not hasattr(sys, "frozen")
        self.jobs_left: float = _JOBS_OF_GRACE
        self._lock = threading.Lock()
        self._ordered: set[Hashable] = set()
        self._waiting: dict[Hashable, Callable[[], object]] = {}
        self._in_hand: set[Hashable] = set()
        self._made: set[Hashable] = set()
        self._child: Popen[bytes] | None = None

    def note_job(self) -> None:
        if self._ordered:
            self.jobs_left -= 1
            self.is_open &= self.jobs_left >= 0

    def order(self, customer: Hashable, recipe: Callable[[], object]) -> None:
        if self.is_open and customer not in self._ordered:
            self._ordered.add(customer)
            self._waiting[customer] = recipe
            self._look_in()

    def cancel(self, customer: Hashable) -> None:
        self._waiting.pop(customer, None)
        self._made.discard(customer)

    def has_made(self, customer: Hashable) -> bool:
        if self._child:
            self._look_in()
        return customer in self._made

    def _look_in(self) -> None:
        with self._lock:
            if self._child and self._child.poll() is not None:
                self._child, self._made = None, self._made | self._in_hand
            if not self._child:
                self._hand_over()

    def _hand_over(self) -> None:
        orders, self._waiting = self._waiting, {}
        if orders:
            try:
                self._child, self._in_hand = _started([make() for make in [*orders.values()]]), set(orders)
            except OSError:  # there is nowhere to keep the result, or no second process to be had
                self.is_open = False

    def close(self) -> None:
        """Start on what is left, and let the work outlive this process."""
        self._disown()
        self._hand_over()
        self._disown()

    def _disown(self) -> None:
        if self._child:
            self._child.returncode, self._child = 0, None  # nobody will wait for it

    def after_fork(self) -> None:
        """The orders are the parent's, and a forked worker has long work ahead."""
        self._disown()
        self._lock, self._waiting, self.is_open = threading.Lock(), {}, False


def _started(recipes: list[object]) -> "Popen[bytes]":
    import subprocess
    import tempfile

    import cloudpickle

    from thetahat.native import store

    store.folder().mkdir(parents=True, exist_ok=True, mode=0o700)
    with tempfile.TemporaryFile(dir=store.folder()) as orders:
        cloudpickle.dump(recipes, orders)
        orders.seek(0)
        quiet, command = subprocess.DEVNULL, [sys.executable, "-P", "-m", __name__]
        return subprocess.Popen(command, stdin=orders, stdout=quiet, stderr=quiet, start_new_session=True)


workshop = Workshop()
atexit.register(workshop.close)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=workshop.after_fork)

if __name__ == "__main__":
    import pickle

    from thetahat.native import loader

    if hasattr(os, "nice"):
        os.nice(10)
    for each in pickle.load(sys.stdin.buffer):
        loader.obtain(each, build=True)
