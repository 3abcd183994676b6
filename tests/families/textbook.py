"""Each built-in family as a textbook states it, in mpmath, with its counterpart in scipy.stats."""

from collections.abc import Callable
from dataclasses import dataclass

import mpmath as mp
import numpy as np
from mpmath import exp, log, loggamma, pi, sqrt
from scipy import stats


@dataclass
class Entry:
    typical: tuple
    extreme: list
    logpdf: Callable
    cdf: Callable  # or None, for a closed form that only the survival function has
    sf: Callable
    scipy: Callable


def gamma_below(a, x):
    return mp.gammainc(a, 0, x, regularized=True)


def gamma_above(a, x):
    return mp.gammainc(a, x, mp.inf, regularized=True)


def beta_below(a, b, x):
    return mp.betainc(a, b, 0, x, regularized=True)


def power_tail(z, shape):
    """(1 + shape z)^(-1 / shape)"""
    return exp(-mp.log1p(shape * z) / shape) if shape else exp(-z)


def t_below(z, df):
    tail = beta_below(df / 2, 0.5, df / (df + z * z)) / 2
    return tail if z < 0 else 1 - tail


def skew_normal(x, loc, scale, shape):
    z = (x - loc) / scale
    return log(2 * mp.npdf(z) * mp.ncdf(shape * z) / scale)


def von_mises(x, loc, kappa):
    return kappa * mp.cos(x - loc) - log(2 * pi * mp.besseli(0, kappa))


def wald_terms(x, mean, shape):
    root = sqrt(shape / x)
    return root * (x / mean - 1), exp(2 * shape / mean) * mp.ncdf(-root * (x / mean + 1))


# fmt: off
TEXTBOOK = {
    "normal": Entry(
        (1.5, 2.0), [(1e9, 1e3), (-1e-9, 1e-9)],
        lambda x, m, s: log(mp.npdf(x, m, s)),
        lambda x, m, s: mp.ncdf(x, m, s), lambda x, m, s: mp.ncdf(-x, -m, s), stats.norm),
    "student_t": Entry(
        (1.0, 2.0, 4.5), [(0.0, 1.0, 1e12), (0.0, 1e-9, 0.3)],
        lambda x, m, s, v: loggamma((v + 1) / 2) - loggamma(v / 2) - log(s * sqrt(v * pi))
        - (v + 1) / 2 * mp.log1p(((x - m) / s) ** 2 / v),
        lambda x, m, s, v: t_below((x - m) / s, v), lambda x, m, s, v: t_below((m - x) / s, v),
        lambda m, s, v: stats.t(v, m, s)),
    "cauchy": Entry(
        (-1.0, 0.5), [(1e9, 1e9)],
        lambda x, m, s: -log(pi * s * (1 + ((x - m) / s) ** 2)),
        lambda x, m, s: mp.atan2(s, m - x) / pi, lambda x, m, s: mp.atan2(s, x - m) / pi, stats.cauchy),
    "logistic": Entry(
        (2.0, 0.7), [(0.0, 1e-9)],
        lambda x, m, s: -log(4 * s * mp.cosh((x - m) / s / 2) ** 2),
        lambda x, m, s: 1 / (1 + exp((m - x) / s)), lambda x, m, s: 1 / (1 + exp((x - m) / s)),
        stats.logistic),
    "laplace": Entry(
        (0.5, 1.5), [(1e9, 1e8)],
        lambda x, m, s: -abs(x - m) / s - log(2 * s),
        lambda x, m, s: exp((x - m) / s) / 2 if x < m else 1 - exp((m - x) / s) / 2,
        lambda x, m, s: exp((m - x) / s) / 2 if x > m else 1 - exp((x - m) / s) / 2, stats.laplace),
    "gumbel": Entry(
        (3.0, 1.2), [(-1e-9, 1e-9)],
        lambda x, m, s: -(x - m) / s - exp(-(x - m) / s) - log(s),
        lambda x, m, s: exp(-exp((m - x) / s)), lambda x, m, s: -mp.expm1(-exp((m - x) / s)), stats.gumbel_r),
    "skew_normal": Entry(
        (0.5, 2.0, 3.0), [(0.0, 1.0, -300.0), (1e9, 1e9, 1e-3)],
        skew_normal, None, None, lambda m, s, a: stats.skewnorm(a, m, s)),
    "gev": Entry(
        (2.0, 1.5, 0.2), [(0.0, 1.0, 0.0), (0.0, 1.0, 1e-9), (0.0, 1.0, -1e-5),
        (0.0, 1.0, -0.4), (1.0, 1.0, 2.0)],
        lambda x, m, s, k: (1 + k) * log(power_tail((x - m) / s, k)) - power_tail((x - m) / s, k) - log(s),
        lambda x, m, s, k: exp(-power_tail((x - m) / s, k)),
        lambda x, m, s, k: -mp.expm1(-power_tail((x - m) / s, k)),
        lambda m, s, k: stats.genextreme(-k, m, s)),
    "uniform": Entry(
        (-1.0, 3.0), [(1e9, 2e9)],
        lambda x, a, b: -log(b - a), lambda x, a, b: (x - a) / (b - a), lambda x, a, b: (b - x) / (b - a),
        lambda a, b: stats.uniform(a, b - a)),
    "von_mises": Entry(
        (0.5, 2.5), [(3.0, 1e-3), (0.0, 1e8)], von_mises, None, None, lambda m, k: stats.vonmises(k, m)),
    "exponential": Entry(
        (0.4,), [(1e9,), (1e-9,)],
        lambda x, r: log(r) - r * x, lambda x, r: -mp.expm1(-r * x), lambda x, r: exp(-r * x),
        lambda r: stats.expon(0, 1 / r)),
    "gamma": Entry(
        (2.5, 1.7), [(1e-3, 1.0), (0.05, 1e9), (1e8, 1e-9)],
        lambda x, k, s: (k - 1) * log(x) - x / s - loggamma(k) - k * log(s),
        lambda x, k, s: gamma_below(k, x / s), lambda x, k, s: gamma_above(k, x / s),
        lambda k, s: stats.gamma(k, 0, s)),
    "weibull": Entry(
        (2.0, 1.4), [(1e9, 0.1), (1e-9, 500.0)],
        lambda x, s, k: log(k / s) + (k - 1) * log(x / s) - (x / s) ** k,
        lambda x, s, k: -mp.expm1(-((x / s) ** k)), lambda x, s, k: exp(-((x / s) ** k)),
        lambda s, k: stats.weibull_min(k, 0, s)),
    "loglogistic": Entry(
        (2.0, 3.5), [(1e9, 0.2), (1e-9, 300.0)],
        lambda x, s, k: log(k / s) + (k - 1) * log(x / s) - 2 * mp.log1p((x / s) ** k),
        lambda x, s, k: 1 / (1 + (s / x) ** k), lambda x, s, k: 1 / (1 + (x / s) ** k),
        lambda s, k: stats.fisk(k, 0, s)),
    "gpd": Entry(
        (1.5, 0.25), [(1.0, 0.0), (1.0, -1e-9), (1e9, 1e-5), (1.0, -0.4), (1.0, 3.0)],
        lambda x, s, k: (1 + k) * log(power_tail(x / s, k)) - log(s),
        lambda x, s, k: 1 - power_tail(x / s, k), lambda x, s, k: power_tail(x / s, k),
        lambda s, k: stats.genpareto(k, 0, s)),
    "lognormal": Entry(
        (0.5, 0.8), [(20.0, 1e-3), (-20.0, 10.0)],
        lambda x, m, s: log(mp.npdf(log(x), m, s) / x),
        lambda x, m, s: mp.ncdf(log(x), m, s), lambda x, m, s: mp.ncdf(-log(x), -m, s),
        lambda m, s: stats.lognorm(s, 0, np.exp(m))),
    "inverse_gaussian": Entry(
        (2.0, 3.0), [(1.0, 1e6), (1e9, 1e6)],
        lambda x, m, k: log(k / (2 * pi * x**3)) / 2 - k * (x - m) ** 2 / (2 * m * m * x),
        lambda *a: mp.ncdf(wald_terms(*a)[0]) + wald_terms(*a)[1],
        lambda *a: mp.ncdf(-wald_terms(*a)[0]) - wald_terms(*a)[1],
        lambda m, k: stats.invgauss(m / k, 0, k)),
    "pareto": Entry(
        (2.0, 3.0), [(1e-9, 0.2), (1e9, 100.0)],
        lambda x, m, k: log(k) + k * log(m) - (k + 1) * log(x),
        lambda x, m, k: 1 - (m / x) ** k, lambda x, m, k: (m / x) ** k, lambda m, k: stats.pareto(k, 0, m)),
    "beta": Entry(
        (2.0, 3.5), [(0.02, 0.6), (1e6, 3e6), (1.5, 1e9)],
        lambda x, a, b: (a - 1) * log(x) + (b - 1) * mp.log1p(-x) - log(mp.beta(a, b)),
        lambda x, a, b: beta_below(a, b, x), lambda x, a, b: beta_below(b, a, 1 - x), stats.beta),
    "bernoulli": Entry(
        (0.3,), [(1e-12,)],
        lambda x, p: log(p if x else 1 - p), lambda x, p: 1 if x else 1 - p, lambda x, p: 0 if x else p,
        stats.bernoulli),
    "binomial": Entry(
        (0.3, 40), [(1e-8, 10**9), (0.4, 10**9)],
        lambda x, p, n: log(mp.binomial(n, x)) + x * log(p) + (n - x) * mp.log1p(-p),
        lambda x, p, n: beta_below(n - x, x + 1, 1 - p), lambda x, p, n: beta_below(x + 1, n - x, p),
        lambda p, n: stats.binom(n, p)),
    "geometric": Entry(
        (0.25,), [(1e-9,), (0.999,)],
        lambda x, p: log(p) + x * mp.log1p(-p), lambda x, p: 1 - (1 - p) ** (x + 1),
        lambda x, p: (1 - p) ** (x + 1), lambda p: stats.geom(p, loc=-1)),
    "poisson": Entry(
        (4.2,), [(1e-6,), (1e10,)],
        lambda x, m: x * log(m) - m - loggamma(x + 1),
        lambda x, m: gamma_above(x + 1, m), lambda x, m: gamma_below(x + 1, m), stats.poisson),
    "negbin": Entry(
        (5.0, 2.5), [(5.0, 1e12), (100.0, 0.01), (1e9, 3.0)],
        lambda x, m, r: loggamma(x + r) - loggamma(r) - loggamma(x + 1) + r * log(r / (r + m))
        + x * log(m / (r + m)),
        lambda x, m, r: beta_below(r, x + 1, r / (r + m)), lambda x, m, r: beta_below(x + 1, r, m / (r + m)),
        lambda m, r: stats.nbinom(r, r / (r + m))),
}
# fmt: on
