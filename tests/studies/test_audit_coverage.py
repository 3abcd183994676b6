"""The audit's coverage of the default interval, against the whole procedure written out in closed form."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import thetahat as th


def roots_and_sds(sd, normals):
    """In normal samples of mean 0: the signed likelihood root of the true mean + sd^2 / 2, and the sd."""
    n, gap, variance = normals.shape[1], sd * normals.mean(axis=1) - sd**2 / 2, sd**2 * normals.var(axis=1)
    held = 2 * (np.sqrt(1 + variance + gap**2) - 1)
    ratio = n * (np.log(held / variance) + (variance + (gap + held / 2) ** 2) / held - 1)
    return np.sign(gap + variance / 2) * np.sqrt(np.maximum(ratio, 0)), np.sqrt(variance)


def test_a_root_that_is_no_pivot_is_not_flattered():
    normals, grid = np.random.default_rng(0).normal(size=(50_000, 3)), np.geomspace(0.01, 20, 25)
    cutoffs = np.array([np.quantile(roots_and_sds(sd, normals)[0], [0.025, 0.975]) for sd in grid])
    roots, sds = roots_and_sds(4, normals)
    low, high = (np.interp(np.log(sds), np.log(grid), side) for side in cutoffs.T)
    nested = np.mean((low <= roots) & (roots <= high))
    fit = th.fit("normal", 4 * stats.zscore([-1, 0, 1]))
    [coverage] = fit.check(fit.derive(lambda p: p["mean"] + p["sd"] ** 2 / 2), reps=3000).coverage.values()
    assert nested < 0.94
    assert coverage.default == pytest.approx(nested, abs=3 * coverage.error)


def test_a_replicate_that_would_not_be_calibrated_takes_the_plain_profile():
    fit = th.fit("normal", 0.5 + stats.zscore(np.random.default_rng(1).normal(size=20)))
    [coverage] = fit.check(fit.derive(lambda p: p["mean"] ** 2)).coverage.values()
    assert coverage.default == pytest.approx(0.95, abs=0.025)


def test_the_wider_of_wald_and_the_sandwich():
    generator = np.random.default_rng(2)
    x, noise = generator.standard_t(4, size=300), generator.normal(size=(20_000, 300))
    audit = th.fit("normal", pd.DataFrame({"x": x, "y": x + noise[0]}), "y ~ x").check("x", reps=2000)
    design = np.column_stack([np.ones(300), x])
    solver = np.linalg.pinv(design)
    residuals = noise - noise @ solver.T @ design.T
    robust = (residuals / (1 - np.diag(design @ solver))) ** 2 @ solver[1] ** 2
    errors = np.sqrt(np.maximum(robust, residuals.var(axis=1) * (solver[1] @ solver[1])))
    coverage = audit.coverage["x"]
    assert coverage.default > coverage.wald
    expected = np.mean(abs(noise @ solver[1]) <= stats.norm.ppf(0.975) * errors)
    assert coverage.default == pytest.approx(expected, abs=3 * coverage.error)
