"""The problems of `stress.py` again, for their intervals.

    python benchmarks/stress_intervals.py --count 200 --seed 0

A profile interval must hold every point of its peak that is above the cut-off. The reference finds such
points by a random walk, which uses no derivatives, and by fresh fits just past each end.
Where the model is right, the
default intervals are also counted against the truth.
"""

import sys
import time
from collections import Counter
from contextlib import suppress

import numpy as np
from stress_problems import main

import thetahat as th
from thetahat.model.climbing import climb
from thetahat.model.measures import angles, pass_cost
from thetahat.model.probing import units

FAULTS = ("crash", "hang", "silent NaN", "out of order", "too short")
HANG_SECONDS = 60  # of processor time
FALL = 1.92  # just inside the cut-off of a 95% profile interval
WALKERS, STRIDES = 48, 120
SLACK = 1e-3  # of the values or their span
held, asked = Counter(), Counter()


def walked(fit):
    """Points that are above the cut-off, from a population that steps by its differences."""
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
    return np.vstack([top, *seen])


def leads_to_the_fit(fit, point):
    """Whether it is on this peak, and not on another or on a spike."""
    model, owners = fit._fitted.model, np.zeros(1, np.int64)
    found = climb(model.objective, point[None], owners, model.reach)
    is_there = abs(found.points[0] - fit._fitted.point) < 0.1 * fit._fitted.lengths
    return abs(found.values[0] - fit.loglik) < 1e-4 and (is_there.all() or not fit._fitted.is_regular)


def just_outside(case, fit, profiles):
    """Points above the cut-off, from fresh fits with a parameter fixed a little past an end."""
    found = []
    for name, interval in profiles.items():
        for end, side in zip(interval, (-1, 1), strict=True):
            value = end + side * 0.01 * min(abs(end - fit.params[name]), abs(end))
            with suppress(th.DataError, th.ModelError):  # an infinite end, or one at the edge of the range
                other = case.fit(fixed={name: value})
                if fit.loglik - FALL < other.loglik < fit.loglik:
                    found.append([(other.params | {name: value})[each] for each in fit.params])
    found = np.reshape(found, (-1, len(fit.params)))
    points = fit._fitted.model.working(found, np.zeros(len(found), np.int64))
    return points[np.isfinite(points).all(axis=1)]


def left_out(case, fit):
    """The parameters whose profile interval leaves out a point that it should hold."""
    profiles, found = fit.intervals(method="profile"), []
    points = np.vstack([walked(fit), just_outside(case, fit, profiles)])
    parameters = fit._fitted.model.parameters(points, np.zeros(len(points), np.int64))[0]
    for (name, interval), values in zip(profiles.items(), parameters.T, strict=True):
        finite = values[np.isfinite(values)]
        slack = SLACK * min(np.ptp(finite), abs(finite).min()) if len(finite) else 0
        beyond = np.nan_to_num(np.maximum(interval.low - values, values - interval.high), nan=-np.inf)
        is_out = beyond.max() > slack and name not in angles(fit._fitted.model)
        if is_out and leads_to_the_fit(fit, points[beyond.argmax()]):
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
        short = [] if "unbounded" in codes else left_out(case, fit)  # a profile keeps clear of a spike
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
