"""Which panels a kind of plot is made of, and which make a fit's overview."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import islice
from typing import TYPE_CHECKING, Any

import numpy as np

from thetahat._api.plots import distribution, qq, residuals, surface, tails
from thetahat._api.plots.scene import Scene, has_data
from thetahat.errors import ModelError, unknown_name
from thetahat.inference.estimation import named
from thetahat.inference.laws import checked_level
from thetahat.present.panels import Panel

if TYPE_CHECKING:
    from thetahat._api.result import Fit

_OF_THE_DATA: dict[str, Callable[..., Panel]] = {
    "density": distribution.density,
    "cdf": distribution.cdf,
    "qq": qq.qq,
    "residuals": residuals.residuals,
    "fitted": residuals.fitted,
    "survival": tails.survival,
    "quantile": tails.quantile,
    "return_level": tails.return_level,
}
_OF_THE_LIKELIHOOD: dict[str, Callable[..., Panel]] = {
    "profile": surface.profile,
    "likelihood": surface.likelihood,
    "region": surface.region,
    "path": surface.path,
    "convergence": surface.convergence,
}
KINDS = ("overview", *_OF_THE_DATA, *_OF_THE_LIKELIHOOD)
_MOST_PANELS, _OVERVIEW_PANELS = 12, 6
_AFFORDABLE_PROFILE = 5_000_000  # in the units of `pass_cost`


def _leading(fit: Fit, count: int) -> list[str]:
    """Parameters in their own order: those with findings first, and intercepts last."""
    flagged = {finding.parameter for finding in fit.findings} if len(fit.params) > count else set()
    chosen = sorted(fit.params, key=lambda name: (name not in flagged, name.endswith("Intercept")))[:count]
    return [name for name in fit.params if name in chosen]


def _has_laws(scene: Scene) -> bool:
    return all(np.isfinite(argument).all() for argument in scene.laws.arguments)


def _groups(scene: Scene) -> dict[str, list[Any]] | None:
    """The settings at which survival curves show all the rows: none, or the levels of one factor."""
    model = scene.model
    if "right" not in model.kinds or model.origin.offset is not None or model.family.known:
        return None
    levels = {name: sorted(scene.column(name).unique().tolist()) for name in scene.covariates[:1]}
    return levels if len(scene.covariates) < 2 and all(len(each) < 5 for each in levels.values()) else None


def _data_overview(fit: Fit, level: float) -> Iterator[Panel]:
    if not has_data(fit) or not _has_laws(scene := Scene(fit)):
        return
    if not fit._fitted.solution.settled[0]:
        yield residuals.fitted(scene) if scene.covariates else distribution.cdf(scene)
        return
    groups = _groups(scene)
    if scene.covariates:
        yield (
            tails.survival(scene, at=groups, level=level) if groups else residuals.fitted(scene, level=level)
        )
        yield qq.qq(scene, level=level)
        yield residuals.residuals(scene, level=level)
    else:
        yield distribution.density(scene)
        yield qq.qq(scene, level=level)
        yield distribution.cdf(scene) if groups is None else tails.survival(scene, level=level)


def overview(fit: Fit, *, level: float = 0.95, most: int = _OVERVIEW_PANELS) -> list[Panel]:
    """The data beside the fit, then the likelihood's shape; or what became of a search that failed."""
    panels = list(islice(_data_overview(fit, level), most))
    if not fit.params or fit._estimation.estimator.correlation or len(panels) == most:
        return panels
    if not surface.has_peak(fit):
        panels.append(surface.convergence(fit))
        return panels + [surface.likelihood(fit, name) for name in _leading(fit, min(most - len(panels), 4))]
    is_off_peak = fit._estimation.estimator.bias and not fit._estimation.penalised
    if is_off_peak or surface.cost(fit) > _AFFORDABLE_PROFILE:
        return panels or [surface.convergence(fit)]
    panels += [surface.profile(fit, name, level=level) for name in _leading(fit, most - len(panels))]
    if len(panels) < most and len(fit.params) == 2 and fit._fitted.is_regular:
        panels.append(surface.region(fit, *fit.params, level=level))
    return panels


def _check_options(kind: str, make: Callable[..., Any], options: Mapping[str, Any]) -> None:
    parameters = inspect.signature(make).parameters.values()
    known = [item.name for item in parameters if item.kind is item.KEYWORD_ONLY and item.name != "most"]
    for name in options:
        if name not in known:
            raise ModelError(unknown_name(f"option of the {kind} plot", name, ["ax", *known]))
    if "level" in options:
        checked_level(options["level"])


def panels_of(
    fit: Fit, kind: str, of: Sequence[Any], options: Mapping[str, Any], room: int | None
) -> list[Panel]:
    """`room` is the number of axes that the user gave."""
    make: Callable[..., Any] = {**_OF_THE_DATA, **_OF_THE_LIKELIHOOD}.get(kind, overview)
    _check_options(kind, make, options)
    if of and (kind not in _OF_THE_LIKELIHOOD or kind == "convergence"):
        raise ModelError(f"The {kind} plot takes no parameter. Give its options by keyword.")
    if kind == "overview":
        return overview(fit, **options, most=room or _OVERVIEW_PANELS)
    if kind in _OF_THE_DATA:
        if not _has_laws(scene := Scene(fit)):
            raise ModelError(
                "This fit has no finite distribution to draw. Plot 'likelihood', and see fit.findings."
            )
        return [make(scene, **options)]
    if not fit.params:
        raise ModelError(f"Every parameter is fixed, so there is no {kind} to plot.")
    if kind == "convergence" or (kind == "path" and not of and len(fit.params) > 2):
        return [surface.convergence(fit)]
    if kind in ("region", "path"):
        of = of or _leading(fit, 2)
        if len(of) > 2 or (kind == "region" and len(of) < 2):
            raise ModelError(f"The {kind} plot takes two parameters, as in fit.plot({kind!r}, 'a', 'b').")
        return [make(fit, *of, **options)]
    if len(of) > (room or _MOST_PANELS):
        raise ModelError(
            f"{len(of)} quantities need as many axes, but there is room for {room or _MOST_PANELS}."
        )
    return [make(fit, item, **options) for item in of or _leading(fit, room or _MOST_PANELS)]


def kind_named(kind: object) -> str:
    if isinstance(kind, str):
        kind = kind.casefold().replace("q-q", "qq").replace("-", "_").replace(" ", "_")
    return "overview" if kind is None else named("plot", kind, KINDS)
