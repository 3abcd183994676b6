"""A plot as plain values: a panel of marks. `figures` draws them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from thetahat.arrays import Flags, Floats

# What the fit says, what the data say, what the normal approximation says, and a line to read against.
FITTED, OBSERVED, APPROXIMATE, GUIDE = "#2166ac", "#39424e", "#d9822b", "#9aa3ad"
SERIES = (FITTED, "#c2412d", "#2a9070", "#7b52ab", "#b8860b", "#2b9db8", "#c2569c", "#6b7a2a")

Corner: TypeAlias = Literal["best", "upper left", "upper center", "upper right"]
Scale: TypeAlias = Literal["linear", "log", "logit"]


@dataclass(frozen=True)
class Line:
    x: ArrayLike
    y: ArrayLike
    label: str = ""
    colour: str = FITTED
    dashed: bool = False
    width: float = 1.8


@dataclass(frozen=True)
class Points:
    x: ArrayLike
    y: ArrayLike
    label: str = ""
    colour: str = OBSERVED
    marker: str = "o"
    hollow: bool = False


@dataclass(frozen=True)
class Band:
    """An infinite end runs off the panel."""

    x: Floats
    low: Floats
    high: Floats
    label: str = ""
    colour: str = FITTED


@dataclass(frozen=True)
class Bars:
    """`width` is each bar's share of its bin."""

    edges: Floats
    heights: Floats
    label: str = ""
    width: float = 1.0


@dataclass(frozen=True)
class Rule:
    """A line right across the panel, where `axis` has this value."""

    axis: Literal["x", "y"]
    value: float
    label: str = ""


@dataclass(frozen=True)
class Contours:
    """`z` is (y, x) and rises outwards. `levels` maps each height, lowest first, to its caption."""

    x: Floats
    y: Floats
    z: Floats
    levels: Mapping[float, str]


Mark: TypeAlias = Line | Points | Band | Bars | Rule | Contours


@dataclass(frozen=True)
class Axis:
    """`names` label the positions 0, 1, ... in place of numbers."""

    label: str = ""
    scale: Scale = "linear"
    limits: tuple[float | None, float | None] = (None, None)
    whole: bool = False
    names: Sequence[str] = ()


@dataclass(frozen=True)
class Panel:
    title: str
    x: Axis
    y: Axis
    marks: Sequence[Mark]
    note: str = ""
    legend: Corner = "best"


def censored_apart(x: Floats, y: Floats, exact: Flags) -> list[Mark]:
    if exact.all():
        return [Points(x, y)]
    return [Points(x[exact], y[exact]), Points(x[~exact], y[~exact], "censored", hollow=True)]


def percent(level: float) -> str:
    return f"{100 * level:g}%"


def padded(low: float, high: float, scale: Scale = "linear", share: float = 0.05) -> tuple[float, float]:
    """Limits with a margin about the values."""
    if scale == "log":
        margin = (high / low) ** share if high > low else 2
        return low / margin, high * margin
    margin = share * ((high - low) or abs(high) or 1)
    return low - margin, high + margin


def band_limits(body: Floats, band: Floats, scale: Scale) -> tuple[float, float]:
    """Limits that hold all of the body, and as much of a band's finite part as leaves the body readable."""
    body = body[np.isfinite(body) & ((body > 0) | (scale != "log"))]
    if not len(body):
        return 0.1, 1
    held = np.append(body, np.clip(band[np.isfinite(band)], *padded(body.min(), body.max(), scale, 1.2)))
    return padded(held.min(), held.max(), scale)
