"""Seeded random problems, each fitted and then checked against a slow search from many starts.

    python benchmarks/stress.py --count 1000 --seed 0

Problem i depends on seed + i alone, so `--seed i --count 1` repeats it. The reference climbs from the
truth and from scattered starts, and runs Nelder-Mead, which needs no derivatives, from the answer.
"""

import sys
import time

import numpy as np
from scipy.optimize import minimize
from stress_problems import main

import thetahat as th
from thetahat.diagnostics.maxima import irregularities
from thetahat.families import resolve
from thetahat.inference.curvature import examine
from thetahat.model.assembly import assemble
from thetahat.model.climbing import climb
from thetahat.model.maximum import find_maximum
from thetahat.model.probing import units
from thetahat.model.reading import Options
from thetahat.model.refusals import check_result

FAULTS = ("crash", "hang", "lower maximum", "silent NaN", "gave up")
HANG_SECONDS = 20  # of processor time
SCATTERED = 16
MARGIN = 1e-4  # in log-likelihood
FIRST = np.zeros(1, np.int64)


def reference(model, solution):
    """The highest ordinary maximum that a wide search finds, or -inf."""
    objective, generator = model.objective, np.random.default_rng(0)
    centres = np.vstack([model.starts({})[0], model.more_starts(FIRST, {})[0]])
    centres = centres[generator.integers(len(centres), size=SCATTERED)]
    owners = np.zeros(SCATTERED, np.int64)
    lengths = units(objective, centres, owners, model.reach)
    starts = centres + lengths * generator.standard_normal(centres.shape)
    found = climb(objective, starts, owners, model.reach)
    spurious = model.spurious(found.points, owners)
    genuine = (found.status <= 2) & (True if spurious is None else ~spurious)
    return found.values[genuine].max(initial=-np.inf)


def polished(model, solution):
    """The value that Nelder-Mead reaches from a small simplex around the answer."""
    point = solution.points[0]
    lengths = 1e-3 * units(model.objective, solution.points, FIRST, model.reach)[0]

    def loss(step):
        return np.nan_to_num(-model.objective.values((point + lengths * step)[None], FIRST)[0], nan=np.inf)

    simplex = np.vstack([np.zeros(len(point)), np.eye(len(point))])
    settings = {"initial_simplex": simplex, "maxfev": 40 * len(point), "xatol": np.inf, "fatol": 1e-9}
    return -minimize(loss, simplex[0], method="Nelder-Mead", options=settings).fun


def verdict(case):
    """One of FAULTS with its evidence, or else how the fit ended."""
    started = time.process_time()
    try:
        model, _ = assemble(resolve(case.family), case.data, case.formula, Options(**case.options))
        solution = find_maximum(model, {})
        check_result(model, solution)
        curvature = examine(model, solution)
        codes = [finding.code for finding in irregularities(model, solution, curvature)]
    except th.DataError:
        return "refused", ""
    except Exception as error:
        return "crash", repr(error)
    if time.process_time() - started > HANG_SECONDS:
        return "hang", ""
    loglik = solution.values[0]
    if not codes and not np.isfinite([*curvature.values[0], *curvature.se()[0], loglik]).all():
        return "silent NaN", f"{curvature.values[0]} +- {curvature.se()[0]}"
    best = reference(model, solution)
    if "not_converged" in codes or (not solution.settled[0] and best > -np.inf):
        return "gave up", f"{codes} at {loglik:.8g}; the reference has {best:.8g}"
    if solution.settled[0]:
        best = max(best, polished(model, solution)) if curvature.converged[0] else best
        if best > loglik + MARGIN + 1e-9 * abs(loglik):
            return "lower maximum", f"{codes} at {loglik:.8g}; the reference has {best:.8g}"
    return codes[0] if codes else "regular", ""


if __name__ == "__main__":
    sys.exit(main(verdict, FAULTS))
