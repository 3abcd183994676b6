import math

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, special, stats

import thetahat as th


def counts(seed, n=40):
    generator = np.random.default_rng(seed)
    x = generator.normal(size=n)
    return pd.DataFrame(
        {
            "x": x,
            "y": generator.poisson(np.exp(1 + x / 3)),
            "w": generator.integers(1, 4, n),
            "g": np.arange(n) % 8,
        }
    )


@given(
    st.integers(0, 1000),
    st.sampled_from(
        [{"cov": kind} for kind in ("HC0", "HC1", "HC2", "HC3", "opg", "expected")]
        + [{"cluster": "g"}, {"bias": "firth"}]
    ),
)
def test_weights_are_repeats_and_order_is_nothing(seed, options):
    frame = counts(seed)
    weighted = th.fit("poisson", frame, "y ~ x", weights="w", **options)
    repeated = th.fit(
        "poisson", frame.loc[frame.index.repeat(frame.w)].sample(frac=1, random_state=0), "y ~ x", **options
    )
    assert weighted.params == pytest.approx(repeated.params, rel=1e-7)
    assert weighted.se == pytest.approx(repeated.se, rel=1e-7)


def test_sampling_weights_need_a_sandwich_and_their_scale_is_nothing():
    frame = counts(1)
    weights, design = frame.w.to_numpy() * 0.37, np.column_stack([np.ones(40), frame.x])
    with pytest.raises(th.DataError, match="HC0"):
        th.fit("normal", frame, "y ~ x", weights=weights)
    fit = th.fit("normal", frame, "y ~ x", weights=weights, cov="HC3")
    solver = np.linalg.solve(design.T * weights @ design, design.T * weights)
    residuals = (frame.y - design @ solver @ frame.y) / (1 - np.diag(design @ solver))
    assert [fit.se["Intercept"], fit.se["x"]] == pytest.approx(np.sqrt(solver**2 @ residuals**2))


def test_few_clusters_take_students_quantile():
    fit = th.fit("poisson", counts(2), "y ~ x", cluster="g")
    interval = fit["x"].interval()
    assert interval.method == "sandwich"
    assert interval.high - fit.params["x"] == pytest.approx(stats.t.ppf(0.975, 7) * fit.se["x"])
    assert fit.test({"x": interval.high}).pvalue == pytest.approx(0.05)


def test_gee_on_balanced_clusters_is_the_mean_of_their_means(read):
    frame = counts(3)
    fit = th.fit("normal", frame, "y ~ 1", cluster="g", correlation="exchangeable")
    means = frame.groupby("g").y.mean()
    assert (fit.params["mean"], fit.se["mean"]) == pytest.approx(
        (means.mean(), means.std(ddof=0) / math.sqrt(8))
    )
    assert "Working correlation" in str(fit)
    with pytest.raises(th.ModelError, match="GEE has none"):
        fit["mean"].interval(method="profile")


def test_bad_clusters_and_options_name_the_cause():
    frame = counts(4)
    for options, error, message in [
        ({"cluster": np.zeros(40)}, th.DataError, "one cluster"),
        ({"cluster": frame.g.where(frame.index != 5)}, th.DataError, "row 5"),
        ({"cluster": [1, 2, 3]}, th.DataError, "each of the 40 rows"),
        ({"cov": "HC4"}, th.ModelError, "Unknown cov="),
        ({"correlation": "ar1"}, th.ModelError, "needs cluster="),
    ]:
        with pytest.raises(error, match=message):
            th.fit("poisson", frame, "y ~ x", **options)


def test_first_order_bias_has_its_closed_forms():
    y = np.random.default_rng(5).exponential(2, 20)
    normal, exponential = th.fit("normal", y), th.fit("exponential", y)
    assert normal.derive(lambda p: p.sd**2).bias == pytest.approx(-y.var() / 20, rel=1e-6)
    assert normal["sd"].bias == pytest.approx(-0.75 * y.std() / 20, rel=1e-6)
    assert exponential["rate"].bias == pytest.approx(1 / y.mean() / 20, rel=1e-6)
    assert exponential.mean().bias == pytest.approx(0, abs=1e-8)
    assert th.fit("exponential", y, bias="firth").params["rate"] == pytest.approx(19 / y.sum(), rel=1e-7)
    assert th.fit("bernoulli", y > 1)["p"].bias == pytest.approx(0, abs=1e-10)


def test_firth_adds_a_half_to_each_cell_of_a_separated_table():
    fit = th.fit("bernoulli", {"x": [0] * 6 + [1] * 4, "y": [0] * 6 + [1] * 4}, "y ~ x", bias="firth")
    assert fit.params["x"] == pytest.approx(math.log(6.5 * 4.5 / 0.25), rel=1e-8)
    assert all(math.isfinite(end) for end in fit["x"].interval())


@pytest.mark.parametrize("link", ["probit", "cloglog"])
def test_firth_is_finite_under_separation_for_other_links(link):
    x = np.arange(12.0)
    fit = th.fit("bernoulli", {"x": x, "y": x > 5}, "y ~ x", link={"p": link}, bias="firth")
    assert fit.converged and 0 < fit.params["x"] < 2 and 0 < fit.se["x"] < 1


def test_firth_under_complete_separation_has_the_penalised_profile():
    x = np.arange(12.0)
    fit = th.fit("bernoulli", {"x": x, "y": x > 5}, "y ~ x", bias="firth")
    design = np.column_stack([np.ones(12), x])

    def penalised(intercept, slope):
        p = special.expit(intercept + slope * x)
        information = design.T * (p * (1 - p)) @ design
        return stats.bernoulli.logpmf(x > 5, p).sum() + np.linalg.slogdet(information)[1] / 2

    low = fit["x"].interval().low
    held = -optimize.minimize_scalar(lambda intercept: -penalised(intercept, low)).fun
    assert 2 * (penalised(*fit.params.values()) - held) == pytest.approx(stats.chi2.ppf(0.95, 1), abs=1e-4)


@pytest.mark.parametrize("power", [np.power, np.vectorize(pow)], ids=["traced", "opaque"])
def test_leverages_of_a_curve_are_those_of_its_tangent_plane(read, power):
    cars = read("cars.csv")
    curve = {"mean": lambda speed, a, b: a * power(speed, b)}
    fit = th.fit("normal", cars, "dist ~ 1", vary=curve, start={"a": 1, "b": 1}, cov="HC3")
    (a, b, sd), x = fit.params.values(), cars.speed.to_numpy(float)
    slopes = np.column_stack([x**b, a * x**b * np.log(x)])
    leverages = np.diag(slopes @ np.linalg.pinv(slopes))
    scores = slopes.T * ((cars.dist.to_numpy() - a * x**b) / sd**2 / (1 - leverages))
    bread = np.linalg.inv(fit.information()[:2, :2])
    assert fit.cov[:2, :2] == pytest.approx(bread @ scores @ scores.T @ bread, rel=1e-3)
