import numpy as np
import pytest
from scipy import stats

import thetahat as th
from thetahat.tomography import ParallelBeam, mlem, osem


def test_directly_seen_counts_have_poisson_error_bars():
    total = mlem([100, 300, 50], np.eye(3), 1).region([1, 1, 0], 1500)
    assert total.value == pytest.approx(400) and total.se == pytest.approx(20, rel=0.06)
    assert abs(total.bias) < 3 * 20 / np.sqrt(1500)
    low, high, level, _ = total.interval(0.9)
    np.testing.assert_allclose([low, high], stats.gamma.ppf([0.05, 0.95], 400.5), atol=2)
    assert level == 0.9 and "larger" not in str(total)


def test_the_error_and_bias_are_those_of_repeated_scans():
    beam = ParallelBeam((16, 16), np.arange(24) * 15.0, 4.0, blur=(0, 3))
    y, x = np.mgrid[:16, :16] - 7.5
    hot = np.hypot(x - 2, y) < 2.5
    truth, rng = 100.0 * (np.hypot(x, y) < 7) + 400 * hot, np.random.default_rng(0)
    scans = [osem(rng.poisson(beam.forward(truth)), beam, 1, 4) for _ in range(300)]
    values = np.array([scan.image[hot].sum() for scan in scans])
    total = scans[0].region(hot, 300)
    assert total.se == pytest.approx(values.std(), rel=0.15)
    assert total.bias == pytest.approx(values.mean() - truth[hot].sum(), rel=0.15)
    assert total.bias < -10 * total.se and "larger than the se" in str(total)


def test_intervals_hold_their_level_with_few_replicates_and_counts():
    matrix, rng = np.array([[0.8, 0.1], [0.2, 0.9], [0.5, 0.5]]), np.random.default_rng(0)
    means = matrix @ [12, 20]
    average = np.mean([mlem(rng.poisson(means), matrix, 2).image[0] for _ in range(1500)])
    covered = []
    for seed in range(150):
        low, high, *_ = mlem(rng.poisson(means), matrix, 2).region([1, 0], 12, seed=seed).interval()
        covered.append(low <= average <= high)
    assert 0.91 <= np.mean(covered) <= 0.99


def test_regions_share_replicates_and_repeat():
    result = mlem([10, 30, 50], np.eye(3), 1, filter_fwhm=1)
    totals = result.regions({"left": [1, 0, 0], "rest": [0, 1, 1], "half": [0.5] * 3}, 20)
    assert totals["left"] == result.region([1, 0, 0], 20) != result.region([1, 0, 0], 20, seed=1)
    assert totals["left"].value == result.image[0] and totals["left"].bias != 0
    np.testing.assert_allclose(
        totals["left"].replicates + totals["rest"].replicates, 2 * totals["half"].replicates
    )


@pytest.mark.parametrize(
    ("mask", "words"), [([1, 0], "shape"), ([0, 0, 0], "no voxels"), ([0, 1, 2], "at most 1")]
)
def test_a_bad_region_is_refused(mask, words):
    with pytest.raises(th.DataError, match=words):
        mlem([1, 2, 3], np.eye(3), 1).region(mask)
