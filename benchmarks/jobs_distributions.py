"""Plain fits, beside iminuit with a hand-written Numba cost, scipy.stats and JAX."""

import math
from functools import cache

import numba
import numpy as np
from timing import Job

import thetahat as th


@th.family(support=th.positive, scale=th.positive, shape=th.positive)
def lomax(x, scale, shape):
    return np.log(shape / scale) - (shape + 1) * np.log1p(x / scale)


def weibull_cost(x, scale, shape):
    total = 0.0
    for i in numba.prange(x.size):
        z = math.log(x[i] / scale)
        total += (shape - 1) * z - math.exp(shape * z)
    return -(total + x.size * math.log(shape / scale))


def gamma_cost(x, shape, scale):
    total = 0.0
    for i in numba.prange(x.size):
        total += (shape - 1) * math.log(x[i]) - x[i] / scale
    return -(total - x.size * (math.lgamma(shape) + shape * math.log(scale)))


def student_t_cost(x, loc, scale, df):
    total = 0.0
    for i in numba.prange(x.size):
        total += math.log1p(((x[i] - loc) / scale) ** 2 / df)
    constant = (
        math.lgamma((df + 1) / 2) - math.lgamma(df / 2) - 0.5 * math.log(df * math.pi) - math.log(scale)
    )
    return (df + 1) / 2 * total - x.size * constant


def lomax_cost(x, scale, shape):
    total = 0.0
    for i in numba.prange(x.size):
        total += math.log1p(x[i] / scale)
    return (shape + 1) * total - x.size * math.log(shape / scale)


# name -> our family, a sampler, the peer's cost and its start, and scipy.stats' name and fixed arguments
CASES = {
    "weibull": (
        "weibull",
        lambda g, n: 2 * g.weibull(1.5, n),
        weibull_cost,
        lambda x: (x.mean(), 1),
        "weibull_min",
    ),
    "gamma": (
        "gamma",
        lambda g, n: g.gamma(2.5, 3, n),
        gamma_cost,
        lambda x: (x.mean() ** 2 / x.var(), x.var() / x.mean()),
        "gamma",
    ),
    "student_t": (
        "student_t",
        lambda g, n: 5 + 2 * g.standard_t(4, n),
        student_t_cost,
        lambda x: (x.mean(), x.std(), 5),
        "t",
    ),
    "user's lomax": (lomax, lambda g, n: 2 * g.pareto(2, n), lomax_cost, lambda x: (x.mean(), 2), "lomax"),
}


@cache
def _compiled(cost, parallel):
    return numba.njit(cost, fastmath=True, parallel=parallel)


def minuit(name, x):
    from iminuit import Minuit

    _, _, cost, start, _ = CASES[name]
    compiled = _compiled(cost, x.size > 5000)
    fitter = Minuit(lambda *values: compiled(x, *values), *start(x))
    fitter.errordef = Minuit.LIKELIHOOD
    fitter.limits = [(None, None)] * (name == "student_t") + [(0, None)] * 2
    return fitter.migrad().hesse()


def with_errors(fit):
    assert fit.se
    return float(np.sum(fit.loglik))


def one_fit(name, n):
    family, sample, _, _, scipy_name = CASES[name]
    x = sample(np.random.default_rng(n), n)

    def scipy_fit():
        import scipy.stats

        law = getattr(scipy.stats, scipy_name)
        estimates = law.fit(x, **({} if name == "student_t" else {"floc": 0}))
        return lambda: law.logpdf(x, *estimates).sum()  # this check does not count against the peer

    peers = {"iminuit": lambda: -minuit(name, x).fval, "scipy.stats": scipy_fit}
    return Job(lambda: with_errors(th.fit(family, x)), peers, 1 if n < 1000 else 10)


def _jax_newton():
    import jax
    import jax.numpy as jnp

    jax.config.update("jax_enable_x64", True)

    def loglik(u, logs):
        t = jnp.exp(u[1]) * (logs - u[0])
        return jnp.sum(u[1] + t - jnp.exp(t) - logs)

    def fit(x):
        logs = jnp.log(x)
        shape = 1.2825 / logs.std()
        u = jnp.array([logs.mean() + 0.5772 / shape, jnp.log(shape)])
        for _ in range(5):
            (a, b), (_, d) = jax.hessian(loglik)(u, logs)
            inverse = jnp.array([[d, -b], [-b, a]]) / (a * d - b * b)
            u = u - inverse @ jax.grad(loglik)(u, logs)
        return loglik(u, logs), jnp.exp(u) * jnp.sqrt(-jnp.diag(inverse))

    return jax.jit(jax.vmap(fit))


def many_fits(name, against):
    family, sample, *_ = CASES[name]
    x = sample(np.random.default_rng(7), (10_000, 50))
    if against == "jax":
        newton = cache(_jax_newton)
        return Job(
            lambda: with_errors(th.fit_many(family, x)),
            {"JAX vmap Newton": lambda: float(newton()(x)[0].sum())},
            2,
        )
    return Job(
        lambda: with_errors(th.fit_many(family, x)),
        {"iminuit loop": lambda: -sum(minuit(name, row).fval for row in x)},
        100,
    )


JOBS = {
    **{f"{name}, n=100": (one_fit, name, 100) for name in CASES},
    **{f"{name}, n=1e6": (one_fit, name, 10**6) for name in CASES},
    "10,000 weibull fits, n=50": (many_fits, "weibull", "iminuit"),
    "10,000 gamma fits, n=50": (many_fits, "gamma", "iminuit"),
    "10,000 weibull fits, n=50 (JAX)": (many_fits, "weibull", "jax"),
}
