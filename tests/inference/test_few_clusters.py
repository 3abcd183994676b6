import numpy as np
import pytest
from scipy import stats

import thetahat as th


def clustered(count, seed=0):
    generator = np.random.default_rng(seed)
    group = np.repeat(np.arange(count), generator.integers(3, 15, count))
    x = generator.standard_normal(count)[group] + 0.5 * generator.standard_normal(len(group))
    y = x + generator.standard_normal(count)[group] + generator.standard_normal(len(group))
    return {"y": y, "x": x, "g": group, "w": generator.integers(1, 4, len(group))}


@pytest.mark.parametrize("levels", [False, True])
@pytest.mark.parametrize("weights", [None, "w"])
def test_least_squares_matches_refits_without_each_cluster(levels, weights):
    data = clustered(8)
    design = np.column_stack([data["x"], np.eye(8)[data["g"]] if levels else np.ones(len(data["x"]))])
    roots = np.sqrt(data["w"]) if weights else np.ones(len(design))

    def slope(kept):
        return np.linalg.lstsq((design * roots[:, None])[kept], (data["y"] * roots)[kept])[0][0]

    error = np.sqrt(7 / 8 * sum((slope(data["g"] != g) - slope(data["g"] >= 0)) ** 2 for g in range(8)))
    fit = th.fit("normal", data, "y ~ x" + " + C(g)" * levels, fixed={"sd": 1}, cluster="g", weights=weights)
    interval = fit["x"].interval()
    assert interval.se == pytest.approx(max(error, fit.se["x"]), rel=1e-8)
    assert interval.high - fit.params["x"] == pytest.approx(stats.t.ppf(0.975, 7) * interval.se)
    assert fit.test({"x": interval.low}).pvalue == pytest.approx(0.05)


def test_a_named_covariance_or_method_is_kept():
    data = clustered(8)
    default, named = (th.fit("normal", data, "y ~ x", cluster="g", cov=cov) for cov in (None, "HC0"))
    assert named["x"].interval() == default["x"].interval(method="sandwich")
    assert named["x"].interval().se == pytest.approx(default.se["x"])
    assert default["x"].interval().se > default.se["x"]


@pytest.mark.parametrize("correlation", [None, "exchangeable"])
def test_eight_clusters_cover(correlation):
    fits = (
        th.fit("normal", clustered(8, s), "y ~ x", cluster="g", correlation=correlation) for s in range(200)
    )
    assert 0.92 <= np.mean([1 in fit["x"].interval() for fit in fits]) <= 0.99
