"""Families in other processes.

A family is full of closures, so it travels as the call that made it. Users' functions go by value.
"""

import pickle
from collections.abc import Callable
from functools import lru_cache
from typing import Any

from thetahat.families.base import Family, for_regression
from thetahat.families.names import BUILT_IN, resolve


@lru_cache(maxsize=64)  # a worker that gets one family many times compiles it once
def _remade(call: bytes) -> Family:
    function, args = pickle.loads(call)
    return function(*args)  # type: ignore[no-any-return]


def reduced(family: Family) -> tuple[Callable[..., Family], tuple[Any, ...]]:
    if family.name in BUILT_IN:
        plain = resolve(family.name)
        if family is plain:
            return resolve, (family.name,)
        if family is for_regression(plain):
            return for_regression, (plain,)
    if family.origin is None:
        raise pickle.PicklingError(f"{family.name} was not made by th.family, so it cannot be pickled.")
    import cloudpickle

    return _remade, (cloudpickle.dumps(family.origin),)
