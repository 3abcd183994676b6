import io
import subprocess
import sys
import warnings

import matplotlib
import numpy as np
import pytest
from matplotlib.figure import Figure
from matplotlib.text import Text

import thetahat as th
from thetahat._api.plots.choice import KINDS

X = np.linspace(-1, 1, 30)
Y = np.random.default_rng(5).gamma(3, size=30)
COUNTS = np.random.default_rng(5).poisson(np.exp(1 + X))


@pytest.fixture(scope="module")
def fit():
    return th.fit("weibull", Y)


def titles(figure):
    return [ax.get_title("left") for ax in figure.axes]


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_draws_on_the_axes_that_it_is_given(fit, kind):
    figure = Figure()
    used, spare = figure.subplots(1, 2)
    assert fit.plot(kind, ax=used) is figure
    assert used.has_data() and not spare.has_data() and len(figure.axes) == 2
    figure.draw_without_rendering()


def test_several_axes_take_several_panels(fit):
    figure = Figure()
    fit.plot("profile", "shape", fit.quantile(0.5), ax=figure.subplots(1, 2), method="profile")
    assert titles(figure) == ["Profile of shape", "Profile of quantile(0.5)"]


def test_a_parameter_alone_asks_for_its_profile(fit):
    assert titles(fit.plot("shape")) == titles(fit.plot(fit["shape"])) == ["Profile of shape"]


def test_a_plot_leaves_no_trace_and_can_show_itself():
    code = (
        "import sys, matplotlib, thetahat as th; before = dict(dict.items(matplotlib.rcParams));"
        "picture = th.fit('normal', [1., 2, 4]).plot('density')._repr_png_();"
        "assert picture.startswith(b'\\x89PNG') and 'matplotlib.pyplot' not in sys.modules;"
        "assert before == dict(dict.items(matplotlib.rcParams))"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def _normal(mu, sd):
    return -30 * np.log(sd) - ((Y - mu) ** 2).sum() / (2 * sd**2)


OVERVIEWS = {
    "censored": (
        lambda: th.fit("exponential", np.minimum(Y, 4), event=Y < 4),
        ["Density", "Q-Q", "Survival", "Profile of rate"],
    ),
    "regression": (
        lambda: th.fit("poisson", {"x": X, "y": COUNTS}, "y ~ x"),
        ["Data and fit", "Q-Q", "Quantile residuals", "Profile of Intercept", "Profile of x", "Joint region"],
    ),
    "GEE": (
        lambda: th.fit(
            "poisson", {"x": X, "y": COUNTS}, "y ~ x", cluster=np.arange(30) // 3, correlation="ar1"
        ),
        ["Data and fit", "Q-Q", "Quantile residuals"],
    ),
    "prior": (
        lambda: th.fit("bernoulli", [1, 1, 0], prior={"p": th.families.beta(a=2, b=2)}),
        ["Probabilities", "Q-Q", "Distribution function", "Profile of p"],
    ),
    "all fixed": (
        lambda: th.fit("exponential", np.minimum(Y, 4), event=Y < 4, fixed={"rate": 0.3}),
        ["Density", "Q-Q", "Survival"],
    ),
    "function": (
        lambda: th.maximize(_normal, {"mu": 0, "sd": 1}, {"sd": th.positive}),
        ["Profile of mu", "Profile of sd", "Joint region"],
    ),
    "no maximum": (lambda: th.maximize(lambda a: a, {"a": 0}), ["Convergence", "Likelihood of a"]),
}


@pytest.mark.parametrize("case", OVERVIEWS)
def test_the_overview_suits_the_fit(case):
    make, expected = OVERVIEWS[case]
    with warnings.catch_warnings(action="ignore", category=th.FitWarning):
        figure = make().plot()
    assert titles(figure) == expected
    figure.savefig(io.BytesIO(), dpi=30)


def test_the_audit_leads_with_its_verdict_even_with_nothing_to_draw(fit):
    with pytest.warns(th.FitWarning):
        failed = th.maximize(lambda a: a, {"a": 0}).check()
    for audit, panels in ((fit.check("shape", reps=50), 5), (failed, 0)):
        figure = audit.plot()
        assert len(figure.axes) == panels
        assert audit.verdict in " ".join(figure.get_suptitle().split())
        figure.savefig(io.BytesIO(), dpi=30)


def test_names_are_never_read_as_formulas():
    response, factor, levels = r"cost $\frac$", "_plan", ["$a_$", "$b^$"]
    fit = th.fit("normal", {response: Y, factor: levels * 15}, f"`{response}` ~ {factor}")
    figure = Figure()
    axes = figure.subplots(3)
    fit.plot("fitted", ax=axes[0])
    fit.plot("survival", at={factor: levels}, method="wald", ax=axes[1])
    fit.plot("profile", f"{factor}[T.$b^$]", method="wald", ax=axes[2])
    figure.draw_without_rendering()  # each of these names is bad mathtext, and would raise
    texts = {text.get_text() for text in figure.findobj(Text)}
    assert {response, *levels, "_plan = $a_$", "Profile of _plan[T.$b^$]"} <= texts


def test_plots_repeat(fit):
    with matplotlib.rc_context({"savefig.dpi": 30}):
        assert fit.plot("qq", reps=20)._repr_png_() == fit.plot("qq", reps=20)._repr_png_()


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        (["densty"], {}, "Did you mean 'density'"),
        (["qq"], {"levle": 0.9}, "Did you mean 'level'"),
        (["qq"], {"level": 95}, "between 0 and 1"),
        (["qq"], {"reps": 10**9}, "whole number from"),
        (["qq", "shape"], {}, "takes no parameter"),
        (["profile", "shap"], {}, "Did you mean 'shape'"),
        (["region", "shape"], {}, "two parameters"),
        (["path", "shape", "shape"], {}, "two different"),
        (["return_level"], {"longest": 1}, "return period"),
        (["cdf"], {"ax": "left"}, "Matplotlib axes"),
    ],
)
def test_bad_requests_are_explained(fit, arguments, options, message):
    with pytest.raises(th.ModelError, match=message):
        fit.plot(*arguments, **options)


def test_plots_say_what_they_lack():
    regression = th.fit("poisson", {"x": X, "y": COUNTS}, "y ~ x")
    with pytest.raises(th.ModelError, match="at="):
        regression.plot("survival")
    with pytest.raises(th.ModelError, match="at most 8 curves"):
        regression.plot("quantile", at={"x": X})
    with pytest.raises(th.DataError, match="Unknown column 'z'"):
        regression.plot("residuals", against="z")
    with pytest.raises(th.ModelError, match="needs the rows"):
        th.maximize(lambda a: -(a**2), {"a": 1}).plot("density")
