"""One batched, safeguarded Newton loop, with a status for each problem. This layer knows no statistics."""

from thetahat.solver.corners import follow_smoothing, hold_corners
from thetahat.solver.differences import NumericalJets
from thetahat.solver.loop import Jets, Solution, Values, newton
from thetahat.solver.status import Status
from thetahat.solver.valleys import follow_valleys

__all__ = [
    "Jets",
    "NumericalJets",
    "Solution",
    "Status",
    "Values",
    "follow_smoothing",
    "follow_valleys",
    "hold_corners",
    "newton",
]
