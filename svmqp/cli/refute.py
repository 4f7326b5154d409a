"""svmqp refute."""

from typing import TYPE_CHECKING, Annotated

import typer

from svmqp.cli.output import JsonFlag, print_json, say

if TYPE_CHECKING:
    from svmqp.checker.report import Report


def refute(
    name: Annotated[
        str | None, typer.Argument(metavar="NAME", help="One misstatement; by default all.")
    ] = None,
    *,
    as_json: JsonFlag = False,
) -> None:
    """Refute common misstatements by computation. Exits with 0 when each is refuted as expected."""
    from svmqp.checker.misstatements import refute

    report = refute(name)
    if as_json:
        print_json(report.to_dict())
    else:
        _print_paragraphs(report)
    raise typer.Exit(0 if report.ok else 1)


def _print_paragraphs(report: "Report") -> None:
    """The evidence is sentences, which a table would squeeze."""
    openings = {"": "on ", "search": "by the search alone, on ", "corrected": "when corrected to say that "}
    for check in report.checks:
        kind = check.name.partition(":")[2]
        if not kind:
            say(f"{check.name}: “{check.statement}”", "bold")
        say(f"  {check.verdict} {openings[kind]}{check.detail}" + ("\n" if kind == "corrected" else ""))
    if report.ok:
        say("ok: each misstatement is refuted, and each correction confirmed", "bold green")
    else:
        say(f"NOT ok: {report.tally}", "bold red")
