import math
import tracemalloc

import numpy as np
import pytest
from scipy import stats

import thetahat as th

pytestmark = pytest.mark.filterwarnings("ignore::thetahat.FitWarning")
Y = np.random.default_rng(0).exponential(2, 15)


def test_parametric_intervals_reach_the_exact_one_for_an_exponential_rate():
    exact = stats.gamma.ppf([0.025, 0.975], 15) / Y.sum()
    bootstrap = th.fit("exponential", Y).bootstrap(20_000)
    assert [*bootstrap.interval("rate", method="studentised")] == pytest.approx(exact, rel=0.015)
    assert [*bootstrap.interval("rate", method="bca")] == pytest.approx(exact, rel=0.03)
    assert [*bootstrap.interval("rate", method="percentile")] == pytest.approx(
        15**2 / Y.sum() ** 2 / exact[::-1], rel=0.015
    )
    assert bootstrap.bias["rate"] == pytest.approx(1 / Y.mean() / 14, rel=0.1)


def test_cases_agree_with_scipy():
    fit = th.fit("normal", Y)
    ours, theirs = fit.bootstrap(20_000, "cases"), stats.bootstrap([Y], np.mean, n_resamples=20_000, rng=1)
    assert [*ours.interval("mean")] == pytest.approx([*theirs.confidence_interval], rel=0.02)
    assert ours.se["mean"] == pytest.approx(Y.std() / math.sqrt(15), rel=0.02)
    assert ours.values(fit.derive(lambda p: 2 * p.mean)) == pytest.approx(2 * ours.estimates["mean"])


@pytest.mark.parametrize("kind", ["parametric", "cases"])
def test_a_row_of_weight_w_is_w_draws(kind):
    fit = th.fit("poisson", [0, 1, 2, 3, 4], weights=[36, 36, 19, 7, 2])
    assert fit.bootstrap(4000, kind).se["mean"] == pytest.approx(fit.se["mean"], rel=0.04)


def test_clusters_are_resampled_whole():
    fit = th.fit("normal", np.repeat(Y, 5), cluster=np.repeat(np.arange(15), 5))
    bootstrap = fit.bootstrap(4000)
    assert bootstrap.kind == "clusters"
    assert bootstrap.se["mean"] == pytest.approx(Y.std() / math.sqrt(15), rel=0.04)


def test_simulated_data_keep_truncation_and_censoring():
    y = np.random.default_rng(1).exponential(2, 400)
    stop = np.sort(y)[99]
    for fit in (
        th.fit("exponential", np.minimum(y, stop), event=y <= stop),
        th.fit("exponential", np.minimum(y, 0.7), event=y <= 0.7),
        th.fit("exponential", np.minimum(y, y[::-1]), event=y <= y[::-1]),
        th.fit("exponential", np.floor(y), upper=np.floor(y) + 1),
        th.fit("exponential", y[y <= 3], truncated=(None, 3)),
    ):
        bootstrap = fit.bootstrap(1500)
        assert bootstrap.se["rate"] == pytest.approx(fit.se["rate"], rel=0.07)
        assert abs(bootstrap.bias["rate"]) < 0.2 * fit.se["rate"]


def test_m_out_of_n_covers_a_uniforms_end_where_the_ordinary_bootstrap_fails():
    fits = [th.fit("uniform", y, fixed={"low": 0}) for y in np.random.default_rng(2).random((120, 200))]
    assert np.mean([1 in fit.bootstrap(300, "m-out-of-n").interval("high") for fit in fits]) > 0.9
    assert not any(
        1 in fit.bootstrap(100, "cases").interval("high", method="percentile") for fit in fits[:20]
    )


def test_failed_replicates_are_counted():
    bootstrap = th.fit("normal", [1.0, 2.0, 4.0]).bootstrap(600, "cases")
    assert bootstrap.failed == pytest.approx(600 / 9, rel=0.3)  # all three draws alike
    assert np.isnan(bootstrap.estimates["sd"]).sum() == bootstrap.failed
    assert f"{bootstrap.failed} failed" in str(bootstrap)


def test_results_repeat_and_follow_the_seed():
    draws = [th.fit("gamma", Y).bootstrap(50, seed=seed).estimates["shape"] for seed in (None, None, 1)]
    assert draws[0] == pytest.approx(draws[1], rel=1e-9) and draws[0] != pytest.approx(draws[2])


def test_memory_does_not_grow_with_replicates_times_rows():
    fit = th.fit("weibull", np.random.default_rng(3).weibull(2, 20_000))
    fit.bootstrap(100)
    tracemalloc.start()
    fit.bootstrap(1000)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1000 * 20_000 * 8 / 5
    with pytest.raises(th.ModelError, match="reps must be"):
        fit.bootstrap(10**10)
