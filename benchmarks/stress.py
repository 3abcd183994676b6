"""Seeded random problems, each fitted and then checked against a slow search from many starts.

    python benchmarks/stress.py --count 1000 --seed 0

Problem i depends on seed + i alone, so `--seed i --count 1` repeats it. The reference climbs from the
truth and from scattered starts, and runs Nelder-Mead, which needs no derivatives, from the answer.
"""

import argparse
import sys
import time
import warnings
from collections import Counter
from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize

import thetahat as th
from thetahat.diagnostics.maxima import irregularities
from thetahat.families import resolve
from thetahat.inference.curvature import examine
from thetahat.model.assembly import Options, assemble
from thetahat.model.maximum import climb, find_maximum, units
from thetahat.model.refusals import check_result

FAULTS = ("crash", "hang", "lower maximum", "silent NaN", "gave up")
HANG_SECONDS = 20  # of processor time
SCATTERED = 16
MARGIN = 1e-4  # in log-likelihood
FIRST = np.zeros(1, np.int64)

# Each parameter's range. A pair of positive numbers is sampled on a log scale.
LOC, SIZE, SHAPE, SHARE = (-5, 5), (0.2, 5), (0.4, 12), (0.05, 0.95)
REAL = {
    "normal": [LOC, SIZE],
    "student_t": [LOC, SIZE, (1, 30)],
    "cauchy": [LOC, SIZE],
    "logistic": [LOC, SIZE],
    "laplace": [LOC, SIZE],
    "gumbel": [LOC, SIZE],
    "skew_normal": [LOC, SIZE, (-6, 6)],
    "gev": [LOC, SIZE, (-0.4, 0.6)],
    "uniform": [(-5, 0), SIZE],
    "mixture(normal, normal)": [(-5, 0), SIZE, SIZE, SIZE, SHARE],
    "shifted(exponential)": [SIZE, LOC],
    "shifted(weibull)": [SIZE, (1.2, 5), LOC],
    "shifted(lognormal)": [(-1, 1), (0.2, 1), LOC],
}
POSITIVE = {
    "exponential": [SIZE],
    "gamma": [SHAPE, SIZE],
    "weibull": [SIZE, SHAPE],
    "loglogistic": [SIZE, SHAPE],
    "gpd": [SIZE, (-0.4, 0.8)],
    "lognormal": [LOC, (0.1, 3)],
    "inverse_gaussian": [SIZE, SHAPE],
    "pareto": [SIZE, SHAPE],
}
COUNTS = {
    "geometric": [SHARE],
    "poisson": [(0.05, 500)],
    "negbin": [(0.2, 200), SHAPE],
    "zero_inflated(poisson)": [(0.5, 30), (0.05, 0.6)],
}
UNSCALED = [{"beta": [SHAPE, SHAPE]}, {"von_mises": [(-3, 3), SHAPE]}, {"bernoulli": [SHARE]}]
GROUP_OF = {name: group for group in (REAL, POSITIVE, COUNTS, *UNSCALED) for name in group}


@dataclass
class Problem:
    family: str
    data: dict
    formula: str
    options: dict
    story: str


def problem(seed):
    generator = np.random.default_rng(seed)

    def chance(p):
        return generator.random() < p

    def within(low, high):
        return np.exp(generator.uniform(*np.log([low, high]))) if low > 0 else generator.uniform(low, high)

    family = source = str(generator.choice(list(GROUP_OF)))
    group, story, options = GROUP_OF[family], [], {}
    if chance(0.25):
        source = str(generator.choice(list(group)))
        story.append(f"drawn from {source}")
    n, scaled = int(within(2, 400)), group is REAL or group is POSITIVE
    y = resolve(source).draw(generator, (n,), [within(*ends) for ends in group[source]])
    data, formula = {}, "y ~ 1"
    if n >= 12 and (scaled or group is COUNTS) and family != "uniform" and chance(0.2):
        x = generator.standard_normal(n)
        y = y + x if group is REAL else y * np.exp(0.5 * x)
        y = np.floor(y) if group is COUNTS else y
        data["x"], formula = (x + 100 * chance(0.3)) * within(1e-6, 1e6), "y ~ x"
    if (scaled or group is COUNTS) and chance(0.15):
        y[0] = np.ceil(abs(y).max() * within(3, 1000))
        story.append("outlier")
    if scaled and chance(0.2):
        step = np.subtract(*np.quantile(y, [0.75, 0.25])) * within(0.05, 1)
        y = np.ceil(y / step) * step
        story.append("ties")
    if scaled and chance(0.6):
        unit = within(1e-12, 1e12)
        y = y * unit
        story.append(f"unit {unit:.0e}")
    if scaled and chance(0.25):
        limit = np.quantile(y, generator.uniform(0.3, 0.95)) if chance(0.5) else generator.permutation(y)
        data["event"], y, options["event"] = y <= limit, np.minimum(y, limit), "event"
        story.append("censored")
    elif scaled and chance(0.15):
        step = np.ptp(np.quantile(y, [0.1, 0.9])) * within(0.02, 0.5) or abs(y[0])
        y = np.floor(y / step) * step
        data["upper"], options["upper"] = y + step, "upper"
        story.append("in intervals")
    return Problem(family, data | {"y": y}, formula, options, ", ".join([formula, f"n = {n}", *story]))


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


def run(seeds):
    """How many problems ended in each way. Faults are printed as they are met."""
    tally = Counter()
    with np.errstate(all="ignore"), warnings.catch_warnings():
        warnings.simplefilter("error")
        for seed in seeds:
            case = problem(seed)
            outcome, evidence = verdict(case)
            tally[outcome] += 1
            if outcome in FAULTS:
                print(f"{seed}: {outcome}: {case.family}, {case.story}: {evidence}", flush=True)
    return tally


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--count", type=int, default=500, help="how many problems")
    parser.add_argument("--seed", type=int, default=0, help="the first problem's seed")
    arguments = parser.parse_args()
    tally = run(range(arguments.seed, arguments.seed + arguments.count))
    print(", ".join(f"{count} {outcome}" for outcome, count in tally.items() if outcome not in FAULTS))
    print(", ".join(f"{tally[fault]} {fault}" for fault in FAULTS))
    return int(any(tally[fault] for fault in FAULTS))


if __name__ == "__main__":
    sys.exit(main())
