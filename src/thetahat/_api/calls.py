"""The call that made a fit, as code for its report. Arrays and functions appear by name."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import numpy as np

from thetahat.errors import ModelError
from thetahat.families import Distribution, Family, resolve
from thetahat.families.domains import Domain


def _name(text: object, otherwise: str) -> str:
    return text if isinstance(text, str) and text.isidentifier() else otherwise


@lru_cache(maxsize=64)
def _is_built_in(family: Family) -> bool:
    try:
        return not family.written_by_user and resolve(family.name) is family
    except ModelError:
        return False


def _code(value: Any, keyword: str) -> str:
    if value is None or isinstance(value, str | int | float | np.generic):
        text = repr(value.item() if isinstance(value, np.generic) else value)
        return f"float({text!r})" if text in ("inf", "-inf", "nan") else text
    if isinstance(value, Mapping):
        items = (f"{key!r}: {_code(item, _name(f'{keyword}_{key}', keyword))}" for key, item in value.items())
        return f"{{{', '.join(items)}}}"
    if keyword == "truncated" and isinstance(value, tuple | list) and len(value) == 2:
        return f"({_code(value[0], 'low')}, {_code(value[1], 'high')})"
    if isinstance(value, Family):
        return repr(value.name) if _is_built_in(value) else _name(value.name, keyword)
    if isinstance(value, Distribution) and value.family.name.isidentifier():
        home = "th.families." * _is_built_in(value.family)
        return f"{home}{value.family.name}({', '.join(_keywords(value.params))})"
    if isinstance(value, Domain):
        usual = {
            Domain(): "real",
            Domain(0): "positive",
            Domain(0, 1): "unit",
            Domain(0, closed=True): "nonnegative",
        }
        return (
            f"th.{usual.get(value) or f'between({_code(value.low, keyword)}, {_code(value.high, keyword)})'}"
        )
    if keyword == "cluster" and isinstance(value, list | tuple) and 0 < len(value) < 4:
        return repr(list(value))
    return _name(getattr(value, "__name__", None), keyword)


def _keywords(values: Mapping[str, Any]) -> list[str]:
    return [f"{keyword}={_code(value, keyword)}" for keyword, value in values.items()]


def written_call(function: Any, arguments: Mapping[str, Any]) -> str:
    """`arguments` are all of the function's, in order. Those that have their default are left out."""
    defaults = function.__kwdefaults__ or {}
    leading = [
        "data" if name == "data" else _code(arguments[name], name)
        for name in function.__code__.co_varnames[: function.__code__.co_argcount]
        if arguments[name] is not None
    ]
    parts = leading + [
        f"{name}={_code(arguments[name], name)}"
        for name, usual in defaults.items()
        if arguments[name] is not usual
    ]
    inside = ", ".join(parts)
    if len(inside) > 70:
        inside = "".join(f"\n    {part}," for part in parts) + "\n"
    return f"th.{function.__name__}({inside})"
