"""svmqp verify, check and refute: the commands that test claims and print a report."""

import sys
from contextlib import redirect_stdout
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from svmqp.cli.model_options import MODEL, model_keywords, own_label, read_python_file, read_training_data
from svmqp.cli.options import READING, Options, normal_rows, read_file, reading_options, with_options
from svmqp.cli.output import JsonFlag, finish_with, print_notes, say
from svmqp.errors import InputError

if TYPE_CHECKING:
    from svmqp.checker.report import Report
    from svmqp.files.dataset import Dataset


@with_options("model", MODEL, without=("epsilon", "class_weight", "params", "task", "columns", "points"))
@reading_options
def verify(
    data: Annotated[
        str | None, typer.Argument(metavar="DATA", help="A data file. Left out, built-in samples are used.")
    ] = None,
    *,
    model: Options,
    reading: Options,
    solver: Annotated[
        str, typer.Option(metavar="NAME", show_default=False, help="clarabel (default), ecos or osqp.")
    ] = "auto",
    claims: Annotated[
        list[str] | None, typer.Option(metavar="NAMES", help="Check only these claims, such as kkt-w,kkt-b.")
    ] = None,
    pair: Annotated[
        str | None,
        typer.Option(metavar="A,B", help="Of many classes, the two to check. By default the first two."),
    ] = None,
    page: Annotated[
        Path | None,
        typer.Option("--report", metavar="FILE.html", help="Also write the report as an HTML page."),
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Check every claimed equivalence between the formulations."""
    from svmqp.checker.verify import verify

    if page is not None:
        _require_page_name(page, data)
    chosen = claims and [name.strip() for names in claims for name in names.split(",")]
    if data is None:
        if reading or pair or "membership" in model:
            raise InputError("Options for reading a file were given, but no file.")
        dataset, keywords = None, model_keywords(model)
        report = verify(solver=solver, claims=chosen, **keywords)
    else:
        dataset, keywords = read_training_data(data, reading, model)
        both = None if pair is None else [own_label(label.strip(), dataset) for label in pair.split(",")]
        report = verify(dataset.X, dataset.y, solver=solver, claims=chosen, pair=both, **keywords)
    if page is not None:
        from svmqp.display.page import write_page

        if dataset is not None and "pair" in report.parameters:
            dataset, keywords = _part_checked(report, dataset, keywords)
        write_page(page, report, dataset, keywords)
    finish_with(report, as_json)


def _part_checked(report: "Report", dataset: "Dataset", keywords: Options) -> tuple["Dataset", Options]:
    """Of many classes, the page shows the two that the claims were checked on."""
    import numpy as np

    from svmqp.formulations.keywords import on_rows
    from svmqp.kernels import Precomputed

    y, checked = np.asarray(dataset.y), report.parameters
    rows = np.flatnonzero(np.isin(y, np.asarray(checked["pair"])))
    X = dataset.X[rows][:, rows] if checked["kernel"] == repr(Precomputed()) else dataset.X[rows]
    keywords = on_rows(keywords, rows, len(y))
    keywords |= {"C": checked["C"], "reduction": "sum"} if "C" in keywords else {}
    return replace(dataset, X=X, y=y[rows], sample_weight=keywords.get("sample_weight")), keywords


def _require_page_name(page: Path, data: str | None) -> None:
    from svmqp.files.atomic import require_writable

    # Without this, `verify --report data.csv` would write the page over the data.
    if page.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"Cannot write the report to {page}: its name must end in .html.")
    require_writable(page, apart_from=[data])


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
    from svmqp.formulations.user import read_function

    if data is None and reading:
        raise InputError("Options for reading a data file were given, but no data file.")
    # What the user's code prints must not mix with the report.
    with redirect_stdout(sys.stderr):
        keywords = read_python_file(context, file, "primal", "dual") | model_keywords(kernel)
        if compare is not None:
            keywords["compare"] = compare
        if data is not None:
            default = read_function("primal", keywords["primal"]).default_task
            keywords |= _read_data(data, reading, keywords.get("task", default))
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


def refute(
    name: Annotated[
        str | None, typer.Argument(metavar="NAME", help="One misstatement; by default all.")
    ] = None,
    *,
    as_json: JsonFlag = False,
) -> None:
    """Refute common misstatements by computation. Exits with 0 when each is refuted as expected."""
    from svmqp.checker.misstatements import refute

    finish_with(refute(name), as_json, _print_paragraphs)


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
