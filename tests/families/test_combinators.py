"""Mixtures, zero inflation and shifts, alone and nested, and their names."""

import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import thetahat as th
from thetahat.calculus import derivative, evaluate
from thetahat.families import resolve
from thetahat.families.density import X


@th.family(support=th.positive, scale=th.positive)
def rayleigh(x, scale):
    return np.log(x / scale**2) - (x / scale) ** 2 / 2


ZERO = stats.rv_discrete(values=([0], [1.0]))
# The family, its arguments, and the same distribution as weighted parts.
CASES = [
    ("mixture(normal, normal)", (0, 1, 1e4, 0.01, 0.7), [(0.7, stats.norm()), (0.3, stats.norm(1e4, 0.01))]),
    (
        "mixture(normal, mixture(normal, normal))",
        (-5, 1, 0, 1, 6, 2, 0.2, 0.5),
        [(0.2, stats.norm(-5)), (0.5, stats.norm()), (0.3, stats.norm(6, 2))],
    ),
    ("mixture(exponential, normal)", (2, 5, 1, 0.4), [(0.4, stats.expon(0, 0.5)), (0.6, stats.norm(5))]),
    (
        "mixture(gpd, lognormal)",
        (1, -0.2, 2.5, 0.2, 0.5),
        [(0.5, stats.genpareto(-0.2)), (0.5, stats.lognorm(0.2, 0, np.exp(2.5)))],
    ),
    ("mixture(poisson, poisson)", (2, 900, 0.35), [(0.35, stats.poisson(2)), (0.65, stats.poisson(900))]),
    (
        "mixture(binomial, binomial)",
        (0.2, 0.7, 0.35, 20),
        [(0.35, stats.binom(20, 0.2)), (0.65, stats.binom(20, 0.7))],
    ),
    (
        th.mixture(rayleigh, rayleigh),
        (1e-9, 8e-9, 0.4),
        [(0.4, stats.rayleigh(0, 1e-9)), (0.6, stats.rayleigh(0, 8e-9))],
    ),
    ("zero_inflated(negbin)", (6, 3, 0.3), [(0.3, ZERO), (0.7, stats.nbinom(3, 1 / 3))]),
    ("zero_inflated(binomial)", (0.3, 0.25, 8), [(0.25, ZERO), (0.75, stats.binom(8, 0.3))]),
    ("zero_inflated(gamma)", (2, 3, 0.3), [(0.3, ZERO), (0.7, stats.gamma(2, 0, 3))]),
    (th.zero_inflated(rayleigh), (2, 0.3), [(0.3, ZERO), (0.7, stats.rayleigh(0, 2))]),
    (
        "zero_inflated(mixture(poisson, poisson))",
        (4, 20, 0.4, 0.2),
        [(0.2, ZERO), (0.32, stats.poisson(4)), (0.48, stats.poisson(20))],
    ),
    (
        "zero_inflated(mixture(lognormal, lognormal))",
        (0, 0.3, 2, 0.3, 0.5, 0.2),
        [(0.2, ZERO), (0.4, stats.lognorm(0.3)), (0.4, stats.lognorm(0.3, 0, np.exp(2)))],
    ),
    ("shifted(weibull)", (2, 2.5, -1e4), [(1, stats.weibull_min(2.5, -1e4, 2))]),
    (th.shifted(rayleigh), (2e9, 5e9), [(1, stats.rayleigh(5e9, 2e9))]),
    (
        th.shifted(th.mixture(rayleigh, rayleigh)),
        (1, 8, 0.5, 3),
        [(0.5, stats.rayleigh(3, 1)), (0.5, stats.rayleigh(3, 8))],
    ),
    (
        th.mixture("normal", th.shifted(rayleigh)),
        (0, 1, 2, 6, 0.5),
        [(0.5, stats.norm()), (0.5, stats.rayleigh(6, 2))],
    ),
]
cases = pytest.mark.parametrize(
    ("family", "values", "parts"), CASES, ids=[resolve(case[0]).name for case in CASES]
)


@cases
def test_is_the_weighted_sum_of_its_parts(family, values, parts):
    ours, levels = resolve(family)(*values), np.array([0.001, 0.33, 0.62, 0.9, 0.9999])
    x = ours.quantile(levels)

    def blend(method, *at):
        return sum(weight * getattr(part, method)(*at) for weight, part in parts)

    np.testing.assert_allclose([ours.cdf(x), ours.sf(x)], [blend("cdf", x), blend("sf", x)], rtol=1e-8)
    step = 1 if ours.family.support.discrete else 1e-11 * abs(x) + 1e-300
    assert (blend("cdf", x - step) < levels).all() and (blend("cdf", x + step % 1) >= levels).all()
    assert ours.mean() == pytest.approx(blend("mean"), rel=1e-9)
    assert abs((ours.sample(10_000, seed=0)[:, None] <= x).mean(axis=0) - ours.cdf(x)).max() < 0.02
    with np.errstate(all="ignore"):
        nodes = ours.family.expectation_nodes([np.array([float(value)]) for value in values])
    assert nodes.x @ nodes.probability == pytest.approx(blend("mean"), rel=1e-8)
    assert pickle.loads(pickle.dumps(ours)).logpdf(x).tolist() == ours.logpdf(x).tolist()


@pytest.mark.filterwarnings("ignore:.unbounded:thetahat.FitWarning")  # the spike of a shifted Weibull
@cases
def test_fit_recovers_it(family, values, parts):
    truth = resolve(family)(*values)
    y = truth.sample(600, seed=1)
    fit = th.fit(family, y, **({"trials": values[-1]} if truth.family.known else {}))
    assert fit.converged and 0 < fit.loglik - truth.logpdf(y).sum() < 12
    for name, estimate in fit.params.items():
        assert abs(estimate - truth.params[name]) < 4.5 * fit.se[name]


def test_a_mixtures_quantile_moves_with_its_component():
    family = resolve("mixture(normal, normal)")
    graph = family.quantile_graph(X, *family.symbols)
    slopes = evaluate(
        [derivative(graph, symbol) for symbol in family.symbols[:4]],
        [X, *family.symbols],
        [0.9, 0, 1, 1e4, 0.01, 0.5],
    )
    assert slopes == pytest.approx([0, 0, 1, stats.norm.ppf(0.8)], abs=1e-8)


def test_nested_mixtures_are_put_in_order():
    family = resolve("zero_inflated(mixture(poisson, poisson))")
    assert family.canonical(np.array([[9, 2, 0.25, 0.1]])).tolist() == [[2, 9, 0.75, 0.1]]


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("gama", "Did you mean 'gamma'"),
        ("", "Cannot read"),
        ("normal(0, 1)", "Cannot read"),
        ("mixture(normal, normal", "Cannot read"),
        ("shifted(gamma, gamma)", "Cannot read"),
        ("mixture(normal)", "2 to 10 components"),
        (f"mixture({', '.join(['normal'] * 11)})", "2 to 10 components"),
        ("mixture(normal, poisson)", "all discrete or all continuous"),
        ("mixture(zero_inflated(gamma), normal)", r"zero_inflated\(mixture"),
        ("shifted(zero_inflated(gamma))", "continuous family"),
        ("shifted(normal)", "starts at 0"),
        ("zero_inflated(normal)", "counts or positive"),
        ("zero_inflated(zero_inflated(poisson))", "already has"),
        ("zero_inflated(mixture(poisson, zero_inflated(mixture(poisson, poisson))))", "nested 3 deep"),
        ("shifted(" * 100_000, "at most 400 characters"),
    ],
    ids=lambda text: text[:30],
)
def test_bad_names_are_explained(name, message):
    with pytest.raises(th.ModelError, match=message):
        resolve(name)


def test_bad_mixtures_are_explained():
    with pytest.raises(th.ModelError, match="sum to at most 1"):
        th.mixture("poisson", "poisson", "poisson")(1, 2, 3, 0.6, 0.6)
    with pytest.raises(th.ModelError, match="same name"):
        th.mixture(th.families.poisson.reparameterize(lambda weight: {"mean": weight}), "poisson")


def test_names_forgive_case_and_spacing():
    assert resolve(" Mixture( Student-t,student t ) ") is th.mixture("student_t", th.families.student_t)


words = st.sampled_from(
    ["mixture(", "shifted(", "zero_inflated(", "gamma", "poisson", "gev", ",", ")", "(", " "]
)
well_formed = st.recursive(
    st.sampled_from(["gamma", "poisson", "binomial", "uniform", "beta"]),
    lambda inner: st.builds(
        "{}({})".format,
        st.sampled_from(["mixture", "shifted", "zero_inflated"]),
        st.lists(inner, min_size=1, max_size=3).map(", ".join),
    ),
    max_leaves=6,
)


@settings(max_examples=200)
@given(well_formed | st.lists(words | st.text(max_size=3), max_size=60).map("".join))
def test_any_text_gives_a_family_or_a_model_error(text):
    try:
        family = resolve(text)
    except th.ModelError as error:
        assert len(str(error)) < 5000
    else:
        assert list(resolve(family.name).parameters) == list(family.parameters) and family.graph.symbols
