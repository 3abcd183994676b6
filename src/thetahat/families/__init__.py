"""Families of distributions. Each built-in one is an attribute: `families.gamma`."""

from thetahat.families import incomplete  # noqa: F401  (teaches the tracer gammainc and betainc)
from thetahat.families.base import Family
from thetahat.families.distribution import Distribution
from thetahat.families.names import BUILT_IN, resolve

__all__ = ["BUILT_IN", "Distribution", "Family", "resolve"]


def __getattr__(name: str) -> Family:
    if name not in BUILT_IN:
        raise AttributeError(f"There is no built-in family {name!r}. Choose from: {', '.join(BUILT_IN)}.")
    return resolve(name)


def __dir__() -> list[str]:
    return [*__all__, *BUILT_IN]
