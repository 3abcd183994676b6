"""`thetahat families`."""

import sys
from typing import Any

import click

from thetahat.cli import console, options

_COMBINING = (
    "Combine them as 'mixture(normal, normal)', 'zero_inflated(poisson)' or 'shifted(gamma)'.\n"
    "Your own is file.py:name. 'thetahat families NAME' describes one."
)


@options.command(click.Argument(["name"], required=False), options.JSON)
def families(name: str | None, json: bool) -> None:
    """List the families, or describe one.

    \b
    Examples:
      thetahat families
      thetahat families "zero_inflated(negbin)"
    """
    from thetahat.cli import values
    from thetahat.families import BUILT_IN

    records = [_record(values.family(each)) for each in ([name] if name else BUILT_IN)]
    print(console.show(lambda: {"families": records}, lambda: _text(records), json))


def _record(family: Any) -> dict[str, Any]:
    from thetahat.families.base import for_regression

    module = sys.modules.get(f"thetahat.families.builtin.{family.name}")
    first, domain = next(iter(for_regression(family).parameters.items()))
    return {
        "name": family.name,
        "description": (module.__doc__ or "").strip() if module and module.FAMILY is family else "",
        "support": family.support.describe("y"),
        "parameters": {name: each.describe(name) for name, each in family.parameters.items()},
        "formula": first if domain.link.name == "identity" else f"{domain.link.name}({first})",
    }


def _text(records: list[dict[str, Any]]) -> str:
    from thetahat.present.text import columns

    if len(records) == 1:
        [item] = records
        rows = [["family", item["name"]], ["support", item["support"]]]
        rows += [["parameters", ", ".join(item["parameters"].values())], ["a formula gives", item["formula"]]]
        return "\n".join([*columns(rows, left=(0, 1)), "", item["description"]]).strip()
    rows = [["family", "parameters", "support", "a formula gives"]]
    rows += [[x["name"], ", ".join(x["parameters"]), x["support"], x["formula"]] for x in records]
    return "\n".join([*columns(rows, left=range(4)), "", _COMBINING])
