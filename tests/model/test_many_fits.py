import numpy as np
import pandas as pd
import polars as pl
import pytest

import thetahat as th

pytestmark = pytest.mark.filterwarnings("ignore::thetahat.FitWarning")


def assert_same(fits, k, fit):
    assert fits.loglik[k] == pytest.approx(fit.loglik, rel=1e-9)
    for name in fit.params:
        assert (fits.params[name][k], fits.se[name][k]) == pytest.approx(
            (fit.params[name], fit.se[name]), rel=1e-6
        )


def test_thousands_of_unequal_groups():
    rng = np.random.default_rng(0)
    group = rng.permutation(np.repeat(np.arange(2000), rng.geometric(0.05, 2000) + 1))
    frame = pd.DataFrame({"group": group, "y": rng.normal(group, 1 + group % 3)})
    fits, by_group = th.fit_many("normal", frame, "y ~ 1", by="group"), frame.groupby("group").y
    assert fits.converged.all()
    np.testing.assert_allclose(fits.params["mean"], by_group.mean(), rtol=1e-10)
    np.testing.assert_allclose(fits.se["mean"], by_group.std(ddof=0) / np.sqrt(by_group.size()), rtol=1e-7)
    np.testing.assert_array_equal(fits.table()["n"], by_group.size())


def test_a_failing_group_spoils_no_other():
    groups = {
        "fine": [1, 2, 4, 3.5],
        "holes": [1, np.nan, 5, 2],
        "negative": [1, -2, 3],
        "empty": [np.nan],
        "constant": [2, 2, 2],
        "single": [7],
        None: [1, 2],
    }
    frame = pd.DataFrame([(key, y) for key, values in groups.items() for y in values], columns=["g", "y"])
    with pytest.warns(th.FitWarning, match="4 of 6 fits failed.*row 9 has y = -2"):
        fits = th.fit_many("gamma", frame, "y ~ 1", by="g")
    status = dict(zip(fits.groups, fits.status, strict=True))
    assert [status[key] for key in groups if key] == ["converged"] * 2 + ["bad_data"] * 2 + ["unbounded"] * 2
    assert np.isnan(fits.params["shape"][~fits.converged]).all()
    for key in ("fine", "holes"):
        assert_same(fits, fits.groups.get_loc(key), th.fit("gamma", groups[key]))


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas])
def test_regressions_by_two_keys_with_every_option(convert):
    rng, n = np.random.default_rng(1), 500
    frame = pd.DataFrame({"a": rng.choice(2, n, p=[0.2, 0.8]), "b": rng.choice(["u", "v"], n)})
    frame["x"], frame["g"], frame["w"] = rng.normal(size=n), rng.choice(list("pqr"), n), rng.integers(0, 3, n)
    frame["y"], frame["seen"] = np.exp(frame.x) * rng.weibull(2, n), rng.random(n) < 0.8
    frame["entry"], frame.loc[::50, "x"] = frame.y / 5, np.nan
    options = {"weights": "w", "event": "seen", "truncated": ("entry", None), "vary": {"shape": "~ x"}}
    fits = th.fit_many("weibull", convert(frame), "y ~ x + g", by=["a", "b"], **options)
    for k, (_, rows) in enumerate(frame.groupby(["a", "b"])):
        assert_same(fits, k, th.fit("weibull", rows, "y ~ x + g", **options))


@pytest.mark.parametrize("family", ["normal", "poisson"])
def test_a_level_that_a_group_lacks_is_unidentified_there_alone(family):
    rng = np.random.default_rng(2)
    frame = pd.DataFrame({"k": np.repeat([0, 1], 60), "g": list("abc") * 20 + list("ab") * 30})
    frame["y"] = rng.poisson(5, 120)
    fits, alone = th.fit_many(family, frame, "y ~ g", by="k"), th.fit(family, frame[60:], "y ~ g")
    assert fits.status.tolist() == ["converged", "unidentified"]
    assert np.isnan(fits.se["g[T.c]"][1])
    assert_same(fits, 1, alone)


def test_groups_far_apart_in_a_covariate_keep_their_digits():
    rng = np.random.default_rng(3)
    k = np.repeat([0, 1, 2], 30)
    x = np.array([0, 1e3, 1e5])[k] + np.array([1e-3, 1, 1])[k] * rng.normal(size=90)
    frame = pd.DataFrame({"k": k, "x": x, "y": rng.poisson(4, 90)})
    fits = th.fit_many("poisson", frame, "y ~ x", by="k")
    for j in range(3):
        assert_same(fits, j, th.fit("poisson", frame[k == j], "y ~ x"))


@pytest.mark.parametrize(
    "family", ["gamma", "student_t", "gev", "shifted(lognormal)", "mixture(normal, normal)"]
)
def test_rows_of_an_array_with_gaps(family):
    rng = np.random.default_rng(4)
    y = rng.lognormal(1, 0.5, (3, 120)) + 9 * (rng.random((3, 120)) < 0.4) * ("mixture" in family)
    y[1, 100:] = np.nan
    fits = th.fit_many(family, y)
    for k in range(3):
        assert_same(fits, k, th.fit(family, y[k]))


def test_bounds_in_a_batch_are_exact():
    fits = th.fit_many("binomial", [[0, 0], [1, 3], [2, 4]], trials=[2, 4])
    assert fits.params["p"].tolist() == [0, pytest.approx(2 / 3), 1]
    assert fits.status.tolist() == ["boundary", "converged", "boundary"] and fits.converged.all()


def test_nonlinear_fits_by_group():
    rng = np.random.default_rng(5)
    k, dose = np.repeat([1, 2, 3], [12, 20, 40]), rng.uniform(0.1, 10, 72)
    frame = pd.DataFrame({"k": k, "dose": dose, "y": k * dose / (2 + dose) + rng.normal(0, 0.05, 72)})
    options = {
        "vary": {"mean": lambda dose, top, half: top * dose / (half + dose)},
        "start": {"top": 1, "half": 1},
    }
    fits = th.fit_many("normal", frame, "y ~ 1", by="k", **options)
    for j in range(3):
        assert_same(fits, j, th.fit("normal", frame[k == j + 1], "y ~ 1", **options))
