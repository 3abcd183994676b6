"""Start values for families that have none of their own, in any units."""

import numpy as np
import pytest
from scipy import special as sp

import thetahat as th
from thetahat.families.dimensions import dimensions
from thetahat.families.sample import Sample

POSITIVE, HALF_LOG_2PI = th.positive, 0.5 * np.log(2 * np.pi)


@th.family(sd=POSITIVE, rate=POSITIVE)
def ex_gaussian(x, mean, sd, rate):
    growth = np.exp(rate * (mean - x) + (rate * sd) ** 2 / 2)
    return np.log(rate / 2 * growth * sp.erfc((mean + rate * sd**2 - x) / (np.sqrt(2) * sd)))


@th.family(sd1=POSITIVE, sd2=POSITIVE, w=th.unit)
def two_normals(x, mean1, mean2, sd1, sd2, w):
    first = np.log(w / sd1) - ((x - mean1) / sd1) ** 2 / 2
    second = np.log((1 - w) / sd2) - ((x - mean2) / sd2) ** 2 / 2
    return sp.logsumexp([first, second], axis=0) - HALF_LOG_2PI


@th.family(support=POSITIVE, m=POSITIVE, omega=POSITIVE)
def nakagami(x, m, omega):
    return np.log(2) + m * np.log(m / omega) - sp.gammaln(m) + (2 * m - 1) * np.log(x) - m * x**2 / omega


@th.family(support=POSITIVE, rate=POSITIVE, shape=POSITIVE)
def hazard_weibull(x, rate, shape):
    return np.log(rate * shape) + (shape - 1) * np.log(x) - rate * x**shape


@th.family(scale=POSITIVE)
def plain_gev(x, loc, scale, shape):
    t = (1 + shape * (x - loc) / scale) ** (-1 / shape)
    return (1 + shape) * np.log(t) - t - np.log(scale)


@th.family(support=POSITIVE, b=POSITIVE, scale=POSITIVE)
def generalized_inverse_gaussian(x, p, b, scale):
    return (p - 1) * np.log(x / scale) - b * (x / scale + scale / x) / 2 - np.log(2 * scale * sp.kv(p, b))


# The family, values in units of 1, each parameter's power of the units, and how many are locations.
CASES = [
    (ex_gaussian, (50, 1, 0.5), [1, 1, -1], 1),
    (two_normals, (10, 30, 1, 2, 0.3), [1, 1, 1, 1, 0], 2),
    (nakagami, (2, 1), [0, 2], 0),
    (hazard_weibull, (1, 2.5), [None, 0], 0),
    (plain_gev, (10, 1, -0.2), [1, 1, 0], 1),
    (generalized_inverse_gaussian, (1.5, 2, 1), [0, 0, 1], 0),
]


@pytest.mark.parametrize(
    ("family", "values", "powers", "locations"), CASES, ids=[case[0].name for case in CASES]
)
def test_units_are_found_and_do_not_matter(family, values, powers, locations):
    found = dimensions(family.graph, family.support, tuple(family.parameters.values()))
    assert [item.power for item in found] == powers
    assert sum(item.is_location for item in found) == locations
    y = family(*values).sample(300, seed=1)
    logliks = [th.fit(family, y * unit).loglik + len(y) * np.log(unit) for unit in (1, 1e-9, 1e9)]
    assert logliks == pytest.approx([logliks[0]] * 3, abs=1e-6)
    assert 0 < logliks[0] - family(*values).logpdf(y).sum() < 9


def test_weights_count_as_repeated_rows():
    y, weights = np.array([[5.0, 1, 9, 4, 2]]), np.array([[2, 1, 0, 3, 2]])
    weighted, repeated = Sample(y, weights), Sample(np.repeat(y, weights[0], axis=1))
    levels = [0.1, 0.125, 0.5, 0.9]
    np.testing.assert_array_equal(weighted.quantiles(levels), repeated.quantiles(levels))
    np.testing.assert_allclose([*weighted.mean_and_sd(), weighted.maximum], [*repeated.mean_and_sd(), [5]])
