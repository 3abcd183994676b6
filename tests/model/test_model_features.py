"""Each feature of a model, alone and combined, against a likelihood written with scipy.stats."""

import math

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from formulaic import model_matrix
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats

import thetahat as th

pytestmark = pytest.mark.filterwarnings("ignore::thetahat.FitWarning")


def make_frame(n=150):
    rng = np.random.default_rng(3)
    x, exposure = rng.normal(size=n), rng.uniform(1, 3, n)
    y = np.exp(0.4 * x) * rng.gamma(3, 1 / 3, n)
    columns = {
        "x": x,
        "y": y,
        "g": rng.choice(list("abc"), n),
        "w": rng.integers(0, 4, n),
        "seen": rng.random(n) < 0.7,
        "entry": y * rng.uniform(0, 0.5, n),
        "log_exposure": np.log(exposure),
        "count": rng.poisson(3 * exposure * y) * (rng.random(n) < 0.8),
        "wins": rng.binomial(6, special.expit(x)),
        "two": np.where(rng.random(n) < 0.4, 4 + x, -x) + 0.5 * rng.normal(size=n),
    }
    kind = rng.integers(0, 4, n)  # exact, right, left, interval
    columns["low"] = np.choose(kind, [y, 0.8 * y, np.nan, 0.8 * y])
    columns["high"] = np.choose(kind, [y, np.nan, 1.3 * y, 1.3 * y])
    return pd.DataFrame(columns)


D = make_frame()
X, Y = D.x.to_numpy(), D.y.to_numpy()


def assert_maximises(fit, loglik):
    """The estimates are a stationary point of `loglik`, with its value and its curvature."""
    top, se = np.array(list(fit.params.values())), np.array(list(fit.se.values()))
    steps, h = np.diag(se), 1e-3

    def at(move):
        return np.sum(loglik(*(top + h * move)))

    assert fit.converged
    assert fit.loglik == pytest.approx(at(0), rel=1e-9)
    slopes = [(8 * (at(a / 2) - at(-a / 2)) - at(a) + at(-a)) / (6 * h) for a in steps]
    np.testing.assert_allclose(slopes, 0, atol=1e-5)
    bends = [[at(a + b) - at(a - b) - at(b - a) + at(-a - b) for a in steps] for b in steps]
    np.testing.assert_allclose(np.linalg.inv(-np.array(bends) / (4 * h * h)).diagonal(), 1, rtol=2e-3)


@th.family(support=th.positive, scale=th.positive, shape=th.positive)
def own_weibull(x, scale, shape):
    return np.log(shape / scale) + (shape - 1) * np.log(x / scale) - (x / scale) ** shape


@th.family(support=th.positive, shape=th.positive, scale=th.positive)
def untraceable_gamma(x, shape, scale):
    return stats.gamma.logpdf(x, shape, scale=scale)


# Each with its first parameter's linear predictor, and its second parameter.
LAWS = {
    "weibull": lambda eta, shape: stats.weibull_min(shape, scale=np.exp(eta)),
    own_weibull: lambda eta, shape: stats.weibull_min(shape, scale=np.exp(eta)),
    "gamma": lambda eta, shape: stats.gamma(shape, scale=np.exp(eta) / shape),
    "lognormal": lambda eta, sd: stats.lognorm(sd, scale=np.exp(eta)),
    "loglogistic": lambda eta, shape: stats.fisk(shape, scale=np.exp(eta)),
    "normal": stats.norm,
}


@pytest.mark.parametrize("family", LAWS)
def test_weights_truncation_every_censoring_and_two_formulas_together(family):
    second = {"lognormal": "sdlog", "normal": "sd"}.get(family, "shape")
    options = {"upper": "high", "weights": "w", "truncated": ("entry", 30), "vary": {second: "~ x"}}
    fit = th.fit(family, D, "low ~ x", **options)
    low, high = D.low.fillna(D.entry).to_numpy(), D.high.fillna(30).to_numpy()

    def loglik(a, b, c, d):
        law = LAWS[family](a + b * X, np.exp(c + d * X))
        chance = np.where(low == high, law.pdf(low), law.sf(low) - law.sf(high))
        return D.w.to_numpy() * np.log(chance / (law.sf(D.entry) - law.sf(30)))

    assert list(fit.params) == ["Intercept", "x", f"{second}.Intercept", f"{second}.x"]
    assert_maximises(fit, loglik)


@pytest.mark.parametrize("family", ["gamma", untraceable_gamma])
def test_right_censoring(family):
    y, seen = Y[:50], D.seen[:50]

    def loglik(shape, scale):
        return np.where(seen, stats.gamma.logpdf(y, shape, 0, scale), stats.gamma.logsf(y, shape, 0, scale))

    assert_maximises(th.fit(family, y, event=seen), loglik)


@pytest.mark.parametrize(
    ("family", "law"),
    [
        ("exponential", lambda rate: stats.expon(0, 1 / rate)),
        ("gpd", lambda scale, shape: stats.genpareto(shape, 0, scale)),
        ("weibull", lambda scale, shape: stats.weibull_min(shape, 0, scale)),
        ("gamma", lambda shape, scale: stats.gamma(shape, 0, scale)),
        ("lognormal", lambda meanlog, sdlog: stats.lognorm(sdlog, 0, np.exp(meanlog))),
        ("pareto", lambda minimum, shape: stats.pareto(shape, 0, minimum)),
    ],
)
@pytest.mark.parametrize("limits", [None, (0, 50)])
def test_intervals_that_begin_where_the_support_does(family, law, limits):
    low = np.floor(Y)
    assert low.min() == 0

    def loglik(*values):
        cdf = law(*values).cdf
        return np.log(cdf(low + 1) - cdf(low)) - (np.log(cdf(50)) if limits else 0)

    assert_maximises(th.fit(family, low, upper=low + 1, truncated=limits), loglik)


def test_truncation_far_in_a_tail():
    y = stats.truncnorm.rvs(40, np.inf, size=200, random_state=1)
    fit = th.fit("normal", y, truncated=(40, None), fixed={"mean": 0})
    assert_maximises(fit, lambda sd: stats.norm.logpdf(y, 0, sd) - stats.norm.logsf(40, 0, sd))


def test_counts_truncated_at_zero_and_censored():
    y = D["count"][D["count"] > 0].to_numpy()
    fit = th.fit("negbin", np.minimum(y, 12), event=y <= 12, truncated=(0, None))

    def loglik(mean, size):
        law = stats.nbinom(size, size / (size + mean))
        return np.where(y <= 12, law.logpmf(y), law.logsf(12)) - law.logsf(0)

    assert_maximises(fit, loglik)


@pytest.mark.parametrize(
    ("link", "inverse"),
    [("logit", special.expit), ("probit", special.ndtr), ("cloglog", lambda t: -np.expm1(-np.exp(t)))],
)
def test_links(link, inverse):
    fit = th.fit("binomial", D, "wins ~ x", trials=6, link={"p": link})
    assert_maximises(fit, lambda a, b: stats.binom.logpmf(D.wins, 6, inverse(a + b * X)))


def test_zero_inflation_with_an_offset_and_its_own_formula():
    fit = th.fit("zero_inflated(negbin)", D, "count ~ x", offset="log_exposure", vary={"zero": "~ x"})

    def loglik(a, b, size, c, d):
        mean, zero = np.exp(a + b * X + D.log_exposure), special.expit(c + d * X)
        chance = stats.nbinom.pmf(D["count"], size, size / (size + mean))
        return np.log(zero * (D["count"] == 0) + (1 - zero) * chance)

    assert_maximises(fit, loglik)


def test_a_mixture_of_regressions():
    fit = th.fit("mixture(normal, normal)", D, "two ~ x", vary={"mean2": "~ x"})

    def loglik(a, b, s, c, d, t, weight):
        parts = stats.norm.pdf(D.two, a + b * X, s), stats.norm.pdf(D.two, c + d * X, t)
        return np.log(weight * parts[0] + (1 - weight) * parts[1])

    assert_maximises(fit, loglik)
    assert sorted([fit.params["x"], fit.params["mean2.x"]]) == pytest.approx([-1, 1], abs=0.2)


def test_a_shifted_family_with_censoring():
    y = 10 + Y

    def loglik(shape, scale, shift):
        law = stats.gamma(shape, shift, scale)
        return np.where(D.seen, law.logpdf(y), law.logsf(y))

    assert_maximises(th.fit("shifted(gamma)", y, event=D.seen), loglik)


@pytest.mark.parametrize("exp", [np.exp, math.exp])
def test_a_nonlinear_mean_with_censoring(exp):
    vary = {"mean": lambda x, a, rate: a * exp(rate * x)}
    fit = th.fit("gamma", D, "y ~ 1", vary=vary, start={"a": 4, "rate": 0}, event="seen")

    def loglik(a, rate, shape):
        law = LAWS["gamma"](np.log(a) + rate * X, shape)
        return np.where(D.seen, law.logpdf(Y), law.logsf(Y))

    assert_maximises(fit, loglik)


@pytest.mark.parametrize("start", [(1, 5, 1, 0.1), (1, 0.1, 1, 5), (-3, 90, 8, 40)])
def test_exchangeable_terms_keep_the_order_of_their_starts(start):
    t = np.linspace(0, 6, 60)
    data = {"t": t, "y": 2 * np.exp(-3 * t) + np.exp(-0.3 * t) + np.random.default_rng(0).normal(0, 1e-3, 60)}
    vary = {"mean": lambda t, a, b, c, d: a * np.exp(-b * t) + c * np.exp(-d * t)}
    fit = th.fit("normal", data, "y ~ 1", vary=vary, start=dict(zip("abcd", start, strict=True)))
    rates = [3, 0.3] if start[1] > start[3] else [0.3, 3]
    assert [fit.params["b"], fit.params["d"]] == pytest.approx(rates, rel=0.01)


@pytest.mark.parametrize("terms", ["x * g", "bs(x, df=4) + C(w)", "0 + g + I(x**2)", "poly(x, 2) + seen"])
@pytest.mark.parametrize(
    "convert", [pd.DataFrame, pl.from_pandas, lambda d: pl.from_pandas(d).lazy(), pa.table]
)
def test_formulas_on_any_frame_are_least_squares(terms, convert):
    design = model_matrix(terms, D)
    want = np.linalg.lstsq(design.to_numpy(float), np.log(Y))[0]
    fit = th.fit("normal", convert(D), f"np.log(y) ~ {terms}")
    assert list(fit.params) == [*design.columns, "sd"]
    np.testing.assert_allclose(list(fit.params.values())[:-1], want, rtol=1e-9)
    np.testing.assert_allclose(fit.predict(convert(D[:7])), design[:7].to_numpy(float) @ want, rtol=1e-8)


def test_a_dot_is_every_column_with_no_other_role():
    fit = th.fit("weibull", D[["y", "x", "g", "seen"]], "y ~ .", event="seen")
    assert list(fit.params) == ["Intercept", "x", "g[T.b]", "g[T.c]", "shape"]


def test_a_fixed_coefficient_is_an_offset():
    fixed = th.fit("poisson", D, "count ~ x + log_exposure", fixed={"log_exposure": 1})
    assert dict(fixed.params) == pytest.approx(
        dict(th.fit("poisson", D, "count ~ x", offset="log_exposure").params)
    )


def test_an_uncentred_covariate_loses_no_digits():
    x = np.round(X * 64) / 64
    near, far = (th.fit("gamma", {"y": Y, "x": x + shift}, "y ~ x") for shift in (0, 2.0**30))
    assert (far.params["x"], far.se["x"]) == pytest.approx((near.params["x"], near.se["x"]), rel=1e-10)


def test_rows_with_missing_values_are_dropped():
    holes = D.assign(
        x=D.x.mask(D.index == 3).astype(object), g=D.g.mask(D.index == 5), y=D.y.mask(D.index == 8)
    )
    fit, rest = th.fit("gamma", holes, "y ~ x + g"), th.fit("gamma", D.drop([3, 5, 8]), "y ~ x + g")
    assert fit.n == 147 and dict(fit.params) == pytest.approx(dict(rest.params))


FAMILIES = st.sampled_from(["normal", "gamma", "weibull", "lognormal", "logistic", "cauchy", "gumbel"])


@given(FAMILIES, st.integers(-12, 12), st.integers(-9, 9))
def test_units_do_not_matter(family, power, covariate_power):
    unit = 10.0**power
    plain = th.fit(family, D, "y ~ x", event="seen")
    scaled = th.fit(family, D.assign(y=Y * unit, x=X * 10.0**covariate_power), "y ~ x", event="seen")
    assert scaled.loglik + D.seen.sum() * math.log(unit) == pytest.approx(plain.loglik, rel=1e-9)
    assert scaled.params["x"] / scaled.se["x"] == pytest.approx(plain.params["x"] / plain.se["x"], rel=1e-6)


@given(FAMILIES, st.integers(0, 99))
def test_weights_are_repeated_rows_in_any_order(family, seed):
    rng = np.random.default_rng(seed)
    weights = rng.integers(0, 4, len(D))
    repeated = D.loc[rng.permutation(D.index.repeat(weights))]
    fit = th.fit(family, D, "y ~ x + g", weights=weights, truncated=("entry", None))
    other = th.fit(family, repeated, "y ~ x + g", truncated=("entry", None))
    assert (fit.n, fit.loglik) == pytest.approx((other.n, other.loglik), rel=1e-10)
    assert dict(fit.params) == pytest.approx(dict(other.params), rel=1e-6)
    assert dict(fit.se) == pytest.approx(dict(other.se), rel=1e-6)


def test_a_long_regression_starts_from_a_thinned_one_and_ends_at_least_squares():
    rng = np.random.default_rng(0)
    x, rare = rng.normal(size=90_000), np.arange(90_000) == 7  # a column that thinning leaves empty
    y = x + 3 * rare + rng.normal(size=90_000)
    fit = th.fit("normal", {"x": x, "rare": 1.0 * rare, "y": y}, "y ~ x + rare")
    want = np.linalg.lstsq(np.c_[np.ones(90_000), x, rare], y)[0]
    np.testing.assert_allclose(list(fit.params.values())[:3], want, rtol=1e-8)
