"""The `thetahat` command: files in, results out."""

import json
import sys
from pathlib import Path
from typing import Annotated

import typer

import thetahat as th
from thetahat.cli.reconstruct import reconstruct

app = typer.Typer(add_completion=False, no_args_is_help=True)
app.command()(reconstruct)


@app.command()
def fit(
    file: Path,
    formula: str,
    family: Annotated[str, typer.Option()],
    as_json: Annotated[bool, typer.Option("--json")] = False,
) -> None:
    """Fit a family to a column or a formula."""
    import pandas

    result = th.fit(family, pandas.read_csv(file), formula)
    print(json.dumps(result.to_dict(), allow_nan=False) if as_json else result)


def main() -> None:
    try:
        app()
    except (th.DataError, th.ModelError, OSError) as error:
        sys.exit(f"thetahat: {error}")
