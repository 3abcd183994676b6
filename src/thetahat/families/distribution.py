"""One member of a family."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Literal

import numpy as np

from thetahat.arrays import Value
from thetahat.calculus import Node, evaluate, number, where
from thetahat.errors import ModelError, unknown_name
from thetahat.families.base import Family
from thetahat.families.density import X
from thetahat.families.domains import counts, unit

_What = Literal["density", "below", "above"]


def _checked(family: Family, name: str, given: Value) -> Value:
    try:
        value = np.array(given, dtype=float)
    except (TypeError, ValueError):
        raise ModelError(f"{name} must be a number or an array of numbers, not {given!r:.60}.") from None
    if not value.size:
        raise ModelError(f"{name} is empty. Give a number or an array of numbers.")
    domain = family.parameters.get(name, counts)
    if domain == unit:  # a probability may be 0 or 1
        domain = replace(domain, closed=True)
    if len(outside := value[~domain.contains(value)]):
        raise ModelError(f"{family.name} needs {domain.describe(name)}, but {name} = {outside[0]:g}.")
    return value[()]


@lru_cache(maxsize=256)
def _graph(family: Family, version: Node, what: _What, log: bool) -> Node:
    """`version` is the family's own graph, which changes if a user's code reads a variable that has."""
    if what == "density":
        value = family.log_density(X, *family.symbols)
    else:
        value = family.log_tail(what, X, *family.symbols)
        value = where(value > 0, 0, value)
    # A formula is undefined past an end of the support that moves with the parameters.
    value = where(X == X, where(value == value, value, -math.inf), math.nan)
    return value if log else number(np.exp(value))


@dataclass(frozen=True, eq=False)
class Distribution:
    """A family with values for its parameters. Values and points may be arrays that broadcast."""

    family: Family
    params: Mapping[str, Value]

    @classmethod
    def of(cls, family: Family, args: Sequence[Value], kwargs: Mapping[str, Value]) -> "Distribution":
        given = dict(zip(family.arguments, args, strict=False)) | dict(kwargs)
        for name in given:
            if name not in family.arguments:
                raise ModelError(unknown_name(f"parameter of {family.name}", name, family.arguments))
        if len(given) != len(family.arguments) or len(args) + len(kwargs) != len(given):
            raise ModelError(f"{family.name} takes one value for each of: {', '.join(family.arguments)}.")
        params = {name: _checked(family, name, given[name]) for name in family.arguments}
        try:
            np.broadcast_shapes(*map(np.shape, params.values()))
        except ValueError:
            shapes = ", ".join(f"{name} {np.shape(value)}" for name, value in params.items())
            raise ModelError(f"The parameters' shapes do not broadcast together: {shapes}.") from None
        if family.constraint and not np.all(family.constraint[1](*params.values())):
            raise ModelError(f"{family.name} needs {family.constraint[0]}, but got {cls(family, params)}.")
        with np.errstate(all="ignore"):
            family.check_mass([np.ravel(value)[0] for value in params.values()])
        return cls(family, params)

    def __repr__(self) -> str:
        values = ", ".join(
            f"{name}={value:g}" if np.ndim(value) == 0 else f"{name}=..."
            for name, value in self.params.items()
        )
        return f"{self.family.name}({values})"

    def _compute(self, what: _What, x: Value, log: bool = True) -> Value:
        family = self.family
        graph = _graph(family, family.graph, what, log)
        return evaluate([graph], [X, *family.symbols], [x, *self.params.values()])[0][()]

    def logpdf(self, x: Value) -> Value:
        return self._compute("density", x)

    def logcdf(self, x: Value) -> Value:
        return self._compute("below", x)

    def logsf(self, x: Value) -> Value:
        return self._compute("above", x)

    def pdf(self, x: Value) -> Value:
        return self._compute("density", x, log=False)

    def cdf(self, x: Value) -> Value:
        return self._compute("below", x, log=False)

    def sf(self, x: Value) -> Value:
        return self._compute("above", x, log=False)

    def quantile(self, q: Value) -> Value:
        """The least x with cdf(x) >= q."""
        q = np.asarray(q, dtype=float)
        if not ((q >= 0) & (q <= 1)).all():
            raise ModelError(
                f"A quantile's level must lie between 0 and 1, but got {q[~((q >= 0) & (q <= 1))][0]}."
            )
        return self.family.quantiles(q, list(self.params.values()))[()]

    def mean(self) -> Value:
        """Infinite or NaN where the distribution has none."""
        return self.family.compute(
            lambda x, *args: self.family.mean_graph(*args), 0, list(self.params.values())
        )[()]

    def sample(
        self, size: int | tuple[int, ...] | None = None, seed: int | np.random.Generator | None = None
    ) -> Value:
        """Random draws, by default one for each set of parameters. A seed or generator repeats them."""
        own = np.broadcast_shapes(*map(np.shape, self.params.values()))
        try:
            shape = own if size is None else np.broadcast_shapes(size, own)
        except (TypeError, ValueError):
            raise ModelError(
                f"size must be a count, or a shape that broadcasts with the parameters' {own}, not {size!r}."
            ) from None
        with np.errstate(all="ignore"):
            return self.family.draw(np.random.default_rng(seed), shape, list(self.params.values()))[()]
