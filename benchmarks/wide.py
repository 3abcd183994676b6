"""Every family at three sizes, beside the faster of scipy.stats and iminuit. The worst ratios come first.

Our time includes standard errors, which scipy.stats does not give.
"""

import sys
import warnings

import numpy as np
from iminuit import Minuit
from scipy import stats
from timing import duration, once, warm

import thetahat as th

AT_ZERO = {"floc": 0}
# family -> its parameters, then scipy's law and fixed arguments, or a log-density and its limits for iminuit.
FAMILIES = {
    "normal": ((3, 2), stats.norm, {}),
    "student_t": ((3, 2, 3), stats.t, {}),
    "cauchy": ((3, 2), stats.cauchy, {}),
    "logistic": ((3, 2), stats.logistic, {}),
    "laplace": ((3, 2), stats.laplace, {}),
    "gumbel": ((3, 2), stats.gumbel_r, {}),
    "skew_normal": ((3, 2, 2), stats.skewnorm, {}),
    "gev": ((3, 2, 0.1), stats.genextreme, {}),
    "uniform": ((1, 4), stats.uniform, {}),
    "von_mises": ((1, 3), stats.vonmises, {"fscale": 1}),
    "exponential": ((2,), stats.expon, AT_ZERO),
    "gamma": ((3, 2), stats.gamma, AT_ZERO),
    "weibull": ((3, 2), stats.weibull_min, AT_ZERO),
    "loglogistic": ((3, 2), stats.fisk, AT_ZERO),
    "gpd": ((3, 0.3), stats.genpareto, AT_ZERO),
    "lognormal": ((1, 0.5), stats.lognorm, AT_ZERO),
    "inverse_gaussian": ((3, 2), stats.invgauss, AT_ZERO),
    "pareto": ((3, 2), stats.pareto, AT_ZERO),
    "beta": ((3, 2), stats.beta, {"floc": 0, "fscale": 1}),
    "bernoulli": ((0.3,), stats.bernoulli.logpmf, [(0, 1)]),
    "geometric": ((0.3,), lambda y, p: stats.geom.logpmf(y + 1, p), [(0, 1)]),
    "poisson": ((3,), stats.poisson.logpmf, [(0, None)]),
    "negbin": (
        (3, 1),
        lambda y, mean, size: stats.nbinom.logpmf(y, size, size / (size + mean)),
        [(0, None)] * 2,
    ),
}
SIZES = (20, 1000, 10**6)


def peer_fit(y, truth, law, how):
    if isinstance(how, dict):
        return law.fit(y, **how)
    values, counts = np.unique(y, return_counts=True)
    minuit = Minuit(lambda p: -2 * counts @ law(values, *p), 1.1 * np.array(truth, float))
    minuit.limits = how
    return minuit.migrad().hesse()


def row(name, n):
    truth, law, how = FAMILIES[name]
    family = getattr(th.families, name)
    y = family(**dict(zip(family.parameters, truth, strict=True))).sample(n, seed=n)
    ours = min(warm(lambda: th.fit(name, y).se, 0.1)[0] for _ in range(3))  # the first may compile
    theirs = once(lambda: peer_fit(y, truth, law, how))[0]
    if theirs < 1:
        theirs = warm(lambda: peer_fit(y, truth, law, how), 0.1)[0]
    return theirs / ours, f"{duration(ours)}, {theirs / ours:.3g}x"


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    rows = {name: [row(name, n) for n in SIZES] for name in sys.argv[1:] or FAMILIES}
    print("| family |", " | ".join(f"n={n:,}" for n in SIZES), "|\n" + "|---" * 4 + "|")
    for name, cells in sorted(rows.items(), key=lambda item: min(item[1])):
        print("|", name, "|", " | ".join(text for _, text in cells), "|")
