"""Interfile's syntax: `key := value` lines, and the numbers that they describe."""

import math
import re
from pathlib import Path, PurePosixPath

import numpy as np

from thetahat.errors import DataError
from thetahat.tomography.checks import Array
from thetahat.tomography.files.images import regular_file

MAX_HEADER_BYTES = 2**20
_BLOCK_BYTES = 2048
_MEANINGLESS = str.maketrans("", "", " \t_!\xa0")
_KINDS = {"signedinteger": "i", "unsignedinteger": "u", "shortfloat": "f", "longfloat": "f", "float": "f"}
_USUAL_BYTES = {"shortfloat": 4, "float": 4, "longfloat": 8}


def folded(text: str) -> str:
    return text.translate(_MEANINGLESS).casefold()


def is_interfile(start: bytes) -> bool:
    return b"interfile:=" in re.sub(rb"[\s_!]", b"", start).lower()


class Header:
    """Keys repeat once for each detector head, so each has a list of values. Errors complete "FILE: ..."."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._values: dict[str, list[str]] = {}
        self._remarks: dict[str, list[str]] = {}
        with path.open("rb") as file:
            start = file.read(MAX_HEADER_BYTES + 1)
        text = re.sub(r"\\\r?\n", "", start.decode("utf-8-sig", "surrogateescape"))  # STIR's continued lines
        for line in re.split(r"[\r\n\x1a]+", text):
            remark = line.lstrip().startswith(";")
            key, assigned, value = line.lstrip(" \t;#").partition(";")[0].partition(":=")
            if folded(key) == "endofinterfile" and not remark:
                return
            if assigned:
                (self._remarks if remark else self._values).setdefault(folded(key), []).append(value.strip())
        if len(start) > MAX_HEADER_BYTES:
            raise DataError(f"its header does not end within the limit of {MAX_HEADER_BYTES:,} bytes.")

    def every(self, key: str) -> list[str]:
        return self._values.get(folded(key), [])

    def remark(self, key: str) -> str:
        """SIMIND keeps some keys in comments."""
        return self._remarks.get(folded(key), [""])[0]

    def text(self, key: str, head: int | None = None) -> str:
        """A head's value; with no head, the value that all repeats must share. Empty if there is none."""
        values = self.every(key)
        if head is not None and len(values) > 1:
            if head >= len(values):
                raise DataError(f"'{key}' is given for only {len(values)} of its heads.")
            return values[head]
        distinct = {_meaning(value): value for value in values if value}
        if len(distinct) > 1:
            first, second, *_ = distinct.values()
            raise DataError(f"'{key}' is given as both {first[:40]!r} and {second[:40]!r}.")
        return next(iter(distinct.values()), "")

    def choice(self, key: str, allowed: list[str], default: str, head: int | None = None) -> str:
        value = self.text(key, head) or default
        for option in allowed:
            if folded(value).replace("-", "") == folded(option).replace("-", ""):
                return option
        found = f"is {value[:40]!r}" if value else "is missing"
        raise DataError(f"'{key}' {found}, but must be {' or '.join(allowed)}.")

    def number(self, key: str, default: float | None = None, head: int | None = None) -> float:
        values = numbers(key, self.text(key, head))
        if len(values) > 1:
            raise DataError(f"'{key}' must be one number, not {self.text(key, head)[:40]!r}.")
        if values:
            return values[0]
        if default is None:
            raise DataError(f"it has no value for '{key}'.")
        return default

    def count(self, key: str, default: int | None = None, least: int = 1) -> int:
        value = self.number(key, default)
        if value != int(value) or value < least:
            raise DataError(f"'{key}' must be a whole number of at least {least}, not {value:g}.")
        return int(value)

    def beside(self, name: str) -> Path:
        """A file that the header names. A header cannot reach outside its own folder."""
        named = PurePosixPath(name.strip('"').replace("\\", "/"))
        within = not named.is_absolute() and ".." not in named.parts
        # Paths from the machine that wrote the header mean nothing here, but the file's own name may.
        for candidate in [str(named), named.name] if within else [named.name]:
            try:
                path = self.path.parent / candidate
                if path.is_file() and path.is_relative_to(self.path.parent):
                    return path
            except OSError:
                continue
        raise DataError(f"it names {name[:200]!r}, but there is no such regular file in the header's folder.")

    def data(self, shape: tuple[int, ...], data_file: Path | None) -> Array:
        name = self.text("name of data file")
        if not name and data_file is None:
            raise DataError("it has no value for 'name of data file'.")
        path = self.beside(name) if data_file is None else regular_file(data_file)
        offset = _BLOCK_BYTES * self.count("data starting block", 0, least=0)
        for key in ("data offset in bytes", "data offset in bytes [1]"):
            offset = self.count(key, offset, least=0) or offset
        dtype = self._dtype()
        needed, held = math.prod(shape) * dtype.itemsize, max(path.stat().st_size - offset, 0)
        # Padding to a whole block is usual. More means that the header misses a head or a window.
        if not needed <= held < needed + _BLOCK_BYTES:
            raise DataError(
                f"it describes {' x '.join(map(str, shape))} values of {dtype.itemsize} bytes "
                f"({needed:,} bytes), but {path.name!r} is too {'short' if held < needed else 'long'}: "
                + f"{held:,} bytes"
                + (f" after the offset of {offset:,}." if offset else ".")
            )
        with np.errstate(over="ignore", invalid="ignore"):
            stored = np.fromfile(path, dtype, math.prod(shape), offset=offset)
            return stored.reshape(shape).astype(np.float32, copy=False)

    def _dtype(self) -> np.dtype[np.generic]:
        for key in ("data compression", "data encode"):
            self.choice(key, ["none"], "none")
        formats = ["unsigned integer", "signed integer", "short float", "long float", "float"]
        form = folded(self.choice("number format", formats, "unsigned integer"))
        size = self.count("number of bytes per pixel", _USUAL_BYTES.get(form))
        if size not in ((4, 8) if _KINDS[form] == "f" else (1, 2, 4, 8)):
            raise DataError(f"'number of bytes per pixel' is {size}, which does not suit its number format.")
        order = self.choice("imagedata byte order", ["BIGENDIAN", "LITTLEENDIAN"], "BIGENDIAN")
        return np.dtype(f"{'>' if order == 'BIGENDIAN' else '<'}{_KINDS[form]}{size}")


def _meaning(value: str) -> float | str:
    try:
        return float(value)
    except ValueError:
        return folded(value)


def numbers(key: str, value: str) -> list[float]:
    """One number, or a list of them in braces."""
    if not value:
        return []
    items = value[1:-1].split(",") if value.startswith("{") and value.endswith("}") else [value]
    parsed = [_meaning(item) for item in items]
    for item, number in zip(items, parsed, strict=True):
        if isinstance(number, str) or not abs(number) < 1e15:
            raise DataError(f"'{key}' must be a number such as 3.32, not {item.strip()[:40]!r}.")
    return [float(number) for number in parsed]
