"""Expectations in many rows come from interpolation, and must equal the textbook's in every row."""

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import thetahat as th
from thetahat.model.interpolation import interpolated

N = 3000


def counted(function):
    calls = []

    def costly(points):
        calls.append(points.shape[1])
        values = function(*points)[None]
        return values, abs(values)

    return costly, calls


@pytest.mark.parametrize(
    "function",
    [
        lambda x, y: np.exp(5 * x) * (2 + np.sin(y)),
        lambda x, y: 1 + abs(x) + y * y,
        lambda x, y: np.where(x > 2, np.nan, 3 + np.tanh(x + y)),
    ],
    ids=["steep", "kinked", "undefined in part"],
)
def test_interpolation_keeps_ten_digits_and_saves_calls(function):
    points = np.random.default_rng(0).normal(size=(2, 100_000))
    costly, calls = counted(function)
    np.testing.assert_allclose(interpolated(costly, points)[0], function(*points), rtol=1e-10)
    assert sum(calls) < points.shape[1] / 2


@pytest.mark.parametrize("values", [[1.0], [1.0, 2.0], [1.0, np.nextafter(1, 2)], [3, 1, np.inf]])
def test_interpolation_takes_ties_and_infinities(values):
    points = np.repeat(values, 500)[None]
    found = interpolated(counted(lambda x: np.arctan(x))[0], points)
    np.testing.assert_allclose(found, np.arctan(points), rtol=1e-10)


def frame_and_design():
    generator = np.random.default_rng(1)
    x, exposure = generator.normal(size=N), generator.uniform(-1, 1, N)
    frame = pd.DataFrame({"x": x, "exposure": exposure, "w": generator.integers(0, 3, N)})
    frame["binary"] = (generator.normal(size=N) < 1.5 * x).astype(int)
    frame["count"] = generator.poisson(np.exp(1 + x + exposure))
    frame["real"] = x + np.exp(0.4 * x) * generator.normal(size=N)
    return frame, np.column_stack([np.ones(N), x])


def test_the_information_of_a_probit():
    frame, design = frame_and_design()
    fit = th.fit("bernoulli", frame, "binary ~ x", link={"p": "probit"}, weights="w")
    eta = design @ [*fit.params.values()]
    weights = frame.w.to_numpy() * stats.norm.pdf(eta) ** 2 / (special.ndtr(eta) * special.ndtr(-eta))
    assert fit.information("expected") == pytest.approx(design.T * weights @ design, rel=1e-10)


def test_the_information_of_counts_with_an_offset():
    frame, design = frame_and_design()
    fit = th.fit("poisson", frame, "count ~ x", offset="exposure")
    means = np.exp(design @ [*fit.params.values()] + frame.exposure.to_numpy())
    assert fit.information("expected") == pytest.approx(design.T * means @ design, rel=1e-10)


def test_the_information_of_two_formulas():
    frame, design = frame_and_design()
    fit = th.fit("normal", frame, "real ~ x", vary={"sd": "~ x"})
    variances, expected = np.exp(2 * design @ [*fit.params.values()][2:]), np.zeros((4, 4))
    expected[:2, :2], expected[2:, 2:] = design.T / variances @ design, 2 * design.T @ design
    assert fit.information("expected") == pytest.approx(expected, rel=1e-10, abs=1e-7)


def test_jeffreys_posterior_of_a_probit_against_a_grid():
    frame, design = (each[:40] for each in frame_and_design())
    fit = th.fit("bernoulli", frame, "binary ~ x", link={"p": "probit"}, prior="jeffreys")
    grid = np.stack(np.meshgrid(np.linspace(-4, 4, 161), np.linspace(-1, 9, 201)), axis=-1).reshape(-1, 2)
    eta = grid @ design.T
    weights = np.exp(2 * stats.norm.logpdf(eta) - special.log_ndtr(eta) - special.log_ndtr(-eta))
    logs = special.log_ndtr(eta * (2 * frame.binary.to_numpy() - 1)).sum(axis=1)
    logs += np.linalg.slogdet(np.einsum("pr,ri,rj->pij", weights, design, design))[1] / 2
    assert [*fit.posterior().mean.values()] == pytest.approx(special.softmax(logs) @ grid, abs=1e-6)
