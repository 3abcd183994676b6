"""Where data and parameters live, and the links that map a domain to the whole line."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from thetahat.arrays import Value
from thetahat.calculus import Node, primitive
from thetahat.errors import ModelError


def _special(name: str, x: Value) -> Value:
    if isinstance(x, Node):
        return primitive(name, x)
    import scipy.special

    return getattr(scipy.special, name)(x)


def _expit(x: Value) -> Value:
    return primitive("expit", x) if isinstance(x, Node) else np.exp(-np.logaddexp(0, -x))


@dataclass(frozen=True)
class Link:
    name: str
    forward: Callable[[Value], Value]
    inverse: Callable[[Value], Value]
    ends: tuple[float, float] | None = None  # of the domain, for a link that is moved or stretched to it

    def __reduce__(self) -> tuple[Any, ...]:
        return _link, (self.name, self.ends)


def _link(name: str, ends: tuple[float, float] | None) -> Link:
    return Domain(*ends).link if ends else LINKS[name]


LINKS = {
    link.name: link
    for link in (
        Link("identity", lambda x: x, lambda x: x),
        Link("log", np.log, np.exp),
        Link("logit", lambda p: np.log(p) - np.log1p(-p), _expit),
        Link("probit", lambda p: _special("ndtri", p), lambda x: _special("ndtr", x)),
        Link("cloglog", lambda p: np.log(-np.log1p(-p)), lambda x: -np.expm1(-np.exp(x))),
    )
}


@dataclass(frozen=True)
class Domain:
    """An interval of the line, or the whole numbers in one. `closed` admits its finite ends."""

    low: float = -math.inf
    high: float = math.inf
    closed: bool = False
    discrete: bool = False

    def __reduce__(self) -> tuple[Any, ...]:
        return Domain, (self.low, self.high, self.closed, self.discrete)

    @cached_property
    def link(self) -> Link:
        low, high = self.low, self.high
        plain = {(-math.inf, math.inf): "identity", (0, math.inf): "log", (0, 1): "logit"}
        if (low, high) in plain:
            return LINKS[plain[low, high]]
        link = partial(Link, ends=(low, high))
        if high == math.inf:
            return link("log", lambda x: np.log(x - low), lambda t: low + np.exp(t))
        if low == -math.inf:
            return link("log", lambda x: -np.log(high - x), lambda t: high - np.exp(-t))
        width = high - low
        return link("logit", lambda x: np.log(x - low) - np.log(high - x), lambda t: low + width * _expit(t))

    def slope(self, x: Value) -> Value:
        """dx / dt at x, where t = link.forward(x)."""
        ends = [
            distance
            for distance, end in ((x - self.low, self.low), (self.high - x, self.high))
            if math.isfinite(end)
        ]
        return math.prod(ends) / (self.high - self.low if len(ends) == 2 else 1)

    def spans(self, x: Value) -> Value:
        """Whether x lies between the ends."""
        above = x >= self.low if self.closed and self.low > -math.inf else x > self.low
        below = x <= self.high if self.closed and self.high < math.inf else x < self.high
        return above & below

    def contains(self, x: Value) -> Value:
        return self.spans(x) & (np.floor(x) == x) if self.discrete else self.spans(x)

    def describe(self, name: str) -> str:
        less, greater = ("<=", ">=") if self.closed else ("<", ">")
        if self.high < math.inf:
            text = f"{self.low:g} {less} " * (self.low > -math.inf) + f"{name} {less} {self.high:g}"
        else:
            text = f"{name} {greater} {self.low:g}" if self.low > -math.inf else f"finite {name}"
        return f"whole numbers {text}" if self.discrete else text


real = Domain()
positive = Domain(0.0)
nonnegative = Domain(0.0, closed=True)
unit = Domain(0.0, 1.0)
counts = Domain(0.0, closed=True, discrete=True)


def between(low: float, high: float) -> Domain:
    """The open interval from low to high. Either end may be infinite."""
    try:
        low, high = float(low), float(high)
    except (TypeError, ValueError):
        raise ModelError(
            f"between takes two numbers, not {low!r:.40} and {high!r:.40}. For an end that moves with a "
            "parameter, return np.where(inside, log_density, -np.inf)."
        ) from None
    if not low < high:
        raise ModelError(f"between({low}, {high}) is empty: the first end must be below the second.")
    return Domain(low, high)
