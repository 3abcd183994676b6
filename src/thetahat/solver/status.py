"""How each problem of a batch ended."""

from typing import Final


class Status:
    """Plain integers, from best to worst: NumPy compares them several times faster than an enum's."""

    RUNNING: Final = 0
    CONVERGED: Final = 1  # zero gradient and definite curvature
    CORNER: Final = 2  # a maximum on a kink, or on an edge past which the objective is not finite
    FLAT: Final = 3  # nothing left to gain, but the curvature vanishes: a ridge, or a limit at infinity
    STALLED: Final = 4  # the gradient promises a gain that no step delivers
    STEP_LIMIT: Final = 5
    INFEASIBLE: Final = 6  # not finite at the start
