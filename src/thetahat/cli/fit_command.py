"""`thetahat fit`."""

import warnings
from typing import Annotated, Any

import thetahat as th
from thetahat.cli import console
from thetahat.cli import options as o
from thetahat.cli.options import ERRORS, MODEL, OUTPUT, QUESTIONS, ROWS, Text, Texts, option


def fit(
    file: o.File,
    formula: o.Formula = None,
    *,
    family: Annotated[
        str, option(MODEL, "A name from 'thetahat families', or file.py:name.", "NAME", "--family", "-f")
    ],
    vary: Annotated[
        Texts, option(MODEL, 'Another formula, "sd ~ x", or a curve, "mean = a * exp(b * x)".', "EQUATION")
    ] = None,
    link: Annotated[Texts, option(MODEL, "identity, log, logit, probit or cloglog.", "[NAME=]LINK")] = None,
    fixed: o.Fixed = None,
    start: Annotated[
        Texts, option(MODEL, "Start values; a curve's coefficients need them.", "NAME=VALUE")
    ] = None,
    bias: Annotated[Text, option(MODEL, "Bias-reduced estimates.", "firth")] = None,
    prior: Annotated[
        Texts, option(MODEL, '"p=beta(a=2, b=2)", jeffreys, flat or file.py:name.', "PRIOR")
    ] = None,
    jacobian: Annotated[bool, option(MODEL, "Whether a prior's Jacobian counts in its mode.")] = True,
    by: Annotated[Texts, option(MODEL, "Fit each group apart.", "COLUMN")] = None,
    weights: o.Weights = None,
    offset: o.Offset = None,
    trials: o.Trials = None,
    event: o.Event = None,
    upper: o.Upper = None,
    truncated: o.Truncated = None,
    censoring: Annotated[
        Text, option(ROWS, "type1, type2 or random, if not as the data suggest.", "SCHEME")
    ] = None,
    level: o.Level = 0.95,
    method: Annotated[
        str, option(ERRORS, "auto, wald, profile, calibrated, sandwich or bootstrap.", "NAME")
    ] = "auto",
    cov: Annotated[
        Text, option(ERRORS, "observed, expected, opg, or a sandwich: HC0 to HC3.", "KIND")
    ] = None,
    cluster: Annotated[Text, option(ERRORS, "Rows that are not independent of each other.", "COLUMN")] = None,
    correlation: Annotated[Text, option(ERRORS, "GEE within clusters: exchangeable or ar1.", "KIND")] = None,
    seed: o.Seed = 0,
    quantile: Annotated[Texts, option(QUESTIONS, "The value below which the share P falls.", "P")] = None,
    sf: Annotated[Texts, option(QUESTIONS, "The chance of a value above T.", "T")] = None,
    mean: Annotated[bool, option(QUESTIONS, "The mean.", None, "--mean")] = False,
    at: Annotated[Texts, option(QUESTIONS, "Covariates for those three. May be repeated.", "X=1,G=a")] = None,
    test: Annotated[
        Texts, option(QUESTIONS, "Test values; several with commas, jointly.", "NAME=VALUE")
    ] = None,
    test_method: Annotated[
        str, option(QUESTIONS, "auto, lr, wald, score, simulated or sandwich.", "NAME")
    ] = "auto",
    check: Annotated[bool, option(QUESTIONS, "Audit the error bars by simulation.", None, "--check")] = False,
    as_json: o.Json = False,
    report: Annotated[Text, option(OUTPUT, "Save a self-contained .html report.", "FILE")] = None,
    plot: o.Plot = None,
    quiet: o.Quiet = False,
    sheet: o.Sheet = None,
    encoding: o.Encoding = None,
    separator: o.Separator = None,
    decimal: o.Decimal = None,
    header: o.Header = None,
    skip: o.Skip = None,
    missing: o.Missing = None,
    not_missing: o.NotMissing = None,
) -> None:
    """Fit a family to a column or a formula.

    Examples:

    thetahat fit floods.xlsx level --family gev --quantile 0.99 --report floods.html

    thetahat fit lung.csv "time ~ age + sex" -f weibull --event death --sf 365 --at age=60,sex=male

    thetahat fit epil.csv "y ~ trt + lbase" -f poisson --cluster subject --json

    thetahat fit claims.parquet size -f mine.py:lomax --by region
    """
    print(_results(locals()))


def _results(given: dict[str, Any]) -> str:
    from thetahat.cli import outputs, values
    from thetahat.cli.answers import Answers, Questions
    from thetahat.cli.request import request

    files, as_json = {"--report": given["report"], "--plot": given["plot"]}, given["as_json"]
    if given["by"] and any(files.values()):
        raise th.ModelError("--report and --plot show one fit, so they do not go with --by.")
    if not as_json:  # a warning that opens with a finding's code is in the printout
        warnings.filterwarnings("ignore", r"\[", th.FitWarning)
    with outputs.drafts(files, given["file"]) as drafts:
        family, questions = values.family(given["family"]), Questions.of(given)
        asked = request(given, family)
        if given["by"]:
            from thetahat.cli.groups import by_groups

            return by_groups(family, asked, questions, as_json)
        fitted = th.fit(family, asked.table, asked.formula, **asked.keywords)
        answers = Answers(fitted, questions, asked)
        results = console.show(answers.record, answers.text, as_json)
        if "--report" in drafts:
            fitted.report(drafts["--report"], given["level"])
        if "--plot" in drafts:
            outputs.save_plot(fitted.plot, drafts["--plot"])
    return results
