"""The command line: about one file for each command. Each imports what it needs only when it runs."""

import errno
import inspect
import io
import os
import sys
from contextlib import suppress
from typing import NoReturn

import typer

from svmqp import __version__
from svmqp.cli.audit import audit
from svmqp.cli.catalogue import list_formulations, show
from svmqp.cli.checks import check, refute, verify
from svmqp.cli.derive import derive
from svmqp.cli.exercises import exercises
from svmqp.cli.mark import mark
from svmqp.cli.output import Command, reporting_errors
from svmqp.cli.predict import predict
from svmqp.cli.solve import solve
from svmqp.cli.tune import tune

COMMANDS: dict[str, Command] = {
    "list": list_formulations,
    "show": show,
    "solve": solve,
    "verify": verify,
    "derive": derive,
    "check": check,
    "refute": refute,
    "exercises": exercises,
    "audit": audit,
    "mark": mark,
    "tune": tune,
    "predict": predict,
}
_WRITE_FAULTS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EBADF, errno.EIO, errno.EPIPE)

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for name, command in COMMANDS.items():
    # Typer would keep the docstring's line breaks, and add its own.
    paragraphs = inspect.cleandoc(command.__doc__ or "").split("\n\n")
    app.command(name, help="\n\n".join(" ".join(part.split()) for part in paragraphs))(
        reporting_errors(command)
    )


def _print_version(asked: bool) -> None:
    if asked:
        print(f"svmqp {__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: bool = typer.Option(
        False, "--version", callback=_print_version, is_eager=True, help="Print the version."
    ),
) -> None:
    """Derive, solve and check support vector machines: the classic ones, or your own.

    Exit status:
    0  done or confirmed
    1  refuted, inconclusive, not separable or not converged
    2  bad input, or an output that cannot be written
    """


def main() -> None:
    if sys.stderr is None:
        sys.stderr = io.StringIO()
    if sys.stdout is None:
        _stop("cannot write the output: standard output is closed.")
    # Mathematics is written in UTF-8, whatever a pipe on Windows would choose.
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    try:
        try:
            app(prog_name="svmqp")
        finally:
            sys.stdout.flush()
    except OSError as error:
        if error.errno not in _WRITE_FAULTS:
            raise
        _discard(1)
        _stop(f"cannot write the output: {error.strerror}.")


def _stop(message: str) -> NoReturn:
    with suppress(OSError):
        print(f"Error: {message}", file=sys.stderr, flush=True)
    _discard(2)
    sys.exit(2)


def _discard(descriptor: int) -> None:
    """Python flushes its streams as it exits, and would report the same fault again."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), descriptor)
