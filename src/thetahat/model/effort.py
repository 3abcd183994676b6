"""A limit on the work that searches may take. Work is counted, not timed, so that choices repeat."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass


class OverBudget(Exception):
    """The searches took more work than they were allowed."""


@dataclass
class _Account:
    left: float
    per_pass: float
    per_point: float


_account: ContextVar[_Account | None] = ContextVar("account", default=None)


@contextmanager
def limited(allowance: float = math.inf, per_pass: float = 0, per_point: float = 0) -> Iterator[None]:
    """For many searches of which only the heights matter. An account that is open already stays in use."""
    token = _account.set(_account.get() or _Account(allowance, per_pass, per_point))
    try:
        yield
    finally:
        _account.reset(token)


def is_limited() -> bool:
    return _account.get() is not None


def charge(points: int) -> None:
    """For one pass at this many points."""
    if account := _account.get():
        account.left -= account.per_pass + points * account.per_point
        if account.left < 0:
            raise OverBudget
