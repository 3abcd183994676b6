import math

import numpy as np
import pytest
from scipy import integrate, stats

import thetahat as th
from thetahat.inference.goodness import goodness_of_fit
from thetahat.inference.laws import weighted_chi_square_tail
from thetahat.resampling.chunks import Streams

pytestmark = pytest.mark.filterwarnings("ignore::thetahat.FitWarning")


def size_is_right(pvalues, level=0.1):
    return abs(np.mean(np.less(pvalues, level)) - level) < 2.6 * math.sqrt(level * (1 - level) / len(pvalues))


def test_the_three_classical_statistics_for_a_poisson_mean():
    y = np.random.default_rng(0).poisson(3.4, 50)
    fit, mean = th.fit("poisson", y), y.mean()
    expected = {
        "lr": 100 * (mean * math.log(mean / 3) - mean + 3),
        "wald": 50 * mean * math.log(mean / 3) ** 2,
        "score": 50 * (mean - 3) ** 2 / 3,
    }
    for method, statistic in expected.items():
        test = fit.test({"mean": 3}, method)
        assert (test.statistic, test.pvalue) == pytest.approx((statistic, stats.chi2.sf(statistic, 1)))


def test_a_simulated_test_is_students_for_a_normal_mean():
    y = np.random.default_rng(3).normal(0.6, 1, 6)
    test = th.fit("normal", y).test({"mean": 0})
    assert test.method == "simulated"
    assert test.pvalue == pytest.approx(stats.ttest_1samp(y, 0).pvalue, abs=0.025)
    assert th.fit("normal", np.tile(y, 9) + 5).test({"mean": 0}).pvalue < 1e-12


@pytest.mark.parametrize("method", ["lr", "wald", "score"])
def test_tests_of_one_several_and_derived_values_hold_their_size(method):
    fits = [th.fit("weibull", y) for y in 2 * np.random.default_rng(1).weibull(1.5, (300, 150))]
    median = 2 * math.log(2) ** (1 / 1.5)
    assert size_is_right([fit.test({"shape": 1.5}, method).pvalue for fit in fits])
    assert size_is_right([fit.test({"shape": 1.5, "scale": 2}, method).pvalue for fit in fits])
    assert size_is_right([fit.quantile(0.5).test(median, method).pvalue for fit in fits])


def test_the_simulated_test_holds_its_size_where_the_likelihood_ratio_does_not():
    fits = [th.fit("normal", y) for y in np.random.default_rng(2).normal(size=(300, 4))]
    assert size_is_right([fit.test({"sd": 1}, "simulated").pvalue for fit in fits])
    assert not size_is_right([fit.test({"sd": 1}, "lr").pvalue for fit in fits])


def test_chi_bar_holds_its_size_on_a_boundary():
    samples = np.random.default_rng(4).poisson(2, (250, 200))
    tests = [th.fit("zero_inflated(poisson)", y).test({"zero": 0}, "lr") for y in samples]
    assert size_is_right([test.pvalue for test in tests])
    largest = max(tests, key=lambda test: test.statistic)
    assert largest.pvalue == pytest.approx(stats.chi2.sf(largest.statistic, 1) / 2)


def test_a_wrong_models_likelihood_ratio_needs_the_sandwich():
    generator, plain, corrected = np.random.default_rng(5), [], []
    for _ in range(300):
        data = {"a": generator.normal(size=300), "b": generator.normal(size=300)}
        data["y"] = generator.negative_binomial(2, 0.3, 300)
        plain.append(th.fit("poisson", data, "y ~ a + b").test({"a": 0, "b": 0}, "lr").pvalue)
        corrected.append(th.fit("poisson", data, "y ~ a + b", cov="HC3").test({"a": 0, "b": 0}, "lr").pvalue)
    assert np.mean(np.less(plain, 0.1)) > 0.35
    assert size_is_right(corrected)


@pytest.mark.parametrize("statistic", [0.5, 9, 150])
def test_weighted_chi_square_against_quadrature(statistic):
    def integrand(z):
        return 2 * stats.norm.pdf(z) * stats.chi2.sf(statistic - 4 * z * z, 1)

    edge = math.sqrt(statistic / 4)
    expected = integrate.quad(integrand, 0, edge, epsabs=0)[0] + 2 * stats.norm.sf(edge)
    assert weighted_chi_square_tail(statistic, np.array([1.0, 4.0])) == pytest.approx(expected, rel=1e-6)


def test_compare_tests_only_what_is_nested(read):
    y = np.random.default_rng(6).gamma(1.4, 2, 80)
    exponential, gamma, lognormal = (th.fit(name, y) for name in ("exponential", "gamma", "lognormal"))
    table = th.compare(exponential, gamma, lognormal)
    assert table["pvalue"].isna().tolist() == [True, False, True]
    assert table["pvalue"][1] == pytest.approx(gamma.test({"shape": 1}, "lr").pvalue)
    quine = read("quine.csv")
    small, other, large = (
        th.fit("negbin", quine, f"Days ~ {terms}") for terms in ("Eth", "Age", "Eth + Sex")
    )
    table = th.compare(small, other, large, th.fit("poisson", quine, "Days ~ Eth"))
    assert table["law"].tolist() == ["chi-bar mixture", "", "chi-square, 1 df", ""]
    assert table["against"][2] == 0
    with pytest.raises(th.DataError, match="same data"):
        th.compare(gamma, th.fit("gamma", y[1:]))


def test_compare_corrects_for_a_sandwich_and_simulates_for_a_mixture(read):
    small, large = (
        th.fit("poisson", read("quine.csv"), f"Days ~ {terms}", cov="HC0") for terms in ("Eth", "Eth + Sex")
    )
    assert th.compare(small, large)["pvalue"][1] == pytest.approx(
        large.test({"Sex[T.M]": 0}, "lr").pvalue, rel=0.1
    )
    y = read("faithful.csv")["waiting"][:60]
    last = th.compare(th.fit("normal", y), th.fit("mixture(normal, normal)", y)).iloc[1]
    assert "replicates" in last["law"] and last["pvalue"] < 0.01


def test_rank_finds_the_family_and_rules_out_others():
    generator = np.random.default_rng(7)
    table = th.rank(generator.lognormal(0, 1, 600), families=["normal", "gamma", "lognormal"], reps=200)
    assert table.index[0] == "lognormal"
    assert (table["pvalue"] < 0.01).tolist() == [False, True, True]
    assert th.rank(generator.negative_binomial(3, 0.3, 300), reps=50).index.tolist() == [
        "negbin",
        "geometric",
        "poisson",
    ]
    assert not {"gamma", "poisson", "beta"} & set(th.rank(generator.normal(size=40), reps=0).index)


def test_goodness_of_fit_allows_for_estimation():
    samples = np.random.default_rng(8).normal(size=(200, 30))
    assert size_is_right([th.rank(y, families=["normal"])["pvalue"].iloc[0] for y in samples])


def observed_as(scheme, life, generator):
    if scheme == "truncated":
        return {"data": life[life > 0.3], "truncated": (0.3, None)}
    if scheme == "intervals":
        return {"data": np.floor(3 * life) / 3, "upper": (np.floor(3 * life) + 1) / 3}
    stop = 2 if scheme == "stopped" else generator.exponential(4, len(life))
    return {"data": np.minimum(life, stop), "event": life <= stop}


@pytest.mark.parametrize("scheme", ["random", "stopped", "intervals", "truncated"])
def test_goodness_of_fit_has_its_size_and_power_in_incomplete_data(scheme):
    generator = np.random.default_rng(9)

    def pvalue(life, seed):
        options = observed_as(scheme, life, generator)
        return th.rank(**options, families=["weibull"], reps=40, seed=seed)["pvalue"].iloc[0]

    right = [pvalue(generator.weibull(1.5, 40), seed) for seed in range(80)]
    assert stats.kstest(right, "uniform").pvalue > 0.01
    assert pvalue(generator.lognormal(0, 0.8, 1500), 0) < 0.03


def test_goodness_of_fit_survives_thinning_that_misses_every_censored_row():
    life = np.random.default_rng(10).weibull(1.5, 20_000)
    table = th.rank(life, event=np.arange(len(life)) != 1, families=["weibull", "lognormal"], reps=40)
    assert table["pvalue"]["lognormal"] < 0.03 < table["pvalue"]["weibull"]


def test_the_anderson_darling_statistic_of_a_family_with_no_cdf():
    y = stats.skewnorm(3).rvs(60, random_state=1).round(1)
    fit = th.fit("skew_normal", y)
    loc, scale, shape = fit.params.values()
    known = {"a": shape, "loc": loc, "scale": scale}
    expected = stats.goodness_of_fit(stats.skewnorm, y, known_params=known, n_mc_samples=1).statistic
    assert goodness_of_fit(fit._fitted, 5, Streams()).statistic == pytest.approx(expected, rel=1e-6)
