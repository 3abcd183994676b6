"""Spikes, limits and hidden corners, against SciPy's densities and a search that uses no derivatives."""

import numpy as np
import pytest
from scipy import optimize, stats

import thetahat as th
from thetahat.diagnostics import calibrating, choice
from thetahat.inference import calibration

pytestmark = pytest.mark.filterwarnings("ignore::thetahat.FitWarning")


def highest(loglik, start):
    with np.errstate(all="ignore"):
        for _ in range(3):
            found = optimize.minimize(
                lambda point: np.nan_to_num(-loglik(*point), nan=np.inf),
                start,
                method="Nelder-Mead",
                options={"xatol": 1e-10, "fatol": 1e-12, "maxfev": 2000},
            )
            start = found.x
    return -found.fun


def test_a_skew_normal_at_its_limit_has_room_below_its_location():
    y = np.array([8, 2, 1, 0, 6, 4, 6, 18, 7, 8, 3, 14.0])
    fit = th.fit("skew_normal", y)
    low = fit["loc"].interval(method="profile").low
    # Below the least value, the half normal is best.
    there = stats.halfnorm.logpdf(y, low, np.sqrt(np.mean((y - low) ** 2))).sum()
    assert 2 * (fit.loglik - there) == pytest.approx(stats.chi2.ppf(0.95, 1), abs=1e-4)


@pytest.mark.parametrize("family", ["gamma", "weibull", "lognormal", "inverse_gaussian"])
def test_one_failure_after_all_censoring_is_a_spike_and_not_a_limit(family):
    fit = th.fit(family, [0.23, 0.19, 0.19, 0.18], event=[1, 0, 0, 0])
    assert [finding.code for finding in fit.findings] == ["unbounded"]


def test_a_profile_that_meets_a_spike_does_not_move_the_fit_onto_it():
    y = np.array([77.41753, 0.22334, 0.31376, 0.13195, 0.5745, 0.35063, 0.3729])
    fit = th.fit("student_t", y)
    fit["scale"].interval(method="profile")
    best = highest(lambda loc, scale, df: stats.t.logpdf(y, df, loc, scale).sum(), [0.34, 0.05, 0.4])
    assert fit.converged and fit.loglik == pytest.approx(best, abs=1e-7)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("slope", [0, 0.5])
def test_pareto_in_intervals_finds_its_corner(seed, slope):
    generator = np.random.default_rng(seed)
    x = generator.standard_normal(60)
    low = np.floor(1.98 * np.exp(slope * x) * (1 + generator.pareto(0.9, 60)))
    fit = th.fit("pareto", {"y": low, "x": x}, "y ~ x" if slope else "y ~ 1", upper=low + 1)

    def loglik(level, shape, rise=0.0):
        law = stats.pareto(shape, scale=np.exp(level + rise * x))
        return np.log(law.sf(low) - law.sf(low + 1)).sum()

    assert fit.converged and fit.loglik >= highest(loglik, [0.3, 1, slope][: len(fit.params)]) - 1e-6


def test_an_uncalibrated_slope_of_an_edge_may_err_either_way(monkeypatch):
    monkeypatch.setattr(choice, "CALIBRATION_BUDGET", 0)
    generator = np.random.default_rng(0)
    x = generator.standard_normal(60)
    fit = th.fit("pareto", {"x": x, "y": np.exp(0.5 * x) * (1 + generator.pareto(2, 60))}, "y ~ x")
    interval = fit["x"].interval()
    assert interval.method == "profile" and interval.low < fit.params["x"] < interval.high


def test_a_simulation_that_runs_past_the_budget_gives_way_unless_it_was_asked_for(monkeypatch):
    monkeypatch.setattr(choice, "WORK_BUDGET", 1)
    monkeypatch.setattr(calibration, "_USUAL_PASSES", 1)
    rate = th.fit("exponential", [1.0, 2, 4, 7])["rate"]
    assert rate.interval().method == "profile" and "budget" in rate.interval().note
    assert [*rate.interval()] == pytest.approx([*rate.interval(method="profile")])
    assert rate.interval(method="calibrated").method == "calibrated"


def test_a_mixture_of_angles_has_the_same_interval_at_any_turn():
    generator = np.random.default_rng(1)
    y = np.concatenate([generator.vonmises(0, 6, 40), generator.vonmises(-2.5, 6, 40)])
    y -= th.fit("mixture(von_mises, von_mises)", y).params["loc2"]
    near, far = (th.fit("mixture(von_mises, von_mises)", y + turn)["loc2"] for turn in (0, 3.12))
    assert np.array([*far.interval()]) - 3.12 == pytest.approx([*near.interval()], abs=0.01)


def test_questions_that_have_no_answer_say_so():
    fit = th.fit("binomial", {"y": [1, 2, 4], "size": [5, 5, 8]}, "y", trials="size")
    with pytest.raises(th.DataError, match=r"at=\{'size'"):
        fit.mean()
    assert fit.mean(at={"size": 9}).value == pytest.approx(9 * 7 / 18)
    with pytest.raises(th.ModelError, match="no audit"):
        fit.check(fit.quantile(0.5, at={"size": 9}))


def test_a_peak_too_narrow_for_floats_neither_takes_the_fit_nor_stalls_it():
    low = 0.175959 * np.array([28, -6, -6, -6, -6, -5])
    fit = th.fit("shifted(lognormal)", low, upper=low + 0.175959)
    interval = fit["shift"].interval(method="profile")
    assert interval.low < low.min() and interval.high == pytest.approx(low.min() + 0.175959)


def test_cut_offs_that_collapse_give_way_to_the_profile(monkeypatch):
    collapsed = calibration.Cutoffs(np.array([-2e-6, 4e-6]), 4000, 0)
    monkeypatch.setattr(calibrating, "cutoffs_at_fit", lambda *args: [collapsed])
    rate = th.fit("exponential", [1.0, 2, 4, 7])["rate"]
    assert [*rate.interval()] == pytest.approx([*rate.interval(method="profile")])
    assert "alike" in rate.interval().note


@pytest.mark.parametrize(("count", "side"), [(12, 1), (20, 1), (40, -1), (90, 1)])
def test_the_way_back_from_an_infinite_shape_ends_at_the_cut_off(count, side):
    y = side * stats.halfnorm.ppf((np.arange(count) + 0.1) / count)
    fit = th.fit("skew_normal", y)
    near, far = [*fit["shape"].interval(method="profile")][::side]
    there = highest(lambda loc, scale: stats.skewnorm.logpdf(y, near, loc, scale).sum(), [0, 1])
    assert far == side * np.inf and 2 * (fit.loglik - there) == pytest.approx(3.841459, abs=1e-4)


def test_a_profile_leaves_a_limit_that_another_parameter_met_on_the_way():
    y = np.repeat([0, 1, 2], [35, 7, 1])
    fit = th.fit("negbin", y)
    for mean in fit["mean"].interval(method="profile"):
        there = highest(
            lambda size, mean=mean: stats.nbinom.logpmf(y, size, size / (size + mean)).sum(), [2.0]
        )
        assert 2 * (fit.loglik - there) == pytest.approx(3.841459, abs=1e-5)


def test_a_slope_that_two_rows_pin_at_a_limit_still_has_room():
    generator = np.random.default_rng(3)
    x = generator.standard_normal(25)
    y = x + abs(generator.standard_normal(25))
    fit = th.fit("skew_normal", {"x": x, "y": y}, "y ~ x")
    assert fit.params["shape"] > 1e6
    for slope in fit["x"].interval(method="profile"):
        rest = y - slope * x - (y - slope * x).min()
        half_normal = stats.halfnorm.logpdf(rest, 0, np.sqrt(np.mean(rest**2))).sum()
        skewed = highest(lambda *p, rest=rest: stats.skewnorm.logpdf(rest, *p).sum(), [3, 0.2, 1])
        assert 2 * (fit.loglik - max(half_normal, skewed)) == pytest.approx(3.841459, abs=1e-3)
