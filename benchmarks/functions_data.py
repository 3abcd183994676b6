"""The sizes, data and peers that the jobs of `functions.py` share. Peers are imported on use."""

from functools import cache, lru_cache

import numpy as np
import pandas as pd

SMALL, MIDDLE, LARGE = 20, 1000, 10**6
ALL, SHORT = (SMALL, MIDDLE, LARGE), (SMALL, MIDDLE)


@lru_cache(maxsize=3)
def table(n):
    """Two covariates, weights, groups of five, and a response of each kind."""
    generator = np.random.default_rng(n + 5)
    x, z = generator.normal(size=(2, n))
    predictor, life = 0.5 + 0.6 * x - 0.3 * z, 2 * generator.weibull(1.5, n)
    stop = generator.exponential(5, n)
    return pd.DataFrame(
        {
            "x": x,
            "z": z,
            "weight": generator.integers(1, 4, n),
            "group": np.arange(n) // 5,
            "real": predictor + np.exp(0.2 * x) * generator.normal(size=n),
            "curve": 3 * np.exp(0.4 * x) + 0.5 * generator.normal(size=n),
            "count": generator.poisson(np.exp(predictor)),
            "inflated": generator.poisson(np.exp(1 + predictor)) * (generator.random(n) > 0.3),
            "binary": (generator.logistic(size=n) < predictor).astype(float),
            "life": life,
            "time": np.minimum(life, stop),
            "event": (life <= stop).astype(float),
        }
    )


def arrays(n, *names):
    return [table(n)[name].to_numpy(float, copy=True) for name in names]


def design(n):
    return np.column_stack([np.ones(n), *arrays(n, "x", "z")])


def statsmodels():
    import statsmodels.api

    return statsmodels.api


def scipy_stats():
    import scipy.stats

    return scipy.stats


@cache
def _summed(row, parallel):
    import numba

    term = numba.njit(row, fastmath=True, inline="always")

    @numba.njit(fastmath=True, parallel=parallel)
    def total(columns, parameters):
        result = 0.0
        for i in numba.prange(columns.shape[1]):
            result -= term(columns, i, parameters)
        return result

    return total


def minimised(cost, start, positive=()):
    """iminuit at the minimum of a negative log-likelihood, with standard errors."""
    from iminuit import Minuit

    minuit = Minuit(cost, np.array(start, float))
    minuit.errordef = Minuit.LIKELIHOOD
    for index in positive:
        minuit.limits[index] = (0, None)
    return minuit.migrad().hesse()


def compiled_minuit(row, columns, start, positive=()):
    """The same for a Numba loop over row(columns, i, parameters), on all cores if it is long."""
    total = _summed(row, columns.shape[1] > 5000)
    return minimised(lambda parameters: total(columns, parameters), start, positive)
