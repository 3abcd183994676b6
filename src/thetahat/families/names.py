"""Families by name: "gamma", or "mixture(normal, normal)"."""

import importlib
import re
from collections.abc import Callable
from functools import lru_cache

from thetahat.errors import ModelError, unknown_name
from thetahat.families.base import Family

BUILT_IN = (
    "normal", "student_t", "cauchy", "logistic", "laplace", "gumbel", "skew_normal", "gev", "uniform",
    "von_mises", "exponential", "gamma", "weibull", "loglogistic", "gpd", "lognormal", "inverse_gaussian",
    "pareto", "beta", "bernoulli", "binomial", "geometric", "poisson", "negbin",
)  # fmt: skip
MAX_NAME_LENGTH = 400


def mixture(*components: Family | str) -> Family:
    """A finite mixture. Parameters are numbered by component, and like components are ordered by location."""
    from thetahat.families.mixtures import mixture_of

    return mixture_of(*map(resolve, components))


def zero_inflated(family: Family | str) -> Family:
    """The family, or with probability `zero` an exact 0."""
    from thetahat.families.inflation import zero_inflated_of

    return zero_inflated_of(resolve(family))


def shifted(family: Family | str) -> Family:
    """A positive family that starts at `shift` in place of 0."""
    from thetahat.families.shifting import shifted_of

    return shifted_of(resolve(family))


_COMBINATORS: dict[str, Callable[..., Family]] = {
    "mixture": mixture,
    "zero_inflated": zero_inflated,
    "shifted": shifted,
}


@lru_cache(maxsize=256)
def _parse(text: str) -> Family:
    if len(text) > MAX_NAME_LENGTH:
        raise ModelError(f"A family's name has at most {MAX_NAME_LENGTH} characters; this has {len(text):,}.")
    tokens = [token.strip() for token in re.findall(r"[(),]|[^(),]+", text) if token.strip()][::-1]
    malformed = ModelError(
        f"Cannot read the family {text!r}. Write it like 'gamma' or 'mixture(normal, normal)'."
    )

    def read() -> Family:
        if not tokens or tokens[-1] in "(),":
            raise malformed
        written = tokens.pop()
        name = re.sub(r"[ -]", "_", written.lower())
        if name in BUILT_IN:
            return importlib.import_module(f"thetahat.families.builtin.{name}").FAMILY  # type: ignore[no-any-return]
        if name not in _COMBINATORS:
            raise ModelError(unknown_name("family", written, [*BUILT_IN, *_COMBINATORS]))
        parts: list[Family] = []
        while tokens and tokens[-1] == ("," if parts else "("):
            tokens.pop()
            parts.append(read())
        if not parts or not tokens or tokens.pop() != ")" or (name != "mixture" and len(parts) > 1):
            raise malformed
        return _COMBINATORS[name](*parts)

    family = read()
    if tokens:
        raise malformed
    return family


def resolve(family: Family | str) -> Family:
    if isinstance(family, Family):
        return family.refreshed()
    if isinstance(family, str):
        return _parse(family)
    if isinstance(getattr(family, "family", None), Family):
        raise ModelError(f"{family} is one distribution. Pass its family, and hold parameters with fixed=.")
    raise ModelError(
        "The family must be a name such as 'gamma', or a function decorated with @th.family, "
        f"not {family!r:.80}."
    )
