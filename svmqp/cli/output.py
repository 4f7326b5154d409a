"""What the commands print, with flags in place of keywords. Users' text is never read as markup."""

import functools
import json
import re
import shlex
import sys
import warnings
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Annotated, TypeAlias

import typer
from rich.console import Console

from svmqp.display.terminal import styled
from svmqp.errors import InputError, SvmqpError, SvmqpWarning, spelling_keywords

if TYPE_CHECKING:
    from svmqp.checker.report import Report

Command: TypeAlias = Callable[..., object]
JsonFlag = Annotated[
    bool, typer.Option("--json", help="Print the result as JSON, with the library's field names.")
]
_RENAMED = {"multipliers": "multiplier", "sample_weight": "weight", "params": "param", "coef0": "c"}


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


def finish_with(report: "Report", as_json: bool, show: Callable[["Report"], None] = print_report) -> None:
    """Print a report, and exit with its status."""
    if as_json:
        print_json(report.to_dict())
    else:
        show(report)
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


def as_flag(name: str, value: object) -> str:
    """What to type for `name=value`. The value `...` asks for the flag alone."""
    flag = _RENAMED.get(name, name).replace("_", "-")
    if isinstance(value, bool) or value is ...:
        return f"--{flag}" if value else f"--no-{flag}"
    if isinstance(value, Mapping):
        value = [f"{key}={item}" for key, item in value.items()]
    values = value if isinstance(value, list | tuple) else [value]
    return " ".join(f"--{flag} {_quoted(str(item))}" for item in values)


def _quoted(word: str) -> str:
    """Double quotes work in every shell, Windows' included, unless the shell would expand what is inside."""
    if re.fullmatch(r"[\w.,:=+/-]+", word):
        return word
    return shlex.quote(word) if re.search(r'["$`\\!]', word) else f'"{word}"'
