"""Families that users give only a log-density."""

import math
import pickle
import subprocess
import sys

import numpy as np
import pytest
from scipy import optimize, stats
from scipy import special as sp

import thetahat as th

HALF_LOG_2PI = 0.5 * math.log(2 * math.pi)


@th.family(support=th.positive, scale=th.positive, shape=th.positive)
def lomax(x, scale, shape):
    return np.log(shape / scale) - (shape + 1) * np.log1p(x / scale)


@th.family(support=th.positive, shape=th.positive, rate=th.positive)
def gamma(x, shape, rate):
    return shape * np.log(rate) + sp.xlogy(shape - 1, x) - rate * x - sp.gammaln(shape)


@th.family(scale=th.positive)
def secant(x, loc, scale):
    return -np.log(np.pi * scale * np.cosh((x - loc) / scale))


@th.family(scale=th.positive, df=th.positive)
def student(x, loc, scale, df):
    return (
        -sp.betaln(0.5, df / 2)
        - np.log(scale * np.sqrt(df))
        - (df + 1) / 2 * np.log1p(((x - loc) / scale) ** 2 / df)
    )


@th.family(support=th.unit, a=th.positive, b=th.positive)
def beta(x, a, b):
    return (a - 1) * np.log(x) + (b - 1) * np.log(1 - x) - sp.betaln(a, b)


@th.family(scale=th.positive)
def moved_rayleigh(x, loc, scale):
    z = (x - loc) / scale
    return np.log(z / scale) - z**2 / 2


@th.family(width=th.positive)
def box(x, loc, width):
    return np.where((x > loc) & (x < loc + width), -np.log(width), -np.inf)


@th.family(scale=th.positive, kappa=th.positive)
def lopsided(x, loc, scale, kappa):
    z = (x - loc) / scale
    return np.where(z < 0, z / kappa, -z * kappa) - np.log(scale * (kappa + 1 / kappa))


@th.family(support=th.positive, b=th.positive, scale=th.positive)
def rice(x, b, scale):
    return np.log(x / scale**2 * np.exp(-((x / scale) ** 2 + b**2) / 2) * sp.i0(x / scale * b))


@th.family(support=th.between(1e-9, np.inf), shape=th.positive)
def tiny_pareto(x, shape):
    return np.log(shape / x) - shape * np.log(x / 1e-9)


@th.family(support=th.counts, alpha=th.positive)
def yule(x, alpha):
    return np.log(alpha) + sp.gammaln(x + 1) + sp.gammaln(alpha + 1) - sp.gammaln(x + alpha + 2)


@th.family(support=th.counts, mean=th.positive)
def poisson_by_math(x, mean):
    return x * math.log(mean) - mean - math.log(math.factorial(x))


@th.family(support=th.counts, a=th.positive, b=th.positive)
def beta_binomial(x, a, b, trials):
    return np.log(sp.binom(trials, x)) + sp.betaln(x + a, trials - x + b) - sp.betaln(a, b)


@th.family(support=th.positive, scale=th.positive, shape=th.positive)
def by_scipy(x, scale, shape):
    return stats.weibull_min.logpdf(x, shape, scale=scale)


@th.family(scale=th.positive)
def with_if(x, loc, scale):
    z = (x - loc) / scale
    if z > 0:
        z = -z
    return z - 2 * math.log1p(math.exp(z)) - math.log(scale)


@th.family(scale=th.positive, power=th.positive, normalize=True)
def exponential_power(x, loc, scale, power):
    return -((((x - loc) / scale) ** 2) ** (power / 2))


@th.family(support=th.counts, mean=th.positive, normalize=True)
def unscaled_poisson(x, mean):
    return x * np.log(mean) - sp.gammaln(x + 1)


CASES = [
    (lomax, (2.0, 3.0), stats.lomax(3, scale=2)),
    (lomax, (1e9, 0.3), stats.lomax(0.3, scale=1e9)),
    (lomax, (1e-9, 1.05), stats.lomax(1.05, scale=1e-9)),
    (gamma, (0.1, 1e9), stats.gamma(0.1, scale=1e-9)),
    (gamma, (5000.0, 1e-9), stats.gamma(5000, scale=1e9)),
    (secant, (1e9, 10.0), stats.hypsecant(1e9, 10)),
    (secant, (-3e-9, 1e-9), stats.hypsecant(-3e-9, 1e-9)),
    (student, (5e9, 1e9, 1.5), stats.t(1.5, 5e9, 1e9)),
    (beta, (0.3, 0.5), stats.beta(0.3, 0.5)),
    (moved_rayleigh, (1000.0, 0.01), stats.rayleigh(1000, 0.01)),
    (box, (100.0, 0.5), stats.uniform(100, 0.5)),
    (lopsided, (1.0, 2.0, 0.5), stats.laplace_asymmetric(0.5, 1, 2)),
    (rice, (3.0, 1e-9), stats.rice(3, scale=1e-9)),
    (tiny_pareto, (2.5,), stats.pareto(2.5, scale=1e-9)),
    (yule, (2.5,), stats.yulesimon(2.5, loc=-1)),
    (poisson_by_math, (6.5,), stats.poisson(6.5)),
    (beta_binomial, (2.0, 3.0, 12), stats.betabinom(12, 2, 3)),
    (by_scipy, (2e9, 1.5), stats.weibull_min(1.5, scale=2e9)),
    (with_if, (1e-9, 2e-9), stats.logistic(1e-9, 2e-9)),
    (exponential_power, (1.0, 2.0, 3.0), stats.gennorm(3, 1, 2)),
    (unscaled_poisson, (300.0,), stats.poisson(300)),
]
cases = pytest.mark.parametrize(
    ("family", "values", "peer"), CASES, ids=[f"{f.name}{v}" for f, v, _ in CASES]
)


@cases
def test_what_is_derived_agrees_with_scipy(family, values, peer):
    ours, levels = family(*values), np.array([1e-4, 0.2, 0.55, 0.9, 0.9999])
    x = peer.ppf(levels)
    np.testing.assert_allclose(ours.cdf(x), peer.cdf(x), rtol=1e-7)
    np.testing.assert_allclose(ours.sf(x), peer.sf(x), rtol=1e-7, atol=1e-14)
    np.testing.assert_allclose(ours.quantile(levels), x, rtol=1e-8)
    np.testing.assert_allclose(ours.mean(), peer.mean(), rtol=1e-6)
    draws = ours.sample(5000, seed=0)
    assert abs((draws[:, None] <= x).mean(axis=0) - peer.cdf(x)).max() < 1.95 / np.sqrt(5000)


@pytest.mark.filterwarnings("ignore:.nonregular:thetahat.FitWarning")
@cases
def test_fits_without_start_values(family, values, peer):
    y = peer.rvs(300, random_state=3)
    fit = th.fit(family, y, **({"trials": values[-1]} if family.known else {}))
    assert fit.converged and -1e-9 < fit.loglik - family(*values).logpdf(y).sum() < 8


@pytest.mark.parametrize(
    ("family", "name"),
    [
        (with_if, "logistic"),
        (by_scipy, "weibull"),
        (poisson_by_math, "poisson"),
        (unscaled_poisson, "poisson"),
    ],
)
def test_numerical_paths_reach_the_exact_answer(family, name):
    y = np.random.default_rng(0).poisson(30, 80)
    ours, exact = th.fit(family, y), th.fit(name, y)
    assert ours.loglik == pytest.approx(exact.loglik, rel=1e-11)
    assert dict(ours.params) == pytest.approx(dict(exact.params), rel=1e-6)
    assert dict(ours.se) == pytest.approx(dict(exact.se), rel=1e-5)


def test_far_tails_and_mass_beyond_what_floats_resolve():
    assert gamma(3, 1).logsf(5000) == pytest.approx(np.log(1 + 5000 + 5000**2 / 2) - 5000, rel=1e-12)
    assert secant(0, 1).logcdf(-600) == pytest.approx(np.log(2 / np.pi) - 600, rel=1e-12)
    assert gamma(0.005, 1).quantile(0.2) == pytest.approx(stats.gamma(0.005).ppf(0.2), rel=1e-7)
    assert beta(2, 0.05).quantile(0.3) == pytest.approx(stats.beta(2, 0.05).ppf(0.3), rel=1e-8)
    assert beta(2, 0.5).sf(1 - 2.0**-45) == pytest.approx(stats.beta(2, 0.5).sf(1 - 2.0**-45), rel=1e-6)
    assert yule(0.2).sf(1e4) == pytest.approx(stats.yulesimon(0.2, loc=-1).sf(1e4), rel=1e-5)
    assert yule(0.2).quantile(0.99) == pytest.approx((sp.gamma(1.2) / 0.01) ** 5, rel=0.01)


def test_means_that_do_not_exist():
    assert [lomax(1, 1).mean(), lomax(1, 0.5).mean(), yule(1).mean(), yule(0.7).mean()] == [np.inf] * 4
    assert np.isnan(student(0, 1, 1).mean())


@pytest.mark.parametrize("gap", [3.0, 100.0, -1e4])
def test_a_distant_second_mode_is_found(gap):
    @th.family(w=th.unit)
    def two(x, loc, gap, w):
        return (
            np.log(w * np.exp(-((x - loc) ** 2) / 2) + (1 - w) * np.exp(-((x - loc - gap) ** 2) / 2))
            - HALF_LOG_2PI
        )

    @th.family(support=th.counts, a=th.positive, b=th.positive)
    def two_counts(x, a, b):
        return np.logaddexp(x * np.log(a) - a, x * np.log(b) - b) - np.log(2) - sp.gammaln(x + 1)

    assert two(7, gap, 0.8).cdf(7 + gap / 2) == pytest.approx(
        stats.norm.cdf([gap / 2, -gap / 2]) @ [0.8, 0.2], rel=1e-9
    )
    assert two_counts(2, abs(gap)).cdf(9) == pytest.approx(
        stats.poisson.cdf(9, [2, abs(gap)]).mean(), rel=1e-7
    )


@pytest.mark.parametrize(
    ("support", "logpdf"),
    [
        (th.real, lambda x, a: -0.5 * (x / a) ** 2 - np.log(a)),
        (th.real, lambda x, a: -0.5 * (x / a) ** 2 - HALF_LOG_2PI),
        (th.real, lambda x, a: np.log(a) - a * x),
        (th.positive, lambda x, a: a * np.exp(-a * x)),
        (th.positive, lambda x, a: -a * math.sqrt(x)),
        (th.counts, lambda x, a: x * np.log(a) - a),
    ],
)
def test_an_improper_density_is_refused(support, logpdf):
    with pytest.raises(th.ModelError, match=r"not 1, over .* normalize=True"):
        th.fit(th.family(logpdf, support=support, a=th.positive), [1, 2, 2, 5, 9])


@pytest.mark.parametrize(("family", "values", "peer"), [
    (lomax, (2.0, 1.5), lambda scale, shape: stats.lomax(shape, scale=scale)),
    (secant, (3.0, 2.0), stats.hypsecant),
    (with_if, (3.0, 2.0), stats.logistic),
    (moved_rayleigh, (0.0, 2.0), stats.rayleigh),
    (yule, (1.5,), lambda alpha: stats.yulesimon(alpha, loc=-1)),
], ids=lambda item: getattr(item, "name", ""))  # fmt: skip
def test_censoring_and_truncation(family, values, peer):
    y = peer(*values).rvs(150, random_state=1)
    least = 0 if family.support.discrete else 0.4
    y = y[y > least]
    binned, late = np.arange(len(y)) % 4 == 0, y > 5
    low = np.where(late, 5, np.where(binned, np.maximum(np.ceil(y) - 1, least), y))
    high = np.where(late, np.inf, np.where(binned, np.ceil(y), y))

    def loglik(point):
        d, exact = peer(*point), low == high
        logpdf = d.logpmf if family.support.discrete else d.logpdf
        return (
            logpdf(y[exact]).sum()
            + np.log(d.sf(low[~exact]) - d.sf(high[~exact])).sum()
            - len(y) * d.logsf(least)
        )

    fit = th.fit(family, low, upper=high, truncated=(least, None))
    point = list(fit.params.values())
    assert fit.converged and fit.loglik == pytest.approx(loglik(point), rel=1e-8)
    assert abs(optimize.approx_fprime(point, loglik, 1e-7) * list(fit.se.values())).max() < 1e-4


def test_given_formulas_are_used():
    family = th.family(
        lambda x, *, rate: np.log(rate) - rate * x,
        support=th.positive,
        rate=th.positive,
        logsf=lambda x, rate: -rate * x,
        sampler=lambda generator, size, rate: np.full(size, rate),
    )
    assert family(2).logsf(1e300) == -2e300 and family(2).sample(2).tolist() == [2, 2]
    assert family(2).quantile(0.5) == pytest.approx(np.log(2) / 2, rel=1e-15)


def test_a_changed_variable_is_noticed():
    centre = 0.0
    family = th.family(lambda x, a: -abs(x - centre) / a - np.log(2 * a), a=th.positive)
    first = th.fit(family, [1.0, 3.0]).params["a"]
    centre = 2.0
    assert [first, th.fit(family, [1.0, 3.0]).params["a"]] == pytest.approx([2, 1])


def test_reparameterize():
    y = np.random.default_rng(0).gamma(3, 2, 200)
    plain = th.fit("gamma", y)
    shape, scale = plain.params.values()
    for family in (
        th.families.gamma.reparameterize(lambda mean, shape: {"scale": mean / shape}, mean=th.positive),
        gamma.reparameterize(
            lambda mean, shape: {"rate": math.exp(math.log(shape / mean))}, mean=th.positive
        ),
    ):
        fit = th.fit(family, y)
        assert dict(fit.params) == pytest.approx({"shape": shape, "mean": shape * scale}, rel=1e-6)
        assert fit.se["shape"] == pytest.approx(plain.se["shape"], rel=1e-5)
        member = family(shape=3, mean=6)
        assert [member.quantile(0.3), member.mean()] == pytest.approx([stats.gamma(3, scale=2).ppf(0.3), 6])
        assert member.sample(4000, seed=0).mean() == pytest.approx(6, abs=0.2)
    root = th.families.binomial.reparameterize(lambda u: {"p": u**2}, u=th.unit)
    assert th.fit(root, [3, 6], trials=18).params["u"] == pytest.approx(0.5)


def test_families_travel_to_a_process_that_lacks_their_module():
    scale = 2.0
    local = th.family(lambda x, a: -abs(x - a) / scale - math.log(2 * scale))
    halved = local.reparameterize(lambda u: {"a": u / 2}, u=th.between(0, 5))
    members = [
        lomax(2, 3),
        with_if(0, 1),
        exponential_power(0, 1, 3),
        halved(1),
        th.mixture(lomax, th.shifted("gamma"))(2, 3, 2, 1, -1, 0.5),
        th.zero_inflated(yule)(2, 0.1),
    ]
    program = "import pickle, sys; print(*[member.cdf(1.0) for member in pickle.load(sys.stdin.buffer)])"
    result = subprocess.run(
        [sys.executable, "-c", program], input=pickle.dumps(members), capture_output=True, timeout=100
    )
    assert [float(word) for word in result.stdout.split()] == [member.cdf(1.0) for member in members], (
        result.stderr
    )
    sent = pickle.dumps(halved)
    assert pickle.loads(sent) is pickle.loads(sent)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: th.family(lambda x: x), "at least one parameter"),
        (lambda: th.family(lambda x, *p: x), r"cannot take \*p"),
        (lambda: th.family(th.positive), "must be a Python function"),
        (lambda: th.family(lambda x, scale: x, scael=th.positive), "Did you mean 'scale'"),
        (lambda: th.family(lambda x, a: x, a=(0, 1)), r"th.between\(a, b\)"),
        (lambda: th.family(lambda x, a: x, support="positive"), "support must be a domain"),
        (lambda: th.family(lambda x, a: x, logcdf=3), "logcdf= must be a function"),
        (lambda: th.between(2, 1), "is empty"),
        (lambda: th.between("loc", 1), "moves with a parameter"),
        (lambda: lomax.reparameterize(lambda u: u), "must return a dict"),
        (lambda: lomax.reparameterize(lambda u: {"scal": u}), "Did you mean 'scale'"),
        (lambda: lomax(1), "one value for each of: scale, shape"),
        (lambda: lomax(1, [2, -3]), "needs shape > 0, but shape = -3"),
        (lambda: lomax(1, "a"), "shape must be a number"),
        (lambda: lomax([1, 2], [1, 2, 3]), "do not broadcast"),
        (lambda: lomax(1, 2).quantile(1.5), "between 0 and 1"),
        (lambda: lomax(1, 2).sample(-1), "size must be"),
        (lambda: th.families.uniform(2, 1), "needs low < high"),
        (lambda: th.fit(lomax(1, 2), [1.0]), "is one distribution"),
        (lambda: th.fit(np.log, [1.0]), "@th.family"),
    ],
)
def test_mistakes_are_explained(mistake, message):
    with pytest.raises(th.ModelError, match=message):
        mistake()


def test_a_changed_global_is_noticed_and_an_unchanged_one_is_not_traced_again(monkeypatch):
    namespace = {"np": np, "sd": 1.0}
    exec("def known_sd(x, mean): return -(((x - mean) / sd) ** 2 + np.log(2 * np.pi * sd**2)) / 2", namespace)
    family, y = th.family(namespace["known_sd"]), [1.0, 2.0, 4.0, 5.0]
    assert th.fit(family, y).se["mean"] == pytest.approx(0.5)
    namespace["sd"] = 3.0
    assert th.fit(family, y).se["mean"] == pytest.approx(1.5)
    monkeypatch.delattr("thetahat.calculus.retracing.trace")
    assert th.fit(family, y).se["mean"] == pytest.approx(1.5)
