"""The peak memory of large fits, beyond their data, as a multiple of the data or of the design matrix.

    python benchmarks/memory.py [--rows 10000000] [--only NAME,...]

NumPy reports its arrays to tracemalloc, so the peaks are exact and do not depend on the machine's load.
"""

import argparse
import sys
import tracemalloc
import warnings

import numpy as np
import pandas as pd

import thetahat as th

LIMIT = 2.0
COVARIATES = 20


def sample(family, draw, **options):
    def job(generator, rows):
        y = draw(generator, rows).astype(float)
        return y.nbytes, lambda: th.fit(family, y, **options)

    return job


def with_gaps(generator, rows):
    return np.where(generator.random(rows) < 0.01, np.nan, generator.gamma(2, 3, rows))


def with_column(keyword, family):
    def job(generator, rows):
        y, column = generator.weibull(2, rows), 1.0 * (generator.random(rows) < 0.8)
        return y.nbytes + column.nbytes, lambda: th.fit(family, y, **{keyword: column})

    return job


def regression(family, draw, extra="", gaps=0):
    def job(generator, rows):
        rows //= 10
        frame = pd.DataFrame({f"x{j}": generator.standard_normal(rows) for j in range(COVARIATES)})
        formula = "y ~ " + " + ".join(frame.columns) + extra
        frame["g"] = pd.Categorical.from_codes(generator.integers(0, 10, rows), list("abcdefghij"))
        frame["y"] = draw(generator, 0.3 * frame.x0.to_numpy())
        frame.loc[: gaps - 1, "x1"] = np.nan
        return 8 * rows * (1 + COVARIATES + 9 * bool(extra)), lambda: th.fit(family, frame, formula)

    return job


JOBS = {
    "normal": sample("normal", lambda g, n: g.normal(size=n)),
    "gamma": sample("gamma", lambda g, n: g.gamma(2, 3, n)),
    "gaps": sample("gamma", with_gaps),
    "weibull": sample("weibull", lambda g, n: g.weibull(2, n)),
    "student_t": sample("student_t", lambda g, n: g.standard_t(5, n)),
    "laplace": sample("laplace", lambda g, n: g.laplace(size=n)),
    "pareto": sample("pareto", lambda g, n: 1 + g.pareto(3, n)),
    "negbin": sample("negbin", lambda g, n: g.negative_binomial(3, 0.3, n)),
    "mixture": sample("mixture(normal, normal)", lambda g, n: g.normal(4 * (g.random(n) < 0.3))),
    "shifted": sample("shifted(lognormal)", lambda g, n: 5 + g.lognormal(0, 0.5, n)),
    "truncated": sample("normal", lambda g, n: abs(g.normal(size=n)), truncated=(0, None)),
    "censored": with_column("event", "weibull"),
    "weighted": with_column("weights", "weibull"),
    "logistic": regression("bernoulli", lambda g, eta: 1.0 * (g.logistic(size=len(eta)) < eta)),
    "poisson": regression("poisson", lambda g, eta: g.poisson(np.exp(eta))),
    "dropped": regression("poisson", lambda g, eta: g.poisson(np.exp(eta)), gaps=9),
    "factor": regression("poisson", lambda g, eta: g.poisson(np.exp(eta)), " + g"),
}


def peak_ratio(name, rows):
    # A smaller fit first, so that imports and compiling are not counted.
    JOBS[name](np.random.default_rng(0), rows // 20)[1]()
    size, fit = JOBS[name](np.random.default_rng(0), rows)
    tracemalloc.start()
    try:
        fit()
        return round(tracemalloc.get_traced_memory()[1] / size, 2)
    finally:
        tracemalloc.stop()


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=int, default=10_000_000, help="regressions take a tenth as many")
    parser.add_argument("--only", type=lambda text: text.split(","), default=list(JOBS))
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", th.FitWarning)
    worst = 0.0
    for name in arguments.only:
        ratio = peak_ratio(name, arguments.rows)
        worst = max(worst, ratio)
        print(f"{name:12}{ratio:6.2f}{'  over the limit' * (ratio > LIMIT)}", flush=True)
    return int(worst > LIMIT)


if __name__ == "__main__":
    sys.exit(main())
