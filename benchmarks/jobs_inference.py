"""Intervals, resampling, printing and starting up. Each of our jobs includes its fit."""

import subprocess
import sys
from pathlib import Path

import numpy as np
from jobs_distributions import CASES, minuit
from jobs_models import sklearn_model, table
from timing import Job

import thetahat as th

PART = 100  # replicates on which a peer's loop is timed
EXAMPLE = Path(__file__).parents[1] / "examples" / "cars.csv"


def sample(name, n):
    return CASES[name][1](np.random.default_rng(n + 1), n)


def profiles(name, n):
    x = sample(name, n)

    def ours():
        fit = th.fit(CASES[name][0], x)
        fit.intervals(method="profile")
        return fit.loglik

    return Job(ours, {"iminuit MINOS": lambda: -minuit(name, x).minos(cl=0.95).fval}, 2)


def weibull_bootstrap():
    x, generator = sample("weibull", 200), np.random.default_rng(0)

    def loop():
        for _ in range(PART):
            minuit("weibull", generator.choice(x, len(x)))

    return Job(
        lambda: th.fit("weibull", x).bootstrap(2000, "cases").se,
        {"iminuit loop": loop},
        50,
        {"iminuit loop": 2000 / PART},
    )


def logistic_bootstrap():
    (frame, columns), generator = table("bernoulli", 200, 3), np.random.default_rng(0)
    x, y = np.column_stack([np.ones(200), frame[columns]]), frame["y"].to_numpy()

    def loop(refit):
        def run():
            for rows in generator.integers(200, size=(PART, 200)):
                refit(x[rows], y[rows])

        return run

    def statsmodels(x, y):
        from statsmodels.api import Logit

        Logit(y, x, check_rank=False).fit(disp=0)

    peers = {
        "statsmodels loop": loop(statsmodels),
        "scikit-learn loop": loop(lambda x, y: sklearn_model("bernoulli").fit(x[:, 1:], y)),
    }
    return Job(
        lambda: th.fit("bernoulli", frame, "y ~ " + " + ".join(columns)).bootstrap(2000, "cases").se,
        peers,
        10,
        dict.fromkeys(peers, 2000 / PART),
    )


def within_scipy_fits(action, count):
    from scipy.stats import weibull_min

    x, peer = sample("weibull", 50), f"{count} scipy.stats fits"

    def scipy_fit():
        weibull_min.fit(x, floc=0)

    return Job(lambda: action(th.fit("weibull", x)), {peer: scipy_fit}, 1, {peer: count})


def within_five_fits(family, n, covariates):
    if covariates:
        frame, columns = table(family, n, covariates)
        arguments = family, frame, "y ~ " + " + ".join(columns)
    else:
        arguments = family, sample(family, n)

    def fit():
        assert th.fit(*arguments).se

    # The printout's own time may be five fits, and our job includes a sixth.
    return Job(lambda: str(th.fit(*arguments)), {"6 of our fits": fit}, 1, {"6 of our fits": 6})


def process(*arguments):
    def run():
        subprocess.run([sys.executable, *arguments], check=True, capture_output=True)

    return run


def new_process():
    data = "import numpy as np; x = np.random.default_rng(0).gamma(2, 3, 200); "
    ours = "import thetahat as th; fit = th.fit('gamma', x); print(fit.params, fit.se)"
    scipy = "from scipy import stats; print(stats.gamma.fit(x, floc=0))"
    return Job(process("-c", data + ours), {"scipy.stats": process("-c", data + scipy)}, 2)


def command():
    script = (
        f"import pandas, scipy.stats as s; print(s.gamma.fit(pandas.read_csv({str(EXAMPLE)!r}).dist, floc=0))"
    )
    ours = process("-m", "thetahat", "fit", EXAMPLE, "dist", "--family", "gamma")
    return Job(ours, {"pandas and scipy.stats, estimates alone": process("-c", script)}, 1)


JOBS = {
    **{
        f"profile intervals, {name}, n={label}": (profiles, name, n)
        for label, n in (("100", 100), ("1e5", 10**5))
        for name in ("weibull", "student_t")
    },
    "bootstrap 2,000, weibull, n=200": (weibull_bootstrap,),
    "bootstrap 2,000, logistic, n=200": (logistic_bootstrap,),
    "print with calibration, weibull, n=50": (within_scipy_fits, str, 30),
    "check(), weibull, n=50": (within_scipy_fits, th.Fit.check, 300),
    "print, weibull, n=1e6": (within_five_fits, "weibull", 10**6, 0),
    "print, gamma, n=1e6": (within_five_fits, "gamma", 10**6, 0),
    "print, logistic, n=1e6, 20 covariates": (within_five_fits, "bernoulli", 10**6, 20),
    "print, poisson, n=5,000, 200 covariates": (within_five_fits, "poisson", 5000, 200),
    "new process, gamma, n=200": (new_process,),
    "command, gamma, n=50, calibrated": (command,),
}
