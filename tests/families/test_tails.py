import mpmath
import numpy as np
import pytest

from thetahat.families import incomplete
from thetahat.families.builtin import skew_normal, student_t


def gamma_below(t, a):
    return mpmath.gammainc(a, 0, mpmath.exp(t), regularized=True)


def t_below(x, df):
    tail = mpmath.betainc(df / 2, 0.5, 0, df / (df + x**2), regularized=True) / 2
    return tail if x < 0 else 1 - tail


def skew_below(x, shape):
    wedge = mpmath.quad(lambda a: mpmath.exp(-x * x * (1 + a * a) / 2) / (1 + a * a), [0, shape])
    return mpmath.ncdf(x) - wedge / mpmath.pi


@pytest.mark.parametrize("is_upper", [False, True])
@pytest.mark.parametrize(
    ("density", "below", "parameter", "limits"),
    [
        (incomplete._log_gamma_density, gamma_below, 0.3, [-20, -1.2, -1.0, 1, 3]),
        (incomplete._log_gamma_density, gamma_below, 2.0, [-3, 0.6, 0.7, 0.9, 2.5]),
        (incomplete._log_gamma_density, gamma_below, 400.0, [5.7, 5.99, 6.2]),
        (student_t._standard, t_below, 0.8, [-300, -1, 0.1, 20]),
        (student_t._standard, t_below, 12.5, [-6, -0.08, 0.3, 2]),
        (skew_normal._standard, skew_below, 3.0, [-1.5, -0.2, 0.5, 4]),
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


def test_a_cliff_that_the_rule_cannot_follow_is_left_to_the_adaptive_one():
    x, shape = np.array([0.01]), np.array([1e4])
    with np.errstate(all="ignore"):
        found = skew_normal._standard().tail_moments(x - np.inf, x, shape)[0]
    exact = [float(mpmath.log(skew_below(mpmath.mpf(0.01), 1e4)))]
    assert np.isnan(found[0]) or found[0] == pytest.approx(exact[0], rel=1e-9)
    assert skew_normal.FAMILY(0, 1, 1e4).cdf(0.01) == pytest.approx(np.exp(exact[0]), rel=1e-9)
