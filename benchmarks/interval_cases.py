"""The rows of the coverage table: how each sample is drawn, what is estimated, and the truth."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import special, stats

import thetahat as th


@dataclass
class Case:
    draw: Callable  # generator -> data
    estimate: Callable  # data -> th.Estimate
    truth: float
    band: tuple[float, float]
    # For iminuit: data -> (log-likelihood of a vector whose first entry is the target, start, lower limits).
    peer: Callable | None = None
    exact: Callable | None = None  # data -> the exact equal-tailed interval


EXACT, CLOSE, DISCRETE, WRONG = (94, 96), (93, 97), (93.5, 99), (92.5, 97)
TAILS, FREE = np.array([0.975, 0.025]), -np.inf


def normal_loglik(residuals, sd):
    return -0.5 * np.sum(residuals**2) / sd**2 - residuals.size * np.log(sd)


def exact_sd(residuals, df):
    return np.sqrt(np.sum(residuals**2) / stats.chi2.ppf(TAILS, df))


def weibull_loglik(data, scale, shape):
    z = data["t"] / scale
    return np.sum(data["seen"] * (np.log(shape / scale) + (shape - 1) * np.log(z)) - z**shape)


def gev_loglik(y, level, scale, shape):
    loc = level - scale * special.boxcox(1 / -np.log(0.99), shape)
    z = 1 + shape * (y - loc) / scale
    return np.sum(-np.log(scale) - (1 + 1 / shape) * np.log(z) - z ** (-1 / shape)) if z.min() > 0 else -1e10


def negbin_loglik(y, size, mean):
    ways = special.gammaln(y + size) - special.gammaln(size)
    return np.sum(ways - size * np.log1p(mean / size) - y * np.log1p(size / mean))


def stopped(times, limit):
    return {"t": np.minimum(times, limit), "seen": (times <= limit).astype(float)}


def stopped_at_failure(times, failures):
    return stopped(times, np.sort(times)[failures - 1])


def weibull_scale(data):
    return th.fit("weibull", data["t"], event=data["seen"])["scale"]


def weibull_peer(data):
    return (lambda p: weibull_loglik(data, *p)), [1, 1.5], [0, 0]


def pairs(generator):
    means = np.repeat(generator.normal(size=30), 2)
    return pd.DataFrame({"y": generator.normal(means), "g": np.repeat([f"g{i}" for i in range(30)], 2)})


def pair_residuals(frame):
    y = frame.y.to_numpy().reshape(-1, 2)
    return y - y.mean(axis=1, keepdims=True)


def logit_data(generator):
    x = generator.normal(size=(40, 6))
    y = generator.random(40) < special.expit(1.5 * x[:, 0])
    return pd.DataFrame(x, columns=list("xabcde")).assign(y=y.astype(float))


def logit_peer(frame):
    x, y = np.column_stack([frame.iloc[:, :6], np.ones(len(frame))]), frame.y.to_numpy()
    return (lambda p: np.sum(y * (x @ p) - np.logaddexp(0, x @ p))), [1.5, *[0] * 6], [FREE] * 7


def line(n, response):
    def draw(generator):
        x = generator.normal(size=n)
        return {"x": x, "y": response(generator, x).astype(float)}

    return draw


def poisson_peer(data):
    x, y = data["x"], data["y"]
    return (lambda p: np.sum(y * (p[1] + p[0] * x) - np.exp(p[1] + p[0] * x))), [0.4, 1.5], [FREE] * 2


@th.family(support=th.positive, scale=th.positive, shape=th.positive)
def frechet(x, scale, shape):
    return np.log(shape / scale) - (1 + shape) * np.log(x / scale) - (x / scale) ** -shape


DESIGN = {
    "normal sd, n=6": Case(
        lambda g: g.normal(size=6),
        lambda y: th.fit("normal", y)["sd"],
        1,
        EXACT,
        lambda y: (lambda p: normal_loglik(y - p[1], p[0]), [1, 0], [0, FREE]),
        lambda y: exact_sd(y - y.mean(), 5),
    ),
    "gamma shape 2, n=8": Case(
        lambda g: g.gamma(2, size=8),
        lambda y: th.fit("gamma", y)["shape"],
        2,
        EXACT,
        lambda y: (
            lambda p: np.sum(p[0] * np.log(y / p[1]) - y / p[1] - special.gammaln(p[0])),
            [2, 1],
            [0, 0],
        ),
    ),
    "uniform high, n=20, low fixed": Case(
        lambda g: g.random(20),
        lambda y: th.fit("uniform", y, fixed={"low": 0})["high"],
        1,
        EXACT,
        lambda y: (lambda p: -20 * np.log(p[0]), [1.1], [y.max()]),
        lambda y: y.max() / TAILS ** (1 / 20),
    ),
    "normal sd, 30 groups of 2": Case(
        pairs,
        lambda frame: th.fit("normal", frame, "y ~ g")["sd"],
        1,
        EXACT,
        lambda frame: (lambda p, r=pair_residuals(frame): normal_loglik(r, p[0]), [1], [0]),  # noqa: B008
        lambda frame: exact_sd(pair_residuals(frame), 30),
    ),
    "Weibull scale, n=12, censored at 1": Case(
        lambda g: stopped(g.weibull(1.5, 12), 1), weibull_scale, 1, CLOSE, weibull_peer
    ),
    "GEV 0.99 quantile, shape 0.1, n=30": Case(
        lambda g: special.boxcox(1 / g.exponential(size=30), 0.1),
        lambda y: th.fit("gev", y).quantile(0.99),
        special.boxcox(1 / -np.log(0.99), 0.1),
        CLOSE,
        lambda y: (lambda p: gev_loglik(y, *p), [5.8, 1, 0.1], [FREE, 0, FREE]),
    ),
    "Bernoulli p=0.06, n=40": Case(
        lambda g: (g.random(40) < 0.06).astype(float),
        lambda y: th.fit("bernoulli", y)["p"],
        0.06,
        DISCRETE,
        lambda y: (lambda p: np.sum(special.xlogy(y, p[0]) + special.xlog1py(1 - y, -p[0])), [0.06], [0]),
    ),
    "logit slope 1.5, 5 null covariates, n=40": Case(
        logit_data,
        lambda frame: th.fit("bernoulli", frame, "y ~ x + a + b + c + d + e")["x"],
        1.5,
        DISCRETE,
        logit_peer,
    ),
    "negbin size 4, mean 3, n=40": Case(
        lambda g: g.negative_binomial(4, 4 / 7, 40),
        lambda y: th.fit("negbin", y)["size"],
        4,
        DISCRETE,
        lambda y: (lambda p: negbin_loglik(y, *p), [4, 3], [0, 0]),
    ),
    "Poisson slope, data negbin, n=200": Case(
        line(200, lambda g, x: g.negative_binomial(2, 2 / (2 + np.exp(1.5 + 0.4 * x)))),
        lambda data: th.fit("poisson", data, "y ~ x")["x"],
        0.4,
        WRONG,
        poisson_peer,
    ),
    "linear slope, sd 0.2 + abs(x), n=100": Case(
        line(100, lambda g, x: g.normal(x, 0.2 + abs(x))),
        lambda data: th.fit("normal", data, "y ~ x")["x"],
        1,
        WRONG,
        lambda d: (lambda p: normal_loglik(d["y"] - p[0] * d["x"] - p[1], p[2]), [1, 0, 1], [FREE, FREE, 0]),
    ),
}

# Chosen and first run after the method was fixed.
FURTHER = {
    "Weibull scale, 120 units, stopped at failure 5": Case(
        lambda g: stopped_at_failure(g.weibull(1.5, 120), 5), weibull_scale, 1, EXACT, weibull_peer
    ),
    "user-written Frechet shape 3, n=10": Case(
        lambda g: g.exponential(size=10) ** (-1 / 3),
        lambda y: th.fit(frechet, y)["shape"],
        3,
        EXACT,
        lambda y: (lambda p: weibull_loglik({"t": 1 / y, "seen": 1}, p[1], p[0]), [3, 1], [0, 0]),
    ),
    "exponential rate, n=4": Case(
        lambda g: g.exponential(size=4),
        lambda y: th.fit("exponential", y)["rate"],
        1,
        EXACT,
        lambda y: (lambda p: 4 * np.log(p[0]) - p[0] * y.sum(), [1], [0]),
        lambda y: stats.gamma.ppf(TAILS[::-1], 4) / y.sum(),
    ),
    "lognormal mean, sdlog 1.5, n=15": Case(
        lambda g: g.lognormal(0, 1.5, 15),
        lambda y: th.fit("lognormal", y).mean(),
        np.exp(1.5**2 / 2),
        CLOSE,
        lambda y: (lambda p: normal_loglik(np.log(y / p[0]) + p[1] ** 2 / 2, p[1]), [3, 1.5], [0, 0]),
    ),
    "gamma regression slope, shape 2, n=15": Case(
        line(15, lambda g, x: g.gamma(2, np.exp(0.5 * x) / 2)),
        lambda data: th.fit("gamma", data, "y ~ x")["x"],
        0.5,
        CLOSE,
        lambda d: (
            lambda p: np.sum(
                p[2] * (np.log(z := p[2] * d["y"] / np.exp(p[1] + p[0] * d["x"]))) - z - special.gammaln(p[2])
            ),
            [0.5, 0, 2],
            [FREE, FREE, 0],
        ),
    ),
}

# Well-specified models at n=1,000: generator -> th.Fit.
WELL_SPECIFIED = {
    "normal": lambda g: th.fit("normal", g.normal(3, 2, 1000)),
    "gamma": lambda g: th.fit("gamma", g.gamma(2, 3, 1000)),
    "Student t, df 5": lambda g: th.fit("student_t", g.standard_t(5, 1000)),
    "GEV": lambda g: th.fit("gev", special.boxcox(1 / g.exponential(size=1000), 0.1)),
    "negative binomial": lambda g: th.fit("negbin", g.negative_binomial(4, 4 / 7, 1000)),
    "censored Weibull": lambda g: th.fit("weibull", stopped(g.weibull(1.5, 1000), 1), "t ~ 1", event="seen"),
    "user-written Frechet": lambda g: th.fit(frechet, g.exponential(size=1000) ** (-1 / 3)),
    "linear regression": lambda g: th.fit("normal", line(1000, lambda g, x: g.normal(x))(g), "y ~ x"),
    "logistic regression": lambda g: th.fit(
        "bernoulli", line(1000, lambda g, x: g.random(1000) < special.expit(x))(g), "y ~ x"
    ),
    "Poisson regression": lambda g: th.fit(
        "poisson", line(1000, lambda g, x: g.poisson(np.exp(1 + 0.4 * x)))(g), "y ~ x"
    ),
}
