"""How each problem of a batch ended."""

from enum import IntEnum


class Status(IntEnum):
    RUNNING = 0
    CONVERGED = 1  # zero gradient and definite curvature
    CORNER = 2  # a maximum on a kink, or on an edge past which the objective is not finite
    FLAT = 3  # nothing left to gain, but the curvature vanishes: a ridge, or a limit at infinity
    STALLED = 4  # the gradient promises a gain that no step delivers
    STEP_LIMIT = 5
    INFEASIBLE = 6  # not finite at the start
