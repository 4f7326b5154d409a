"""What the commands print. Nothing here is read as markup, so users' text stays text."""

import functools
import json
import sys
import warnings
from collections.abc import Iterable
from typing import TYPE_CHECKING, Annotated

import typer
from rich.console import Console

from svmqp.cli.flags import as_flag
from svmqp.cli.option_groups import Command
from svmqp.display.terminal import styled
from svmqp.errors import InputError, SvmqpError, SvmqpWarning, spelling_keywords

if TYPE_CHECKING:
    from svmqp.checker.report import Report

JsonFlag = Annotated[
    bool, typer.Option("--json", help="Print the result as JSON, with the library's field names.")
]


def console(*, stderr: bool = False) -> Console:
    on_terminal = (sys.stderr if stderr else sys.stdout).isatty()
    return Console(
        stderr=stderr, markup=False, highlight=False, emoji=False, width=None if on_terminal else 120
    )


def say(value: object, style: str = "", *, stderr: bool = False) -> None:
    console(stderr=stderr).print(styled(value, style), soft_wrap=True)


def print_notes(notes: Iterable[str]) -> None:
    for note in notes:
        say(f"Note: {note}", "dim", stderr=True)


def print_json(content: object) -> None:
    print(json.dumps(content, indent=2, allow_nan=False))


def print_report(report: "Report") -> None:
    from svmqp.display.terminal import write_report

    write_report(report, console())


def finish_with(report: "Report", as_json: bool) -> None:
    """Print a report, and exit with its status."""
    if as_json:
        print_json(report.to_dict())
    else:
        print_report(report)
    raise typer.Exit(0 if report.ok else 1)


def reporting_errors(command: Command) -> Command:
    """Turn svmqp's errors and warnings into one-line messages and an exit status."""

    @functools.wraps(command)
    def run(**arguments: object) -> None:
        with warnings.catch_warnings(), spelling_keywords(as_flag):
            warnings.simplefilter("always", SvmqpWarning)
            warnings.showwarning = lambda message, *_, **__: say(f"Warning: {message}", "yellow", stderr=True)
            try:
                command(**arguments)
            except (SvmqpError, MemoryError) as error:
                if arguments.get("as_json"):
                    print_json(_error_fields(error))
                say(f"Error: {str(error) or 'there is not enough memory.'}", "red", stderr=True)
                raise typer.Exit(2 if isinstance(error, InputError) else 1) from None

    return run


def _error_fields(error: Exception) -> object:
    from svmqp.data.arrays import json_ready

    content: dict[str, object] = {"error": type(error).__name__, "message": str(error)}
    if hasattr(error, "witness"):
        content["witness"] = vars(error.witness)
    if hasattr(error, "gap"):
        content["gap"] = error.gap
    return json_ready(content)
