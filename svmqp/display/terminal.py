"""Text for a terminal. `print(report)` and the command line differ only in the console that they give."""

import io
from typing import TYPE_CHECKING, NamedTuple

from rich.console import Console
from rich.table import Table
from rich.text import Text

from svmqp.document import printable

if TYPE_CHECKING:
    from svmqp.checker.report import Report

HEADINGS = ("check", "verdict", "measured", "limit")
_NEVER_FOLDED = 100_000


class Look(NamedTuple):
    mark: str
    style: str  # on a terminal
    colour: str  # in a notebook, readable on a light theme and on a dark one


LOOKS = {
    "confirmed": Look("✓", "green", "#00916a"),
    "refuted": Look("✗", "bold red", "#D55E00"),
    "inconclusive": Look("?", "yellow", "#b07d00"),
    "not applicable": Look("–", "dim", "#888"),
}


def styled(value: object, style: str = "") -> Text:
    """For a terminal: nothing is read as markup, and only a new line can move the cursor."""
    return Text("\n".join(map(printable, str(value).split("\n"))), style)


def figure(value: float | None) -> str:
    return "" if value is None else f"{value:.1e}"


def outcome(report: "Report") -> str:
    return f"{'ok' if report.ok else 'NOT ok'}: {report.tally}"


def write_report(report: "Report", console: Console) -> None:
    def say(line: str, style: str = "") -> None:
        console.print(styled(line, style), soft_wrap=True)

    say(report.title, "bold")
    for note in report.notes:
        say(note)
    table = Table(box=None, pad_edge=False, header_style="underline")
    for heading in HEADINGS:
        table.add_column(heading, no_wrap=True)
    table.add_column("detail", overflow="fold")
    # Folded into a narrow column, a long detail would run for many lines, so it follows the table instead.
    room = console.width - 38 - max((len(check.name) for check in report.checks), default=0)
    below = [check for check in report.checks if room < min(len(check.detail), 40)]
    for check in report.checks:
        verdict = styled(check.verdict, LOOKS[check.verdict].style)
        cells = styled(check.name), verdict, figure(check.measured), figure(check.limit)
        table.add_row(*cells, styled("" if check in below else check.detail))
    console.print(table)
    for check in report.checks:
        if check.verdict in ("refuted", "inconclusive"):
            say(f"{check.name} states: {check.statement}")
        if check in below:
            say(f"{check.name}: {check.detail}", "dim" if check.verdict == "confirmed" else "")
    say(outcome(report), "bold green" if report.ok else "bold red")


def report_text(report: "Report") -> str:
    stream = io.StringIO()
    write_report(report, Console(file=stream, width=_NEVER_FOLDED, color_system=None, force_jupyter=False))
    return "\n".join(line.rstrip() for line in stream.getvalue().splitlines())
