"""Results go to stdout; messages and errors go to stderr, a line or two each."""

import io
import os
import sys
import warnings
from collections.abc import Callable
from typing import Any

import click

from thetahat.cli.wording import for_the_shell
from thetahat.errors import DataError, ModelError

FAILED, MISUSED, INTERRUPTED = 1, 2, 130


def prepare_streams() -> None:
    """A console that lacks a character gets its escape, not a crash."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")


def say(kind: str, text: str) -> None:
    if sys.stderr is not None:
        print(f"{kind}: {' '.join(for_the_shell(text).split())}", file=sys.stderr)


def notes(quiet: bool) -> Callable[[str], None]:
    return (lambda text: None) if quiet else (lambda text: say("note", text))


def show(record: Callable[[], Any], text: Callable[[], str], as_json: bool) -> str:
    """What is to be printed. Only the form that is asked for is worked out."""
    if not as_json:
        return for_the_shell(text())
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
        message = error.format_message()
        if "unexpected extra argument" in message:
            message += ". Put a formula, or a name with spaces, in quotes."
        say("error", f"{message} See '{path} --help'.")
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
