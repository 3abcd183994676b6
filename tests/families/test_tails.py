import mpmath
import numpy as np
import pytest

import thetahat as th
from thetahat.families import incomplete, skew_tail
from thetahat.families.builtin import student_t


def gamma_below(t, a):
    return mpmath.gammainc(a, 0, mpmath.exp(t), regularized=True)


def t_below(x, df):
    tail = mpmath.betainc(df / 2, 0.5, 0, df / (df + x**2), regularized=True) / 2
    return tail if x < 0 else 1 - tail


@pytest.mark.parametrize("is_upper", [False, True])
@pytest.mark.parametrize(
    ("density", "below", "parameter", "limits"),
    [
        (incomplete._log_gamma_density, gamma_below, 0.3, [-20, -1.2, -1.0, 1, 3]),
        (incomplete._log_gamma_density, gamma_below, 2.0, [-3, 0.6, 0.7, 0.9, 2.5]),
        (incomplete._log_gamma_density, gamma_below, 400.0, [5.7, 5.99, 6.2]),
        (student_t._standard, t_below, 0.8, [-300, -1, 0.1, 20]),
        (student_t._standard, t_below, 12.5, [-6, -0.08, 0.3, 2]),
    ],
)
def test_the_fixed_rule_against_mpmath(density, below, parameter, limits, is_upper):
    def mass(x, value):
        return abs(is_upper - below(mpmath.mpf(x), value))

    x = np.array(limits, float)
    ends = (x, x + np.inf) if is_upper else (x - np.inf, x)
    with np.errstate(all="ignore"):
        found = density().tail_moments(*ends, np.full(len(x), parameter))
    with mpmath.workdps(40):
        for limit, ours in zip(limits, found.T, strict=True):
            whole, *changes = mpmath.diffs(lambda value, x=limit: mass(x, value), mpmath.mpf(parameter), 2)
            exact = [float(mpmath.log(whole)), *[float(change / whole) for change in changes]]
            assert ours == pytest.approx(exact, rel=2e-10, abs=1e-15)


@pytest.mark.parametrize("shape", [0.0, 1e-3, 0.05, 0.9, 1.1, 7.0, 1e4, 1e11])
@pytest.mark.parametrize("sign", [1, -1])
def test_the_skew_normal_cdf_against_mpmath(shape, sign):
    def log_below(z, shape):
        """The density's integral in log pieces, scaled by its value at the limit."""

        def log_density(x):
            return mpmath.log(2 * mpmath.npdf(x) * mpmath.ncdf(shape * x))

        z, sizes = mpmath.mpf(z), [mpmath.mpf(10) ** power for power in range(-24, 3)]
        marks = {z, *[z - size for size in sizes], *[side * size for size in sizes for side in (1, -1)]}
        marks = sorted(mark for mark in marks if mark <= z)
        top = max(map(log_density, marks))
        return top + mpmath.log(
            mpmath.quad(lambda x: mpmath.exp(log_density(x) - top), marks, method="gauss-legendre")
        )

    places = np.array([-35, -4, -1e-3, 0, 0.4]) if shape < 10 else np.array([-30, -2.1, -1.9, 0, 3]) / shape
    ours = th.families.skew_normal(0, 1, sign * shape)
    with mpmath.workdps(20):
        exact = [float(log_below(z, sign * shape)) for z in places]
    with np.errstate(all="ignore"):
        found = skew_tail._LogCdf()(places, sign * shape)
    assert found == pytest.approx(exact, rel=1e-12, abs=1e-13)
    assert ours.cdf(places) == pytest.approx(np.exp(exact), rel=1e-10)
