"""Survival, quantile and return-level curves. A band joins the fit's own intervals at a few knots."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.interpolate import PchipInterpolator
from scipy.special import expit, logit

from thetahat._api.estimates import Estimate
from thetahat._api.plots.distribution import shown_range, staircase, stepped
from thetahat._api.plots.empirical import Empirical
from thetahat._api.plots.laws import Laws
from thetahat._api.plots.scene import Scene, spread, tail_ranks
from thetahat._api.result import Fit
from thetahat.arrays import Floats
from thetahat.diagnostics.assessment import Assessment
from thetahat.diagnostics.choice import choose
from thetahat.errors import DataError, ModelError
from thetahat.inference.quantity import Quantity
from thetahat.model.prediction import arguments_at
from thetahat.model.tables import Table, is_table
from thetahat.present.panels import (
    OBSERVED,
    SERIES,
    Axis,
    Band,
    Line,
    Mark,
    Panel,
    Points,
    band_limits,
    padded,
    percent,
)

_KNOTS, _FEWEST_MATCHES = 9, 5


@dataclass(frozen=True)
class _Curve:
    """The distribution at one setting of the covariates, and the data there if there are enough."""

    at: dict[str, Any] | None
    label: str
    colour: str
    laws: Laws
    rows: Any
    data: Empirical | None


def _settings(at: Any) -> list[dict[str, Any]]:
    if isinstance(at, list | tuple) and at and all(isinstance(item, Mapping) for item in at):
        return [dict(item) for item in at]
    if not is_table(at):
        raise DataError("at= takes a dict of covariates, a list of such dicts, or a data frame.")
    if not isinstance(at, Mapping):
        table = Table(at)
        at = {name: table.series(name).tolist() for name in table.names}
    lengths = {len(values) for values in at.values() if np.ndim(values)} or {1}
    if len(lengths) > 1 or 0 in lengths:
        raise DataError("The lists in at= need one and the same length, with a value for each curve.")
    return [
        {name: [*values][row] if np.ndim(values) else values for name, values in at.items()}
        for row in range(lengths.pop())
    ]


def _curves(scene: Scene, at: Any) -> list[_Curve]:
    model, curves = scene.model, []
    settings: Sequence[dict[str, Any] | None] = [None] if at is None else _settings(at)
    if len(settings) > len(SERIES):
        raise ModelError(f"at= has {len(settings):,} rows, but a plot holds at most {len(SERIES)} curves.")
    for setting, colour in zip(settings, SERIES, strict=False):
        scene.fit.sf(0, setting)  # which explains what is missing
        arguments, _ = arguments_at(model, scene.fit._fitted.parameters, setting or {})
        if model.family.known and np.isnan(arguments[-1]).all():
            raise DataError("These curves need the number of trials: give it in at=.")
        shown = {name: value for name, value in (setting or {}).items() if name in scene.covariates}
        rows = np.ones(model.rows, bool)
        for name, value in shown.items():
            rows &= (scene.column(name) == value).to_numpy(bool)
        comparable = (
            model.origin.offset is None and "trials" not in model.columns and np.size(scene.laws.high) == 1
        )
        comparable &= scene.has_late_entries or np.size(scene.laws.low) == 1
        enough = rows.all() or scene.weights[rows].sum() >= _FEWEST_MATCHES
        label = ", ".join(
            f"{name} = {value:{'g' * isinstance(value, float)}}" for name, value in shown.items()
        )
        data = scene.empirical_of(rows, by_entry=True) if comparable and enough else None
        curves.append(_Curve(setting, label or "fitted", colour, Laws(model.family, arguments), rows, data))
    return curves


def _untruncated(scene: Scene, curve: _Curve, levels: Floats) -> Floats:
    """The data's cdf as part of the whole distribution. What truncation hides is taken from the fit."""
    entry = np.broadcast_to(scene.laws.low, scene.model.rows)[curve.rows].min()
    low, high = curve.laws.cdf(np.array([entry, np.max(scene.laws.high)]))
    return low + (high - low) * levels  # type: ignore[no-any-return]


def _affordable_method(fit: Fit, quantities: Sequence[Quantity]) -> str:
    """The default intervals, unless they would take a simulation at each knot."""
    if fit._estimation.estimator.prior:
        return "auto"

    def question(assessment: Assessment) -> str:
        if all(choose(assessment, quantity).method != "calibrated" for quantity in quantities):
            return "auto"
        return "sandwich" if assessment.misfits else "profile"

    return fit._ask(question)


def _band(
    scene: Scene,
    estimates: Sequence[Estimate],
    level: float,
    method: str | None,
    where: Callable[[Floats], Floats],
) -> tuple[Callable[[Floats], Floats], str]:
    """A function from the curve's values to the band's two ends there, and the band's label.

    On the link scale the ends are smooth functions of `where(values)`, so that few knots will do.
    """
    fit, quantities = scene.fit, [item._quantity for item in estimates]
    if not fit.params:
        return lambda values: np.array([values, values]), ""
    intervals = fit._intervals(quantities, level, method or _affordable_method(fit, quantities))
    link, centres = estimates[0]._quantity.domain.link, np.array([item.value for item in estimates])
    gaps = link.forward(np.array([[*each] for each in intervals]).T) - link.forward(centres)
    knots, first = np.unique(where(centres), return_index=True)
    knots, gaps = knots[np.isfinite(knots)], gaps[:, first[np.isfinite(knots)]]

    def ends(values: Floats) -> Floats:
        found = np.full((2, len(values)), np.nan)
        for end, gap in zip(found, gaps if len(knots) else (), strict=False):
            places, known = where(values).clip(knots[0], knots[-1]), np.isfinite(gap)
            end[:] = gap[abs(places[:, None] - knots).argmin(axis=1)]
            if known.sum() > 1:
                smooth = PchipInterpolator(knots[known], gap[known])(places)
                end[np.isfinite(end)] = smooth[np.isfinite(end)]
        return link.inverse(link.forward(values) + found)  # type: ignore[no-any-return]

    methods = {each.method for each in intervals} - {"none"}
    label = f"{percent(level)} band" + "".join(f", {name}" for name in methods) * (len(methods) == 1)
    return ends, label * bool(methods)


def _survival_band(
    scene: Scene, curve: _Curve, times: Floats, level: float, method: str | None
) -> tuple[Floats, Floats, str]:
    """The chance of a value above each time, the band's ends, and its label."""
    chances = np.exp(curve.laws.log_tails(times)[1])
    if not len(inner := np.flatnonzero((chances > 1e-9) & (chances < 1 - 1e-6))):
        return chances, np.array([chances, chances]), ""
    first, last = logit(chances[inner[[0, -1]]])
    wanted = np.linspace(min(first, max(5, last + 4)), max(last, min(-9, first - 4)), _KNOTS)
    knots = np.unique(times[inner[abs(logit(chances[inner]) - wanted[:, None]).argmin(axis=1)]])
    ends, label = _band(
        scene, [scene.fit.sf(time, curve.at) for time in knots.tolist()], level, method, logit
    )
    return chances, ends(chances), label


def _with_one_label(bands: Sequence[Band]) -> list[Mark]:
    """Bands first, and their label once."""
    labels = {band.label for band in bands if band.label}
    label = labels.pop() if len(labels) == 1 else next(iter(labels), "").split(",")[0]
    return [replace(band, label=label * (index == 0)) for index, band in enumerate(bands)]


def survival(scene: Scene, *, at: Any = None, level: float = 0.95, method: str | None = None) -> Panel:
    limits, discrete = shown_range(scene), scene.model.family.support.discrete
    times = np.unique(np.floor(scene.grid(*limits))) if discrete else scene.grid(*limits)
    curves, bands = _curves(scene, at), []
    marks: list[Mark] = []
    for index, curve in enumerate(curves):
        chances, ends, label = _survival_band(scene, curve, times, level, method)
        x, (y, low, high) = times, (chances, *ends)
        if discrete:
            x, (y, low, high) = stepped(times, y)[0], (stepped(times, part)[1] for part in (y, low, high))
        bands.append(Band(x, low, high, label, curve.colour))
        marks.append(Line(x, y, curve.label, curve.colour))
        if curve.data:
            colour, is_last = OBSERVED if len(curves) == 1 else curve.colour, index == len(curves) - 1
            x, levels = staircase(curve.data, limits)
            marks.append(
                Line(x, 1 - _untruncated(scene, curve, levels), curve.data.name * is_last, colour, width=1)
            )
            stops = scene.low[curve.rows & (scene.high == np.inf)]
            if len(stops := np.sort(stops)[spread(len(stops), 200)]):
                heights = 1 - _untruncated(scene, curve, curve.data.cdf(stops))
                marks.append(Points(stops, heights, "censored" * is_last, colour, "|"))
    least = min(np.nanmin(mark.y, initial=1) for mark in marks if isinstance(mark, Line))
    chance = Axis("probability of a larger value", limits=padded(max(0, 2 * least - 1), 1, share=0.03))
    return Panel("Survival", scene.axis(limits), chance, _with_one_label(bands) + marks)


def _quantile_band(
    scene: Scene, curve: _Curve, levels: Floats, level: float, method: str | None
) -> tuple[Floats, Floats, str]:
    values = curve.laws.quantile(levels)
    if scene.model.family.support.discrete:  # a count's quantile is where the tail's chance crosses
        most = values[-1] + 3 * (values[-1] - values[0]) + 10
        least = max(scene.model.family.support.low, values[0] - (values[-1] - values[0]))
        counts = np.unique(np.floor(np.linspace(least, most, 2000)))
        _, chances, label = _survival_band(scene, curve, counts, level, method)
        crossings = (chances[:, None] > 1 - levels[:, None]).sum(axis=2)
        return values, np.append(counts, np.inf)[crossings], label
    knots = levels[np.linspace(0, len(levels) - 1, _KNOTS).astype(int)].tolist()
    estimates = [scene.fit.quantile(knot, curve.at) for knot in knots]
    ends, label = _band(scene, estimates, level, method, lambda at: np.interp(at, values, logit(levels)))
    return values, ends(values), label


def _quantiles(
    scene: Scene,
    title: str,
    axis: Axis,
    place: Callable[[Floats], Floats],
    levels: Floats,
    at: Any,
    level: float,
    method: str | None,
) -> Panel:
    """`place` takes levels to positions along the axis."""
    curves, bands, shown, reached = _curves(scene, at), [], [], []
    marks: list[Mark] = []
    for index, curve in enumerate(curves):
        values, ends, label = _quantile_band(scene, curve, levels, level, method)
        bands.append(Band(place(levels), ends[0], ends[1], label, curve.colour))
        marks.append(Line(place(levels), values, curve.label, curve.colour))
        shown.append(values)
        reached.append(ends)
        if data := curve.data:
            kept = tail_ranks(data.middles)
            middles, values = _untruncated(scene, curve, data.middles[kept]), data.high[kept]
            seen = (data.low[kept] == values) & (middles >= levels[0]) & (middles <= levels[-1])
            colour = OBSERVED if len(curves) == 1 else curve.colour
            name = data.name * (index == len(curves) - 1)
            marks += [Points(place(middles[seen]), values[seen], name, colour)] if seen.any() else []
            shown.append(values[seen])
    body = np.concatenate(shown)
    scale = scene.scale if body.min() > 0 else "linear"
    limits = band_limits(body, np.array(reached), scale)
    y = Axis(scene.response, scale, limits, scene.model.family.support.discrete)
    return Panel(title, axis, y, _with_one_label(bands) + marks, legend="upper left")


def quantile(scene: Scene, *, at: Any = None, level: float = 0.95, method: str | None = None) -> Panel:
    least = min(0.005, max(0.4 / scene.model.rows, 1e-4))
    levels = expit(np.linspace(logit(least), -logit(least), 601))
    axis = Axis("probability", "logit", (least, 1 - least))
    return _quantiles(scene, "Quantiles", axis, np.asarray, levels, at, level, method)


def return_level(
    scene: Scene,
    *,
    at: Any = None,
    level: float = 0.95,
    method: str | None = None,
    longest: float | None = None,
) -> Panel:
    """The value that one observation in so many exceeds, on average."""
    if longest is None:
        longest = min(max(1000, 10 ** np.ceil(np.log10(3 * scene.model.n))), 1e12)
    if not (isinstance(longest, int | float | np.number) and 2 <= longest <= 1e12):
        raise ModelError(f"longest= takes a return period from 2 to 1e12, not {longest!r}.")
    levels = expit(np.linspace(logit(0.005), np.log(longest - 1), 601))
    axis = Axis("return period", "log", (0.95, longest))
    return _quantiles(
        scene, "Return levels", axis, lambda levels: 1 / (1 - levels), levels, at, level, method
    )
