"""Estimating equations that have no objective, solved by the same Newton loop.

The loop is given the equations as a gradient, and their integral along each step as its gain.
"""

from collections.abc import Callable

import numpy as np

from thetahat.arrays import Floats, Ints
from thetahat.solver.algebra import invert
from thetahat.solver.loop import Solution, newton
from thetahat.solver.status import Status

# point -> the equations' values, and a positive definite matrix near minus their Jacobian
Equations = Callable[[Floats], tuple[Floats, Floats]]


class _AsJets:
    def __init__(self, equations: Equations, magnification: float) -> None:
        self._equations, self._magnification = equations, magnification
        self._best: tuple[float, Floats, Floats] | None = None

    def __call__(self, points: Floats, owners: Ints) -> Floats:
        point = points[0].copy()
        slope, matrix = self._equations(point)
        height, base, base_slope = self._best or (0.0, point, slope)
        value = height + float((slope + base_slope) @ (point - base)) / 2
        if value >= height:
            self._best = value, point, slope
        return self._magnification * np.concatenate([[value], slope, -matrix.ravel()])[None]  # type: ignore[no-any-return]


def solve_equations(equations: Equations, start: Floats, reach: Floats) -> Solution:
    """A root near the start. The solution's `inverse` is that of the matrix there."""
    # An inexact Jacobian makes convergence linear, so the loop would stop 3e-4 standard errors short.
    # Each magnified restart gains three more digits.
    solution = newton(_AsJets(equations, 1), start[None], np.zeros(1, np.int64), reach)
    rough = solution.points.copy()
    for magnification in (1e6, 1e12):
        if solution.settled[0]:
            closer = newton(_AsJets(equations, magnification), solution.points, np.zeros(1, np.int64), reach)
            solution.points[:], solution.inverse[:] = closer.points, closer.inverse * magnification
    if solution.status[0] == Status.FLAT:
        # Slow convergence looks like level ground, but toward a limit the restarts would have gone far.
        inverse, moves = np.empty((len(start), len(start))), abs(solution.points - rough)[0]
        definite = invert(-solution.hessian[0], inverse, np.empty(len(start)))
        if definite and (100 * moves < np.minimum(np.sqrt(inverse.diagonal()), reach[0])).all():
            solution.status[0] = Status.CONVERGED
    return solution
