"""What the combinators share: the pieces of a family made from others."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from thetahat.arrays import Floats, Value
from thetahat.errors import ModelError
from thetahat.families.base import Family
from thetahat.families.density import Nodes
from thetahat.families.domains import Domain
from thetahat.families.sample import Sample
from thetahat.families.search import own_starts

MAX_DEPTH = 3


def depth_over(*parts: Family) -> int:
    depth = 1 + max(part.depth for part in parts)
    if depth > MAX_DEPTH:
        raise ModelError(f"Combinators can be nested {MAX_DEPTH} deep at most. Write a simpler family.")
    return depth


def every_start(family: Family, sample: Sample) -> list[list[Floats]]:
    return [list(candidate.T) for candidate in own_starts(family, sample).swapaxes(0, 1)]


def inherited(base: Family) -> dict[str, Any]:
    """The base's hooks, for a family that has its parameters and one more."""
    size, hooks = len(base.parameters), dict[str, Any](depth=depth_over(base))
    if canonical := base.canonical:
        hooks["canonical"] = lambda values: np.hstack([canonical(values[:, :size]), values[:, size:]])
    if spurious := base.spurious:
        hooks["spurious"] = lambda values, sample: spurious(values[:, :size], sample)
    if rule := base.constraint:
        hooks["constraint"] = rule[0], lambda *args: rule[1](*args[:size], *args[size + 1 :])
    return hooks


def user_parts(family: Family, pick: Callable[..., Sequence[Value]]) -> Any:
    return tuple((part, lambda *args, its=its: its(*pick(*args))) for part, its in family.written_by_user)


def first_start(family: Family, sample: Sample) -> list[Floats]:
    return list(own_starts(family, sample)[:, 0].T)


def joined(parts: Sequence[tuple[Nodes, Floats]]) -> Nodes:
    return Nodes(
        np.concatenate([nodes.owner for nodes, _ in parts]),
        np.concatenate([nodes.x for nodes, _ in parts]),
        np.concatenate([nodes.probability * share[nodes.owner] for nodes, share in parts]),
    )


def with_extra(base: Family, name: str, domain: Domain) -> tuple[dict[str, Domain], Callable[..., Any]]:
    """The base's parameters and one more, and a function that splits arguments into those two."""
    if name in base.arguments:
        raise ModelError(f"{base.name} already has a parameter called {name}.")
    size = len(base.parameters)
    return {**base.parameters, name: domain}, lambda args: ([*args[:size], *args[size + 1 :]], args[size])
