"""svmqp check."""

import sys
from contextlib import redirect_stdout
from typing import Annotated

import typer

from svmqp.cli.data_options import READING, normal_rows, read_file
from svmqp.cli.model_options import MODEL, model_keywords, read_python_file
from svmqp.cli.option_groups import Options, with_options
from svmqp.cli.output import JsonFlag, finish_with, print_notes
from svmqp.errors import InputError


@with_options("kernel", {name: MODEL[name] for name in ("kernel", "sigma", "gamma", "degree", "coef0")})
@with_options("reading", READING, without=["weight"])
def check(
    context: typer.Context,
    file: Annotated[
        str,
        typer.Argument(metavar="FILE", help="Python with primal and dual; optionally recover, task, params."),
    ],
    data: Annotated[
        str | None, typer.Argument(metavar="DATA", help="A data file, tried beside the generated samples.")
    ] = None,
    *,
    reading: Options,
    kernel: Options,
    compare: Annotated[
        str | None, typer.Option(metavar="values|solutions", help="solutions lets the optimal values differ.")
    ] = None,
    seed: Annotated[int, typer.Option(help="Another seed gives other samples.")] = 0,
    n_jobs: Annotated[
        int | None, typer.Option(metavar="N", help="Processes to use; -1 for every core.")
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Check your own primal against your own dual. This runs the file."""
    from svmqp.checker.equivalence import check_equivalence

    if data is None and reading:
        raise InputError("Options for reading a data file were given, but no data file.")
    # What the user's code prints must not mix with the report.
    with redirect_stdout(sys.stderr):
        keywords = read_python_file(context, file, "primal", "dual") | model_keywords(kernel)
        if compare is not None:
            keywords["compare"] = compare
        if data is not None:
            keywords |= _read_data(data, reading, keywords.get("task", "classification"))
        report = check_equivalence(**keywords, seed=seed, n_jobs=n_jobs)
    finish_with(report, as_json)


def _read_data(path: str, reading: Options, task: object) -> Options:
    from svmqp.checker.equivalence import read_task

    dataset = read_file(path, **reading)
    if read_task(task) != "unlabelled":
        return {"X": dataset.X, "y": dataset.y}
    dataset, _ = normal_rows(dataset, {})
    if dataset.y is not None and "label" not in reading:
        print_notes(["The labels are left out. If the last column is a feature, give --no-label."])
    return {"X": dataset.X}
