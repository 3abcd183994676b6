"""The vectorised elementary functions, and the compiled Gram product."""

import mpmath as mp
import numpy as np
import pytest

from thetahat.calculus import evaluate, symbol
from thetahat.native.gram import weighted_gram

X = symbol("x")
NAMES = ["exp", "expm1", "log", "log1p"]


@pytest.fixture(autouse=True)
def _compiled(_numpy_engine, monkeypatch):
    monkeypatch.setenv("THETAHAT_ENGINE", "numba")


def compiled(name, x):
    return evaluate([getattr(np, name)(X) for name in NAMES], [X], [x])[NAMES.index(name)]


def arguments(name, count):
    generator = np.random.default_rng(0)
    small = np.exp(generator.uniform(-60, 0, count)) * generator.choice([-1, 1], count)
    if name.startswith("exp"):
        return np.concatenate([small, generator.uniform(-2, 2, count), generator.uniform(-745, 709.7, count)])
    wide = np.concatenate([generator.uniform(0, 4, count), np.exp(generator.uniform(-744, 709, count))])
    return np.concatenate([1 + small, wide] if name == "log" else [small, wide[:count] - 1, wide])


@pytest.mark.parametrize("name", NAMES)
def test_within_two_ulp(name):
    """mpmath judges the points, out of many, at which the result is furthest from NumPy's."""
    x = arguments(name, 200_000)
    ours, numpys = compiled(name, x), getattr(np, name)(x)
    worst = np.argsort(abs((ours - numpys) / np.spacing(numpys)))[-1500:]
    with mp.workdps(40):
        errors = [
            abs((getattr(mp, name)(x[i]) - float(ours[i])) / float(np.spacing(numpys[i]))) for i in worst
        ]
    assert max(errors) < 2


@pytest.mark.parametrize("name", NAMES)
def test_special_values(name):
    tiny = [0.0, 5e-324, 1e-310, 2.3e-308]
    x = np.array([*tiny, 1, 709.78, 709.79, 745.1, 745.2, 1e4, 1.7e308, np.inf, np.nan])
    x = np.concatenate([x, -x])
    with np.errstate(all="ignore"):
        ours, numpys = compiled(name, x), getattr(np, name)(x)
    np.testing.assert_allclose(ours, numpys, rtol=4.5e-16)
    assert (np.signbit(ours) == np.signbit(numpys))[~np.isnan(numpys)].all()


@pytest.mark.parametrize(("height", "breadth"), [(1, 1), (7, 7), (5, 10)])
def test_gram_product(height, breadth):
    generator = np.random.default_rng(0)
    left, weights = generator.random((1, height, 2500)), generator.random((2, 2500))
    right = left if height == breadth else generator.random((2, breadth, 2500))
    expected = (left * weights[:, None]) @ right.swapaxes(1, 2)
    np.testing.assert_allclose(weighted_gram(left, right, weights), expected, rtol=1e-13)
    strided = np.asfortranarray(left), np.asfortranarray(right), np.asfortranarray(weights)
    np.testing.assert_allclose(weighted_gram(*strided), expected, rtol=1e-13)
