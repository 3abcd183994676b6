"""Plots of the likelihood itself, which need no rows: profiles, regions and the Newton path."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from thetahat._api.estimates import CountQuantile, Estimate
from thetahat.arrays import Floats
from thetahat.errors import ModelError
from thetahat.inference.curves import Profile
from thetahat.inference.delta import delta
from thetahat.inference.laws import two_sided_quantile
from thetahat.model.measures import pass_cost
from thetahat.model.penalised import unpenalised
from thetahat.present.likelihood_panels import parameter_axis, profile_panel, refined, region_panel
from thetahat.present.panels import (
    APPROXIMATE,
    GUIDE,
    Axis,
    Contours,
    Line,
    Mark,
    Panel,
    Points,
    Rule,
    padded,
    percent,
)
from thetahat.resampling.chunks import checked_count

if TYPE_CHECKING:
    from thetahat._api.result import Fit

_GRID_WORK = 10_000_000  # in the units of `pass_cost`


def cost(fit: Fit) -> float:
    return pass_cost(unpenalised(fit._fitted.model))


def has_peak(fit: Fit) -> bool:
    return bool(fit._fitted.solution.settled[0] and not fit._estimation.estimator.correlation)


def _side(fit: Fit, points: int | None, most: int, dimensions: int) -> int:
    """The points along a side of a grid. A kink or an edge needs all that it can get."""
    if points is not None:
        return checked_count("points", points, 3, 1000)
    return int(np.clip((_GRID_WORK / cost(fit)) ** (1 / dimensions), 7, most)) | 1


def _objective_name(fit: Fit) -> str:
    estimation = fit._estimation
    return (
        "posterior"
        if estimation.estimator.prior
        else "penalised likelihood"
        if estimation.penalised
        else "likelihood"
    )


def _estimate(fit: Fit, of: Any) -> Estimate:
    quantity = fit._quantity(of)
    return of if isinstance(of, CountQuantile) else Estimate(fit, quantity)


def _require_peak(fit: Fit) -> None:
    if not fit._fitted.solution.settled[0]:
        raise ModelError(
            "This fit reached no maximum to profile from. Plot 'path' or 'likelihood' to see why."
        )


def _curve(estimate: Estimate, count: int, reach: Sequence[float] = ()) -> Profile:
    """The profile out to the values in `reach`, without most of a stretch where it has gone flat."""
    curve, domain = estimate.profile(points=count), estimate._quantity.domain
    values, link = curve.values, domain.link
    ends, flat = link.forward(values[[0, -1]]), curve.deviance < 0.01
    reached = link.forward(np.array([value for value in reach if domain.low < value < domain.high]))
    if flat[0] != flat[-1] and flat.mean() > 0.3:
        side = int(flat[-1])
        closed = (min if side else max)([ends[1 - side], *reached])
        if np.isfinite(limit := (domain.low, domain.high)[side]):
            return estimate.profile(limit + (link.inverse(closed) - limit) * np.linspace(1e-6, 1, count))
        knee = link.forward(values[flat][side - 1])
        return estimate.profile(link.inverse(np.linspace(closed, knee + (knee - closed) / 3, count)))
    if ((reached < ends[0]) | (reached > ends[1])).any():
        low, high = padded(min(ends[0], *reached), max(ends[1], *reached))
        return estimate.profile(link.inverse(np.linspace(low, high, count)))
    return curve


def profile(
    fit: Fit, of: Any, *, level: float = 0.95, method: str = "auto", points: int | None = None
) -> Panel:
    _require_peak(fit)
    estimate = _estimate(fit, of)
    interval = estimate.interval(level, method)
    curve = _curve(estimate, _side(fit, points, 61, 1), [*interval])
    return profile_panel(curve, level, interval, _objective_name(fit))


def _falls(fit: Fit, changes: dict[int, Floats]) -> Floats:
    """The fall in log-likelihood from the estimate, as some parameters take other values."""
    fitted, shape = fit._fitted, next(iter(changes.values())).shape
    parameters = np.tile(fitted.parameters, (int(np.prod(shape)), 1))
    for position, values in changes.items():
        parameters[:, position] = values.ravel()
    owners = np.zeros(len(parameters), np.int64)
    values = fitted.model.objective.values(fitted.model.working(parameters, owners), owners)
    return (fitted.loglik - values).reshape(shape)


def _around(fit: Fit, position: int, visited: Any, count: int) -> Floats:
    """Values that take in those visited and a few standard errors, evenly spaced on the link scale."""
    fitted, domain = fit._fitted, fit._fitted.model.domains[position]
    centre, error = (
        domain.link.forward(fitted.parameters[position]),
        np.array(list(fit.se.values()))[position],
    )
    half = 3 * error / domain.slope(fitted.parameters[position])
    if not 0 < half < np.inf:
        half = max(abs(centre) / 4, 1 if domain.link.name != "identity" or centre == 0 else 0)
    ends = np.append(domain.link.forward(np.array(visited, float)), [centre - half, centre + half])
    ends = ends[np.isfinite(ends)] if np.isfinite(ends).any() else np.array([-30.0, 30.0])
    return domain.link.inverse(np.linspace(*padded(ends.min(), ends.max(), share=0.1), count))  # type: ignore[no-any-return]


def _position(fit: Fit, of: Any) -> int:
    quantity, parameters = fit._quantity(of), fit._assessment.parameters
    if quantity not in parameters:
        raise ModelError(f"This plot is of parameters, which {quantity.name} is not. Plot its 'profile'.")
    return parameters.index(quantity)


def likelihood(fit: Fit, of: Any, *, level: float = 0.95, points: int | None = None) -> Panel:
    """Relative to its maximum; or, with no maximum, the log-likelihood about where the search stopped."""
    fit._estimation.peak("A likelihood curve")
    estimate, count, name = _estimate(fit, of), _side(fit, points, 81, 1), _objective_name(fit)
    title = f"{name.split()[-1].capitalize()} of {estimate.name}"
    if not has_peak(fit):
        x = _around(fit, position := _position(fit, of), [], count)
        heights = fit._fitted.loglik - _falls(fit, {position: x})
        stop = Points([estimate.value], [fit._fitted.loglik], "last point")
        return Panel(
            title,
            parameter_axis(estimate.name, x),
            Axis(f"log-{name}"),
            [Line(x, heights, "others held" * (len(fit.params) > 1)), stop],
        )
    curve = _curve(estimate, count)
    x, several = refined(curve.values, 0), len(fit.params) > 1
    marks: list[Mark] = [Line(x, np.exp(-refined(curve.deviance, 0) / 2), "profile" * several)]
    if several and estimate._quantity in fit._assessment.parameters and not fit._estimation.estimator.bias:
        held = refined(_falls(fit, {_position(fit, of): curve.values}), 0)
        marks.append(Line(x, np.exp(-held), "others held", GUIDE, dashed=True, width=1.4))
    marks.append(Rule("y", float(np.exp(-(two_sided_quantile(level) ** 2) / 2)), f"{percent(level)} cut-off"))
    return Panel(title, parameter_axis(estimate.name, x), Axis(f"relative {name}", limits=(0, 1.05)), marks)


def _wald_outline(fit: Fit, pair: list[Estimate], cutoff: float) -> Floats | None:
    """An ellipse on the link scales."""
    linear = [delta(fit._fitted, item._quantity) for item in pair]
    slopes = np.array([item.slopes[0] for item in linear])
    cov = slopes @ fit._estimation.covariance.working @ slopes.T
    if any(item.meaningless[0] for item in linear) or not (np.isfinite(cov).all() and cov.diagonal().all()):
        return None
    errors, turn = np.sqrt(cov.diagonal()), np.linspace(0, 2 * np.pi, 200)
    phases = (0, np.arccos(np.clip(cov[0, 1] / errors.prod(), -1, 1)))
    return np.array(
        [
            item._quantity.domain.link.inverse(
                part.centre[0] + np.sqrt(cutoff) * error * np.cos(turn + phase)
            )
            for item, part, error, phase in zip(pair, linear, errors, phases, strict=True)
        ]
    )


def region(fit: Fit, x: Any, y: Any, *, level: float = 0.95, points: int | None = None) -> Panel:
    _require_peak(fit)
    pair = [_estimate(fit, x), _estimate(fit, y)]
    found = fit.region(pair[0], pair[1], level, _side(fit, points, 41, 2))
    centre = np.array([item.value for item in pair])
    return region_panel(found, centre, _wald_outline(fit, pair, found.cutoff))


def convergence(fit: Fit) -> Panel:
    """The Newton decrement by step; or the log-likelihood, where there is no top to measure from."""
    trace = fit.trace
    steps, heights = np.arange(len(trace)), np.sqrt(np.maximum([step.decrement for step in trace], 1e-32))
    y = Axis("standard errors from the top", "log")
    if not (fit._fitted.solution.settled[0] and np.isfinite(heights).all()):
        heights, y = np.array([step.loglik for step in trace]), Axis("log-likelihood")
    x = Axis("Newton step", limits=padded(0, max(steps[-1], 1)), whole=True)
    return Panel("Convergence", x, y, [Line(steps, heights), Points(steps, heights)])


def path(fit: Fit, *of: Any, points: int | None = None) -> Panel:
    """The Newton steps over the log-likelihood, with any other parameters held at their estimates."""
    fit._estimation.peak("The Newton path")
    positions, count = [_position(fit, item) for item in of], _side(fit, points, 81, len(of))
    if len(set(positions)) < len(positions):
        raise ModelError("A path needs two different parameters.")
    names = [list(fit.params)[position] for position in positions]
    steps = [np.array([step.params[name] for step in fit.trace]) for name in names]
    grids = [
        _around(fit, position, visited, count) for position, visited in zip(positions, steps, strict=True)
    ]
    falls = refined(_falls(fit, dict(zip(positions, np.meshgrid(*grids), strict=True))), *range(len(of)))
    grids = [refined(grid, 0) for grid in grids]
    axes = [parameter_axis(name, grid) for name, grid in zip(names, grids, strict=True)]
    marks: list[Mark]
    if len(of) == 1:
        steps.append(fit._fitted.loglik - _falls(fit, {positions[0]: steps[0]}))
        marks = [Line(grids[0], fit._fitted.loglik - falls)]
        axes.append(Axis(f"log-{_objective_name(fit)}"))
    else:
        deepest = max(np.quantile(falls[np.isfinite(falls)], 0.9) if np.isfinite(falls).any() else 0, 2)
        depths = [float(f"{depth:.1g}") for depth in np.geomspace(max(0.5, deepest / 1000), deepest, 6)]
        marks = [Contours(grids[0], grids[1], falls, {depth: f"\N{MINUS SIGN}{depth:g}" for depth in depths})]
    count = len(steps[0]) - 1
    marks += [
        Line(steps[0], steps[1], f"{count} step{'s' * (count != 1)}", APPROXIMATE, width=1.4),
        Points(steps[0][1:], steps[1][1:], colour=APPROXIMATE),
        Points(steps[0][:1], steps[1][:1], "start", APPROXIMATE, hollow=True),
        Points(steps[0][-1:], steps[1][-1:], "estimate" if has_peak(fit) else "last point"),
    ]
    return Panel("Newton path", axes[0], axes[1], marks, "others held" * (len(fit.params) > len(of)))
