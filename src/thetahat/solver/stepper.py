"""A module's `advance`, by Python until compiling it pays."""

from collections.abc import Callable
from pathlib import Path
from time import thread_time
from types import ModuleType
from typing import Any

from thetahat.native.tier import Recipe, Tier

_MAX_COMPILED_SIZE = 48  # past this, LAPACK beats compiled loops


class Stepper:
    def __init__(self, module: ModuleType, arity: int, seconds_per_problem: float) -> None:
        self._module, self._arity, self._seconds_per_problem = module, arity, seconds_per_problem
        self._tier = Tier(self._recipe, compile_seconds=3.0)

    def _recipe(self) -> Recipe:
        def function() -> Callable[..., int]:
            from thetahat.solver import bindings

            return bindings.ENTRIES[self._module]

        own = Path(str(self._module.__file__))
        files = [own, *map(own.with_name, ("bindings.py", "algebra.py", "status.py"))]
        return Recipe("".join(file.read_text() for file in files), self._arity, function)

    def _interpreted(self, *arrays: Any) -> int:
        started = thread_time()
        running: int = self._module.advance(*arrays)
        self._tier.spent += thread_time() - started
        return running

    def for_batch(self, count: int, size: int) -> Callable[..., int]:
        if size > _MAX_COMPILED_SIZE:
            return self._module.advance  # type: ignore[no-any-return]
        return self._tier.compiled(count * self._seconds_per_problem) or self._interpreted
