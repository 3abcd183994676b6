"""Posteriors against conjugate closed forms."""

import math
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.figure import Figure
from scipy import integrate, stats

import thetahat as th
from thetahat import families
from thetahat.inference.importance import tail_shape

SCALE_FREE = {"sd": lambda sd: -np.log(sd)}


def assert_law(marginal, law, tolerance):
    chances = np.array([0.005, 0.025, 0.5, 0.9, 0.975])
    assert law.cdf(marginal.quantile(chances)) == pytest.approx(chances, abs=tolerance)
    assert marginal.cdf(law.ppf(chances)) == pytest.approx(chances, abs=tolerance)
    if np.isfinite(law.std()):
        assert (marginal.mean, marginal.sd) == pytest.approx(
            (law.mean(), law.std()), abs=10 * tolerance * law.std()
        )


@pytest.fixture(scope="module")
def table():
    x, z, noise = np.random.default_rng(0).normal(size=(3, 20))
    return pd.DataFrame({"x": x, "z": z, "y": 1 + x + noise, "separated": 1 * (x > 0)})


@pytest.mark.filterwarnings("ignore::thetahat.FitWarning")  # the mode may be at an end
@given(st.integers(0, 5000), st.integers(1, 50), st.floats(0.3, 30), st.floats(0.3, 30))
def test_beta_binomial(heads, tails, a, b):
    fit = th.fit("binomial", [heads], trials=heads + tails, prior={"p": families.beta(a=a, b=b)})
    assert_law(fit.posterior()["p"], stats.beta(a + heads, b + tails), 1e-7)


def test_gamma_poisson_and_its_printed_intervals():
    fit = th.fit("poisson", [1, 2, 3], prior={"mean": families.gamma(shape=2, scale=1)})
    law, posterior = stats.gamma(8, scale=1 / 4), fit.posterior()
    assert_law(posterior["mean"], law, 1e-7)
    assert fit["mean"].interval(0.9) == posterior.interval("mean", 0.9) == posterior.intervals(0.9)["mean"]
    assert [*fit.intervals()["mean"]] == pytest.approx(law.interval(0.95), rel=1e-7)
    assert [*fit.sf(0).interval()] == pytest.approx(-np.expm1(-np.array(law.interval(0.95))), rel=1e-5)
    assert posterior.table().loc["mean", "mean"] == posterior.mean["mean"]


def test_a_posterior_that_starts_at_an_edge():
    with pytest.warns(th.FitWarning, match="nonregular"):
        fit = th.fit("uniform", [1, 5, 3.0], fixed={"low": 0}, prior={"high": families.pareto(1, 4)})
    assert_law(fit.posterior()["high"], stats.pareto(7, scale=5), 1e-6)


@pytest.mark.parametrize(
    ("n", "shift", "size"), [(2, 0, 1), (8, 0, 1), (8, 1e6, 1e-2), (8, 0, 1e-30), (5000, 0, 1)]
)
def test_normal_mean_variance_and_quantile(n, shift, size):
    y = shift + size * np.random.default_rng(n).normal(size=n)
    fit = th.fit("normal", y, prior=SCALE_FREE)
    posterior, error = fit.posterior(), y.std(ddof=1) / math.sqrt(n)
    assert_law(posterior["mean"], stats.t(n - 1, y.mean(), error), 2e-6)
    assert_law(posterior[lambda p: p["sd"] ** -2], stats.gamma((n - 1) / 2, scale=2 / (n * y.var())), 1e-4)
    assert math.isnan(posterior.mean["mean"]) == (n == 2)  # Cauchy's law has no mean
    if n == 8:
        upper = stats.nct(n - 1, stats.norm.ppf(0.9) * math.sqrt(n), y.mean(), error)
        assert_law(posterior[fit.quantile(0.9)], upper, 1e-4)


def test_strongly_correlated_coefficients(table):
    far = table.assign(x=table.x + 1e4)
    posterior = th.fit("normal", far, "y ~ x", fixed={"sd": 1}, prior="flat").posterior()
    slope, squares = far.x.cov(far.y) / far.x.var(), 19 * far.x.var()
    intercept = stats.norm(
        far.y.mean() - slope * far.x.mean(), math.sqrt(1 / 20 + far.x.mean() ** 2 / squares)
    )
    assert_law(posterior["x"], stats.norm(slope, squares**-0.5), 1e-6)
    assert_law(posterior["Intercept"], intercept, 1e-6)


@pytest.mark.parametrize("jacobian", [True, False])
@pytest.mark.parametrize(("prior", "law"), [({"p": families.beta(1, 1)}, (8, 4)), ("jeffreys", (7.5, 3.5))])
def test_the_parameterisation_does_not_matter(prior, law, jacobian):
    family = families.bernoulli.reparameterize(lambda u: {"p": u**2}, u=th.unit)
    posterior = th.fit(family, [1] * 7 + [0] * 3, prior=prior, jacobian=jacobian).posterior()
    assert_law(posterior[lambda p: p["u"] ** 2], stats.beta(*law), 1e-5)


def test_two_peaks_far_apart_are_both_counted():
    posterior = th.fit("cauchy", [-500, 500.0], fixed={"scale": 1}, prior="flat").posterior()
    assert posterior["loc"].cdf(0) == pytest.approx(0.5, abs=1e-7)
    assert posterior.sd["loc"] == pytest.approx(math.hypot(500, 1), rel=1e-6)


def test_importance_sampling_gives_the_t_laws_of_a_regression(table):
    fit = th.fit("normal", table, "y ~ x + z", prior=SCALE_FREE)
    posterior, design = fit.posterior(), np.column_stack([np.ones(20), table.x, table.z])
    coefficients, [squares], *_ = np.linalg.lstsq(design, table.y)
    errors = np.sqrt(np.linalg.inv(design.T @ design).diagonal() * squares / 17)
    assert (posterior.method, posterior.reliable) == ("importance", True)
    assert posterior.effective_draws > 8000 and posterior.pareto_k < 0.5
    for name, centre, error in zip(fit.params, coefficients, errors, strict=False):
        assert_law(posterior[name], stats.t(17, centre, error), 0.005)
    assert fit.posterior(4096, seed=1).mean == fit.posterior(4096, seed=1).mean != fit.posterior(4096).mean


def test_a_mixtures_labels_are_not_mixed():
    y = np.random.default_rng(0).normal(np.repeat([0, 4], 50))
    prior = {("mean1", "mean2"): families.normal(0, 10), ("sd1", "sd2"): families.lognormal(0, 1)}
    posterior = th.fit("mixture(normal, normal)", y, prior=prior).posterior()
    assert posterior.interval("mean1").high < 1 < 3 < posterior.interval("mean2").low


@pytest.mark.parametrize("shape", [0.2, 0.9])
def test_the_tail_shape_of_known_weights(shape):
    weights = stats.genpareto(shape).ppf((np.arange(20_000) + 0.5) / 20_000)
    assert tail_shape(weights) == pytest.approx(shape, abs=0.02)


def test_uneven_weights_are_reported():
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(12, 10))).add_prefix("x")
    fit = th.fit("normal", table, "x0 ~ .", prior=SCALE_FREE)  # t with 2 df, in ten dimensions
    with pytest.warns(th.FitWarning, match="too uneven"):
        assert not fit.posterior().reliable
    assert "too uneven" in " ".join(str(fit).split())


@pytest.mark.filterwarnings("ignore::thetahat.FitWarning")
@pytest.mark.parametrize(
    ("family", "formula", "prior", "culprit"),
    [
        ("bernoulli", "I(0 * x) ~ 1", {"p": lambda p: -np.log(p) - np.log1p(-p)}, "p goes to 0"),
        ("bernoulli", "separated ~ x", "flat", "x goes to inf"),
        ("bernoulli", "separated ~ x + z", "flat", "goes to"),
        ("normal", "y ~ x + I(2 * x)", "flat", "x"),
        ("student_t", "y ~ 1", "flat", "df goes to inf"),
        ("negbin", "np.round(np.exp(y)) ~ 1", {"size": lambda size: -np.log(size)}, "size goes to inf"),
        ("gamma", "np.exp(y) ~ 1", "flat", "scale goes to inf"),
    ],
)
def test_an_improper_posterior_is_named(table, family, formula, prior, culprit):
    fit = th.fit(family, table, formula, prior=prior)
    with pytest.raises(th.ModelError, match=f"improper.*{culprit}"):
        fit.posterior()
    assert all(math.isnan(interval.low) for interval in fit.intervals().values())
    assert "improper" in str(fit)


def test_a_funnel_is_improper_though_every_ray_falls():
    with pytest.raises(th.ModelError, match="improper"):
        th.fit("normal", [1.0, 2.0], prior="flat").posterior()


def test_a_printout_past_the_budget_says_that_it_is_approximate():
    y = np.random.default_rng(0).weibull(2, 40_000)
    fit = th.fit("weibull", y, prior="flat")
    interval = fit["shape"].interval()
    assert interval.method == "laplace" and "fit.posterior()" in interval.note
    assert [*interval] == pytest.approx([*th.fit("weibull", y)["shape"].interval(method="wald")], rel=1e-4)


def test_the_plot_draws_the_density(table):
    posterior = th.fit("normal", table.y, prior=SCALE_FREE).posterior()
    ax = Figure().add_subplot()
    assert posterior.plot(ax=ax) is ax.figure and len(posterior.plot().axes) == 2
    x, density = ax.lines[0].get_data()
    assert density == pytest.approx(stats.t(19, table.y.mean(), table.y.sem()).pdf(x), rel=1e-3)


@pytest.mark.parametrize("seed", [2, 7], ids=["beside a peak", "with no peak"])
def test_a_density_that_is_infinite_along_an_edge(seed):
    y = np.sort(stats.genpareto(0.2).ppf(np.random.default_rng(seed).random(6)))

    def marginal(shape):
        """Below -1/2 the largest value's factor, a power of the distance to the edge, is quad's weight."""
        edge, power = max(-shape * y[-1], 0), -1 / shape - 1

        def density(scale, values=y):
            return stats.genpareto.pdf(values, shape, scale=scale).prod() * stats.lognorm.pdf(scale, 1)

        def rest(scale):
            return density(scale, y[:-1]) * scale ** (-power - 1)

        near = {"func": rest, "weight": "alg", "wvar": (power, 0)} if shape < -0.5 else {"func": density}
        mass = integrate.quad(a=edge, b=edge + 1, **near)[0] + integrate.quad(density, edge + 1, np.inf)[0]
        return mass * stats.norm.pdf(shape)

    ends = [-5, -1, 0, 2, 6]
    masses = [integrate.fixed_quad(np.vectorize(marginal), *pair, n=9)[0] for pair in pairwise(ends)]
    fit = th.fit("gpd", y, prior={"scale": families.lognormal(0, 1), "shape": families.normal(0, 1)})
    assert fit.posterior()["shape"].cdf(ends[1:]) == pytest.approx(np.cumsum(masses) / sum(masses), abs=2e-5)
