"""Studies, against closed forms in the same samples and against exact laws."""

import json

import numpy as np
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import thetahat as th
from thetahat.present.study_text import measured
from thetahat.studies import scores

F = th.families


def test_each_estimator_of_an_exponential_rate():
    n = 8
    estimators = {
        "moments": "moments",
        "firth": "bias-reduced",
        "vague": {"prior": {"rate": F.gamma(1, 10)}},
        "total": np.sum,
    }
    study = th.simulate(F.exponential(2), n, 12, estimators=estimators, prior={"rate": F.gamma(3, 0.5)})
    total = study.estimates["total"]
    expected = {"mle": n / total, "moments": n / total, "firth": (n - 1) / total}
    expected |= {"vague": n / (total + 0.1), "map": (n + 2) / (total + 2)}
    for label, values in expected.items():
        assert_allclose(study.estimates["rate", label], values, rtol=1e-7)
    assert_array_equal(study.estimates["rate"], study.estimates["rate", "mle"])


@pytest.mark.parametrize("method", ["wald", "profile", "sandwich", "auto"])
def test_intervals_are_those_of_single_fits(method):
    samples = []
    keep = {"keep": lambda y: samples.append(y) or 0.0}
    study = th.simulate(F.gumbel(1, 2), 1500, 3, estimators=keep, intervals=method, level=0.9)
    for index, y in enumerate(samples[-3:]):
        for name, interval in th.fit("gumbel", y).intervals(0.9, method).items():
            assert_allclose(study.intervals[name, method][:, index], [*interval], rtol=1e-7)


def test_the_table_against_the_laws_of_normal_samples():
    n, reps = 5, 1500
    table = th.simulate(F.normal(1, 2), n, reps, derive={"variance": lambda p: p.sd**2}).table()
    mean, variance, z = table.loc["mean"], table.loc["variance"], stats.norm.ppf(0.975)
    assert (mean.truth, mean.bound, variance.bound) == pytest.approx((1, 4 / n, 32 / n))
    for row, measure, exact in [
        (mean, "bias", 0),
        (mean, "efficiency", 1),
        (mean, "coverage_wald", 1 - 2 * stats.t.sf(z * ((n - 1) / n) ** 0.5, n - 1)),
        (mean, "width_wald", 4 * z * stats.chi.median(n - 1) / n),
        (variance, "bias", -4 / n),
        (variance, "variance", 32 * (n - 1) / n**2),
        (variance, "mse", 16 * (2 * n - 1) / n**2),
    ]:
        assert abs(row[measure] - exact) < 3.5 * row[f"{measure}_se"], measure


def test_simulation_errors_are_the_spread_between_studies():
    studies = np.random.default_rng(0).gamma(9, size=(600, 2, 400))
    rows = [scores.accuracy(a, 8, 9) | scores.coverage(a - b / 2, a + b / 2, 8) for a, b in studies]
    pairs = zip(rows[::2], rows[1::2], strict=True)
    rates = [scores.rate([10, 40], [a["mse"], b["mse"]], [a["mse_se"], b["mse_se"]]) for a, b in pairs]
    for measure in ("bias", "variance", "mse", "efficiency", "coverage", "width", "rate"):
        values, errors = np.transpose(
            [[row[measure], row[f"{measure}_se"]] for row in (rates if measure == "rate" else rows)]
        )
        assert errors.mean() == pytest.approx(values.std(), rel=0.12), measure


def test_samples_depend_on_the_seed_and_n_alone():
    plain = th.simulate(F.poisson(3), 10, 25, seed=1).estimates["mean"]
    fuller = th.simulate(F.poisson(3), [5, 10], 25, seed=1, estimators=np.median, intervals="profile")
    assert_allclose(fuller.estimates["mean"][1], plain, rtol=1e-13)
    assert (th.simulate(F.poisson(3), 10, 25, seed=2).estimates["mean"] != plain).any()


def test_failures_are_counted_and_a_boundary_is_none():
    def inverse(y):
        return 1 / int(y.sum())

    study = th.simulate(F.bernoulli(0.2), 4, 40, estimators=inverse)
    none = study.estimates["p"] == 0
    assert none.any() and study.table().failures.tolist() == [0, none.sum()]
    assert_array_equal(np.isnan(study.estimates["inverse"]), none)


def test_a_fit_keeps_its_design():
    x = np.linspace(0, 1, 20)
    fit = th.fit("normal", {"x": x, "y": x + np.random.default_rng(0).normal(size=20)}, "y ~ x")
    table = th.simulate(fit, [20, 60], 300).table().loc["x"]
    assert_allclose(table.truth, fit.params["x"])
    assert_allclose(table.bound, fit.params["sd"] ** 2 / x.var() / np.array([20, 60]))
    assert (abs(table.efficiency - 1) < 3.5 * table.efficiency_se).all()


def test_a_fit_keeps_its_censoring():
    y = np.random.default_rng(0).exponential(size=40)
    fit = th.fit("exponential", np.minimum(y, 1), event=y < 1)
    study, rate = th.simulate(fit, reps=10, estimators=np.max), fit.params["rate"]
    assert (study.estimates["max"] == 1).all()
    assert study.table().bound.iloc[0] == pytest.approx(rate**2 / 40 / -np.expm1(-rate), rel=0.01)


def test_another_family_takes_over_the_formula():
    group = np.repeat([0, 1], 30)
    y = F.negbin(mean=3 + 4 * group, size=2).sample(seed=0)
    fit = th.fit("negbin", {"g": group, "y": y}, "y ~ g")
    row = th.simulate(fit, reps=5, model="poisson").table().loc["g"]
    variance = sum(1 / mean + 1 / fit.params["size"] for mean in fit.predict({"g": [0, 1]})) / 30
    assert (row.truth, row.bound) == pytest.approx((fit.params["g"], variance))


def test_a_mixture_is_judged_in_the_order_of_its_estimates():
    truth = th.mixture("normal", "normal")(9, 1, 0, 2, 0.3)
    assert th.simulate(truth, 60, 2).truth == pytest.approx(
        {"mean1": 0, "sd1": 2, "mean2": 9, "sd2": 1, "weight1": 0.7}
    )
    assert th.simulate(truth, 60, 2, fixed={"mean1": 9}).truth["mean2"] == 0


def test_what_theory_cannot_give_is_missing_and_explained():
    study = th.simulate(F.cauchy(0, 1), [5, 10], 10, model="normal")
    record = json.loads(json.dumps(study.to_dict(), allow_nan=False))
    assert record["estimators"][0]["bias"] is None and record["intervals"][0]["coverage"] is None
    assert "no pseudo-true value" in str(study)
    assert len(study.plot().axes) == 4


@pytest.fixture(scope="module")
def shown():
    return th.simulate(F.gamma(2, 3), [10, 40], 30, estimators={"<b>$x$": np.mean})


def test_text_and_html_show_the_table(shown):
    row = shown.table().loc["scale", "mle", 40]
    for page in (str(shown), shown._repr_html_()):
        assert measured(row.mse, row.mse_se) in page and measured(row.rate, row.rate_se) in page
    assert "&lt;b&gt;$x$" in shown._repr_html_()
    cells = [measured(1.23456, 0.0123), measured(2013, 223), measured(3.994e-8, 5.1e-9)]
    assert cells == ["1.235 (0.012)", "2010 (220)", "3.99e-08 (5.1e-09)"]


@pytest.mark.parametrize("kind", ["histogram", "ecdf", "standardised", "qq", "error"])
def test_plots_draw_on_given_axes(shown, kind):
    ax = Figure().subplots()
    assert shown.plot(kind, ax=ax) is ax.figure
    assert "shape" in ax.get_xlabel() + ax.get_ylabel()
    if kind == "error":
        assert_allclose(ax.lines[0].get_ydata() ** 2, shown.table().mse["shape"]["mle"])
    if kind == "ecdf":
        assert_array_equal(np.unique(ax.lines[0].get_xdata()), np.sort(shown.estimates["shape"][1]))


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"truth": "gamma"}, "The truth is a distribution"),
        ({"n": None}, "n takes a sample size"),
        ({"n": [5, 5]}, "different ones"),
        ({"n": 10**9}, "n must be"),
        ({"n": range(1, 10**12)}, "at most 100"),
        ({"reps": 10**12}, "reps must be"),
        ({"reps": 10**8}, "would keep"),
        ({"n": 10**7, "reps": 10**6}, "would draw"),
        ({"fixed": {"shap": 1}}, "Did you mean 'shape'"),
        ({"fixed": {"shape": -1}}, "shape > 0"),
        ({"fixed": {"shape": 1, "scale": 1}}, "nothing to estimate"),
        ({"model": "poisson"}, "needs whole numbers"),
        ({"estimators": "moment"}, "Did you mean 'moments'"),
        ({"estimators": "map"}, "needs prior="),
        ({"estimators": [3]}, "An estimator is"),
        ({"estimators": np.sort}, "must return a number"),
        ({"estimators": lambda y: {"rate": 1}}, "Unknown parameter 'rate'"),
        ({"intervals": "walt"}, "Did you mean 'wald'"),
        ({"derive": {"shape": lambda p: 1}}, "other than the parameters"),
    ],
)
def test_refusals(options, words):
    with pytest.raises(th.ModelError, match=words):
        th.simulate(**{"truth": F.gamma(2, 3), "n": 10, "reps": 5} | options)


def test_derived_quantities_stay_in_their_own_study():
    assert list(th.simulate(F.poisson(3), 5, 2, derive={"sd": lambda p: p.mean**0.5}).truth) == ["mean", "sd"]
    assert list(th.simulate(F.poisson(3), 5, 2).truth) == ["mean"]


def test_every_estimate_of_an_angle_stays_beside_the_truth():
    def direction(y):
        return np.angle(np.exp(1j * y).sum())

    study = th.simulate(th.families.von_mises(3.1, 4), 20, 200, estimators=[direction])
    assert study.estimates["loc"].max() > np.pi
    assert study.estimates["loc", "direction"] == pytest.approx(study.estimates["loc"], abs=1e-6)
