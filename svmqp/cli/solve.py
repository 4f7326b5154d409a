"""svmqp solve."""

from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from svmqp.cli.cluster import connected
from svmqp.cli.model_options import MODEL, SOLVING, read_model_name, read_training_data
from svmqp.cli.options import OptionGroup, Options, normal_rows, option, reading_options, with_options
from svmqp.cli.output import JsonFlag, print_json, print_notes, print_report, say
from svmqp.errors import InputError, unknown_name

if TYPE_CHECKING:
    from collections.abc import Callable

    from svmqp.checker.report import Report
    from svmqp.data.arrays import LabelsLike, MatrixLike
    from svmqp.formulations.table import Formulation
    from svmqp.proof.proof import Proof
    from svmqp.solving.solution import Solution

_option = partial(option, panel="The picture")
_PICTURE: OptionGroup = {
    "kind": _option(
        str,
        "--kind",
        metavar="KIND",
        help="auto (default), geometry, scores, kkt, offset, hulls; data has no answer.",
    ),
    "numbered": _option(bool, "--numbered", help="Number the points, from 1."),
    "line": _option(
        str, "--line", metavar="W1,W2,B", help="Also draw the line ⟨w, x⟩ + b = 0, such as 1,2/3,-4."
    ),
}


@with_options("model", MODEL)
@with_options("solving", SOLVING)
@with_options("picture", _PICTURE)
@reading_options
def solve(
    context: typer.Context,
    name: Annotated[
        str,
        typer.Argument(
            metavar="NAME",
            help="A name from `svmqp list`, your own primal's .py file, or a problem's .toml file.",
        ),
    ],
    data: Annotated[
        str | None,
        typer.Argument(
            metavar="DATA",
            help="A table, LIBSVM, ARFF, .mat, .npz or 'parts/*.parquet'; - is standard input.",
        ),
    ] = None,
    *,
    model: Options,
    solving: Options,
    reading: Options,
    exact: Annotated[bool, typer.Option("--exact", help="Prove the answer in exact arithmetic.")] = False,
    answer_key: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Prove it, and write an answer key: .tex, .md or .html."),
    ] = None,
    plot: Annotated[Path | None, typer.Option(metavar="FILE", help="Draw it, as .png, .svg or .pdf.")] = None,
    picture: Options,
    save: Annotated[
        Path | None, typer.Option(metavar="MODEL", help="Save the model for `svmqp predict`.")
    ] = None,
    export_libsvm: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Save it in LIBSVM's format.")
    ] = None,
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Solve Parquet files on this Dask cluster.")
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Solve a formulation on a data file, or a problem file, and certify the answer."""
    from svmqp.files.atomic import require_writable
    from svmqp.files.parquet import is_parquet, matching_files

    parts = matching_files(data) if data and is_parquet(data) else None
    if parts is None and scheduler is not None:
        raise InputError("--scheduler is for Parquet files, such as 'parts/*.parquet'.")
    if answer_key is not None and answer_key.suffix.lower() not in (".tex", ".md", ".html"):
        raise InputError("--answer-key needs a file whose name ends in .tex, .md or .html.")
    exact = exact or answer_key is not None
    if parts is not None and (exact or plot):
        raise InputError("--exact and --plot need the rows in memory, and Parquet files are read in blocks.")
    targets = [target for target in (plot, save, export_libsvm, answer_key) if target]
    if len({target.resolve() for target in targets}) < len(targets):
        raise InputError("--answer-key, --plot, --save and --export-libsvm each need a file of their own.")
    for target in targets:
        require_writable(target, apart_from=(name, data, *(parts or ())))
    picture = _picture_keywords(plot, picture)
    reports: dict[str, Report] = {}
    solve_if_possible = partial(_solve_for, exact=exact, libsvm=export_libsvm is not None)
    if name.lower().endswith(".toml"):
        if data is not None or model or reading:
            raise InputError("A problem file holds its own data and parameters: edit them there.")
        solution = _solve_problem_file(solve_if_possible, name, solving, reports)
    else:
        context.with_resource(connected(scheduler))  # α and the slack stay on the workers until the end
        formulation = read_model_name(context, name, model, no_label="no_label" in reading)
        if data is None:
            raise InputError(f"Name a data file too: svmqp solve {name} DATA.")
        solution = _solve_data_file(solve_if_possible, formulation, data, model, solving, reading)
    proof = _prove(solution) if exact else None
    try:
        _print(solution, proof, reports, as_json)
    finally:  # an output that cannot be written must not cost the model
        _write_files(solution, save, export_libsvm)
    if answer_key is not None and proof:
        _write_key(proof, answer_key)
    if plot is not None:
        from svmqp.display.plots.canvas import save_picture

        save_picture(plot, lambda ax: solution.plot(ax=ax, **picture))
    passed = all(report.ok for report in reports.values()) and (proof is None or proof.proved)
    raise typer.Exit(0 if passed else 1)


def _print(solution: "Solution", proof: "Proof | None", reports: dict[str, "Report"], as_json: bool) -> None:
    if as_json:
        evidence = {key: report.to_dict() for key, report in reports.items()}
        print_json(solution.to_dict() | evidence | ({} if proof is None else {"proof": proof.to_dict()}))
        return
    say(solution if proof is None else f"{solution}\n\n{proof}")
    for report in reports.values():
        say("")
        print_report(report)


def _prove(solution: "Solution") -> "Proof":
    from svmqp.proof.prove import prove

    return prove(solution)


def _write_key(proof: "Proof", path: Path) -> None:
    from svmqp.files.atomic import replacing

    writers = {".tex": proof.to_latex, ".md": proof.to_markdown, ".html": proof.to_html}
    with replacing(path) as stream:
        stream.write(writers[path.suffix.lower()]().encode())


def _write_files(solution: "Solution", save: Path | None, libsvm: Path | None) -> None:
    if save is not None:
        solution.save(save)
    if libsvm is not None:
        solution.export_libsvm(libsvm)


def _solve_for(
    name: "str | Formulation",
    X: "MatrixLike",
    y: "LabelsLike | None",
    keywords: Options,
    *,
    exact: bool,
    libsvm: bool,
) -> "Solution":
    """A proof or an export that cannot be made is refused before the time is spent."""
    import numpy as np

    from svmqp.files.libsvm_model import require_libsvm_form
    from svmqp.formulations.keywords import read_formulation, shape_of
    from svmqp.solving.solve import solve

    form = read_formulation(name, y, keywords.get("task"))
    if libsvm:
        targets, scaled = (*shape_of(y), 1, 1)[1], bool(keywords.get("standardize"))
        require_libsvm_form(
            form.name, form.family, keywords.get("kernel"), standardize=scaled, targets=targets
        )
    if exact and form.family.has_classes and (k := len(set(np.ravel(np.array(y, object))))) > 2:
        raise InputError(
            f"A proof is for two classes, but there are {k:,}. Keep the rows of two, or use --positive."
        )
    return solve(name, X, y, **keywords)


def _solve_problem_file(
    solve: "Callable[..., Solution]", path: str, solving: Options, reports: dict[str, "Report"]
) -> "Solution":
    from svmqp.checker.known_answer import compare_with_known
    from svmqp.files.problem_file import read_problem

    problem = read_problem(path)
    print_notes(problem.notes)
    solution = solve(problem.formulation, problem.X, problem.y, problem.params | solving)
    if problem.expect:
        reports["known_answer"] = compare_with_known(solution, problem)
    return solution


def _solve_data_file(
    solve: "Callable[..., Solution]",
    formulation: "Formulation",
    data: str,
    model: Options,
    solving: Options,
    reading: Options,
) -> "Solution":
    from svmqp.files.parquet import is_parquet, reading_faults

    reading = reading | {"regression": formulation.family.has_targets}
    with reading_faults(data) if is_parquet(data) else nullcontext():
        dataset, keywords = read_training_data(data, reading, model, parquet=is_parquet(data))
        if formulation.family.is_detector:
            dataset, keywords = normal_rows(dataset, keywords)
        if formulation.family.is_detector and dataset.y is not None:
            aside = f"{formulation.name} uses no labels, so they are set aside."
            advice = "With --no-label, every column is a feature. --positive LABEL trains on one class."
            print_notes([f"{aside} {advice}"])
            dataset = replace(dataset, y=None)
        solution = solve(formulation, dataset.X, dataset.y, keywords | solving)
    return replace(solution, feature_names=dataset.feature_names, layout=dataset.layout)


def _picture_keywords(plot: Path | None, picture: Options) -> Options:
    """Checks what it can before anything is solved."""
    if plot is None:
        if picture:
            raise InputError(f"--{next(iter(picture))} is for a picture. Name its file with --plot.")
        return {}
    from svmqp.data.exact_input import as_float
    from svmqp.display.plots.canvas import picture_format
    from svmqp.display.plots.choice import KINDS

    picture_format(plot)
    if picture.get("kind", "auto") not in KINDS:
        raise unknown_name("kind of picture", picture["kind"], KINDS)
    if "line" not in picture:
        return picture
    try:
        first, *others, b = map(as_float, picture["line"].split(","))
    except (ValueError, OverflowError):
        raise InputError(f"--line takes w and then b, such as 1,2/3,-4, not {picture['line']!r}.") from None
    return picture | {"line": ([first, *others], b)}
