"""svmqp list and svmqp show."""

from typing import Annotated

import typer
from rich.table import Table

from svmqp.cli.output import console, say


def list_formulations() -> None:
    """List the formulations, in teaching order."""
    from svmqp.formulations.table import FORMULATIONS, VARIANTS

    table = Table(
        "name", "family", "what it is", "parameter", box=None, pad_edge=False, header_style="underline"
    )
    for row in (FORMULATIONS | VARIANTS).values():
        if row.name == next(iter(VARIANTS)):
            table.add_row()
            table.add_row("Variants", "", "a primal only", style="underline")
        parameters = [name for name in row.keywords if name in ("C", "nu", "epsilon")]
        table.add_row(row.name, row.family, row.summary, " ".join(parameters))
    console().print(table)


def show(name: Annotated[str, typer.Argument(metavar="NAME", help="A name from `svmqp list`.")]) -> None:
    """Show a formulation's mathematics and its CVXPY source."""
    from rich.syntax import Syntax

    from svmqp.formulations.table import formulation_named

    formulation = formulation_named(name)
    say(formulation.name, "bold")
    say(f"{formulation.mathematics}\n")
    if "price" in formulation.arguments:
        say("In the code, price is the vector of the penalties u_i.\n")
    source = Syntax("", "python", theme="ansi_dark").highlight(formulation.source)
    console().print(source, soft_wrap=True, end="")
