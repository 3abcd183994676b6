"""The problems of `stress.py` again, for their intervals.

    python benchmarks/stress_intervals.py --count 200 --seed 0

A profile interval must hold every point whose likelihood is above its cut-off. The reference finds such
points by a random walk, which uses no derivatives and none of the solver. Where the model is right, the
default intervals are also counted against the truth.
"""

import sys
import time
from collections import Counter

import numpy as np
from stress_problems import main

import thetahat as th
from thetahat.model.measures import angles, pass_cost
from thetahat.model.probing import units

FAULTS = ("crash", "hang", "silent NaN", "out of order", "too short")
HANG_SECONDS = 60  # of processor time
FALL = 1.92  # just inside the cut-off of a 95% profile interval
WALKERS, STRIDES = 48, 120
SLACK = 1e-3  # of the span that the walk covered
held, asked = Counter(), Counter()


def walked(fit):
    """(points, parameters) that are above the cut-off, from a population that steps by its differences."""
    model, top, generator = fit._fitted.model, fit._fitted.point, np.random.default_rng(0)
    owners = np.zeros(WALKERS, np.int64)
    lengths = units(model.objective, top[None], owners[:1], model.reach)
    points, seen = np.tile(top, (WALKERS, 1)), []
    for _ in range(STRIDES if pass_cost(model) < 3000 else STRIDES // 6):
        gaps = (points - generator.permutation(points)) * generator.uniform(0, 1, (WALKERS, 1))
        jitter = lengths * 10 ** generator.uniform(-4, -1, (WALKERS, 1)) * generator.normal(size=points.shape)
        trials = points + gaps + jitter
        values = model.objective.values(trials, owners)
        # Ground above the maximum is the foot of a spike, which a finding names.
        inside = (values > fit.loglik - FALL) & (values < fit.loglik + 1e-6)
        points = np.where(inside[:, None], trials, points)
        seen.append(trials[inside])
    seen = np.vstack([top, *seen])
    return model.parameters(seen, np.zeros(len(seen), np.int64))[0]


def left_out(fit):
    """The parameters whose profile interval the walk got out of."""
    profiles, found = fit.intervals(method="profile"), []
    for (name, interval), values in zip(profiles.items(), walked(fit).T, strict=True):
        slack = SLACK * np.ptp(values[np.isfinite(values)]) if np.isfinite(values).any() else 0
        outside = (values < interval.low - slack) | (values > interval.high + slack)
        if outside.any() and name not in angles(fit._fitted.model):
            found.append(f"{name} {interval} against [{values.min():.6g}, {values.max():.6g}]")
    return found


def verdict(case):
    started = time.process_time()
    try:
        fit = case.fit()
        str(fit)
        seconds, intervals = time.process_time() - started, fit.intervals()
        if not fit._fitted.solution.settled[0]:
            return "no maximum", ""
        codes = [finding.code for finding in fit._irregularities]
        short = [] if "unbounded" in codes else left_out(fit)  # a profile keeps clear of a spike
    except th.DataError:
        return "refused", ""
    except Exception as error:
        return "crash", repr(error)
    kind = "with a finding" if fit.findings else "without a finding"
    for name, value in case.truth.items():
        asked[kind] += 1
        held[kind] += value in intervals[name]
    ends = np.array([[*interval] for interval in intervals.values()])
    faults = {
        "hang": seconds > HANG_SECONDS and f"{seconds:.0f} s",
        "silent NaN": np.isnan(ends).any() and intervals,
        "out of order": (ends[:, 0] >= ends[:, 1]).any() and intervals,
        "too short": "; ".join(short),
    }
    return next(((fault, f"{codes} {text}") for fault, text in faults.items() if text), ("sound", ""))


if __name__ == "__main__":
    status = main(verdict, FAULTS)
    for kind, count in asked.items():
        print(f"{100 * held[kind] / count:.1f}% of {count} intervals held the truth, in fits {kind}")
    sys.exit(status)
