import json
import math

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats

import thetahat as th
from thetahat.inference.calibration import cutoffs_at_fit, simulated_roots
from thetahat.inference.quantity import parameter_quantities
from thetahat.resampling.chunks import Streams

pytestmark = pytest.mark.filterwarnings("ignore::thetahat.FitWarning")
TAILS = np.array([0.025, 0.975])
Y = np.random.default_rng(0).gamma(3, 2, 8)


def tails_are_right(chances):
    """Exact tail chances at the two ends, within three simulation errors of 2,000 replicates."""
    return sorted(chances) == pytest.approx(TAILS, abs=3 * math.sqrt(0.025 * 0.975 / 2000))


def codes(fit):
    return {finding.code for finding in fit.findings}


def test_calibration_gives_the_exact_intervals_of_a_normal_sample():
    mean, sd = (np.array([*interval]) for interval in th.fit("normal", Y).intervals().values())
    assert tails_are_right(stats.t.cdf((mean - Y.mean()) / stats.sem(Y), 7))
    assert tails_are_right(stats.chi2.cdf(8 * Y.var() / sd**2, 7))


def test_a_uniforms_end_point_is_exact_at_any_size():
    for n in (20, 300_000):
        y = np.random.default_rng(n).random(n)
        assert tails_are_right(
            (y.max() / np.array([*th.fit("uniform", y, fixed={"low": 0})["high"].interval()])) ** n
        )


def test_neyman_scott_leaves_out_the_estimate_and_says_why():
    frame = pd.DataFrame({"g": np.arange(40) // 2, "y": np.random.default_rng(1).normal(size=40)})
    fit = th.fit("normal", frame, "y ~ C(g)")
    interval = fit["sd"].interval()
    assert tails_are_right(stats.chi2.cdf(40 * (fit.params["sd"] / np.array([*interval])) ** 2, 20))
    assert fit.params["sd"] < interval.low and "leaves out the estimate" in interval.note
    assert "many_parameters" in codes(fit)


def test_a_test_stopped_at_the_fifth_failure_is_exact():
    y = np.random.default_rng(2).exponential(size=120)
    times = np.minimum(y, np.sort(y)[4])
    fit = th.fit("exponential", times, event=y == times)
    assert tails_are_right(stats.gamma.cdf(np.array([*fit["rate"].interval()]) * times.sum(), 5))
    assert "5 events among 120 rows" in str(fit).replace("\n ", "")


@pytest.mark.parametrize("events", [0, 1, 3])
def test_sparse_counts_get_the_mid_p_interval(events):
    interval = th.fit("bernoulli", np.arange(40) < events)["p"].interval()

    def above(p):
        return stats.binom.sf(events, 40, p) + stats.binom.pmf(events, 40, p) / 2

    assert tails_are_right([above(interval.low) if events else 0.025, above(interval.high)])
    assert (interval.low == 0) == (events == 0)


def test_auto_takes_the_cheapest_method_that_holds():
    generator = np.random.default_rng(3)
    x = generator.normal(size=2000)
    assert th.fit("gamma", Y)["shape"].interval().method == "calibrated"
    assert th.fit("gamma", generator.gamma(2, size=2000))["shape"].interval().method == "wald"
    fit = th.fit("normal", {"x": x, "y": x + (0.2 + abs(x)) * generator.normal(size=2000)}, "y ~ x")
    assert fit.table().loc["x", "method"] == fit.test({"x": 1}).method == "sandwich"
    assert fit.table().loc["x", "se"] > 1.3 * fit.se["x"]
    assert "pseudo-true" in next(item.message for item in fit.findings if item.code == "misspecified")
    assert th.fit("poisson", generator.negative_binomial(2, 0.3, 200))["mean"].interval().method == "sandwich"


def test_default_intervals_do_not_depend_on_units_order_or_evaluator(monkeypatch):
    ends = np.array([*th.fit("exponential", Y)["rate"].interval()])
    assert [*th.fit("exponential", Y[::-1] * 1e9)["rate"].interval()] == pytest.approx(ends / 1e9, rel=1e-5)
    monkeypatch.setenv("THETAHAT_ENGINE", "numpy")
    assert [*th.fit("exponential", Y)["rate"].interval()] == pytest.approx(ends, rel=1e-5)


def test_the_default_test_agrees_with_the_default_interval():
    fit = th.fit("weibull", Y)
    assert [fit.test({"shape": end}).pvalue for end in fit["shape"].interval()] == pytest.approx(
        [0.05, 0.05], abs=0.003
    )


def test_two_peaks_are_named_and_both_covered():
    y = np.array([-5.1, -5, -4.9, 4.8, 5, 5.3])
    fit = th.fit("cauchy", y, fixed={"scale": 1})
    other = optimize.minimize_scalar(lambda loc: np.log1p((y - loc) ** 2).sum(), bounds=(3, 7)).x
    assert "multimodal" in codes(fit)
    assert other in fit["loc"].interval() and fit.params["loc"] in fit["loc"].interval()


def test_findings_of_a_small_or_sparse_sample():
    assert {"low_information", "nonquadratic"} <= codes(th.fit("gamma", Y[:5]))
    assert {"low_information", "boundary"} <= codes(th.fit("bernoulli", np.arange(100_000) < 2))
    assert not codes(th.fit("poisson", [4000]))


@pytest.mark.parametrize("name", ["normal", "gamma", "poisson", "student_t", "gev", "von_mises"])
def test_no_crying_wolf(name):
    values = {"poisson": [3], "student_t": [0, 1, 5], "gev": [0, 1, 0.1]}.get(name, [2, 3])
    fits = [th.fit(name, y) for y in getattr(th.families, name)(*values).sample((40, 1000), seed=4)]
    assert np.mean([bool(fit.findings) for fit in fits]) <= 0.08


def test_the_audit_measures_known_coverages():
    audit = th.fit("normal", Y).check()
    exact_wald = 2 * stats.t.cdf(stats.norm.ppf(0.975) * math.sqrt(7 / 8), 7) - 1
    assert audit.coverage["mean"].wald == pytest.approx(exact_wald, abs=0.02)
    assert [item.default for item in audit.coverage.values()] == pytest.approx([0.95, 0.95], abs=0.018)
    assert audit.verdict.startswith("Report the default") and str(audit).split("Verdict: ")[1]
    assert json.loads(json.dumps(audit.to_dict(), allow_nan=False))["replicates"] == 2000


def test_the_audit_names_an_outlier_and_a_wrong_model():
    y = pd.Series(np.append(np.random.default_rng(5).normal(size=60), 12), index=range(100, 161))
    audit = th.fit("normal", y).check(reps=200)
    assert audit.influential[0].row == "row 160"
    assert "does not describe these data" in audit.verdict
    assert "need the rows" in str(th.maximize(lambda x: -x * x, {"x": 1}).check())


def test_the_result_as_text_json_and_path(read):
    fit = th.fit("normal", read("cars.csv"), "dist ~ speed")
    record = json.loads(json.dumps(fit.to_dict(), allow_nan=False))
    assert record["params"] == fit.params and record["intervals"]["sd"]["method"] == "calibrated"
    assert (fit.aic, fit.bic) == pytest.approx((419.1569, 424.8929), abs=1e-4)  # R's AIC(lm) and BIC(lm)
    assert fit.summary(method="wald").splitlines()[:5] == [
        "normal fit to dist, n = 50",
        "mean ~ speed",
        "",
        "           estimate  std. error  95% low  95% high  method",
        "Intercept   -17.579       6.622  -30.558   -4.6004  wald",
    ]
    path = th.fit("weibull", Y, start={"scale": 1, "shape": 1}).trace
    assert path[0].params == pytest.approx({"scale": 1, "shape": 1})
    assert np.diff([step.loglik for step in path]).min() > -1e-9
    assert th.fit("bernoulli", [0, 0]).to_dict()["se"] == {"p": None}


def test_smooth_cutoffs_are_unbiased_and_steadier_than_the_samples():
    """The root of a normal mean is a function of Student's t, so its cut-off is known."""
    fitted = th.fit("normal", np.random.default_rng(0).normal(size=30))._fitted
    mean = parameter_quantities(fitted.model)[:1]
    offsets = np.array([cutoffs_at_fit(fitted, mean, 0.95, Streams(seed))[0].offsets for seed in range(20)])
    exact = np.sqrt(30 * np.log1p(stats.t.ppf(0.975, 29) ** 2 / 29))
    assert np.sqrt(np.mean((abs(offsets) - exact) ** 2)) < 0.04  # the sample's quantile has 0.06


@pytest.mark.parametrize(
    ("family", "draw"),
    [("gamma", lambda g: g.gamma(2, 3, 10)), ("student_t", lambda g: g.standard_t(3, 60))],
)
def test_roots_under_an_expansion_match_those_of_the_exact_quantile(family, draw):
    fit = th.fit(family, draw(np.random.default_rng(1)))
    quantity, fitted, roots = fit.quantile(0.9)._quantity, fit._fitted, []
    for is_slow in (True, False):
        vars(quantity)["is_slow"] = is_slow
        with np.errstate(all="ignore"):
            roots.append(simulated_roots(fitted, fitted.point, [[quantity]], Streams(), 40)[0][0].roots)
    assert roots[0] == pytest.approx(roots[1], abs=0.03)


def test_with_every_parameter_fixed_an_interval_is_a_point():
    fit = th.fit("exponential", Y, fixed={"rate": 0.5})
    assert [*fit.sf(3).interval()] == pytest.approx([math.exp(-1.5)] * 2)


def test_inference_about_an_angle_does_not_depend_on_where_the_circle_is_cut():
    y = np.random.default_rng(0).vonmises(0, 3, 15)
    y -= th.fit("von_mises", y).params["loc"]

    def answers(turn):
        fit = th.fit("von_mises", np.angle(np.exp(1j * (y + turn))))
        test = fit.test({"loc": np.angle(np.exp(1j * (turn + 0.2)))}, "wald")
        study = th.simulate(th.families.von_mises(loc=turn, kappa=3), 15, 100)
        spreads = fit.bootstrap(100).se["loc"], study.estimates["loc"].std()
        return [*np.subtract([*fit["loc"].interval()], turn), test.pvalue, *spreads]

    assert answers(3.1) == pytest.approx(answers(0.0), rel=1e-5)


def test_a_threshold_on_the_least_value_has_its_exact_interval():
    y = 2 + np.random.default_rng(1).exponential(size=40)
    gaps = (y - y.min()).sum() * stats.f.ppf(TAILS, 2, 78) / (40 * 39)
    low, high = th.fit("shifted(exponential)", y)["shift"].interval()
    assert y.min() - np.array([high, low]) == pytest.approx(gaps, abs=0.05 * gaps[1])
