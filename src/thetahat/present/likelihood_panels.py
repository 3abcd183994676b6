"""Panels of a likelihood's shape: profiles and regions."""

import math

import numpy as np
from scipy.interpolate import CubicSpline

from thetahat.arrays import Floats
from thetahat.inference.curves import Profile, Region
from thetahat.inference.intervals import Interval
from thetahat.inference.laws import two_sided_quantile
from thetahat.present.panels import (
    APPROXIMATE,
    OBSERVED,
    Axis,
    Contours,
    Corner,
    Line,
    Mark,
    Panel,
    Points,
    Rule,
    Scale,
    percent,
)

_COARSE, _FINE = 20, 61


def refined(values: Floats, *axes: int) -> Floats:
    """A coarse grid's values on a fine one. Only large fits get coarse grids, and they are smooth."""
    for axis in axes:
        if (count := values.shape[axis]) < _COARSE:
            fine, coarse = np.linspace(0, count - 1, _FINE), np.arange(count)
            if np.isfinite(values).all():
                values = CubicSpline(coarse, values, axis)(fine)
            else:
                values = np.take(values, fine.round().astype(int), axis)
    return values


def parameter_axis(name: str, values: Floats) -> Axis:
    """Logarithmic where the values span orders of magnitude, and are spaced to suit."""
    finite = values[np.isfinite(values)]
    low, high = (float(finite.min()), float(finite.max())) if len(finite) else (0.0, 0.0)
    scale: Scale = "log" if 0 < 30 * low < high and np.median(finite) < high / 3 else "linear"
    return Axis(name, scale, (low, high) if low < high else (None, None))


def _open_corner(deviance: Floats, axis: Axis, values: Floats, top: float) -> Corner:
    """Inside a wide curve, or beside a narrow one; never low, where the interval lies."""
    if np.isnan(deviance).all():
        return "best"
    places = np.log(values) if axis.scale == "log" else values
    trough = (places[np.nanargmin(deviance)] - places.min()) / (np.ptp(places) or 1)
    if np.nanmax(deviance) < 3 * top:
        return "upper center"
    return "upper left" if trough > 0.5 else "upper right"


def profile_panel(profile: Profile, level: float, interval: Interval | None, of: str = "likelihood") -> Panel:
    values, cutoff = refined(profile.values, 0), two_sided_quantile(level) ** 2
    top, axis = max(9, 1.5 * cutoff), parameter_axis(profile.name, values)
    deviance = np.minimum(refined(profile.deviance, 0), 100 * top)
    marks: list[Mark] = [Line(values, deviance, "profile")]
    if np.isfinite(profile.parabola).any():
        marks.append(Line(values, refined(profile.parabola, 0), "Wald", APPROXIMATE, dashed=True, width=1.4))
    marks.append(Rule("y", cutoff, f"{percent(level)} cut-off"))
    if interval and not math.isnan(interval.low):
        ends = np.clip([*interval], np.nanmin(values), np.nanmax(values))
        marks.append(Line(ends, [-0.05 * top] * 2, f"{interval.method} interval", OBSERVED, width=3))
    fall = Axis(f"twice the fall in log-{of}", limits=(-0.1 * top, top))
    return Panel(
        f"Profile of {profile.name}", axis, fall, marks, legend=_open_corner(deviance, axis, values, top)
    )


def region_panel(region: Region, centre: Floats, ellipse: Floats | None) -> Panel:
    """`ellipse` is the Wald region's outline, as (2, points)."""
    x, y = refined(region.x, 0), refined(region.y, 0)
    inner = [level for level in (0.5, 0.8) if level < region.level - 0.04]
    levels = [*inner, region.level]
    deviance = refined(region.deviance, 0, 1)
    marks: list[Mark] = [Contours(x, y, deviance, {-2 * math.log1p(-level): "" for level in levels})]
    marks.append(Line([], [], ", ".join(map(percent, levels)), width=0.8))
    if ellipse is not None:
        label = f"{percent(region.level)} Wald"
        marks.append(Line(ellipse[0], ellipse[1], label, APPROXIMATE, dashed=True, width=1.4))
    marks.append(Points(centre[:1], centre[1:]))
    axes = parameter_axis(region.names[0], x), parameter_axis(region.names[1], y)
    rises = deviance[-1, 0] > deviance[-1, -1]
    return Panel("Joint region", *axes, marks, legend="upper left" if rises else "upper right")
