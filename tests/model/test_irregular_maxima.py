"""Corners, bounds, limits, ridges and spikes, against closed forms and linear programs."""

import math

import numpy as np
import pytest
from scipy import optimize, stats

import thetahat as th

pytestmark = pytest.mark.filterwarnings("ignore::thetahat.FitWarning")


@pytest.fixture
def rng():
    return np.random.default_rng(7)


def flagged(fit, code):
    return [finding.parameter for finding in fit.findings if finding.code == code]


@th.family(support=th.real, loc=th.real, scale=th.positive)
def own_laplace(x, loc, scale):
    return -abs(x - loc) / scale - np.log(2 * scale)


@pytest.mark.parametrize("family", ["laplace", own_laplace])
@pytest.mark.parametrize("unit", [1e-9, 1, 1e9])
def test_laplace_is_the_median(family, unit, rng):
    y = unit * rng.laplace(3, 2, 21)
    fit, scale = th.fit(family, y), abs(y - np.median(y)).mean()
    assert fit.converged
    assert fit.params["loc"] == np.median(y)
    assert fit.params["scale"] == pytest.approx(scale, rel=1e-9, abs=0)
    assert fit.se["loc"] == pytest.approx(scale / math.sqrt(21), rel=1e-5, abs=0)


def test_an_even_laplace_sample_gives_the_midpoint(rng):
    y = rng.laplace(size=(30, 6))
    np.testing.assert_allclose(th.fit_many("laplace", y).params["loc"], np.median(y, axis=1), atol=1e-15)


@pytest.mark.parametrize("unit", [1e-9, 1, 1e9])
def test_edges_are_exactly_the_extreme_values(unit, rng):
    y = 3 * unit * (1 + rng.pareto(2, (12, 15)))
    least = y.min(axis=1)
    expected = {
        "uniform": {"low": least, "high": y.max(axis=1)},
        "pareto": {"minimum": least, "shape": 1 / np.log(y / least[:, None]).mean(axis=1)},
        "shifted(exponential)": {"shift": least, "rate": 1 / (y.mean(axis=1) - least)},
    }
    for family, values in expected.items():
        fits, one = th.fit_many(family, y), th.fit(family, y[0])
        assert fits.converged.all() and one.converged
        assert set(fits.status) == {"nonregular"}
        assert not flagged(one, "unbounded")
        for name, want in values.items():
            if name in ("shape", "rate"):
                np.testing.assert_allclose(fits.params[name], want, rtol=1e-8)
                np.testing.assert_allclose(fits.se[name], want / math.sqrt(15), rtol=1e-6)
            else:
                assert (fits.params[name] == want).all() and one.params[name] == want[0]
                assert np.isnan(fits.se[name]).all() and name in flagged(one, "nonregular")


def least_absolute(design, y):
    n, p = design.shape
    constraints = np.hstack([design, np.eye(n), -np.eye(n)])
    bounds = [(None, None)] * p + [(0, None)] * 2 * n
    return optimize.linprog(np.r_[np.zeros(p), np.ones(2 * n)], A_eq=constraints, b_eq=y, bounds=bounds).x[:p]


@pytest.mark.parametrize("covariates", [1, 6])
def test_least_absolute_deviations_match_a_linear_program(covariates, rng):
    x, group = rng.normal(size=(165, covariates)), np.repeat(range(3), [41, 55, 69])
    y = x.sum(axis=1) + rng.laplace(size=165)
    columns = {f"x{j}": x[:, j] for j in range(covariates)}
    fits = th.fit_many("laplace", columns | {"y": y}, "y ~ " + " + ".join(columns), by=group)
    assert fits.converged.all()
    for k in range(3):
        want = least_absolute(np.c_[np.ones(165), x][group == k], y[group == k])
        np.testing.assert_allclose(
            [fits.params[name][k] for name in ["Intercept", *columns]], want, atol=1e-7
        )


def test_a_pareto_regression_is_the_highest_line_below_the_data(rng):
    x = rng.normal(size=220)
    y = np.exp(0.5 * x) * (1 + rng.pareto(7, 220))
    design = np.c_[np.ones(220), x]
    want = optimize.linprog(-design.sum(axis=0), design, np.log(y), bounds=(None, None)).x
    fit = th.fit("pareto", {"x": x, "y": y}, "y ~ x")
    np.testing.assert_allclose([fit.params["Intercept"], fit.params["x"]], want, atol=1e-7)
    assert fit.se["shape"] == pytest.approx(fit.params["shape"] / math.sqrt(220), rel=1e-4)


def test_both_ends_of_a_uniform_can_move(rng):
    x = rng.normal(size=200)
    fit = th.fit("uniform", {"x": x, "y": x + rng.random(200)}, "y ~ x", vary={"high": "~ x"})
    assert fit.converged and fit.loglik > 0  # the truth has 0
    np.testing.assert_allclose(list(fit.params.values()), [0, 1, 1, 1], atol=0.05)


def test_an_identity_link_keeps_a_poisson_mean_in_range(rng):
    x = rng.normal(size=100)
    y = rng.poisson(np.exp(x))
    fit = th.fit("poisson", {"x": x, "y": y}, "y ~ x", link={"mean": "identity"})
    slope = y.sum() / (x - x.min()).sum()  # the line through 0 at the least x
    assert fit.converged
    np.testing.assert_allclose(list(fit.params.values()), [-slope * x.min(), slope], rtol=1e-6)


@pytest.mark.parametrize(
    ("family", "y", "options", "name", "bound"),
    [
        ("bernoulli", [0] * 5, {}, "p", 0),
        ("bernoulli", [1], {}, "p", 1),
        ("binomial", [4, 4], {"trials": 4}, "p", 1),
        ("poisson", [0] * 900, {}, "mean", 0),
        ("geometric", [0, 0], {}, "p", 1),
        ("negbin", [0] * 4, {}, "mean", 0),
        ("exponential", [3e9, 5e9], {"event": [0, 0]}, "rate", 0),
        ("zero_inflated(poisson)", [1, 2, 3, 1, 2], {}, "zero", 0),
    ],
)
def test_an_estimate_at_a_finite_bound_is_the_bound(family, y, options, name, bound):
    fit = th.fit(family, y, **options)
    assert fit.params[name] == bound
    assert fit.converged and math.isnan(fit.se[name]) and name in flagged(fit, "boundary")


def test_one_observation_is_data():
    assert th.fit("exponential", [4.0]).params["rate"] == pytest.approx(0.25)
    assert th.fit("poisson", [3]).se["mean"] == pytest.approx(math.sqrt(3))
    assert th.fit("normal", [2.0], fixed={"sd": 1}).params["mean"] == pytest.approx(2)
    assert th.fit("normal", [2.0, 2.0], fixed={"mean": -1}).params["sd"] == pytest.approx(3)
    assert th.fit("uniform", [1e-12] * 2, fixed={"low": 0}).params["high"] == 1e-12
    assert th.fit("gamma", [2.0] * 3, fixed={"shape": 4}).params["scale"] == pytest.approx(0.5)


@pytest.mark.parametrize(
    "family", ["normal", "gamma", "weibull", "beta", "laplace", "uniform", "pareto", "gpd"]
)
def test_constant_data_are_refused_where_the_likelihood_is_unbounded(family):
    with pytest.raises(th.DataError, match=r"All 3 values are the same \(y = 0.3\).*unbounded"):
        th.fit(family, [0.3] * 3)


def test_an_infinite_limit_leaves_the_other_standard_errors(rng):
    y = rng.binomial(10, 0.5, 80)
    fit = th.fit("negbin", y)
    assert not fit.converged and "size" in flagged(fit, "boundary") and math.isnan(fit.se["size"])
    assert fit.se["mean"] == pytest.approx(math.sqrt(y.mean() / 80), rel=1e-6)
    assert fit.loglik == pytest.approx(stats.poisson.logpmf(y, y.mean()).sum(), abs=1e-8)


@pytest.mark.parametrize(("family", "limit"), [("weibull", stats.gumbel_l), ("lognormal", stats.norm)])
def test_a_threshold_that_runs_away_reaches_the_limiting_law(family, limit, rng):
    y = 5 - rng.gamma(1.5, size=80)
    fit = th.fit(f"shifted({family})", y)
    assert not fit.converged and "shift" in flagged(fit, "boundary")
    assert fit.loglik == pytest.approx(limit.logpdf(y, *limit.fit(y)).sum(), abs=1e-4)


def test_a_skew_normal_that_runs_to_the_half_normal():
    y = abs(np.random.default_rng(0).normal(size=20))
    fit = th.fit("skew_normal", y)
    scale = np.sqrt(np.mean((y - y.min()) ** 2))
    assert not fit.converged and "shape" in flagged(fit, "boundary") and math.isnan(fit.se["loc"])
    assert (fit.params["scale"], fit.se["scale"]) == pytest.approx((scale, scale / math.sqrt(40)), rel=1e-5)


def test_separation_spares_the_other_coefficients(rng):
    x, z = np.repeat([1, 0], [10, 70]), rng.normal(size=80)
    y = np.where(x, 1, rng.random(80) < 0.5)
    fit = th.fit("bernoulli", {"x": x, "z": z, "y": y}, "y ~ x + z")
    rest = th.fit("bernoulli", {"z": z[10:], "y": y[10:]}, "y ~ z")
    assert flagged(fit, "separation") == ["x"] and not fit.converged and math.isnan(fit.se["x"])
    assert (fit.params["z"], fit.se["z"]) == pytest.approx((rest.params["z"], rest.se["z"]), rel=1e-6)


def test_a_ridge_is_attained_and_names_its_parameters(rng):
    x = rng.normal(size=40)
    data = {"x": x, "twice": 2 * x, "y": 3 * x + rng.normal(size=40)}
    aliased = th.fit("normal", data, "y ~ x + twice")
    product = th.fit(
        "normal", data, "y ~ 1", vary={"mean": lambda x, a, b: a * b * x}, start={"a": 1, "b": 2}
    )
    assert flagged(aliased, "unidentified") == ["x", "twice"] and aliased.converged
    assert flagged(product, "unidentified") == ["a", "b"] and product.converged
    assert product.se["sd"] == pytest.approx(product.params["sd"] / math.sqrt(80), rel=1e-6)


@pytest.mark.parametrize(
    ("family", "data", "formula", "options", "name"),
    [
        ("weibull", [7.0, 8, 9, 13], None, {"event": [0, 0, 0, 1]}, "shape"),
        ("normal", {"x": [1, 2, 3, 4], "y": [2, 4, 6, 8]}, "y ~ x", {}, "sd"),
        ("gpd", [1.2, 5.3, 2.7, 3.1, 1.4, 2.6, 3.9, 5.1], None, {}, "shape"),
    ],
)
def test_an_unbounded_likelihood_names_the_parameter(family, data, formula, options, name):
    fit = th.fit(family, data, formula, **options)
    assert flagged(fit, "unbounded") == [name] and not fit.converged


@pytest.mark.parametrize("n", [50, 3000])
def test_a_threshold_has_a_local_maximum_beside_its_spike(n, rng):
    y = 100 + rng.lognormal(2, 0.6, n)
    fit = th.fit("shifted(lognormal)", y)

    def loss(shift):
        logs = np.log(y - shift)
        return logs.sum() + n * np.log(logs.std())

    best = optimize.minimize_scalar(loss, bounds=(90, y.min() - 0.01), options={"xatol": 1e-9})
    assert fit.params["shift"] == pytest.approx(best.x, rel=1e-6)
    assert flagged(fit, "unbounded") == ["shift"] and fit.se["shift"] > 0


def test_a_bounded_threshold_has_no_spike(rng):
    y = 10 + rng.gamma(3, size=60)
    assert not flagged(th.fit("shifted(gamma)", y, fixed={"shape": 3}), "unbounded")
    assert not flagged(th.fit("shifted(inverse_gaussian)", y), "unbounded")


@pytest.mark.parametrize(("family", "stuck"), [("normal", 4.0), ("normal", 20.0), ("lognormal", 9.5)])
def test_a_mixture_reports_a_heap_of_tied_values(family, stuck, rng):
    y = np.r_[rng.normal(8, 1, 80), rng.normal(14, 2, 60)]
    assert not flagged(th.fit(f"mixture({family}, {family})", y), "unbounded")
    fit = th.fit(f"mixture({family}, {family})", np.r_[y, [stuck] * 9])
    (name,) = flagged(fit, "unbounded")
    assert name.startswith("sd")
