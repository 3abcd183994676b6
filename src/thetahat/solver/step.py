"""One iteration of safeguarded Newton ascent, for every running problem of a batch.

Python runs this source as it stands, and Numba compiles the same source once that pays. So it
allocates nothing and keeps its state in arrays.

The step is Newton's wherever that is an ascent within the trust region. Otherwise it is damped,
in coordinates scaled by their curvature, with negative curvature taken by its size.
"""

import math

from thetahat.arrays import Floats, Ints
from thetahat.solver.algebra import copy, decompose, invert, multiply, project, unpack
from thetahat.solver.status import Status

RUNNING, CONVERGED, FLAT = Status.RUNNING, Status.CONVERGED, Status.FLAT
STALLED, INFEASIBLE = Status.STALLED, Status.INFEASIBLE

# Rows of the integer table. The first two are compacted as problems finish.
ACTIVE, OWNER, STATUS, STEPS = range(4)
# A problem's vectors.
POINT, SCALE, PIVOTS = range(3)
# A problem's numbers. DECREMENT is g' H^-1 g, the squared distance to the maximum in standard errors.
DECREMENT, RADIUS, LENGTH, PROMISED, SLOPE, WAS_NEWTON, BENDING, IDLE, STRETCH, STRIDE = range(10)
NUMBERS = 10
SCRATCH_MATRICES, SCRATCH_VECTORS = 3, 7

CLOSE = 1e-7  # a decrement from which one more Newton step leaves only rounding error
NOISE_FLOOR = 1e-7  # a decrement accepted when rounding error prevents progress
EXHAUSTED = 2e-11  # a gain not worth pursuing


def _accepts(gain: float, slope: float, memo: Floats) -> bool:
    if gain > 1e-4 * memo[PROMISED]:
        return True
    # Near the top, rounding can hide the gain, but the gradient still shows the progress.
    return bool(
        memo[WAS_NEWTON] and memo[PROMISED] < 1e-2 and gain > -1e-3 and abs(slope) < 0.5 * memo[SLOPE]
    )


def _damping(values: Floats, pulls: Floats, radius: float) -> float:
    """The least damping that keeps the step within the radius, by Newton on 1 / length."""
    damping = 0.0
    for j in range(len(values)):
        damping = max(damping, abs(pulls[j]) / radius - values[j])
    for _ in range(20):
        square, cube = 0.0, 0.0
        for j in range(len(values)):
            part = pulls[j] / (values[j] + damping)
            square += part * part
            cube += part * part / (values[j] + damping)
        if not square > 1.1 * radius * radius:
            break
        damping += (math.sqrt(square) / radius - 1) * square / cube
    return damping


def _damped_step(
    scale: Floats, reach: Floats, memo: Floats, matrices: Floats, vectors: Floats, definite: bool
) -> None:
    """Put a step within the trust region in vectors[1]."""
    gradient, step, metric, values, pulls = vectors[0], vectors[1], vectors[2], vectors[3], vectors[4]
    size = len(reach)
    radius = memo[RADIUS]
    for j in range(size):
        metric[j] = max(scale[j], radius / (memo[STRIDE] * reach[j])) if reach[j] else 1.0
        step[j] = gradient[j] / metric[j]
    decompose(matrices[0], metric, values, matrices[1], matrices[2])
    project(matrices[1], step, pulls)
    lowest, largest = 0, 1e-300
    for j in range(size):
        largest = max(largest, abs(values[j]))
        if values[j] < values[lowest]:
            lowest = j
    saddle = not definite and values[lowest] < -1e-7 * largest
    decrement = 0.0
    for j in range(size):
        values[j] = max(abs(values[j]), 1e-15 * largest)
        decrement += pulls[j] * pulls[j] / values[j]
    damping = _damping(values, pulls, radius)
    for j in range(size):
        pulls[j] /= values[j] + damping
    if saddle and decrement < 1e-2:
        # Too little slope to leave a saddle by: follow the rising curvature.
        pulls[lowest] = radius if pulls[lowest] >= 0 else -radius
    if not definite:
        memo[DECREMENT] = decrement
    multiply(matrices[1], pulls, step)
    for j in range(size):
        step[j] = step[j] / metric[j] if reach[j] else 0.0


def _newton_verdict(state: Floats, memo: Floats, matrices: Floats, vectors: Floats, decrement: float) -> bool:
    """Whether Newton's method has converged. The curvature must have settled as well as the
    gradient: on the way to a limit at infinity both keep shrinking together."""
    step, pivots = vectors[1], vectors[5]
    bending, moves = 0.0, False
    for j in range(len(step)):
        bending = max(bending, abs(pivots[j] / state[PIVOTS, j] - 1))
        if abs(step[j]) > 4e-16 * abs(state[POINT, j]) and step[j] * step[j] * matrices[0, j, j] > 1e-18:
            moves = True
    copy(pivots, state[PIVOTS])
    previous = memo[DECREMENT]
    memo[DECREMENT] = decrement
    memo[BENDING] = bending
    if not (memo[WAS_NEWTON] and bending < 1e-2):
        return False
    # The last step bent the curvature by `bending`, so the next will by less than 5e-9.
    settled = decrement < CLOSE and bending * bending * decrement <= 2e-17 * previous
    return bool(settled or not moves or 0.25 * previous < decrement < NOISE_FLOOR)


def _iterate(
    jet: Floats,
    trial: Floats,
    reach: Floats,
    best: Floats,
    state: Floats,
    memo: Floats,
    inverse: Floats,
    matrices: Floats,
    vectors: Floats,
    first: bool,
) -> tuple[int, bool]:
    """Judge `trial`, whose jet has arrived, and replace it by the next one.

    Returns the status, and whether the trial was accepted.
    """
    point, scale = state[POINT], state[SCALE]
    gradient, step, curvature = vectors[0], vectors[1], matrices[0]
    size = len(reach)
    accepted, went_well = unpack(jet, reach, gradient, curvature), False
    if first:
        copy(trial, point)
        copy(jet, best)
        if not accepted:
            return INFEASIBLE, False
        memo[RADIUS], memo[STRETCH], memo[STRIDE] = math.inf, 1.0, 1.0
    else:
        gain, slope = jet[0] - best[0], 0.0
        for j in range(size):
            slope += gradient[j] * (trial[j] - point[j])
        # A step from the very top changes nothing, but confirms the curvature.
        accepted = accepted and (_accepts(gain, slope, memo) or (memo[SLOPE] < 1e-18 and gain > -1e-6))
        if not accepted or (gain < 0.25 * memo[PROMISED] and gain > 1e-6):
            memo[RADIUS] = (0.5 if accepted else 0.25) * memo[LENGTH]
        elif gain > 0.75 * memo[PROMISED]:
            memo[RADIUS], went_well = max(memo[RADIUS], 3 * memo[LENGTH]), True
        # On an exponential slope Newton's steps stay the same length, so lengthen them.
        steep = accepted and memo[WAS_NEWTON] and gain > 100 and slope > 0.3 ** memo[STRETCH] * memo[SLOPE]
        memo[STRETCH] = min(2 * memo[STRETCH], 16.0) if steep and gain > 0.3 * abs(best[0]) else 1.0
        if accepted:
            copy(trial, point)
            copy(jet, best)
        else:
            if memo[WAS_NEWTON] and memo[DECREMENT] < NOISE_FLOOR:
                return CONVERGED if memo[BENDING] < 1e-2 else FLAT, False
            if not memo[PROMISED] > EXHAUSTED:
                return FLAT if memo[DECREMENT] < 1e-5 else STALLED, False
            unpack(best, reach, gradient, curvature)

    definite = invert(curvature, inverse, vectors[5])
    decrement = multiply(inverse, gradient, step) if definite else math.inf
    # Steady progress toward a limit that is far off earns longer steps than the reach allows.
    if not (went_well and decrement < memo[DECREMENT]):
        memo[STRIDE] = 1.0
    elif not memo[WAS_NEWTON]:
        memo[STRIDE] = min(2 * memo[STRIDE], 1e6)
    if accepted:
        if definite and _newton_verdict(state, memo, matrices, vectors, decrement):
            for j in range(size):
                point[j] += step[j]
            best[0] += 0.5 * min(decrement, NOISE_FLOOR)
            return CONVERGED, True
        if first:
            memo[BENDING] = 0.0
        for j in range(size):
            root = math.sqrt(abs(curvature[j, j]))
            scale[j] = max(root if root > 0 else abs(gradient[j]), 0.5 * scale[j], 1e-150)

    square, pull, within_reach = 0.0, 0.0, definite
    for j in range(size):
        pull += (gradient[j] / scale[j]) ** 2
        if definite:
            step[j] *= memo[STRETCH]
            square += (step[j] * scale[j]) ** 2
            within_reach = within_reach and abs(step[j]) <= memo[STRIDE] * reach[j]
    newton = within_reach and (square <= memo[RADIUS] ** 2 or (accepted and decrement < 1e-2))
    if not newton:
        limit = math.sqrt(square) if definite else max(1.0, 10 * math.sqrt(pull))
        memo[RADIUS] = min(memo[RADIUS], limit, 1e150)
        memo[STRETCH] = 1.0
        _damped_step(scale, reach, memo, matrices, vectors, definite)

    slope, square = 0.0, 0.0
    for j in range(size):
        trial[j] = point[j] + step[j]
        slope += gradient[j] * step[j]
        square += (step[j] * scale[j]) ** 2
    promised = 0.5 * decrement if newton else slope - 0.5 * multiply(curvature, step, vectors[6])
    if accepted:
        idle = promised < EXHAUSTED and promised <= 1.5 * memo[PROMISED]
        memo[IDLE] = memo[IDLE] + 1 if idle else 0.0
        if memo[IDLE] > 2:
            return FLAT if memo[DECREMENT] < 1e-5 else STALLED, True
    memo[LENGTH] = math.sqrt(square) if newton else max(math.sqrt(square), 0.5 * memo[RADIUS])
    memo[PROMISED], memo[SLOPE], memo[WAS_NEWTON] = promised, slope, newton
    return RUNNING, accepted


def advance(
    jets: Floats,
    trials: Floats,
    table: Ints,
    reach: Floats,
    best: Floats,
    states: Floats,
    inverses: Floats,
    memos: Floats,
    matrices: Floats,
    vectors: Floats,
    paths: Floats,
) -> int:
    """Take the jets at the running problems' trials. Returns how many still run.

    Those problems' next trials, and their columns of the table, move to the front.
    """
    running = 0
    for slot in range(len(jets)):
        b = table[ACTIVE, slot]
        steps = table[STEPS, b]
        status, accepted = _iterate(
            jets[slot], trials[slot], reach[b % len(reach)], best[b], states[b], memos[b], inverses[b],
            matrices, vectors, steps == 0,
        )  # fmt: skip
        table[STATUS, b] = status
        if accepted:
            if b < len(paths) and steps < paths.shape[1]:
                copy(states[b, POINT], paths[b, steps, :-2])
                paths[b, steps, -2] = best[b, 0]
                paths[b, steps, -1] = memos[b, DECREMENT]
            table[STEPS, b] = steps + 1
        if status == RUNNING:
            table[ACTIVE, running] = b
            table[OWNER, running] = table[OWNER, slot]
            copy(trials[slot], trials[running])
            running += 1
    return running
