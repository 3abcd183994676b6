"""`thetahat rank`."""

from typing import Any

import thetahat as th
from thetahat.cli import console, options
from thetahat.cli.options import ERRORS, MODEL, Option


@options.command(
    *options.FILE_AND_FORMULA,
    Option(MODEL, "-f --family NAMES", "Compare these. Default: all that suit the data.", multiple=True),
    *options.BY_ROW,
    Option(ERRORS, "--reps N", "Simulations for each test of fit; 0 for none.", default=500),
    options.SEED,
    options.JSON,
    *options.READING,
)
def rank(**given: Any) -> None:
    """Rank the families that suit a column, best first.

    The order is by AIC. A small p-value rules a family out, even if it ranks first.

    \b
    Examples:
      thetahat rank floods.xlsx level
      thetahat rank lung.csv time --event death --family weibull,gamma,lognormal
    """
    from thetahat.cli import values
    from thetahat.cli.request import request

    families = [*map(values.family, values.listed(given["family"]))] or None
    asked = request(given)
    table = th.rank(asked.table, asked.formula, families=families, reps=given["reps"], **asked.keywords)
    records = table.reset_index().to_dict("records")
    print(console.show(lambda: {"families": records}, lambda: _text(records), given["json"]))


def _text(records: list[dict[str, Any]]) -> str:
    from thetahat.present import text

    rows = [["family", "loglik", "AIC", "delta AIC", "BIC", "p-value", "estimates"]]
    for item in records:
        measures = [f"{item[key]:.2f}".replace("nan", "-") for key in ("loglik", "aic", "delta_aic", "bic")]
        estimates = item["estimates"] + f" [{item['findings']}]" * bool(item["findings"])
        rows.append([item["family"], *measures, text.number(item["pvalue"], 2), estimates])
    return "\n".join(text.columns(rows, left=(0, 6)))
