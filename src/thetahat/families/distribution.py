"""One member of a family."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from thetahat.arrays import Value
from thetahat.errors import ModelError, unknown_name
from thetahat.families.base import Family
from thetahat.families.domains import Domain, counts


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
        params = {name: np.asarray(given[name], dtype=float)[()] for name in family.arguments}
        for name, value in params.items():
            domain = family.parameters.get(name, counts)
            if not np.all(
                (Domain(0.0, 1.0, closed=True) if domain == Domain(0.0, 1.0) else domain).contains(value)
            ):
                raise ModelError(f"{family.name} needs {domain.describe(name)}, but {name} = {value}.")
        with np.errstate(all="ignore"):
            family.check_mass([np.ravel(value)[0] for value in params.values()])
        return cls(family, params)

    def __repr__(self) -> str:
        values = ", ".join(
            f"{name}={value:g}" if np.ndim(value) == 0 else f"{name}=..."
            for name, value in self.params.items()
        )
        return f"{self.family.name}({values})"

    def _compute(self, formula: Value, x: Value) -> Value:
        x = np.asarray(x, dtype=float)
        result = self.family.compute(formula, x, list(self.params.values()))
        # A formula is undefined past an end of the support that moves with the parameters.
        return np.where(np.isnan(x), np.nan, np.where(np.isnan(result), -np.inf, result))[()]

    def logpdf(self, x: Value) -> Value:
        return self._compute(self.family.log_density, x)

    def logcdf(self, x: Value) -> Value:
        return np.minimum(self._compute(partial(self.family.log_tail, "below"), x), 0)

    def logsf(self, x: Value) -> Value:
        return np.minimum(self._compute(partial(self.family.log_tail, "above"), x), 0)

    def pdf(self, x: Value) -> Value:
        return np.exp(self.logpdf(x))

    def cdf(self, x: Value) -> Value:
        return np.exp(self.logcdf(x))

    def sf(self, x: Value) -> Value:
        return np.exp(self.logsf(x))

    def quantile(self, q: Value) -> Value:
        """The least x with cdf(x) >= q."""
        q = np.asarray(q, dtype=float)
        if not ((q >= 0) & (q <= 1)).all():
            raise ModelError(
                f"A quantile's level must lie between 0 and 1, but got {q[~((q >= 0) & (q <= 1))][0]}."
            )
        with np.errstate(all="ignore"):
            x = self.family.quantiles(q, list(self.params.values()))
        if self.family.quantile is None:
            high = self.params.get("trials", self.family.support.high)
            x = np.where(q == 0, self.family.support.low, np.where(q == 1, high, x))
        return x[()]

    def sample(self, size: int | tuple[int, ...] = 1, seed: int | np.random.Generator | None = None) -> Value:
        """Random draws. Give a seed, or a generator, to repeat them."""
        shape = (size,) if isinstance(size, int | np.integer) else tuple(size)
        with np.errstate(all="ignore"):
            return self.family.draw(np.random.default_rng(seed), shape, list(self.params.values()))
