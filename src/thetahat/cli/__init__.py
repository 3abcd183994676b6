"""The `thetahat` command: files in, results out. Nothing heavy is imported until a command runs."""

import math
import sys
from collections.abc import Sequence

import click

import thetahat
from thetahat.cli import (
    console,
    families_command,
    fit_command,
    rank_command,
    reconstruct_command,
    simulate_command,
)
from thetahat.native.background import workshop


@click.group(
    commands=[
        fit_command.fit,
        rank_command.rank,
        simulate_command.simulate,
        reconstruct_command.reconstruct,
        families_command.families,
    ],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(thetahat.__version__, message="thetahat %(version)s")
def app() -> None:
    """Maximum likelihood whose error bars can be trusted.

    \b
    Examples:
      thetahat rank floods.xlsx level
      thetahat fit floods.xlsx level --family gev --quantile 0.99 --report floods.html
      thetahat fit lung.csv "time ~ age + sex" --family weibull --event death
      thetahat simulate "gamma(shape=2, scale=3)" --n 8
    """


def run(arguments: Sequence[str]) -> int:
    """Run a command line, and return its exit status."""
    return console.status_of(
        lambda: app([*arguments] or ["--help"], "thetahat", standalone_mode=False, obj=arguments)
    )


def main() -> None:
    console.prepare_streams()
    workshop.jobs_left = math.inf  # a command is one job, however many fits it makes
    sys.exit(run(sys.argv[1:]))
