"""A fit to a Dask frame against the fit to the same rows in memory."""

import pickle

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

import thetahat as th
from thetahat.model import surveying

ROWS = 900


@pytest.fixture(autouse=True)
def _small_sample(monkeypatch):
    """So that the answer must come from the partitions."""
    monkeypatch.setattr(surveying, "SAMPLE_ROWS", 60)
    with dask.config.set(scheduler="synchronous"):
        yield


@pytest.fixture
def on_cluster(cluster_client):
    with dask.config.set(scheduler=cluster_client):
        yield cluster_client


@pytest.fixture(scope="module")
def table():
    """Sorted by `g`, so that no partition has all its levels."""
    random = np.random.default_rng(3)
    x, z = random.normal(size=(2, ROWS))
    g = np.repeat(["north", "east", "south"], ROWS // 3)
    level = 0.4 * x + 0.3 * (g == "east")
    life = np.exp(level) * random.weibull(1.5, ROWS)
    exposure = random.uniform(1, 3, ROWS)
    return pd.DataFrame(
        {
            "x": x,
            "z": z,
            "g": g,
            "year": 1e9 + np.arange(ROWS),
            "y": level + np.exp(0.3 * z) * random.normal(size=ROWS),
            "life": life,
            "time": np.minimum(life, np.where(g == "north", np.inf, 1.5)),
            "event": (life < 1.5) | (g == "north"),
            "count": random.poisson(exposure * np.exp(level)),
            "log_exposure": np.log(exposure),
            "w": random.integers(0, 4, ROWS),
            "fraction": np.where(g == "north", 1, exposure),
            "hit": 1 * (level > random.logistic(size=ROWS)),
            "gappy": np.where((g == "north") | (z > 1), np.nan, x),
            "site": random.integers(0, 12, ROWS).astype(str),
        }
    )


def both(family, table, formula, parts=4, **options):
    frame = dd.from_pandas(table, npartitions=parts)
    return th.fit(family, frame, formula, **options), th.fit(family, table, formula, **options)


def assert_same(summed, local):
    assert list(summed.params) == list(local.params)
    assert summed.params == pytest.approx(local.params, rel=1e-8, abs=1e-10)
    # The solver stops once the Hessian is within 3e-8 of that at the maximum, and each fit has its own path.
    assert summed.se == pytest.approx(local.se, rel=1e-8)
    assert (summed.loglik, summed.n) == pytest.approx((local.loglik, local.n), rel=1e-12)


@th.family(support=th.positive, scale=th.positive)
def rayleigh(x, scale):
    return np.log(x) - 2 * np.log(scale) - (x / scale) ** 2 / 2


def test_a_cluster_fits_factors_weights_and_offsets(table, on_cluster):
    summed, local = both("poisson", table, "count ~ x * g", offset="log_exposure", weights="w")
    assert_same(summed, local)
    assert "summed over 4 partitions" in str(summed)
    for method in ("wald", "profile", "sandwich"):
        assert [*summed["x"].interval(method=method)] == pytest.approx(
            [*local["x"].interval(method=method)], 1e-7
        )


def test_a_cluster_runs_a_users_family_and_function(table, on_cluster):
    options = {"vary": {"scale": lambda x, a, b: a * np.exp(b * x)}, "start": {"a": 1, "b": 0}}
    assert_same(*both(rayleigh, table, "life ~ 1", **options))


def test_a_cluster_reads_parquet_and_returns_few_rows(table, on_cluster, tmp_path):
    dd.from_pandas(table, npartitions=3).to_parquet(tmp_path)
    summed = th.fit("weibull", dd.read_parquet(tmp_path), "time ~ x + g", event="event")
    assert_same(summed, th.fit("weibull", table, "time ~ x + g", event="event"))
    assert summed._fitted.model.sample.rows < 80
    assert f"{(~table.event).sum()} censored" in str(summed)


@pytest.mark.parametrize(
    ("family", "formula", "options"),
    [
        ("gamma", "life ~ 1", {}),
        ("normal", "y ~ x + g", {"vary": {"sd": "~ z"}}),
        ("normal", "y ~ year + I(x**2) + C(np.floor(z / 2))", {}),
        ("normal", "y ~ bs(x, knots=[-1, 0, 1]) + poly(z, 2, raw=True)", {}),
        ("normal", "np.log(life) ~ 0 + g + x", {"fixed": {"x": 0.4}}),
        ("normal", "y ~ gappy + g", {}),
        ("lognormal", "life ~ x", {"truncated": (None, 50)}),
        ("bernoulli", "hit ~ x", {"link": {"p": "probit"}, "cov": "expected"}),
        ("binomial", "w ~ 1", {"trials": 3, "cov": "opg"}),
        ("poisson", "count ~ x + g", {"cov": "HC1", "weights": "w"}),
        ("poisson", "count ~ x + g", {"cov": "HC3", "weights": "fraction"}),
        ("poisson", "count ~ gappy", {"cluster": "site"}),
        ("normal", "y ~ x", {"prior": {"x": th.families.normal(mean=0, sd=0.1)}}),
    ],
)
def test_models_equal_their_local_fits(table, family, formula, options):
    assert_same(*both(family, table, formula, **options))


def test_a_kinked_likelihood_reaches_the_same_corner(table):
    summed, local = both("laplace", table.iloc[:301], "y ~ 1", parts=2)
    assert summed.params["loc"] == pytest.approx(table.y[:301].median(), rel=1e-8)
    assert summed.se == pytest.approx(local.se, rel=1e-8)


@pytest.mark.filterwarnings("ignore:.unbounded")
def test_a_shift_stays_below_the_least_value_of_all_partitions(table):
    assert_same(*both("shifted(lognormal)", table, "life ~ 1"))


def test_text_columns_of_any_pandas_type_are_factors(table):
    expected = th.fit("normal", table, "y ~ g").params
    assert th.fit("normal", table.convert_dtypes(), "y ~ g").params == pytest.approx(expected)
    assert th.fit("normal", table.convert_dtypes(dtype_backend="pyarrow"), "y ~ g").params == pytest.approx(
        expected
    )


def test_a_dot_stands_for_all_other_columns(table):
    summed, local = both("normal", table[["y", "x", "g", "w"]], "y~.", weights="w")
    assert_same(summed, local)
    assert "x" in summed.params


def test_constant_data_are_refused(table):
    with pytest.raises(th.DataError, match="constant data"):
        th.fit("normal", dd.from_pandas(table.assign(y=2.0), npartitions=2), "y ~ 1")


def test_a_cell_that_the_sample_lacks_is_still_estimated(table):
    rare = table.assign(a=np.arange(ROWS) % 30 == 7, b=np.arange(ROWS) % 31 == 5).astype(
        {"a": float, "b": float}
    )
    assert (rare.a * rare.b).sum() == 1
    assert_same(*both("normal", rare, "y ~ a * b"))


def test_collinear_columns_are_reported(table):
    with pytest.warns(th.FitWarning, match="unidentified"):
        summed, local = both("normal", table.assign(twice=2 * table.x), "y ~ x + twice")
    assert summed.loglik == pytest.approx(local.loglik, rel=1e-12)


def test_categories_keep_their_order_when_partitions_differ(table):
    frame = dd.from_pandas(table, npartitions=3).astype({"g": "category"})
    summed = th.fit("normal", frame, "y ~ g")
    assert list(summed.params)[1:3] == ["g[T.east]", "g[T.south]"]
    assert_same(summed, th.fit("normal", frame.compute(), "y ~ g"))


def test_empty_partitions_and_missing_values(table):
    frame = dd.from_pandas(table, npartitions=6)
    summed = th.fit("normal", frame[frame.g != "east"], "y ~ gappy")
    kept = table[table.g != "east"]
    assert_same(summed, th.fit("normal", kept, "y ~ gappy"))
    assert f"{kept.gappy.isna().sum()} rows with missing values dropped" in str(summed)
    with pytest.raises(th.DataError, match="no rows"):
        th.fit("normal", frame[frame.x > 99], "y ~ x")


def test_series_and_arrays(table):
    frame, local = dd.from_pandas(table, npartitions=3), th.fit("gamma", table.life, weights=table.w + 1)
    assert_same(th.fit("gamma", frame.life, weights=frame.w + 1), local)
    assert_same(th.fit("gamma", frame.life.to_dask_array(lengths=True)), th.fit("gamma", table.life))


def test_what_needs_no_rows_works(table):
    summed, local = both("gamma", table, "life ~ x + g", parts=2)
    at = {"x": 1.0, "g": "south"}
    assert summed.predict(table.head()) == pytest.approx(local.predict(table.head()), rel=1e-8)
    assert summed.mean(at=at).se == pytest.approx(local.mean(at=at).se, rel=1e-8)
    for method in ("lr", "score"):
        assert summed.test({"x": 0.3}, method).statistic == pytest.approx(
            local.test({"x": 0.3}, method).statistic
        )
    assert pickle.loads(pickle.dumps(summed)).params == summed.params


def test_default_intervals_still_guard_against_a_wrong_spread(table):
    summed, local = both("normal", table.assign(y=table.y * abs(table.x)), "y ~ x", parts=2)
    assert summed["x"].interval().method == "sandwich"
    assert [*summed["x"].interval()] == pytest.approx([*local["x"].interval()], rel=1e-8)


def test_what_needs_all_rows_says_so(table):
    frame = dd.from_pandas(table, npartitions=2)
    fit = th.fit("poisson", frame, "count ~ x")
    for ask in (
        fit.bootstrap,
        fit.predict,
        lambda: fit.intervals(method="calibrated"),
        lambda: th.fit("poisson", frame, "count ~ x", bias="firth"),
        lambda: th.fit("poisson", frame, "count ~ x", cluster="site", correlation="ar1"),
        lambda: th.fit("poisson", frame, "count ~ x", weights=table.w.to_numpy()),
    ):
        with pytest.raises(th.ModelError, match="Dask frame"):
            ask()


@pytest.mark.parametrize(
    "formula",
    [
        "y ~ center(x)",
        "y ~ scale(x)",
        "y ~ poly(x, 2)",
        "y ~ bs(x, df=5)",
        "y ~ 0 + cr(x, df=4)",
        "y ~ I(x / np.max(x))",
        "scale(y) ~ x",
    ],
)
def test_terms_that_read_other_rows_are_refused(table, formula):
    with pytest.raises(th.ModelError, match="needs all rows"):
        th.fit("normal", dd.from_pandas(table, npartitions=2), formula)


def test_errors_name_the_partition_row_and_column(table, on_cluster):
    frame = dd.from_pandas(table.assign(life=table.life.mask(table.index == 700, -1)), npartitions=3)
    with pytest.raises(th.DataError, match=r"partition 2: .* row 700 has life = -1"):
        th.fit("gamma", frame, "life ~ x")
    with pytest.raises(th.DataError, match="Did you mean 'site'"):
        th.fit("normal", frame, "y ~ sites")
