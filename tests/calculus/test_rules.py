"""Every traceable function and its derivatives to fourth order, against mpmath."""

import itertools
import math

import mpmath as mp
import numpy as np
import pytest
from scipy import special as sp

import thetahat.families  # noqa: F401  (the incomplete gamma and beta functions)
from thetahat.calculus import NoDerivative, derivative, evaluate, ordered, rules, stable, symbol, trace
from thetahat.calculus.opaque import BlackBox

ANY, POSITIVE, SMALL, UNIT = [-2.3, 0.4, 7.1], [0.05, 1.3, 40.5], [-0.6, 0.01, 0.93], [0.02, 0.4, 0.97]


def expit(x):
    return 1 / (1 + mp.exp(-x))


def ndtri(p):
    return mp.sqrt(2) * mp.erfinv(2 * p - 1)


def scaled_i(order):
    return lambda x: mp.besseli(order, x) * mp.exp(-abs(x))


def owens_t(h, a):
    return mp.quad(
        lambda t: mp.exp(-h * h * (1 + t * t) / 2) / (1 + t * t), [0, a], method="gauss-legendre"
    ) / (2 * mp.pi)


# name -> ours, mpmath's, points
CASES = {
    "exp": (np.exp, mp.exp, ANY),
    "expm1": (np.expm1, mp.expm1, [*ANY, 1e-12]),
    "exp2": (np.exp2, lambda x: 2**x, ANY),
    "log": (np.log, mp.log, POSITIVE),
    "log1p": (np.log1p, mp.log1p, [*SMALL, 1e-12]),
    "log2": (np.log2, lambda x: mp.log(x, 2), POSITIVE),
    "log10": (np.log10, mp.log10, POSITIVE),
    "sqrt": (np.sqrt, mp.sqrt, POSITIVE),
    "cbrt": (np.cbrt, mp.cbrt, POSITIVE),
    "square": (np.square, lambda x: x * x, ANY),
    "reciprocal": (np.reciprocal, lambda x: 1 / x, ANY),
    "absolute": (np.abs, abs, ANY),
    "whole powers": (lambda x: x**7 + x**-3 + x**11, lambda x: x**7 + x**-3 + x**11, ANY),
    "sin": (np.sin, mp.sin, ANY),
    "cos": (np.cos, mp.cos, ANY),
    "tan": (np.tan, mp.tan, ANY),
    "sinh": (np.sinh, mp.sinh, ANY),
    "cosh": (np.cosh, mp.cosh, ANY),
    "tanh": (np.tanh, mp.tanh, [*ANY, 20]),
    "arcsin": (np.arcsin, mp.asin, SMALL),
    "arccos": (np.arccos, mp.acos, SMALL),
    "arctan": (np.arctan, mp.atan, ANY),
    "arcsinh": (np.arcsinh, mp.asinh, ANY),
    "arccosh": (np.arccosh, mp.acosh, [1.01, 8.0]),
    "arctanh": (np.arctanh, mp.atanh, SMALL),
    "expit": (sp.expit, expit, [*ANY, -40, 20]),
    "log_expit": (sp.log_expit, lambda x: mp.log(expit(x)), ANY),
    "softplus": (lambda x: np.log(1 + np.exp(x)), lambda x: mp.log1p(mp.exp(x)), [*ANY, -40]),
    "logit": (sp.logit, lambda p: mp.log(p / (1 - p)), UNIT),
    "exprel": (sp.exprel, lambda x: mp.hyp1f1(1, 2, x), [*ANY, 0, 0.51]),
    "log1p_ratio": (stable.log1p_ratio, lambda x: mp.hyp2f1(1, 1, 2, -x), [-0.5, 0, 0.1, 0.2]),
    "ndtr": (sp.ndtr, mp.ncdf, [*ANY, -20]),
    "ndtri": (sp.ndtri, ndtri, UNIT),
    "log_ndtr": (sp.log_ndtr, lambda x: mp.log(mp.ncdf(x)), [*ANY, -31, -1e4]),
    "erf": (sp.erf, mp.erf, [-2.3, 0.4]),
    "erfc": (sp.erfc, mp.erfc, ANY),
    "erfinv": (sp.erfinv, mp.erfinv, SMALL),
    "erfcinv": (sp.erfcinv, lambda x: mp.erfinv(1 - x), UNIT),
    "erfcx": (sp.erfcx, lambda x: mp.erfc(x) * mp.exp(x * x), [-2.3, 0.4, 31, 1e4]),
    "dawsn": (sp.dawsn, lambda x: mp.sqrt(mp.pi) / 2 * mp.erfi(x) * mp.exp(-x * x), [-2.3, 0.4, 31]),
    "exp1": (sp.exp1, mp.e1, POSITIVE),
    "expi": (sp.expi, mp.ei, ANY),
    "gammaln": (sp.gammaln, lambda x: mp.log(abs(mp.gamma(x))), [*ANY, 1e-3, 1e8]),
    "loggamma": (sp.loggamma, mp.loggamma, POSITIVE),
    "gamma": (sp.gamma, mp.gamma, ANY),
    "rgamma": (sp.rgamma, mp.rgamma, ANY),
    "psi": (sp.digamma, mp.digamma, ANY),
    "polygamma": (lambda x: sp.polygamma(2, x), lambda x: mp.psi(2, x), [0.4]),
    "factorial": (lambda x: sp.factorial(x), mp.factorial, POSITIVE),
    "stirling_error": (
        stable.stirling_error,
        lambda x: mp.loggamma(x) - (x - 0.5) * mp.log(x) + x - mp.log(2 * mp.pi) / 2,
        [0.05, 1.3, 10.1, 1e6],
    ),
    "i0": (sp.i0, lambda x: mp.besseli(0, x), [*ANY, 1e-3]),
    "i1": (sp.i1, lambda x: mp.besseli(1, x), ANY),
    "np.i0": (np.i0, lambda x: mp.besseli(0, x), [0.4]),
    "i0e": (sp.i0e, scaled_i(0), [*ANY, 1e-6, 301, -1e8]),
    "i1e": (sp.i1e, scaled_i(1), [*ANY, 1e-6]),
    "iv": (lambda x: sp.iv(1.5, x), lambda x: mp.besseli(1.5, x), POSITIVE),
    "ive": (lambda x: sp.ive(1.5, x), scaled_i(1.5), [0.05, 7.1]),
    "log iv": (lambda x: np.log(sp.iv(1.5, x)), lambda x: mp.log(mp.besseli(1.5, x)), [1.3]),
    "kv": (lambda x: sp.kv(0.3, x), lambda x: mp.besselk(0.3, x), [0.05, 1.3]),
    "kve": (lambda x: sp.kve(0.3, x), lambda x: mp.besselk(0.3, x) * mp.exp(x), [0.05, 1.3]),
    "k0": (sp.k0, lambda x: mp.besselk(0, x), [1.3]),
    "k1e": (sp.k1e, lambda x: mp.besselk(1, x) * mp.exp(x), [1.3]),
    "jv": (lambda x: sp.jv(2.5, x), lambda x: mp.besselj(2.5, x), POSITIVE),
    "yv": (lambda x: sp.yv(2.5, x), lambda x: mp.bessely(2.5, x), [1.3]),
    "j0": (sp.j0, lambda x: mp.besselj(0, x), ANY),
    "j1": (sp.j1, lambda x: mp.besselj(1, x), ANY),
    "polyval": (
        lambda x: np.polyval([2, 0, -1, 3, 5, 1], x),
        lambda x: 2 * x**5 - x**3 + 3 * x * x + 5 * x + 1,
        ANY,
    ),
    "clip": (lambda x: np.clip(np.exp(x), 0.5, 9), lambda x: min(max(mp.exp(x), 0.5), 9), ANY),
    "where": (lambda x: np.where(x > 0, np.log(x), x**3), lambda x: mp.log(x) if x > 0 else x**3, ANY),
    "arithmetic": (
        lambda a, b: (a * b - a) / (a + b * b),
        lambda a, b: (a * b - a) / (a + b * b),
        [(1.3, -0.4)],
    ),
    "log scales": (
        lambda a, b: np.sqrt(np.exp(a) * np.exp(b)) / np.exp(b) ** a,
        lambda a, b: mp.exp((a + b) / 2 - a * b),
        [(1.3, -0.4)],
    ),
    "power": (np.power, mp.power, [(1.3, 2.6), (0.2, -1.5)]),
    "hypot": (np.hypot, mp.hypot, [(1.3, -2.9)]),
    "arctan2": (np.arctan2, mp.atan2, [(1.3, -2.6)]),
    "remainder": (np.mod, lambda a, b: a % b, [(7.3, 2.1)]),
    "maximum": (
        lambda a, b: np.maximum(a * b, a**3),
        lambda a, b: max(a * b, a**3),
        [(1.3, 2.6), (2.6, 1.3)],
    ),
    "minimum": (
        lambda a, b: np.minimum(a * b, a**3),
        lambda a, b: min(a * b, a**3),
        [(1.3, 2.6), (2.6, 1.3)],
    ),
    "logaddexp": (
        np.logaddexp,
        lambda a, b: mp.log(mp.exp(a) + mp.exp(b)),
        [(1.3, -2.6), (900, 901), (2, 2)],
    ),
    "xlogy": (sp.xlogy, lambda a, b: a * mp.log(b), [(1.3, 2.6)]),
    "xlog1py": (sp.xlog1py, lambda a, b: a * mp.log1p(b), [(1.3, 2.6)]),
    "boxcox": (sp.boxcox, lambda x, p: mp.log(x) * mp.hyp1f1(1, 2, p * mp.log(x)), [(2.6, 1.3), (2.6, 0)]),
    "inv_boxcox": (sp.inv_boxcox, lambda y, p: (1 + p * y) ** (1 / p), [(2.6, 0.3)]),
    "betaln": (sp.betaln, lambda a, b: mp.log(mp.beta(a, b)), [(1.3, 2.6), (0.01, 50)]),
    "beta": (sp.beta, mp.beta, [(1.3, 2.6)]),
    "binom": (sp.binom, mp.binomial, [(7.3, 2.6), (-1.5, 2)]),
    "gammainc": (sp.gammainc, lambda a, x: mp.gammainc(a, 0, x, regularized=True), [(2.6, 1.3)]),
    "gammaincc": (sp.gammaincc, lambda a, x: 1 - mp.gammainc(a, 0, x, regularized=True), [(0.4, 9.0)]),
    "betainc": (
        lambda a, x: sp.betainc(a, 1.7, x),
        lambda a, x: mp.betainc(a, 1.7, 0, x, regularized=True),
        [(2.6, 0.3)],
    ),
    "betaincc": (
        lambda b, x: sp.betaincc(1.7, b, x),
        lambda b, x: mp.betainc(1.7, b, x, 1, regularized=True),
        [(2.6, 0.3)],
    ),
    "owens_t": (sp.owens_t, owens_t, [(1.3, 0.6)]),
}


def worst_error(name):
    """The largest relative error in any derivative up to the fourth."""
    ours, exact, points = CASES[name]
    points = [np.atleast_1d(point).tolist() for point in points]
    variables = [symbol(f"v{j}") for j in range(len(points[0]))]
    graph = trace(ours, *variables)
    assert not any(isinstance(node.data, BlackBox) for node in ordered([graph]))
    orders = [order for order in itertools.product(range(5), repeat=len(variables)) if sum(order) <= 4]
    graphs = [
        derivative(graph, *[v for v, k in zip(variables, order, strict=True) for _ in range(k)])
        for order in orders
    ]
    errors = []
    for point in points:
        with mp.workdps(75):
            step, at = mp.mpf(2) ** -30 * max(1, *map(abs, point)) ** 0.5, {}
            for order, value in zip(orders, evaluate(graphs, variables, point), strict=True):
                total = 0
                for terms in itertools.product(*[range(k + 1) for k in order]):  # central differences
                    place = tuple(x + (j - k / 2) * step for x, j, k in zip(point, terms, order, strict=True))
                    at[place] = at.get(place) or mp.mpf(exact(*place))
                    total += at[place] * math.prod(
                        (-1) ** (k - j) * math.comb(k, j) for j, k in zip(terms, order, strict=True)
                    )
                truth = total / step ** sum(order)
                errors.append(
                    float(abs(float(value) - truth) / (abs(truth) or 1) if abs(truth) > 1e-36 else abs(value))
                )
    return np.max(errors)


@pytest.mark.parametrize("name", CASES)
def test_rule_against_mpmath(name):
    assert worst_error(name) < 1e-9


def test_every_rule_is_exercised():
    graphs = [trace(ours, *map(symbol, "ab"[: np.size(points[0])])) for ours, _, points in CASES.values()]
    used = {node.op for node in ordered([*graphs, *[derivative(graph, symbol("a")) for graph in graphs]])}
    assert {*rules.PARTIALS, *rules.TANGENTS} - used == {
        "change",
        "refined",
    }  # the families' tests have these


@pytest.mark.parametrize(
    ("name", "op", "wrong"),
    [
        ("arctan", "arctan", lambda y, x: 1 / (1 + x * x) * (1 + 1e-7)),
        ("gammaln", "psi", lambda y, x: stable.trigamma(x) + 1e-8),  # shows from the second order
        ("sin", "cos", lambda y, x: -rules.primitive("hold", np.sin(x))),  # shows from the third
    ],
)
def test_checker_catches_a_planted_rule(monkeypatch, name, op, wrong):
    monkeypatch.setitem(rules.PARTIALS, op, (wrong,))
    assert worst_error(name) > 1e-9


def test_missing_rules_say_so():
    a = symbol("a")
    with pytest.raises(NoDerivative, match="kv has no derivative in its order"):
        derivative(sp.kv(a, 2.0), a)
    with pytest.raises(NoDerivative, match="hyp2f1"):
        derivative(sp.hyp2f1(1, 2, 3, a), a)


def test_zero_factors_win_over_infinite_logs():
    x, p = symbol("x"), symbol("p")
    graphs = [sp.xlogy(x, p), x**p, np.logaddexp(np.log(x), p)]
    values = evaluate([derivative(graph, p, p) for graph in graphs], [x, p], [0.0, [0.0, 1.5]])
    assert [values[0][0], values[1][1], values[2][1]] == [0, 0, 0]
