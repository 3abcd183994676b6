"""A progress bar on stderr, for work that turns out to be long and has someone watching."""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from time import monotonic
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.progress import Progress

PATIENCE = 1.0  # seconds before the bar appears

_outermost = threading.Lock()


def _is_watched() -> bool:
    return "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())


def _bar(label: str, total: int) -> "Progress":
    from rich.console import Console
    from rich.progress import Progress

    # A notebook redraws a line of text as a terminal does, and Rich's own way there needs ipywidgets.
    console = Console(stderr=True, force_terminal=True, force_jupyter=False)
    bar = Progress(console=console, transient=True, redirect_stdout=False, redirect_stderr=False)
    bar.add_task(label, total=total)
    return bar


@contextmanager
def progress(label: str, total: int) -> Iterator[Callable[[], None]]:
    """Gives a function for any thread to call after each step. Work within other work shows no bar."""
    with ExitStack() as stack:
        if is_outermost := _outermost.acquire(blocking=False):
            stack.callback(_outermost.release)
        due, done, counting = monotonic() + PATIENCE, 0, threading.Lock()
        bar: Progress | None = None

        def advance() -> None:
            nonlocal bar, done
            with counting:
                done += 1
                if bar is None and is_outermost and done < total and monotonic() > due and _is_watched():
                    bar = stack.enter_context(_bar(label, total))
                if bar is not None:
                    bar.update(bar.task_ids[0], completed=done)

        try:
            yield advance
        finally:
            with counting:  # a thread that outlives Ctrl-C must not start a bar
                is_outermost = False
