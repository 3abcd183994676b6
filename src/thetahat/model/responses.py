"""The response with its weights, trials, censoring and truncation: read once and checked at the entrance."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from thetahat.arrays import Flags, Floats
from thetahat.errors import DataError, ModelError
from thetahat.families import Family
from thetahat.families.domains import Domain, counts
from thetahat.model.likelihood import SEEN_ABOVE, SEEN_UP_TO, UPPER, WEIGHT, Kind, kinds_of
from thetahat.model.rows import EXACT
from thetahat.model.tables import Rows, Table
from thetahat.native.threads import slices, spread

if TYPE_CHECKING:
    from thetahat.model.reading import Options

_OPEN_WHEN_EMPTY = (UPPER.data, SEEN_ABOVE.data, SEEN_UP_TO.data)
_ROLES = (WEIGHT.data, "offset", "trials", "event", *_OPEN_WHEN_EMPTY)
_BLOCK = 65_536  # rows that are checked while they are still in the cache
_FIX = "Correct or drop such rows."


class NoRows(DataError):
    """Nothing is left to fit, after `dropped` rows with missing values."""

    def __init__(self, message: str, dropped: int = 0) -> None:
        super().__init__(message)
        self.dropped = dropped


def _sources(options: Options) -> dict[str, Any]:
    limits = (None, None) if options.truncated is None else options.truncated
    if not isinstance(limits, tuple | list) or len(limits) != 2:
        raise ModelError("truncated= takes a pair (low, high), with None for an open end.")
    sources = (options.weights, options.offset, options.trials, options.event, options.upper, *limits)
    return {name: source for name, source in zip(_ROLES, sources, strict=True) if source is not None}


def column_names(options: Options) -> dict[str, str]:
    """For each option that was given as a column's name, that name."""
    return {role: source for role, source in _sources(options).items() if isinstance(source, str)}


def gather(table: Table, y: Floats, options: Options, family: Family) -> dict[str, Floats]:
    """The response and each option that has a number for every row, by its symbol's name."""
    if options.event is not None and options.upper is not None:
        raise ModelError(
            "Give event= or upper=, not both. With upper=, an empty upper end is right-censored."
        )
    if family.known and options.trials is None:
        raise ModelError(f"{family.name} needs trials=: a number, an array or a column's name.")
    if options.trials is not None and not family.known:
        raise ModelError(f"{family.name} takes no trials=. Did you mean 'binomial'?")
    return {"y": y} | {name: table.numbers(source, name) for name, source in _sources(options).items()}


def usable_rows(
    table: Table, numbers: Mapping[str, Floats], missing: Mapping[str, Flags], response: str
) -> tuple[Rows, int]:
    """The rows that have all their values and a weight, and how many were dropped as missing."""
    y = numbers["y"]
    if not y.ndim:
        raise DataError(f"{response} must be a column of numbers, not the single value {y}.")
    if not y.size:
        raise NoRows(f"There are no rows to fit: {response} is empty.")
    gaps = np.isnan(y) & np.isnan(numbers[UPPER.data]) if UPPER.data in numbers else np.isnan(y)
    for flags in (
        *missing.values(),
        *[np.isnan(v) for name, v in numbers.items() if name not in ("y", *_OPEN_WHEN_EMPTY)],
    ):
        gaps |= flags
    kept = ~gaps & (numbers[WEIGHT.data] != 0) if WEIGHT.data in numbers else ~gaps
    if not kept.any():
        cause = "a missing value" if gaps.all() else "a missing value or a weight of 0"
        raise NoRows(f"There are no rows to fit: each of the {len(y):,} has {cause}.", int(gaps.sum()))
    return Rows(table, None if kept.all() else kept), int(gaps.sum())


def _lies_in(support: Domain, y: Floats) -> bool:
    inside = support.spans(np.minimum.reduce(y)) and support.spans(np.maximum.reduce(y))
    return bool(inside and not (support.discrete and (y != np.floor(y)).any()))


def copy_if_clean(support: Domain, y: Floats) -> Floats | None:
    """The model's own copy of a column, unless a value is missing or out of place."""
    if y.size <= _BLOCK:
        return y.copy() if y.ndim and y.size and _lies_in(support, y) else None
    copy = np.empty(len(y))

    def fill(span: slice) -> bool:
        copy[span] = y[span]
        return _lies_in(support, copy[span])

    return copy if all(spread(fill, slices(len(y), _BLOCK))) else None


def _check_support(family: Family, rows: Rows, y: Floats, name: str, exact: Flags | None) -> None:
    support = family.support
    if exact is None and all(_lies_in(support, y[span]) for span in slices(len(y), _BLOCK)):
        return
    which = True if exact is None else exact
    rows.refuse(
        np.isinf(y) & which,
        "Values must be finite",
        {name: y},
        f"{_FIX} For censored values, use event= or upper=.",
    )
    rule = f"The support of {family.name} is {support.describe(name)}"
    rows.refuse(
        ~support.contains(y) & which,
        rule,
        {name: y},
        "Correct or drop such rows, or choose a family whose support holds them.",
    )


def _ends(
    rows: Rows, values: dict[str, Floats], name: str, called: Mapping[str, str]
) -> tuple[Floats, Floats]:
    y = values["y"]
    if "event" in values:
        event = values.pop("event")
        rows.refuse(
            np.broadcast_to((event != 0) & (event != 1), y.shape),
            "event must be 1 (observed) or 0 (censored)",
            {called.get("event", "event"): event},
            "Recode the column as 0/1 or boolean.",
        )
        rows.refuse(np.isinf(y), "Values must be finite", {name: y}, _FIX)
        return y, np.where(event == 1, y, np.inf)
    upper = np.broadcast_to(values[UPPER.data], y.shape)
    low, high = np.where(np.isnan(y), -np.inf, y), np.where(np.isnan(upper), np.inf, upper)
    rows.refuse(
        low > high,
        "An interval's lower end cannot be above its upper end",
        {name: low, called.get("upper", "upper"): high},
        _FIX,
    )
    return low, high


def checked(
    family: Family, rows: Rows, numbers: Mapping[str, Floats], name: str, options: Options
) -> tuple[dict[str, Floats], dict[str, Floats], frozenset[Kind]]:
    """The model's own copies of its columns and constants, and the kinds of row present."""
    values = {
        key: np.array(array) if rows.kept is None or not array.ndim else array[rows.kept]
        for key, array in numbers.items()
    }
    y = high = values["y"]

    called = column_names(options)

    def refuse(bad: Flags, rule: str, shown: Mapping[str, Floats], remedy: str = _FIX) -> None:
        named = {key if key == name else called.get(key, key): value for key, value in shown.items()}
        rows.refuse(np.broadcast_to(bad, y.shape), rule, named, remedy)

    support, exact = family.support, None
    if "event" in values or UPPER.data in values:
        y, high = _ends(rows, values, name, called)
        exact = y == high
        beyond = (y >= support.high) | ~((high > support.low) | support.spans(high))
        rule = f"A censored row must overlap the support of {family.name}, {support.describe(name)}"
        refuse(~exact & beyond, rule, {name: y, "upper": high})
    _check_support(family, rows, y, name, exact)
    if (weights := values.get(WEIGHT.data)) is not None:
        refuse(
            ~((weights >= 0) & (weights < np.inf)),
            "Weights must be finite and not negative",
            {"weight": weights},
        )
        if options.whole_weights:
            remedy = "For sampling or precision weights, ask for a sandwich with cov='HC0'."
            refuse(
                weights != np.floor(weights),
                "Weights are frequencies, so they must be whole numbers",
                {"weight": weights},
                remedy,
            )
    if (trials := values.get("trials")) is not None:
        refuse(~counts.contains(trials), "trials must be whole numbers, not negative", {"trials": trials})
        refuse(y > trials, "Successes cannot be above trials", {name: y, "trials": trials})
    for key, array in values.items():
        if key == "offset" or key.startswith("covariate "):
            refuse(
                np.isinf(array),
                "Offsets and covariates must be finite",
                {key.removeprefix("covariate "): array},
            )
    if SEEN_ABOVE.data in values or SEEN_UP_TO.data in values:
        for key, open_end in ((SEEN_ABOVE.data, -np.inf), (SEEN_UP_TO.data, np.inf)):
            if key in values:
                values[key] = np.where(np.isnan(values[key]), open_end, values[key])
        above, up_to = (
            values.get(SEEN_ABOVE.data, np.array(-np.inf)),
            values.get(SEEN_UP_TO.data, np.array(np.inf)),
        )
        outside = (above >= up_to) | (high <= above) | (y > up_to) | ((y < high) & (y == up_to))
        rule = "A truncated observation needs low < y <= high"
        refuse(
            outside,
            rule,
            {name: y, called.get(SEEN_ABOVE.data, "low"): above, called.get(SEEN_UP_TO.data, "high"): up_to},
            "Check truncated=, or drop such rows.",
        )
        if exact is not None:
            y, high = np.where(exact, y, np.maximum(y, above)), np.minimum(high, up_to)
    kinds = EXACT if exact is None else kinds_of(y, high)
    values["y"] = y
    if kinds == EXACT:
        values.pop(UPPER.data, None)
    else:
        values[UPPER.data] = high
    is_constant = {
        key: not array.ndim and key in ("trials", SEEN_ABOVE.data, SEEN_UP_TO.data)
        for key, array in values.items()
    }
    columns = {
        key: (array if array.ndim else np.full(y.shape, array))[None]
        for key, array in values.items()
        if not is_constant[key]
    }
    return columns, {key: array[None] for key, array in values.items() if is_constant[key]}, kinds
