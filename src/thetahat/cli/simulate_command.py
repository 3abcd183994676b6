"""`thetahat simulate`."""

from typing import Annotated, Any

import typer

import thetahat as th
from thetahat.cli import console
from thetahat.cli import options as o
from thetahat.cli.options import ERRORS, MODEL, Text, Texts, option


def simulate(
    truth: Annotated[str, typer.Argument(help='The distribution to draw from: "gamma(shape=2, scale=3)".')],
    *,
    n: Annotated[int, option(MODEL, "The size of each sample.", "N", "--n", "-n", min=1)],
    reps: Annotated[int, option(MODEL, "The number of samples.", "N", min=1)] = 2000,
    model: Annotated[Text, option(MODEL, "The family to fit, if not the truth's own.", "NAME")] = None,
    fixed: o.Fixed = None,
    estimators: Annotated[Texts, option(MODEL, "Estimators to compare.", "NAMES")] = None,
    intervals: Annotated[Texts, option(ERRORS, "Intervals whose coverage to measure.", "NAMES")] = None,
    seed: o.Seed = 0,
    as_json: o.Json = False,
    plot: o.Plot = None,
) -> None:
    """Draw samples from a known distribution, fit each, and see how estimates and intervals behave.

    Examples:

    thetahat simulate "gamma(shape=2, scale=3)" --n 8 --intervals wald,profile

    thetahat simulate "lognormal(0, 0.5)" --n 50 --model gamma --plot study.png
    """
    print(_results(locals()))


def _results(given: dict[str, Any]) -> str:
    from thetahat.cli import outputs, values

    keywords = {
        "model": given["model"] and values.family(given["model"]),
        "fixed": values.numbers("--fixed", given["fixed"]),
        "estimators": values.listed(given["estimators"]),
        "intervals": values.listed(given["intervals"]),
        "seed": given["seed"],
    }
    with outputs.drafts({"--plot": given["plot"]}) as drafts:
        study = th.simulate(
            values.distribution(given["truth"]),
            given["n"],
            given["reps"],
            **{name: value for name, value in keywords.items() if value},
        )
        results = console.show(study.to_dict, study.__str__, given["as_json"])
        if drafts:
            outputs.save_plot(study.plot, drafts["--plot"])
    return results
