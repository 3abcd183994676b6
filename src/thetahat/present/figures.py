"""Panels drawn by Matplotlib, with no pyplot and no change to its settings."""

import io
import math
import textwrap
import warnings
from collections.abc import Sequence
from functools import cache
from typing import Any

import matplotlib
import numpy as np
from matplotlib import font_manager, ticker
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba
from matplotlib.figure import Figure

from thetahat.errors import ModelError
from thetahat.present.panels import (
    FITTED,
    GUIDE,
    Axis,
    Band,
    Bars,
    Contours,
    Line,
    Mark,
    Panel,
    Points,
    Rule,
)

_ALONE, _IN_GRID = (6.4, 4.2), (3.9, 3.1)  # inches
_LONGEST_LABEL = 48
# Matplotlib's own font has no Chinese, Japanese or Korean.
_WIDER_FONTS = (
    "Noto Sans CJK JP", "Noto Sans CJK SC", "Noto Sans CJK KR", "Hiragino Sans", "PingFang SC",
    "Apple SD Gothic Neo", "Yu Gothic", "Microsoft YaHei", "Malgun Gothic", "Arial Unicode MS",
)  # fmt: skip


class NotebookFigure(Figure):
    """A figure that a notebook shows as a picture even if pyplot was never imported."""

    def _repr_png_(self) -> bytes:
        picture = io.BytesIO()
        self.savefig(picture, format="png")
        return picture.getvalue()


@cache
def _installed_wider_fonts() -> list[str]:
    installed = set(font_manager.get_font_names())
    return [name for name in _WIDER_FONTS if name in installed]


def _literal() -> dict[str, Any]:
    """Text properties under which a user's name is shown as it is spelt."""
    fonts = [*matplotlib.rcParams["font.family"], *_installed_wider_fonts()]
    return {"parse_math": False, "usetex": False, "fontfamily": fonts}


def _one_line(text: str, longest: int = _LONGEST_LABEL) -> str:
    text = "".join(letter if letter.isprintable() else " " for letter in text)
    half = longest // 2
    return text if len(text) <= longest else f"{text[: half - 1]}\N{HORIZONTAL ELLIPSIS}{text[-half:]}"


def _points(ax: Axes, mark: Points, panel: Panel) -> Any:
    count = max(1, sum(np.size(each.x) for each in panel.marks if isinstance(each, Points)))
    size, opacity = np.clip(12 * count**-0.25, 2, 6), np.clip(4 * count**-0.35, 0.35, 1)
    colour = to_rgba(mark.colour, opacity)
    stroked = mark.hollow or mark.marker in "|+x"
    return ax.plot(
        mark.x, mark.y, linestyle="", marker=mark.marker, markersize=size + stroked, markeredgecolor=colour,
        markerfacecolor="none" if mark.hollow else colour, markeredgewidth=0.8 * stroked, zorder=3,
    )[0]  # fmt: skip


def _band(ax: Axes, mark: Band, axis: Axis) -> Any:
    low, high = mark.low, mark.high
    if None not in axis.limits:
        low, high = np.clip([low, high], *axis.limits)
    return ax.fill_between(mark.x, low, high, color=mark.colour, alpha=0.16, linewidth=0)


def _contours(ax: Axes, mark: Contours) -> None:
    heights = list(mark.levels)
    z = np.clip(np.nan_to_num(mark.z, nan=np.inf), None, 4 * heights[-1])
    shades = [to_rgba(FITTED, opacity) for opacity in np.linspace(0.3, 0.07, len(heights))]
    ax.contourf(mark.x, mark.y, z, [min(z.min(), 0) - 1, *heights], colors=shades)
    if crossed := [height for height in heights if z.min() < height < z.max()]:
        lines = ax.contour(mark.x, mark.y, z, crossed, colors=FITTED, linewidths=0.8)
        if all(mark.levels.values()):
            ax.clabel(lines, fmt=dict(mark.levels), fontsize=7.5)


def _draw_mark(ax: Axes, mark: Mark, panel: Panel) -> Any:
    """The artist that stands for the mark in a legend."""
    match mark:
        case Line():
            style = (0, (4, 2.5)) if mark.dashed else "-"
            return ax.plot(mark.x, mark.y, color=mark.colour, linestyle=style, linewidth=mark.width)[0]
        case Points():
            return _points(ax, mark, panel)
        case Band():
            return _band(ax, mark, panel.y)
        case Bars():
            widths = np.diff(mark.edges)
            look = {"color": to_rgba(GUIDE, 0.5), "edgecolor": ax.get_facecolor(), "linewidth": 0.5}
            return ax.bar(mark.edges[:-1] + widths / 2, mark.heights, widths * mark.width, **look)  # type: ignore[arg-type]
        case Rule():
            across = ax.axvline if mark.axis == "x" else ax.axhline
            return across(mark.value, color=GUIDE, linewidth=0.9, zorder=1.5)
        case Contours():
            return _contours(ax, mark)


def _plain_number(value: float, position: int | None = None) -> str:
    return f"{value:,.0f}" if 1000 <= value < 1e7 else f"{value:.7g}"


def _set_ticks(drawn: Any, axis: Axis) -> None:
    low, high = sorted(drawn.get_view_interval())
    if axis.names:
        drawn.set_ticks(range(len(axis.names)), [*map(_one_line, axis.names)], **_literal())
    elif axis.scale == "linear":
        # Numbers that differ only in a late digit are long, so fewer of them fit.
        long = drawn.axis_name == "x" and (high - low < 0.5 or max(-low, high) >= 1e4)
        drawn.set_major_locator(
            ticker.MaxNLocator(5 if long else 7, steps=[1, 2, 5, 10], integer=axis.whole, min_n_ticks=2)
        )
    else:
        if axis.scale == "logit":
            tails = 0.1 ** np.arange(1, 13, 1 if low > 9e-4 else 2)
            drawn.set_major_locator(ticker.FixedLocator([*tails[::-1], 0.5, *1 - tails]))
        elif high < 4 * low:
            drawn.set_major_locator(ticker.MaxNLocator(5, steps=[1, 2, 5, 10]))
        else:
            drawn.set_major_locator(
                ticker.LogLocator(subs=(1, 2, 5) if high < 200 * low else (1,), numticks=7)
            )
        drawn.set_major_formatter(_plain_number)
        drawn.set_minor_locator(ticker.NullLocator())


def draw(ax: Axes, panel: Panel) -> None:
    ax.set_xscale(panel.x.scale)
    ax.set_yscale(panel.y.scale)
    # Limits come first, since the captions of contours are laid out on the page.
    for set_limits, axis in ((ax.set_xlim, panel.x), (ax.set_ylim, panel.y)):
        if None not in axis.limits:
            set_limits(*axis.limits)
    artists = [(_draw_mark(ax, mark, panel), getattr(mark, "label", "")) for mark in panel.marks]
    for drawn, set_limits, axis in ((ax.xaxis, ax.set_xlim, panel.x), (ax.yaxis, ax.set_ylim, panel.y)):
        if axis.limits.count(None) == 1:
            set_limits(*axis.limits)
        _set_ticks(drawn, axis)
        drawn.set_label_text(_one_line(axis.label), fontsize=9, **_literal())
        drawn.get_offset_text().set_fontsize(8)
    ax.set_title(_one_line(panel.title, 40), loc="left", fontsize=10, fontweight="bold", **_literal())
    ax.spines[["top", "right"]].set_visible(False)
    ax.spines[:].set_color(GUIDE)
    ax.tick_params(labelsize=8.5, color=GUIDE, length=3)
    ax.grid(color=GUIDE, alpha=0.2, linewidth=0.6)
    ax.set_axisbelow(True)
    if named := [(artist, _one_line(label)) for artist, label in artists if label]:
        # Labels are set afterwards, since a legend leaves out those that start with an underscore.
        legend = ax.legend(
            [artist for artist, _ in named], [" "] * len(named), title=panel.note or None, alignment="left",
            loc=panel.legend, fontsize=8, title_fontsize=8, edgecolor="none", framealpha=0.7,
            handlelength=1.6, labelspacing=0.3,
        )  # fmt: skip
        for text, (_, label) in zip(legend.get_texts(), named, strict=True):
            text.set(text=label, **_literal())


def figure(
    panels: Sequence[Panel | None], title: str = "", across: int = 0, size: tuple[float, float] = _IN_GRID
) -> Figure:
    """A grid of panels, row by row. None leaves a gap."""
    across = across or (2 if len(panels) == 4 else min(len(panels), 3)) or 1
    down = math.ceil(len(panels) / across)
    width, height = _ALONE if len(panels) == 1 else (size[0] * across, size[1] * down)
    width = max(width, _ALONE[0])
    lines = [
        line for text in title.splitlines() for line in textwrap.wrap(_one_line(text, 400), int(11 * width))
    ]
    made = NotebookFigure(
        figsize=(width, height + 0.22 * len(lines) + 0.2 * (not panels)), layout="constrained"
    )
    made.get_layout_engine().set(w_pad=0.08, h_pad=0.08)  # type: ignore[union-attr, call-arg]
    for index, panel in enumerate(panels):
        if panel:
            draw(made.add_subplot(down, across, index + 1), panel)
    if lines:
        made.suptitle("\n".join(lines), x=0.1 / width, ha="left", fontsize=11, **_literal())
    return made


def checked_axes(ax: Any) -> list[Axes]:
    axes = list(np.ravel(np.array(ax, dtype=object)))
    if not axes or not all(isinstance(each, Axes) for each in axes):
        raise ModelError(f"ax= takes Matplotlib axes, as from plt.subplots(), not {ax!r:.60}.")
    return axes


def svg(panel: Panel) -> bytes:
    """The same panel always gives the same bytes. Its text stays text, for the browser to set."""
    made, picture = Figure(figsize=(4.3, 3.2)), io.BytesIO()
    with (
        matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "thetahat"}),
        warnings.catch_warnings(),
    ):
        warnings.filterwarnings("ignore", "Glyph .* missing from|Matplotlib currently does not support")
        draw(made.add_axes((0.17, 0.14, 0.79, 0.76)), panel)  # the same margins, so that neighbours line up
        made.savefig(picture, format="svg", metadata=dict.fromkeys(["Date", "Creator", "Format", "Type"]))
    return picture.getvalue()
