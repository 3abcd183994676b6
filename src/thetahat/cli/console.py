"""Results go to stdout; messages and errors go to stderr, a line or two each."""

import io
import os
import re
import sys
import warnings
from collections.abc import Callable
from typing import Any

import click

from thetahat.errors import DataError, ModelError

FAILED, MISUSED, INTERRUPTED = 1, 2, 130

_KEYWORDS = (
    "vary|link|fixed|start|weights|offset|trials|event|upper|truncated|censoring|cov|cluster|correlation|bias"
    "|prior|by|at|families|estimators|intervals|model|level"
)
_IN_SHELL_WORDS = (
    (r"(Got unexpected extra arguments? \(.*\))", r"\1. Put a formula, or a name with spaces, in quotes."),
    (r"pass at=\{.*one row", "add --at x=VALUE,..."),
    (r"trials=: a number, an array or a column's name", "--trials: a number or a column's name"),
    (r"Recode the column as 0/1 or boolean", 'For other codes, write a comparison: --event "status == 2"'),
    (r"; see \.status", ""),
    (r" See fit\.findings for \d+ more\.", ""),
    (r"\bth\.fit_many\b", "--by"),
    (r"\bfit\.check\(\)", "--check"),
    (r"\bfit\.(quantile|sf|mean)\b", r"--\1"),
    (rf"""\b({_KEYWORDS})=['"](\w+)['"]""", r"--\1 \2"),
    (rf"\b({_KEYWORDS})=(?=[\s,.;:]|$)", r"--\1"),
)


def prepare_streams() -> None:
    """A console that lacks a character gets its escape, not a crash."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")


def _in_shell_words(text: str) -> str:
    """The library's advice names Python keywords."""
    for pattern, replacement in _IN_SHELL_WORDS:
        text = re.sub(pattern, replacement, text)
    return " ".join(text.split())


def say(kind: str, text: str) -> None:
    if sys.stderr is not None:
        print(f"{kind}: {_in_shell_words(text)}", file=sys.stderr)


def notes(quiet: bool) -> Callable[[str], None]:
    return (lambda text: None) if quiet else (lambda text: say("note", text))


def show(record: Callable[[], Any], text: Callable[[], str], as_json: bool) -> str:
    """What is to be printed. Only the form that is asked for is worked out."""
    if not as_json:
        return text()
    import json

    from thetahat.present.records import strict

    return json.dumps(strict(record()), indent=2, allow_nan=False)


def _explained(error: Exception) -> str:
    if isinstance(error, DataError | ModelError):
        return str(error)
    if isinstance(error, OSError):
        return f"{error.filename}: {error.strerror}." if error.filename else error.strerror or str(error)
    if isinstance(error, MemoryError):
        return "There is not enough memory for this job."
    from thetahat.cli.user_code import place_of

    if place := place_of(error):
        return f"{place}: {type(error).__name__}: {error!s:.300}"
    return f"Unexpected {type(error).__name__}: {error!s:.300} (THETAHAT_DEBUG=1 shows where)."


def status_of(command: Callable[[], Any]) -> int:
    try:
        with warnings.catch_warnings(action="default", category=UserWarning):
            warnings.showwarning = lambda message, *_, **__: say("warning", str(message))
            status = command()
        if sys.stdout is not None:
            sys.stdout.flush()
    except (KeyboardInterrupt, click.Abort):
        return INTERRUPTED
    except click.ClickException as error:
        path = getattr(getattr(error, "ctx", None), "command_path", "thetahat")
        say("error", f"{error.format_message()} See '{path} --help'.")
        return MISUSED
    except Exception as error:
        if os.environ.get("THETAHAT_DEBUG"):
            raise
        if isinstance(error, OSError):
            _drop_unwritten()
        if not isinstance(error, BrokenPipeError):
            say("error", _explained(error))
        return FAILED
    return status or 0


def _drop_unwritten() -> None:
    """Python would try stdout's buffer again on exit, and complain."""
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
