"""svmqp exercises."""

from typing import Annotated

import typer

from svmqp.cli.output import say


def exercises(
    name: Annotated[str, typer.Argument(metavar="NAME", help="A name from `svmqp list`.")],
    *,
    output: Annotated[str, typer.Option(metavar="FOLDER", help="Where to write. It is made if it is new.")],
    count: Annotated[int, typer.Option(help="How many problems, up to 500.")] = 20,
    seed: Annotated[int, typer.Option(help="The same seed gives the same problems.")] = 0,
    format: Annotated[str, typer.Option(help="latex, markdown or html.")] = "latex",
) -> None:
    """Write a different small problem for each student, with its answer key.

    FOLDER gets the questions (a page each), the keys, the problem files and a blank answers.csv to mark.

    Run pdflatex once in FOLDER on each .tex file. Students get questions.pdf only.

    No file is replaced: if one exists with other content, nothing is written.
    """
    from svmqp.display.exercises import ending_of
    from svmqp.display.exercises import exercises as draw

    ending = ending_of(format)
    draw(name, count=count, seed=seed).write(output, format=format)
    say(f"Wrote questions.{ending}, keys.{ending}, answers.csv and the problem files in {output}.")
