"""Seeded random problems, and the loop that tallies a verdict on each."""

import argparse
import warnings
from collections import Counter
from dataclasses import dataclass

import numpy as np

import thetahat as th
from thetahat.families import resolve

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
    truth: dict  # by name, where the model is right and has no covariate

    def fit(self, **more):
        return th.fit(self.family, self.data, self.formula, **self.options, **more)


def _in_unit(family, values, unit):
    """The parameters of the same law after multiplying by the unit."""
    shapes = ("df", "shape", "sdlog", "weight1") if family != "inverse_gaussian" else ()
    moved = {"rate": lambda value: value / unit, "meanlog": lambda value: value + np.log(unit)}
    return {
        name: moved[name](value) if name in moved else value if name in shapes else value * unit
        for name, value in values.items()
    }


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
    values = [within(*ends) for ends in group[source]]
    y = resolve(source).draw(generator, (n,), values)
    truth = dict(zip(resolve(source).parameters, values, strict=True))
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
        y, truth = y * unit, _in_unit(source, truth, unit)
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
    is_right = source == family and "x" not in data and not {"outlier", "ties"} & set(story)
    story = ", ".join([formula, f"n = {n}", *story])
    return Problem(family, data | {"y": y}, formula, options, story, truth if is_right else {})


def run(seeds, verdict, faults):
    """How many problems ended in each way. Faults are printed as they are met."""
    tally = Counter()
    with np.errstate(all="ignore"), warnings.catch_warnings():
        warnings.simplefilter("error")
        warnings.simplefilter("ignore", th.FitWarning)
        for seed in seeds:
            case = problem(seed)
            outcome, evidence = verdict(case)
            tally[outcome] += 1
            if outcome in faults:
                print(f"{seed}: {outcome}: {case.family}, {case.story}: {evidence}", flush=True)
    return tally


def main(verdict, faults):
    parser = argparse.ArgumentParser(description="Problem i depends on seed + i alone.")
    parser.add_argument("--count", type=int, default=500, help="how many problems")
    parser.add_argument("--seed", type=int, default=0, help="the first problem's seed")
    arguments = parser.parse_args()
    tally = run(range(arguments.seed, arguments.seed + arguments.count), verdict, faults)
    print(", ".join(f"{count} {outcome}" for outcome, count in tally.items() if outcome not in faults))
    print(", ".join(f"{tally[fault]} {fault}" for fault in faults))
    return int(any(tally[fault] for fault in faults))
