"""Findings about a likelihood that has no ordinary maximum."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from thetahat.calculus.program import FIRST
from thetahat.inference.curvature import Curvature
from thetahat.model.protocol import Model
from thetahat.model.rows import FamilyModel
from thetahat.model.spikes import Spike, spike_beside, spike_coordinate
from thetahat.solver import Solution, Status


@dataclass(frozen=True)
class Finding:
    code: str
    parameter: str | None
    message: str


def _listed(names: Sequence[str]) -> str:
    shown = ", ".join(names[:6])
    return shown if len(names) <= 6 else f"{shown} and {len(names) - 6} more"


def _unsettled(model: Model, solution: Solution, curvature: Curvature) -> Finding:
    loglik, size = solution.values[0], solution.points.shape[1]
    coordinate = spike_coordinate(model, solution, 0)
    is_spike = coordinate is not None
    if coordinate is None:
        pulls = solution.jets[0, 1 : 1 + size] ** 2 / abs(solution.hessian[0].diagonal())
        coordinate = int(np.nan_to_num(pulls).argmax())
    position = int(np.nan_to_num(abs(curvature.jacobian[0, :, coordinate])).argmax())
    name, value = model.names[position], curvature.values[0, position]
    start = model.parameters(solution.starts[:1], FIRST)[0][0, position]
    if is_spike and hasattr(model, "prior"):
        text = (
            f"The posterior's density has no highest point: it rises without limit as {name} goes to "
            f"{value:.6g}. A mode is a poor summary here; report the median or mean of fit.posterior()."
        )
        return Finding("unbounded", name, text)
    if is_spike:
        text = (
            f"The likelihood has no maximum: its log was still rising at {loglik:.6g} when {name} had gone "
            f"from {start:.6g} to {value:.6g}, since the model can fit some rows perfectly. Fix {name}, "
            "treat rounded values as intervals with upper=, or choose a simpler model."
        )
        return Finding("unbounded", name, text)
    text = (
        f"The search stopped short of a maximum after {solution.steps[0]} steps, at log-likelihood "
        f"{loglik:.6g}, with {name} = {value:.6g} the least settled, so these are not estimates. "
        "Try other values in start=, or a simpler model."
    )
    return Finding("not_converged", name, text)


def _beside(spike: Spike) -> Finding:
    name = spike.parameter
    if spike.is_heap:
        text = (
            f"{spike.rows:,.0f} rows all equal {spike.value:.6g}, and the likelihood grows without limit as "
            f"{name} closes in on them (its log had passed this fit's by {spike.rise:.3g}). The estimates "
            "are the best local maximum away from that spike. Check those rows for a stuck or censored "
            "reading, and give rounded values as intervals with upper=."
        )
    else:
        text = (
            f"The likelihood grows without limit as {name} nears the least value, {spike.value:.6g} (its log "
            f"gains about {spike.rise:.2g} for each tenfold step closer). The estimates are the local "
            f"maximum away from that spike, which is the useful one. To remove the spike, fix {name}, or "
            "give the values as intervals of their rounding with upper=."
        )
    return Finding("unbounded", name, text)


def _of_parameter(model: Model, curvature: Curvature, position: int, loglik: float) -> Finding | None:
    name, value = model.names[position], curvature.values[0, position]
    if curvature.at_edge[0, position]:
        text = (
            f"{name} = {value:.6g} sits on a corner of the likelihood, such as the support's edge, where "
            "single observations decide it. A standard error has no meaning there; use its interval instead."
        )
        return Finding("nonregular", name, text)
    if curvature.on_ridge[0, position]:
        others = [model.names[j] for j in np.flatnonzero(curvature.on_ridge[0]).tolist() if j != position]
        cause = f"can trade off against {_listed(others)} with no change in" if others else "has no effect on"
        text = (
            f"{name} {cause} the log-likelihood ({loglik:.6g}), so {value:.4g} is one of many values that "
            "fit equally well. Drop or fix a parameter."
        )
        return Finding("unidentified", name, text)
    if not curvature.at_limit[0, position]:
        return None
    domain = model.domains[position]
    if value in (domain.low, domain.high):
        text = (
            f"{name} is estimated at {value:g}, the end of its range (log-likelihood {loglik:.6g}). "
            "It has no standard error there; report its one-sided interval."
        )
        return Finding("boundary", name, text)
    scalars = [other not in model.coefficients for other in model.names]
    if not scalars[position] and not curvature.at_limit[0, scalars].any():
        text = (
            f"{name} has no finite estimate: the likelihood keeps rising past {value:.4g}, since some rows "
            "can be predicted perfectly. Use bias='firth', or merge the groups that have no events."
        )
        return Finding("separation", name, text)
    text = (
        f"{name} runs toward the end of its range (it had reached {value:.4g}) while the log-likelihood "
        f"levels off at {loglik:.6g}, so a simpler, limiting model fits as well. It has no standard error; "
        "report its one-sided interval, or fit that simpler model."
    )
    return Finding("boundary", name, text)


def irregularities(model: Model, solution: Solution, curvature: Curvature) -> list[Finding]:
    """What keeps the first problem's answer from being an ordinary maximum."""
    findings = []
    if solution.status[0] != Status.CONVERGED or model.unidentified:
        with np.errstate(all="ignore"):
            if not solution.settled[0]:
                return [_unsettled(model, solution, curvature)]
            found = [_of_parameter(model, curvature, j, solution.values[0]) for j in range(len(model.names))]
        findings = [finding for finding in found if finding]
    if isinstance(model, FamilyModel) and (spike := spike_beside(model, solution)):
        findings.append(_beside(spike))
    return findings
