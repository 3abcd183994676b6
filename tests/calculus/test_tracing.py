"""What people write in a log-density: traced if it can be, and called as it is if not."""

import math
import pickle

import numpy as np
import pytest
import scipy.special
from hypothesis import given
from hypothesis import strategies as st
from scipy import special as sp
from scipy import stats
from scipy.special import logsumexp

import thetahat as th
from thetahat.calculus import NoDerivative, derivative, evaluate, jet, rules, symbol, trace
from thetahat.calculus.opaque import BlackBox
from thetahat.calculus.tracing import MAX_OPERATIONS

SYMBOLS = [symbol(name) for name in "xab"]
X = np.array([0.2, 0.9, 1.7, 3.0])
TERMS = np.arange(30)


def helper(terms):
    return logsumexp(terms, axis=0)


def in_place(x, a, b):
    total = x * 1.0
    total += a
    total *= b
    return total


def masked(x, a, b):
    out = np.zeros_like(x)
    out[x > 1] = a * b
    return out


TRACEABLE = {
    "where": lambda x, a, b: np.where((x > a) & ~(x > 2) | (x == 3), a * x, b),
    "select": lambda x, a, b: np.select([x < 0.5, x < 2], [a, b * x], default=a * b),
    "masks as factors": lambda x, a, b: (x > 1) * a + (x <= 1).astype(float) * b,
    "clip": lambda x, a, b: np.clip(x * a, 0.5, None) + np.clip(x, a_min=a, a_max=b) + (x * b).clip(max=3),
    "extremes": lambda x, a, b: np.maximum(x, a) - np.minimum(b, x) + np.fmax(x, b) + np.fmin(a, x),
    "steps": lambda x, a, b: (
        a * np.heaviside(x - 1, 0.5) + b * np.sign(x - 1) + np.floor(x) + x // 2 + np.trunc(-x)
    ),
    "powers": lambda x, a, b: 2**a + x**a + np.power(b, x) + pow(a, 2) + np.float_power(x, -0.5),
    "in place": in_place,
    "asarray": lambda x, a, b: np.asarray(x, dtype=float) * a + b,
    "sum of a list": lambda x, a, b: np.sum([x * a, b, x**b], axis=0) + sum([a, b]),
    "other reductions": lambda x, a, b: np.prod([x, a], axis=0) + np.max([x, b], axis=0) + np.mean([a, b]),
    "logsumexp": lambda x, a, b: logsumexp([a * x, -b * x, 0.0], axis=0),
    "logsumexp by module": lambda x, a, b: scipy.special.logsumexp(
        np.stack([a * x, b]), axis=0, b=[a, 1 - a]
    ),
    "logsumexp in a helper": lambda x, a, b: helper(np.array([a * x, b])),
    "ufunc reduce": lambda x, a, b: np.logaddexp.reduce([a * x, b, -x]) + np.sum(np.exp([a, b])),
    "series": lambda x, a, b: x * a - sp.logsumexp(TERMS * np.log(a) - b * sp.gammaln(TERMS + 1)),
    "series by method": lambda x, a, b: np.where(TERMS > 2, a**TERMS / sp.factorial(TERMS), b).sum() * x,
    "dot": lambda x, a, b: np.dot([a, b], [1, x]),
    "polyval": lambda x, a, b: np.polyval([a, 2, b], x),
    "comb": lambda x, a, b: np.log(sp.comb(5 + b, x)) * a,
    "log of a product": lambda x, a, b: np.log(
        (a - 1) * x ** (a - 1) * np.exp(-x / b) / (sp.gamma(a) * -(b**a))
    ),
    "log of Bessel functions": lambda x, a, b: (
        np.log(x * sp.i0(x * a) / sp.kv(0.5, b)) + np.log(sp.erfc(x * a))
    ),
}

OPAQUE = {
    "if": (lambda x, a, b: a * x if x > 1 else b, "Python `if`"),
    "max": (lambda x, a, b: max(x, a) * b, "Python `if`"),
    "math": (lambda x, a, b: math.log(x * a) + b, "math"),
    "math on a parameter": (lambda x, a, b: math.log(a) * np.sqrt(x) + b, "math"),
    "scipy.stats": (lambda x, a, b: stats.gamma.logpdf(x, a, scale=b), "scipy.stats"),
    "a maximum with no axis": (lambda x, a, b: float(a) + x - np.max([x, x * b]), "math"),
    "interp": (lambda x, a, b: np.interp(x * a, [0, 1, 4], [0, 2, 3]) * b, "np.interp"),
}


@pytest.mark.parametrize("name", TRACEABLE)
def test_traces(name):
    function = TRACEABLE[name]
    graph = trace(function, *SYMBOLS)
    value, slope = evaluate([graph, derivative(graph, SYMBOLS[1])], SYMBOLS, [X, 0.7, 2.2])

    def plain(a):
        return np.array([function(x, a, 2.2) for x in X])

    np.testing.assert_allclose(value, plain(0.7), rtol=1e-13)
    np.testing.assert_allclose(slope, (plain(0.7 + 1e-6) - plain(0.7 - 1e-6)) / 2e-6, rtol=1e-7, atol=1e-8)


@pytest.mark.parametrize("name", OPAQUE)
def test_what_cannot_be_traced_is_called(name):
    function, reason = OPAQUE[name]
    graph = trace(function, *SYMBOLS)
    assert isinstance(graph.data, BlackBox) and reason in graph.data.reason
    for a in (np.array([0.7]), np.array([[0.7], [1.1]])):
        expected = np.vectorize(function)(X, a, 2.2)
        np.testing.assert_allclose(graph.data(X, a, np.float64(2.2)), expected, rtol=1e-14)
    with pytest.raises(NoDerivative, match=reason):
        derivative(graph, SYMBOLS[1])


def test_code_that_needs_arrays_or_whole_numbers():
    assert evaluate([trace(masked, *SYMBOLS)], SYMBOLS, [X, [1, 1, 2, 3], 2])[0].tolist() == [0, 0, 4, 6]
    graph = trace(lambda x, a, b: math.comb(x, 2) * a, *SYMBOLS)
    assert evaluate([graph], SYMBOLS, [[3, 5], 0.5, 0])[0].tolist() == [1.5, 5]


def test_outside_the_domain_of_math_is_nan():
    graph = trace(lambda x, a, b: math.log(x - 1), *SYMBOLS)
    np.testing.assert_array_equal(evaluate([graph], SYMBOLS, [[0, 2], 0, 0])[0], [np.nan, 0])


def test_a_function_that_returns_nothing_is_refused():
    with pytest.raises(th.ModelError, match="one number for each observation, not None"):
        evaluate([trace(lambda x, a, b: None, *SYMBOLS)], SYMBOLS, [X, 1, 1])


def test_the_log_of_a_product_does_not_underflow():
    graph = trace(lambda x, a, b: np.log(np.exp(-((x / a) ** 2)) / (a * sp.gamma(b))), *SYMBOLS)
    assert evaluate([graph], SYMBOLS, [100, 1, 500])[0] == pytest.approx(-1e4 - math.lgamma(500), rel=1e-15)


def test_an_endless_formula_is_refused_at_the_limit():
    steps = []

    def endless(x, a, b):
        while True:
            steps.append(x := np.sin(x))

    with pytest.raises(th.ModelError, match="endless takes over 50,000 operations"):
        trace(endless, *SYMBOLS)
    assert len(steps) == MAX_OPERATIONS
    assert pickle.loads(pickle.dumps(steps[-1])) is steps[-1]


def test_derivatives_past_their_limit_are_left_to_differences(monkeypatch):
    monkeypatch.setattr(rules, "MAX_JET_NODES", 30)
    with pytest.raises(NoDerivative, match="over 30 operations"):
        jet(trace(TRACEABLE["series"], *SYMBOLS), SYMBOLS[1:])


UNARY = [
    np.negative,
    np.tanh,
    np.sin,
    sp.expit,
    np.square,
    np.arcsinh,
    lambda v: 1 - v,
    lambda v: np.log1p(v * v),
]
BINARY = [np.add, np.subtract, np.multiply, np.logaddexp, lambda u, v: u / np.exp(np.tanh(v))]
formulas = st.recursive(
    st.sampled_from([lambda x: x, lambda x: np.exp(x), lambda x: 0.0, lambda x: 1.0, lambda x: -1.0]),
    lambda inner: (
        st.builds(lambda f, u: lambda x: f(u(x)), st.sampled_from(UNARY), inner)
        | st.builds(lambda f, u, v: lambda x: f(u(x), v(x)), st.sampled_from(BINARY), inner, inner)
    ),
    max_leaves=8,
)


@given(st.lists(formulas, min_size=10, max_size=10))
def test_simplifying_keeps_values_and_slopes(functions):
    x = np.array([-0.8, 0.0, 0.3])
    for function in functions:
        graph = trace(function, SYMBOLS[0])
        value, slope = evaluate([graph, derivative(graph, SYMBOLS[0])], SYMBOLS[:1], [x])
        np.testing.assert_allclose(value, function(x), rtol=1e-12, atol=1e-13)
        np.testing.assert_allclose(
            slope, (function(x + 1e-6) - function(x - 1e-6)) / 2e-6, rtol=1e-6, atol=1e-7
        )
