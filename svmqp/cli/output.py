"""What the commands print. Nothing here is read as markup, so users' text stays text."""

import functools
import json
import sys
import warnings
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Annotated, Any

import typer
from rich.console import Console
from rich.table import Table
from rich.text import Text

from svmqp.cli.flags import as_flag
from svmqp.errors import InputError, SvmqpError, SvmqpWarning, spelling_keywords

if TYPE_CHECKING:
    from svmqp.checker.report import Report

JsonFlag = Annotated[
    bool, typer.Option("--json", help="Print the result as JSON, with the library's field names.")
]
_STYLES = {"confirmed": "green", "refuted": "bold red", "inconclusive": "yellow", "not applicable": "dim"}


def console(*, stderr: bool = False) -> Console:
    on_terminal = (sys.stderr if stderr else sys.stdout).isatty()
    return Console(
        stderr=stderr, markup=False, highlight=False, emoji=False, width=None if on_terminal else 120
    )


def text(value: object, style: str = "") -> Text:
    """Control characters are spelled out, so that a label cannot drive the terminal."""
    characters = (c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in str(value))
    return Text("".join(characters), style)


def say(value: object, style: str = "", *, stderr: bool = False) -> None:
    console(stderr=stderr).print(text(value, style), soft_wrap=True)


def print_notes(notes: Iterable[str]) -> None:
    for note in notes:
        say(f"Note: {note}", "dim", stderr=True)


def print_json(content: Any) -> None:
    print(json.dumps(content, indent=2, allow_nan=False))


def print_report(report: "Report") -> None:
    from svmqp.checker.report import figure

    say(report.title, "bold")
    for note in report.notes:
        say(note)
    table = Table(box=None, pad_edge=False, header_style="underline")
    for heading in ("check", "verdict", "measured", "limit"):
        table.add_column(heading, no_wrap=True)
    table.add_column("detail", overflow="fold")
    # Folded into a narrow column, a long detail would run for many lines, so it follows the table instead.
    room = console().width - 38 - max((len(check.name) for check in report.checks), default=0)
    below = [check for check in report.checks if room < min(len(check.detail), 40)]
    for check in report.checks:
        verdict = text(check.verdict, _STYLES[check.verdict])
        cells = text(check.name), verdict, figure(check.measured), figure(check.limit)
        table.add_row(*cells, text("" if check in below else check.detail))
    console().print(table)
    for check in report.checks:
        if check.verdict in ("refuted", "inconclusive"):
            say(f"{check.name} states: {check.statement}")
        if check in below:
            say(f"{check.name}: {check.detail}", "dim" if check.verdict == "confirmed" else "")
    say(f"{'ok' if report.ok else 'NOT ok'}: {report.tally}", "bold green" if report.ok else "bold red")


def finish_with(report: "Report", as_json: bool) -> None:
    """Print a report, and exit with its status."""
    if as_json:
        print_json(report.to_dict())
    else:
        print_report(report)
    raise typer.Exit(0 if report.ok else 1)


def reporting_errors(command: Callable[..., None]) -> Callable[..., None]:
    """Turn svmqp's errors and warnings into one-line messages and an exit status."""

    @functools.wraps(command)
    def run(**arguments: Any) -> None:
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


def _error_fields(error: Exception) -> dict[str, Any]:
    from svmqp.data.json_values import json_ready

    content: dict[str, Any] = {"error": type(error).__name__, "message": str(error)}
    if hasattr(error, "witness"):
        content["witness"] = vars(error.witness)
    if hasattr(error, "gap"):
        content["gap"] = error.gap
    return json_ready(content)
