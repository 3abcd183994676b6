"""Bad input gets an error that names the column, the row, the value and the remedy."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest

import thetahat as th

FRAME = pd.DataFrame(
    {"time": [1.0, 2, 3, 4], "x": [0.5, 0.1, 0.9, 0.2], "g": list("abab"), "other": [1.0, 1, 1, 1]},
    index=["p", "q", "r", "s"],
)


@pytest.mark.parametrize(
    ("column", "value", "family", "options", "message"),
    [
        ("time", -2, "gamma", {}, r"support of gamma is time > 0, but row r has time = -2\. Correct"),
        ("time", 2.5, "poisson", {}, "whole numbers.*row r has time = 2.5"),
        ("time", np.inf, "normal", {}, "finite, but row r has time = inf.*event="),
        ("time", "n/a", "normal", {}, "'time' must hold numbers, but row r is 'n/a'. Correct"),
        ("x", -np.inf, "normal", {}, "finite, but row r has x = -inf. Correct"),
        ("other", -1, "normal", {"weights": "other"}, "negative, but row r has other = -1. Correct"),
        ("other", 0.5, "normal", {"weights": "other"}, "row r has other = 0.5.*cov="),
        ("other", 2, "weibull", {"event": "other"}, "row r has other = 2. Recode"),
        ("other", np.inf, "poisson", {"offset": "other"}, "row r has other = inf"),
        ("other", 1, "normal", {"upper": "other"}, r"above its upper end.*first: row q, time = 2, other = 1"),
        (
            "other",
            1,
            "binomial",
            {"trials": "other"},
            r"above trials, but 3 rows.*row q, time = 2, other = 1",
        ),
        ("other", 3, "normal", {"truncated": (0, 3.5)}, "row s has time = 4, low = 0, high = 3.5. Check"),
        ("other", 1, "normal", {"weights": [1, 2]}, "time has 4|y has 4"),
        ("other", 1, "normal", {"weights": "othr"}, "Unknown column 'othr'. Did you mean 'other'"),
    ],
)
def test_bad_data(column, value, family, options, message):
    frame = FRAME.astype({column: object}) if isinstance(value, str) else FRAME.copy()
    frame.loc["r", column] = value
    with pytest.raises(th.DataError, match=message):
        th.fit(family, frame, "time ~ x", **options)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ([], "no rows"),
        ([np.nan], "each of the 1 has a missing"),
        ([[1, 2], [3, 4]], "fit_many"),
        ("a.csv", "pandas"),
    ],
)
def test_data_that_are_not_a_column(data, message):
    with pytest.raises(th.DataError, match=message):
        th.fit("normal", data)


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("time ~ x +", {}, "Cannot evaluate the formula"),
        ("time ~ lg(x)", {}, "calls lg, which is unknown"),
        ("time ~ x", {"vary": {"sdd": "~ x"}}, "Did you mean 'sd'"),
        ("time ~ x", {"vary": {"sd": 3}}, "use fixed="),
        ("time ~ x", {"link": {"mean": "lgo"}}, "Did you mean 'log'"),
        ("time ~ x", {"fixed": {"sd": -1}}, "needs sd > 0, but sd = -1"),
        ("time ~ x", {"fixed": {"x": np.inf}}, "needs a finite x"),
        ("time ~ x", {"start": {"intercept": 1}}, "Did you mean 'Intercept'"),
        ("time ~ x", {"trials": 3}, "takes no trials"),
        ("time ~ x", {"event": "other", "upper": "other"}, "not both"),
        ("time ~ 1", {"vary": {"mean": lambda x, b: b * x}}, "'b' is neither a column nor a name in start"),
        ("time ~ 1", {"vary": {"mean": lambda x: x}, "start": {"x": 1}}, "'x' is both"),
    ],
)
def test_bad_models(formula, options, message):
    with pytest.raises(th.ModelError, match=message):
        th.fit("normal", FRAME, formula, **options)


def test_a_row_outside_a_fixed_support_is_named():
    with pytest.raises(th.DataError, match=r"y = 1 \(row 2\) lies outside"):
        th.fit("uniform", [np.nan, 5, 1, 3], fixed={"low": 2})


def test_dates_and_stray_text_do_not_become_factors():
    frame = pd.DataFrame({"y": np.arange(40.0), "day": pd.date_range("2020", periods=40)})
    frame["dose"] = [*map(str, range(39)), "?"]
    with pytest.raises(th.DataError, match=r"'day' holds datetime.*Convert"):
        th.fit("normal", frame, "y ~ day")
    with pytest.raises(th.DataError, match=r"'dose' holds numbers, but row 39 is '\?'"):
        th.fit("normal", frame, "y ~ dose")


def test_an_unseen_level_is_named():
    fit = th.fit("normal", FRAME, "time ~ g")
    with pytest.raises(th.DataError, match=r"'g', row t: the fit never saw.*'c'"):
        fit.predict(pd.DataFrame({"g": ["a", "c"]}, index=["s", "t"]))


@pytest.mark.parametrize(
    "terms", ["name", "C(i)", "C(i * 2)", "C(j):C(k)", "bs(y, df=50000)", "poly(y, 50000)"]
)
def test_too_many_coefficients_are_refused_before_they_are_built(terms):
    i = np.arange(100_000)
    frame = pd.DataFrame({"y": np.sin(i), "i": i, "j": i % 300, "k": i // 300, "name": i.astype(str)})
    tracemalloc.start()
    try:
        with pytest.raises(th.ModelError, match="the limit is 2,000"):
            th.fit("normal", frame, f"y ~ {terms}")
        assert tracemalloc.get_traced_memory()[1] < 100e6
    finally:
        tracemalloc.stop()
