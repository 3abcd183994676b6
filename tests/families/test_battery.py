"""One battery for every built-in family."""

import pickle
from contextlib import nullcontext
from functools import partial

import mpmath as mp
import numpy as np
import pytest
from scipy import stats
from textbook import TEXTBOOK

import thetahat as th
from thetahat.calculus import evaluate, jet
from thetahat.families import BUILT_IN, resolve
from thetahat.families.base import for_regression
from thetahat.families.density import X

TYPICAL = [(name, TEXTBOOK[name].typical) for name in BUILT_IN]
EXTREME = [(name, values) for name in BUILT_IN for values in TEXTBOOK[name].extreme]
typical = pytest.mark.parametrize(("name", "values"), TYPICAL, ids=BUILT_IN)
everywhere = pytest.mark.parametrize(("name", "values"), TYPICAL + EXTREME, ids=str)


def our_jet(family, graph, x, values):
    size = len(family.parameters)
    return np.array(evaluate(jet(graph, family.symbols[:size]), [X, *family.symbols], [x, *values]))


def exact_jet(function, values, size):
    """By central differences with so many digits that their error does not show."""
    with mp.workdps(90):
        point = [mp.mpf(value) for value in values]
        steps = [(abs(value) or 1) * mp.mpf(10) ** -20 for value in point]

        def at(*moves):
            moved = list(point)
            for j, sign in moves:
                moved[j] += sign * steps[j]
            return function(*moved)

        def second(j, k):
            corners = (a * b * at((j, a), (k, b)) for a in (1, -1) for b in (1, -1))
            return sum(corners) / (4 * steps[j] * steps[k])

        gradient = [(at((j, 1)) - at((j, -1))) / (2 * steps[j]) for j in range(size)]
        lower = {(j, k): second(j, k) for j in range(size) for k in range(j + 1)}
        hessian = [lower[max(j, k), min(j, k)] for j in range(size) for k in range(size)]
        return np.array([at(), *gradient, *hessian], dtype=float)


def units(family, values):
    """For each entry of a jet, the size of 1 on the scale in which the solver works."""
    named = dict(zip(family.arguments, values, strict=True))
    spread = named.get("scale") or named.get("sd") or named.get("sdlog") or 1
    lengths = np.array(
        [
            domain.slope(named[name]) if domain != th.real else 1 if name == "shape" else spread
            for name, domain in family.parameters.items()
        ]
    )
    return 1 / np.concatenate([[1], lengths, np.outer(lengths, lengths).ravel()])


def assert_jets_match(ours, exact, unit, tolerance):
    size = round((np.sqrt(4 * len(ours) - 3) - 1) / 2)
    curvature = np.sqrt(abs(exact[1 + size :: size + 1]))  # a derivative that happens to be 0 is judged by it
    natural = np.concatenate([[1], curvature, np.outer(curvature, curvature).ravel()])
    errors = abs(ours - exact) / (abs(exact) + unit + natural)
    assert errors.max() < tolerance, (ours, exact)


def inner_points(distribution, levels):
    x = distribution.quantile(levels)
    return np.unique(x[(x == 0) | (abs(x) > 1e-300)])


def test_every_family_is_enrolled():
    assert set(TEXTBOOK) == set(BUILT_IN) and len(BUILT_IN) == 24


@typical
def test_agrees_with_scipy(name, values):
    ours, theirs = resolve(name)(*values), TEXTBOOK[name].scipy(*values)
    levels = np.array([0.001, 0.1, 0.45, 0.8, 0.999])
    x = theirs.ppf(levels)
    np.testing.assert_allclose(ours.quantile(levels), x, rtol=1e-9)
    logpdf = theirs.logpmf if ours.family.support.discrete else theirs.logpdf
    np.testing.assert_allclose(ours.logpdf(x), logpdf(x), rtol=1e-11)
    np.testing.assert_allclose(ours.cdf(x), theirs.cdf(x), rtol=1e-10)
    np.testing.assert_allclose(ours.sf(x), theirs.sf(x), rtol=1e-10)
    np.testing.assert_allclose(ours.mean(), theirs.mean(), rtol=1e-11)


@typical
def test_beyond_the_support(name, values):
    ours, (low, high) = resolve(name)(*values), TEXTBOOK[name].scipy(*values).support()
    low, high = (-np.inf, np.inf) if name == "von_mises" else (low, high)
    x = np.array([-np.inf, low - 1.5, high + 1.5, np.inf])
    assert ours.pdf(x).tolist() == [0, 0, 0, 0]
    assert ours.cdf(x).tolist() == [0, 0, 1, 1]
    assert ours.sf(x).tolist() == [1, 1, 0, 0]
    assert np.isnan([ours.logpdf(np.nan), ours.cdf(np.nan)]).all()
    if name != "von_mises":
        np.testing.assert_allclose(ours.quantile([0, 1]), [low, high])


@everywhere
def test_mass_is_one(name, values):
    family = resolve(name)
    with np.errstate(all="ignore"):
        arguments = [np.array([float(value)]) for value in values]
        if name == "von_mises":
            log_mass = family.density.integrate(
                arguments[0] - np.pi,
                arguments[0] + np.pi,
                arguments,
                arguments[0],
                1e-4 + 0 * arguments[0],
                np.empty((1, 0)),
            )[0]
        else:
            log_mass = family.density.whole(arguments, 1)[0]
    # Sums over very many counts are taken in cells.
    assert abs(log_mass[0]) < (1e-6 if family.support.discrete and values != TEXTBOOK[name].typical else 1e-8)


@everywhere
def test_sampler_follows_cdf(name, values):
    distribution = resolve(name)(*values)
    draws = distribution.sample(20_000, seed=1)
    assert distribution.family.support.contains(draws).all()
    x = inner_points(distribution, np.linspace(0.02, 0.98, 13))
    assert abs((draws[:, None] <= x).mean(axis=0) - distribution.cdf(x)).max() < 1.95 / np.sqrt(len(draws))


@everywhere
def test_quantile_inverts_cdf(name, values):
    distribution = resolve(name)(*values)
    levels = np.array([1e-12, 1e-4, 0.3, 0.5, 0.9, 1 - 1e-4, 1 - 1e-12])
    x = distribution.quantile(levels)
    assert (np.diff(x) >= 0).all()
    if distribution.family.support.discrete:
        before, at, slack = x - 1, x, 1e-10
        assert (distribution.quantile(distribution.cdf(x[:-1])) == x[:-1]).all()
    else:
        rounding = 4 * np.spacing(abs(x) + np.pi * (name == "von_mises"))
        before, at, slack = x - rounding, x + rounding, 1e-8
    assert (distribution.cdf(before) <= levels * (1 + slack)).all()
    assert (distribution.cdf(at) >= levels * (1 - slack)).all()
    assert (distribution.sf(before) >= (1 - levels) * (1 - slack)).all()
    assert (distribution.sf(at) <= (1 - levels) * (1 + slack) + 3e-16).all()


@everywhere
def test_derivatives_against_mpmath(name, values):
    family = resolve(name)
    for x in inner_points(family(*values), [1e-3, 0.3, 0.7, 0.999]):
        exact = exact_jet(partial(TEXTBOOK[name].logpdf, mp.mpf(x)), values, len(family.parameters))
        tolerance = 1e-12 if values == TEXTBOOK[name].typical else 1e-9
        assert_jets_match(our_jet(family, family.graph, x, values), exact, units(family, values), tolerance)


def exact_tail(name, side, x):
    entry, x = TEXTBOOK[name], mp.mpf(x)
    return lambda *args: mp.log((entry.cdf if side == "below" else entry.sf)(x, *args))


# Points whose tail probability underflows, where that is possible: (below, above).
FAR = {
    "normal": (-200, 1e4), "student_t": (-1e80, 1e100), "cauchy": (-1e100, 1e100), "logistic": (-2e3, 2e3),
    "laplace": (-2e3, 2e3), "gumbel": (-20, 2e3), "gev": (-5, 1e100), "exponential": (1e-200, 1e4),
    "gamma": (1e-200, 5e3), "weibull": (1e-250, 1e4), "loglogistic": (1e-150, 1e150), "gpd": (1e-30, 1e100),
    "lognormal": (1e-100, 1e100), "inverse_gaussian": (1e-4, 1e4), "pareto": (2.001, 1e200),
    "beta": (1e-200, 1 - 1e-15), "binomial": (0, 39), "geometric": (0, 5000), "poisson": (0, 2000),
    "negbin": (0, 5000), "uniform": (-0.999, 2.999), "bernoulli": (0, 0),
}  # fmt: skip
TAILS = [
    *[
        (name, TEXTBOOK[name].typical, side, x)
        for name in FAR
        for side, x in zip(("below", "above"), FAR[name], strict=True)
    ],
    ("gamma", (1e-3, 1.0), "above", 1e-200),
    ("gamma", (1e-3, 1.0), "below", 1e-5),
    ("gamma", (1e-3, 1.0), "above", 900),
    ("gamma", (3e3, 1.0), "below", 500),
    ("poisson", (3e3,), "below", 10),
    ("binomial", (0.5, 3000), "below", 3),
    ("beta", (800.0, 900.0), "above", 0.99),
    ("beta", (0.02, 0.6), "below", 0.9),
    ("negbin", (5.0, 1e12), "above", 12),
    ("negbin", (100.0, 0.01), "above", 3),
    ("student_t", (0.0, 1.0, 300.0), "below", -1e3),
    ("student_t", (0.0, 1.0, 0.3), "above", 40),
    ("gev", (0.0, 1.0, 0.0), "above", 30),
    ("gpd", (1.0, 0.0), "above", 30),
]


@pytest.mark.parametrize(("name", "values", "side", "x"), TAILS, ids=str)
def test_tails_and_their_derivatives_against_mpmath(name, values, side, x):
    family = resolve(name)
    graph = family.log_tail(side, X, *family.symbols)
    central = (
        [] if name == "bernoulli" or values != TEXTBOOK[name].typical else [family(*values).quantile(0.4)]
    )
    for point in [x, *central]:
        exact = exact_jet(exact_tail(name, side, point), values, len(family.parameters))
        # Far out, a second derivative is a small difference between squares of the first.
        tolerance = 1e-10 * max(1, min(abs(exact[0]), 1000))
        assert_jets_match(our_jet(family, graph, point, values), exact, units(family, values), tolerance)


@pytest.mark.parametrize(
    ("name", "values", "x", "reach"),
    [
        ("skew_normal", (0.5, 2.0, 3.0), -40.0, -0.8),
        ("skew_normal", (0.5, 2.0, 3.0), 100.0, 2.5),
        ("von_mises", (0.5, 400.0), 2.5, 0.2),
        ("gamma", (1e8, 1.0), 1e8 - 6e4, -8e4),
        ("gamma", (1e8, 1.0), 1e8 + 6e4, 8e4),
        ("student_t", (0.0, 1.0, 1e12), 8.0, 6.0),
        ("beta", (1e6, 3e6), 0.24, -3e-4),
    ],
    ids=str,
)
def test_tails_against_the_integral_of_the_density(name, values, x, reach):
    """All but a negligible part of the tail lies within `reach` of x."""
    with mp.workdps(40):
        point = [mp.mpf(value) for value in values]
        top = TEXTBOOK[name].logpdf(mp.mpf(x), *point)
        places = [x + reach * share for share in (0, 0.1, 0.3, 1)]
        area = mp.quad(
            lambda t: mp.exp(TEXTBOOK[name].logpdf(t, *point) - top), places, method="gauss-legendre"
        )
    distribution = resolve(name)(*values)
    ours = distribution.logsf(x) if reach > 0 else distribution.logcdf(x)
    assert ours == pytest.approx(float(top + mp.log(abs(area))), rel=1e-10)


@pytest.mark.parametrize("name", [name for name in BUILT_IN if not resolve(name).support.discrete])
def test_quantile_derivatives_against_differences(name):
    family, values = resolve(name), np.array(TEXTBOOK[name].typical)
    ours = our_jet(family, family.quantile_graph(X, *family.symbols), 0.9, values)
    size, steps = len(values), 1e-4 * np.eye(len(values))
    moved = [
        our_jet(family, family.quantile_graph(X, *family.symbols), 0.9, (values + s * steps).T)
        for s in (1, -1)
    ]
    np.testing.assert_allclose(
        ours[1:], ((moved[0] - moved[1]) / 2e-4)[: 1 + size].ravel(), rtol=1e-5, atol=1e-6
    )


def fit_to_draws(name, values, n):
    y = resolve(name)(*values).sample(n, seed=2)
    return y, th.fit(name, y, **({"trials": values[1]} if name == "binomial" else {}))


@typical
def test_fit_recovers_the_parameters(name, values):
    on_edge = name in ("uniform", "pareto")
    with pytest.warns(th.FitWarning, match="nonregular") if on_edge else nullcontext():
        y, fit = fit_to_draws(name, values, 3000)
    assert fit.converged
    for (parameter, estimate), truth in zip(fit.params.items(), values, strict=False):
        assert abs(estimate - truth) < np.nan_to_num(4 * fit.se[parameter], nan=0.01)
    theirs = TEXTBOOK[name].scipy(*fit.params.values(), *values[len(fit.params) :])
    logpdf = theirs.logpmf if isinstance(theirs.dist, stats.rv_discrete) else theirs.logpdf
    assert fit.loglik == pytest.approx(logpdf(np.clip(y, *theirs.support())).sum(), rel=1e-11)


@pytest.mark.filterwarnings("ignore::thetahat.FitWarning")  # some of these lie on a boundary
@pytest.mark.parametrize(("name", "values"), EXTREME, ids=str)
def test_fit_beats_the_truth_at_extreme_parameters(name, values):
    y, fit = fit_to_draws(name, values, 400)
    gain = fit.loglik - resolve(name)(*values).logpdf(y).sum()
    assert gain > -1e-6 and (gain < 10 or y.min() == 5e-324)  # draws that underflow are not the truth's


@pytest.mark.parametrize("name", [name for name in BUILT_IN if resolve(name).regression])
def test_regression_form_has_the_mean_first(name):
    family = for_regression(resolve(name))
    distribution = family(*[0.4, 3.0][: len(family.parameters)])
    assert distribution.mean() == pytest.approx(0.4, rel=1e-14)
    with np.errstate(all="ignore"):
        log_mass, nodes = family.density.whole(
            [np.array([value]) for value in distribution.params.values()], 1
        )
    assert [log_mass[0], nodes.x @ nodes.probability] == pytest.approx([0, 0.4], abs=1e-9)
    assert pickle.loads(pickle.dumps(family)) is family


@typical
def test_pickles_as_itself(name, values):
    copy = pickle.loads(pickle.dumps(resolve(name)(*values)))
    assert copy.family is resolve(name) and tuple(copy.params.values()) == values
