"""The options that several commands share, and help that lists options under headings."""

from collections.abc import Callable
from typing import Any

import click

MODEL, ROWS, ERRORS, QUESTIONS, OUTPUT, FILE = (
    "Model",
    "What each row means",
    "Error bars",
    "Questions",
    "Output",
    "Reading the file (seldom needed)",
)


class Option(click.Option):
    def __init__(self, heading: str, names: str, text: str, **settings: Any) -> None:
        """`names` is as help shows it: "-f --family NAME". With no word in capitals, it is a flag."""
        words = names.split()
        flags = [word for word in words if word.startswith("-")]
        metavar = " ".join(words[len(flags) :])
        kind: dict[str, Any] = {"metavar": metavar} if metavar else {"is_flag": True}
        super().__init__(flags, help=text, show_default=bool(settings.get("default")), **kind, **settings)
        self.heading = heading


class Command(click.Command):
    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        sections: dict[str, list[tuple[str, str]]] = {}
        for option in self.params:
            if isinstance(option, Option) and (record := option.get_help_record(ctx)):
                sections.setdefault(option.heading, []).append(record)
        for heading, records in sections.items():
            with formatter.section(heading):
                formatter.write_dl(records)


def command(*parameters: click.Parameter) -> Callable[[Callable[..., None]], Command]:
    return click.command(cls=Command, params=list(parameters))


FILE_AND_FORMULA = (
    click.Argument(["file"]),
    click.Argument(["formula"], required=False, metavar="[COLUMN|FORMULA]"),
)
FIXED = Option(MODEL, "--fixed NAME=VALUE", "Hold parameters at these values.", multiple=True)
PRIOR = (
    Option(MODEL, "--prior PRIOR", '"p=beta(a=2, b=2)", jeffreys, flat or file.py:name.', multiple=True),
    Option(MODEL, "--no-jacobian", "Leave the Jacobian out of a posterior's mode."),
)
BY_ROW = (
    Option(ROWS, "--weights COLUMN", "How many times each row was seen."),
    Option(ROWS, "--offset COLUMN", 'Added to the predictor, as in "log(exposure)".'),
    Option(ROWS, "--trials COLUMN|N", "The binomial's number of trials."),
    Option(ROWS, "--event COLUMN", '1 if observed, 0 if right-censored; or a comparison, "status == 2".'),
    Option(ROWS, "--upper COLUMN", "An interval's upper end; the response is its lower end."),
    Option(ROWS, "--truncated LOW HIGH", "Seen only if LOW < y <= HIGH: numbers, columns or none.", nargs=2),
)
LEVEL = Option(ERRORS, "--level P", "The intervals' level.", default=0.95)
SEED = Option(ERRORS, "--seed N", "Seed of all that is simulated.", default=0)
JSON = Option(OUTPUT, "--json", "Print strict JSON.")
PLOT = Option(OUTPUT, "--plot FILE", "Save plots as .png, .svg or .pdf.")
READING = (
    Option(OUTPUT, "-q --quiet", "No notes on how the file was read."),
    Option(FILE, "--sheet NAME", "A workbook's sheet."),
    Option(FILE, "--encoding NAME", "The text's encoding, such as cp1251."),
    Option(FILE, "--sep CHAR", "Between cells: a character, tab or space."),
    Option(FILE, "--decimal CHAR", "The decimal mark: . or ,"),
    Option(FILE, "--header ROW", "The row of column names; 0 for none.", type=click.IntRange(0)),
    Option(FILE, "--skip ROWS", "Rows to leave out, as in 2,40-45.", multiple=True),
    Option(FILE, "--missing TEXT", "Another spelling of missing, such as -999.", multiple=True),
    Option(FILE, "--not-missing TEXT", "A level that only looks missing, such as NA.", multiple=True),
)
