"""The `thetahat` command: files in, results out. Nothing heavy is imported until a command runs."""

import sys
from collections.abc import Sequence
from typing import Annotated

import typer

import thetahat
from thetahat.cli import console
from thetahat.cli.catalogue import families
from thetahat.cli.fit_command import fit
from thetahat.cli.rank_command import rank
from thetahat.cli.reconstruct import reconstruct
from thetahat.cli.simulate_command import simulate

app = typer.Typer(add_completion=False, context_settings={"help_option_names": ["-h", "--help"]})
for command in (fit, rank, simulate, reconstruct, families):
    app.command()(command)


def _show_version(asked: bool) -> None:
    if asked:
        print(f"thetahat {thetahat.__version__}")
        raise typer.Exit


@app.callback()
def _overview(
    version: Annotated[
        bool, typer.Option("--version", help="Show the version.", callback=_show_version, is_eager=True)
    ] = False,
) -> None:
    """Maximum likelihood whose error bars can be trusted.

    Examples:

    thetahat rank floods.xlsx level

    thetahat fit floods.xlsx level --family gev --quantile 0.99 --report floods.html

    thetahat fit lung.csv "time ~ age + sex" --family weibull --event death

    thetahat simulate "gamma(shape=2, scale=3)" --n 8
    """


def run(arguments: Sequence[str]) -> int:
    """Run a command line, and return its exit status."""
    return console.status_of(
        lambda: app([*arguments] or ["--help"], prog_name="thetahat", standalone_mode=False)
    )


def main() -> None:
    console.prepare_streams()
    sys.exit(run(sys.argv[1:]))
