"""Modes under a prior, against closed forms."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import thetahat as th
from thetahat import families

COIN = [1] * 7 + [0] * 3
SQUARED = families.bernoulli.reparameterize(lambda u: {"p": u**2}, u=th.unit)
FLAT = {"p": families.beta(a=1, b=1)}


@pytest.fixture(scope="module")
def table():
    x, z, noise = np.random.default_rng(0).normal(size=(3, 30))
    return pd.DataFrame({"x": x, "z": z, "y": 1 + x + noise, "separated": 1 * (x > 0)})


@given(st.integers(0, 40), st.integers(1, 40), st.floats(1.1, 30), st.floats(1.1, 30))
def test_beta_binomial(heads, tails, a, b):
    fit = th.fit("binomial", [heads], trials=heads + tails, prior={"p": families.beta(a=a, b=b)})
    mode = (heads + a - 1) / (heads + tails + a + b - 2)
    assert fit.params["p"] == pytest.approx(mode, rel=1e-9)
    assert fit.loglik == pytest.approx(stats.binom.logpmf(heads, heads + tails, mode))


@pytest.mark.parametrize(
    ("prior", "jacobian", "p"),
    [
        (FLAT, True, 7.5 / 10.5),
        (FLAT, False, 0.7),
        ({"p": families.uniform(low=0, high=1)}, True, 7.5 / 10.5),
        ({"u": families.beta(a=2, b=1)}, True, 7.5 / 10.5),
        (lambda p: 0.0, True, 7.5 / 10.5),
        ("flat", True, 0.7),
        ("jeffreys", True, 7 / 9.5),
        ("jeffreys", False, 6.5 / 9),
    ],
)
def test_the_jacobian_rule(prior, jacobian, p):
    assert th.fit(SQUARED, COIN, prior=prior, jacobian=jacobian).params["u"] ** 2 == pytest.approx(
        p, rel=1e-8
    )


def test_a_jacobian_in_two_parameters(table):
    """Flat in (mean, sd) is 1 / sqrt(variance) in (mean, variance)."""
    family = families.normal.reparameterize(lambda variance: {"sd": np.sqrt(variance)}, variance=th.positive)
    fit = th.fit(family, table.y, prior={"sd": lambda sd: 0.0})
    assert fit.params["variance"] == pytest.approx(table.y.var(ddof=0) * 30 / 31, rel=1e-9)


@pytest.mark.parametrize(
    "prior",
    [
        {"mean": families.gamma(shape=2, scale=1)},
        {"mean": stats.gamma(2)},
        {"mean": lambda mean: np.log(mean) - mean},
        lambda mean: np.log(mean) - mean,
        lambda p: np.log(p["mean"]) - p.mean,
    ],
)
def test_ways_to_state_a_prior(prior):
    assert th.fit("poisson", [1, 2, 3], prior=prior).params["mean"] == pytest.approx(7 / 4, rel=1e-8)


@pytest.mark.parametrize("collinear", [False, True])
def test_normal_priors_give_ridge_regression(table, collinear):
    table = table.assign(z=2 * table.x) if collinear else table
    fit = th.fit("normal", table, "y ~ x + z", fixed={"sd": 1}, prior={("x", "z"): families.normal(0, 0.5)})
    design = np.column_stack([np.ones(30), table.x, table.z])
    cov = np.linalg.inv(design.T @ design + np.diag([0, 4, 4]))
    assert list(fit.params.values()) == pytest.approx(cov @ design.T @ table.y, rel=1e-9)
    assert fit.cov == pytest.approx(cov, rel=1e-8)


@pytest.mark.parametrize("scale", [1, 0.01])
def test_a_laplace_prior_thresholds_softly(table, scale):
    fit = th.fit("normal", table.y, fixed={"sd": 1}, prior={"mean": families.laplace(loc=0, scale=scale)})
    assert fit.params["mean"] == pytest.approx(max(table.y.mean() - 1 / (30 * scale), 0), abs=1e-9)


def test_jeffreys_for_a_logit_is_firths_estimate(table):
    firth = th.fit("bernoulli", table, "separated ~ x", bias="firth")
    assert th.fit("bernoulli", table, "separated ~ x", prior="jeffreys").params == pytest.approx(
        firth.params, 1e-6
    )


def test_jeffreys_for_a_normal_is_the_inverse_variance(table):
    fit = th.fit("normal", table.y, prior="jeffreys")
    assert fit.params["sd"] == pytest.approx(np.sqrt(table.y.var(ddof=0) * 30 / 32), rel=1e-7)


def test_a_prior_in_conflict_with_the_data_gives_the_higher_mode():
    fit = th.fit("cauchy", [100.0], fixed={"scale": 1}, prior={"loc": families.cauchy(loc=0, scale=0.1)})
    assert abs(fit.params["loc"]) < 0.01


def test_an_infinite_density_is_not_blamed_on_the_likelihood():
    with pytest.warns(th.FitWarning, match="posterior's density has no highest point"):
        fit = th.fit("bernoulli", [0] * 10, prior="jeffreys")
    assert [*fit["p"].interval()] == pytest.approx(stats.beta(0.5, 10.5).interval(0.95), rel=1e-6)


def test_the_printout_speaks_of_credible_intervals():
    fit = th.fit("bernoulli", COIN, prior=FLAT)
    for text in (str(fit), fit._repr_html_(), str(fit.to_dict()), str(fit.posterior())):
        assert "credible" in text and "confidence" not in text.lower()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"prior": {"men": families.normal(0, 1)}}, "Did you mean 'mean'"),
        ({"prior": "jefreys"}, "Did you mean 'jeffreys'"),
        ({"prior": {"mean": 3}}, "must be a distribution"),
        ({"prior": {"mean": families.normal}}, "must be a distribution"),
        ({"prior": {"mean": families.poisson(3)}}, "is continuous"),
        ({"prior": families.normal(0, 1)}, "takes a dict"),
        ({"prior": {"sd": families.gamma(2, 1)}, "fixed": {"sd": 1}}, "both fixed"),
        ({"prior": {"sd": families.uniform(-2, -1)}}, "No values were found"),
        ({"prior": "flat", "cov": "HC0"}, "cannot be combined"),
        ({"prior": "flat", "jacobian": "yes"}, "True or False"),
        ({"prior": "jeffreys", "event": [1, 1, 0]}, "With censoring"),
    ],
)
def test_bad_priors_are_refused(options, message):
    with pytest.raises(th.ModelError, match=message):
        th.fit("normal", [1.0, 2, 4], **options)


def test_what_is_about_the_likelihood_alone_is_refused():
    fit = th.fit("bernoulli", COIN, prior=FLAT)
    for ask in (
        fit.bootstrap,
        fit.check,
        lambda: fit.test({"p": 0.5}),
        lambda: fit.intervals(method="profile"),
    ):
        with pytest.raises(th.ModelError, match="prior"):
            ask()
    with pytest.raises(th.ModelError, match="needs a prior"):
        th.fit("bernoulli", COIN).posterior()
