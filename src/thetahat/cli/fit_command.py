"""`thetahat fit`."""

import shlex
import warnings
from typing import Any

import click

import thetahat as th
from thetahat.cli import console, options, wording
from thetahat.cli.options import ERRORS, MODEL, OUTPUT, QUESTIONS, ROWS, Option


@options.command(
    *options.FILE_AND_FORMULA,
    Option(MODEL, "-f --family NAME", "A name from 'thetahat families', or file.py:name.", required=True),
    Option(
        MODEL, "--vary EQUATION", 'A formula, "sd ~ x", or a curve, "mean = a * exp(b * x)".', multiple=True
    ),
    Option(MODEL, "--link [NAME=]LINK", "identity, log, logit, probit or cloglog.", multiple=True),
    options.FIXED,
    Option(MODEL, "--start NAME=VALUE", "Start values; a curve's coefficients need them.", multiple=True),
    Option(MODEL, "--bias firth", "Bias-reduced estimates."),
    *options.PRIOR,
    Option(MODEL, "--by COLUMN", "Fit each group apart.", multiple=True),
    *options.BY_ROW,
    Option(ROWS, "--censoring SCHEME", "type1, type2 or random, if not as the data suggest."),
    options.LEVEL,
    Option(
        ERRORS, "--method NAME", "auto, wald, profile, calibrated, sandwich or bootstrap.", default="auto"
    ),
    Option(ERRORS, "--cov KIND", "observed, expected, opg, or a sandwich: HC0 to HC3."),
    Option(ERRORS, "--cluster COLUMN", "Groups of rows that are not independent."),
    Option(ERRORS, "--correlation KIND", "GEE within clusters: exchangeable or ar1."),
    options.SEED,
    Option(QUESTIONS, "--quantile P", "The value below which the share P falls.", multiple=True),
    Option(QUESTIONS, "--sf T", "The chance of a value above T.", multiple=True),
    Option(QUESTIONS, "--mean", "The mean."),
    Option(QUESTIONS, "--at X=1,G=a", "Covariates for those three. May be repeated.", multiple=True),
    Option(QUESTIONS, "--test NAME=VALUE", "Test a value, or several with commas jointly.", multiple=True),
    Option(QUESTIONS, "--test-method NAME", "auto, lr, wald, score, simulated or sandwich.", default="auto"),
    Option(QUESTIONS, "--check", "Audit the error bars by simulation."),
    options.JSON,
    Option(OUTPUT, "--report FILE", "Save a self-contained .html report."),
    options.PLOT,
    *options.READING,
)
@click.pass_obj
def fit(arguments: list[str], /, **given: Any) -> None:
    """Fit a family to a column or a formula.

    FILE is CSV, TSV, Excel or Parquet, and - is standard input. If it has one column, that needs no name.

    \b
    Examples:
      thetahat fit floods.xlsx level --family gev --quantile 0.99 --report floods.html
      thetahat fit lung.csv "time ~ sex" -f weibull --event death --sf 365 --at sex=male
      thetahat fit epil.csv "y ~ trt + lbase" -f poisson --cluster subject --json
      thetahat fit claims.parquet size -f mine.py:lomax --by region
    """
    from thetahat.cli import outputs, values
    from thetahat.cli.answers import Answers, Questions
    from thetahat.cli.request import request

    files, as_json = {"--report": given["report"], "--plot": given["plot"]}, given["json"]
    if given["by"] and any(files.values()):
        raise th.ModelError("--report and --plot show one fit, so they do not go with --by.")
    if not as_json:  # a warning that opens with a finding's code is in the printout
        warnings.filterwarnings("ignore", r"\[", th.FitWarning)
    with outputs.drafts(files, given["file"]) as drafts:
        family, questions = values.family(given["family"]), Questions.of(given)
        asked = request(given, family)
        if given["by"]:
            from thetahat.cli.groups import by_groups

            print(by_groups(family, asked, questions, as_json))
            return
        fitted = th.fit(family, asked.table, asked.formula, **asked.keywords)
        answers = Answers(fitted, questions, asked)
        results = console.show(answers.record, answers.text, as_json)
        if "--report" in drafts:
            from thetahat._api.showing import write_report

            line = shlex.join(["thetahat", *arguments])
            write_report(fitted, drafts["--report"], given["level"], given["method"], answers.estimates, line)
            wording.reword_report(drafts["--report"])
        if "--plot" in drafts:
            outputs.save_plot(lambda: fitted.plot(level=given["level"]), drafts["--plot"])
    print(results)
