"""Options' texts as the values that the library takes."""

from __future__ import annotations

import codecs
import re
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any

from thetahat.cli import user_code
from thetahat.cli.files.reading import Reading
from thetahat.errors import ModelError

if TYPE_CHECKING:
    from thetahat.families import Distribution, Family

_SEPARATORS = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}
_COMBINATORS = ("mixture", "zero_inflated", "shifted")
_MARKS = {".": ".", "point": ".", ",": ",", "comma": ","}


def parts(text: str, separator: str = ",") -> list[str]:
    """The text split outside brackets and backticks, since names such as bs(x, df=3)[1] hold both marks."""
    found, depth = [""], 0
    for token in re.findall(r"`[^`]*`|.", text, re.DOTALL):
        depth += (token in "([") - (token in ")]")
        if token == separator and not depth:
            found.append("")
        else:
            found[-1] += token
    return [part.strip() for part in found]


def listed(texts: Iterable[str] | None) -> list[str]:
    """An option may be repeated, or list its values with commas."""
    return [part for text in texts or () for part in parts(text) if part]


def pairs(option: str, texts: Iterable[str] | None, example: str) -> dict[str, str]:
    found: dict[str, str] = {}
    for item in listed(texts):
        name, *rest = parts(item, "=")
        if not name or not "".join(rest):
            raise ModelError(f"{option} takes NAME=VALUE, as in {option} {example}, not {item!r:.60}.")
        if name in found:
            raise ModelError(f"{option} names {name} twice.")
        found[name] = "=".join(rest)
    return found


def number(text: str) -> float | None:
    try:
        return float(text)
    except ValueError:
        return None


def numbers(option: str, texts: Iterable[str] | None) -> dict[str, float]:
    given = pairs(option, texts, "shape=1")
    for name, text in given.items():
        if number(text) is None:
            raise ModelError(f"{option} needs a number for {name}, not {text!r:.60}.")
    return {name: float(text) for name, text in given.items()}


def family(text: str) -> Family:
    """A name, file.py:name, or a combinator of either."""
    from thetahat.families import Family, names

    if user_code.is_reference(text):
        found = user_code.load(text)
        if not isinstance(found, Family):
            raise ModelError(f"{text} is not a family. Decorate the function with @th.family(...).")
        return found
    if ".py:" in text and (call := re.fullmatch(rf"\s*({'|'.join(_COMBINATORS)})\((.*)\)\s*", text)):
        inner = [*map(family, parts(call[2]))]
        if call[1] == "mixture" or len(inner) == 1:
            return getattr(names, call[1])(*inner)  # type: ignore[no-any-return]
    if text.endswith(".py"):
        raise ModelError(f"Say which family in that file, as in {text}:name.")
    return names.resolve(text)


def distribution(text: str) -> Distribution:
    """A family and its parameters' values, in order or by name."""
    call = re.fullmatch(r"(.+?)\s*\(([^()]*)\)", text.strip())
    if not call or call[1] in _COMBINATORS:
        example = ", ".join(f"{name}=..." for name in family(text).arguments)
        raise ModelError(f"Give the parameters' values too, as in '{text}({example})'.")
    given = listed([call[2]])
    in_order = [value for value in map(number, given) if value is not None]
    return family(call[1])(*in_order, **numbers(call[1], [item for item in given if number(item) is None]))


def prior(texts: list[str] | None) -> Any:
    def density(text: str) -> Any:
        return user_code.load(text) if user_code.is_reference(text) else distribution(text)

    if not texts:
        return None
    if len(texts) == 1 and "=" not in texts[0] and "(" not in texts[0]:
        return user_code.load(texts[0]) if user_code.is_reference(texts[0]) else texts[0]
    return {name: density(text) for name, text in pairs("--prior", texts, '"p=beta(a=2, b=2)"').items()}


def _rows(texts: Iterable[str] | None) -> list[range]:
    spans = [re.fullmatch(r"(\d{1,12})(?:\s*-\s*(\d{1,12}))?", text) for text in listed(texts)]
    ranges = [range(int(span[1]), int(span[2] or span[1]) + 1) if span else range(0) for span in spans]
    if not all(ranges):
        raise ModelError("--skip takes row numbers and rising ranges, as in --skip 2,40-45.")
    return ranges


def reading(given: Mapping[str, Any], note: Callable[[str], None]) -> Reading:
    separator, decimal, encoding = given["sep"], given["decimal"], given["encoding"]
    separator = _SEPARATORS.get(separator, separator)
    if separator is not None and (len(separator) != 1 or not separator.isascii() or separator in '"\r\n'):
        raise ModelError(f"--sep takes one character, tab or space, not {separator!r:.20}.")
    if decimal is not None and decimal not in _MARKS:
        raise ModelError(f"--decimal takes . or , not {decimal!r:.20}.")
    try:
        "a".encode(encoding or "ascii")
    except LookupError:
        raise ModelError(
            f"Unknown encoding {encoding!r:.40}. Some are utf-8, cp1251, gbk and big5."
        ) from None
    return Reading(
        note,
        given["sheet"],
        encoding and codecs.lookup(encoding).name,
        separator,
        _MARKS.get(decimal),
        given["header"],
        _rows(given["skip"]),
        given["missing"] or (),
        given["not_missing"] or (),
    )
