"""Information, bounds, pseudo-true values, moments and shrinkage, against closed forms."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import special, stats

import thetahat as th

F = th.families
EULER = np.euler_gamma


@th.family(support=th.positive, scale=th.positive, shape=th.positive)
def lomax(x, scale, shape):
    return np.log(shape / scale) - (shape + 1) * np.log1p(x / scale)


@th.family(support=th.real, loc=th.real)
def boxed(x, loc):
    """Its edges move together, so that its score has mean 0 all the same."""
    return np.where(abs(x - loc) <= 1, np.log(3 / 8 * (1 + (x - loc) ** 2)), -np.inf)


@pytest.mark.parametrize(
    ("distribution", "expected"),
    [
        (F.normal(1e3, 2), [[1 / 4, 0], [0, 2 / 4]]),
        (F.gamma(2, 3), [[special.polygamma(1, 2), 1 / 3], [1 / 3, 2 / 9]]),
        (
            F.weibull(2, 3),
            [[9 / 4, (EULER - 1) / 2], [(EULER - 1) / 2, ((1 - EULER) ** 2 + np.pi**2 / 6) / 9]],
        ),
        (F.cauchy(0, 2), np.eye(2) / 8),
        (F.laplace(1, 2), np.eye(2) / 4),
        (F.binomial(p=0.7, trials=10), [[10 / 0.21]]),
        (F.poisson(1e-6), [[1e6]]),
        (F.gpd(1, 0.5), [[1 / 2, 1 / 3], [1 / 3, 2 / 3]]),
        (lomax(2, 3), [[3 / 20, -1 / 8], [-1 / 8, 1 / 9]]),
        (F.bernoulli.reparameterize(lambda u: {"p": u**2}, u=th.unit)(0.5), [[4 / 0.75]]),
    ],
    ids=str,
)
def test_information(distribution, expected):
    assert_allclose(th.information(distribution, 7), 7 * np.array(expected), rtol=1e-9, atol=1e-11)


@pytest.mark.parametrize(
    "distribution",
    [
        F.uniform(0, 1),
        F.pareto(1, 2),
        F.gpd(1, -1),
        F.gev(0, 1, -0.7),
        F.gev(0, 1, -0.5),
        th.shifted("gamma")(2, 1, 0),
        boxed(0),
    ],
    ids=str,
)
def test_a_moving_support_is_refused(distribution):
    with pytest.raises(th.ModelError, match=r"support .* moves"):
        th.information(distribution)


def test_an_edge_that_is_known_or_fades_has_a_bound():
    assert th.cramer_rao(F.pareto(1, 2), 10, "shape", fixed="minimum") == pytest.approx(4 / 10)
    assert th.information(th.shifted("gamma")(5, 2, 1))[2, 2] == pytest.approx(1 / (4 * (5 - 2)))


@pytest.mark.parametrize(("shape", "error"), [(0.3, 1e-10), (-0.35, 1e-10), (-0.45, 1e-6), (-0.49, 1e-4)])
def test_the_gev_has_the_information_of_prescott_and_walden(shape, error):
    p, g = (1 + shape) ** 2 * special.gamma(1 + 2 * shape), special.gamma(2 + shape)
    q = g * (special.digamma(1 + shape) + (1 + shape) / shape)
    last = np.pi**2 / 6 + (1 - EULER + 1 / shape) ** 2 - 2 * q / shape + p / shape**2
    upper = [[p, g - p, p / shape - q], [0, 1 - 2 * g + p, EULER - 1 - (1 - g + p) / shape + q], [0, 0, last]]
    units = np.array([2, 2 * shape, shape])
    expected = (upper + np.triu(upper, 1).T) / np.outer(units, units)
    assert_allclose(th.information(F.gev(1, 2, shape)), expected, rtol=error)


def test_an_atom_beside_a_fading_edge_keeps_its_information():
    information = th.information(th.zero_inflated("gpd")(scale=1, shape=-0.2, zero=0.3))
    assert information.diagonal() == pytest.approx([0.7 / 0.6, 1.4 / (0.8 * 0.6), 1 / 0.21], rel=1e-4)


def test_a_lower_edge_has_its_information_or_none():
    assert th.information(th.shifted("gamma")(2.1, 2, 1))[2, 2] == pytest.approx(1 / (4 * 0.1), rel=1e-5)
    with pytest.raises(th.ModelError, match="too nearly so"):  # no power law has set in within floats
        th.information(th.shifted("lognormal")(0, 2.8, 1))


@given(shape=st.floats(0.5, 50), scale=st.floats(1e-3, 1e3))
def test_the_gamma_mean_has_the_bound_of_the_sample_mean(shape, scale):
    bound = th.cramer_rao(F.gamma(shape, scale), 20, lambda p: p["shape"] * p["scale"])
    assert bound == pytest.approx(shape * scale**2 / 20, rel=1e-7)


def test_unknown_parameters_raise_the_bound():
    trigamma = special.polygamma(1, 2)
    assert th.cramer_rao(F.gamma(2, 3), 1, "shape") == pytest.approx(1 / (trigamma - 1 / 2))
    assert th.cramer_rao(F.gamma(2, 3), 1, fixed={"scale": 3}) == pytest.approx(1 / trigamma)


@pytest.mark.parametrize(
    ("family", "truth", "fixed", "expected"),
    [
        ("normal", F.gamma(2, 3), None, [6, 18**0.5]),
        ("normal", F.normal(1, 2), {"mean": 0}, [5**0.5]),
        ("normal", F.student_t(1, 2, 4), None, [1, 8**0.5]),
        ("lognormal", F.gamma(2, 3), None, [special.digamma(2) + np.log(3), special.polygamma(1, 2) ** 0.5]),
        ("poisson", F.negbin(3, 2), None, [3]),
        ("negbin", F.poisson(3), None, [3, np.inf]),
        ("weibull", F.exponential(2), None, [0.5, 1]),
        ("laplace", F.exponential(1), None, [np.log(2), np.log(2)]),
    ],
    ids=str,
)
def test_pseudo_true(family, truth, fixed, expected):
    assert_allclose([*th.pseudo_true(family, truth, fixed=fixed).values()], expected, rtol=1e-7)


def test_pseudo_true_of_a_regression_that_leaves_out_a_covariate():
    generator = np.random.default_rng(0)
    x = generator.normal(size=40)
    data = {"x": x, "y": generator.poisson(np.exp(1 + x / 2))}
    truth = th.fit("poisson", data, "y ~ x")
    found = th.pseudo_true(th.fit("poisson", data, "y ~ 1"), truth)
    assert found == pytest.approx({"mean": truth.predict().mean()})


def test_moments_against_closed_forms():
    z = lomax(2, 5).sample(2000, 0)
    shape = 2 * z.var() / (z.var() - z.mean() ** 2)
    assert th.moments(lomax, z) == pytest.approx({"scale": z.mean() * (shape - 1), "shape": shape})
    y = F.gamma(3, 2).sample(300, 0)
    mean, variance = y.mean(), y.var()
    assert th.moments("gamma", y) == pytest.approx({"shape": mean**2 / variance, "scale": variance / mean})
    half = (3 * variance) ** 0.5
    assert th.moments("uniform", y) == pytest.approx({"low": mean - half, "high": mean + half})
    assert th.moments("normal", y, fixed={"mean": 1})["sd"] == pytest.approx(((y - 1) ** 2).mean() ** 0.5)
    assert th.moments("binomial", [1, 2, 2, 3], trials=5)["p"] == pytest.approx(0.4)


def test_moments_skip_an_order_that_says_nothing():
    y = F.student_t(1, 2, 9).sample(3000, 1)
    assert th.moments("student_t", y)["df"] == pytest.approx(4 + 6 / stats.kurtosis(y))


def test_moments_may_put_a_shift_above_the_data():
    y = np.array([0, 4, 4.5, 5, 5.5, 6, 7.0])
    assert th.moments("shifted(exponential)", y)["shift"] == pytest.approx(y.mean() - y.std())


def test_shrinkage_follows_the_formula():
    x, se = np.array([3.0, -1, 2, 0.5, 4]), np.array([1, 2, 1, 0.5, 1])
    assert_allclose(th.shrink(x, 1), x * (1 - 3 / (x @ x)))
    assert_allclose(th.shrink(x, se, toward=1), 1 + (x - 1) * (1 - 3 / (((x - 1) / se) ** 2).sum()))
    gaps = x - np.average(x, weights=se**-2.0)
    assert_allclose(th.shrink(x, se, "mean"), x - gaps * 2 / ((gaps / se) ** 2).sum())
    assert not th.shrink(x, 100).any() and not th.shrink(0 * x, 1).any()
    assert_allclose(th.shrink([*x, np.nan], 1), [*th.shrink(x, 1), np.nan])


def test_shrinkage_of_many_fits():
    fits = th.fit_many("normal", np.random.default_rng(0).normal(size=(8, 10)))
    assert_allclose(th.shrink(fits, "sd", "mean"), th.shrink(fits.params["sd"], fits.se["sd"], "mean"))


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: th.information("gamma"), "takes a distribution"),
        (lambda: th.information(F.poisson(1), -1), "n must be"),
        (lambda: th.information(F.poisson([1, 2])), "has an array"),
        (lambda: th.information(F.bernoulli(0)), "end of its range"),
        (lambda: th.information(F.beta(0.05, 0.05)), "cannot be integrated"),
        (lambda: th.information(F.gamma(2, 3), fixed={"shape": 1}), "must agree"),
        (lambda: th.cramer_rao(F.gamma(2, 3), 5, "shap"), "Did you mean 'shape'"),
        (lambda: th.cramer_rao(F.skew_normal(0, 1, 0), 5, "loc"), "singular"),
        (lambda: th.pseudo_true("normal", F.cauchy(0, 1)), "no pseudo-true value"),
        (lambda: th.pseudo_true("uniform", F.normal(0, 1)), "no pseudo-true value"),
        (lambda: th.pseudo_true("gamma", F.normal(0, 1)), "needs y > 0, which 50%"),
        (lambda: th.moments("cauchy", [1, 2, 4.0]), "lacks the moments"),
        (lambda: th.moments("negbin", [1, 2, 2, 3]), "No negbin distribution"),
        (lambda: th.shrink([1, 2], 1), "3 estimates or more"),
        (lambda: th.shrink([1, 2, 3], [1, 2]), "shape"),
        (lambda: th.shrink([1, 2, 3], 0), "must be positive"),
    ],
)
def test_refusals(call, words):
    with pytest.raises((th.ModelError, th.DataError), match=words):
        call()
