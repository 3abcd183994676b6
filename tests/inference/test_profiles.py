import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, special, stats

import thetahat as th

CUT = stats.chi2.ppf(0.95, 1)
Y = np.random.default_rng(0).gamma(2, 3, 25)


def profile(estimate, level=0.95):
    return [*estimate.interval(level, "profile")]


def test_normal_mean_has_its_closed_form():
    half = Y.std() * math.sqrt(math.expm1(CUT / len(Y)))
    assert profile(th.fit("normal", Y)["mean"]) == pytest.approx([Y.mean() - half, Y.mean() + half], rel=1e-8)


def test_return_level_matches_a_brute_force_profile(read):
    y = read("portpirie.csv")["level"]
    fit, reduced = th.fit("gev", y), -math.log(0.99)

    def fall(level):
        def cost(free):
            loc = level - free[0] * math.expm1(-free[1] * math.log(reduced)) / free[1]
            return -stats.genextreme.logpdf(y, -free[1], loc, free[0]).sum()

        best = optimize.minimize(
            cost, [0.2, 0.05], method="Nelder-Mead", options={"xatol": 1e-9, "fatol": 1e-11}
        )
        return 2 * (fit.loglik + best.fun)

    assert [fall(end) for end in profile(fit.quantile(0.99))] == pytest.approx([CUT, CUT], abs=1e-6)


@pytest.mark.parametrize("slope", [2.0, 0.25])
def test_ratio_of_coefficients_is_fiellers_interval(slope):
    x = np.linspace(-1, 1, 20)
    noise = np.random.default_rng(1).normal(size=20)
    y = 1 + slope * x + noise - np.polyval(np.polyfit(x, noise, 1), x)
    fit = th.fit("normal", {"x": x, "y": y}, "y ~ x", fixed={"sd": 1})
    roots = sorted(np.roots([slope**2 - CUT / (x @ x), 2 * slope, 1 - CUT / 20]).real)
    # With a slope that may be 0 the set is two half-lines, and an interval must hold both.
    expected = roots if slope > 1 else [-math.inf, math.inf]
    assert profile(fit.derive(lambda p: -p["Intercept"] / p["x"])) == pytest.approx(expected, rel=1e-7)


@pytest.mark.parametrize("mean", [0.0, 0.02])
def test_a_square_at_zero_has_neither_zero_error_nor_zero_width(mean):
    square = th.fit("normal", np.array([-2, -1, 1, 2]) + mean, fixed={"sd": 1}).derive(lambda p: p.mean**2)
    assert square.se == pytest.approx(math.sqrt(mean**2 + 2 / 16), rel=1e-6)
    assert [*square.interval()] == pytest.approx([0, (mean + math.sqrt(CUT / 4)) ** 2], abs=1e-7)
    assert square.findings[0].code == "flat_derivative"


def test_ends_at_an_edge_a_bound_and_infinity():
    with pytest.warns(th.FitWarning):
        edge, bound = th.fit("uniform", Y, fixed={"low": 0}), th.fit("bernoulli", np.zeros(30))
    with pytest.warns(th.FitWarning):
        separated = th.fit("bernoulli", {"x": [0] * 8 + [1] * 4, "y": [0, 1] * 4 + [1] * 4}, "y ~ x")
    assert profile(edge["high"]) == pytest.approx([Y.max(), Y.max() * math.exp(CUT / 50)], rel=1e-8)
    assert profile(bound["p"]) == pytest.approx([0, -math.expm1(-CUT / 60)], rel=1e-7)

    def fall(slope):
        cost = lambda a: 4 * np.logaddexp(0, [a, -a, -a - slope]).sum()  # noqa: E731
        return 2 * (optimize.minimize_scalar(cost).fun - 8 * math.log(2))

    assert profile(separated["x"]) == pytest.approx(
        [optimize.brentq(lambda b: fall(b) - CUT, -2, 5), math.inf], rel=1e-6
    )


def test_profile_of_a_kinked_likelihood():
    def fall(loc):
        return 2 * len(Y) * math.log(abs(Y - loc).sum() / abs(Y - np.median(Y)).sum())

    assert [fall(end) for end in profile(th.fit("laplace", Y)["loc"])] == pytest.approx([CUT, CUT], abs=1e-6)


def test_an_aliased_coefficient_is_open_but_a_fitted_value_is_not():
    x = np.arange(25.0) % 2
    with pytest.warns(th.FitWarning):
        fit = th.fit("normal", {"a": x, "b": 1 - x, "y": Y}, "y ~ a + b")
    plain = th.fit("normal", {"a": x, "y": Y}, "y ~ a").mean(at={"a": 1})
    assert [*fit["a"].interval()] == [-math.inf, math.inf]
    assert fit.mean(at={"a": 1, "b": 0}).se == pytest.approx(plain.se)
    assert profile(fit.mean(at={"a": 1, "b": 0})) == pytest.approx(profile(plain))


def test_profiles_survive_reparameterisation():
    other = th.families.gamma.reparameterize(
        lambda mean, root: {"shape": root**2, "scale": mean / root**2}, mean=th.positive, root=th.positive
    )
    old, new = th.fit("gamma", Y), th.fit(other, Y)
    assert np.square(profile(new["root"])) == pytest.approx(profile(old["shape"]), rel=1e-6)
    assert profile(new["mean"]) == pytest.approx(profile(old.mean()), rel=1e-6)
    assert profile(new.derive(lambda p: p["mean"] / p["root"] ** 2)) == pytest.approx(
        profile(old["scale"]), rel=1e-6
    )
    assert profile(new.quantile(0.9)) == pytest.approx(profile(old.quantile(0.9)), rel=1e-6)


@given(st.integers(-12, 12), st.sampled_from(["weibull", "gumbel", "normal", "gamma"]))
def test_profiles_do_not_depend_on_units(power, family):
    ends = [profile(th.fit(family, Y * unit).quantile(0.9)) for unit in (1, 10.0**power)]
    assert np.divide(ends[1], 10.0**power) == pytest.approx(ends[0], rel=1e-6)


def test_an_untraceable_function_gives_the_same_answers():
    fit = th.fit("gamma", Y)
    traced, opaque = (
        fit.derive(lambda p: np.sqrt(p.shape) * p.scale),
        fit.derive(lambda p: math.sqrt(p.shape) * p.scale),
    )
    assert opaque.se == pytest.approx(traced.se, rel=1e-7)
    assert profile(opaque) == pytest.approx(profile(traced), rel=1e-6)


def test_profiling_moves_a_fit_that_sat_on_a_lower_peak():
    def loglik(x):
        return special.logsumexp([-(x**2) / 2, 1 - (x - 2.2) ** 2 * 8])

    fit = th.maximize(loglik, {"x": -0.3})
    assert fit.params["x"] == pytest.approx(0, abs=1e-6)
    with pytest.warns(th.FitWarning, match="higher maximum"):
        interval = fit["x"].interval(method="profile")
    assert fit.params["x"] == pytest.approx(2.2, abs=0.02)
    assert 2 * (fit.loglik - loglik(interval.high)) == pytest.approx(CUT, abs=1e-5)


def test_curve_and_region_of_a_normal_sample():
    fit, n = th.fit("normal", Y), len(Y)
    curve, region = fit["mean"].profile(), fit.region("mean", "sd", points=9)
    assert curve.deviance == pytest.approx(n * np.log1p((curve.values - Y.mean()) ** 2 / Y.var()), abs=1e-8)
    logliks = stats.norm.logpdf(Y, region.x[None, :, None], region.y[:, None, None]).sum(axis=2)
    assert region.deviance == pytest.approx(2 * (fit.loglik - logliks), abs=1e-8)
    assert region.cutoff == pytest.approx(stats.chi2.ppf(0.95, 2))


def test_delta_method_and_information():
    fit, n = th.fit("gamma", Y), len(Y)
    shape, scale = fit.params.values()
    fisher = n * np.array([[special.polygamma(1, shape), 1 / scale], [1 / scale, shape / scale**2]])
    scores = np.array([np.log(Y / scale) - special.digamma(shape), (Y / scale - shape) / scale])
    assert fit.information("expected") == pytest.approx(fisher, rel=1e-7)
    assert fit.information() == pytest.approx(fisher, rel=1e-7)
    assert fit.information("opg") == pytest.approx(scores @ scores.T, rel=1e-7)
    assert th.fit("gamma", Y, cov="opg").cov == pytest.approx(np.linalg.inv(scores @ scores.T), rel=1e-7)
    assert fit.mean().se == pytest.approx(scale * math.sqrt(shape / n), rel=1e-8)
    assert fit.sf(9).value == pytest.approx(stats.gamma.sf(9, shape, scale=scale))


def test_a_counts_quantile_follows_the_interval_of_its_mean():
    fit = th.fit("poisson", np.random.default_rng(2).poisson(30, 12))
    assert profile(fit.quantile(0.9)) == [stats.poisson.ppf(0.9, end) for end in profile(fit["mean"])]


def test_bad_requests_name_the_cause():
    fit = th.fit("gamma", Y)
    for request, message in [
        (lambda: fit["shap"], "Did you mean 'shape'"),
        (lambda: fit["shape"].interval(95), "between 0 and 1"),
        (lambda: fit["shape"].interval(method="profil"), "Did you mean 'profile'"),
        (lambda: fit.derive(lambda p: p["rate"]), "Unknown parameter 'rate'"),
        (lambda: fit.derive(lambda p: [p.shape, p.scale]), "one number"),
        (lambda: fit.quantile(99), "between 0 and 1"),
        (lambda: fit.test({"shape": -1}), "shape > 0"),
        (lambda: th.maximize(lambda x: -x * x, {"x": 1}).bootstrap(), "rows of the data"),
        (lambda: th.fit("normal", {"x": Y, "y": Y[::-1]}, "y ~ x").mean(), "at="),
    ]:
        with pytest.raises(th.ModelError, match=message):
            request()


def test_the_way_back_from_a_limit_does_not_leap_to_the_spike_at_the_other_end():
    """A t likelihood is unbounded as df and the scale vanish together."""
    y = th.families.student_t(loc=3, scale=2, df=3).sample(10, seed=10)
    with pytest.warns(th.FitWarning, match="boundary"):
        fit = th.fit("student_t", y)
    low, high = fit["df"].interval(method="profile")
    held = stats.t.logpdf(y, *stats.t.fit(y, f0=low)).sum()
    assert (2 * (fit.loglik - held), high) == (pytest.approx(CUT, abs=1e-4), np.inf)


def test_a_curved_ridge_is_no_flat_derivative(read):
    """The fitted value of a power law bends in (a, b), but its likelihood is close to a parabola."""
    cars = read("cars.csv")
    curve = {"mean": lambda speed, a, b: a * speed**b}
    fit = th.fit("normal", cars, "dist ~ 1", vary=curve, start={"a": 1, "b": 1})
    at_20, (a, b, _) = fit.mean(at={"speed": 20}), fit.params.values()
    slopes = np.array([20**b, a * 20**b * math.log(20), 0])
    assert at_20.se == pytest.approx(math.sqrt(slopes @ fit.cov @ slopes), rel=1e-8)
    assert "flat_derivative" not in [finding.code for finding in at_20.findings]


def test_a_slope_between_two_edges_has_the_profile_of_its_narrowest_band():
    generator = np.random.default_rng(0)
    x = generator.normal(size=30)
    y = x + generator.random(30)
    with pytest.warns(th.FitWarning):
        fit = th.fit("uniform", {"x": x, "y": y}, "y ~ x", vary={"high": "~ x"})
    low, high = profile(fit["x"])
    assert 0.7 < low < fit.params["x"] < high < 1.3
    with pytest.warns(th.FitWarning):
        held = th.fit("uniform", {"x": x, "y": y}, "y ~ x", vary={"high": "~ x"}, fixed={"x": high})
    assert 2 * (fit.loglik - held.loglik) == pytest.approx(CUT, abs=1e-3)
