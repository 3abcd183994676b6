"""When to move a function from the interpreter to machine code."""

import math
import os
import sys
import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from thetahat.errors import ModelError, unknown_name
from thetahat.native.background import workshop

if TYPE_CHECKING:
    from thetahat.arrays import Floats

# Seconds of processor time. Compiling takes longer than PATIENCE, but is paid once per machine.
PATIENCE = 0.08
FIRST_LOAD = 0.02
NEXT_LOAD = 0.002

_compiling = threading.RLock()

if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_compiling.acquire, after_in_parent=_compiling.release, after_in_child=_compiling.release
    )


@dataclass(frozen=True)
class Recipe:
    """A function of `arity` NumPy arrays that returns an integer.

    `text` is all the source that decides the machine code. `function` imports Numba and returns
    the Python function to compile, whose arguments arrive as pointers to the array objects.
    """

    text: str
    arity: int
    function: Callable[[], Callable[..., int]]

    @classmethod
    def from_source(cls, source: str, arity: int) -> "Recipe":
        """Generated source that defines `kernel` with the helpers of `compiler` and `simd`."""

        def function() -> Callable[..., int]:
            from thetahat.native import compiler, simd

            namespace = {
                **vars(compiler),
                **vars(simd),
                "inf_": math.inf,
                "nan_": math.nan,
                "__name__": "thetahat",
            }
            exec(source, namespace)
            return namespace["kernel"]  # type: ignore[no-any-return]

        return cls(source, arity, function)


def packed(array: "Floats") -> "Floats":
    """The array as kernels read it: doubles that are adjacent along the last axis."""
    return array if array.strides[-1] == 8 and array.dtype.char == "d" else array.astype(float, order="C")


def forced_engine() -> str:
    engine = os.environ.get("THETAHAT_ENGINE") or "auto"
    if engine not in ("auto", "numpy", "numba"):
        raise ModelError(unknown_name("THETAHAT_ENGINE", engine, ["auto", "numpy", "numba"]))
    return engine


class Tier:
    """Counts the time that a function has spent interpreted, and compiles it once that pays."""

    def __init__(self, recipe: Callable[[], Recipe], compile_seconds: float) -> None:
        self._recipe = recipe
        self._compile_seconds = compile_seconds
        self._compiled: Callable[..., Any] | None = None
        self._searched_cache = False
        self._failed = False
        self.spent = 0.0

    def __reduce__(self) -> tuple[Any, ...]:
        return Tier, (self._recipe, self._compile_seconds)  # machine code stays in its process

    def compiled(self, job_seconds: float) -> Callable[..., Any] | None:
        """The machine code, or None if a job that takes this long interpreted should stay so."""
        engine = forced_engine()
        if engine == "numpy":
            return None
        if self._compiled is None and not self._failed:
            seconds = self.spent + job_seconds
            patience = 2 * self._compile_seconds if workshop.is_open else PATIENCE
            build = engine == "numba" or self.spent > patience or job_seconds > self._compile_seconds
            load_seconds = NEXT_LOAD if "thetahat.native.loader" in sys.modules else FIRST_LOAD
            if build or (seconds > load_seconds and not self._searched_cache) or workshop.has_made(self):
                self._load(build)
            if seconds > PATIENCE / 2 and not (self._compiled or self._failed):
                workshop.order(self, self._recipe)
        return self._compiled

    def _load(self, build: bool) -> None:
        with _compiling:
            try:
                from thetahat.native import loader

                self._compiled = self._compiled or loader.obtain(self._recipe(), build)
            except (ImportError, OSError, LookupError):
                # No usable compiler on this system: the interpreter gives the same numbers.
                if forced_engine() == "numba":
                    raise
                self._failed = True
            self._searched_cache = True
            workshop.cancel(self)
