"""`thetahat simulate`."""

from typing import Any

import click

import thetahat as th
from thetahat.cli import console, options
from thetahat.cli.options import ERRORS, MODEL, Option


@options.command(
    click.Argument(["truth"]),
    Option(
        MODEL, "-n --n SIZES", "The size of each sample, or several: 10,100.", required=True, multiple=True
    ),
    Option(MODEL, "--reps N", "The number of samples.", default=1000),
    Option(MODEL, "--model NAME", "The family to fit, if not the truth's own."),
    options.FIXED,
    Option(MODEL, "--estimators NAMES", "Rivals: moments, firth, map or file.py:name.", multiple=True),
    *options.PRIOR,
    Option(ERRORS, "--intervals NAMES", "Methods whose coverage to measure. Default: wald.", multiple=True),
    options.LEVEL,
    options.SEED,
    options.JSON,
    options.PLOT,
)
def simulate(**given: Any) -> None:
    """See how estimates and intervals do on known data.

    TRUTH is the distribution to draw from: a family with its parameters' values.

    \b
    Examples:
      thetahat simulate "gamma(shape=2, scale=3)" --n 8 --intervals wald,profile
      thetahat simulate "uniform(0, 1)" --n 10,100 --fixed low=0 --estimators moments
      thetahat simulate "lognormal(0, 0.5)" --n 50 --model gamma --plot study.png
    """
    from thetahat.cli import outputs, user_code, values

    sizes = values.listed(given["n"])
    if not sizes or not all(map(str.isdecimal, sizes)):
        raise th.ModelError(f"--n takes whole numbers, as in --n 10,100, not {', '.join(sizes)!r:.60}.")
    estimators = {
        text.rpartition(":")[2]: user_code.load(text) if user_code.is_reference(text) else text
        for text in values.listed(given["estimators"])
    }
    with outputs.drafts({"--plot": given["plot"]}) as drafts:
        study = th.simulate(
            values.distribution(given["truth"]),
            int(sizes[0]) if len(sizes) == 1 else [*map(int, sizes)],
            given["reps"],
            given["model"] and values.family(given["model"]),
            fixed=values.numbers("--fixed", given["fixed"]),
            estimators=estimators or None,
            intervals=values.listed(given["intervals"]) or "wald",
            level=given["level"],
            prior=values.prior(given["prior"]),
            jacobian=not given["no_jacobian"],
            seed=given["seed"],
        )
        results = console.show(study.to_dict, study.__str__, given["json"])
        if drafts:
            outputs.save_plot(study.plot, drafts["--plot"])
    print(results)
