"""Functions that cannot be traced, called in the fastest way that gives the right answer."""

import math
from array import array
from collections.abc import Callable, Sequence

import numpy as np

from thetahat.arrays import Floats, Value
from thetahat.errors import ModelError

_SPOT_CHECKS = 20  # calls with arrays are compared with calls at single points this many times
_WRONG_ARGUMENTS = (TypeError, IndexError, AttributeError)


def _whole_as_int(args: Sequence[float]) -> Sequence[Value]:
    return [int(arg) if arg.is_integer() else arg for arg in args]  # for math.factorial and range


def _as_arrays(args: Sequence[float]) -> Sequence[Value]:
    return [np.array([args[0]]), *args[1:]]  # for masks and len()


class BlackBox:
    """An element-by-element function of numbers. `reason` says why it could not be traced."""

    def __init__(self, function: Callable[..., Value], reason: str) -> None:
        self.function = function
        self.reason = reason
        self._checks = {"_all_at_once": _SPOT_CHECKS, "_row_by_row": _SPOT_CHECKS}

    def __eq__(self, other: object) -> bool:
        return isinstance(other, BlackBox) and other.function is self.function

    def __hash__(self) -> int:
        return id(self.function)

    def _at_one_point(self, *args: float) -> float:
        failures = []
        for convert in (tuple, _whole_as_int, _as_arrays):
            try:
                result = self.function(*convert(args))
            except (ValueError, ArithmeticError):  # how math reports a point outside its domain
                return math.nan
            except _WRONG_ARGUMENTS as error:
                failures.append(error)
                continue
            if isinstance(result, float):
                return result
            if np.size(result) != 1 or np.asarray(result).dtype.kind not in "biufc":
                name = getattr(self.function, "__name__", "The function")
                raise ModelError(f"{name} must return one number for each observation, not {result!r:.60}.")
            return math.nan if np.iscomplexobj(result) else float(np.ravel(result)[0])
        if not all(map(math.isfinite, args)):
            return math.nan
        raise failures[0]

    def _on_arrays(self, args: Sequence[Floats]) -> Floats:
        """Arguments that do not vary go as numbers, which math.log and `if` accept."""
        same = [index > 0 and arg.min() == arg.max() for index, arg in enumerate(args)]
        values = self.function(*[arg[0] if one else arg.copy() for arg, one in zip(args, same, strict=True)])
        if np.shape(values) != args[0].shape or np.iscomplexobj(values):
            raise TypeError("not element by element")
        return np.asarray(values, dtype=float)

    def _all_at_once(self, args: Sequence[Floats]) -> Floats:
        return self._on_arrays([arg.ravel() for arg in args])

    def _row_by_row(self, args: Sequence[Floats]) -> Floats:
        rows = [arg.reshape(-1, arg.shape[-1]) for arg in args]
        return np.concatenate([self._on_arrays(row) for row in zip(*rows, strict=True)])

    def _point_by_point(self, args: Sequence[Floats]) -> Floats:
        lists = [arg.ravel().tolist() for arg in args]
        try:
            return np.array(array("d", map(self.function, *lists)))
        except (*_WRONG_ARGUMENTS, ValueError, ArithmeticError):
            return np.array([*map(self._at_one_point, *lists)])

    def _agrees(self, values: Floats, args: Sequence[Floats]) -> bool:
        """A sum or maximum without an axis would mix the observations up."""
        places = [0, len(values) // 2, len(values) - 1]
        alone = [self._at_one_point(*[float(arg.flat[place]) for arg in args]) for place in places]
        return bool((np.isclose(values[places], alone, rtol=1e-6) | ~np.isfinite(alone)).all())

    def __call__(self, *args: Value) -> Floats:
        arrays = np.broadcast_arrays(*[np.asarray(arg, dtype=float) for arg in args])
        for way, checks in list(self._checks.items()) if arrays[0].size > 1 else ():
            try:
                values: Floats = getattr(self, way)(arrays)
            except (*_WRONG_ARGUMENTS, ValueError, ArithmeticError):
                continue
            if checks and not self._agrees(values, arrays):
                self._checks.pop(way, None)
                continue
            if checks and np.isfinite(values).all():
                self._checks[way] = checks - 1
            return values.reshape(arrays[0].shape)
        return self._point_by_point(arrays).reshape(arrays[0].shape)
