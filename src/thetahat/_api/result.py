"""The fit that users hold."""

from thetahat.diagnostics.maxima import irregularities
from thetahat.inference.curvature import Curvature
from thetahat.model.protocol import Model
from thetahat.solver import Solution


class Fit:
    def __init__(self, model: Model, solution: Solution, curvature: Curvature) -> None:
        self._model, self._solution, self._curvature = model, solution, curvature
        self.params = dict(zip(model.names, curvature.values[0].tolist(), strict=True))
        self.loglik = float(solution.values[0])
        self.converged = bool(curvature.converged[0])
        self.findings = irregularities(model, solution, curvature)
        self.se = dict(zip(model.names, curvature.se()[0].tolist(), strict=True))
