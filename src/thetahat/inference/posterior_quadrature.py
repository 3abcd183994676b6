"""A quantity's posterior law by quadrature, for one or two parameters.

The plane is ruled with lines along which the quantity changes fastest. Its law is then a smooth
mixture of its laws on the lines, however strongly the parameters are correlated.
"""

from dataclasses import replace

import numpy as np

from thetahat.arrays import Floats, Ints
from thetahat.calculus.program import FIRST
from thetahat.inference.marginals import Cells, Law
from thetahat.inference.panels import Panels, integrate
from thetahat.inference.posterior_density import NoPosterior, PosteriorDensity
from thetahat.inference.quantity import Quantity

_BREAKS = np.array([-8.0, -4, 0, 4, 8])
_CELLS, _MOST_VALUES = 2**17, 5_000_000
_UNSETTLED = (
    "The posterior is too rough or too widely spread for quadrature to settle, and may be improper. "
    "Give every parameter a proper prior."
)
_MOST_DOUBT = 1e-3  # the share of the mass that may stay unresolved, as it does beside an infinite edge
_FAINT_LINE = 7.0  # below the peak by this log, a line needs only absolute accuracy


def _axes(density: PosteriorDensity, quantity: Quantity) -> Floats:
    """One standard deviation along the lines, then across them."""
    root: Floats = np.asarray(np.linalg.cholesky(density.covariances[0]), np.float64)
    if density.size == 1:
        return root
    slope = np.nan_to_num(quantity.jets(density.model, density.peaks[:1], FIRST)[1][0] @ root)
    angle = np.arctan2(slope[1], slope[0])
    turn: Floats = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
    return turn @ root.T


def _breaks(density: PosteriorDensity, axes: Floats) -> list[Floats]:
    """For each axis, the ends of first panels that leave no peak between nodes."""
    to_axes = np.linalg.inv(axes)
    centres = (density.peaks - density.peaks[0]) @ to_axes
    widths = np.sqrt(np.einsum("ia,pij,ja->pa", to_axes, density.covariances, to_axes))
    ends = centres[:, :, None] + widths[:, :, None] * _BREAKS
    return [np.unique(ends[:, axis].round(9)) for axis in range(density.size)]


def _ruled(density: PosteriorDensity, axes: Floats) -> tuple[Panels, Floats, float]:
    """Panels whose masses add up to 1, each line's origin, and the share of the mass in doubt."""
    objective, breaks = density.model.objective, _breaks(density, axes)
    tolerance = 1e-10 if density.size == 1 else 1e-6 if objective.has_kinks or objective.has_edges else 1e-8
    known: dict[float, tuple[Panels, float]] = {}
    doubts: dict[float, float] = {}

    def origins(places: Floats) -> Floats:
        return density.peaks[0] + places[:, None] * axes[-1]  # type: ignore[no-any-return]

    def log_masses(places: Floats, _: Ints | None = None) -> Floats:
        if len(new := np.setdiff1d(places, list(known))):
            starts = origins(new)
            found, logs = integrate(
                lambda along, lines: density.logs(starts[lines] + along[:, None] * axes[0]),
                breaks[0],
                -_FAINT_LINE - np.log1p(abs(new)),
                tolerance,
            )
            doubts.update(zip(new.tolist(), logs, strict=True))
            for line, (place, log) in enumerate(zip(new.tolist(), found.log_masses(len(new)), strict=True)):
                known[place] = found.take(found.lines == line), log
            if sum(own.logs.size for own, _ in known.values()) > _MOST_VALUES:
                raise NoPosterior(_UNSETTLED)
        return np.array([known[place][1] for place in places.tolist()])

    places, weights, doubt = np.zeros(1), np.ones(1), -np.inf
    if density.size == 2:
        across, [doubt] = integrate(log_masses, breaks[1], np.array([-_FAINT_LINE]), 30 * tolerance)
        places, weights = across.nodes.ravel(), across.weights.ravel()
    total = np.logaddexp.reduce(log_masses(places) + np.log(weights))
    shifts = np.log(weights) - total
    lines = [known[place][0] for place in places.tolist()]
    panels = Panels.joined(
        [replace(own, lines=0 * own.lines + j, logs=own.logs + shifts[j]) for j, own in enumerate(lines)]
    )
    return (
        panels.take((np.exp(panels.logs) * panels.weights).sum(axis=1) > 1e-25),
        origins(places),
        np.exp(doubt - total) + np.exp(shifts + [doubts[place] for place in places.tolist()]).sum(),
    )


def integrated(density: PosteriorDensity, quantity: Quantity) -> Law:
    axes = _axes(density, quantity)
    panels, origins, doubt = _ruled(density, axes)

    def points(along: Floats) -> Floats:
        return (origins[panels.lines, None] + along[:, :, None] * axes[0]).reshape(-1, density.size)  # type: ignore[no-any-return]

    nodes, weights = points(panels.nodes), (np.exp(panels.logs) * panels.weights).ravel()
    density.refuse_mass_at_walls(nodes, weights)
    if not doubt < _MOST_DOUBT:
        raise NoPosterior(_UNSETTLED)
    edges, heights, masses = panels.cells(int(np.clip(_CELLS // len(panels.lines), 16, 1024)))
    values = density.linked(quantity, points(edges)).reshape(edges.shape)
    left, right = values[:, :-1], values[:, 1:]
    tilts = np.nan_to_num(2 * np.diff(heights) / (heights[:, 1:] + heights[:, :-1])) * np.sign(right - left)
    kept = (masses > 0) & ~np.isnan(tilts)
    low, high = np.minimum(left, right)[kept], np.maximum(left, right)[kept]
    cells = Cells(low, high, masses[kept] / masses[kept].sum(), tilts[kept])
    return Law(quantity.domain, density.linked(quantity, nodes), weights, cells)
