"""Print how often nominal 95% intervals cover, and how often a sound model draws a finding.

Arguments pick the rows whose names contain them. An interval that is refused counts as a miss.
"""

import argparse
import warnings
from collections import Counter

import numpy as np
from iminuit import Minuit
from interval_cases import DESIGN, FURTHER, WELL_SPECIFIED

import thetahat as th

REFUSED = (np.nan, np.nan)
CUTOFF = 1.959963984540054


def generators(samples):
    return (np.random.default_rng([2027, index]) for index in range(samples))


def by_iminuit(loglik, start, lower):
    """HESSE's interval and MINOS's, for the first parameter."""
    minuit = Minuit(lambda p: -loglik(p), np.array(start, float))
    minuit.errordef, minuit.limits = Minuit.LIKELIHOOD, [(low, None) for low in lower]
    minuit.migrad().hesse()
    if not minuit.valid:
        return REFUSED, REFUSED
    value, half = minuit.values[0], CUTOFF * minuit.errors[0]
    errors = minuit.minos("x0", cl=0.95).merrors["x0"]
    return (value - half, value + half), (value + errors.lower, value + errors.upper)


def by_thetahat(case, data):
    try:
        interval = case.estimate(data).interval()
    except (th.DataError, th.ModelError):
        return REFUSED, "refused"
    return tuple(interval), interval.method


def coverage_row(name, case, samples):
    ends, methods = [], Counter()
    for data in map(case.draw, generators(samples)):
        ours, method = by_thetahat(case, data)
        ends.append([*by_iminuit(*case.peer(data)), ours, case.exact(data) if case.exact else REFUSED])
        methods[method] += 1
    low, high = np.array(ends).T
    covered = 100 * ((low <= case.truth) & (case.truth <= high)).mean(axis=1)
    widths = [f"{width:.3g}" if width > 0 else "" for width in np.nanmedian(high - low, axis=1)]
    allowance = 200 * np.sqrt(0.95 * 0.05 / samples)
    in_band = case.band[0] - allowance <= covered[2] <= case.band[1] + allowance
    return [
        name,
        f"{covered[0]:.1f}",
        f"{covered[1]:.1f}",
        f"**{covered[2]:.1f}**" + " (miss)" * (not in_band),
        "{}-{}".format(*case.band),
        f"{100 * (high[2] < case.truth).mean():.1f} / {100 * (low[2] > case.truth).mean():.1f}",
        " / ".join(filter(None, widths[1:])),
        ", ".join(f"{method} {count / samples:.0%}" for method, count in methods.most_common(2)),
    ]


def false_alarm_row(name, fitted, samples):
    alarms, ratios = Counter(), []
    for fit in map(fitted, generators(samples)):
        alarms.update(["any"] * bool(fit.findings) + list({finding.code for finding in fit.findings}))
        default, wald = (
            np.array([[*each] for each in fit.intervals(method=how).values()]) for how in ("auto", "wald")
        )
        ratios.append(np.diff(default)[:, 0] / np.diff(wald)[:, 0])
    worst = max(np.median(ratios, axis=0), key=lambda ratio: abs(ratio - 1))
    share = alarms.pop("any", 0) / samples
    return [name, f"{share:.1%}", ", ".join(alarms), f"{worst:.3f}"]


def table(header, row, cases, wanted, samples):
    chosen = [name for name in cases if not wanted or any(part in name for part in wanted)]
    if chosen and samples:
        print("\n|", " | ".join(header), "|\n" + "|---" * len(header) + "|")
        for name in chosen:
            print("|", " | ".join(row(name, cases[name], samples)), "|", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*")
    parser.add_argument("--samples", type=int, default=2000, help="for each row of the coverage table")
    parser.add_argument("--sound", type=int, default=400, help="fits of each well-specified model")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    header = ["case", "HESSE", "MINOS", "thetahat", "band", "misses: too low / too high"]
    header += ["median width: MINOS / thetahat / exact", "method"]
    table(header, coverage_row, DESIGN | FURTHER, options.rows, options.samples)
    header = ["model, n=1,000", "fits with a finding", "codes", "median width over Wald's, worst parameter"]
    table(header, false_alarm_row, WELL_SPECIFIED, options.rows, options.sound)
