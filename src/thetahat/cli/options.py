"""The arguments and options that several commands share."""

from typing import Annotated, Any

import typer

MODEL, ROWS, ERRORS, QUESTIONS, OUTPUT, FILE = (
    "Model",
    "What each row means",
    "Error bars",
    "Questions",
    "Output",
    "Reading the file (seldom needed)",
)


def option(panel: str, text: str, metavar: str | None = None, *names: str, **settings: Any) -> Any:
    return typer.Option(*names, help=text, metavar=metavar, rich_help_panel=panel, **settings)


Text = str | None
Texts = list[str] | None

File = Annotated[
    str, typer.Argument(help="CSV, TSV, Excel or Parquet; - reads standard input.", metavar="FILE")
]
Formula = Annotated[
    Text,
    typer.Argument(
        help='A column, or a formula such as "y ~ x". Not needed for one column.', metavar="COLUMN"
    ),
]

Fixed = Annotated[Texts, option(MODEL, "Hold parameters at these values.", "NAME=VALUE")]

Weights = Annotated[Text, option(ROWS, "How many times each row was seen.", "COLUMN")]
Offset = Annotated[Text, option(ROWS, 'Added to the predictor, as in "log(exposure)".', "COLUMN")]
Trials = Annotated[Text, option(ROWS, "The binomial's number of trials.", "COLUMN|N")]
Event = Annotated[Text, option(ROWS, '1 if observed, 0 if right-censored; or "status == 2".', "COLUMN")]
Upper = Annotated[Text, option(ROWS, "An interval's upper end; the response is its lower end.", "COLUMN")]
Truncated = Annotated[
    tuple[str, str] | None,
    option(ROWS, "Seen only if LOW < y <= HIGH: numbers, columns or none.", "LOW HIGH"),
]

Level = Annotated[float, option(ERRORS, "The intervals' level.", "P")]
Seed = Annotated[int, option(ERRORS, "Seed of all that is simulated.", "N", min=0)]

Json = Annotated[bool, option(OUTPUT, "Print strict JSON.", None, "--json")]
Plot = Annotated[Text, option(OUTPUT, "Save plots as .png, .svg or .pdf.", "FILE")]
Quiet = Annotated[bool, option(OUTPUT, "No notes on how the file was read.", None, "--quiet", "-q")]

Sheet = Annotated[Text, option(FILE, "A workbook's sheet.", "NAME")]
Encoding = Annotated[Text, option(FILE, "The text's encoding, such as cp1251.", "NAME")]
Separator = Annotated[Text, option(FILE, "Between cells: a character, tab or space.", "CHAR", "--sep")]
Decimal = Annotated[Text, option(FILE, "The decimal mark: . or ,", "CHAR")]
Header = Annotated[int | None, option(FILE, "The row of column names; 0 for none.", "ROW", min=0)]
Skip = Annotated[Texts, option(FILE, "Rows to leave out, as in 2,40-45.", "ROWS")]
Missing = Annotated[Texts, option(FILE, "Another spelling of missing, such as -999.", "TEXT")]
NotMissing = Annotated[Texts, option(FILE, "A level that only looks missing, such as NA.", "TEXT")]
