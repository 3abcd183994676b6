"""Each option reaches the library, and each failure is one line."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import thetahat as th
from thetahat.cli import app

ROOT = Path(__file__).parents[2]
GENERATOR = np.random.default_rng(3)
X = GENERATOR.uniform(0, 2, 40)
DATA = pd.DataFrame(
    {
        "x": X,
        "y": GENERATOR.gamma(4, np.exp(X) / 4),
        "k": GENERATOR.binomial(6, 0.2 + 0.3 * X),
        "w": GENERATOR.integers(1, 4, 40),
        "seen": GENERATOR.random(40) < 0.7,
        "id": np.arange(40) // 4,
        "g": ["a", "b"] * 20,
    }
).assign(high=lambda frame: frame.y + 1)
MINE = """
import numpy as np, thetahat as th

@th.family(support=th.positive, rate=th.positive)
def decay(x, rate):
    return np.log(rate) - rate * x

@th.family(support=th.positive, rate=th.positive)
def faulty(x, rate):
    return np.log(rat) - rate * x

def curve(x, a, b):
    return a * np.exp(b * x)
"""
CURVE = {"vary": {"mean": lambda x, a, b: a * np.exp(b * x)}, "start": {"a": 1, "b": 1}}
WALD = "--method wald --json"


@pytest.fixture(autouse=True)
def _files(thetahat):
    DATA.assign(**{"my x": X}).to_csv("d.csv", index=False)
    Path("mine.py").write_text(MINE)
    Path("broken.py").write_text("def (")


@pytest.mark.parametrize(
    ("family", "formula", "options", "keywords"),
    [
        ("normal", "y ~ x", "--vary 'sd ~ x + g'", {"vary": {"sd": "~ x + g"}}),
        ("normal", "np.log(y) ~ x", "--vary sd=x", {"vary": {"sd": "~ x"}}),
        ("normal", "y", "--vary 'mean = a * exp(b * my x)^1' --start a=1,b=1", CURVE),
        ("normal", "y", "--vary mean=mine.py:curve --start a=1 --start b=1", CURVE),
        ("binomial", "k ~ x", "--trials 6 --link probit", {"trials": 6, "link": {"p": "probit"}}),
        ("binomial", "k ~ x", "--trials w+6 --bias firth", {"trials": DATA.w + 6, "bias": "firth"}),
        ("gamma", "y ~ g", "--fixed 'g[T.b]=0.1,shape=2'", {"fixed": {"g[T.b]": 0.1, "shape": 2}}),
        ("poisson", "k", "--offset 'log(w)' --weights w", {"offset": np.log(DATA.w), "weights": "w"}),
        ("weibull", "y", "--event seen --censoring random", {"event": "seen", "censoring": "random"}),
        ("weibull", "y", "--event 'g == a'", {"event": DATA.g == "a"}),
        ("weibull", "y", "--event 'g = b'", {"event": DATA.g == "b"}),
        ("weibull", "y", "--event 'w >= 2'", {"event": DATA.w >= 2}),
        ("weibull", "y", "--event 'w != 2'", {"event": DATA.w != 2}),
        ("weibull", "y", "--upper high --truncated 0.1 none", {"upper": "high", "truncated": (0.1, None)}),
        ("gamma", "y", "--truncated -inf 20*w", {"truncated": (None, 20 * DATA.w)}),
        ("poisson", "k ~ x", "--cov HC3", {"cov": "HC3"}),
        ("poisson", "k ~ x", "--cluster id --correlation ar1", {"cluster": "id", "correlation": "ar1"}),
        ("poisson", "k", "--prior jeffreys", {"prior": "jeffreys"}),
        ("poisson", "k", "--prior 'mean=gamma(2, scale=3)'", {"prior": {"mean": th.families.gamma(2, 3)}}),
    ],
)
def test_options_reach_the_fit(thetahat, family, formula, options, keywords):
    result = thetahat(f"fit d.csv '{formula}' -f {family} {options} {WALD}").json
    expected = th.fit(family, DATA, formula, **keywords)
    assert result["params"] == pytest.approx(expected.params) and result["se"] == pytest.approx(expected.se)
    assert (result["loglik"] or np.nan) == pytest.approx(expected.loglik, nan_ok=True)  # GEE has none


@pytest.mark.parametrize(
    ("text", "values"), [("g == b", DATA.g == "b"), ("y / 365 + log(w)", DATA.y / 365 + np.log(DATA.w))]
)
def test_a_response_may_be_computed(thetahat, text, values):
    result = thetahat(f"fit d.csv '{text} ~ x' -f normal {WALD}").json
    assert [result["params"]["x"], result["params"]["Intercept"]] == pytest.approx(
        np.polyfit(X, values * 1.0, 1)
    )


def test_the_printout_is_the_librarys(thetahat):
    done = thetahat("fit d.csv y -f exponential --level 0.9 --seed 4")
    assert (done.out, done.err) == (th.fit("exponential", DATA, "y", seed=4).summary(0.9) + "\n", "")


def test_a_users_family_alone_and_combined(thetahat):
    assert thetahat(f"fit d.csv y -f mine.py:decay {WALD}").json["params"] == {
        "rate": pytest.approx(1 / DATA.y.mean())
    }
    assert [*thetahat("families 'shifted(mine.py:decay)' --json").json["families"][0]["parameters"]] == [
        "rate",
        "shift",
    ]


def test_questions_have_their_closed_forms(thetahat):
    asked = "--quantile 0.5,0.9 --sf 2 --mean --at g=a --at G=B --test g[T.b]=0 --test-method lr"
    result = thetahat(f"fit d.csv 'y ~ g' -f exponential {asked} {WALD}").json
    means = DATA.groupby("g").y.mean().to_numpy()
    expected = [x for mean in means for x in (mean * np.log(2), mean * np.log(10), np.exp(-2 / mean), mean)]
    assert [item["value"] for item in result["estimates"]] == pytest.approx(expected)
    assert result["estimates"][-1]["at"] == {"g": "b"}
    assert result["tests"][0]["statistic"] == pytest.approx(40 * np.log(DATA.y.mean() ** 2 / means.prod()))


def test_an_offset_follows_from_the_covariates(thetahat):
    result = thetahat(f"fit d.csv k -f poisson --offset 'log(w)' --mean --at w=10 {WALD}").json
    assert result["estimates"][0]["value"] == pytest.approx(10 * DATA.k.sum() / DATA.w.sum())


@pytest.mark.parametrize("more", ["", "--quantile 0.5 --method wald"])
def test_a_group_that_fails_spoils_no_other(thetahat, more):
    DATA.assign(y=DATA.y.where(DATA.index != 5, -1)).to_csv("d.csv", index=False)
    done = thetahat(f"fit d.csv y -f exponential --by id --json {more}")
    groups = done.json["groups"]
    assert [item["group"] for item in groups] == [{"id": index} for index in range(10)]
    assert not groups.pop(1)["converged"] and "row 7" in done.err
    assert [item["params"]["rate"] for item in groups] == pytest.approx(
        1 / DATA.groupby("id").y.mean().drop(1)
    )


def test_groups_by_two_columns_print_a_row_each(thetahat):
    header, first, *rest = thetahat("fit d.csv y -f exponential --by g,w").out.splitlines()
    own = DATA.query("g == 'a' and w == 1").y
    assert header.split()[:4] == ["g", "w", "n", "rate"] and len(rest) == 5
    assert first.split()[:4] == ["a", "1", str(len(own)), f"{1 / own.mean():.5g}"]


@pytest.mark.parametrize(("more", "count"), [("", 2), ("--weights w", DATA.w[[3, 8]].sum())])
def test_groups_count_the_rows_that_were_dropped(thetahat, more, count):
    DATA.assign(y=DATA.y.drop(3), g=DATA.g.drop(8)).to_csv("d.csv", index=False)
    assert thetahat(f"fit d.csv y -f exponential --by g {more}").out.endswith(f"group: {count}.\n")


def test_a_counts_quantile_is_not_audited(thetahat):
    result = thetahat(f"fit d.csv k -f poisson --quantile 0.5 --sf 3 --check {WALD}").json
    assert [item["name"] for item in result["check"]["quantities"]] == ["mean", "sf(3)"]


def test_findings_name_the_commands_options(thetahat):
    Path("d.csv").write_text("y,x\n0,1\n0,2\n0,3\n1,4\n1,5\n1,6\n")
    printed = thetahat("fit d.csv 'y ~ x' -f bernoulli --method wald --report r.html").out
    for shown in (printed, Path("r.html").read_text("utf-8")):
        assert "--bias firth" in shown and "bias=" not in shown
    assert "log-likelihood 0.00," in printed


def test_wide_letters_keep_a_table_in_line(thetahat):
    DATA.assign(g=["東京", "abcd"] * 20).to_csv("d.csv", index=False)
    _, narrow, wide = thetahat("fit d.csv y -f exponential --by g").out.splitlines()
    assert (narrow[:8], wide[:6]) == ("abcd  20", "東京  20")


def test_json_is_strict_where_a_fit_has_no_ordinary_maximum(thetahat):
    Path("coin.txt").write_text("0\n0\n0\n")
    done = thetahat("fit coin.txt -f bernoulli --json --method wald")
    assert done.json["se"] == {"p": None} and done.err.startswith("warning: [boundary]")


def test_rank_and_simulate_give_the_librarys_results(thetahat):
    ranked = thetahat("rank d.csv y -f 'gamma,normal' -f mine.py:decay --reps 0 --json").json["families"]
    expected = th.rank(DATA.y, families=["gamma", "normal", "exponential"], reps=0)
    assert [item["aic"] for item in ranked] == pytest.approx(list(expected.aic))
    study = thetahat("simulate 'normal(1, sd=2)' -n 5,9 --reps 50 --estimators moments --seed 2 --json").json
    assert (
        study == th.simulate(th.families.normal(1, 2), [5, 9], 50, estimators=["moments"], seed=2).to_dict()
    )


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("fit gone.csv y -f gamma", "gone.csv: No such file"),
        ("fit examples y -f gamma", "examples: Is a directory"),
        ("fit d.csv y", "--family"),
        ("fit d.csv y --famly gamma", "--family"),
        ("fit d.csv y ~ x -f gamma", "in quotes"),
        ("fit d.csv y -f gama", "Did you mean 'gamma'"),
        ("fit d.csv g -f gamma", "row 2 is 'a'"),
        ("fit d.csv '~ x' -f gamma", "needs a response"),
        ("fit d.csv 'y ~ x +* (' -f gamma", "formula"),
        ("fit d.csv k -f binomial", "needs --trials"),
        ("fit d.csv k -f poisson --weights x", "--cov HC0"),
        ("fit d.csv k -f poisson --offset 'log(x - 1)'", "has no value in row"),
        ("fit d.csv k -f poisson --offset 'log(ww)'", "Did you mean 'w'"),
        ("fit d.csv y -f gamma --event 'g == c'", "Unknown level of g 'c'"),
        ("fit d.csv y -f gamma --fixed shape", "NAME=VALUE"),
        ("fit d.csv y -f gamma --fixed shape=two", "needs a number"),
        ("fit d.csv y -f gamma --level 95", "level"),
        ("fit d.csv y -f gamma --quantile 99", "between 0 and 1"),
        ("fit d.csv y -f gamma --at x=1", "--quantile"),
        ("fit d.csv 'y ~ x' -f gamma --mean", "add --at"),
        ("fit d.csv 'y ~ x + g' -f gamma --mean --at x=1", "--at needs a value for g"),
        ("fit d.csv 'y ~ x' -f gamma --mean --at x=1,g=a", "does not use g"),
        ("fit d.csv 'y ~ x' -f gamma --mean --at x=big", "column of numbers"),
        ("fit d.csv k -f binomial --trials w+6 --mean", "--trials uses w, so add --at w=VALUE"),
        ("fit d.csv 'w ~ x' -f binomial --trials w --sf 1 --at x=1", "--trials uses w"),
        ("fit d.csv k -f poisson --offset x --mean", "--offset uses x"),
        ("fit d.csv k -f poisson --prior jeffreys --check", "alone. Fit without --prior."),
        ("fit d.csv k -f poisson --cluster id --cov HC3", "--cluster goes with --cov HC0"),
        ("simulate 'poisson(2)' -n 5 --model binomial", "give --fixed trials=VALUE."),
        ("simulate 'shifted(gamma)' -n 5", "'shifted(gamma)(shape=..., scale=..., shift=...)'"),
        ("fit d.csv y -f normal --vary 'mean = a * x^b' --start a=1", "--start b=VALUE"),
        ("fit d.csv y -f gamma --event w", "status == 2"),
        ("fit d.csv sea-level -f gamma", "Unknown column 'sea-level'"),
        ("fit d.csv y -f gamma --vary shape", "--vary takes"),
        ("fit d.csv y -f gamma --by g --plot p.png", "--by"),
        ("fit d.csv y -f gamma --encoding klingon", "Unknown encoding"),
        ("fit d.csv y -f gamma --sep ,,", "one character"),
        ("fit d.csv y -f gamma --skip 9-2", "--skip takes"),
        ("fit d.csv y -f mine.py", "mine.py:name"),
        ("fit d.csv y -f mine.py:decy", "Did you mean 'decay'"),
        ("fit d.csv y -f mine.py:curve", "@th.family"),
        ("fit d.csv y -f mine.py:faulty", "mine.py, line 10: NameError"),
        ("fit d.csv y -f broken.py:f", "broken.py, line 1"),
        ("simulate gamma -n 5", "gamma(shape=..., scale=...)"),
        ("simulate 'gamma(1, 2)' -n many", "whole numbers"),
        ("reconstruct gone.hs -o out.npy", "gone.hs"),
        ("fits", "fits"),
    ],
)
def test_a_mistake_gets_one_line(thetahat, line, words):
    assert words in thetahat(line).error


def test_outputs_are_replaced_together_or_not_at_all(thetahat, monkeypatch):
    def write(fit, path, *rest):
        path.write_text("new")

    def full_disk(*arguments, **options):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("thetahat._api.showing.write_report", write)
    monkeypatch.setattr(th.Fit, "plot", full_disk)
    Path("old.html").write_text("kept")
    Path("old.png").write_text("kept")
    Path("link.html").symlink_to("d.csv")
    before = {path: path.read_bytes() for path in Path().glob("*.*")}
    for options, words in {
        "-f beta --report old.html": "support",
        "-f gamma --method wald --report old.html --plot old.png": "No space",
        "-f gamma --report d.csv": "one of the inputs",
        "-f gamma --report link.html": "one of the inputs",
        "-f gamma --report mine.py": ".html",
        "-f gamma --plot gone/new.png": "folder does not exist",
    }.items():
        assert words in thetahat(f"fit d.csv y {options}").error
    assert {path: path.read_bytes() for path in Path().glob("*.*")} == before


def test_the_report_has_the_answers_and_the_command(thetahat):
    Path("d.csv").write_text("<b>y</b>\n" + "\n".join(map(str, DATA.y)))
    done = thetahat("fit d.csv '<b>y</b>' -f exponential --quantile 0.5 --check --json --report r.html")
    page = Path("r.html").read_text(encoding="utf-8")
    assert f"<td>{DATA.y.mean() * np.log(2):.5g}</td>" in page and "thetahat fit d.csv" in page
    assert "<b>y" not in page
    assert [item["name"] for item in done.json["check"]["quantities"]] == ["rate", "quantile(0.5)"]


def test_the_report_takes_the_method(thetahat):
    done = thetahat("fit d.csv y -f exponential --method wald --json --report r.html")
    low = done.json["intervals"]["rate"]["low"]
    assert f"<td>{low:.5g}</td>" in Path("r.html").read_text(encoding="utf-8")


def process(*arguments, variables=(), **streams):
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | streams
    return subprocess.run(
        [sys.executable, *arguments], env=os.environ | dict(variables), timeout=120, **streams
    )


def imported(*arguments):
    done = process("-X", "importtime", "-m", "thetahat", *arguments)
    assert done.returncode == 0
    return set(re.findall(r"\| +([\w.]+)$", done.stderr.decode(), re.MULTILINE))


@pytest.mark.parametrize("command", [[], *([name] for name in app.commands)], ids=" ".join)
def test_help_imports_no_library_but_click(command):
    packages = {name.partition(".")[0] for name in imported(*command, "--help")}
    assert {name for name in packages - sys.stdlib_module_names if name[0] != "_"} - {
        "sitecustomize",
        "usercustomize",
        "org",
    } == {"click", "thetahat"}


def test_a_small_fit_imports_little():
    heavy = {"pandas", "scipy.stats", "formulaic", "pyarrow", "matplotlib", "numba", "chardet", "rich"}
    assert imported("fit", "d.csv", "y", "--family", "gamma") & {"numpy", *heavy} == {"numpy"}


def test_a_pipe_in_and_a_console_that_is_not_unicode():
    line = ["-m", "thetahat", "fit", "-", "-f", "normal", "--method", "wald"]
    done = process(*line, input="水位\n1\n3\n".encode(), variables={"PYTHONIOENCODING": "cp1252"})
    assert done.stdout.startswith(rb"normal fit to \u6c34\u4f4d, n = 2") and not done.stderr


def test_a_closed_pipe_gets_no_message():
    reading, writing = os.pipe()
    os.close(reading)
    done = process("-m", "thetahat", "families", "normal", stdout=writing)
    os.close(writing)
    assert (done.returncode, done.stderr) == (1, b"")


@pytest.mark.parametrize("name", app.commands)
def test_the_examples_in_help_parse(thetahat, name):
    examples = re.findall(rf"^ +thetahat {name}\b(.*)", thetahat(f"{name} --help").out, re.MULTILINE)
    assert len(examples) > 1
    for example in examples:
        app.commands[name].make_context(name, shlex.split(example))


MANUAL = re.findall(
    r"^```sh\n(.*?)^```\n(?:\n```text\n(.*?)^```)?",
    (ROOT / "docs" / "command.md").read_text(encoding="utf-8"),
    re.DOTALL | re.MULTILINE,
)


@pytest.mark.parametrize(("block", "shown"), MANUAL, ids=[str(index) for index in range(len(MANUAL))])
def test_the_manuals_commands_run_and_print_what_is_shown(thetahat, block, shown):
    [code] = re.findall(
        r"^```python\n(.*?)^```", (ROOT / "docs" / "command.md").read_text("utf-8"), re.S | re.M
    )
    Path("mine.py").write_text(code)
    done = [thetahat(line.removeprefix("thetahat ")) for line in block.replace("\\\n", "").splitlines()]
    assert [(each.status, each.err) for each in done] == [(0, "")] * len(done)
    assert not shown or done[-1].out == shown
    for name in re.findall(r"--(?:plot|report) (\S+)", block):
        assert Path(name).stat().st_size > 5000
