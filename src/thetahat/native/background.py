"""Compiling after a short-lived process has given its answer, for the sake of its next run."""

import contextlib
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator

from thetahat.native import store, tier


@contextlib.contextmanager
def compiling_afterwards() -> Iterator[None]:
    """Within it only long work waits for the compiler. A detached process then caches the rest."""
    wanted: dict[tier.Tier, Callable[[], tier.Recipe]] = {}
    tier.put_off = wanted
    try:
        yield
    finally:
        tier.put_off = None
    if wanted:
        with contextlib.suppress(OSError):  # with nowhere to keep the result, there is no point
            _hand_over([recipe() for recipe in wanted.values()])


def _hand_over(recipes: list[tier.Recipe]) -> None:
    import cloudpickle

    store.folder().mkdir(parents=True, exist_ok=True, mode=0o700)
    with tempfile.TemporaryFile(dir=store.folder()) as orders:
        cloudpickle.dump(recipes, orders)
        orders.seek(0)
        quiet = subprocess.DEVNULL
        command = [sys.executable, "-P", "-m", __name__]
        child = subprocess.Popen(command, stdin=orders, stdout=quiet, stderr=quiet, start_new_session=True)
    child.returncode = 0  # nobody waits for it


if __name__ == "__main__":
    import pickle

    from thetahat.native import loader

    if hasattr(os, "nice"):
        os.nice(10)
    for each in pickle.load(sys.stdin.buffer):
        loader.obtain(each, build=True)
