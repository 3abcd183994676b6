"""Each kind of model, with standard errors. A job returns one number that both sides should agree on."""

import math

import numpy as np
from functions_data import ALL, MIDDLE, SHORT, arrays, compiled_minuit, design, minimised, statsmodels, table
from timing import Job

import thetahat as th

HALF_LOG_2PI = math.log(2 * math.pi) / 2


def ours(n, answer, family, formula, **options):
    frame = table(n)

    def run():
        fit = th.fit(family, frame, formula, **options)
        assert fit.se
        return answer(fit)

    return run


def loglik(fit):
    return fit.loglik


def slope(fit):
    return fit.params["x"]


def slope_error(fit):
    return fit.se["x"]


def beside_minuit(run, row, columns, start, positive=()):
    columns = np.array(columns)
    return Job(run, {"iminuit": lambda: -compiled_minuit(row, columns, start, positive).fval}, 1)


def weighted(n):
    x, (y, weights) = design(n)[:, 1:], arrays(n, "count", "weight")

    def sklearn():
        from sklearn.linear_model import PoissonRegressor

        return PoissonRegressor(alpha=0, solver="newton-cholesky", tol=1e-8).fit(x, y, weights).coef_[0]

    return Job(ours(n, slope, "poisson", "count ~ x + z", weights="weight"), {"scikit-learn": sklearn}, 1)


def censored_row(data, i, p):
    z = math.log(data[0, i] / p[0])
    return data[1, i] * (math.log(p[1] / p[0]) + (p[1] - 1) * z) - math.exp(p[1] * z)


def censored(n):
    time, event = arrays(n, "time", "event")
    return beside_minuit(
        lambda: loglik(th.fit("weibull", time, event=event)), censored_row, [time, event], (2.2, 1.3), (0, 1)
    )


def censored_gamma(n):
    time, event = arrays(n, "time", "event")
    seen, open_ended = time[event == 1], time[event == 0]

    def minuit():
        from scipy.special import gammaincc

        logs, total = np.log(seen).sum(), seen.sum()

        def cost(p):
            exact = (p[0] - 1) * logs - total / p[1] - len(seen) * (math.lgamma(p[0]) + p[0] * math.log(p[1]))
            return -exact - np.log(gammaincc(p[0], open_ended / p[1])).sum()

        return -minimised(cost, (1.8, 1.1), (0, 1)).fval

    return Job(lambda: loglik(th.fit("gamma", time, event=event)), {"iminuit": minuit}, 1)


def interval_row(data, i, p):
    return math.log(math.exp(-((data[0, i] / p[0]) ** p[1])) - math.exp(-((data[1, i] / p[0]) ** p[1])))


def intervals(n):
    life, z = arrays(n, "life", "z")
    low, high = life * 0.8 ** abs(z), life + 0.3
    return beside_minuit(
        lambda: loglik(th.fit("weibull", low, upper=high)), interval_row, [low, high], (2.2, 1.3), (0, 1)
    )


def truncated_row(data, i, p):
    seen = math.erfc((-1 - p[0]) / p[1] / math.sqrt(2)) / 2
    return -(((data[0, i] - p[0]) / p[1]) ** 2) / 2 - math.log(p[1] * seen) - HALF_LOG_2PI


def truncated(n):
    y = np.random.default_rng(n).normal(0.5, 1, 2 * n)
    y = y[y > -1][:n]
    return beside_minuit(
        lambda: loglik(th.fit("normal", y, truncated=(-1, None))), truncated_row, [y], (0.6, 0.9), (1,)
    )


def varied_row(data, i, p):
    log_sd = p[3] + p[4] * data[1, i]
    z = (data[0, i] - p[0] - p[1] * data[1, i] - p[2] * data[2, i]) * math.exp(-log_sd)
    return -z * z / 2 - log_sd - HALF_LOG_2PI


def varied(n):
    run = ours(n, loglik, "normal", "real ~ x + z", vary={"sd": "~ x"})
    return beside_minuit(run, varied_row, arrays(n, "real", "x", "z"), (0.4, 0.5, -0.2, 0.1, 0.1))


def growth(x, a, b):
    return a * np.exp(b * x)


def nonlinear(n):
    x, y = arrays(n, "x", "curve")

    def curve_fit():
        from scipy.optimize import curve_fit

        return curve_fit(growth, x, y, (2, 0.3))[0][1]

    options = {"vary": {"mean": growth}, "start": {"a": 2, "b": 0.3}}
    run = ours(n, lambda fit: fit.params["b"], "normal", "curve ~ 1", **options)
    return Job(run, {"scipy curve_fit": curve_fit}, 1)


def inflated_row(data, i, p):
    log_mean, zero = p[0] + p[1] * data[1, i] + p[2] * data[2, i], 1 / (1 + math.exp(-p[3]))
    if data[0, i] == 0:
        return math.log(zero + (1 - zero) * math.exp(-math.exp(log_mean)))
    return math.log(1 - zero) + data[0, i] * log_mean - math.exp(log_mean) - data[3, i]


def inflated(n):
    y, x, z = arrays(n, "inflated", "x", "z")
    log_factorials = np.r_[0, np.log(np.arange(1, y.max() + 1)).cumsum()][y.astype(int)]
    run = ours(n, loglik, "zero_inflated(poisson)", "inflated ~ x + z")
    return beside_minuit(run, inflated_row, [y, x, z, log_factorials], (1.3, 0.5, -0.2, -0.5))


def robust(n):
    x, [y] = design(n), arrays(n, "real")
    peers = {"statsmodels": lambda: statsmodels().OLS(y, x).fit(cov_type="HC3").bse[1]}
    return Job(ours(n, slope_error, "normal", "real ~ x + z", cov="HC3"), peers, 1)


def clustered(n):
    x, [y], groups = design(n), arrays(n, "count"), table(n)["group"].to_numpy()

    def peer():
        model = statsmodels().Poisson(y, x, check_rank=False)
        return model.fit(disp=0, cov_type="cluster", cov_kwds={"groups": groups}).params[1]

    return Job(ours(n, slope, "poisson", "count ~ x + z", cluster="group"), {"statsmodels": peer}, 1)


def gee(n):
    rows = min(n, MIDDLE)  # the peer loops over clusters, so its time is in proportion to their number
    x, [y], groups = design(rows), arrays(rows, "count"), table(rows)["group"].to_numpy()

    def peer():
        sm = statsmodels()
        fit = sm.GEE(
            y, x, groups, family=sm.families.Poisson(), cov_struct=sm.cov_struct.Exchangeable()
        ).fit()
        return fit.params[1] if rows == n else None

    run = ours(n, slope, "poisson", "count ~ x + z", cluster="group", correlation="exchangeable")
    return Job(run, {"statsmodels": peer}, 1, {"statsmodels": n / rows})


def expected(n):
    x, [y] = design(n), arrays(n, "binary")

    def peer():
        sm = statsmodels()
        return sm.GLM(y, x, sm.families.Binomial(sm.families.links.Probit())).fit().bse[1]

    run = ours(n, slope_error, "bernoulli", "binary ~ x + z", link={"p": "probit"}, cov="expected")
    return Job(run, {"statsmodels": peer}, 1)


def firth(n):
    return Job(ours(n, slope, "bernoulli", "binary ~ x + z", bias="firth"), {}, 1)


def ridge(n):
    x, [y] = design(n)[:, 1:], arrays(n, "binary")

    def sklearn():
        from sklearn.linear_model import LogisticRegression

        return LogisticRegression(solver="newton-cholesky", tol=1e-8).fit(x, y).coef_[0, 0]

    prior = {("x", "z"): th.families.normal(mean=0, sd=1)}
    return Job(ours(n, slope, "bernoulli", "binary ~ x + z", prior=prior), {"scikit-learn": sklearn}, 1)


def black_box(n):
    [y] = arrays(n, "life")
    logs = np.log(y)

    def weibull(scale, shape):
        z = shape * (logs - math.log(scale))
        return (z - np.exp(z) - logs).sum() + n * math.log(shape)

    domains = {"scale": th.positive, "shape": th.positive}
    return Job(
        lambda: th.maximize(weibull, {"scale": 2.2, "shape": 1.3}, domains).se["shape"],
        {"iminuit": lambda: minimised(lambda p: -weibull(*p), (2.2, 1.3), (0, 1)).errors[1]},
        1,
    )


def by_groups(n):
    """Groups of 20 rows."""
    frame = table(n).assign(batch=np.arange(n) // 20)
    samples = np.stack(arrays(n, "time", "event")).reshape(2, -1, 20).swapaxes(0, 1)[:50].copy()

    def loop():
        for sample in samples:
            compiled_minuit(censored_row, sample, (2.2, 1.3), (0, 1))

    return Job(
        lambda: th.fit_many("weibull", frame, "time ~ 1", by="batch", event="event").se,
        {"iminuit loop": loop},
        1,
        {"iminuit loop": n / 20 / len(samples)},
    )


JOBS = {
    "fit: weights, poisson": (weighted, ALL),
    "fit: censored weibull": (censored, ALL),
    "fit: censored gamma": (censored_gamma, SHORT),
    "fit: intervals, weibull": (intervals, ALL),
    "fit: truncated normal": (truncated, ALL),
    "fit: vary the sd": (varied, ALL),
    "fit: nonlinear mean": (nonlinear, ALL),
    "fit: zero-inflated poisson": (inflated, ALL),
    "fit: HC3, linear": (robust, ALL),
    "fit: clusters, poisson": (clustered, ALL),
    "fit: GEE, poisson": (gee, ALL),
    "fit: expected information, probit": (expected, ALL),
    "fit: Firth, logistic": (firth, ALL),
    "fit: MAP, ridge logistic": (ridge, ALL),
    "maximize": (black_box, ALL),
    "fit_many, groups of 20": (by_groups, ALL),
}
