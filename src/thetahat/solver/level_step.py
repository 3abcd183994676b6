"""One step toward the point of a level set where a target function is greatest, or least.

It goes to that point of the local quadratic (Venzon and Moolgavkar, 1988). Like `step`, this source is
run by Python and compiled by Numba, so it allocates nothing.
"""

import math

from thetahat.arrays import Floats, Ints
from thetahat.solver.algebra import copy, invert, multiply, unpack

ACTIVE, OWNER = range(2)
# A search's vectors: the top that it left, the target's gradient, and where it ended.
TOP, SLOPE, END = range(3)
# Its numbers. The level is OFFSET^2 / 2 below the top, and PULL is the target's Lagrange multiplier.
OFFSET, TARGET, START, LEVEL, ERROR, PULL, FOUND, OVERSHOT = range(8)
NUMBERS, SCRATCH_VECTORS = 8, 5

_CLOSE = 2e-8  # a last step's squared length in standard errors, which is about the error it leaves
_PIN = 1e4  # curvature added along the target, so that a maximum at a fixed target is a definite one


def _leave(trial: Floats, state: Floats, memo: Floats, inverse: Floats, peak: float) -> None:
    memo[ERROR] = math.sqrt(abs(multiply(inverse, state[SLOPE], trial))) + 1e-300
    memo[PULL], memo[START] = memo[OFFSET] / memo[ERROR], memo[TARGET]
    memo[LEVEL] = peak - 0.5 * memo[OFFSET] ** 2
    memo[TARGET] += memo[OFFSET] * memo[ERROR]
    for j in range(len(trial)):
        trial[j] = state[TOP, j] + memo[PULL] * trial[j]


def _approach(
    jet: Floats, trial: Floats, state: Floats, memo: Floats, matrices: Floats, vectors: Floats
) -> bool:
    """Move `trial`, whose jet has arrived. Returns whether it is there."""
    gradient, across, along, everywhere, slope = vectors[0], vectors[1], vectors[2], vectors[3], state[SLOPE]
    size, error = len(trial), memo[ERROR]
    finite = unpack(jet, everywhere, gradient, matrices[0])
    for j in range(size):
        for k in range(size):
            matrices[0, j, k] += _PIN * (slope[j] / error) * (slope[k] / error)
    definite = finite and invert(matrices[0], matrices[1], vectors[4])
    compliance = multiply(matrices[1], slope, along) if definite else 0.0
    if compliance > 0:
        # With the target moved by t, the quadratic is greatest at across + t along.
        gain, stiffness = multiply(matrices[1], gradient, across), 1 / compliance
        drift = 0.0
        for j in range(size):
            drift += slope[j] * across[j]
        rise, gain = drift * stiffness, gain - drift * drift * stiffness
        excess = jet[0] + 0.5 * gain - memo[LEVEL]
        square = rise * rise + 2 * (stiffness - _PIN / error / error) * excess
        pull = math.copysign(math.sqrt(square), memo[OFFSET]) if square > 0 else rise
        if pull != rise:
            move = 2 * excess / (pull - rise)
            for j in range(size):
                trial[j] += across[j] + (move - drift) * stiffness * along[j]
            memo[PULL] = pull
            memo[TARGET] += move
            return bool(gain + (move / error) ** 2 < _CLOSE)
    # Too far out for the quadratic to meet the level: back off.
    for j in range(size):
        trial[j] += 0.4 * (state[TOP, j] - trial[j])
    memo[TARGET] += 0.4 * (memo[START] - memo[TARGET])
    memo[PULL] = memo[OFFSET] / error
    return False


def advance(
    jets: Floats,
    trials: Floats,
    table: Ints,
    states: Floats,
    memos: Floats,
    inverses: Floats,
    matrices: Floats,
    vectors: Floats,
) -> int:
    """Take the jets at the running searches' trials, or at first those of the tops. Returns how many still
    run; their next trials, and their columns of the table, move to the front."""
    running = 0
    for slot in range(len(jets)):
        b, owner = table[ACTIVE, slot], table[OWNER, slot]
        memo = memos[b]
        if memo[ERROR] == 0:
            _leave(trials[slot], states[b], memo, inverses[owner], jets[slot, 0])
        elif jets[slot, 0] > memo[LEVEL] + 0.5 * memo[OFFSET] ** 2 + 1e-6:
            memo[OVERSHOT] = 1
            copy(trials[slot], states[b, END])
            continue
        elif _approach(jets[slot], trials[slot], states[b], memo, matrices, vectors):
            memo[FOUND] = (memo[TARGET] - memo[START]) * memo[OFFSET] > 0
            copy(trials[slot], states[b, END])
            continue
        table[ACTIVE, running], table[OWNER, running] = b, owner
        copy(trials[slot], trials[running])
        running += 1
    return running
