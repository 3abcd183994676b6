"""The errors and the warning that users see."""

from collections.abc import Iterable
from typing import Any


class DataError(ValueError):
    """The data cannot be fitted as given. `rows` has the positions of those at fault, if some are."""

    rows: Any = None


class ModelError(ValueError):
    """The family, formula or an option is at fault."""


class FitWarning(UserWarning):
    """The likelihood has no ordinary maximum."""


def unknown_name(kind: str, name: object, known: Iterable[object]) -> str:
    """The message for a name that is not among the known ones, with the nearest of them."""
    import difflib

    choices = [str(choice) for choice in known]
    by_folded = {choice.casefold(): choice for choice in choices}
    nearest = difflib.get_close_matches(str(name).casefold(), by_folded, n=1)
    hint = f" Did you mean {by_folded[nearest[0]]!r}?" if nearest else ""
    listed = ", ".join(choices[:30]) + (", ..." if len(choices) > 30 else "")
    return f"Unknown {kind} {name!r}.{hint} Choose from: {listed}."
