"""What is drawn, against SciPy and closed forms."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import thetahat as th
from thetahat._api.plots.choice import panels_of
from thetahat._api.plots.empirical import kaplan_meier, turnbull
from thetahat.present.audit_panels import audit_rows
from thetahat.present.panels import Band, Bars, Contours, Line, Points, band_limits

EXAMPLES = Path(__file__).parents[2] / "examples"
LUNG = pd.read_csv(EXAMPLES / "lung.csv")


def panel(fit, kind, *of, **options):
    with np.errstate(all="ignore"):
        [only] = panels_of(fit, kind, of, options, None)
    return only


def marks(drawn, kind):
    return [mark for mark in drawn.marks if isinstance(mark, kind)]


def first(drawn, kind):
    return marks(drawn, kind)[0]


def generator():
    return np.random.default_rng(3)


@given(st.lists(st.tuples(st.integers(1, 8), st.booleans(), st.integers(1, 3)), min_size=1, max_size=25))
def test_kaplan_meier_and_turnbull_match_scipy_with_ties_and_weights(rows):
    times, observed, weights = (np.array(part) for part in zip(*rows, strict=True))
    data = stats.CensoredData.right_censored(times.repeat(weights), ~observed.repeat(weights))
    times, x = times.astype(float), np.arange(0.5, times.max() + 0.1, 0.5)
    expected = stats.ecdf(data).cdf.evaluate(x)
    assert kaplan_meier(times, observed, 1.0 * weights).cdf(x) == pytest.approx(expected, abs=1e-12)
    by_intervals = turnbull(times, np.where(observed, times, np.inf), 1.0 * weights)
    assert by_intervals.cdf(x) == pytest.approx(expected, abs=1e-5)


def test_a_late_entry_is_not_at_risk_before_it():
    times, entries = np.array([2.0, 4, 5]), np.array([0.0, 0, 3])
    found = kaplan_meier(times, np.ones(3, bool), np.ones(3), entries)
    assert found.masses == pytest.approx([1 / 2, 1 / 4, 1 / 4])


def test_turnbull_of_current_status_data_pools_adjacent_violators():
    inspected, failed = np.arange(1.0, 7), np.array([0, 1, 0, 0, 1, 1], bool)
    found = turnbull(np.where(failed, 0, inspected), np.where(failed, inspected, np.inf), np.ones(6))
    assert found.cdf(inspected) == pytest.approx([0, 1 / 3, 1 / 3, 1 / 3, 1, 1], abs=1e-6)


def test_density_and_histogram_of_weighted_truncated_data():
    y = stats.truncnorm(-0.5, 2).rvs(80, random_state=1)
    weights = np.arange(80) % 3 + 1
    fit = th.fit("normal", y, weights=weights, truncated=(-0.5, 2))
    mean, sd = fit.params.values()
    law = stats.truncnorm((-0.5 - mean) / sd, (2 - mean) / sd, mean, sd)
    drawn = panel(fit, "density")
    bars, curve = first(drawn, Bars), first(drawn, Line)
    assert curve.y == pytest.approx(law.pdf(curve.x))
    assert bars.heights == pytest.approx(np.histogram(y, bars.edges, weights=weights, density=True)[0])
    curve, points = first(panel(fit, "cdf"), Line), first(panel(fit, "qq", reps=20), Points)
    assert curve.y == pytest.approx(law.cdf(curve.x))
    assert points.y == pytest.approx(np.sort(y.repeat(weights)))
    assert points.x == pytest.approx(law.ppf((np.arange(weights.sum()) + 0.5) / weights.sum()))


def test_a_censored_histogram_holds_the_kaplan_meier_masses():
    bars = first(panel(th.fit("weibull", LUNG, "time ~ 1", event="death"), "density"), Bars)
    estimate = stats.ecdf(stats.CensoredData.right_censored(LUNG.time, LUNG.death == 0)).cdf
    masses = np.diff(estimate.evaluate(bars.edges[1:]), prepend=0)
    assert bars.heights * np.diff(bars.edges) == pytest.approx(masses)


def test_values_below_a_limit_of_detection_share_one_bar():
    y = generator().lognormal(size=100)
    fit = th.fit("lognormal", np.where(y < 0.5, np.nan, y), upper=np.maximum(y, 0.5))
    bars = first(panel(fit, "density"), Bars)
    assert bars.edges[:2].tolist() == [0, 0.5]
    assert bars.heights[0] * 0.5 == pytest.approx(np.mean(y < 0.5))


def test_a_table_of_counts_is_drawn_as_probabilities():
    frequencies = np.array([109, 65, 22, 3, 1])
    drawn = panel(th.fit("poisson", np.arange(5), weights=frequencies), "density")
    assert first(drawn, Bars).heights == pytest.approx(frequencies / 200)
    assert first(drawn, Points).y == pytest.approx(stats.poisson(0.61).pmf(np.arange(5)))


def test_an_atom_is_kept_out_of_the_bars():
    y = generator().gamma(3, size=90) * (np.arange(90) % 3 > 0)
    drawn = panel(th.fit("zero_inflated(gamma)", y), "density")
    bars = first(drawn, Bars)
    assert bars.heights * np.diff(bars.edges) == pytest.approx(np.histogram(y[y > 0], bars.edges)[0] / 90)
    assert drawn.note == "at 0: 33.3%, fitted 33.3%"


def test_the_components_of_a_mixture_add_up():
    fit = th.fit("mixture(normal, normal)", pd.read_csv(EXAMPLES / "faithful.csv").waiting)
    whole, one, other = marks(panel(fit, "density"), Line)
    law = stats.norm(fit.params["mean1"], fit.params["sd1"])
    assert one.y == pytest.approx(fit.params["weight1"] * law.pdf(one.x))
    assert whole.y == pytest.approx(one.y + other.y)


def test_residuals_and_density_of_a_regression():
    cars = pd.read_csv(EXAMPLES / "cars.csv")
    fit = th.fit("normal", cars, "dist ~ speed")
    means, sd = np.polyval(np.polyfit(cars.speed, cars.dist, 1), cars.speed), fit.params["sd"]
    points, curve = first(panel(fit, "residuals"), Points), first(panel(fit, "density"), Line)
    assert points.x == pytest.approx(cars.speed)
    assert points.y == pytest.approx((cars.dist - means) / sd)
    assert curve.y == pytest.approx(stats.norm(means, sd).pdf(curve.x[:, None]).mean(axis=1))
    band = first(panel(fit, "fitted", level=0.8), Band)
    assert band.high - band.low == pytest.approx(2 * stats.norm.ppf(0.9) * sd)


def test_a_far_outlier_keeps_its_residual():
    fit = th.fit("normal", [-1.0, 0, 1, 30], fixed={"sd": 1})
    assert first(panel(fit, "residuals"), Points).y == pytest.approx([-8.5, -7.5, -6.5, 22.5])


def test_residuals_of_counts_fall_within_their_steps_and_are_normal():
    y = generator().poisson(1.5, 2000)
    scores = first(panel(th.fit("poisson", y), "residuals"), Points).y
    law, chances = stats.poisson(y.mean()), stats.norm.cdf(scores)
    assert ((law.cdf(y - 1) < chances) & (chances < law.cdf(y))).all()
    assert stats.kstest(scores, "norm").pvalue > 0.05


def test_the_qq_band_is_that_of_studentised_normal_order_statistics():
    y = generator().normal(5, 2, 12)
    band = first(panel(th.fit("normal", y), "qq", reps=4000), Band)
    ordered = np.sort(stats.zscore(generator().normal(size=(100_000, 12)), axis=1))
    expected = np.quantile(ordered, [0.025, 0.975], axis=0)
    assert (np.array([band.low, band.high]) - y.mean()) / y.std() == pytest.approx(expected, abs=0.05)


def test_a_long_qq_plot_keeps_its_extremes_and_takes_the_beta_band():
    y = generator().exponential(size=200_000)
    drawn = panel(th.fit("exponential", y), "qq")
    points, band = first(drawn, Points), first(drawn, Band)
    assert len(points.y) <= 400
    assert points.y[-5:] == pytest.approx(np.sort(y)[-5:])
    assert band.high[-1] == pytest.approx(-y.mean() * np.log(1 - 0.975 ** (1 / len(y))))


def test_a_censored_qq_plot_shows_the_failures_at_their_ranks_among_all_units():
    times = np.sort(generator().exponential(size=50))
    fit = th.fit("exponential", np.minimum(times, times[9]), event=times <= times[9])
    points = first(panel(fit, "qq", reps=20), Points)
    assert points.y == pytest.approx(times[:10])
    assert points.x == pytest.approx(-np.log1p(-(np.arange(10) + 0.5) / 50) / fit.params["rate"])


def test_the_return_level_band_meets_the_intervals_between_its_knots():
    fit = th.fit("gev", pd.read_csv(EXAMPLES / "portpirie.csv").level)
    drawn = panel(fit, "return_level")
    curve, band, (loc, scale, shape) = first(drawn, Line), first(drawn, Band), fit.params.values()
    assert curve.y == pytest.approx(stats.genextreme(-shape, loc, scale).isf(1 / curve.x))
    for period in (3, 10, 100):
        interval = fit.quantile(1 - 1 / period).interval(method="profile")
        ends = [np.interp(period, band.x, end) for end in (band.low, band.high)]
        assert ends == pytest.approx([*interval], abs=0.01 * (interval.high - interval.low))


def test_survival_curves_by_group():
    fit = th.fit("weibull", LUNG, "time ~ sex", event="death")
    drawn = panel(fit, "survival", at={"sex": ["female", "male"]}, level=0.9, method="profile")
    curve, steps, *_ = marks(drawn, Line)
    assert curve.label == "sex = female"
    law = stats.weibull_min(fit.params["shape"], scale=np.exp(fit.params["Intercept"]))
    assert curve.y == pytest.approx(law.sf(curve.x))
    women = LUNG[LUNG.sex == "female"]
    estimate = stats.ecdf(stats.CensoredData.right_censored(women.time, women.death == 0)).sf
    assert steps.y[-1] == pytest.approx(estimate.probabilities[-1])
    band, interval = marks(drawn, Band)[1], fit.sf(365, {"sex": "male"}).interval(0.9, "profile")
    assert [np.interp(365, band.x, end) for end in (band.low, band.high)] == pytest.approx(
        [*interval], abs=3e-3
    )


def test_the_band_of_a_counts_quantile_is_in_whole_numbers_about_it():
    fit = th.fit("poisson", generator().poisson(6, 25))
    band = first(panel(fit, "quantile", method="wald"), Band)
    low, high = fit["mean"].interval(method="wald")
    for end, mean in ((band.low, low), (band.high, high)):
        assert abs(end - stats.poisson(mean).ppf(band.x)).max() <= 1
        assert np.mean(end == stats.poisson(mean).ppf(band.x)) > 0.85


def test_likelihood_plots_of_a_normal_sample():
    y = generator().normal(size=10)
    fit = th.fit("normal", y, start={"mean": 2, "sd": 3})

    def deviance(mean, sd):
        return 2 * (fit.loglik - stats.norm.logpdf(y, mean[..., None], sd[..., None]).sum(axis=-1))

    curve = first(panel(fit, "profile", "mean", method="profile"), Line)
    assert curve.y == pytest.approx(10 * np.log1p((curve.x - y.mean()) ** 2 / y.var()), abs=1e-6)
    held = marks(panel(fit, "likelihood", "mean"), Line)[1]
    assert held.y == pytest.approx(np.exp(-5 * (held.x - y.mean()) ** 2 / y.var()))
    region = first(panel(fit, "region", points=9), Contours)
    assert max(region.levels) == pytest.approx(stats.chi2(2).ppf(0.95))
    assert region.z == pytest.approx(deviance(*np.meshgrid(region.x, region.y)), rel=0.01, abs=0.01)
    drawn = panel(fit, "path")
    surface, steps = first(drawn, Contours), first(drawn, Line)
    assert 2 * surface.z == pytest.approx(deviance(*np.meshgrid(surface.x, surface.y)))
    assert np.transpose([steps.x, steps.y])[[0, -1]] == pytest.approx(np.array([[2, 3], [y.mean(), y.std()]]))


def test_a_profile_at_a_boundary_runs_from_the_boundary():
    with pytest.warns(th.FitWarning):
        fit = th.fit("poisson", [0] * 5)
    drawn = panel(fit, "profile", method="profile")
    curve = first(drawn, Line)
    assert drawn.x.scale == "linear"
    assert curve.y == pytest.approx(10 * curve.x, abs=1e-6)
    assert np.mean(curve.y > 1) > 0.8


def test_the_profile_of_an_aliased_coefficient_is_flat():
    x = np.arange(20.0)
    with pytest.warns(th.FitWarning):
        fit = th.fit("normal", {"x": x, "twice": 2 * x, "y": generator().normal(x)}, "y ~ x + twice")
    for name in ("x", "twice"):
        curve = first(panel(fit, "profile", name), Line)
        assert np.ptp(curve.x) > 0 and (curve.y == 0).all()


def test_the_audit_draws_what_it_prints():
    audit = th.fit("normal", generator().normal(size=6)).check("sd", reps=200)
    [[_, intervals, _, _, coverage]] = audit_rows(audit._report)
    item, shares = audit.quantities["sd"], audit.coverage["sd"]
    assert [[*line.x] for line in marks(intervals, Line)] == [[*item.wald], [*item.ratio], [*item.default]]
    drawn = [point.x[0] / 100 for point in marks(coverage, Points)]
    assert drawn == pytest.approx([shares.wald, shares.profile, shares.default])


def test_a_bands_infinite_end_does_not_squeeze_the_data():
    limits = band_limits(np.array([0.0, 8.0]), np.array([[-1, np.nan], [9, np.inf]]), "linear")
    assert limits == pytest.approx((-1.5, 9.5))
