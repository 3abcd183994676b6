"""What users ask of a fit, and the commands. A fit keeps its answers, so most jobs include the fit."""

import atexit
import subprocess
import sys
import tempfile
from functools import cache
from pathlib import Path

import numpy as np
from functions_data import (
    ALL,
    MIDDLE,
    SHORT,
    arrays,
    compiled_minuit,
    design,
    scipy_stats,
    statsmodels,
    table,
)
from functions_models import censored_row
from timing import Job

import thetahat as th

PART = 50  # replicates on which a peer's loop is timed
FAMILIES = {"gamma": "gamma", "weibull": "weibull_min", "lognormal": "lognorm"}


def poisson(n, formula="count ~ x + z", **options):
    return th.fit("poisson", table(n), formula, **options)


def peer_poisson(y, x):
    return statsmodels().Poisson(y, x, check_rank=False).fit(disp=0)


def likelihood_ratio(ours):
    def make(n):
        x, [y] = design(n), arrays(n, "count")
        fewer = x[:, :2].copy()
        peers = {"statsmodels": lambda: 2 * (peer_poisson(y, x).llf - peer_poisson(y, fewer).llf)}
        return Job(lambda: ours(n), peers, 1)

    return make


def ratio_test(n):
    return poisson(n).test({"z": 0}, "lr").statistic


def compare(n):
    return th.compare(poisson(n, "count ~ x"), poisson(n))["statistic"][1]


def score_test(n):
    x, [y] = design(n), arrays(n, "count")
    fewer, extra = x[:, :2].copy(), x[:, 2:].copy()
    peers = {"statsmodels": lambda: peer_poisson(y, fewer).score_test(extra)[0].item()}
    return Job(lambda: poisson(n).test({"z": 0}, "score").statistic, peers, 1)


def predict(n):
    fit, frame = poisson(MIDDLE), table(n)
    by_formula = cache(lambda: statsmodels().Poisson.from_formula("count ~ x + z", table(MIDDLE)).fit(disp=0))
    return Job(lambda: fit.predict(frame)[0], {"statsmodels": lambda: by_formula().predict(frame)[0]}, 1)


def wald_table(n):
    x, [y] = design(n), arrays(n, "count")

    def peer():
        return peer_poisson(y, x).t_test(np.eye(3)).summary_frame().iloc[1, 1]

    return Job(lambda: poisson(n).table(method="wald")["se"]["x"], {"statsmodels": peer}, 1)


def quantile_row(data, i, p):
    """A Weibull in its 0.9 quantile and its shape, as MINOS needs it."""
    scale = p[0] / np.log(10) ** (1 / p[1])
    z = np.log(data[0, i] / scale)
    return np.log(p[1] / scale) + (p[1] - 1) * z - np.exp(p[1] * z)


def quantile_profile(n):
    [y] = arrays(n, "life")

    def minos():
        minuit = compiled_minuit(quantile_row, y[None], (3.2, 1.3), (0, 1)).minos(0, cl=0.95)
        return minuit.values[0] + minuit.merrors[0].upper

    return Job(
        lambda: th.fit("weibull", y).quantile(0.9).interval(method="profile").high,
        {"iminuit MINOS": minos},
        1,
    )


def derived_wald(n):
    columns = np.array(arrays(n, "time", "event"))

    def ours():
        fit = th.fit("weibull", columns[0], event=columns[1])
        return fit.derive(lambda p: p["scale"] * np.log(2) ** (1 / p["shape"])).interval(method="wald").se

    def jacobian():
        minuit = compiled_minuit(censored_row, columns, (2.2, 1.3), (0, 1))
        (scale, shape), power = minuit.values, np.log(2) ** (1 / minuit.values[1])
        slopes = np.array([power, -scale * power * np.log(np.log(2)) / shape**2])
        return (slopes @ np.array(minuit.covariance) @ slopes) ** 0.5

    return Job(ours, {"iminuit": jacobian}, 1)


def bootstrap(n):
    x, [y], generator = design(n), arrays(n, "count"), np.random.default_rng(0)

    def loop():
        for rows in generator.integers(n, size=(PART, n)):
            peer_poisson(y[rows], x[rows])

    return Job(
        lambda: poisson(n).bootstrap(1000, "cases").intervals(),
        {"statsmodels loop": loop},
        1,
        {"statsmodels loop": 1000 / PART},
    )


def rank(n):
    [y] = arrays(n, "life")

    def peer():
        stats = scipy_stats()
        for name in FAMILIES.values():
            stats.goodness_of_fit(getattr(stats, name), y, known_params={"loc": 0}, n_mc_samples=PART, rng=0)

    return Job(
        lambda: th.rank(y, families=list(FAMILIES)), {"scipy.stats": peer}, 1, {"scipy.stats": 500 / PART}
    )


def alone(action):
    """A job that no peer does."""
    return lambda n: Job(lambda: action(n), {}, 1)


def weibull(n, **options):
    return th.fit("weibull", table(n)["life"], **options)


def probit(n, formula):
    return th.fit("bernoulli", table(n), formula, link={"p": "probit"}, prior="jeffreys")


@cache
def folder():
    made = tempfile.TemporaryDirectory()
    atexit.register(made.cleanup)
    return Path(made.name)


def process(*arguments):
    def run():
        subprocess.run([sys.executable, *arguments], check=True, capture_output=True)

    return run


def command(words, script=None):
    """`words` and the peer's `script` may refer to {file} and {n}."""

    def make(n):
        file = folder() / f"{n}.csv"
        if not file.exists():
            table(n)[["life", "count", "x", "z"]].to_csv(file, index=False, float_format="%.6g")
        ours = process("-m", "thetahat", *[word.format(file=file, n=n) for word in words])
        reading = f"import pandas; frame = pandas.read_csv({str(file)!r}); "
        return Job(ours, {script[0]: process("-c", reading + script[1])} if script else {}, 1)

    return make


SCIPY_SCRIPT = "pandas, scipy.stats", "from scipy import stats; print(stats.gamma.fit(frame.life, floc=0))"
STATSMODELS_SCRIPT = (
    "pandas, statsmodels",
    "import statsmodels.formula.api as smf; print(smf.poisson('count ~ x + z', frame).fit().summary())",
)

JOBS = {
    "test, likelihood ratio": (likelihood_ratio(ratio_test), ALL),
    "test, score": (score_test, ALL),
    "test, default": (alone(lambda n: poisson(n).test({"z": -0.2})), ALL),
    "predict": (predict, ALL),
    "derive, Wald interval": (derived_wald, ALL),
    "quantile, profile interval": (quantile_profile, ALL),
    "quantile, default interval": (alone(lambda n: weibull(n).quantile(0.9).interval()), ALL),
    "table, Wald": (wald_table, ALL),
    "table, default": (alone(lambda n: poisson(n).table()), ALL),
    "bootstrap 1,000, BCa": (bootstrap, SHORT),
    "posterior, weibull": (alone(lambda n: weibull(n, prior="jeffreys").posterior()), SHORT),
    "posterior, poisson regression": (alone(lambda n: poisson(n, prior="flat").posterior()), SHORT),
    "posterior, Jeffreys probit": (alone(lambda n: probit(n, "binary ~ x + z").posterior()), SHORT),
    "check, weibull": (alone(lambda n: weibull(n).check()), SHORT),
    "check, poisson regression": (alone(lambda n: poisson(n).check()), SHORT),
    "compare": (likelihood_ratio(compare), ALL),
    "rank, three families": (rank, SHORT),
    "rank, all families": (alone(lambda n: th.rank(table(n)["life"])), SHORT),
    "report": (alone(lambda n: weibull(n).report(folder() / "report.html")), (MIDDLE,)),
    "command: fit gamma": (command(["fit", "{file}", "life", "-f", "gamma"], SCIPY_SCRIPT), ALL),
    "command: fit poisson": (
        command(["fit", "{file}", "count ~ x + z", "-f", "poisson"], STATSMODELS_SCRIPT),
        (MIDDLE,),
    ),
    "command: rank": (command(["rank", "{file}", "life", "-f", ",".join(FAMILIES)]), (MIDDLE,)),
    "command: simulate": (command(["simulate", "gamma(2, 3)", "--n", "{n}"]), (MIDDLE,)),
    "command: families": (command(["families"]), (MIDDLE,)),
}
