"""Findings about a likelihood that has no ordinary maximum."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from thetahat.inference.curvature import Curvature
from thetahat.model.protocol import Model
from thetahat.solver import Solution, Status

_RUNAWAY = 12.0  # on a log scale


@dataclass(frozen=True)
class Finding:
    code: str
    parameter: str | None
    message: str


def _listed(names: Sequence[str]) -> str:
    shown = ", ".join(names[:6])
    return shown if len(names) <= 6 else f"{shown} and {len(names) - 6} more"


def _unsettled(model: Model, solution: Solution, curvature: Curvature) -> Finding:
    loglik, status = solution.values[0], solution.status[0]
    moved = np.where(np.isfinite(model.reach[0]), abs(solution.points[0] - solution.starts[0]), 0)
    gradient = solution.jets[0, 1 : 1 + len(moved)]
    # Along a logarithmic spike the slope never fades, however far the search goes.
    spiking = (moved > _RUNAWAY) & ~(abs(gradient) < 0.05)
    steep = np.nan_to_num(abs(gradient) * 1e-9 * abs(solution.points[0])) > 0.05
    if status != Status.INFEASIBLE and (spiking.any() or steep.any()):
        coordinate = np.argmax(moved * spiking if spiking.any() else steep)
        position = int(abs(curvature.jacobian[0, :, coordinate]).argmax())
        name = model.names[position]
        return Finding(
            "unbounded",
            name,
            f"The likelihood has no maximum: it was still rising at {loglik:.6g} with {name} = "
            f"{curvature.values[0, position]:.6g}. The model can fit some rows perfectly. Fix {name}, "
            "treat rounded values as intervals with upper=, or choose a simpler model.",
        )
    return Finding(
        "not_converged",
        None,
        f"The search stopped short of a maximum after {solution.steps[0]} steps, at log-likelihood {loglik:.6g}, "
        "so these are not estimates. Try other values in start=, or a simpler model.",
    )


def irregularities(model: Model, solution: Solution, curvature: Curvature) -> list[Finding]:
    """The findings that the search itself turns up. They cost nothing."""
    if solution.status[0] == Status.CONVERGED and not model.unidentified:
        return []
    if not solution.settled[0]:
        return [_unsettled(model, solution, curvature)]
    findings = []
    ridge = [name for name, flag in zip(model.names, curvature.on_ridge[0], strict=True) if flag]
    for position, name in enumerate(model.names):
        value = curvature.values[0, position]
        if curvature.at_edge[0, position]:
            text = (
                f"{name} = {value:.6g} sits on an edge of the support, where one observation decides it. "
                "A standard error has no meaning there; use a profile interval or an m-out-of-n bootstrap."
            )
            findings.append(Finding("nonregular", name, text))
        elif name in ridge:
            others = [other for other in ridge if other != name]
            cause = (
                f"can trade off against {_listed(others)} with no change in" if others else "has no effect on"
            )
            text = f"{name} {cause} the likelihood, so the data do not determine it. Drop or fix a parameter."
            findings.append(Finding("unidentified", name, text))
        elif curvature.at_limit[0, position] and name in model.coefficients:
            text = (
                f"{name} has no finite estimate: the likelihood keeps rising past {value:.4g}, since some rows can be "
                "predicted perfectly. Use bias='firth', or merge the groups that have no events."
            )
            findings.append(Finding("separation", name, text))
        elif curvature.at_limit[0, position]:
            text = (
                f"{name} runs to the edge of its range (it had reached {value:.4g}), where a simpler model fits "
                "as well. It has no standard error; report a one-sided profile interval, or fit that simpler model."
            )
            findings.append(Finding("boundary", name, text))
    return findings
