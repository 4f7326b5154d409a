"""svmqp mark."""

from typing import Annotated

import typer

from svmqp.cli.output import print_notes, say


def mark(
    problem: Annotated[
        str, typer.Argument(metavar="PROBLEM", help="A problem's .toml file, or a folder of exercises.")
    ],
    answers: Annotated[
        str,
        typer.Argument(metavar="ANSWERS", help="A CSV or .xlsx table, with columns such as w1, w2 and b."),
    ],
    *,
    output: Annotated[
        str | None,
        typer.Option(
            "--output", "-o", metavar="FILE", help="A .csv or .xlsx file; by default CSV is printed."
        ),
    ] = None,
    for_students: Annotated[
        bool, typer.Option("--for-students", help="Leave out the answers, and the feedback that gives them.")
    ] = False,
    decimals: Annotated[
        int | None, typer.Option(help="Compare so many decimals. By default those written, and at least 2.")
    ] = None,
    exact: Annotated[bool, typer.Option("--exact", help="Pass no rounded number.")] = False,
    sheet: Annotated[str | None, typer.Option(help="A workbook's sheet; the first by default.")] = None,
    encoding: Annotated[str | None, typer.Option(help="If not UTF-8, UTF-16 or Windows-1252.")] = None,
    time_limit: Annotated[float, typer.Option(metavar="SECONDS", help="For solving each problem.")] = 60,
) -> None:
    """Mark a table of students' answers, and write a verdict and feedback for each row."""
    from svmqp.files.answer_table import mark

    marked = mark(
        problem,
        answers,
        decimals=decimals,
        exact=exact,
        sheet=sheet,
        encoding=encoding,
        time_limit=time_limit,
    )
    print_notes(marked.notes)
    if output is None:
        print(marked.to_csv(for_students=for_students), end="")
    else:
        marked.save(output, for_students=for_students)
    say(repr(marked) + (f". Wrote {output}." if output else "."), stderr=output is None)
