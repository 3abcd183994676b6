import math

import numpy as np
import pytest
from scipy import integrate, linalg, optimize, stats

import thetahat as th

pytestmark = pytest.mark.filterwarnings("ignore::thetahat.FitWarning")


@pytest.mark.parametrize("tolerance", [1e-10, 1e-5])
def test_an_ode_model_matches_its_closed_form(tolerance):
    t = np.linspace(0, 10, 25)

    def logistic(t, rate, top):
        return top / (1 + (top - 1) * np.exp(-rate * t))

    y = logistic(t, 0.9, 50) + np.random.default_rng(0).normal(0, 1, 25)

    def loglik(rate, top, sd):
        path = integrate.odeint(lambda u, _: rate * u * (1 - u / top), 1.0, t, rtol=tolerance, atol=tolerance)
        return -0.5 * ((y - path[:, 0]) / sd) ** 2 - math.log(sd)

    start = {"rate": 0.5, "top": 30, "sd": 3}
    fit = th.maximize(loglik, start, domains=dict.fromkeys(start, th.positive))
    exact = th.fit("normal", {"t": t, "y": y}, "y ~ 1", vary={"mean": logistic}, start={"rate": 1, "top": 40})
    assert fit.converged
    assert dict(fit.params) == pytest.approx(dict(exact.params), rel=100 * tolerance + 1e-7)
    assert dict(fit.se) == pytest.approx(dict(exact.se), rel=3000 * tolerance + 1e-4)


def test_a_kalman_filter_matches_the_joint_normal():
    rng, n = np.random.default_rng(4), 100

    def covariance(phi, q, r):
        return q / (1 - phi**2) * linalg.toeplitz(phi ** np.arange(n)) + r * np.eye(n)

    y = np.linalg.cholesky(covariance(0.8, 1, 1)) @ rng.normal(size=n)

    def filtered(phi, q, r):
        state, variance, total = 0.0, q / (1 - phi**2), 0.0
        for value in y.tolist():
            spread = variance + r
            total -= 0.5 * (math.log(2 * math.pi * spread) + (value - state) ** 2 / spread)
            state = phi * (state + variance / spread * (value - state))
            variance = phi**2 * variance * r / spread + q
        return total

    domains = {"phi": th.between(-1, 1), "q": th.positive, "r": th.positive}
    fit = th.maximize(filtered, {"phi": 0.1, "q": 3, "r": 0.2}, domains=domains)
    best = optimize.minimize(
        lambda p: -stats.multivariate_normal.logpdf(y, cov=covariance(*p)),
        [0.8, 1, 1],
        method="Nelder-Mead",
        bounds=[(0, 0.99), (0.01, 9), (0.01, 9)],
        options={"xatol": 1e-7, "fatol": 1e-10},
    )
    assert fit.converged and fit.loglik == pytest.approx(-best.fun, abs=1e-8)
    np.testing.assert_allclose(list(fit.params.values()), best.x, rtol=1e-5)


@pytest.mark.parametrize("unit", [1e-9, 1, 1e9])
def test_units_and_undeclared_domains(unit):
    y = unit * np.random.default_rng(2).normal(5, 2, 30)
    fit = th.maximize(lambda m, s: -0.5 * ((y - m) / s) ** 2 - math.log(s), {"m": 0, "s": 9 * unit})
    np.testing.assert_allclose(list(fit.params.values()), [y.mean(), y.std()], rtol=1e-7)
    np.testing.assert_allclose(list(fit.se.values()), y.std() / np.sqrt([30, 60]), rtol=1e-5)


def test_a_kink_has_a_finding_and_spares_the_other_parameter():
    fit = th.maximize(lambda a, b: -abs(a - 0.3) - 2 * (b - 1) ** 2, {"a": 2, "b": 0})
    assert fit.converged and dict(fit.params) == pytest.approx({"a": 0.3, "b": 1})
    assert math.isnan(fit.se["a"]) and fit.se["b"] == pytest.approx(0.5)
    assert ("nonregular", "a") in [(finding.code, finding.parameter) for finding in fit.findings]


def test_a_bound_is_reached_exactly():
    fit = th.maximize(lambda v, m: -3 * v - (m - 2) ** 2 / 2, {"v": 1, "m": 0}, domains={"v": th.positive})
    assert fit.converged and fit.params["v"] == 0 and fit.se["m"] == pytest.approx(1)


def test_a_function_with_no_maximum_does_not_converge():
    assert not th.maximize(lambda a: a, {"a": 0}).converged
    assert not th.maximize(lambda a: math.log(a), {"a": 1}, domains={"a": th.positive}).converged


@pytest.mark.parametrize(
    ("start", "domains", "message"),
    [
        ({"a": 1, "c": 1}, {}, "must name the function's arguments"),
        ({"a": -1, "b": 1}, {"a": th.positive}, "needs a > 0, but a = -1"),
        ({"a": 1, "b": 1}, {"aa": th.positive}, "Did you mean 'a'"),
        ({"a": -1, "b": 1}, {}, "not finite at start"),
    ],
)
def test_bad_starts_are_explained(start, domains, message):
    with pytest.raises(th.ModelError, match=message):
        th.maximize(lambda a, b: np.log(a) - a - b * b, start, domains=domains)
