"""`thetahat rank`."""

from typing import Annotated, Any

import thetahat as th
from thetahat.cli import console
from thetahat.cli import options as o
from thetahat.cli.options import ERRORS, MODEL, Texts, option


def rank(
    file: o.File,
    formula: o.Formula = None,
    *,
    family: Annotated[
        Texts, option(MODEL, "Compare these. Default: all that suit the data.", "NAMES", "--family", "-f")
    ] = None,
    weights: o.Weights = None,
    offset: o.Offset = None,
    trials: o.Trials = None,
    event: o.Event = None,
    upper: o.Upper = None,
    truncated: o.Truncated = None,
    reps: Annotated[int, option(ERRORS, "Simulations for each test of fit; 0 for none.", "N", min=0)] = 500,
    seed: o.Seed = 0,
    as_json: o.Json = False,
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
    """Rank the families that suit a column, best first by AIC.

    A small p-value rules a family out, even if it ranks first.

    Examples:

    thetahat rank floods.xlsx level

    thetahat rank lung.csv time --event death --family weibull,gamma,lognormal
    """
    print(_results(locals()))


def _text(records: list[dict[str, Any]]) -> str:
    from thetahat.present import text

    rows = [["family", "loglik", "AIC", "delta AIC", "BIC", "p-value", "estimates"]]
    for item in records:
        measures = [f"{item[key]:.2f}".replace("nan", "-") for key in ("loglik", "aic", "delta_aic", "bic")]
        estimates = item["estimates"] + f" [{item['findings']}]" * bool(item["findings"])
        rows.append([item["family"], *measures, text.number(item["pvalue"], 2), estimates])
    return "\n".join(text.columns(rows, left=(0, 6)))


def _results(given: dict[str, Any]) -> str:
    from thetahat.cli import values
    from thetahat.cli.request import request

    families = [*map(values.family, values.listed(given["family"]))] or None
    asked = request(given)
    table = th.rank(asked.table, asked.formula, families=families, reps=given["reps"], **asked.keywords)
    records = table.reset_index().to_dict("records")
    return console.show(lambda: {"families": records}, lambda: _text(records), given["as_json"])
