import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import rosen, rosen_der, rosen_hess

from thetahat.solver import NumericalJets, Status, follow_smoothing, follow_valleys, hold_corners, newton


@pytest.fixture(autouse=True)
def _quiet():
    with np.errstate(all="ignore"):
        yield


def jets_of(function):
    """From a function of one point and its owner that returns the value, gradient and Hessian."""

    def jets(points, owners):
        parts = (function(point, owner) for point, owner in zip(points, owners, strict=True))
        return np.array([np.concatenate([np.ravel(part) for part in jet]) for jet in parts])

    return jets


def solve(function, starts, reach=np.inf, **options):
    starts = np.array(starts, dtype=float)
    reach = np.full((1, starts.shape[1]), reach, dtype=float)
    return newton(jets_of(function), starts, np.arange(len(starts)), reach, **options)


def banana(x, owner):
    return -rosen(x), -rosen_der(x), -rosen_hess(x)


@pytest.mark.parametrize("engine", ["numpy", "numba"])
def test_both_engines_climb_the_rosenbrock_valley(engine, monkeypatch):
    monkeypatch.setenv("THETAHAT_ENGINE", engine)
    solution = solve(banana, np.random.default_rng(0).uniform(-3, 3, (12, 3)))
    assert (solution.status == Status.CONVERGED).all()
    np.testing.assert_allclose(solution.points, 1, rtol=1e-9)
    np.testing.assert_allclose(solution.inverse[0], np.linalg.inv(rosen_hess(np.ones(3))), rtol=1e-6)


@given(st.integers(-12, 12), st.integers(-12, 12))
def test_units_do_not_matter(a, b):
    unit = 10.0 ** np.array([a, b])

    def scaled(x, owner):
        value, gradient, hessian = banana(x / unit, owner)
        return value, gradient / unit, hessian / np.outer(unit, unit)

    np.testing.assert_allclose(solve(scaled, [[-1.2, 1] * unit]).points[0], unit, rtol=1e-9)


def test_a_saddle_is_not_taken_for_a_maximum():
    def saddle(x, owner):
        value = -(x[0] ** 2) - (x[1] ** 2 - 1) ** 2
        return value, [-2 * x[0], -4 * x[1] * (x[1] ** 2 - 1)], np.diag([-2, 4 - 12 * x[1] ** 2])

    np.testing.assert_allclose(abs(solve(saddle, [[0, 0]]).points), [[0, 1]], atol=1e-9)


def test_each_problem_has_its_own_status():
    def mixed(x, owner):
        (t,) = x
        return [
            (np.log(t) - t, 1 / t - 1, -1 / t**2),  # a full step from 10 leaves the domain
            (-np.exp(-t), np.exp(-t), -np.exp(-t)),
            (t, 1, 0),
            (np.nan, 0, 0),
        ][owner]

    solution = solve(mixed, [[10], [0], [0], [0]], reach=100, evaluations=80)
    assert solution.status.tolist() == [Status.CONVERGED, Status.FLAT, Status.STEP_LIMIT, Status.INFEASIBLE]
    assert solution.points[0, 0] == pytest.approx(1, rel=1e-12)


def test_a_reach_of_zero_holds_a_coordinate():
    solution = solve(banana, [[0.5, 3]], reach=[0, np.inf])
    np.testing.assert_allclose(solution.points, [[0.5, 0.25]], rtol=1e-12)


def test_a_wrong_gradient_is_not_reported_as_convergence():
    solution = solve(lambda x, owner: (-(x[0] ** 2), 5.0, -2.0), [[0]])
    assert not solution.settled[0]


def test_numerical_jets_match_exact_ones():
    points, owners = np.array([[0.3, -0.7, 1.5]]), np.zeros(1, int)
    numerical = NumericalJets(lambda points, owners: -rosen(points.T), 1, np.full((1, 3), np.inf))
    np.testing.assert_allclose(
        numerical(points, owners), jets_of(banana)(points, owners), rtol=1e-7, atol=1e-5
    )


def test_a_coordinate_on_a_kink_is_found_and_held():
    def kinked(x, owner):
        return -abs(x[0] - 0.3) - (x[1] - 2) ** 2, [-np.sign(x[0] - 0.3), 4 - 2 * x[1]], np.diag([0, -2])

    jets, ones = jets_of(kinked), np.ones((1, 2))
    solution = hold_corners(
        jets, lambda *args: jets(*args)[:, 0], ones, np.zeros(1, int), np.inf * ones, ones, 2
    )
    assert solution.status[0] == Status.CORNER
    assert solution.cornered.tolist() == [[True, False]]
    np.testing.assert_allclose(solution.points, [[0.3, 2]], rtol=1e-12)


def test_smoothing_finds_a_kink_that_cuts_across_coordinates():
    def smoothed(width):
        def function(x, owner):
            across, gap = np.array([1.0, -1.0]), x[0] - x[1]
            size, off = np.hypot(gap, width), x - [1, 2]
            bend = 5 * width**2 / size**3 * np.outer(across, across)
            return -5 * size - off @ off, -5 * gap / size * across - 2 * off, -bend - 2 * np.eye(2)

        return jets_of(function)

    solution = follow_smoothing(smoothed, np.zeros((1, 2)), np.zeros(1, int), np.full((1, 2), np.inf))
    assert solution.status[0] == Status.CORNER
    np.testing.assert_allclose(solution.points, 1.5, rtol=1e-9)


def test_a_narrowing_valley_is_followed_to_its_limit():
    def valley(x, owner):
        """-exp(-t) along the floor u exp(t) = 1."""
        t, u = x
        e = np.exp(t)
        r = 100 * (u * e - 1)
        slope, bend = 100 * e * np.array([u, 1]), 100 * e * np.array([[u, 1], [1, 0]])
        hessian = -2 * np.outer(slope, slope) - 2 * r * bend - np.diag([1 / e, 0])
        return -1 / e - r * r, [1 / e, 0] - 2 * r * slope, hessian

    reach, first = np.array([[4, np.inf]]), np.zeros(1, int)
    stuck = solve(valley, [[0, 1]], reach, evaluations=20)
    followed = follow_valleys(jets_of(valley), stuck, first, reach, first)
    assert stuck.values[0] < -1e-2
    assert followed.status[0] == Status.FLAT
    assert followed.values[0] > -1e-6
